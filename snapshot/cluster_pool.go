package snapshot

import (
	"cmp"
	"math"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	// maxLoad replaces Envoy's limits of 1,024 requests and 3 retries, which a busy service would hit.
	maxLoad = 100_000
	// connectTimeout is what a pod on a lost node costs a request, until it is ejected. It leaves room for one lost
	// SYN, which is sent again after a second, and for a TLS handshake.
	connectTimeout = 2 * time.Second
)

// setPool bounds a cluster's connections and requests.
func setPool(c *clusterv3.Cluster, policy traffic.ClusterPolicy) {
	pool := policy.Pool
	c.ConnectTimeout = durationpb.New(cmp.Or(pool.ConnectTimeout, connectTimeout))
	c.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
		MaxConnections:     wrapperspb.UInt32(cmp.Or(pool.MaxConnections, maxLoad)),
		MaxPendingRequests: wrapperspb.UInt32(cmp.Or(pool.MaxPending, maxLoad)),
		MaxRequests:        wrapperspb.UInt32(cmp.Or(pool.MaxRequests, maxLoad)),
		MaxRetries:         wrapperspb.UInt32(cmp.Or(pool.MaxRetries, maxLoad)),
	}}}
	if k := pool.Keepalive; k.On {
		c.UpstreamConnectionOptions = &clusterv3.UpstreamConnectionOptions{TcpKeepalive: &corev3.TcpKeepalive{
			KeepaliveProbes:   countOrNil(min(k.Probes, maxKeepaliveProbes)),
			KeepaliveTime:     keepaliveSeconds(k.Time),
			KeepaliveInterval: keepaliveSeconds(k.Interval),
		}}
	}
}

// maxKeepaliveProbes is Linux's limit. With a socket option past its limit, every connection would fail.
const maxKeepaliveProbes = 127

// keepaliveSeconds rounds up, and keeps to Linux's limit too.
func keepaliveSeconds(d time.Duration) *wrapperspb.UInt32Value {
	return countOrNil(uint32(min(math.Ceil(d.Seconds()), math.MaxInt16)))
}
