package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unique"
)

// topology says which rules each host has, and what their backends stand for.
type topology struct {
	gateways []Gateway
	tables   map[tableKey]*tableSpec
	// rollouts holds only those that ask for us or that a route object leads to.
	rollouts map[ID]*binding
	// services holds the clusters of Services that are not a Rollout's, by gateway.
	services map[ID]map[string]map[Cluster]unique.Handle[upstream]
	// switched are the Services in whose selectors Argo switches the hash.
	switched map[ID]*subject
	problems []Problem
}

type tableKey struct{ gateway, name string }

type tableSpec struct {
	port  uint32
	hosts []hostSpec
}

type hostSpec struct {
	names []string
	rules []rule
}

// binding is a Rollout's place in the topology.
type binding struct {
	config *config
	// uses are by gateway.
	uses     map[string]*use
	problems []Problem
	notes    []string
	// routed says that a trusted route object leads here, and followed that a served rule follows the steps.
	routed, followed bool
	ruleNames        []string
}

type use struct {
	hosts, tables []string
	// lanes holds false for one that only a neighbour's rules take.
	lanes    map[unique.Handle[laneSpec]]bool
	withheld bool
}

type binder struct {
	topology
	options    Options
	objects    *Objects
	subjects   map[ID]*subject
	hostOwners map[string]map[string][]string

	claims map[site][]claim
	// ties holds the Rollouts that are backends of each rule, and under no field those of the whole object.
	ties     map[place][]*subject
	refusals map[place]refusal
	advice   []string
}

func bind(options Options, objects Objects, subjects map[ID]*subject, hostOwners map[string]map[string][]string) *topology {
	objects.owners = newOwners(subjects)
	b := &binder{
		topology: topology{
			tables:   map[tableKey]*tableSpec{},
			rollouts: map[ID]*binding{},
			services: map[ID]map[string]map[Cluster]unique.Handle[upstream]{},
			switched: objects.owners.naming,
		},
		options: options, objects: &objects, subjects: subjects, hostOwners: hostOwners,
		claims: map[site][]claim{}, ties: map[place][]*subject{}, refusals: map[place]refusal{},
	}
	b.read()
	for _, s := range objects.owners.oldestFirst {
		if s.config.root != "" {
			b.claimConfig(s)
		}
	}
	b.buildTables()
	b.blame()
	if options.MeshGateway == "" {
		b.advice = append(b.advice, "serve internal names with --mesh-gateway")
	}
	for _, g := range b.gateways {
		if g.Withheld {
			b.withhold(g.Name)
		}
	}
	for id, bound := range b.rollouts {
		bound.finish(subjects[id], b.advice)
	}
	b.problems = sortProblems(b.problems)
	// A copy, so that the binder's indexes can be freed.
	result := b.topology
	return &result
}

// read runs the Readers. A gateway's routes come from the Reader that made it, or from any if it is built in.
func (b *binder) read() {
	const builtIn = -1
	madeBy, listeners := map[string]int{}, map[site]bool{}
	add := func(g Gateway, reader int) {
		madeBy[g.Name], b.gateways = reader, append(b.gateways, g)
		for _, l := range g.Listeners {
			listeners[site{g.Name, l.Port, ""}] = true
		}
	}
	for _, g := range b.options.Gateways {
		add(g, builtIn)
	}
	for i, read := range b.options.Readers {
		reading := read(b.objects)
		b.problems = append(b.problems, reading.Problems...)
		if reading.Advice != "" {
			b.advice = append(b.advice, reading.Advice)
		}
		for _, g := range reading.Gateways {
			if _, taken := madeBy[g.Name]; !taken {
				add(g, i)
				continue
			}
			first := b.gateways[slices.IndexFunc(b.gateways, func(other Gateway) bool { return other.Name == g.Name })]
			b.problems = append(b.problems, Problem{Code: CodeGatewayNameTaken, Severity: Error, Object: cmp.Or(first.Source, g.Source),
				Cause: "two gateways have the name " + g.Name + ", and only one is served", Fix: "rename one of them"})
		}
		for j := range reading.Routes {
			route := &reading.Routes[j]
			if by := madeBy[route.Gateway]; listeners[site{route.Gateway, route.Port, ""}] && (by == i || by == builtIn) {
				b.claimRoute(route)
			}
		}
	}
	slices.SortFunc(b.gateways, func(x, y Gateway) int { return cmp.Compare(x.Name, y.Name) })
}

func (b *binder) binding(s *subject) *binding {
	if b.rollouts[s.ref.ID] == nil {
		b.rollouts[s.ref.ID] = &binding{config: &s.config, uses: map[string]*use{}}
	}
	return b.rollouts[s.ref.ID]
}

// finish sorts the binding, and adds the Problems that only the whole topology shows.
func (b *binding) finish(s *subject, advice []string) {
	for _, u := range b.uses {
		u.hosts = sortedSet(u.hosts)
		u.tables = sortedSet(u.tables)
	}
	b.notes = sortedSet(b.notes)
	rep := report{s.ref, append(b.problems, s.problems...)}
	b.ruleNames = sortedSet(b.ruleNames)
	for i, name := range s.config.routes {
		// When nothing at all is served, the cause is rarely a rule's name.
		if !slices.Contains(b.ruleNames, name) && (len(b.uses) > 0 || s.config.root == "") {
			rep.fail(CodeUnknownRule, fmt.Sprintf("%s[%d]", s.config.field("routes"), i), fmt.Sprintf("no rule named %q has this Rollout as a backend", name),
				didYouMean(name, b.ruleNames, "give a rule that name, or remove it here"))
		}
	}
	if len(b.uses) == 0 && s.config.root != "" && !slices.ContainsFunc(rep.problems, isError) {
		fix := strings.Join(append([]string{"set hosts", "make it the backend of a route object"}, advice...), ", or ")
		rep.fail(CodeNotServed, s.config.root, "no gateway serves this Rollout", fix)
	}
	b.checkGateways(&rep)
	b.problems = sortProblems(rep.problems)
}

// checkGateways reports a name in minProxies that would otherwise insist on nothing.
func (b *binding) checkGateways(rep *report) {
	for gateway, n := range b.config.minByGateway {
		if n > 0 && len(b.uses) > 0 && b.uses[gateway] == nil {
			served := slices.Sorted(maps.Keys(b.uses))
			rep.fail(CodeUnknownGateway, b.config.field("minProxies")+"."+gateway, "this Rollout is not served on a gateway of that name",
				didYouMean(gateway, served, "it is served on "+strings.Join(served, ", ")))
		}
	}
}
