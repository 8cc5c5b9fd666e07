package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// hostileCase gives each object a server of its own, as it may be that server's end.
func (b *bench) hostileCase() {
	w := b.mixedWorld(b.Routed[0])
	unseen := b.unseenWorld()
	for _, h := range hostileObjects {
		var sizes []int
		for _, n := range h.sizes {
			sizes = append(sizes, max(n*b.Hostile/100, 1))
		}
		if b.Hostile >= 100 {
			sizes = append(sizes, h.largest(unseen.nth(h.of, 1), slices.Max(sizes), 10*slices.Max(sizes)))
		}
		for _, n := range slices.Compact(sizes) {
			b.progress("hostile: %s", h.describe(n))
			b.attack(h, n, w, unseen)
		}
		if h.burdensEnvoy {
			b.attackEnvoy(h, sizes[0], w)
		}
	}
}

// largest is the size up to most that the API server takes, to within 5%. It is known to take least.
func (h hostileObject) largest(a *app, least, most int) int {
	for try := most; ; try = (least + most) / 2 {
		_, err := h.write(a, try)
		h.undo(a)
		switch {
		case err == nil:
			least = try
		case tooLarge(err):
			most = try
		default:
			check(a.t, err)
		}
		if most-least <= least/20 {
			return least
		}
	}
}

// tooLarge covers a schema's limits, the API server's own, and the two ways in which it passes on etcd's.
func tooLarge(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "request is too large") || strings.Contains(err.Error(), "larger than max")
}

// attack aborts a Rollout right behind the write of another's hostile object, on the same gateway. The abort
// that it is compared with follows the same write in a namespace that serve does not watch.
func (b *bench) attack(h hostileObject, n int, w, unseen *world) {
	victim := w.first(h.of)
	tenant := w.nth(h.of, 1)
	decoy := unseen.nth(h.of, 1)
	r := b.startRouted(w)
	defer r.stop()
	b.connect(r, victim.gateway(), min(b.Size.Proxies, 2))
	server := r.replica.Process
	dog := startWatchdog(server, memoryCap)

	var calm, behind, cpu samples
	var err error
	verdict := "served"
	end := time.Now().Add(2 * b.Duration)
	for err == nil && !b.enoughAborts(behind, end) {
		h.undo(tenant)
		idle(server)
		h.deliver(decoy, n)
		var took time.Duration
		took, err = r.abort(victim)
		calm = append(calm, took)
		h.undo(decoy)

		before := cpuTime(server)
		h.deliver(tenant, n)
		took, behindErr := r.abort(victim)
		err = errors.Join(err, behindErr)
		behind = append(behind, took)
		cpu = append(cpu, max(cpuTime(server), time.Duration(dog.cpu.Load()))-before)
	}
	if err == nil {
		var refused bool
		refused, err = r.hasProblem(tenant.name)
		if refused {
			verdict = "refused"
		}
	}
	fate := dog.end(err)
	if fate != "" {
		verdict = fate
	}

	again, took, restartFate := restart(r)
	h.undo(tenant)

	subject := h.describe(n)
	s := size{len(w.apps), min(b.Size.Proxies, 2)}
	b.record("hostile", s, subject+": "+verdict, millis("CPU", cpu.quantile(0.5)), dog.peak("peak memory"),
		millis("an abort behind it", behind.quantile(0.5)), millis("idle", calm.quantile(0.5)),
		figure{"samples", float64(len(behind)), ""},
		millis("a restart", took), again.peak("its peak"))
	b.atMostIf(fate, "an abort behind "+subject+" against an idle one", behind.over(calm), 2, "x")
	b.atMostIf(fate, "peak memory with "+subject, dog.peak("").Value, memoryCap, "MiB")
	b.atMostIf(restartFate, "peak memory of a restart with "+subject, again.peak("").Value, memoryCap, "MiB")
}

// enoughAborts takes fewer samples than were asked for once the time is up: three, or one that took over a second.
func (b *bench) enoughAborts(aborts samples, end time.Time) bool {
	if len(aborts) == b.Samples {
		return true
	}
	verySlow := len(aborts) > 0 && aborts[0] > time.Second
	conclusive := len(aborts) >= 3 || verySlow
	return conclusive && time.Now().After(end)
}

// atMostIf is missed whatever the value if the server came to a bad end, which it then names.
func (r *report) atMostIf(fate, name string, value, limit float64, unit string) {
	r.atMost(name, value, limit, unit)
	if fate != "" {
		last := &r.Targets[len(r.Targets)-1]
		last.Name += " (" + fate + ")"
		last.Met = false
	}
}

// hasProblem reports whether an object of that name has an error.
func (r *routedRig) hasProblem(name string) (bool, error) {
	metrics, err := lab.Fetch(r.replica.URL + "/metrics")
	return slices.ContainsFunc(problemsIn(metrics), func(line string) bool {
		return strings.Contains(line, fmt.Sprintf(",name=%q", name)) && strings.Contains(line, `severity="error"`)
	}), err
}

// restart starts the server again under the cap, and times it until it is ready.
func restart(r *routedRig) (dog *watchdog, took time.Duration, fate string) {
	server := r.replica.Process
	ready := server.Ready
	// The lab's own wait would end the run if the server died.
	server.Ready = nil
	start := time.Now()
	server.Restart()
	dog = startWatchdog(server, memoryCap)
	err := ready()
	for ; err != nil && server.Running() && time.Since(start) < longestWait; err = ready() {
		time.Sleep(10 * time.Millisecond)
	}
	took = time.Since(start)
	if err == nil {
		idle(server)
	}
	return dog, took, dog.end(err)
}

// attackEnvoy measures what the object costs a real Envoy that is already serving.
func (b *bench) attackEnvoy(h hostileObject, n int, w *world) {
	tenant := w.nth(h.of, 1)
	r := b.startRouted(w)
	defer r.stop()
	startWatchdog(r.replica.Process, memoryCap)
	envoy := b.startEnvoy(r, tenant)
	idle(envoy.Process)
	dog := startWatchdog(envoy.Process, memoryCap)
	cpu := cpuTime(envoy.Process)
	without := memory(b.t, envoy.Process, peak)

	h.deliver(tenant, n)
	err := r.confirm(tenant, w.get(rolloutKind, tenant.name).GetResourceVersion())
	idle(envoy.Process)
	subject := h.describe(n)
	if fate := dog.end(err); fate != "" {
		subject += ": " + fate
	}
	h.undo(tenant)
	b.record("hostile to Envoy", size{len(w.apps), 1}, subject,
		millis("Envoy's CPU", time.Duration(dog.cpu.Load())-cpu),
		figure{"peak without", without, "MiB"},
		dog.peak("peak with"))
}
