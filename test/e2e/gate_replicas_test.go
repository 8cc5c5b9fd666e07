package e2e

import (
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func awaitInSync(t *testing.T, r *lab.Replica) {
	t.Helper()
	lab.Await(t, r.Name+" to be in sync", lab.Answers(r.URL+"/readyz"))
}

// The link drops packets, so the replica has to find out for itself that it is cut off.
func cutReplica(t *testing.T, l *lab.Lab) {
	ns := l.Isolated(t)
	app := underLoad(ns, lab.Rollout{Steps: []string{lab.Weight(50), lab.Pause}})
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitPause(1)

	cut := l.Replicas[1]
	cut.ToAPI.Pause()
	defer awaitInSync(t, cut)
	defer cut.ToAPI.Resume()
	app.Abort()
	awaitPercent(t, app, hash, 0, ns.Envoys...)
	l.Replicas[0].AwaitStatus(t, app.ID(), "Proxies: 2, all up to date")
	endsOn(app, "v1", "v2")

	// With no proxy left, the replica holds no step.
	app.Retry()
	nudgeToPause(t, app, 1)
	expectPercent(t, app, hash, 50, ns.Envoys...)
}

func strandedProxy(t *testing.T, l *lab.Lab) {
	ns := l.Isolated(t)
	cut := l.Replicas[1]
	stranded := cut.StartEnvoy(t, lab.EnvoyOptions{ID: "stranded", Gateway: ns.Gateway})
	app := ns.Deploy(lab.Rollout{Steps: twoWeights})
	hash := app.SetImage("v2").CurrentPodHash
	app.AwaitPause(1)

	cut.ToAPI.Sever()
	defer awaitInSync(t, cut)
	defer cut.ToAPI.Mend()
	l.Replicas[0].AwaitStatus(t, app.ID(), "Proxies: 2, all up to date")
	app.Promote()
	awaitPercent(t, app, hash, 50, ns.Envoys...)
	// The plugin knows the replica by its relay's address, so the two texts differ in that.
	const stale = "which has proxy stranded, has not seen this version of the Rollout"
	awaitHeld(t, app, 2, 50, stale)
	awaitStatusOf(t, app, "Held", stale)
	expectStep(t, app, 2)

	app.Abort()
	awaitPercent(t, app, hash, 0, ns.Envoys...)
	app.AwaitEvent("Warning AbortUnconfirmed", stranded.ID)
	expectPercent(t, app, hash, 20, stranded)

	cut.ToAPI.Mend()
	awaitPercent(t, app, hash, 0, stranded)
	app.Expect(lab.All("v1"))
}
