package e2e

import (
	"fmt"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestEventsAndStatusGiveTheSameReasons(t *testing.T) {
	t.Parallel()
	ns := shared(t).Isolated(t)
	app := ns.Deploy(lab.Rollout{Steps: twoWeights})
	picky := ns.Replicas[0].StartFakeProxy(t, ns.Gateway, "picky")
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitPause(1)

	// Proxies that are behind hold no pause, so nothing is said to be held.
	deaf, lost := ns.Envoys[0], ns.Envoys[1]
	lost.Relay.Sever()
	awaitStatusOf(t, app, lost.ID)
	if hold := holdOf(t, app); hold.Reasons != nil {
		t.Errorf("a pause is held: %+v", hold)
	}

	picky.Reject("not to my taste")
	deaf.Relay.Pause()
	app.Promote()
	step := stepOf(2, 4, hash)
	awaitReason(t, app, step, "Unacknowledged", "no acknowledgement from proxy "+deaf.ID, "no time limit")
	awaitReason(t, app, step, "Rejected", "proxy picky rejected", "not to my taste", "no time limit")
	awaitReason(t, app, step, "ProxyLost", "lost the connection to proxy "+lost.ID, "expires at")
	expectStep(t, app, 2)
	expectPercent(t, app, hash, 20, ns.Envoys...)

	// An abort waits for nothing, but says whom it has not reached.
	deaf.Relay.Resume()
	app.Abort()
	app.AwaitEvent("Warning AbortUnconfirmed", lost.ID)
	awaitNotHeld(t, app)
	app.Via(deaf).Await(lab.All("v1"))
	expectPercent(t, app, hash, 20, lost)
}

func TestAHeldPromotionAndScaleDownSayWhy(t *testing.T) {
	t.Parallel()
	ns := shared(t).Isolated(t)
	app := underLoad(ns, lab.Rollout{Steps: []string{lab.Weight(20), lab.Pause}})
	s := app.SetImage("v2")
	app.AwaitPause(1)

	awake, deaf := ns.Envoys[0], ns.Envoys[1]
	deaf.Relay.Pause()
	app.Promote()
	awaitReason(t, app, promotionOf(s.CurrentPodHash), "Unacknowledged", deaf.ID, "no time limit")
	expectStep(t, app, 2)

	app.PromoteFull()
	awaitReason(
		t,
		app,
		"The scale-down of the revisions before "+s.CurrentPodHash,
		"Unacknowledged",
		deaf.ID,
		"expires at",
	)
	app.Via(awake).Await(lab.All("v2"))
	expectPercent(t, app, s.StableRS, 80, deaf)
	if n := wantedPods(t, app, s.StableRS); n != 2 {
		t.Errorf("the old revision is down to %d pods while %s sends to it", n, deaf.ID)
	}

	deaf.Relay.Resume()
	endsOn(app, "v2", "v1")
	awaitNotHeld(t, app)
}

func TestAProblemSaysThatItHolds(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	app := ns.Deploy(lab.Rollout{Steps: twoWeights})
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitPause(1)

	const config = "spec: {strategy: {canary: {trafficRouting: {plugins: {%s: {stikcy: %s}}}}}}"
	app.Patch(fmt.Sprintf(config, lab.PluginName, "{header: x-user}"))
	app.Promote()
	awaitReason(t, app, stepOf(2, 4, hash), "Problem", "stikcy", "no time limit")
	expectStep(t, app, 2)

	app.Patch(fmt.Sprintf(config, lab.PluginName, "null"))
	app.AwaitPause(3)
	expectPercent(t, app, hash, 50, ns.Envoys...)
}
