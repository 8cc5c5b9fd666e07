package rollout

import (
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/cost"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// The limits on routes once they are copied to their hosts, in the unit of package cost. readers.MaxRoutes is
// the third.
const (
	// maxCopies bounds one object's base routes in all tables together. Each table is allowed routesPerTable more,
	// as a small wildcard rule may be inherited by any number of hosts.
	maxCopies      = 50_000
	routesPerTable = 8
	// maxManagedRoutes bounds a Rollout's header and mirror routes, which are repeated before each rule that
	// follows its steps.
	maxManagedRoutes = 5_000
)

func (b *binder) costOf(r *rule) int {
	rest := cost.Bytes(len(r.name))
	for _, name := range r.policy.Named {
		rest += cost.Bytes(b.objects.PolicyBytes(name))
	}
	for _, backend := range r.allBackends() {
		rest += cost.Item
		rest += cost.Headers(ptr.Deref(backend.headers, traffic.Headers{}))
		rest += cost.Headers(ptr.Deref(backend.canaryHeaders, traffic.Headers{}))
	}
	return cost.Match(r.match) + cost.Policy(r.policy) + rest.Routes()
}

// ruleSetCopies says how many copies of a rule set some hosts of one listener have.
type ruleSetCopies struct {
	claim    admittedClaim
	listener readers.ListenerID
	copies   int
	// isForwarder says that the one copy is a forwarder's.
	isForwarder bool
}

// copyCount sums the copies of an object's rule sets.
type copyCount struct{ tables, cost int }

func (n *copyCount) add(c ruleSetCopies) {
	n.tables += c.copies
	n.cost += c.copies * c.claim.cost
}

func (n copyCount) limit() int { return maxCopies + routesPerTable*n.tables }

func (n copyCount) String() string {
	return fmt.Sprintf("%d routes in %d tables, over the limit of %d", n.cost, n.tables, n.limit())
}

// limitObject is the stage that refuses an object's rules, before they are copied, if they would cost too much.
func (b *binder) limitObject(object input.Ref) {
	copies := b.ruleCopies.Get(object)
	var own, withInherited copyCount
	forwarders := 0
	for _, c := range copies {
		if c.isForwarder {
			forwarders++
		}
		withInherited.add(c)
		if !c.claim.inherited {
			own.add(c)
		}
	}
	p := input.Problem{
		Code:     input.CodeTooManyRoutes,
		Severity: input.Error,
		Object:   object,
		Field:    "spec",
		Fix:      "use fewer or smaller matches",
	}
	switch once := costOncePerListener(copies); {
	case once > readers.MaxRoutes:
		p.Cause = fmt.Sprintf("its rules come to %d routes on all ports, over the limit of %d, so all are left out",
			once, readers.MaxRoutes)
		b.read.TooLarge.Add(object, &p)
	case forwarders > readers.MaxForwarders:
		p.Cause = fmt.Sprintf("its rules take %d SNI names and TCP ports, over the limit of %d, so all are left out",
			forwarders, readers.MaxForwarders)
		p.Fix = "use a wildcard name"
		b.read.TooLarge.Add(object, &p)
	case own.cost > own.limit():
		p.Cause = fmt.Sprintf("its rules come to %s, so all are left out", own)
		p.Fix += ", or give all of its hosts the same rules, so that they share a table"
		b.read.TooLarge.Add(object, &p)
	case withInherited.cost > withInherited.limit():
		// Other objects' hosts bring this about, so it holds no step.
		p.Severity = input.Warning
		p.Cause = fmt.Sprintf("its rules come to %s, so hosts that only other routes name do not fall back to them",
			withInherited)
		p.Fix += ", or name its own hosts"
		b.notInherited.Add(object, struct{}{})
	default:
		return
	}
	b.report(p)
}

// costOncePerListener is a count that no other object can change.
func costOncePerListener(copies []ruleSetCopies) int {
	type key struct {
		rules    readers.RulesID
		hostPort string
		listener readers.ListenerID
	}
	seen := map[key]bool{}
	sum := 0
	for _, c := range copies {
		k := key{c.claim.rules, c.claim.hostPort, c.listener}
		if !seen[k] {
			seen[k] = true
			sum += c.claim.cost
		}
	}
	return sum
}

// routeCount is a number of routes or matches, and the sum of their costs.
type routeCount struct{ routes, cost int }

func (n *routeCount) add(other routeCount) {
	n.routes += other.routes
	n.cost += other.cost
}

// managedCost is that of a copy of each base route for each match. A match's cost includes 1 for the route itself,
// which the base route's has too.
func managedCost(baseRoutes, matches routeCount) int {
	return matches.routes*baseRoutes.cost + baseRoutes.routes*(matches.cost-matches.routes)
}

var trustedOnlyNote = fmt.Sprintf(
	"the rules of other namespaces get no header or mirror route, as there would be more than %d in all",
	maxManagedRoutes)

// tooManyForNeighbours reports whether the managed routes would be over their limit if neighbours' rules got them too.
func (b *binding) tooManyForNeighbours(managed []traffic.ManagedRoute) bool {
	if b.neighbourRules.routes == 0 {
		return false
	}
	var matches routeCount
	for _, route := range managed {
		for _, m := range route.Matches {
			matches.add(routeCount{routes: 1, cost: cost.Match(m)})
		}
	}
	return managedCost(b.trustedRules, matches)+managedCost(b.neighbourRules, matches) > maxManagedRoutes
}
