package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rollout-xds/rollout-xds/xds"
)

// The sizes at which targets are set.
var (
	floorSizes   = []size{{10, 10}, {1000, 100}, {100, 1000}, {10, 10_000}}
	baselineSize = size{1000, 100}
	memoryLimits = map[size]float64{{1000, 100}: 100, {100, 1000}: 150, {1000, 1000}: 400, {10, 10_000}: 700}
)

// atEachSize runs the cases that share a server, so that its peak memory covers them all.
func (b *bench) atEachSize() {
	for _, s := range b.Sizes {
		w := b.world("size", s.Rollouts)
		b.progress("%v: connecting", s)
		r := b.ourRig(w, s.Proxies)
		if b.runs("start") {
			b.record("start", s, ours,
				millis("server ready", r.started), millis("all proxies served", r.synced), b.peakMemory(r),
				figure{"of which the binary", memory(b.t, r.server, mapped), "MiB"})
		}
		if b.runs("step") {
			b.stepCase(s, w, r)
		}
		highest := b.peakMemory(r).Value
		if b.runs("reconnect") {
			highest = b.reconnectCase(s, r)
		}
		if limit, ok := memoryLimits[s]; ok {
			b.atMost(fmt.Sprintf("peak memory at %v", s), highest, limit, "MiB")
		}
		r.stop()
	}
}

func (b *bench) peakMemory(r *rig) figure {
	return figure{"peak memory", memory(b.t, r.server, peak), "MiB"}
}

func (b *bench) stepCase(s size, w *world, r *rig) {
	rigs := []*rig{r, b.rivalRig("floor", w, s.Proxies)}
	// Beyond this the baseline takes gigabytes, or many seconds a step.
	if s.Rollouts*s.Proxies <= 100_000 && s.Proxies <= 1000 {
		rigs = append(rigs, b.rivalRig("baseline", w, s.Proxies))
	}
	b.progress("%v: stepping", s)
	b.stepInTurns(rigs...)
	for _, r := range rigs {
		n := len(r.steps)
		b.record("step", s, r.name, append(r.steps.figures(), millis("CPU a step", r.cpu/time.Duration(n)),
			figure{"sent a proxy", float64(r.bytes) / float64(n*s.Proxies), "B"}, b.peakMemory(r))...)
	}
	if slices.Contains(floorSizes, s) {
		b.atMost(fmt.Sprintf("a step against the floor at %v", s), r.steps.over(rigs[1].steps), 1.5, "x")
	}
	if s == baselineSize {
		b.atLeast(fmt.Sprintf("the baseline against a step at %v", s), rigs[2].steps.over(r.steps), 10, "x")
	}
	for _, rival := range rigs[1:] {
		rival.stop()
	}
}

// reconnectCase drops every connection, and then the server. It returns the higher of the two servers' peaks.
func (b *bench) reconnectCase(s size, r *rig) (highest float64) {
	b.progress("%v: reconnecting", s)
	report := func(name string, took time.Duration, out Outcome) (resent float64) {
		resent = float64(out.Resources[xds.Listener] + out.Resources[xds.Cluster] +
			out.Resources[xds.Scope] + out.Resources[xds.Table])
		peak := b.peakMemory(r)
		highest = max(highest, peak.Value)
		b.record(name, s, ours, millis("all proxies served", took),
			figure{"sent a proxy", float64(sum(out.Bytes)) / float64(s.Proxies), "B"},
			figure{"listeners, clusters and routes sent", resent, ""}, peak)
		return resent
	}
	// What comes after a proxy thinks that it has everything is counted too.
	final := func() Outcome {
		r.fleet.wait()
		r.fleet.awaitReports()
		settle(r.server, r.fleet.Process)
		return r.fleet.wait()
	}
	r.fleet.reportLoad()
	r.fleet.disconnect()
	took, _ := r.fleet.connect(false)
	report("reconnect", took, final())

	r.server.Kill()
	r.fleet.expect(Goal{})
	start := time.Now()
	r.server.Restart()
	out := final()
	if resent := report("restart", out.Last.Sub(start), out); b.Protocol == "delta" {
		b.atMost(fmt.Sprintf("listeners, clusters and routes sent after a restart at %v", s), resent, 0, "")
	}
	return highest
}

// growthCase times the same step among few Rollouts and among many.
func (b *bench) growthCase() {
	few := size{slices.Min(b.Hosts), b.Size.Proxies}
	many := size{slices.Max(b.Hosts), b.Size.Proxies}
	small := b.world("size", few.Rollouts)
	large := b.world("size", many.Rollouts)
	b.progress("growth: %v against %v", few, many)
	rigs := map[size]*rig{few: b.ourRig(small, few.Proxies), many: b.ourRig(large, many.Proxies)}
	b.stepInTurns(rigs[few], rigs[many])
	for _, s := range []size{few, many} {
		b.record("growth", s, ours, append(rigs[s].steps.figures(), b.peakMemory(rigs[s]))...)
		rigs[s].stop()
	}
	if b.Protocol == "delta" {
		b.atMost(fmt.Sprintf("a step at %v against %v", many, few), rigs[many].steps.over(rigs[few].steps), 1.5, "x")
	}
}

// bytesCase counts what a step and a pod send, over both protocols.
func (b *bench) bytesCase() {
	s := size{b.Size.Rollouts, min(b.Size.Proxies, 10)}
	w := b.world("size", s.Rollouts)
	b.progress("bytes: %v", s)
	for _, protocol := range []string{"delta", "sotw"} {
		r := b.ourRig(w, s.Proxies, func(o *FleetOptions) { o.SotW = protocol == "sotw" })
		r.step()
		var pod string
		var podBytes, podResources float64
		for _, change := range []func(){func() { pod = r.app.addPod(r.app.canary, nil) }, func() { r.app.deletePod(pod) }} {
			r.fleet.expect(Goal{xds.Endpoints, 1})
			change()
			r.fleet.wait()
			settle(r.server, r.fleet.Process)
			out := r.fleet.wait()
			podBytes = max(podBytes, float64(sum(out.Bytes))/float64(s.Proxies))
			podResources = max(podResources, float64(sum(out.Resources))/float64(s.Proxies))
		}
		stepBytes := float64(r.bytes) / float64(s.Proxies)
		b.record("bytes", s, protocol,
			figure{"a step", stepBytes, "B"}, figure{"a pod", podBytes, "B"}, figure{"resources a pod", podResources, ""})
		b.atMost("sent to a proxy for a step, over "+protocol, stepBytes, 2047, "B")
		b.atMost("resources sent for a pod, over "+protocol, podResources, 1, "")
		r.stop()
	}
}

// storm steps every busy Rollout at once, and returns the times from the first write and from the last to the last ACK.
func (r *rig) storm() (whole, tail time.Duration) {
	apps := r.app.busy()
	r.fleet.expect(Goal{xds.Table, len(apps)})
	start := time.Now()
	inParallel(len(apps), func(i int) { apps[i].step() })
	written := time.Now()
	last := r.fleet.wait().Last
	return last.Sub(start), max(last.Sub(written), 0)
}

// churnPods starts and ends a pod every 20 ms, until stop returns how many there were.
func churnPods(w *world) (stop func() int) {
	done := make(chan struct{})
	count := 0
	var wg sync.WaitGroup
	wg.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); ; count++ {
			select {
			case <-done:
				return
			case <-tick:
				a := w.busy()[count%len(w.busy())]
				a.deletePod(a.addPod(a.stable, nil))
			}
		}
	})
	return func() int { close(done); wg.Wait(); return count }
}

func (b *bench) stormCase() {
	w := b.world("size", b.Size.Rollouts)
	b.progress("storm: %v", b.Size)
	r := b.ourRig(w, b.Size.Proxies)
	var whole, tail samples
	var cpu time.Duration
	stop := churnPods(w)
	reset := func() {
		whole = nil
		tail = nil
		cpu = cpuTime(r.server)
	}
	b.takeTurns(reset, func() {
		all, last := r.storm()
		whole = append(whole, all)
		tail = append(tail, last)
	})
	cpu = cpuTime(r.server) - cpu
	b.record("storm", b.Size, ours, append(whole.figures(),
		millis("after the last write", tail.quantile(0.5)),
		figure{"Rollouts", float64(len(w.busy())), ""},
		figure{"pods churned", float64(stop()), ""},
		millis("CPU a storm", cpu/time.Duration(len(whole))),
		b.peakMemory(r))...)
	r.stop()
}

// stalledCase times nine tenths of the proxies alone, and beside a tenth whose process is stopped.
func (b *bench) stalledCase() {
	w := b.world("size", b.Size.Rollouts)
	tenth := max(b.Size.Proxies/10, 1)
	b.progress("stalled: %v", b.Size)
	r := b.ourRig(w, max(b.Size.Proxies-tenth, 1))
	o := b.fleetOptions(r.replica.XDS, tenth)
	o.Name = "stalled"
	stalled := startFleet(b.t, o)
	stall := func(during func()) {
		stalled.connect(true)
		settle(r.server, stalled.Process)
		stalled.Freeze()
		during()
		stalled.Thaw()
		stalled.disconnect()
		settle(r.server, stalled.Process)
	}
	var alone, beside samples
	steps := func(into *samples) {
		r.steps = nil
		for range 5 {
			r.step()
		}
		*into = append(*into, r.steps...)
	}
	reset := func() {
		alone = nil
		beside = nil
	}
	stepAlone := func() { steps(&alone) }
	stepBeside := func() { stall(func() { steps(&beside) }) }
	b.takeTurns(reset, stepAlone, stepBeside)
	b.record("stalled", b.Size, "none stalled", alone.figures()...)
	b.record("stalled", b.Size, "a tenth stalled", beside.figures()...)
	b.atMost("a step beside stalled proxies against one without", beside.over(alone), 1.2, "x")

	// If the server queued what it cannot send, the second run of changes would raise the peak.
	var peaks [2]float64
	stall(func() {
		for i := range peaks {
			for range 5 {
				r.storm()
			}
			peaks[i] = b.peakMemory(r).Value
		}
	})
	b.record("stalled memory", b.Size, ours,
		figure{"changes", float64(5 * len(w.busy())), ""},
		figure{"peak after them", peaks[0], "MiB"},
		figure{"after as many again", peaks[1], "MiB"})
	b.atMost("peak memory as stalled proxies fall twice as far behind", peaks[1]/peaks[0], 1.1, "x")
	stalled.Kill()
	r.stop()
}

// podsCase compares the peak of a server that starts among many full-size pods with one that starts without them.
func (b *bench) podsCase() {
	s := size{min(busyApps, b.Pods), min(b.Size.Proxies, 10)}
	w := b.world("pods", s.Rollouts)
	measure := func() float64 {
		r := b.ourRig(w, s.Proxies)
		defer r.stop()
		r.step()
		return b.peakMemory(r).Value
	}
	without := measure()
	b.progress("pods: writing %d", b.Pods)
	model := fullPod(b.t)
	inParallel(b.Pods, func(i int) {
		a := w.apps[i%len(w.apps)]
		a.addPod(a.stable, model)
	})
	with := measure()
	b.record("pods", s, ours,
		figure{"pods", float64(b.Pods), ""}, figure{"peak without", without, "MiB"}, figure{"peak with", with, "MiB"})
	b.atMost(fmt.Sprintf("memory that %d full-size pods add", b.Pods), with-without, 100, "MiB")
}
