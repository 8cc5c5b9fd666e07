package snapshot

import (
	"cmp"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	// maxCopies is how many one proxy has under way to one cluster, unless its policy has a limit of its own.
	maxCopies = 128
	// copyBuffer is how far a copy may fall behind. Past it, Envoy stops reading the user's own request.
	copyBuffer = 1 << 20
	// copyStall is for how long it may do so before Envoy closes the copy's connection. Envoy 1.36 ignores it.
	copyStall = 2 * time.Second
)

// boundCopies changes a finished cluster into one for a mirror's copies. No client waits for those, so none ever
// gives up on them.
func boundCopies(c *clusterv3.Cluster, isHTTP2 bool, pool traffic.Pool) {
	limit := cmp.Or(pool.MaxRequests, maxCopies)
	if !isHTTP2 && pool.MaxConnections > 0 {
		limit = min(limit, pool.MaxConnections)
	}
	// Only this limit drops a copy at once. Under the others it would queue with no timeout, and hold up its original.
	breaker := c.CircuitBreakers.Thresholds[0]
	breaker.MaxRequests = wrapperspb.UInt32(limit)
	breaker.MaxConnections = wrapperspb.UInt32(maxLoad)
	breaker.MaxPendingRequests = wrapperspb.UInt32(maxLoad)

	c.PerConnectionBufferLimitBytes = wrapperspb.UInt32(copyBuffer)
	c.PerConnectionBufferHighWatermarkTimeout = durationpb.New(copyStall)
}

// boundCopyStreams is the part of boundCopies that is in a cluster's HTTP options.
func boundCopyStreams(options *upstreamv3.HttpProtocolOptions) {
	options.CommonHttpProtocolOptions.MaxStreamDuration = durationpb.New(traffic.CopyTimeout)
	if h2 := options.GetExplicitHttpConfig().GetHttp2ProtocolOptions(); h2 != nil {
		// Envoy takes its own window for the size of a stream's send buffer too.
		h2.InitialStreamWindowSize = wrapperspb.UInt32(copyBuffer)
	}
}
