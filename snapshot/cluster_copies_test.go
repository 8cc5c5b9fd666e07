package snapshot

import (
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	"google.golang.org/protobuf/proto"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestABackendsLimitsDropCopiesAndNeverQueueThem(t *testing.T) {
	for name, c := range map[string]struct {
		protocol string
		pool     traffic.Pool
		want     uint32
	}{
		"none":                    {"h1", traffic.Pool{MaxPending: 1}, maxCopies},
		"requests":                {"h1", traffic.Pool{MaxRequests: 500}, 500},
		"connections":             {"h1", traffic.Pool{MaxConnections: 10}, 10},
		"connections over HTTP/2": {"h2", traffic.Pool{MaxConnections: 1}, maxCopies},
	} {
		policy := traffic.ClusterPolicy{Pool: c.pool, Copies: true}
		copies := traffic.Cluster("rollout/ns/app/v2/80/" + c.protocol + "/+" + policy.Hash())
		r, err := cluster(copies, policy)
		var built clusterv3.Cluster
		if err != nil || proto.Unmarshal(r.Bytes, &built) != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got := built.GetCircuitBreakers().GetThresholds()[0]
		queues := min(got.GetMaxConnections().GetValue(), got.GetMaxPendingRequests().GetValue()) < maxLoad
		if got.GetMaxRequests().GetValue() != c.want || queues {
			t.Errorf("%s: got %v, want a limit of %d requests and no other", name, got, c.want)
		}
		if l := lineage(traffic.Endpoints{Cluster: copies, Policy: &policy}); l != nil {
			t.Errorf("%s: copies could reach a successor: %+v", name, l)
		}
	}
}
