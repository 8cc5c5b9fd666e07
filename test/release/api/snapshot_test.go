package api

import (
	"net/netip"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	http_connection_managerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/xds"
)

const (
	_ untypedString = snapshot.ListenerPrefix
	_ untypedString = snapshot.Reserved
)

func TestSnapshotConstants(t *testing.T) {
	same(t, snapshot.ListenerPrefix, "port_")
	same(t, snapshot.Reserved, "rollout-xds")
}

var (
	_ = signature[func(snapshot.Proxy) ([]byte, map[string][]byte, error)](snapshot.Bootstrap)
	_ = signature[func(rollout.Cluster) (xds.Resource, error)](snapshot.Cluster)
	_ = signature[func(snapshot.Settings) ([]xds.Resource, error)](snapshot.Extra)
	_ = signature[func(rollout.Plan) []xds.Key](snapshot.Keys)
	_ = signature[func(rollout.Plan, snapshot.Settings) ([]xds.Resource, error)](snapshot.Resources)
)

// snapshot.Proxy
func _(v *snapshot.Proxy) {
	_ = snapshot.Proxy{
		ID:      exactly[string](&v.ID),
		Gateway: exactly[string](&v.Gateway),
		Servers: exactly[[]string](&v.Servers),
		SotW:    exactly[bool](&v.SotW),
		Admin:   exactly[netip.AddrPort](&v.Admin),
		Stats:   exactly[netip.AddrPort](&v.Stats),
		TLS:     exactly[*snapshot.ProxyTLS](&v.TLS),
	}
}

// snapshot.ProxyTLS
func _(v *snapshot.ProxyTLS) {
	_ = snapshot.ProxyTLS{
		Cert: exactly[string](&v.Cert),
		Key:  exactly[string](&v.Key),
		CA:   exactly[string](&v.CA),
		Stem: exactly[string](&v.Stem),
	}
	isComparable[snapshot.ProxyTLS]()
}

// snapshot.Settings
func _(v *snapshot.Settings) {
	_ = snapshot.Settings{
		NoAccessLog:    exactly[bool](&v.NoAccessLog),
		LogFields:      exactly[map[string]string](&v.LogFields),
		RevisionHeader: exactly[string](&v.RevisionHeader),
		TrustedHops:    exactly[uint32](&v.TrustedHops),
		TrustedRanges:  exactly[[]netip.Prefix](&v.TrustedRanges),
		ProxyProtocol:  exactly[bool](&v.ProxyProtocol),
		Filters:        exactly[[]*http_connection_managerv3.HttpFilter](&v.Filters),
		Clusters:       exactly[[]*clusterv3.Cluster](&v.Clusters),
		Tracing:        exactly[*http_connection_managerv3.HttpConnectionManager_Tracing](&v.Tracing),
	}
}
