// Package chaos runs real rollouts under load while it kills, freezes and restarts what they depend on.
//
//	go test ./test/chaos -v -timeout=1h -args -faults=500 -seed=2 -pod-grace=1m
//
// The seed fixes the faults, their lengths and the users' choices, but not how they interleave.
package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the faults")
	count    = flag.Int("faults", 20, "number of faults; each run of 20 has every kind")
	podGrace = flag.Duration("pod-grace", lab.Patience, "how long a deleted pod serves on; no fault may last longer")
)

// A fault begins, and returns what ends it.
type fault struct {
	name  string
	share int
	// deaf faults keep a proxy from hearing news, so they last until there has been some.
	deaf  bool
	begin func(l *lab.Lab, which int) (end func())
}

func kill(p *lab.Process) func()   { p.Kill(); return p.Restart }
func freeze(p *lab.Process) func() { p.Freeze(); return p.Thaw }

var faults = []fault{
	{"kill a replica", 3, false, func(l *lab.Lab, i int) func() { return kill(l.Replicas[i].Process) }},
	{"stop a replica", 2, false, func(l *lab.Lab, i int) func() { l.Replicas[i].Stop(); return l.Replicas[i].Restart }},
	{"freeze a replica", 3, true, func(l *lab.Lab, i int) func() { return freeze(l.Replicas[i].Process) }},
	{"kill both replicas", 1, true, func(l *lab.Lab, i int) func() {
		first, second := kill(l.Replicas[i].Process), kill(l.Replicas[1-i].Process)
		return func() { first(); second() }
	}},
	{"kill Argo", 2, false, func(l *lab.Lab, _ int) func() { return kill(l.Argo) }},
	{"freeze Argo", 1, false, func(l *lab.Lab, _ int) func() { return freeze(l.Argo) }},
	{"kill the plugin", 2, false, func(l *lab.Lab, _ int) func() {
		for _, pid := range l.Argo.Children() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		return func() {}
	}},
	{"kill the API server", 1, false, func(l *lab.Lab, _ int) func() {
		l.APIServer.Kill()
		// Left running, the controller manager would back off until it made no pod for minutes.
		return func() { l.APIServer.Restart(); l.Controllers.Restart() }
	}},
	{"freeze the API server", 2, false, func(l *lab.Lab, _ int) func() { return freeze(l.APIServer) }},
	{"cut a proxy's stream", 1, false, func(l *lab.Lab, i int) func() { l.Envoys[i].Relay.Cut(); return func() {} }},
	{"stall a proxy's stream", 2, true, func(l *lab.Lab, i int) func() { l.Envoys[i].Relay.Pause(); return l.Envoys[i].Relay.Resume }},
}

func TestChaos(t *testing.T) {
	// However slow the machine, no fault outlasts these.
	l := lab.Start(t, lab.Options{Failover: true, ServeArgs: []string{"--grace=10m"}, PluginArgs: []string{"--grace=10m", "--max-hold=10m"}})
	ns := l.Namespace(t)
	var (
		users []*user
		loads []*lab.Load
		calm  atomic.Bool
		steps progress
		wg    sync.WaitGroup
	)
	for i := range 4 {
		u := newUser(t, ns, i, &steps)
		users = append(users, u)
		// The Envoys share an address, so it takes several connections to reach both.
		loads = append(loads, u.app.LoadAt(3, 100*time.Millisecond), u.app.Canary().LoadAt(1, 100*time.Millisecond))
	}
	for _, u := range users {
		wg.Go(func() { u.release(&calm) })
	}
	defer wg.Wait()
	defer calm.Store(true)

	start := time.Now()
	kinds := strike(t, l, &steps)
	took := time.Since(start)
	calm.Store(true)
	if wg.Wait(); t.Failed() {
		return
	}

	// Each user has stopped at the pause, where there is most to compare.
	expectFreshRoutes(t, l, users)
	for _, u := range users {
		wg.Go(u.finish)
	}
	if wg.Wait(); t.Failed() {
		return
	}
	expectFreshRoutes(t, l, users)
	ns.Reap()
	var requests, failed int
	endings := map[string]int{}
	for _, u := range users {
		u.app.Expect(lab.All(fmt.Sprint("v", u.version)))
		for ending, n := range u.endings {
			endings[ending] += n
		}
	}
	for _, load := range loads {
		counts := load.Stop()
		requests, failed = requests+counts.Total(), failed+counts.Failed
	}
	t.Logf("seed %d: %d faults in %s: %v", *seed, *count, took.Round(time.Second), kinds)
	t.Logf("rollouts: %v; %d ends of steps checked in both Envoys; %d requests, %d failed", endings, steps.ended.Load(), requests, failed)
}

// strike deals faults from a shuffled deck, one after the other, and counts them by kind.
func strike(t *testing.T, l *lab.Lab, steps *progress) map[string]int {
	random := rand.New(rand.NewPCG(*seed, 0))
	kinds := map[string]int{}
	var deck []fault
	for n := 1; n <= *count && !t.Failed(); n++ {
		if len(deck) == 0 {
			for _, f := range faults {
				deck = append(deck, slices.Repeat([]fault{f}, f.share)...)
			}
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		f, which := deck[0], random.IntN(2)
		deck = deck[1:]
		length := time.Duration(random.Int64N(int64(time.Second)))
		if random.IntN(10) == 0 {
			length += 3 * time.Second // longer than the plugin waits
		}
		t.Logf("%s fault %d, after %d steps: %s (%d) for %s", time.Now().Format(time.StampMilli), n, steps.ended.Load(), f.name, which, length.Round(time.Millisecond))
		steps.faults.Add(1)
		end := f.begin(l, which)
		if f.deaf {
			awaitMore(&steps.asked, 3*time.Second)
		}
		time.Sleep(length)
		end()
		kinds[f.name]++
		// The next fault should meet steps under way, but may also meet the wake of this one.
		awaitMore(&steps.ended, time.Duration(random.Int64N(int64(2*time.Second))))
	}
	return kinds
}

// awaitMore waits until the counter grows, but no longer than limit.
func awaitMore(counter *atomic.Int64, limit time.Duration) {
	for before, end := counter.Load(), time.Now().Add(limit); counter.Load() == before && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
}

// expectFreshRoutes compares the Envoys that lived through it all with a new one on a new replica.
func expectFreshRoutes(t *testing.T, l *lab.Lab, users []*user) {
	t.Helper()
	replica := lab.Serve(t, lab.ServeOptions{Name: "fresh", Args: []string{"--kubeconfig", l.Kubeconfig}})
	defer replica.Kill()
	fresh := replica.StartEnvoy(t, lab.EnvoyOptions{})
	defer fresh.Kill()
	held := func(e *lab.Envoy) string {
		var lines []string
		for _, u := range users {
			lines = append(lines, e.Table(t, u.host))
		}
		for line := range strings.Lines(e.Get(t, "/clusters")) {
			// One such line stands for each cluster, and one for each endpoint.
			if strings.HasPrefix(line, "rollout/") && (strings.Contains(line, "::added_via_api::") || strings.Contains(line, "::health_flags::")) {
				lines = append(lines, strings.TrimSpace(line))
			}
		}
		slices.Sort(lines)
		return strings.Join(lines, "\n")
	}
	for _, e := range l.Envoys {
		lab.Await(t, e.ID+" to hold what a fresh start gives", func() error {
			if got, want := held(e), held(fresh); got != want || !strings.Contains(want, "weighted_clusters") {
				return fmt.Errorf("it has\n%s\nand a fresh one has\n%s", got, want)
			}
			return nil
		})
	}
}
