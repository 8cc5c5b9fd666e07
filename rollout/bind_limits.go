package rollout

import (
	"fmt"
	"slices"
)

// The limits after expansion, as weights.
const (
	// MaxRoutes bounds the base routes of one object, counted once for each listener. No other object changes that count.
	MaxRoutes = 10_000
	// maxCopies bounds them in all tables together. Each table is allowed routesPerTable more, as a small
	// wildcard rule may be inherited by any number of hosts.
	maxCopies      = 50_000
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
	rest := cost(len(r.name))
	for _, p := range slices.Concat(r.parts, r.mirrors) {
		rest += itemCost + p.headers.orNone().cost() + p.canaryHeaders.orNone().cost()
	}
	return r.match.weight() + r.policy.weight() + rest.weight()
}

// copies says in how many tables of one listener a ruleSet is.
type copies struct {
	laid
	listener tableKey
	tables   int
}

func (l load) limit() int { return maxCopies + routesPerTable*l.copies }

// limit is the stage that refuses an object's rules, before they are copied, if they would weigh too much.
func (b *binder) limit(object Ref) {
	var once int
	var own, all load
	seen := map[copies]bool{}
	for _, c := range b.loads.Get(object) {
		if first := (copies{laid: laid{rules: c.rules, hostPort: c.hostPort}, listener: c.listener}); !seen[first] {
			seen[first] = true
			once += c.weight
		}
		all.add(load{c.tables, c.tables * c.weight})
		if !c.inherited {
			own.add(load{c.tables, c.tables * c.weight})
		}
	}
	p := Problem{Code: CodeTooManyRoutes, Severity: Error, Object: object, Field: "spec", Fix: "use fewer or smaller matches"}
	switch {
	case once > MaxRoutes:
		p.Cause = fmt.Sprintf("its rules come to %d routes on all ports, over the limit of %d, so all are left out", once, MaxRoutes)
		b.tooLarge.Add(object, &p)
	case own.weight > own.limit():
		p.Cause = fmt.Sprintf("its rules come to %d routes in %d tables, over the limit of %d, so all are left out", own.weight, own.copies, own.limit())
		p.Fix += ", or give all of its hosts the same rules, so that they share a table"
		b.tooLarge.Add(object, &p)
	case all.weight > all.limit():
		// Other objects' hosts bring this about, so it holds no step.
		p.Severity = Warning
		p.Cause = fmt.Sprintf("its rules come to %d routes in %d tables, over the limit of %d, so hosts that only other routes name do not fall back to them",
			all.weight, all.copies, all.limit())
		p.Fix += ", or name its own hosts"
		b.uninherited.Add(object, struct{}{})
	default:
		return
	}
	b.report(p)
}

// managed weighs the routes that some matches put before these rules. Each is a copy of its rule, and both weights count the route itself.
func (l load) managed(matches load) int {
	return matches.copies*l.weight + l.copies*(matches.weight-matches.copies)
}

// limitNeighbours keeps the managed routes off other namespaces' rules if they would weigh too much. That holds no step.
func (b *binding) limitNeighbours(d *derived) {
	if b.neighbours.copies == 0 {
		return
	}
	var matches load
	for _, route := range d.traffic.managed {
		for _, m := range route.Matches {
			matches.add(load{1, m.weight()})
		}
	}
	if b.own.managed(matches)+b.neighbours.managed(matches) > maxManagedRoutes {
		d.traffic.ownRulesOnly = true
		d.state.Notes = append(d.state.Notes, fmt.Sprintf("the rules of other namespaces get no header or mirror route, as there would be more than %d in all", maxManagedRoutes))
	}
}
