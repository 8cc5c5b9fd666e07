package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestAProxyThatEndedWithTheStepHoldsNothing(t *testing.T) {
	t.Parallel()
	ns := shared(t).Isolated(t)
	app := ns.Deploy(lab.Rollout{Steps: twoWeights})
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitPause(1)

	drained, deaf := ns.Envoys[0], ns.Envoys[1]
	deaf.Relay.Pause()
	app.Promote()
	awaitPercent(t, app, hash, 50, drained)
	ns.Replicas[0].AwaitServed(t, app.ID(), app.Status().ResourceVersion)
	drained.Stop()
	awaitHeld(t, app, 2, 50, deaf.ID)

	deaf.Relay.Resume()
	nudgeToPause(t, app, 3)
	expectPercent(t, app, hash, 50, deaf)
	expectNoEvent(t, app, "StepHeld", "lost the connection to proxy "+drained.ID)
	expectNoEvent(t, app, "HoldExpired")
}

// replacedProxies needs a short grace. Some proxy is always within it.
func replacedProxies(t *testing.T, l *lab.Lab) {
	ns := l.Isolated(t)
	app := ns.Deploy(lab.Rollout{Steps: twoWeights})
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitPause(1)

	replace := func() {
		successor := l.Replicas[1].StartEnvoy(t, lab.EnvoyOptions{Gateway: ns.Gateway})
		ns.Envoys[1].Stop()
		ns.Envoys[1] = successor
	}
	replace()
	app.Promote()
	lab.Until(t, "the step to end", func() bool {
		replace()
		nudge(app)
		return pausedAt(app, 3)
	})
	expectPercent(t, app, hash, 50, ns.Envoys...)
}

// lostProxyExpires needs a short grace.
func lostProxyExpires(t *testing.T, l *lab.Lab) {
	ns := l.Isolated(t)
	app := ns.Deploy(lab.Rollout{Steps: twoWeights})
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitPause(1)

	awake, lost := ns.Envoys[0], ns.Envoys[1]
	lost.Relay.Pause()
	app.Promote()
	awaitHeld(t, app, 2, 50, lost.ID)
	lost.Relay.Sever()
	nudgeToPause(t, app, 3)
	app.AwaitEvent("Warning HoldExpired", stepOf(2, 4, hash), lost.ID)
	expectPercent(t, app, hash, 50, awake)
	expectPercent(t, app, hash, 20, lost)
}

func TestAHalfOpenStreamHoldsNothing(t *testing.T) {
	t.Parallel()
	ns := shared(t).Isolated(t)
	app := ns.Deploy(lab.Rollout{Steps: []string{lab.Weight(20), lab.Pause, lab.Weight(20), lab.Pause}})
	app.SetImage("v2")
	app.AwaitPause(1)
	before := ns.Envoys[0].Table(t, hostOf(app))

	// One proxy comes back to its replica. The other's machine fails, and it comes back to another replica.
	ns.Envoys[0].Relay.Abandon()
	failed := ns.Envoys[1]
	failed.Freeze()
	failed.Relay.Abandon()
	failed.Kill()
	ns.Envoys[1] = ns.Replicas[0].StartEnvoy(t, lab.EnvoyOptions{ID: failed.ID, Gateway: ns.Gateway, SotW: true})

	// The table changes before the step, so only the old streams can be behind, however slow the machine.
	app.Patch(
		fmt.Sprintf(
			"spec: {strategy: {canary: {trafficRouting: {plugins: {%s: {sticky: {header: x-user}}}}}}}",
			lab.PluginName,
		),
	)
	for _, e := range ns.Envoys {
		lab.Until(t, e.ID+" to have the new table", func() bool { return e.Table(t, hostOf(app)) != before })
	}
	app.Promote()
	nudgeUntil(t, app, "the step to end", func() bool {
		expectNoEvent(t, app, "StepHeld", "Step 2/4", "no acknowledgement")
		return pausedAt(app, 3)
	})
	expectNoEvent(t, app, "HoldExpired")
	expectNoEvent(t, app, "DuplicateProxyID")
	if out := awaitStatusOf(t, app, "Proxies: 2, all up to date").Stdout; strings.Contains(out, "DuplicateProxyID") {
		t.Errorf("a half-open stream passes for a second proxy:\n%s", out)
	}
}

func TestProxiesThatShareAnIDAreTwo(t *testing.T) {
	t.Parallel()
	for name, replica := range map[string]int{"on one replica": 0, "on two replicas": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			twins(t, shared(t), replica)
		})
	}
}

func twins(t *testing.T, l *lab.Lab, replica int) {
	ns := l.Namespace(t)
	ns.Gateway = l.SpareGateway(t)
	older := l.Replicas[0].StartEnvoy(
		t,
		lab.EnvoyOptions{ID: "twin", Gateway: ns.Gateway, Relay: lab.StartRelay(t, l.Replicas[0].XDS)},
	)
	newer := l.Replicas[replica].StartEnvoy(t, lab.EnvoyOptions{ID: "twin", Gateway: ns.Gateway})
	ns.Envoys = []*lab.Envoy{older, newer}
	app := ns.Deploy(lab.Rollout{Steps: twoWeights, Config: "minProxies: 2"})
	if result := awaitStatusOf(t, app, "DuplicateProxyID", "twin"); result.Status != 0 {
		t.Errorf("a warning fails the status: %+v", result)
	}
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitPause(1)
	expectPercent(t, app, hash, 20, older, newer)
	app.AwaitEvent("Warning DuplicateProxyID", "twin")

	older.Relay.Pause()
	app.Promote()
	awaitPercent(t, app, hash, 50, newer)
	awaitHeld(t, app, 2, 50, "no acknowledgement from proxy twin")
	older.Relay.Resume()
	nudgeToPause(t, app, 3)
	expectPercent(t, app, hash, 50, older, newer)
}
