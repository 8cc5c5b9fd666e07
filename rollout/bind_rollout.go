package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unique"
)

// binding is where a Rollout is served, and what is wrong with the rules that lead to it.
type binding struct {
	config *config
	// uses are by gateway.
	uses     map[string]*use
	problems []Problem
	notes    []string
	// own and neighbours sum those of the usages.
	own, neighbours load
}

type use struct {
	hosts, tables []string
	// lanes holds false for one that only a neighbour's rules take.
	lanes    map[unique.Handle[laneSpec]]bool
	withheld bool
}

// followed reports whether a served rule follows the steps.
func (b *binding) followed() bool { return b.own.copies+b.neighbours.copies > 0 }

// bindRollout is the stage that gathers a Rollout's binding. It has none unless it asks for us, or something names it.
func (b *binder) bindRollout(id ID) {
	b.out.rollouts[id] = nil
	s := b.objects.subject(id)
	ruleNames, blames := sortedSet(b.ruleNames.Get(id)), b.blames.Get(id)
	if s == nil || s.config.root == "" && len(ruleNames)+len(blames) == 0 {
		return
	}
	bound := &binding{config: &s.config, uses: map[string]*use{}}
	rep := report{s.ref, slices.Clone(s.problems)}
	for _, blame := range blames {
		rep.problems = append(rep.problems, blame.problems...)
		bound.notes = append(bound.notes, blame.notes...)
	}
	for _, u := range b.usages.Get(id) {
		bound.add(u)
	}
	for gateway, u := range bound.uses {
		u.hosts = sortedSet(u.hosts)
		u.tables = sortedSet(u.tables)
		if b.withheld.Has(gateway) {
			u.withhold(gateway, &rep)
		}
	}

	b.checkUnread(s, &rep)
	bound.checkRuleNames(ruleNames, &rep)
	if len(bound.uses) == 0 && s.config.root != "" && !slices.ContainsFunc(rep.problems, isError) {
		rep.fail(CodeNotServed, s.config.root, "no gateway serves this Rollout", b.waysToServe())
	}
	bound.checkGateways(&rep)
	bound.notes = sortedSet(bound.notes)
	bound.problems = sortProblems(rep.problems)
	b.out.rollouts[id] = bound
}

func (b *binding) add(usage *usage) {
	u := b.uses[usage.gateway]
	if u == nil {
		u = &use{lanes: map[unique.Handle[laneSpec]]bool{}}
		b.uses[usage.gateway] = u
	}
	u.hosts = append(u.hosts, usage.hosts...)
	u.tables = append(u.tables, usage.name)
	for _, lane := range usage.lanes {
		u.lanes[lane.spec] = u.lanes[lane.spec] || lane.trusted
	}
	b.own.add(usage.own)
	b.neighbours.add(usage.neighbours)
}

func (b *binder) waysToServe() string {
	ways := append([]string{"set hosts", "make it the backend of a route object"}, sortedSet(b.advice.Get(struct{}{}))...)
	if b.options.MeshGateway == "" {
		ways = append(ways, "serve internal names with --mesh-gateway")
	}
	return strings.Join(ways, ", or ")
}

// checkRuleNames takes the names of the rules that lead to the Rollout, sorted.
func (b *binding) checkRuleNames(names []string, rep *report) {
	// When nothing at all is served, the cause is rarely a rule's name.
	if len(b.uses) == 0 && b.config.root != "" {
		return
	}
	unknown := rep.series(CodeUnknownRule)
	for i, name := range b.config.routes {
		if _, found := slices.BinarySearch(names, name); !found && unknown.next() {
			unknown.fail(fmt.Sprintf("%s[%d]", b.config.field("routes"), i), fmt.Sprintf("no rule named %q has this Rollout as a backend", name),
				unknown.didYouMean(name, names, "give a rule that name, or remove it here"))
		}
	}
	unknown.end()
}

// checkGateways reports a name in minProxies that would otherwise insist on nothing.
func (b *binding) checkGateways(rep *report) {
	if len(b.uses) == 0 || len(b.config.minByGateway) == 0 {
		return
	}
	served := slices.Sorted(maps.Keys(b.uses))
	unknown := rep.series(CodeUnknownGateway)
	for _, gateway := range slices.Sorted(maps.Keys(b.config.minByGateway)) {
		if b.config.minByGateway[gateway] > 0 && b.uses[gateway] == nil && unknown.next() {
			unknown.fail(b.config.field("minProxies")+"."+gateway, "this Rollout is not served on a gateway of that name",
				unknown.didYouMean(gateway, served, "it is served on "+strings.Join(served, ", ")))
		}
	}
	unknown.end()
}
