package snapshot

import (
	"fmt"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// maxLoad replaces Envoy's limits of 1,024 requests and 3 retries, which a busy service would hit.
const maxLoad = 100_000

var (
	// Unlike overADS, this has a timeout: one cluster that warmed for ever would hold back every CDS ACK of its proxy.
	endpointSource = &clusterv3.Cluster_EdsClusterConfig{EdsConfig: &corev3.ConfigSource{
		ConfigSourceSpecifier: overADS.ConfigSourceSpecifier,
		ResourceApiVersion:    corev3.ApiVersion_V3,
		InitialFetchTimeout:   durationpb.New(5 * time.Second),
	}}
	breakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
		MaxConnections:     wrapperspb.UInt32(maxLoad),
		MaxPendingRequests: wrapperspb.UInt32(maxLoad),
		MaxRequests:        wrapperspb.UInt32(maxLoad),
		MaxRetries:         wrapperspb.UInt32(maxLoad),
	}}}
	balancing = &clusterv3.Cluster_CommonLbConfig{
		HealthyPanicThreshold: &typev3.Percent{},
		// With a merge window, an ACK could precede the change that it confirms.
		UpdateMergeWindow: durationpb.New(0),
	}

	upstreamHTTP2 = protocolOptions(constant(http2(&corev3.Http2ProtocolOptions{
		InitialStreamWindowSize:     wrapperspb.UInt32(64 << 10),
		InitialConnectionWindowSize: wrapperspb.UInt32(1 << 20),
	})))
)

// Cluster encodes one cluster. Its bytes depend on the name alone, so a server that has restarted
// can rebuild a cluster that only a proxy still knows.
func Cluster(name traffic.Cluster) (xds.Resource, error) {
	parts, ok := name.Parts()
	if !ok {
		return xds.Resource{}, fmt.Errorf("cluster %q: not the name of a Rollout's or a Service's cluster", name)
	}
	c := &clusterv3.Cluster{
		Name:                          string(name),
		ClusterDiscoveryType:          &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
		EdsClusterConfig:              endpointSource,
		CircuitBreakers:               breakers,
		CommonLbConfig:                balancing,
		PerConnectionBufferLimitBytes: wrapperspb.UInt32(bufferLimit),
	}
	if parts.HTTP2 {
		c.TypedExtensionProtocolOptions = upstreamHTTP2
	}
	labels := []label{{"namespace", parts.Owner.Namespace}}
	if parts.Owner.Kind == input.KindRollout {
		labels = append(labels, label{"rollout", parts.Owner.Name}, label{"hash", parts.Hash()})
	}
	c.Metadata = metadata(Reserved, labels...)
	return new(builder).finish(xds.Cluster, c.Name, c)
}

func http2(options *corev3.Http2ProtocolOptions) *upstreamv3.HttpProtocolOptions {
	return &upstreamv3.HttpProtocolOptions{UpstreamProtocolOptions: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_{
		ExplicitHttpConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig{
			ProtocolConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{
				Http2ProtocolOptions: options,
			},
		},
	}}
}

func protocolOptions(options *anypb.Any) map[string]*anypb.Any {
	return map[string]*anypb.Any{string(options.MessageName()): options}
}
