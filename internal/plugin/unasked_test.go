package plugin

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// These tests are about what Argo does without reading the plugin's answer.

func savesWeight(t *testing.T, when, written string, weight int) {
	t.Helper()
	if !strings.Contains(written, fmt.Sprintf(`"canary":{"weight":%d,`, weight)) {
		t.Errorf("%s: wrote %q, want weight %d", when, written, weight)
	}
}

func TestAStepWithWeightAndScaleIsHeldOnceItsWeightIsDue(t *testing.T) {
	for _, weight := range []int32{50, 0} {
		w, r := newWorld(t), canary(20)
		steps := r.Spec.Strategy.Canary.Steps
		steps[0].SetWeight = new(int32(20))
		steps[1].SetCanaryScale = &struct{ MatchTrafficWeight bool }{}
		if weight > 0 { // gob loses a zero
			steps[1].SetWeight = &weight
		}
		r.Status.CurrentStepIndex = 1
		w.do(func() { w.behind = 1 })
		expect(t, "while the canary grows", w.pass(r, false, 20), notAsked)
		expect(t, "a proxy behind", w.pass(r, false, weight), stopped)
		savesWeight(t, "a proxy behind", w.written(), int(weight))

		r.ObjectMeta.ResourceVersion = "8"
		r.Status.Canary.Weights = new(r.weightsFor("v2", "v1", weight, nil))
		w.clock = w.clock.Add(maxHold)
		expect(t, "after the limit", w.pass(r, false, weight), notAsked)
		if got := w.events(holdExpired); len(got) != 1 {
			t.Errorf("weight %d: %q", weight, got)
		}
	}
}

func TestACanaryWithNoStepsGetsAllTrafficBeforeItIsPromoted(t *testing.T) {
	w, r := newWorld(t), canary(0)
	r.Spec.Strategy.Canary.Steps = nil
	w.do(func() { w.behind, w.available = 1, 1 })
	expect(t, "while the canary grows", w.pass(r, false, 0), notAsked)
	w.do(func() { w.available = 2 })
	expect(t, "at full size", w.pass(r, false, 0), stopped)
	savesWeight(t, "at full size", w.written(), 100)

	r.ObjectMeta.ResourceVersion = "8"
	r.Status.Canary.Weights = new(r.weightsFor("v2", "v1", 100, nil))
	w.do(func() { w.behind = 0 })
	expect(t, "acknowledged", w.pass(r, false, 0), notVerified)
	if written := w.written(); written != "" {
		t.Errorf("the weights were taken back: %s", written)
	}
	r.Status.StableRS = "v2"
	if w.removeManagedRoutes(r); w.events(holdExpired) != nil {
		t.Errorf("a confirmed promotion was reported: %q", w.events(holdExpired))
	}
}

func TestAnUpdateStartsWithVerifiedFalse(t *testing.T) {
	for name, saved := range map[string]*weights{"no weights": nil, "another router's": {Verified: true}} {
		w, r := newWorld(t), canary(0)
		r.Status.Canary.Weights = saved
		w.removeManagedRoutes(r)
		w.removeManagedRoutes(r)
		if written := w.written(); strings.Count(written, `"verified":false`) != 1 {
			t.Errorf("%s: wrote %q", name, written)
		}
	}
}

func TestAStepThatEndsWithoutThePluginIsReported(t *testing.T) {
	jump := func(index int32) func(*argoRollout) {
		return func(r *argoRollout) { r.Status.CurrentStepIndex = index }
	}
	promote := func(r *argoRollout) { r.Status.CurrentStepIndex, r.Status.StableRS = 4, "v2" }
	for name, c := range map[string]struct {
		changes []func(*argoRollout)
		want    []string
	}{
		"the confirmed step and a pause": {changes: []func(*argoRollout){jump(2)}},
		"a header and a weight":          {[]func(*argoRollout){jump(4)}, []string{"Step 2/4", "Step 3/4"}},
		"and the promotion":              {[]func(*argoRollout){jump(3), promote}, []string{"Step 2/4", "Step 3/4", "The promotion"}},
		"promote --full":                 {changes: []func(*argoRollout){func(r *argoRollout) { r.Status.PromoteFull = true }, promote}},
		"back to stable":                 {changes: []func(*argoRollout){func(r *argoRollout) { r.Status.CurrentStepIndex, r.Status.CurrentPodHash = 4, "v1" }}},
		"a rollback window": {changes: []func(*argoRollout){func(r *argoRollout) {
			r.Status.CurrentStepIndex, r.Spec.RollbackWindow = 4, &struct{ Revisions int32 }{1}
		}}},
	} {
		w, r := newWorld(t), canary(20)
		r.Spec.Strategy.Canary.Steps = []step{
			{SetWeight: new(int32(20))},
			{Pause: &pauseStep{}},
			{SetHeaderRoute: &headerStep{}},
			{SetWeight: new(int32(50))},
		}
		expect(t, name, w.pass(r, false, 20), verified)
		for _, change := range c.changes {
			r.ObjectMeta.ResourceVersion += "0"
			change(r)
			w.observe(r)
		}
		if got := w.events(holdExpired); !slices.EqualFunc(got, c.want, strings.HasPrefix) {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestThePluginTakesTheStepsPastAShortStable(t *testing.T) {
	const ends = `"currentStepIndex":1`
	for name, c := range map[string]struct {
		plugin, instance, spec   string
		saved, behind, available int
		saves, ends              bool
		event                    string
	}{
		"a higher weight":          {saved: 10, available: 1, saves: true, ends: true, event: "StepTaken"},
		"a proxy is behind":        {saved: 10, available: 1, behind: 1, saves: true, event: stepHeld},
		"a lower weight":           {saved: 50, available: 1, ends: true, event: holdExpired},
		"within minReadySeconds":   {saved: 10},
		"another controller's":     {saved: 10, available: 1, instance: "blue"},
		"paused":                   {saved: 10, available: 1, spec: `"paused":true,`, saves: true},
		"another plugin's Rollout": {saved: 10, available: 1, plugin: input.GatewayAPIPlugin},
	} {
		w := newWorld(t)
		w.do(func() {
			w.behind, w.available = c.behind, c.available
			w.stored = fmt.Sprintf(
				`{"apiVersion":"argoproj.io/v1alpha1","kind":"Rollout","metadata":{"namespace":"web","name":"shop","uid":"u1","resourceVersion":"7"},
				"spec":{%s"strategy":{"canary":{"steps":[{"setWeight":25},{"pause":{"duration":"1m"}}]}}},
				"status":{"stableRS":"v1","currentPodHash":"v2","canary":{"weights":{"canary":{"weight":%d,"podTemplateHash":"v2"}}}}}`,
				c.spec,
				c.saved,
			)
		})
		state := &traffic.State{
			ID:              input.ID{Namespace: "web", Name: "shop"},
			UID:             "u1",
			ResourceVersion: "7",
			Revisions: []traffic.Revision{
				{Group: "v2", Hash: "v2", Role: traffic.Canary, Ready: 1},
				{Group: "v1", Role: traffic.Stable},
			},
			Next: &traffic.Next{
				Plugin:     input.PluginName,
				Move:       traffic.EndWeightStep,
				Weight:     25,
				CanaryPods: 1,
				StablePods: 3,
			},
		}
		said := 1
		if c.plugin != "" {
			state.Next.Plugin, said = c.plugin, 0
		}
		if c.instance != "" {
			w.instance.Store(&c.instance)
			said = 0
		}
		w.replicas.shortOfPods = []*traffic.State{state}
		for range 2 {
			w.watchShortages(t.Context())
			w.clock = w.clock.Add(maxHold - time.Second)
		}
		if written := w.written(); written != "" || len(w.events(stepHeld)) != said {
			t.Errorf("%s, within the limit: wrote %q, and said %q", name, written, w.events(stepHeld))
		}

		w.logs.TakeAll()
		w.watchShortages(t.Context())
		written := w.written()
		if strings.Contains(written, `"weight":25`) != c.saves || strings.Contains(written, ends) != c.ends {
			t.Errorf("%s: wrote %q", name, written)
		}
		if c.event != "" && len(w.events(c.event)) != 1 {
			t.Errorf("%s: no %s in %v", name, c.event, w.logs.All())
		}
	}
}

func TestAProxyThatNeverTurnedUpIsReportedThoughAnotherHeldLonger(t *testing.T) {
	w, r := newWorld(t), canary(20)
	w.do(func() { w.behind, w.others = 1, []xds.ProxyState{{ID: "b", Gateway: "edge"}} })
	expect(t, "one lost, one behind", w.pass(r, false, 20), notVerified)
	w.do(func() { w.others = nil })
	expect(t, "one behind", w.pass(r, false, 20), notVerified)
	w.do(func() { w.behind = 0 })
	expect(t, "none behind", w.pass(r, false, 20), verified)
	if got := w.events(holdExpired); len(got) != 1 || !strings.HasSuffix(got[0], "lost the connection to proxy b") {
		t.Errorf("%q", got)
	}
}
