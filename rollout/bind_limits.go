package rollout

import (
	"fmt"
	"slices"
)

// The limits after expansion, as weights.
const (
	// MaxRoutes bounds the base routes of one object, in all tables together.
	MaxRoutes = 10_000
	// routesPerTable is allowed on top. A small wildcard rule may be copied into any number of other objects' tables.
	routesPerTable = 8
	// maxManagedRoutes bounds a Rollout's header and mirror routes, which are repeated before each rule that follows its steps.
	maxManagedRoutes = 5_000
)

// load counts copies of rules, and their weight.
type load struct{ copies, weight int }

func (l *load) add(other load) {
	l.copies += other.copies
	l.weight += other.weight
}

func (r *rule) weigh() int {
	var backends cost
	for _, p := range slices.Concat(r.parts, r.mirrors) {
		backends += itemCost + p.headers.cost() + p.canaryHeaders.cost()
	}
	return r.match.weight() + r.policy.weight() + backends.weight()
}

// limit is the stage that refuses an object's rules, before they are copied, if the copies would weigh too much.
func (b *binder) limit(object Ref) {
	var sum load
	for _, l := range b.loads.Get(object) {
		sum.add(l)
	}
	limit := MaxRoutes + routesPerTable*sum.copies
	if sum.weight <= limit {
		return
	}
	p := Problem{
		Code: CodeTooManyRoutes, Severity: Error, Object: object, Field: "spec",
		Cause: fmt.Sprintf("its rules come to %d routes in all tables, over the limit of %d, so all are left out", sum.weight, limit),
		Fix:   "use fewer or smaller matches, or give all of its hosts the same rules, so that they share a table",
	}
	b.report(p)
	b.tooLarge.Add(object, &p)
}

// limitManaged leaves out managed routes that would weigh too much. A neighbour's rules lose theirs first, and hold no step.
func (b *binding) limitManaged(d *derived, rep *report) {
	var matches load
	for _, route := range d.traffic.managed {
		for _, m := range route.Matches {
			matches.add(load{1, m.weight()})
		}
	}
	// Each is a copy of its rule, and a weight counts the route itself once.
	before := func(rules load) int {
		return matches.copies*rules.weight + rules.copies*(matches.weight-matches.copies)
	}
	switch own := before(b.own); {
	case own > maxManagedRoutes:
		rep.fail(CodeTooManyRoutes, "spec.strategy.canary.steps",
			fmt.Sprintf("the header and mirror routes come to %d routes, over the limit of %d, as each match goes before each of %d base routes; they are left out", own, maxManagedRoutes, b.own.copies),
			"use fewer or smaller matches, or name the rules that follow the steps in routes")
		d.traffic.managed = nil
		for i := range d.state.Managed {
			d.state.Managed[i].Live = false
		}
	case own+before(b.neighbours) > maxManagedRoutes:
		d.traffic.ownRulesOnly = true
		d.state.Notes = append(d.state.Notes, fmt.Sprintf("the rules of other namespaces get no header or mirror route, as there would be more than %d in all", maxManagedRoutes))
	}
}
