package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// inFlightToBoth begins so many requests that an even split sends some each way.
func inFlightToBoth(t *testing.T, app *lab.App) (finish func()) {
	var requests []func() lab.Response
	for range 40 {
		requests = append(requests, app.Begin())
	}
	return func() {
		t.Helper()
		versions := map[string]int{}
		for _, finish := range requests {
			versions[finish().Version]++
		}
		if len(versions) != 2 {
			t.Errorf("requests were in flight to %v, want v1 and v2", versions)
		}
	}
}

// clustersOf names the clusters that an Envoy's routes send to, and that have the pod as an endpoint.
func clustersOf(t *testing.T, e *lab.Envoy, pod *lab.Pod) []string {
	routes := e.Get(t, "/config_dump?resource=dynamic_route_configs")
	clusters := map[string]bool{}
	for line := range strings.Lines(e.Get(t, "/clusters")) {
		if name, _, ok := strings.Cut(line, "::"+pod.IP+":"); ok && strings.Contains(routes, `"`+name+`"`) {
			clusters[name] = true
		}
	}
	return slices.Sorted(maps.Keys(clusters))
}

func TestScenarioPromotionKeepsRequestsInFlightAndTheCluster(t *testing.T) {
	t.Parallel()
	app := underLoad(shared(t).Namespace(t), lab.Rollout{Steps: []string{lab.Weight(50), lab.Pause}})
	app.SetImage("v2")
	app.AwaitPause(1)
	app.Expect(lab.Split{"v1": 50, "v2": 50})
	finish, canary := inFlightToBoth(t, app), app.NS.Pods("v2")[0]
	before := clustersOf(t, app.NS.Envoys[0], canary)

	app.Promote()
	app.AwaitHealthy()
	app.Expect(lab.All("v2"))
	app.NS.AwaitPods("v1", 0)
	finish()
	endsOn(app, "v2", "v1")
	for _, e := range app.NS.Envoys {
		if after := clustersOf(t, e, canary); len(before) != 1 || !slices.Equal(before, after) {
			t.Errorf("%s: the canary's pod was in %v, and is in %v", e.ID, before, after)
		}
	}
}

func TestScenarioAbortKeepsRequestsInFlight(t *testing.T) {
	t.Parallel()
	app := underLoad(shared(t).Namespace(t), lab.Rollout{Steps: []string{lab.Weight(50), lab.Pause}})
	app.SetImage("v2")
	app.AwaitPause(1)
	finish := inFlightToBoth(t, app)

	app.Abort()
	app.Await(lab.All("v1"))
	app.NS.AwaitPods("v2", 0)
	finish()
	endsOn(app, "v1", "v2")
}

// halfwayWithSlowProxy pauses at two pods each of v1 and v2, and then has one proxy stop acknowledging.
func halfwayWithSlowProxy(t *testing.T) (*lab.App, lab.Status, *lab.FakeProxy) {
	ns := shared(t).Isolated(t)
	slow := ns.Replicas[0].StartFakeProxy(t, ns.Gateway, "slow-proxy")
	app := underLoad(
		ns,
		lab.Rollout{
			Replicas: 4,
			Canary:   dynamicStableScale,
			Steps:    []string{lab.Weight(50), lab.Pause, lab.Weight(100), lab.Pause},
		},
	)
	app.SetImage("v2")
	status := app.AwaitPause(1)
	ns.AwaitPods("v1", 2)
	app.Expect(lab.Split{"v1": 50, "v2": 50})
	slow.Hold()
	return app, status, slow
}

func TestScenarioStableIsNotShrunkBeforeTheACK(t *testing.T) {
	t.Parallel()
	app, halfway, slow := halfwayWithSlowProxy(t)
	app.Promote()
	app.Await(lab.All("v2"))
	app.AwaitEvent("StepHeld", slow.ID)
	if n := wantedPods(t, app, halfway.StableRS); n != 2 {
		t.Fatalf("v1 was shrunk to %d pods while a proxy still sends it half", n)
	}

	slow.Release()
	app.AwaitPause(3)
	endsOn(app, "v2", "v1")
}

func TestScenarioSupersededCanaryIsNotShrunkBeforeTheACK(t *testing.T) {
	t.Parallel()
	app, halfway, slow := halfwayWithSlowProxy(t)
	app.SetImage("v3")
	app.Await(lab.Split{"v1": 50, "v3": 50})
	app.AwaitEvent("StepHeld", slow.ID)
	if n := wantedPods(t, app, halfway.CurrentPodHash); n != 2 {
		t.Fatalf("v2 was shrunk to %d pods while a proxy still sends it half", n)
	}

	slow.Release()
	app.AwaitPause(1)
	app.NS.AwaitPods("v2", 0)
	app.NS.Reap()
	app.Expect(lab.Split{"v1": 50, "v3": 50})
}

func TestScenarioCanaryServesUntilStableHasGrownBack(t *testing.T) {
	t.Parallel()
	app := underLoad(
		shared(t).Namespace(t),
		lab.Rollout{Replicas: 5, Canary: dynamicStableScale, Steps: []string{lab.Weight(80), lab.Pause}},
	)
	app.SetImage("v2")
	app.AwaitPause(1)
	app.NS.AwaitPods("v1", 1)

	ready := slowNewPods(app.NS, "v1")
	app.SetImage("v1")
	app.NS.AwaitPods("v1", 5)
	app.Expect(lab.Split{"v1": 20, "v2": 80})

	ready()
	app.AwaitHealthy()
	endsOn(app, "v1", "v2")
}

func TestScenarioRollbackWindowAddsNoManagedRoute(t *testing.T) {
	t.Parallel()
	app := underLoad(shared(t).Namespace(t), lab.Rollout{
		Spec:  "rollbackWindow: {revisions: 3}",
		Steps: []string{lab.Weight(5), lab.Header, lab.Pause, lab.Weight(70), lab.Pause},
	})
	// The window compares the revisions' creation times, which are in whole seconds.
	first := time.Now().Unix()
	lab.Until(t, "the next second", func() bool { return time.Now().Unix() > first })
	app.SetImage("v2")
	app.AwaitPause(2)
	app.PromoteFull()
	app.AwaitHealthy()
	endsOn(app, "v2", "v1")
	app.SetImage("v3")
	app.AwaitPause(2)
	app.Canary().Expect(lab.All("v3"))

	ready := slowNewPods(app.NS, "v1")
	app.SetImage("v1")
	app.AwaitRollout("to skip the steps", func(s lab.Status) bool { return s.CurrentStepIndex == 5 })
	app.Canary().Await(lab.All("v2"))
	afterwards := app.Canary().Load()

	// With one of its two pods ready, Argo gives v1 the last weight in the list.
	app.NS.AwaitPods("v1", 2)[0].Behave(lab.Behaviour{})
	app.Canary().Await(lab.Split{"v2": 30, "v1": 70})
	for _, e := range app.NS.Envoys {
		if n := headerRoutes(t, e, app.NS); n != 0 {
			t.Errorf("%s has %d header routes for steps that were skipped", e.ID, n)
		}
	}

	ready()
	app.AwaitHealthy()
	endsOn(app, "v1", "v2", "v3")
	if counts := afterwards.Stop(); counts.Versions["v3"] > 0 {
		t.Errorf("the abandoned canary got requests: %v", counts)
	}
}

func TestScenarioFlappingSelectorCausesNoPush(t *testing.T) {
	t.Parallel()
	ns := shared(t).Isolated(t)
	ns.Apply(lab.Service("stable", "app"), lab.Service("canary", "app"))
	app := underLoad(ns, lab.Rollout{
		// Argo removes the canary at once if this delay is longer than its resync period of 900 s.
		Canary: "{stableService: stable, canaryService: canary, abortScaleDownDelaySeconds: 800}",
		Steps:  []string{lab.Weight(10), lab.Pause},
	})
	app.SetImage("v2")
	app.AwaitPause(1)
	app.Expect(lab.Split{"v1": 90, "v2": 10})
	app.Abort()
	app.AwaitAborted()
	app.AwaitServed()
	app.Expect(lab.All("v1"))

	pushes := func() int { return ns.Envoys[0].Stat(t, "update_attempt") + ns.Envoys[1].Stat(t, "update_attempt") }
	before := pushes()
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	defer cancel()
	changes, err := ns.Cluster.Core.CoreV1().
		Services(ns.Name).
		Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=canary"})
	if err != nil {
		t.Fatal(err)
	}
	// Each pass of Argo's points the Service at the canary and back, and any edit starts a pass.
	for flaps, last := 0, ""; flaps < 10; {
		app.Patch(fmt.Sprintf("metadata: {labels: {nudge: n%d}}", time.Now().UnixNano()))
		service, ok := (<-changes.ResultChan()).Object.(*corev1.Service)
		if !ok {
			t.Fatalf("the selector flapped only %d times", flaps)
		}
		if hash := service.Spec.Selector["rollouts-pod-template-hash"]; hash != last {
			flaps, last = flaps+1, hash
		}
	}
	app.AwaitServed()
	app.Expect(lab.All("v1"))
	if after := pushes(); before == 0 || after != before {
		t.Errorf("the Envoys had %d updates before the selector flapped, and %d after", before, after)
	}
}

func TestScenarioProgressDeadlineAbortsPastASilentProxy(t *testing.T) {
	t.Parallel()
	app := underLoad(shared(t).Isolated(t), lab.Rollout{Steps: []string{lab.Weight(20), lab.Pause}})
	app.NS.Envoys[0].Relay.Pause()
	slowNewPods(app.NS, "v2")
	app.SetImage("v2")
	app.NS.AwaitPods("v2", 1)
	app.Patch("spec: {progressDeadlineAbort: true, progressDeadlineSeconds: 1}")
	app.AwaitAborted()
	endsOn(app, "v1", "v2")
	if got := app.NS.Received("v2"); len(got) > 0 {
		t.Errorf("v2 was never ready, and got %d requests", len(got))
	}
}

func TestScenarioTrafficFallsBackWhileTheCanaryHasNoPods(t *testing.T) {
	t.Parallel()
	app := underLoad(shared(t).Namespace(t), lab.Rollout{Replicas: 4, Steps: []string{lab.Weight(50), lab.Pause}})
	app.SetImage("v2")
	app.AwaitPause(1)

	ready := slowNewPods(app.NS, "v2")
	app.NS.DeletePods(app.NS.Pods("v2")...)
	app.Await(lab.All("v1"))
	app.NS.Reap()
	app.Expect(lab.All("v1"))

	ready()
	app.Await(lab.Split{"v1": 50, "v2": 50})
}

func TestScenarioWebSocketLivesUntilItsPodExits(t *testing.T) {
	t.Parallel()
	app := underLoad(shared(t).Namespace(t), lab.Rollout{Steps: []string{lab.Weight(50), lab.Pause}})
	app.SetImage("v2")
	app.AwaitPause(1)
	var sockets []func() (string, error)
	for _, e := range app.NS.Envoys {
		lab.Until(t, "a WebSocket to v1", func() bool {
			ask := app.Via(e).WebSocket()
			version, _ := ask()
			if version == "v1" {
				sockets = append(sockets, ask)
			}
			return version == "v1"
		})
	}

	app.Promote()
	app.AwaitHealthy()
	app.NS.AwaitPods("v1", 0)
	app.AwaitServed()
	for _, ask := range sockets {
		if version, err := ask(); version != "v1" {
			t.Errorf("an open WebSocket answered %q, %v", version, err)
		}
	}
	for range 20 {
		if version, err := app.WebSocket()(); version != "v2" {
			t.Fatalf("a new WebSocket answered %q, %v", version, err)
		}
	}
	endsOn(app, "v2", "v1")
	for _, ask := range sockets {
		lab.Until(t, "the WebSocket to end with its pod", func() bool { _, err := ask(); return err != nil })
	}
}

func TestScenarioAbortWhileAStablePodIsUnready(t *testing.T) {
	t.Parallel()
	app := underLoad(shared(t).Namespace(t), lab.Rollout{Steps: []string{lab.Weight(50), lab.Pause}})
	app.SetImage("v2")
	app.AwaitPause(1)
	app.AwaitRollout("to count three pods", func(s lab.Status) bool { return s.AvailableReplicas == 3 })
	sick := app.NS.Pods("v1")[0]
	sick.Behave(lab.Behaviour{Unready: true})
	app.AwaitRollout("to miss a pod", func(s lab.Status) bool { return s.AvailableReplicas == 2 })

	app.Abort()
	app.Await(lab.All("v1"))
	if weights := app.AwaitAborted().Canary.Weights; weights.Canary.Weight != 50 {
		t.Fatalf("Argo was expected to leave its weights up, and has %+v", weights)
	}
	afterwards := app.Load()

	ready := slowNewPods(app.NS, "v3")
	app.SetImage("v3")
	app.AwaitServed()
	app.Expect(lab.All("v1"))
	ready()
	sick.Behave(lab.Behaviour{})
	app.AwaitPause(1)
	app.Await(lab.Split{"v1": 50, "v3": 50})
	if counts := afterwards.Stop(); counts.Versions["v2"] > 0 {
		t.Errorf("v2 came back: %v", counts)
	}
}

// heldAtFirstStep waits for both the Event and status to give the reason.
func heldAtFirstStep(t *testing.T, app *lab.App, why ...string) {
	t.Helper()
	app.AwaitRollout("to ask for 20%", func(s lab.Status) bool { return s.Canary.Weights.Canary.Weight >= 20 })
	app.AwaitEvent(append(why, "StepHeld")...)
	app.NS.Replicas[0].AwaitStatus(t, app.ID(), append(why, "Held")...)
	if s := app.Status(); s.CurrentStepIndex != 0 {
		t.Fatalf("the first step has ended: %+v", s)
	}
}

func TestScenarioRejectingProxyHoldsTheFirstStep(t *testing.T) {
	t.Parallel()
	ns := shared(t).Isolated(t)
	proxy := ns.Replicas[0].StartFakeProxy(t, ns.Gateway, "picky-proxy")
	app := underLoad(ns, lab.Rollout{Steps: []string{lab.Weight(20), lab.Weight(50), lab.Pause}})
	app.AwaitServed()
	proxy.Reject("no taste for this table")
	app.SetImage("v2")
	app.Await(lab.Split{"v1": 80, "v2": 20})
	heldAtFirstStep(t, app, proxy.ID, "no taste for this table")

	app.Abort()
	endsOn(app, "v1", "v2")
}

func TestScenarioNoProxyHoldsTheFirstStep(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	ns.Gateway, ns.Envoys = shared(t).SpareGateway(t), nil
	app := ns.Deploy(lab.Rollout{Host: "app.test", Steps: []string{lab.Weight(20), lab.Weight(50), lab.Pause}})
	app.SetImage("v2")
	heldAtFirstStep(t, app, "no proxy")

	ns.Envoys = shared(t).StartEnvoys(t, ns.Gateway)
	app = ns.App(app.Name, "app.test")
	app.AwaitStatus(200)
	app.Load()
	app.AwaitPause(2)
	app.Await(lab.Split{"v1": 50, "v2": 50})
}

func TestScenarioAnalysisAbortsWhileHeldAtFullWeight(t *testing.T) {
	t.Parallel()
	for name, steps := range map[string][]string{
		"setWeight 100":      {lab.Weight(20), lab.Pause, lab.Weight(100), lab.Pause},
		"past the last step": {lab.Weight(20), lab.Pause},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := shared(t).Isolated(t)
			fail := passingAnalysis(t, ns)
			proxy := ns.Replicas[0].StartFakeProxy(t, ns.Gateway, "picky-proxy")
			app := underLoad(ns, lab.Rollout{Canary: backgroundAnalysis, Steps: steps})
			app.SetImage("v2")
			app.AwaitPause(1)

			proxy.Reject("no taste for this table")
			app.Promote()
			app.Await(lab.All("v2"))
			app.AwaitEvent("StepHeld", "no taste for this table")
			fail()
			app.AwaitAborted()
			endsOn(app, "v1", "v2")
		})
	}
}
