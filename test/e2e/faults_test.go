package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// These tests break what others share, so they take turns in two labs of their own.
// No hold runs out in them unless a test shortens it.
var (
	longGrace = []string{"--grace=10m"}
	longHolds = []string{"--grace=10m", "--max-hold=10m"}
)

func TestProxyAndArgoFaults(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{Spares: 8, ServeArgs: longGrace, PluginArgs: longHolds})
	t.Run("a frozen Envoy holds a step", func(t *testing.T) { frozenEnvoy(t, l) })
	t.Run("a frozen Envoy holds no abort", func(t *testing.T) { abortsAmongIdleRollouts(t, l) })
	t.Run("the plugin and Argo are killed", func(t *testing.T) { killedPluginAndArgo(t, l) })
	t.Run("a header step is held for max-hold", func(t *testing.T) { maxHoldRunsOut(t, l) })
	t.Run("ten steps need no retry", func(t *testing.T) { tenSteps(t, l) })
}

func TestReplicaFaults(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{Failover: true, Spares: 2, ServeArgs: longGrace, PluginArgs: longHolds})
	t.Run("one is killed", func(t *testing.T) { killedReplica(t, l) })
	t.Run("all are down", func(t *testing.T) { controlPlaneDown(t, l) })
	t.Run("Events with and without the right", func(t *testing.T) { problemEvents(t, l) })
	shortenGrace(t, l)
	t.Run("replaced proxies starve no step", func(t *testing.T) { replacedProxies(t, l) })
	t.Run("a step outlasts a lost proxy", func(t *testing.T) { lostProxyExpires(t, l) })
	t.Run("what is gone holds only for the grace", func(t *testing.T) { goneForGood(t, l) })
}

// restartArgo gives the plugin other flags.
func restartArgo(t *testing.T, l *lab.Lab, pluginArgs ...string) {
	t.Helper()
	for _, r := range l.Replicas {
		pluginArgs = append(pluginArgs, "--server", r.PluginURL())
	}
	l.Argo.Kill()
	l.Argo = l.StartArgo(t, pluginArgs...)
}

// nudge spares a test Argo's 10 s until it looks at a held step again.
func nudge(app *lab.App) {
	app.Patch(fmt.Sprintf(`metadata: {annotations: {nudge: "%d"}}`, time.Now().UnixNano()))
}

func expectStep(t *testing.T, app *lab.App, step int) {
	t.Helper()
	if s := app.Status(); s.CurrentStepIndex != step || s.StableRS == s.CurrentPodHash {
		t.Fatalf("want the Rollout held at step %d, got %+v", step, s)
	}
}

// awaitHeld waits until the weight is saved and the plugin has said why the step goes no further.
func awaitHeld(t *testing.T, app *lab.App, step, weight int, why ...string) {
	t.Helper()
	s := app.AwaitRollout(
		fmt.Sprint("to ask for weight ", weight),
		func(s lab.Status) bool { return s.Canary.Weights.Canary.Weight == weight },
	)
	app.AwaitEvent(append(why, "Warning StepHeld", fmt.Sprintf("Step %d/", step), s.CurrentPodHash)...)
	expectStep(t, app, step)
}

var twoWeights = []string{lab.Weight(20), lab.Pause, lab.Weight(50), lab.Pause}

func frozenEnvoy(t *testing.T, l *lab.Lab) {
	ns := l.Isolated(t)
	app := ns.Deploy(lab.Rollout{Steps: twoWeights})
	awake, frozen := ns.Envoys[0], ns.Envoys[1]
	app.Via(awake).Load()
	app.SetImage("v2")
	app.AwaitPause(1)

	frozen.Freeze()
	defer frozen.Thaw()
	app.Promote()
	awaitHeld(t, app, 2, 50, frozen.ID)
	ns.Replicas[1].AwaitStatus(t, app.ID(), "Held", frozen.ID)
	app.Via(awake).Await(lab.Split{"v1": 50, "v2": 50})
	expectStep(t, app, 2)

	frozen.Thaw()
	s := app.AwaitPause(3)
	if got := frozen.Percent(t, "app."+ns.Name+".test", s.CurrentPodHash); got != 50 {
		t.Errorf("the step ended while %s had weight %d", frozen.ID, got)
	}
}

func killedPluginAndArgo(t *testing.T, l *lab.Lab) {
	ns := l.Namespace(t)
	app := ns.Deploy(
		lab.Rollout{Steps: []string{lab.Weight(20), lab.Header, lab.Pause, lab.Weight(50), lab.Pause, lab.Weight(100)}},
	)
	host, envoy := "app."+ns.Name+".test", ns.Envoys[0]
	app.Load()
	app.SetImage("v2")
	app.AwaitPause(2)

	// The plugin dies while it holds a step. Its successor knows nothing, and holds it too.
	before := envoy.Table(t, host)
	envoy.Relay.Pause()
	defer envoy.Relay.Resume()
	app.Promote()
	awaitHeld(t, app, 3, 50, envoy.ID)
	first := l.Argo.Children()
	if len(first) != 1 {
		t.Fatalf("Argo has the children %v, want one plugin", first)
	}
	if err := syscall.Kill(first[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	lab.Until(t, "the plugin to end", func() bool { return !slices.Contains(l.Argo.Children(), first[0]) })
	logged := len(l.Argo.Log())
	nudge(app)
	lab.Until(t, "a new plugin to hold the step", func() bool {
		children := l.Argo.Children()
		return len(children) == 1 && children[0] != first[0] && strings.Contains(l.Argo.Log()[logged:], "Step 3/6")
	})
	expectStep(t, app, 3)
	envoy.Relay.Resume()
	lab.Until(t, "the new weights to arrive", func() bool { return envoy.Table(t, host) != before })
	nudge(app)
	app.AwaitPause(4)

	before = envoy.Table(t, host)
	l.Argo.Kill()
	app.Expect(lab.Split{"v1": 50, "v2": 50})
	logged = len(l.Argo.Log())
	l.Argo.Restart()
	lab.Until(
		t,
		"Argo to reconcile again",
		func() bool { return strings.Contains(l.Argo.Log()[logged:], "Reconciling canary pause step") },
	)
	if after := envoy.Table(t, host); after != before {
		t.Errorf("the routes were\n%s\nand are\n%s", before, after)
	}
	app.Canary().Expect(lab.All("v2"))
	app.Promote()
	app.AwaitHealthy()
	app.Expect(lab.All("v2"))
}

// An AnalysisRun of this template runs until the test fails it.
const endlessAnalysis = `{apiVersion: argoproj.io/v1alpha1, kind: AnalysisTemplate, metadata: {name: endless},
  spec: {metrics: [{name: never, initialDelay: 24h, provider: {job: {spec: {template: {spec: {containers: [{name: x, image: x}]}}}}}}]}}`

func abortsAmongIdleRollouts(t *testing.T, l *lab.Lab) {
	ns := l.Isolated(t)
	const idle = 100
	for i := range idle {
		// With no pods they cost the lab little, and Argo asks the plugin about them all the same.
		ns.Apply(
			lab.Rollout{
				Namespace: ns.Name,
				Gateway:   ns.Gateway,
				Name:      fmt.Sprint("idle-", i),
				Steps:     twoWeights,
				Spec:      "replicas: 0",
			}.YAML(),
		)
	}
	for i := range idle {
		ns.App(fmt.Sprint("idle-", i), "").AwaitRollout("to come to rest", func(s lab.Status) bool {
			return s.Phase == "Healthy" && s.Canary.Weights.Stable.PodTemplateHash == s.StableRS
		})
	}
	ns.Apply(endlessAnalysis)
	awake, frozen := ns.Envoys[0], ns.Envoys[1]
	// At full weight and in a header step, a hold keeps Argo itself from reading the analysis.
	apps := map[string]*lab.App{}
	for name, step := range map[string]string{"half": lab.Weight(50), "full": lab.Weight(100), "header": lab.Header} {
		app := ns.Deploy(
			lab.Rollout{
				Name:   name,
				Steps:  []string{lab.Weight(20), lab.Pause, step, lab.Pause},
				Canary: "analysis: {templates: [{templateName: endless}]}",
			},
		)
		app.Via(awake).Load()
		app.SetImage("v2")
		app.AwaitPause(1)
		apps[name] = app
	}

	frozen.Freeze()
	defer frozen.Thaw()
	for _, app := range apps {
		app.Promote()
	}
	awaitHeld(t, apps["half"], 2, 50, frozen.ID)
	awaitHeld(t, apps["full"], 2, 100, frozen.ID)
	awaitHeld(t, apps["header"], 2, 20, frozen.ID)
	// Even with the frozen proxy behind on each idle Rollout, none may take up one of Argo's workers.
	logged := len(l.Argo.Log())
	for i := range idle {
		ns.App(fmt.Sprint("idle-", i), "").
			Patch(fmt.Sprintf("spec: {strategy: {canary: {trafficRouting: {plugins: {%s: {pathPrefix: /new}}}}}}", lab.PluginName))
	}
	start := time.Now()
	for name := range strings.FieldsSeq(ns.Kubectl("get", "analysisruns", "-o", "name")) {
		ns.Kubectl("patch", name, "--type=merge", "-p", `{"status": {"phase": "Failed", "message": "too many errors"}}`)
	}
	for name, app := range apps {
		app.AwaitRollout("to abort", func(s lab.Status) bool { return s.Abort })
		t.Logf("%s: aborted within %s of the first kubectl call", name, time.Since(start).Round(time.Millisecond))
	}
	for _, app := range apps {
		app.Via(awake).Canary().Await(lab.All("v1"))
	}
	apps["full"].AwaitEvent("AnalysisFailed", "too many errors")
	for i := range idle {
		ns.App(fmt.Sprint("idle-", i), "").AwaitHealthy()
	}
	if held := regexp.MustCompile(`(?m)^.*(is held|not yet verified).*idle-.*$`).
		FindString(l.Argo.Log()[logged:]); held != "" {
		t.Errorf("an idle Rollout was held: %s", held)
	}
}

func maxHoldRunsOut(t *testing.T, l *lab.Lab) {
	restartArgo(t, l, "--max-hold=1s")
	ns := l.Isolated(t)
	// With dynamicStableScale two methods could hold the step, and must share one clock.
	app := ns.Deploy(
		lab.Rollout{
			Steps:  []string{lab.Weight(20), lab.Pause, lab.Header, lab.Weight(50), lab.Pause},
			Canary: "dynamicStableScale: true",
		},
	)
	app.Load()
	app.SetImage("v2")
	app.AwaitPause(1)
	deaf := ns.Envoys[1]
	deaf.Relay.Pause()
	defer deaf.Relay.Resume()
	app.Promote()
	app.AwaitEvent("StepHeld", "Step 2/5")
	app.AwaitEvent("HoldExpired", "Step 2/5")
	// A setWeight step has no such limit.
	awaitHeld(t, app, 3, 50, deaf.ID)
}

func tenSteps(t *testing.T, l *lab.Lab) {
	restartArgo(t, l, "--wait=1m")
	ns := l.Namespace(t)
	steps := []string{`{setCanaryScale: {weight: 100}}`, lab.Pause}
	for weight := 10; weight <= 100; weight += 10 {
		steps = append(steps, lab.Weight(weight))
	}
	app := ns.Deploy(lab.Rollout{Steps: steps})
	app.Load()
	app.SetImage("v2")
	app.AwaitPause(1)
	logged, start := len(l.Argo.Log()), time.Now()
	app.Promote()
	app.AwaitHealthy()
	t.Logf("ten steps and the promotion took %s", time.Since(start).Round(time.Millisecond))
	app.Expect(lab.All("v2"))

	// By Argo's own log: a pass with new weights writes them, which starts the next pass at once.
	// Any other unverified pass would wait for the timer.
	var wrote, idle int
	newWeights := false
	for line := range strings.Lines(l.Argo.Log()[logged:]) {
		switch {
		case !strings.Contains(line, "namespace="+ns.Name):
		case strings.Contains(line, "Started syncing rollout"):
			newWeights = false
		case strings.Contains(line, "New weights"):
			newWeights = true
		case strings.Contains(line, "Desired weight") && strings.Contains(line, "not yet verified"):
			if newWeights {
				wrote++
			} else {
				idle++
			}
		}
	}
	if wrote < 10 || idle > 0 {
		t.Errorf("%d unverified answers wrote weights and %d wrote nothing; want 10 or more, and none", wrote, idle)
	}
}

func killedReplica(t *testing.T, l *lab.Lab) {
	ns := l.Namespace(t)
	app := ns.Deploy(lab.Rollout{Steps: twoWeights})
	app.Load()
	app.SetImage("v2")
	app.AwaitPause(1)

	// The replica's proxy is kept from moving, and the other replica has never heard of it.
	orphan := l.Envoys[1]
	orphan.Relay.Pause()
	defer orphan.Relay.Resume()
	l.Replicas[1].Kill()
	defer l.Replicas[1].Restart()
	app.Promote()
	awaitHeld(t, app, 2, 50, "is gone", orphan.ID)
	awaitReason(
		t,
		app,
		stepOf(2, 4, app.Status().CurrentPodHash),
		"ReplicaSilent",
		"is gone or silent",
		orphan.ID,
		"expires at",
	)

	orphan.Relay.Resume()
	l.Replicas[0].AwaitStatus(t, "", "Proxies: 2, all up to date")
	nudge(app)
	s := app.AwaitPause(3)
	for _, e := range l.Envoys {
		if got := e.Percent(t, "app."+ns.Name+".test", s.CurrentPodHash); got != 50 {
			t.Errorf("the step ended while %s had weight %d", e.ID, got)
		}
	}
	app.Promote()
	app.AwaitHealthy()
	app.Expect(lab.All("v2"))
}

func controlPlaneDown(t *testing.T, l *lab.Lab) {
	ns := l.Namespace(t)
	app := ns.Deploy(lab.Rollout{Steps: twoWeights})
	app.Load()
	app.SetImage("v2")
	app.AwaitPause(1)

	// One refuses connections, and the other takes them and never answers.
	l.Replicas[0].Kill()
	l.Replicas[1].Freeze()
	defer l.Replicas[1].Thaw()
	app.Promote()
	awaitHeld(t, app, 2, 50, "no replica of rollout-xds", "connection refused", "no answer in time")

	ns.Apply(lab.Rollout{Namespace: ns.Name, Name: "new", Steps: twoWeights}.YAML())
	first := ns.App("new", "new."+ns.Name+".test")
	first.AwaitHealthy()
	expectStep(t, app, 2)

	app.Abort()
	app.AwaitAborted()
	app.AwaitEvent("Warning AbortUnconfirmed", "abortScaleDownDelaySeconds")
	app.Expect(lab.Split{"v1": 80, "v2": 20})

	l.Replicas[1].Thaw()
	l.Replicas[0].Restart()
	app.Await(lab.All("v1"))
	first.Await(lab.All("v1"))
}

func problemEvents(t *testing.T, l *lab.Lab) {
	ns := l.Namespace(t)
	faulty := func(name string) *lab.App {
		ns.Apply(lab.Rollout{Namespace: ns.Name, Name: name, Config: "stikcy: {header: x-user}"}.YAML())
		return ns.App(name, "")
	}
	ours := func(app *lab.App) (n int) {
		for _, e := range app.Events() {
			if e.Source.Component == "rollout-xds" && strings.Contains(e.Message, "stikcy") {
				n += int(e.Count)
			}
		}
		return n
	}
	// A replica writes its Events in the order of the Rollouts' names, so the later one is a marker.
	early := faulty("a")
	early.AwaitEvent("Warning", "stikcy")
	for i, r := range l.Replicas {
		for _, other := range l.Replicas {
			other.Kill()
		}
		marker := faulty(fmt.Sprint("marker-", i))
		r.Restart()
		marker.AwaitEvent("Warning", "stikcy")
	}
	if n := ours(early); n != 1 {
		t.Errorf("two replicas and two restarts wrote the Problem %d times", n)
	}

	readOnly := l.Account(t, lab.ReadAll)
	for _, r := range l.Replicas {
		r.Kill()
	}
	unseen := faulty("unseen")
	for _, r := range l.Replicas {
		args := r.Args
		r.Args = append(slices.Clone(args), "--kubeconfig", readOnly)
		r.Restart()
		r.Args = args
		r.AwaitLog("cannot write Events")
	}
	l.Replicas[0].AwaitStatus(t, unseen.ID(), "stikcy")
	app := ns.Deploy(lab.Rollout{Steps: []string{lab.Weight(50)}})
	app.Load()
	app.SetImage("v2")
	app.AwaitHealthy()
	app.Expect(lab.All("v2"))
	if n := ours(unseen); n != 0 {
		t.Errorf("an account without the right wrote %d Events", n)
	}
}

func shortenGrace(t *testing.T, l *lab.Lab) {
	t.Helper()
	restartArgo(t, l, "--grace=5s")
	for _, r := range l.Replicas {
		r.Args = append(r.Args, "--grace=5s")
		r.Restart()
	}
}

func goneForGood(t *testing.T, l *lab.Lab) {
	ns := l.Namespace(t)
	app := ns.Deploy(lab.Rollout{Steps: twoWeights})
	app.SetImage("v2")
	app.AwaitPause(1)

	// One proxy goes along with its replica, and another goes from the replica that stays.
	survivor := l.Replicas[0].StartEnvoy(t, lab.EnvoyOptions{})
	l.Replicas[1].StartEnvoy(t, lab.EnvoyOptions{}).Kill()
	l.Replicas[1].Kill()
	for _, e := range l.Envoys {
		e.Kill()
	}
	app.Promote()
	s := app.AwaitPause(3)
	if got := survivor.Percent(t, "app."+ns.Name+".test", s.CurrentPodHash); got != 50 {
		t.Errorf("the step ended while the last proxy had weight %d", got)
	}
}
