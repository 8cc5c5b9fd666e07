package istio

import (
	"cmp"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// reading is one pass over a VirtualService.
type reading struct {
	*reader
	vs *virtualServiceDoc
	// used holds the Problems of the parts that are in use, other objects' too.
	used faults
	// ruleFaults are those of the decoding, and broken says that one outside the rules may change what they mean.
	ruleFaults map[string]faults
	broken     bool
	settings   map[settingsKey]settings
	// offers counts the places as they are found, and answers are those where a server may answer by itself.
	offers  int
	answers []answer
}

// readVirtualService is the stage that translates a VirtualService, once for each way in which requests reach it.
func (r *reader) readVirtualService(id rollout.ID) {
	vs := r.virtualServices.One(id)
	if vs == nil {
		return
	}
	read := &reading{
		reader: r, vs: vs, used: faults{object: vs.Ref}, ruleFaults: vs.byPart(), settings: map[settingsKey]settings{},
		// Its tcp and tls routes carry other traffic.
		broken: vs.failed("spec", "spec.http[", "spec.tcp", "spec.tls"),
	}
	read.used.include(vs.at("spec", "spec.http[")...)
	places, ours, missesGateway := read.places()
	if !ours {
		if missesGateway {
			r.use(advisory(read.used.list)...)
		}
		return
	}
	if p := cmp.Or(vs.oversize, read.limitPlaces(places)); p != nil {
		r.use(*p)
		r.leftOut.Add(id, p)
		r.Advise("mend its VirtualService, if that has the Problem " + string(p.Code))
		return
	}
	for _, a := range read.answers {
		r.wishes.Add(a.at, wish{server: a.server})
	}
	done := map[rollout.RulesID]bool{}
	for _, at := range places {
		rules := rollout.RulesID{Source: vs.Ref, Variant: at.way()}
		if !done[rules] {
			done[rules] = true
			r.AddRules(rules, read.rules(at))
		}
		r.wishes.Add(at.hostKey, wish{rules: rules, rank: rankOf(vs, at), age: vs.age()})
	}
	r.use(read.used.list...)
}

// rules gives the routes at one place, up to the first that takes every request.
func (r *reading) rules(at *place) (rules []rollout.Rule) {
	var rank rollout.Rank
	for i, rule := range r.vs.spec.Http {
		if r.IsManaged(outline(r.vs.Ref, rule)) {
			continue
		}
		matches := rule.Match
		if len(matches) == 0 {
			matches = []*networking.HTTPMatchRequest{{}}
		}
		for j, match := range matches {
			route, f := r.route(at, i, j, match)
			r.used.include(f.list...)
			if route == nil {
				continue
			}
			takesAll := catchAll(route.Match)
			// From a catch-all on, rules go behind those of the host's other VirtualServices. Istio sees none in the empty prefix.
			if takesAll && !hasEmptyPrefix(match) {
				rank = rollout.Rank{-1}
			}
			rules = append(rules, rollout.Rule{BaseRoute: *route, Rank: rank})
			if takesAll && !r.refuses(f, route.Field) {
				if everywhere(match) {
					r.warnOfRulesAfter(i)
				}
				return rules
			}
		}
	}
	return rules
}

// route translates match j of rule i. It is nil if no request at this place can fit, and then the
// faults in the rule do not count.
func (r *reading) route(at *place, i, j int, match *networking.HTTPMatchRequest) (*rollout.BaseRoute, *faults) {
	vs, rule := r.vs, r.vs.spec.Http[i]
	field := index("spec.http", i)
	matchField := index(field+".match", j)
	f := &faults{object: vs.Ref}
	f.include(slices.Concat(r.ruleFaults[matchField].list, r.ruleFaults[field].list)...)
	if !applies(match, at, vs.Namespace) || !f.sourceFits(match, matchField, at) || !f.possible(match, matchField) {
		f.list = slices.DeleteFunc(f.list, func(p rollout.Problem) bool { return p.Code != UnreachableIstioRule })
		return nil, f
	}
	route := &rollout.BaseRoute{Source: vs.Ref, Field: field, Name: rule.Name}
	route.Match = f.match(match, matchField)
	f.policy(route, rule, at)
	if hasEmptyPrefix(match) {
		keepLeadingSlash(&route.Policy)
	}
	r.backends(f, route, rule, at)
	if r.refuses(f, field) {
		route.Policy = refusal()
		route.Mirrors = nil
	}
	return route, f
}

// refuses reports whether a route with the faults f answers 500. A bad destination fails only its own
// share. A fault anywhere else may change what the rule means.
func (r *reading) refuses(f *faults, rule string) bool {
	undecoded := r.ruleFaults[rule]
	return r.broken || undecoded.failed(rule+".route") || f.failed(rule, rule+".route", rule+".mirror", rule+".mirrors")
}

func (r *reading) warnOfRulesAfter(catchAll int) {
	for i, rule := range r.vs.spec.Http {
		if i > catchAll && !r.IsManaged(outline(r.vs.Ref, rule)) {
			r.used.warn(UnreachableIstioRule, index("spec.http", i), index("spec.http", catchAll)+" takes every request", "move this rule above it")
		}
	}
}

// rank orders the routes that several VirtualServices put on one host, as Istio does. Age comes after it.
type rank struct {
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
