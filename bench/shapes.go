package main

import (
	"fmt"
	"time"

	"github.com/rollout-xds/rollout-xds/xds"
)

// shape is one write in a world whose routes or pods are laid out in a certain way.
type shape struct {
	name string
	rig  *routedRig
	// changes is the type of the one resource that write changes.
	changes xds.Type
	write   func()

	took, cpu samples
	sent      int64
}

func (s *shape) sample() {
	server := s.rig.replica.Process
	proxies := s.rig.proxies[s.rig.apps[0].gateway()]
	proxies.expect(Goal{s.changes, 1})
	cpu := cpuTime(server)
	start := time.Now()
	s.write()
	s.took = append(s.took, proxies.wait().Last.Sub(start))
	idle(server)
	s.cpu = append(s.cpu, cpuTime(server)-cpu)
	s.sent += proxies.sent()
}

// shapesCase steps where a table or a list of endpoints is shared by much that does not change.
func (b *bench) shapesCase() {
	n := b.Routed[0]
	stepIn := func(name string, w *world) *shape {
		r := b.startRouted(w)
		b.connect(r, w.apps[0].gateway(), b.fewProxies())
		return &shape{name: name, rig: r, changes: xds.Table, write: w.apps[0].step}
	}
	shapes := []*shape{
		stepIn("a step, with a host each", b.mixedWorld(n)),
		stepIn("a step, on one shared host", b.routedWorld("shared", n, sharedHost)),
		stepIn("a step, with HTTPRoutes that have no hostnames", b.routedWorld("hostless", n, hostlessRoute)),
	}

	// 2,000 pods when the other shapes have 500 Rollouts. The Rollout starts with two of them.
	pods := 4 * n
	big := b.routedWorld("big", 1, ownHost)
	a := big.apps[0]
	b.progress("shapes: writing %d pods", pods)
	inParallel(pods-2, func(int) { a.addPod(a.stable, nil) })
	step := stepIn(fmt.Sprintf("a step, with %d pods", pods), big)
	var extra string
	shapes = append(shapes, step, &shape{
		name:    fmt.Sprintf("one pod of %d comes or goes", pods),
		rig:     step.rig,
		changes: xds.Endpoints,
		write: func() {
			if extra == "" {
				extra = a.addPod(a.stable, nil)
				return
			}
			a.deletePod(extra)
			extra = ""
		},
	})

	b.progress("shapes: stepping")
	var samplers []func()
	for _, s := range shapes {
		samplers = append(samplers, s.sample)
	}
	b.takeTurns(func() {
		for _, s := range shapes {
			s.took = nil
			s.cpu = nil
			s.sent = 0
		}
	}, samplers...)
	for _, s := range shapes {
		sent := float64(s.sent) / float64(len(s.took)*b.fewProxies())
		b.record("shapes", size{len(s.rig.apps), b.fewProxies()}, s.name,
			append(s.took.figures(), millis("CPU", s.cpu.quantile(0.5)), figure{"sent a proxy", sent, "B"})...)
		s.rig.stop()
	}
}
