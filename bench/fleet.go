package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
	"github.com/rollout-xds/rollout-xds/xds"
)

// FleetOptions shape a process full of simulated proxies.
type FleetOptions struct {
	// Server is the xDS address, and Control the one at which the fleet takes orders.
	Server, Control   string
	Name              string
	Proxies           int
	SotW, LoadReports bool
}

// Goal is what each proxy must acknowledge: changes to so many resources of a type, or with no Changes, all its config.
type Goal struct {
	Type    xds.Type
	Changes int
}

// Outcome is what a fleet was sent since its goal was set.
type Outcome struct {
	// Last is when the last proxy sent its ACK, by the clock that all processes share.
	Last             time.Time
	Bytes, Resources [numTypes]int64
	// Sample is one of the changed resources.
	Sample []byte
}

type goal struct {
	Goal
	round int
	left  atomic.Int64
	done  chan struct{}
	last  time.Time
	first atomic.Pointer[[]byte]

	bytes, resources [numTypes]atomic.Int64
}

func (g *goal) reach() {
	if g.left.Add(-1) == 0 {
		g.last = time.Now()
		close(g.done)
	}
}

func (g *goal) sample(body []byte) {
	if g.first.Load() == nil {
		g.first.Store(new(slices.Clone(body)))
	}
}

// fleet is the RPC service of the process. Its orders come one at a time.
type fleet struct {
	FleetOptions
	proxies []*proxy
	goal    atomic.Pointer[goal]
	failure chan error
	stop    func()
	made    int
	// node is what every proxy's node has besides its id and cluster.
	node []byte
	// reporting counts the open load streams that have carried a report.
	reporting atomic.Int64
}

func runFleet(o FleetOptions) error {
	f := &fleet{FleetOptions: o, failure: make(chan error, 1), stop: func() {}}
	f.goal.Store(new(goal))
	server := rpc.NewServer()
	l, err := net.Listen("tcp", o.Control)
	err = errors.Join(err, server.RegisterName("Fleet", f))
	if err != nil {
		return err
	}
	server.Accept(l)
	return nil
}

func hasFilesFor(connections int) bool {
	var files syscall.Rlimit
	return syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil && uint64(connections)+100 <= files.Max
}

func (f *fleet) protocol() *protocol {
	if f.SotW {
		return sotw
	}
	return delta
}

func (f *fleet) count(t xds.Type, bytes, resources int) {
	g := f.goal.Load()
	g.bytes[t].Add(int64(bytes))
	g.resources[t].Add(int64(resources))
}

func (f *fleet) fail(err error) {
	select {
	case f.failure <- err:
	default:
	}
}

// Introduce comes before any other order. A node is too long for the environment.
func (f *fleet) Introduce(node []byte, _ *bool) error {
	f.node = node
	return nil
}

// ReportLoad turns load reports on, from the next Connect.
func (f *fleet) ReportLoad(bool, *bool) error {
	f.LoadReports = true
	return nil
}

// Reporting counts the proxies that have sent a load report on their present stream.
func (f *fleet) Reporting(_ bool, count *int64) error {
	*count = f.reporting.Load()
	return nil
}

// Expect sets a new goal.
func (f *fleet) Expect(g Goal, _ *bool) error {
	next := &goal{Goal: g, round: f.goal.Load().round + 1, done: make(chan struct{})}
	next.left.Store(int64(f.Proxies))
	f.goal.Store(next)
	return nil
}

// Connect opens all connections at once. Fresh proxies have new ids and hold nothing.
func (f *fleet) Connect(fresh bool, _ *bool) error {
	if fresh {
		f.proxies = nil
		for range f.Proxies {
			f.made++
			f.proxies = append(f.proxies, newProxy(f, fmt.Sprint(f.Name, "-", f.made)))
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	f.stop = func() { cancel(); wg.Wait() }
	for _, p := range f.proxies {
		wg.Go(func() { p.run(ctx) })
		if f.LoadReports {
			wg.Go(func() { p.reportLoad(ctx) })
		}
	}
	return nil
}

// Disconnect closes all connections.
func (f *fleet) Disconnect(bool, *bool) error {
	f.stop()
	return nil
}

// Wait returns once every proxy has reached the goal.
func (f *fleet) Wait(_ bool, out *Outcome) error {
	g := f.goal.Load()
	select {
	case <-g.done:
	case err := <-f.failure:
		return err
	case <-time.After(3 * lab.Patience):
		return fmt.Errorf("%d of %d proxies never reached %+v", g.left.Load(), f.Proxies, g.Goal)
	}
	out.Last = g.last
	for t := range numTypes {
		out.Bytes[t] = g.bytes[t].Load()
		out.Resources[t] = g.resources[t].Load()
	}
	if sample := g.first.Load(); sample != nil {
		out.Sample = *sample
	}
	return nil
}

// remoteFleet is the harness's end. Each server has a fleet process of its own, so that no fleet pays
// for another's garbage, and none needs more files than it has proxies.
type remoteFleet struct {
	*lab.Process
	t       lab.T
	client  *rpc.Client
	proxies int
	// reporters is how many reportLoad has turned on.
	reporters int
}

func startFleet(t lab.T, o FleetOptions) *remoteFleet {
	o.Control = lab.IP(t) + ":28001"
	f := &remoteFleet{t: t, proxies: o.Proxies}
	f.Process = startRole(t, role{Fleet: &o}, "fleet", func() (err error) {
		f.client, err = rpc.Dial("tcp", o.Control)
		return err
	})
	t.Cleanup(func() { _ = f.client.Close() })
	check(t, f.client.Call("Fleet.Introduce", envoyNode(t), new(bool)))
	return f
}

// reportLoad connects the proxies again, now with load reports, and waits until each has sent one.
func (f *remoteFleet) reportLoad() {
	// During an update a thousand proxies send over 60 MB a second, and this machine both sends and receives it.
	if f.proxies > 1000*runtime.NumCPU() || !hasFilesFor(2*f.proxies) {
		f.t.Logf("these %d proxies send no load reports: that needs a core for each 1,000, and two open files for each",
			f.proxies)
		return
	}
	f.reporters = f.proxies
	f.disconnect()
	check(f.t, f.client.Call("Fleet.ReportLoad", true, new(bool)))
	f.connect(false)
	f.awaitReports()
}

func (f *remoteFleet) awaitReports() {
	lab.Until(f.t, "a load report from each proxy", func() bool {
		var count int64
		check(f.t, f.client.Call("Fleet.Reporting", true, &count))
		return count >= int64(f.reporters)
	})
}

func (f *remoteFleet) expect(g Goal) { check(f.t, f.client.Call("Fleet.Expect", g, new(bool))) }
func (f *remoteFleet) disconnect()   { check(f.t, f.client.Call("Fleet.Disconnect", true, new(bool))) }

func (f *remoteFleet) wait() (out Outcome) {
	check(f.t, f.client.Call("Fleet.Wait", true, &out))
	return out
}

// connect returns how long it took until every proxy had all its config.
func (f *remoteFleet) connect(fresh bool) (time.Duration, Outcome) {
	f.expect(Goal{})
	start := time.Now()
	check(f.t, f.client.Call("Fleet.Connect", fresh, new(bool)))
	out := f.wait()
	return out.Last.Sub(start), out
}
