package rollout

import (
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestNext(t *testing.T) {
	const four = "replicas: 4, selector: {matchLabels: {app: app}}"
	next := func(move traffic.Move, weight int32, canary, stable int) *traffic.Next {
		return &traffic.Next{Plugin: input.PluginName, Move: move, Weight: weight, CanaryPods: canary, StablePods: stable}
	}
	doomed := replicaSet("app-v0", input.KindRollout, "app", "v0", "1", "")
	doomed.yaml = strings.Replace(doomed.yaml, "annotations: {", "annotations: {scale-down-deadline: soon, ", 1)
	second := updating + ", currentStepIndex: 1"
	for name, c := range map[string]struct {
		app  app
		more []doc
		want *traffic.Next
	}{
		"a weight":     {app: app{steps: "{setWeight: 30}", status: updating}, want: next(traffic.EndWeightStep, 30, 2, 2)},
		"a pause":      {app: app{steps: "{setWeight: 30}, {pause: {}}", status: second}, want: next("", 30, 2, 2)},
		"a header":     {app: app{steps: headerStep, status: updating}, want: next(traffic.EndRouteStep, 0, 0, 4)},
		"the end":      {app: app{steps: "{setCanaryScale: {replicas: 1}}", status: second}, want: next(traffic.Promote, 100, 4, 0)},
		"no steps":     {app: app{status: updating}, want: next(traffic.Promote, 100, 4, 0)},
		"with a scale": {app: app{steps: "{setWeight: 50, setCanaryScale: {replicas: 1}}", status: updating}, want: next(traffic.EndScaledStep, 50, 1, 0)},
		"after a scale of 0": {
			app: app{steps: "{setCanaryScale: {weight: 0}}, {setWeight: 50}", status: second}, want: next(traffic.EndWeightStep, 50, 0, 2),
		},
		"a scale that is undone": {
			app:  app{steps: "{setCanaryScale: {replicas: 1}}, {setWeight: 50, setCanaryScale: {matchTrafficWeight: true}}", status: second},
			want: next(traffic.EndScaledStep, 50, 2, 0),
		},
		"a least number of pods":        {app: app{steps: "{setWeight: 1}", canary: "minPodsPerReplicaSet: 2", status: updating}, want: next(traffic.EndWeightStep, 1, 2, 3)},
		"a least number above replicas": {app: app{steps: "{setWeight: 1}", canary: "minPodsPerReplicaSet: 9", status: updating}, want: next(traffic.EndWeightStep, 1, 4, 3)},
		"a stable pod cannot be made":   {app: app{steps: "{setWeight: 100}", status: updating}, more: pods("v1", "v1", "v1"), want: next(traffic.EndWeightStep, 100, 4, 4)},
		"which holds a scale too":       {app: app{steps: "{setCanaryScale: {replicas: 1}}", status: updating}, more: pods("v1"), want: next(traffic.EndScaledStep, 0, 1, 4)},
		"a threshold": {
			app:  app{steps: "{setWeight: 25}", canary: "replicaProgressThreshold: {type: Percent, value: 50}", status: updating},
			want: next(traffic.EndWeightStep, 25, 1, 2),
		},
		"stable is to shrink": {
			app:  app{steps: "{setWeight: 75}, {pause: {}}", canary: "dynamicStableScale: true", status: second},
			more: pods("v1", "v1"), want: next(traffic.ScaleDown, 75, 3, 1),
		},
		"at rest":                 {app: app{status: promoted}, want: next("", 0, 0, 0)},
		"the old stable is to go": {app: app{status: promoted}, more: pods("v0"), want: next(traffic.ScaleDown, 0, 0, 0)},
		"and Argo has said when":  {app: app{status: promoted}, more: append(pods("v0"), doomed), want: next("", 0, 0, 0)},
		"an abort":                {app: app{status: updating + ", abort: true"}},
		"a full promotion":        {app: app{status: updating + ", promoteFull: true"}},
		"a first deploy":          {app: app{status: "currentPodHash: v1"}},
		"blue-green":              {app: app{strategy: "{blueGreen: {}}", meta: `annotations: {rollout-xds/config: "hosts: [a.test]"}`, status: updating}},
	} {
		c.app.spec = four
		if c.more == nil {
			c.more = pods("v1", "v1", "v1", "v1")
		}
		equal(t, name, planned(t, append(c.more, c.app.doc())...).State(input.ID{Namespace: "ns", Name: "app"}).Next, c.want)
	}
}

func TestAPromotionWithNoStepsNeverGoesBackToTheOldRevision(t *testing.T) {
	for _, current := range []string{"v2", "v3"} {
		a := app{status: "stableRS: v2, currentPodHash: " + current + weights(0, 100)}
		equal(
			t,
			current,
			planned(t, append(pods("v1", "v2"), a.doc())...).State(input.ID{Namespace: "ns", Name: "app"}).Split,
			[]traffic.Share{{Group: "v2", Role: traffic.Stable, Weight: 100}},
		)
	}
}

func TestMinProxiesByGateway(t *testing.T) {
	stateOf := func(minProxies string) *traffic.State {
		a := app{config: "{hosts: [a.test], minProxies: " + minProxies + "}", status: promoted}
		return planned(t, a.doc()).State(input.ID{Namespace: "ns", Name: "app"})
	}
	if s := stateOf("{default: 2, mesh: 0}"); s.MinProxies != 2 || s.Served[0].MinProxies != 2 || len(s.Problems) > 0 {
		t.Errorf("%+v", s)
	}
	for config, want := range map[string]string{
		"{defaul: 2}":     `minProxies.defaul: this Rollout is not served on a gateway of that name; did you mean "default"`,
		"{default: -1}":   "minProxies.default: -1 is negative",
		"{default: two}":  "minProxies.default: must be a whole number",
		"{default: null}": "minProxies.default: has no number",
		"{}":              "minProxies: names no gateway",
	} {
		problems := stateOf(config).Problems
		if !slices.ContainsFunc(
			problems,
			func(p input.Problem) bool { return report.IsError(p) && strings.Contains(p.String(), want) },
		) {
			t.Errorf("%s: want %q in %v", config, want, problems)
		}
	}
}
