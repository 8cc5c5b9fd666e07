package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// envoyRig is serve with one real Envoy.
type envoyRig struct {
	replica *lab.Replica
	envoy   *lab.Envoy
	client  lab.Client
	app     *app
	steps   samples
}

func (b *bench) envoyRig(w *world) *envoyRig {
	r := &envoyRig{replica: b.serve(w), app: w.apps[0]}
	r.envoy = r.replica.StartEnvoy(b.t, lab.EnvoyOptions{SotW: b.Protocol == "sotw"})
	r.client = r.envoy.Client(b.t, hostOf(r.app.name))
	r.client.AwaitStatus(http.StatusOK)
	return r
}

func (r *envoyRig) stop() {
	r.envoy.Kill()
	r.replica.Kill()
}

// flip moves all traffic to the other revision, and times from just before the write until a request is answered there.
func (r *envoyRig) flip() {
	weight := 100
	to := r.app.canary
	if r.app.weight == 100 {
		weight = 0
		to = r.app.stable
	}
	written := make(chan struct{})
	start := time.Now()
	go func() {
		r.app.setWeight(weight)
		close(written)
	}()
	// The pause leaves the cores to what is being timed.
	for ; ; time.Sleep(100 * time.Microsecond) {
		got := r.client.Send()
		if got.Status != http.StatusOK || time.Since(start) > lab.Patience {
			r.app.t.Fatalf("waiting for traffic to reach %s, got %+v", to.backend.Version, got)
		}
		if got.Version == to.backend.Version {
			break
		}
	}
	r.steps = append(r.steps, time.Since(start))
	<-written
	settle(r.replica.Process, r.envoy.Process)
}

func (b *bench) envoyCase() {
	hosts := slices.Compact(slices.Sorted(slices.Values(b.Hosts)))
	var rigs []*envoyRig
	var flips []func()
	for _, n := range hosts {
		w := b.world("size", n)
		b.progress("envoy: starting with %d hosts", n)
		w.apps[0].setWeight(0)
		r := b.envoyRig(w)
		rigs = append(rigs, r)
		flips = append(flips, r.flip)
	}
	b.takeTurns(func() {
		for _, r := range rigs {
			r.steps = nil
		}
	}, flips...)
	for i, r := range rigs {
		b.record("envoy", size{hosts[i], 1}, ours,
			append(r.steps.figures(), figure{"Envoy's peak memory", memory(b.t, r.envoy.Process, peak), "MiB"})...)
		r.stop()
	}
	if last := len(hosts) - 1; last > 0 && b.Protocol == "delta" {
		b.atMost(fmt.Sprintf("a step through Envoy at %d hosts against %d", hosts[last], hosts[0]),
			rigs[last].steps.over(rigs[0].steps), 1.5, "x")
	}
}

// rolloutCase sends requests at a fixed rate through a whole update, from the canary's start to the old pod's exit.
func (b *bench) rolloutCase() {
	w := b.world("rollout", 1)
	b.progress("rollout: %d requests a second", b.Rate)
	a := w.apps[0]
	a.deleteRevision(a.promote())
	r := b.envoyRig(w)
	load := loadOptions{
		URL: "http://" + r.envoy.Addr, Host: hostOf(a.name), Rate: b.Rate,
		Header: "X-Lab-Version", Server: r.replica.URL, Rollout: w.namespace + "/" + a.name,
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		pause := func() { time.Sleep(max(b.Duration/5, 5*splitPoll)) }
		pause()
		a.canary = a.newRevision(true)
		for _, weight := range []int{10, 25, 50, 75, 100} {
			a.setWeight(weight)
			pause()
		}
		old := a.promote()
		a.deleteRevision(old)
		pause()
		old.backend.Close()
		pause()
	}()
	check(b.t, load.run(ctx, b.report))
	r.stop()
}
