package snapshot

import (
	"fmt"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
)

// maxLoad replaces Envoy's limits of 1,024 requests and 3 retries, which a busy service would hit.
const maxLoad = 100_000

var (
	// One cluster that warms for ever would hold back every cluster ACK of its proxy.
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
	// With a merge window, an ACK could precede the change that it confirms.
	balancing = &clusterv3.Cluster_CommonLbConfig{HealthyPanicThreshold: &typev3.Percent{}, UpdateMergeWindow: durationpb.New(0)}

	upstreamHTTP2 = protocolOptions(constant(http2(&corev3.Http2ProtocolOptions{
		InitialStreamWindowSize:     wrapperspb.UInt32(64 << 10),
		InitialConnectionWindowSize: wrapperspb.UInt32(1 << 20),
	})))
)

// Cluster encodes one cluster. Its bytes depend on the name alone, so a server that has restarted
// can rebuild a cluster that only a proxy still knows.
func Cluster(name rollout.Cluster) (xds.Resource, error) {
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
	labels := [][2]string{{"namespace", parts.Owner.Namespace}}
	if parts.Owner.Kind == rollout.KindRollout {
		labels = append(labels, [2]string{"rollout", parts.Owner.Name}, [2]string{"hash", parts.Hash()})
	}
	c.Metadata = metadata(Reserved, labels...)
	return new(builder).finish(xds.Cluster, c.Name, c)
}

func http2(options *corev3.Http2ProtocolOptions) *upstreamv3.HttpProtocolOptions {
	return &upstreamv3.HttpProtocolOptions{UpstreamProtocolOptions: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_{
		ExplicitHttpConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig{
			ProtocolConfig: &upstreamv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: options},
		},
	}}
}

func protocolOptions(options *anypb.Any) map[string]*anypb.Any {
	return map[string]*anypb.Any{string(options.MessageName()): options}
}

func endpoints(e rollout.Endpoints) (xds.Resource, error) {
	hosts := make([]*endpointv3.LbEndpoint, len(e.Ready))
	for i, ready := range e.Ready {
		hosts[i] = host(address(ready.IP, uint32(ready.Port)))
		if ready.Pod != "" || ready.Version != "" {
			hosts[i].Metadata = metadata(Reserved, [2]string{"pod", ready.Pod}, [2]string{"version", ready.Version})
		}
	}
	r, err := new(builder).finish(xds.Endpoints, string(e.Cluster), assignment(string(e.Cluster), hosts...))
	r.Empty = len(hosts) == 0
	return r, err
}

func host(a *corev3.Address) *endpointv3.LbEndpoint {
	return &endpointv3.LbEndpoint{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: a}}}
}

func assignment(cluster string, hosts ...*endpointv3.LbEndpoint) *endpointv3.ClusterLoadAssignment {
	a := &endpointv3.ClusterLoadAssignment{ClusterName: cluster}
	if len(hosts) > 0 {
		a.Endpoints = []*endpointv3.LocalityLbEndpoints{{Locality: &corev3.Locality{}, LbEndpoints: hosts}}
	}
	return a
}
