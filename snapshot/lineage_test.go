package snapshot

import (
	"slices"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestATwinSucceedsTheTwinsOfOlderRevisions(t *testing.T) {
	const old, stable traffic.Cluster = "rollout/ns/app/v1/80/h2", "rollout/ns/app/v2/80/h2"
	plan := withTwins(traffic.Plan{Endpoints: []traffic.Endpoints{
		{Cluster: old},
		{Cluster: stable, Succeeds: []traffic.Cluster{stable.Line()}},
	}})
	var got []string
	for _, retiree := range plan.Endpoints {
		for _, successor := range plan.Endpoints {
			succeeds := func(line string) bool { return slices.Contains(lineage(successor).Succeeds, line) }
			if retiree.Cluster != successor.Cluster && slices.ContainsFunc(lineage(retiree).Lines, succeeds) {
				got = append(got, string(retiree.Cluster+" to "+successor.Cluster))
			}
		}
	}
	want := []string{
		"rollout/ns/app/v1/80/h2 to rollout/ns/app/v2/80/h2",
		"rollout/ns/app/v1/80/ws to rollout/ns/app/v2/80/ws",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
