package snapshot

import (
	"fmt"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// forCluster is where a cluster's endpoints and credentials come from. Unlike overADS, it has a timeout:
// one cluster that warmed for ever would hold back every CDS ACK of its proxy.
var forCluster = &corev3.ConfigSource{
	ConfigSourceSpecifier: overADS.ConfigSourceSpecifier,
	ResourceApiVersion:    corev3.ApiVersion_V3,
	InitialFetchTimeout:   durationpb.New(5 * time.Second),
}

// Cluster encodes a cluster that has the default policy. Its bytes depend on the name alone, so a server that has
// restarted can rebuild a cluster that only a proxy still knows. It fails for a name with the hash of a policy.
func Cluster(name traffic.Cluster) (xds.Resource, error) {
	return cluster(name, traffic.ClusterPolicy{})
}

// cluster insists on the policy that the name stands for. With any other, it might send plain text in place of TLS.
func cluster(name traffic.Cluster, policy traffic.ClusterPolicy) (xds.Resource, error) {
	parts, ok := name.Parts()
	if !ok {
		return xds.Resource{}, fmt.Errorf("cluster %q: not the name of a Rollout's or a Service's cluster", name)
	}
	if parts.Policy != policy.Hash() {
		return xds.Resource{}, fmt.Errorf("cluster %q: its policy is not known", name)
	}
	var b builder
	c := &clusterv3.Cluster{
		Name:                          string(name),
		ClusterDiscoveryType:          &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
		EdsClusterConfig:              &clusterv3.Cluster_EdsClusterConfig{EdsConfig: forCluster},
		PerConnectionBufferLimitBytes: wrapperspb.UInt32(bufferLimit),
		TypedExtensionProtocolOptions: b.httpOptions(parts.HTTP2, policy),
		LoadBalancingPolicy:           b.balancer(policy.Balancer),
	}
	setPool(c, policy)
	setEjection(c, policy.Ejection)
	b.setTLS(c, parts, policy.TLS)
	if policy.Copies {
		boundCopies(c, parts.HTTP2, policy.Pool)
	}

	labels := []label{{"namespace", parts.Owner.Namespace}}
	if parts.Owner.Kind == input.KindRollout {
		labels = append(labels, label{"rollout", parts.Owner.Name}, label{"hash", parts.Hash()})
	}
	c.Metadata = metadata(Reserved, labels...)
	r, err := b.finish(xds.Cluster, c.Name, c)
	r.Copies = policy.Copies
	r.Unreported = parts.TCP
	r.Secrets = secretsOf(policy.TLS)
	return r, err
}

// countOrNil leaves Envoy's default for zero.
func countOrNil(n uint32) *wrapperspb.UInt32Value {
	if n == 0 {
		return nil
	}
	return wrapperspb.UInt32(n)
}

// durationOrNil leaves Envoy's default for zero.
func durationOrNil(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}
