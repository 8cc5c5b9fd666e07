package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// startEnvoy starts a real one on the Rollout's gateway.
func (b *bench) startEnvoy(r *routedRig, a *app) *lab.Envoy {
	envoy := r.replica.StartEnvoy(b.t, lab.EnvoyOptions{Gateway: a.gateway(), SotW: b.Protocol == "sotw"})
	if a.routing.usesHTTPRoute() {
		envoy.Addr = fmt.Sprint(r.ip, ":", publicPort+portOffset)
	}
	return envoy
}

// firstRig is serve with one real Envoy on a Gateway.
type firstRig struct {
	*routedRig
	envoy           *lab.Envoy
	client          lab.Client
	took, serverCPU samples
}

// firstAnswer times from just before the creation of an HTTPRoute until a request for its host gets a 200.
func (r *firstRig) firstAnswer(name string) {
	a := r.first(httpRoute)
	client := r.client.Host(hostOf(name))
	if got := client.Send(); got.Status != http.StatusNotFound {
		r.t.Fatalf("%s has no route yet, and got %+v", hostOf(name), got)
	}
	cpu := cpuTime(r.replica.Process)
	written := make(chan struct{})
	start := time.Now()
	go func() {
		a.create(httpRouteKind, name, a.httpRouteSpec(name, usualRule))
		close(written)
	}()
	// The pause leaves the cores to what is being timed.
	for ; client.Send().Status != http.StatusOK; time.Sleep(500 * time.Microsecond) {
		if time.Since(start) > lab.Patience {
			r.t.Fatalf("%s never answered", hostOf(name))
		}
	}
	r.took = append(r.took, time.Since(start))
	<-written
	a.awaitRouteStatus(name)
	idle(r.replica.Process)
	r.serverCPU = append(r.serverCPU, cpuTime(r.replica.Process)-cpu)

	a.delete(httpRouteKind, name)
	client.AwaitStatus(http.StatusNotFound)
	idle(r.replica.Process)
	idle(r.envoy.Process)
}

func (b *bench) firstCase() {
	var rigs []*firstRig
	var samplers []func()
	for _, n := range b.Routed {
		w := b.mixedWorld(n)
		b.progress("first: starting Envoy among %d Rollouts", n)
		a := w.first(httpRoute)
		r := &firstRig{routedRig: b.startRouted(w)}
		r.envoy = b.startEnvoy(r.routedRig, a)
		r.client = r.envoy.Client(b.t, hostOf(a.name))
		r.client.AwaitStatus(http.StatusOK)
		rigs = append(rigs, r)
		samplers = append(samplers, func() { r.firstAnswer(b.fresh("new")) })
	}
	b.takeTurns(func() {
		for _, r := range rigs {
			r.took = nil
			r.serverCPU = nil
		}
	}, samplers...)
	for _, r := range rigs {
		others := 0
		for _, a := range r.apps {
			if a.routing.usesHTTPRoute() {
				others++
			}
		}
		b.record("first", size{len(r.apps), 1}, fmt.Sprintf("among %d HTTPRoutes", others),
			append(r.took.figures(), millis("CPU of serve", r.serverCPU.quantile(0.5)))...)
		r.envoy.Kill()
		r.stop()
	}
}
