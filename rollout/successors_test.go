package rollout

import (
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func TestWhichRevisionTakesOverHeldRequests(t *testing.T) {
	for name, c := range map[string]struct {
		steps, status string
		pods          []doc
		want          []string
	}{
		"in an update":      {status: updating + weights(20, 80), pods: pods("v1", "v2"), want: []string{"v1"}},
		"at full weight":    {status: updating + weights(100, 0), pods: pods("v1", "v2"), want: []string{"v1"}},
		"with a mirror":     {steps: mirrorStep, status: updating, pods: pods("v1", "v2"), want: []string{"v1"}},
		"stable has no pod": {status: updating + weights(100, 0), pods: pods("v2"), want: []string{"v2"}},
		"promoted":          {status: "stableRS: v2, currentPodHash: v2", pods: pods("v1", "v2"), want: []string{"v2"}},
	} {
		p := NewPlanner(testOptions())
		apply(t, p, append(c.pods, app{steps: c.steps, status: c.status}.doc())...)
		var got []string
		for _, e := range p.Plan("default").Endpoints {
			for _, line := range e.Succeeds {
				equal(t, name, line, e.Cluster.Line())
				got = append(got, short(e.Cluster))
			}
		}
		equal(t, name, got, c.want)
	}
}

// Its proxies may keep a mirror route for any revision, whose cluster must not be left with pods that are gone.
func TestAWithheldGatewaysCopiesGoWhereTheirRevisionsRequestsGo(t *testing.T) {
	const removed = mirrorStep + ", {setMirrorRoute: {name: m}}"
	for name, c := range map[string]struct{ status, want string }{
		"at the mirror":  {updating, "v2"},
		"after it":       {updating + ", currentStepIndex: 2" + weights(20, 80), "v2"},
		"after an abort": {updating + ", abort: true", "v1"},
	} {
		options := testOptions()
		options.Gateways[0].Withheld = true
		p := NewPlanner(options)
		canarySet := replicaSet("app-v2", input.KindRollout, "app", "v2", "2", "")
		apply(t, p, append(pods("v1", "v2"), app{steps: removed, status: c.status}.doc(), canarySet)...)
		got := ""
		for _, e := range p.Plan("default").Endpoints {
			if e.Policy != nil && e.Policy.Copies && short(e.Cluster) == "v2" {
				for _, ready := range e.Ready {
					got += ready.Version
				}
			}
		}
		equal(t, name, got, c.want)
	}
}
