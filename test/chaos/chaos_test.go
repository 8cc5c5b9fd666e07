// Package chaos runs real rollouts under load while it kills, freezes, cuts off and replaces what they depend on.
//
//	go test ./test/chaos -v -timeout=1h -args -faults=500 -seed=2 -pod-grace=1m
//
// The seed fixes the faults, their lengths and the users' choices, but not how they interleave.
package chaos

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the faults")
	count    = flag.Int("faults", len(faults), "number of faults; by default one of each kind")
	podGrace = flag.Duration("pod-grace", lab.Patience, "how long a deleted pod serves on; no fault may last longer")
)

// world is what the faults and the users share.
type world struct {
	t       *testing.T
	lab     *lab.Lab
	ns      *lab.Namespace
	proxies fleet
	users   []*user
	figures figures

	// A user takes an errand from starting before an update, and from paused at its pause.
	starting, paused chan func(*user)
	// calm tells the users that the faults are over.
	calm atomic.Bool
	// busy ends when the first user does.
	busy context.Context
	// unexplained counts the early ends whose HoldExpired is still awaited.
	unexplained atomic.Int64
}

func TestChaos(t *testing.T) {
	w := startWorld(t)
	loads := w.load()
	var wg sync.WaitGroup
	busy, idle := context.WithCancel(t.Context())
	defer idle()
	w.busy = busy
	for _, u := range w.users {
		wg.Go(func() {
			defer idle()
			u.release()
		})
	}
	defer wg.Wait()
	defer w.calm.Store(true)

	start := time.Now()
	kinds := w.strike()
	took := time.Since(start)
	w.calm.Store(true)
	wg.Wait()
	if t.Failed() {
		return
	}

	// Each user has stopped at the pause, where there is most to compare.
	w.expectFreshRoutes()
	for _, u := range w.users {
		wg.Go(u.finish)
	}
	wg.Wait()
	if t.Failed() {
		return
	}
	w.expectFreshRoutes()
	w.ns.Envoys = w.proxies.list()
	w.ns.Reap()
	for _, u := range w.users {
		w.ns.Client(u.host).Expect(lab.All(u.version))
	}
	for _, load := range loads {
		counts := load.Stop()
		w.figures.requests += counts.Total()
		w.figures.failed += counts.Failed
	}
	t.Logf("faults by kind: %v", kinds)
	t.Logf("seed %d: %d faults in %s; %v", *seed, *count, took.Round(time.Second), &w.figures)
}

func startWorld(t *testing.T) *world {
	ip := lab.IP(t)
	// A proxy that was replaced holds steps for the grace, and no other is away for that long. Many faults outlast --max-hold.
	l := lab.Start(t, lab.Options{
		Cluster:  lab.ClusterOptions{CRDs: []string{lab.GatewayAPICRDs}},
		Failover: true, Links: true,
		ServeArgs:  []string{"--grace=10s", "--gateway-class", gatewayClass, "--bind-address", ip},
		PluginArgs: []string{"--max-hold=2s"},
	})
	w := &world{t: t, lab: l, ns: l.Cluster.Namespace(t), starting: make(chan func(*user)), paused: make(chan func(*user))}
	w.ns.Replicas = l.Replicas
	w.ns.Apply(gateway)
	for i := range 4 {
		w.users = append(w.users, newUser(w, i))
	}
	public := l.StartEnvoys(t, w.publicGateway())
	for _, e := range public {
		e.Addr = fmt.Sprint(ip, ":", gatewayPort)
	}
	w.proxies.add(l.Envoys...)
	w.proxies.add(public...)
	for _, u := range w.users {
		u.hash = u.app.AwaitHealthy().CurrentPodHash
	}
	return w
}

// load sends requests for each Rollout to each gateway. A gateway's Envoys share an address, so the clients
// that make a connection for each request reach them all.
func (w *world) load() (loads []*lab.Load) {
	const pause = 150 * time.Millisecond
	for _, u := range w.users {
		for _, e := range w.proxies.onePerGateway() {
			kept := w.ns.Client(u.host).Via(e)
			brief := w.ns.Client(u.host).Via(e).With("Connection", "close")
			brief.Await(lab.All(u.version))
			loads = append(loads, kept.LoadAt(1, pause), brief.LoadAt(1, pause), brief.Canary().LoadAt(1, pause))
		}
	}
	return loads
}

// send has the first user that is free run an errand, and waits for its end.
func (w *world) send(to chan func(*user), errand func(*user)) {
	done := make(chan struct{})
	run := func(u *user) {
		defer close(done)
		errand(u)
	}
	select {
	case to <- run:
		<-done
	case <-w.busy.Done():
	}
}
