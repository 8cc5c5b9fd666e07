package snapshot

import (
	"net/netip"
	"time"

	xdstypev3 "github.com/cncf/xds/go/xds/type/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"k8s.io/utils/ptr"
)

// Settings are the operator's choices for one gateway. The zero value is the default.
type Settings struct {
	NoAccessLog bool
	// LogFields maps a field of the access log to an Envoy format string. They are laid over the
	// default fields, and an empty one takes its field out.
	LogFields map[string]string
	// RevisionHeader names a response header for the pod template hash that answered.
	RevisionHeader string

	// TrustedHops and TrustedRanges say whose x-forwarded-for is believed. At most one is set.
	TrustedHops   uint32
	TrustedRanges []netip.Prefix
	ProxyProtocol bool
	// KeepRequestID keeps the x-request-id of a peer that TrustedHops or TrustedRanges believe.
	// With neither, it keeps every peer's.
	KeepRequestID bool

	// EscapedSlashes is for a path with %2F or %5C, which by default is redirected to its unescaped form.
	EscapedSlashes Handling
	NoMergeSlashes bool
	// UnderscoreHeaders is for a request header with an underscore in its name, which by default is dropped.
	UnderscoreHeaders Handling
	// StreamIdleTimeout ends a silent request. It is nil for 5 minutes, and off when zero.
	StreamIdleTimeout *time.Duration

	// Filters run before any route's action: for every request or, if Disabled, on the routes with a Policy for them.
	// Clusters are those that they call.
	Filters  []*hcmv3.HttpFilter
	Clusters []*clusterv3.Cluster
	Tracing  *hcmv3.HttpConnectionManager_Tracing
	// Policies are those that routes choose, by name.
	Policies map[string]Policy

	// IstioCertificates is the folder where Istio's agent writes each proxy's identity.
	IstioCertificates string
}

// Policy is a route's config for some of the gateway's Filters.
type Policy struct {
	// ByFilter has nil for a filter that runs with its own config.
	ByFilter map[string]*anypb.Any
	// Clusters are those that the configs call.
	Clusters []string
}

// TypeOf is the full name of a config's type, or of the type that a TypedStruct stands for.
func TypeOf(config *anypb.Any) string {
	wrapped := &xdstypev3.TypedStruct{}
	if config.UnmarshalTo(wrapped) == nil {
		config = &anypb.Any{TypeUrl: wrapped.GetTypeUrl()}
	}
	return string(config.MessageName())
}

// Handling replaces what a proxy does by default with a doubtful part of a request.
type Handling string

// Keep passes it on, and Reject answers 400.
const (
	Keep   Handling = "keep"
	Reject Handling = "reject"
)

func (s Settings) streamIdleTimeout() time.Duration {
	return ptr.Deref(s.StreamIdleTimeout, defaultStreamIdleTimeout)
}
