package api

import (
	"context"
	"crypto/tls"
	"net"
	"testing"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/rollout-xds/rollout-xds/xds"
)

const (
	_ xds.Type = xds.Cluster
	_ xds.Type = xds.Endpoints
	_ xds.Type = xds.Listener
	_ xds.Type = xds.Scope
	_ xds.Type = xds.Secret
	_ xds.Mode = xds.Served
	_ xds.Type = xds.Table
	_ xds.Mode = xds.Unknown
	_ xds.Mode = xds.Withheld
)

func TestXDSConstants(t *testing.T) {
	same(t, xds.Cluster, xds.Type(1))
	same(t, xds.Endpoints, xds.Type(2))
	same(t, xds.Listener, xds.Type(3))
	same(t, xds.Scope, xds.Type(4))
	same(t, xds.Secret, xds.Type(0))
	same(t, xds.Served, xds.Mode(1))
	same(t, xds.Table, xds.Type(5))
	same(t, xds.Unknown, xds.Mode(0))
	same(t, xds.Withheld, xds.Mode(2))
}

var (
	_ = signature[func(xds.Key, proto.Message, ...xds.Key) (xds.Resource, error)](xds.Encode)
	_ = signature[func(string) string](xds.GatewayURI)
	_ = signature[func(xds.Options) *xds.Server](xds.NewServer)
)

// xds.Change
func _(v *xds.Change) {
	_ = xds.Change{
		Mode: exactly[xds.Mode](&v.Mode),
		Put:  exactly[[]xds.Resource](&v.Put),
		Drop: exactly[[]xds.Key](&v.Drop),
	}
}

// xds.Key
func _(v *xds.Key) {
	_ = xds.Key{
		Type: exactly[xds.Type](&v.Type),
		Name: exactly[string](&v.Name),
	}
	isComparable[xds.Key]()
	signature[func(xds.Key) string](xds.Key.String)
}

// xds.Load
func _(v *xds.Load) {
	_ = xds.Load{
		Cluster: exactly[string](&v.Cluster),
		Success: exactly[uint64](&v.Success),
		Errors:  exactly[uint64](&v.Errors),
	}
	isComparable[xds.Load]()
}

// xds.Mode
func _() {
	_ = (*uint8)(new(xds.Mode))
	isComparable[xds.Mode]()
}

// xds.Options
func _(v *xds.Options) {
	_ = xds.Options{
		Log:     exactly[*zap.Logger](&v.Log),
		TLS:     exactly[*tls.Config](&v.TLS),
		Grace:   exactly[time.Duration](&v.Grace),
		Rebuild: exactly[func(string) (xds.Resource, error)](&v.Rebuild),
		Load:    exactly[func([]xds.Load)](&v.Load),
	}
}

// xds.ProxyState
func _(v *xds.ProxyState) {
	_ = xds.ProxyState{
		ID:        exactly[string](&v.ID),
		Gateway:   exactly[string](&v.Gateway),
		Address:   exactly[string](&v.Address),
		Protocol:  exactly[string](&v.Protocol),
		Connected: exactly[bool](&v.Connected),
		Since:     exactly[time.Time](&v.Since),
		Unserved:  exactly[string](&v.Unserved),
		Behind:    exactly[int](&v.Behind),
		Pending:   exactly[[]string](&v.Pending),
		Rejected:  exactly[[]xds.Rejection](&v.Rejected),
	}
	signature[func(xds.ProxyState) bool](xds.ProxyState.UpToDate)
}

// xds.Rejection
func _(v *xds.Rejection) {
	_ = xds.Rejection{
		Resource: exactly[string](&v.Resource),
		Reason:   exactly[string](&v.Reason),
	}
	isComparable[xds.Rejection]()
}

// xds.Resource
func _(v *xds.Resource) {
	_ = xds.Resource{
		Key:     exactly[xds.Key](&v.Key),
		Version: exactly[uint64](&v.Version),
		Bytes:   exactly[[]byte](&v.Bytes),
		Needs:   exactly[[]xds.Key](&v.Needs),
		Empty:   exactly[bool](&v.Empty),
	}
	exactly[xds.Type](&v.Type)
	exactly[string](&v.Name)
	signature[func(xds.Resource) string](xds.Resource.String)
}

// xds.Server
func _() {
	_ = xds.Server{}
	signature[func(*xds.Server, string, xds.Change)]((*xds.Server).Apply)
	signature[func(*xds.Server, context.Context, string, []xds.Key) bool]((*xds.Server).Follow)
	signature[func(*xds.Server) []xds.ProxyState]((*xds.Server).Proxies)
	signature[func(*xds.Server, net.Listener) error]((*xds.Server).Serve)
	signature[func(*xds.Server, bool)]((*xds.Server).SetReady)
	signature[func(*xds.Server)]((*xds.Server).Stop)
	signature[func(*xds.Server, context.Context, string, []xds.Key) []xds.ProxyState]((*xds.Server).Wait)
}

// xds.Type
func _() {
	_ = (*uint8)(new(xds.Type))
	isComparable[xds.Type]()
	signature[func(xds.Type) string](xds.Type.String)
	signature[func(xds.Type) string](xds.Type.URL)
}
