package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestScenarioHeaderGoesToStableUntilTheCanaryIsReady(t *testing.T) {
	t.Parallel()
	app := underLoad(shared(t).Namespace(t), lab.Rollout{Steps: []string{lab.Header, lab.ScaleOne, lab.Pause}})
	app.Canary().Load()
	ready := slowNewPods(app.NS, "v2")
	app.SetImage("v2")
	app.NS.AwaitPods("v2", 1)
	app.AwaitServed()
	app.Canary().Expect(lab.All("v1"))

	ready()
	app.AwaitPause(2)
	app.Canary().Await(lab.All("v2"))
	app.Expect(lab.All("v1"))
}

func TestScenarioHeaderRouteReturnsAfterARestart(t *testing.T) {
	t.Parallel()
	app := underLoad(shared(t).Namespace(t), lab.Rollout{Steps: []string{lab.ScaleOne, lab.Header, lab.Pause}})
	app.Canary().Load()
	app.SetImage("v2")
	app.AwaitPause(2)
	app.Canary().Expect(lab.All("v2"))
	old := app.NS.Pods("v2")[0]

	ready := slowNewPods(app.NS, "v2")
	app.Restart()
	lab.Until(t, "the canary's pod to be evicted", func() bool { return !slices.Contains(app.NS.Pods("v2"), old) })
	app.Canary().Await(lab.All("v1"))
	app.NS.Reap()

	ready()
	app.Canary().Await(lab.All("v2"))
	app.Expect(lab.All("v1"))
}

func TestScenarioHeaderRouteWhenReplicasRiseWithTheImage(t *testing.T) {
	t.Parallel()
	app := underLoad(shared(t).Namespace(t), lab.Rollout{Steps: []string{lab.ScaleOne, lab.Header, lab.Pause}})
	app.Canary().Load()
	// While stable is short of pods, Argo ends the header step without calling any router.
	slowNewPods(app.NS, "v1")
	app.Patch("spec: {replicas: 4, template: " + lab.Template("app", "v2") + "}")
	app.AwaitPause(2)
	app.Canary().Await(lab.All("v2"))
	app.Expect(lab.All("v1"))
}

func TestScenarioSupersededCanariesLeaveNoRoutesBehind(t *testing.T) {
	t.Parallel()
	app := underLoad(shared(t).Namespace(t), lab.Rollout{Steps: []string{lab.Weight(20), lab.Header, lab.Pause}})
	app.Canary().Load()
	expectRoutes := func(want int) {
		t.Helper()
		for _, e := range app.NS.Envoys {
			if got := headerRoutes(t, e, app.NS); got != want {
				t.Fatalf("%s has %d header routes, want %d", e.ID, got, want)
			}
		}
	}
	versions := []string{"v2", "v3", "v4", "v5", "v6", "v7"}
	for _, version := range versions {
		app.SetImage(version)
		app.AwaitPause(2)
		app.Canary().Expect(lab.All(version))
		expectRoutes(1)
		app.NS.Reap()
	}
	app.Expect(lab.Split{"v1": 80, "v7": 20})

	app.Promote()
	app.AwaitHealthy()
	app.AwaitServed()
	expectRoutes(0)
	endsOn(app, "v7", "v1", "v2", "v3", "v4", "v5", "v6")
}

func TestScenarioHeaderRouteSurvivesWeightZero(t *testing.T) {
	t.Parallel()
	app := underLoad(
		shared(t).Namespace(t),
		lab.Rollout{Steps: []string{lab.ScaleOne, lab.Header, lab.Weight(0), lab.Pause}},
	)
	app.Canary().Load()
	app.SetImage("v2")
	app.AwaitPause(3)
	app.Canary().Expect(lab.All("v2"))
	app.Expect(lab.All("v1"))
}

func TestScenarioMirrorCopiesAShareAndChangesNoAnswer(t *testing.T) {
	t.Parallel()
	const mirror = `{setMirrorRoute: {name: mirror, percentage: 35, match: [{method: {exact: GET}}]}}`
	app := underLoad(
		shared(t).Namespace(t),
		lab.Rollout{Steps: []string{lab.ScaleOne, mirror, lab.Pause, lab.Weight(20), lab.Pause}},
	)
	copied := func(path string, sent int, share float64) func() error {
		return func() error {
			copies := slices.DeleteFunc(app.NS.Received("v2"), func(r lab.Received) bool { return !r.Mirror })
			if n := receivedAt(copies, path); !lab.Plausible(n, sent, share) {
				return fmt.Errorf("%d of %d requests for %s were copied, want a share of %g", n, sent, path, share)
			}
			return nil
		}
	}
	app.SetImage("v2")
	app.AwaitPause(2)
	app.Method(http.MethodPost).Path("/post").Expect(lab.All("v1"))
	if err := app.Path("/get").Sample(1000).Check(lab.All("v1")); err != nil {
		t.Fatal(err)
	}
	lab.Await(t, "the copies", copied("/get", 1000, 0.35))

	for _, fault := range []lab.Behaviour{{Drop: true}, {Delay: time.Hour}} {
		app.NS.Behave("v2", fault)
		app.Expect(lab.All("v1"))
	}
	app.NS.Behave("v2", lab.Behaviour{})

	app.Promote()
	app.AwaitPause(4)
	app.Path("/split").Expect(lab.Split{"v1": 80, "v2": 20})
	lab.Await(t, "the copies", copied("/split", 1000, 0.35))
	// By now no earlier copy is still on its way.
	for _, check := range []func() error{copied("/get", 1000, 0.35), copied("/post", 100, 0)} {
		if err := check(); err != nil {
			t.Error(err)
		}
	}
}

func TestScenarioExperimentArmsServeOnlyWhileReadyAndRunning(t *testing.T) {
	t.Parallel()
	// Argo 1.10.1 records an arm with an unnamed Service only once, and can then erase that from a
	// stale cache. One with a named Service it records in every pass.
	const experiment = `{experiment: {templates: [{name: base, specRef: stable, weight: 20, service: {name: arm-a}},
		{name: trial, specRef: canary, weight: 30, service: {name: arm-b}}]}}`
	ns := shared(t).Namespace(t)
	app := underLoad(ns, lab.Rollout{Steps: []string{experiment, lab.Pause}})
	readyBase, readyTrial := slowNewPods(ns, "v1"), slowNewPods(ns, "v2")
	app.SetImage("v2")
	trial, v1 := ns.AwaitPods("v2", 1)[0], ns.AwaitPods("v1", 3)
	base := v1[slices.IndexFunc(v1, func(p *lab.Pod) bool { return strings.Contains(p.Name, "-base-") })]
	app.AwaitServed()
	app.Expect(lab.All("v1"))
	if n := len(base.Received()) + len(trial.Received()); n > 0 {
		t.Fatalf("the arms got %d requests before they were ready", n)
	}

	readyBase()
	readyTrial()
	app.Await(lab.Split{"v1": 70, "v2": 30})
	app.AwaitServed()
	app.Path("/during").Expect(lab.Split{"v1": 70, "v2": 30})
	if n := receivedAt(base.Received(), "/during"); !lab.Plausible(n, 1000, 0.2) {
		t.Errorf("the arm with v1's template got %d of 1000 requests, want 20%%", n)
	}

	name := strings.TrimSpace(ns.Kubectl("get", "experiments", "-o", "name"))
	ns.Kubectl("patch", name, "--type=merge", "-p", `{"spec": {"duration": "1s", "scaleDownDelaySeconds": 0}}`)
	app.AwaitPause(1)
	app.Await(lab.All("v1"))
	app.Path("/after").Expect(lab.All("v1"))
	if n := receivedAt(base.Received(), "/after"); n > 0 {
		t.Errorf("an arm got %d requests after the experiment", n)
	}
	ns.AwaitPods("v1", 2)
	endsOn(app, "v1", "v2")
}

// withPorts is a Rollout's Spec whose container has these ports.
func withPorts(ports string) string {
	return "template: {spec: {containers: [{name: app, image: 'app:v1', ports: [" + ports + "]}]}}"
}

func TestScenarioTwoPortsBothFollowTheSplit(t *testing.T) {
	t.Parallel()
	ns := shared(t).Mesh(t)
	app := underLoad(ns, lab.Rollout{
		Host: "app." + ns.Name, Config: "{hosts: null, gateway: null}",
		Spec:  withPorts("{name: http, containerPort: 28081}, {name: admin, containerPort: 28082}"),
		Steps: []string{lab.Weight(30), lab.Pause},
	})
	at := func(port int) lab.Client { return app.Host(fmt.Sprintf("app.%s:%d", ns.Name, port)) }
	at(28082).Load()
	app.SetImage("v2")
	app.AwaitPause(1)
	for _, port := range []int{28081, 28082} {
		at(port).Expect(lab.Split{"v1": 70, "v2": 30})
		if got := at(port).Send().Received().Port; got != port {
			t.Errorf("a request for port %d arrived on %d", port, got)
		}
	}
}

func TestScenarioOneGRPCChannelIsSplitByCall(t *testing.T) {
	t.Parallel()
	app := underLoad(shared(t).Namespace(t), lab.Rollout{
		Spec:  withPorts("{name: grpc, containerPort: 28081}"),
		Steps: []string{lab.Weight(30), lab.Pause},
	})
	channels := app.GRPC()
	channels.Expect(lab.All("v1"))
	channels.Load()
	app.SetImage("v2")
	app.AwaitPause(1)
	for _, e := range app.NS.Envoys {
		channels.Via(e).Expect(lab.Split{"v1": 70, "v2": 30})
	}
	app.Promote()
	app.AwaitHealthy()
	endsOn(app, "v2", "v1")
	channels.Expect(lab.All("v2"))
}
