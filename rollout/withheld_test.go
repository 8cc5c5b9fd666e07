package rollout

import (
	"slices"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func TestAWithheldGatewayIsSteeredByEndpoints(t *testing.T) {
	ofHash := func(hash string) doc { return replicaSet("app-"+hash, input.KindRollout, "app", hash, hash[1:], "") }
	for name, c := range map[string]struct {
		steps, status string
		pods          []doc
		// want says whose pod each cluster has.
		want map[string]string
	}{
		"in an update":        {status: updating + weights(20, 80), pods: pods("v1", "v2"), want: map[string]string{"v0": "v1", "v1": "v1", "v2": "v2"}},
		"with a header":       {steps: headerStep, status: updating, pods: pods("v1", "v2"), want: map[string]string{"v0": "v1", "v1": "v1", "v2": "v2"}},
		"after an abort":      {status: updating + ", abort: true" + weights(20, 80), pods: pods("v1", "v2"), want: map[string]string{"v0": "v1", "v1": "v1", "v2": "v1"}},
		"held at full weight": {status: updating + weights(100, 0), pods: pods("v1", "v2"), want: map[string]string{"v0": "v2", "v1": "v1", "v2": "v2"}},
		"back at stable":      {status: promoted, pods: pods("v1"), want: map[string]string{"v0": "v1", "v1": "v1", "v2": "v1"}},
		"promoted by force":   {status: "stableRS: v2, currentPodHash: v2", pods: pods("v2"), want: map[string]string{"v0": "v2", "v1": "v2", "v2": "v2"}},
	} {
		options := testOptions()
		options.Gateways[0].Withheld = true
		p := NewPlanner(options)
		apply(t, p, append(c.pods, app{steps: c.steps, status: c.status}.doc(), ofHash("v0"), ofHash("v1"), ofHash("v2"))...)
		versions := func(gateway string) map[string]string {
			got := map[string]string{}
			for _, e := range p.Plan(gateway).Endpoints {
				for _, ready := range e.Ready {
					got[short(e.Cluster)] += ready.Version
				}
			}
			return got
		}
		equal(t, name, versions("default"), c.want)
		if !slices.ContainsFunc(
			p.State(input.ID{Namespace: "ns", Name: "app"}).Problems,
			func(p input.Problem) bool { return p.Code == codeGatewayWithheld && report.IsError(p) },
		) {
			t.Errorf("%s: nothing holds the steps", name)
		}
	}
}
