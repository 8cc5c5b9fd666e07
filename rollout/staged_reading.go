package rollout

import (
	"cmp"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/flow"
)

// ReadOnce gives what the StagedReaders of some Options make of objects, before the Planner resolves
// or admits anything. Routes are by host, and Problems by field. It is for those readers' tests.
func ReadOnce(options Options, objects []Object) (r Reading) {
	b := newReadingBinder(options)
	var sites []site
	flow.Each(b.graph, func(at site) { sites = append(sites, at) }, b.claims)
	var faulty []Ref
	flow.Each(b.graph, func(ref Ref) { faulty = append(faulty, ref) }, b.problems)

	p := NewPlanner(Options{})
	for _, object := range objects {
		p.Put(object)
	}
	p.checkProfiles()
	for name, g := range b.bind(p.queue.next).gateways {
		if g != nil && b.builtIn(name) == nil {
			r.Gateways = append(r.Gateways, g.Gateway)
		}
	}
	slices.SortFunc(r.Gateways, func(x, y Gateway) int { return cmp.Compare(x.Name, y.Name) })
	slices.SortFunc(sites, func(x, y site) int {
		return cmp.Or(cmp.Compare(x.gateway, y.gateway), cmp.Compare(x.port, y.port), cmp.Compare(x.host, y.host))
	})
	for _, at := range slices.Compact(sites) {
		r.Routes = append(r.Routes, b.givenRoutes(at)...)
	}
	for _, ref := range faulty {
		r.Problems = append(r.Problems, b.problems.Get(ref)...)
	}
	r.Problems = sortProblems(r.Problems)
	r.Advice = b.advice.One(struct{}{})
	return r
}

func (b *binder) givenRoutes(at site) (routes []BaseRoute) {
	type placed struct {
		claim
		Rule
	}
	var all []placed
	for _, c := range b.claims.Get(at) {
		for _, rule := range b.given.One(c.rules) {
			all = append(all, placed{c, rule})
		}
	}
	slices.SortStableFunc(all, func(x, y placed) int {
		return cmp.Or(boolOrder(x.hostPort != "", y.hostPort != ""), cmp.Compare(x.hostPort, y.hostPort),
			x.reader-y.reader, x.tier-y.tier, slices.Compare(y.Rank[:], x.Rank[:]), x.position-y.position)
	})
	for _, p := range all {
		route := at.put(p.BaseRoute)
		route.Policy = (&rule{policy: p.Policy, onOwnHost: p.OnOwnHost}).on(at.host, "").policy
		if p.hostPort != "" {
			route.Host += ":" + p.hostPort
		}
		routes = append(routes, route)
	}
	return routes
}
