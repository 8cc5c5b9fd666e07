package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// topology says which rules each host has, and what their backends stand for.
type topology struct {
	gateways []Gateway
	tables   map[tableKey]*tableSpec
	// rollouts holds only those that ask for us or that a route object leads to.
	rollouts map[ID]*binding
	// services holds the clusters of Services that are not a Rollout's, by gateway.
	services map[ID]map[string]map[Cluster]upstream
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
	// routed says that a route object leads here, and followed that a served rule follows the steps.
	routed, followed bool
	ruleNames        []string
}

type use struct {
	hosts, tables []string
	ports         []port
}

type binder struct {
	topology
	options    Options
	objects    *Objects
	hostOwners map[string]map[string][]string

	byLabel  map[key][]*subject
	selected map[ID][]*subject
	claims   map[site][]claim
	// ties holds the Rollouts that are backends of each rule, and under no field those of the whole object.
	ties map[place][]*subject
}

type place struct {
	object Ref
	field  string
}

func bind(options Options, objects *Objects, subjects map[ID]*subject, hostOwners map[string]map[string][]string) *topology {
	b := &binder{
		topology: topology{tables: map[tableKey]*tableSpec{}, rollouts: map[ID]*binding{}, services: map[ID]map[string]map[Cluster]upstream{}},
		options:  options, objects: objects, hostOwners: hostOwners,
		byLabel: map[key][]*subject{}, selected: map[ID][]*subject{}, claims: map[site][]claim{}, ties: map[place][]*subject{},
	}
	oldestFirst := slices.SortedFunc(maps.Values(subjects), func(x, y *subject) int {
		return cmp.Or(x.created.Compare(y.created), x.ref.Compare(y.ref.ID))
	})
	for _, s := range oldestFirst {
		b.index(s)
	}
	b.read()
	for _, s := range oldestFirst {
		if s.config.root != "" {
			b.claimConfig(s)
		}
	}
	b.buildTables()

	for _, p := range b.problems {
		touched := b.touchedBy(p)
		if s := subjects[p.Object.ID]; s != nil && p.Object.Kind == KindRollout {
			touched = []*subject{s}
		}
		for _, s := range touched {
			b.binding(s).problems = append(b.binding(s).problems, p)
		}
	}
	for id, bound := range b.rollouts {
		bound.finish(subjects[id], options.MeshGateway, len(objects.Documents[KindGateway]) > 0)
	}
	b.problems = sortProblems(b.problems)
	// A copy, so that the binder's indexes can be freed.
	result := b.topology
	return &result
}

func (b *binder) index(s *subject) {
	for label, value := range s.labels {
		k := labelled(s.ref.Namespace, label, value)
		b.byLabel[k] = append(b.byLabel[k], s)
	}
	for name := range s.services {
		if id := (ID{s.ref.Namespace, name}); b.selected[id] == nil {
			b.selected[id] = []*subject{s}
		}
	}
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
		for _, g := range reading.Gateways {
			if _, taken := madeBy[g.Name]; !taken {
				add(g, i)
				continue
			}
			namespace, name, _ := strings.Cut(g.Name, "/")
			b.problems = append(b.problems, Problem{Code: CodeGatewayNameTaken, Severity: Error, Object: Ref{KindGateway, ID{namespace, name}},
				Cause: "Gateways of two APIs have this name, and only one is served", Fix: "rename one of them"})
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

func (b *binder) tie(object Ref, field string, s *subject) {
	for _, at := range []place{{object, field}, {object, ""}} {
		if tied := b.ties[at]; len(tied) == 0 || tied[len(tied)-1] != s {
			b.ties[at] = append(tied, s)
		}
	}
}

// touchedBy gives the Rollouts behind the rule that a Problem is in, or behind the object if it names no field.
// A route object's hosts and parents bear on all its rules.
func (b *binder) touchedBy(p Problem) []*subject {
	if kind := p.Object.Kind; (kind == KindHTTPRoute || kind == KindGRPCRoute) && !strings.HasPrefix(p.Field, "spec.rules[") {
		p.Field = ""
	}
	if top, _, _ := strings.Cut(p.Field, "["); p.Object.Kind == KindVirtualService && !slices.Contains([]string{"spec.http", "spec.tcp", "spec.tls"}, top) {
		p.Field = ""
	}
	for field := p.Field; ; {
		end := strings.LastIndexAny(field, ".[")
		if tied := b.ties[place{p.Object, field}]; tied != nil || end <= 0 {
			return tied
		}
		field = field[:end]
	}
}

// finish sorts the binding, and adds the Problems that only the whole topology shows.
func (b *binding) finish(s *subject, meshGateway string, hasGateways bool) {
	for _, u := range b.uses {
		slices.SortFunc(u.ports, port.compare)
		u.hosts, u.tables, u.ports = sortedSet(u.hosts), sortedSet(u.tables), slices.Compact(u.ports)
	}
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
		fix := "set hosts, or make it the backend of a route object"
		if hasGateways {
			fix += " (on another vendor's Gateway, give its class as --gateway-class)"
		}
		if meshGateway == "" {
			fix += ", or serve internal names with --mesh-gateway"
		}
		rep.fail(CodeNotServed, s.config.root, "no gateway serves this Rollout", fix)
	}
	b.problems = sortProblems(rep.problems)
}
