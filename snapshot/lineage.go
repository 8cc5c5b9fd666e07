package snapshot

import (
	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// lineage says where the requests go that Envoy still holds for a cluster that is gone: to the same pods
// under a new policy, or else to those of the revision that the Planner names.
func lineage(e traffic.Endpoints) *xds.Lineage {
	policy := ptr.Deref(e.Policy, traffic.ClusterPolicy{})
	parts, ok := e.Cluster.Parts()
	// A copy that went to stable would be served twice.
	if !ok || policy.Copies {
		return nil
	}
	samePods := string(e.Cluster.WithoutPolicy())
	l := &xds.Lineage{
		Family:   parts.Owner.String(),
		Lines:    []string{samePods, string(e.Cluster.Line())},
		Succeeds: []string{samePods},
	}
	for _, line := range e.Succeeds {
		if parts.WebSocket {
			line = line.ForWebSockets()
		}
		l.Succeeds = append(l.Succeeds, string(line))
	}
	return l
}
