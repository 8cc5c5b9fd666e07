package main

import (
	"fmt"
	"time"

	"github.com/rollout-xds/rollout-xds/xds"
)

// change is one kind of write to a mixed world.
type change struct {
	name string
	// of is the routing of the Rollout that write and undo are given.
	of routing
	// write is given a number from 1 to 50 that differs from the last, and a name that is new.
	write func(a *app, n int, name string)
	// undo, if any, is not measured.
	undo func(a *app, name string)
	// route, if any, names the HTTPRoute whose status serve must then write.
	route func(a *app, name string) string
	// silent is set if the write changes nothing that a proxy has.
	silent bool
}

func ownRoute(a *app, _ string) string { return a.name }

var (
	stepChange = change{name: "a step", of: httpRoute, write: func(a *app, _ int, _ string) { a.step() }}

	edits = []change{{
		name: "an edit of an HTTPRoute", of: httpRoute, route: ownRoute,
		write: func(a *app, n int, _ string) {
			a.patch(httpRouteKind, a.name, a.httpRouteSpec(a.name, rule{timeoutSeconds: 100 + n}))
		},
	}, {
		name: "an edit of a VirtualService", of: virtualService,
		write: func(a *app, n int, _ string) {
			a.patch(virtualServiceKind, a.name, a.virtualServiceSpec(a.name, rule{timeoutSeconds: 100 + n}))
		},
	}, {
		name: "a new host in a Rollout's config", of: ownHost,
		write: func(a *app, _ int, name string) { a.setHosts(a.name, name) },
		undo:  func(a *app, _ string) { a.setHosts(a.name) },
	}, {
		name: "a new host in a new HTTPRoute", of: httpRoute,
		route: func(_ *app, name string) string { return name },
		write: func(a *app, _ int, name string) { a.create(httpRouteKind, name, a.httpRouteSpec(name, usualRule)) },
		undo:  func(a *app, name string) { a.delete(httpRouteKind, name) },
	}, {
		name: "a new host in a new VirtualService", of: virtualService,
		write: func(a *app, _ int, name string) {
			a.create(virtualServiceKind, name, a.virtualServiceSpec(name, usualRule))
		},
		undo: func(a *app, name string) { a.delete(virtualServiceKind, name) },
	}}
)

// cost is what a change has cost one server.
type cost struct {
	change
	rig *routedRig
	cpu samples
	// sent is the bytes to all proxies, over all samples.
	sent int64
}

// number is the next for a change. No two in a row are the same, even across cases.
func (a *app) number(c change) int {
	if a.numbers == nil {
		a.numbers = map[string]int{}
	}
	a.numbers[c.name] = a.numbers[c.name]%50 + 1
	return a.numbers[c.name]
}

// sample counts the CPU of serve from the write until it is idle again, its write of a status included.
func (b *bench) sample(c *cost) {
	r := c.rig
	a := r.first(c.of)
	name := b.fresh("new")
	for _, f := range r.proxies {
		f.expect(Goal{xds.Table, 1})
	}
	before := cpuTime(r.replica.Process)
	c.write(a, a.number(c.change), name)
	if !c.silent {
		r.proxies[a.gateway()].wait()
	}
	if c.route != nil {
		a.awaitRouteStatus(c.route(a, name))
	}
	idle(r.replica.Process)
	c.cpu = append(c.cpu, cpuTime(r.replica.Process)-before)
	for _, f := range r.proxies {
		c.sent += f.sent()
	}
	if c.undo != nil {
		c.undo(a, name)
		idle(r.replica.Process)
	}
}

func costsOn(r *routedRig, changes ...change) (costs []*cost) {
	for _, c := range changes {
		costs = append(costs, &cost{change: c, rig: r})
	}
	return costs
}

// measure samples the costs in turns, and records a row for each.
func (b *bench) measure(name string, costs []*cost) {
	var samplers []func()
	for _, c := range costs {
		samplers = append(samplers, func() { b.sample(c) })
	}
	b.takeTurns(func() {
		for _, c := range costs {
			c.cpu = nil
			c.sent = 0
		}
	}, samplers...)
	for _, c := range costs {
		b.record(name, size{len(c.rig.apps), b.fewProxies()}, c.name,
			millis("CPU, median", c.cpu.quantile(0.5)),
			millis("mean", c.cpu.mean()),
			figure{"samples", float64(len(c.cpu)), ""},
			figure{"sent a proxy", float64(c.sent) / float64(len(c.cpu)*b.fewProxies()), "B"})
	}
}

func (s samples) mean() (mean time.Duration) {
	for _, d := range s {
		mean += d / time.Duration(len(s))
	}
	return mean
}

// editsCase makes the same edits among few Rollouts and among many.
func (b *bench) editsCase() {
	small := b.mixedWorld(b.Routed[0])
	large := b.mixedWorld(b.Routed[1])
	b.progress("edits: %d against %d Rollouts", b.Routed[0], b.Routed[1])
	changes := append([]change{stepChange}, edits...)
	few := costsOn(b.mixedRig(small, b.fewProxies()), changes...)
	many := costsOn(b.mixedRig(large, b.fewProxies()), changes...)
	b.measure("edits", append(few, many...))
	for i := 1; i < len(changes); i++ {
		subject := fmt.Sprintf("CPU of %s at %d", changes[i].name, b.Routed[1])
		b.atMost(fmt.Sprintf("%s against %d", subject, b.Routed[0]), many[i].cpu.over(few[i].cpu), 2, "x")
		b.atMost(subject+" against a step", many[i].cpu.over(many[0].cpu), 3, "x")
	}
	few[0].rig.stop()
	many[0].rig.stop()
}
