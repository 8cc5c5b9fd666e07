package istio

import (
	"cmp"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/rollout"
)

func (r *reading) virtualService(vs *virtualServiceDoc) {
	f := &faults{object: vs.Ref, list: vs.at("spec", "spec.http[")}
	places, ours := r.places(vs, f)
	if !ours {
		return
	}
	r.faults[vs.Ref] = f
	for _, at := range places {
		r.rules(vs, at)
	}
}

// rules adds the routes of a VirtualService at one place, up to the first that takes every request.
func (r *reading) rules(vs *virtualServiceDoc, at *place) {
	rank := rankOf(vs, at)
	for i, rule := range vs.spec.Http {
		if r.IsManaged(outline(vs.Ref, rule)) {
			continue
		}
		matches := rule.Match
		if len(matches) == 0 {
			matches = []*networking.HTTPMatchRequest{{}}
		}
		for j, match := range matches {
			route, f := r.route(vs, at, i, j, match)
			r.report(vs.Ref).include(f.list...)
			if route == nil {
				continue
			}
			takesAll := catchAll(route.Match)
			// Istio does not see a catch-all in the empty prefix.
			rank.last = rank.last || takesAll && !hasEmptyPrefix(match)
			r.routes = append(r.routes, rankedRoute{route, rank})
			if takesAll && !refuses(vs, f, route.Field) {
				if everywhere(match) {
					r.warnOfRulesAfter(vs, i)
				}
				return
			}
		}
	}
}

// route translates match j of rule i. It is nil if no request at this place can fit, and then the
// faults in the rule do not count.
func (r *reading) route(vs *virtualServiceDoc, at *place, i, j int, match *networking.HTTPMatchRequest) (*rollout.BaseRoute, *faults) {
	rule := vs.spec.Http[i]
	field := index("spec.http", i)
	matchField := index(field+".match", j)
	f := &faults{object: vs.Ref, list: slices.Concat(vs.at(matchField), vs.at(field, field+".match["))}
	if !applies(match, at, vs.Namespace) || !f.sourceFits(match, matchField, at) || !f.possible(match, matchField) {
		f.list = slices.DeleteFunc(f.list, func(p rollout.Problem) bool { return p.Code != UnreachableIstioRule })
		return nil, f
	}
	route := &rollout.BaseRoute{Gateway: at.gateway, Port: at.port, Host: at.host, Source: vs.Ref, Field: field, Name: rule.Name}
	route.Match = f.match(match, matchField)
	f.policy(route, rule, at)
	if hasEmptyPrefix(match) {
		keepLeadingSlash(&route.Policy)
	}
	r.backends(f, route, rule, at)
	if refuses(vs, f, field) {
		route.Policy = refusal()
		route.Mirrors = nil
	}
	return route, f
}

// refuses reports whether a route with the faults f answers 500. A bad destination fails only its own
// share, and tcp and tls routes carry other traffic. A fault anywhere else may change what the rule means.
func refuses(vs *virtualServiceDoc, f *faults, rule string) bool {
	return vs.failed("spec", "spec.http[", "spec.tcp", "spec.tls") || vs.failed(rule+".route") ||
		f.failed(rule, rule+".route", rule+".mirror", rule+".mirrors")
}

func (r *reading) warnOfRulesAfter(vs *virtualServiceDoc, catchAll int) {
	for i, rule := range vs.spec.Http {
		if i > catchAll && !r.IsManaged(outline(vs.Ref, rule)) {
			r.report(vs.Ref).warn(UnreachableIstioRule, index("spec.http", i), index("spec.http", catchAll)+" takes every request", "move this rule above it")
		}
	}
}

// rank orders the routes that several VirtualServices put on one host, as Istio does. Age comes after it.
type rank struct {
	// last is set from a VirtualService's catch-all on.
	last   bool
	server int
	export export
}

// export is how a VirtualService comes to be seen from the gateway's namespace.
type export int

const (
	fromWithin export = iota
	byName
	toAll
)

func rankOf(vs *virtualServiceDoc, at *place) rank {
	switch {
	case at.onMesh():
		return rank{export: toAll}
	case exported(vs.spec.ExportTo, vs.Namespace, "*"):
		return rank{server: at.first.index, export: toAll}
	case vs.Namespace == at.client.Namespace:
		return rank{server: at.first.index, export: fromWithin}
	}
	return rank{server: at.first.index, export: byName}
}

type rankedRoute struct {
	route *rollout.BaseRoute
	rank
}

// inOrder takes the routes of the oldest VirtualService first.
func inOrder(ranked []rankedRoute) []rollout.BaseRoute {
	slices.SortStableFunc(ranked, func(a, b rankedRoute) int {
		return cmp.Or(btoi(a.last)-btoi(b.last), cmp.Compare(a.server, b.server), cmp.Compare(a.export, b.export))
	})
	routes := make([]rollout.BaseRoute, len(ranked))
	for i, r := range ranked {
		routes[i] = *r.route
	}
	return routes
}
