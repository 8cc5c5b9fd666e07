package main

import (
	"fmt"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// localFleet is a few simulated proxies of any gateway. They are too few to need a process of their own.
type localFleet struct {
	*fleet
	t lab.T
}

// startLocalFleet returns once each proxy has all its config.
func startLocalFleet(t lab.T, o FleetOptions, gateway string) *localFleet {
	f := &localFleet{t: t, fleet: &fleet{FleetOptions: o, failure: make(chan error, 1)}}
	f.goal.Store(new(goal))
	for i := range o.Proxies {
		p := newProxy(f.fleet, fmt.Sprint(gateway, "-", i))
		// Of two values of node.cluster, the last counts.
		p.node = appendField(p.node, 2, gateway)
		f.proxies = append(f.proxies, p)
	}
	f.expect(Goal{})
	check(t, f.Connect(false, nil))
	t.Cleanup(f.stop)
	f.wait()
	return f
}

func (f *localFleet) expect(g Goal) { check(f.t, f.Expect(g, nil)) }

func (f *localFleet) wait() (out Outcome) {
	check(f.t, f.Wait(true, &out))
	return out
}

// sent is the bytes that all proxies have had since the goal was set, be it reached or not.
func (f *localFleet) sent() (total int64) {
	g := f.goal.Load()
	for t := range g.bytes {
		total += g.bytes[t].Load()
	}
	return total
}
