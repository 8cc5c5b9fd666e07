package snapshot

import (
	"slices"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestATwinSucceedsTheTwinOfAnOlderRevision(t *testing.T) {
	const old, next traffic.Cluster = "rollout/ns/app/v1/grpc/h2", "rollout/ns/app/v2/grpc/h2"
	plan := withTwins(traffic.Plan{Endpoints: []traffic.Endpoints{
		{Cluster: old},
		{Cluster: next, Succeeds: []traffic.Cluster{old.Line()}},
	}})
	for _, retired := range plan.Endpoints {
		if parts, _ := retired.Cluster.Parts(); parts.Group != "v1" {
			continue
		}
		var successors []traffic.Cluster
		for _, e := range plan.Endpoints {
			if slices.Contains(e.Succeeds, retired.Cluster.Line()) {
				successors = append(successors, e.Cluster)
			}
		}
		if len(successors) != 1 || successors[0].Line() != retired.Cluster.Line() {
			t.Errorf("%s has the successors %v", retired.Cluster, successors)
		}
	}
}
