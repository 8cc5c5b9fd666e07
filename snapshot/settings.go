package snapshot

import (
	"net/netip"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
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

	// Filters run for every request, before any route's action. Clusters are those that they call.
	Filters  []*hcmv3.HttpFilter
	Clusters []*clusterv3.Cluster
	Tracing  *hcmv3.HttpConnectionManager_Tracing

	// IstioCertificates is the folder where Istio's agent writes each proxy's identity.
	IstioCertificates string
}
