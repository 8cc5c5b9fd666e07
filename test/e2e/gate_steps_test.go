package e2e

import (
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// Argo ignores verification in a step that also has setCanaryScale, and in a canary with no steps.

var weightAndScale = []string{lab.Weight(20), lab.Pause, `{setWeight: 50, setCanaryScale: {replicas: 1}}`, lab.Pause}

func TestAStepWithWeightAndScaleWaitsForTheProxies(t *testing.T) {
	t.Parallel()
	ns := shared(t).Isolated(t)
	app := ns.Deploy(lab.Rollout{Steps: weightAndScale})
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitPause(1)

	awake, deaf := ns.Envoys[0], ns.Envoys[1]
	deaf.Relay.Pause()
	app.Promote()
	awaitPercent(t, app, hash, 50, awake)
	awaitReason(t, app, stepOf(2, 4, hash), "Unacknowledged", deaf.ID, "expires at")
	expectStep(t, app, 2)
	expectPercent(t, app, hash, 20, deaf)

	deaf.Relay.Resume()
	app.AwaitPause(3)
	expectPercent(t, app, hash, 50, ns.Envoys...)
	expectNoEvent(t, app, "HoldExpired")
}

func weightAndScaleExpires(t *testing.T, l *lab.Lab) {
	ns := l.Isolated(t)
	app := ns.Deploy(lab.Rollout{Steps: weightAndScale})
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitPause(1)

	awake, deaf := ns.Envoys[0], ns.Envoys[1]
	deaf.Relay.Pause()
	app.Promote()
	app.AwaitPause(3)
	app.AwaitEvent("Warning HoldExpired", stepOf(2, 4, hash))
	awaitPercent(t, app, hash, 50, awake)
	expectPercent(t, app, hash, 20, deaf)
}

func TestACanaryWithNoStepsWaitsForTheProxies(t *testing.T) {
	t.Parallel()
	ns := shared(t).Isolated(t)
	app := underLoad(ns, lab.Rollout{})

	awake, deaf := ns.Envoys[0], ns.Envoys[1]
	deaf.Relay.Pause()
	hash := app.SetImage("v2").CurrentPodHash
	app.Via(awake).Await(lab.All("v2"))
	awaitReason(t, app, promotionOf(hash), "Unacknowledged", deaf.ID, "expires at")
	expectStep(t, app, 0)
	app.Via(deaf).Expect(lab.All("v1"))

	// The traffic has moved ahead of Argo, and an abort still brings it back.
	app.Abort()
	app.AwaitAborted()
	app.Via(awake).Await(lab.All("v1"))
	app.Retry()

	deaf.Relay.Resume()
	app.AwaitHealthy()
	app.Expect(lab.All("v2"))
	expectNoEvent(t, app, "HoldExpired")
	endsOn(app, "v2", "v1")
}

func noStepsExpires(t *testing.T, l *lab.Lab) {
	ns := l.Isolated(t)
	app := ns.Deploy(lab.Rollout{})

	awake, deaf := ns.Envoys[0], ns.Envoys[1]
	before := deaf.Table(t, hostOf(app))
	deaf.Relay.Pause()
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitHealthy()
	app.AwaitEvent("Warning HoldExpired", promotionOf(hash))
	awaitPercent(t, app, hash, 100, awake)
	if after := deaf.Table(t, hostOf(app)); after != before {
		t.Errorf("%s heard of the promotion:\n%s", deaf.ID, after)
	}
}
