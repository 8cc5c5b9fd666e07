package chaos

import (
	"math/rand/v2"
	"syscall"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// A fault begins, and returns what ends it.
type fault struct {
	name string
	// share is its number of cards in a deck.
	share int
	// deaf faults keep a proxy from hearing news, so they last until there has been some.
	deaf bool
	// whole faults have run their course when begin returns, and have nothing to end.
	whole bool
	begin func(w *world, random *rand.Rand) (end func())
}

var faults = []fault{
	{name: "kill a replica", share: 5, begin: func(w *world, r *rand.Rand) func() { return kill(w.replica(r).Process) }},
	{name: "stop a replica", share: 3, begin: stopReplica},
	{
		name:  "freeze a replica",
		share: 4,
		deaf:  true,
		begin: func(w *world, r *rand.Rand) func() { return freeze(w.replica(r).Process) },
	},
	{name: "kill both replicas", share: 2, deaf: true, begin: killReplicas},
	{
		name:  "cut a replica from the plugin",
		share: 4,
		deaf:  true,
		begin: func(w *world, r *rand.Rand) func() { return cut(w.replica(r).FromPlugin, r) },
	},
	{
		name:  "cut a replica from the API server",
		share: 3,
		deaf:  true,
		begin: func(w *world, r *rand.Rand) func() { return cut(w.replica(r).ToAPI, r) },
	},
	{name: "abort while a replica is cut from the API server", share: 2, whole: true, begin: abortInCut},
	{name: "kill Argo", share: 3, begin: func(w *world, _ *rand.Rand) func() { return kill(w.lab.Argo) }},
	{name: "freeze Argo", share: 2, begin: func(w *world, _ *rand.Rand) func() { return freeze(w.lab.Argo) }},
	{name: "kill the plugin", share: 4, begin: killPlugin},
	{name: "kill the API server", share: 1, begin: killAPIServer},
	{
		name:  "freeze the API server",
		share: 3,
		begin: func(w *world, _ *rand.Rand) func() { return freeze(w.lab.APIServer) },
	},
	{name: "cut a proxy's stream", share: 3, begin: cutStream},
	{name: "stall a proxy's stream", share: 4, deaf: true, begin: stallStream},
	{name: "replace a proxy", share: 2, whole: true, begin: replaceProxy},
	{
		name:  "make stable pods unready",
		share: 4,
		begin: func(w *world, r *rand.Rand) func() { return pick(w.users, r).breakStable() },
	},
	{name: "update past a broken stable", share: 1, whole: true, begin: updatePastBrokenStable},
}

func pick[T any](from []T, random *rand.Rand) T { return from[random.IntN(len(from))] }

func (w *world) replica(random *rand.Rand) *lab.Replica { return pick(w.lab.Replicas, random) }

func kill(p *lab.Process) func() {
	p.Kill()
	return p.Restart
}

func freeze(p *lab.Process) func() {
	p.Freeze()
	return p.Thaw
}

// cut closes a link's connections or, one time in three, lets them fall silent.
func cut(link *lab.Relay, random *rand.Rand) func() {
	if random.IntN(3) == 0 {
		link.Pause()
		return link.Resume
	}
	link.Sever()
	return link.Mend
}

func stopReplica(w *world, random *rand.Rand) func() {
	r := w.replica(random)
	r.Stop()
	return r.Restart
}

func killReplicas(w *world, random *rand.Rand) func() {
	i := random.IntN(2)
	first := kill(w.lab.Replicas[i].Process)
	second := kill(w.lab.Replicas[1-i].Process)
	return func() {
		first()
		second()
	}
}

func killPlugin(w *world, _ *rand.Rand) func() {
	for _, pid := range w.lab.Argo.Children() {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	return func() {}
}

func killAPIServer(w *world, _ *rand.Rand) func() {
	w.lab.APIServer.Kill()
	return func() {
		w.lab.APIServer.Restart()
		// Left running, the controller manager would back off until it made no pod for minutes.
		w.lab.Controllers.Restart()
	}
}

func cutStream(w *world, random *rand.Rand) func() {
	pick(w.proxies.list(), random).Relay.Cut()
	return func() {}
}

func stallStream(w *world, random *rand.Rand) func() {
	relay := pick(w.proxies.list(), random).Relay
	relay.Pause()
	return relay.Resume
}

func replaceProxy(w *world, random *rand.Rand) func() {
	old := pick(w.proxies.list(), random)
	w.proxies.add(w.lab.StartSuccessor(w.t, old, lab.Binary(w.t)))
	w.ns.Drain(old)
	w.proxies.remove(old)
	old.Stop()
	return nil
}

// abortInCut mends the link only once every proxy has the abort. Those of the cut replica get it only if it lets them go.
func abortInCut(w *world, random *rand.Rand) func() {
	i := random.IntN(2)
	w.send(w.paused, func(u *user) {
		lab.Until(w.t, "a replica to have a proxy", func() bool {
			i = 1 - i
			return len(w.lab.Replicas[i].ConnectedProxies(w.t)) > 0
		})
		mend := cut(w.lab.Replicas[i].ToAPI, random)
		defer mend()
		u.abort()
		w.figures.abortsInCuts.Add(1)
	})
	return nil
}

// updatePastBrokenStable outlasts --max-hold: Argo skips the plugin, so only the plugin's own timer can end the first steps.
func updatePastBrokenStable(w *world, _ *rand.Rand) func() {
	w.send(w.starting, func(u *user) {
		mend := u.breakStable()
		defer mend()
		u.awaitStableShort()
		u.update()
		w.figures.brokenStables.Add(1)
	})
	return nil
}
