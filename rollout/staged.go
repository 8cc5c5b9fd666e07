package rollout

import (
	"iter"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/flow"
)

// StagedReader is a Reader of which a change runs only the parts that it touches. Each Planner calls
// it once, and it adds its stages to the Graph. It is for this module's own readers, and may change.
type StagedReader func(*Stages)

// Stages is what the jobs of a StagedReader read and write.
type Stages struct {
	*Objects
	Graph *flow.Graph

	binder *binder
	reader int
}

// RulesID names some rules of one object, which go on a host together.
type RulesID struct {
	Source Ref
	// Variant tells the readings of one object apart. It must not change with the rules' content, as it names shared tables.
	Variant string
}

// Rule is a BaseRoute with no gateway, port or host.
type Rule struct {
	BaseRoute
	Rank Rank
	// OnOwnHost, if set, is the redirect on an exact host. It is given that host's name.
	OnOwnHost *Redirect
}

// Rank orders the rules within a tier. It is compared from the left, and the highest is tried first.
type Rank [6]int

// Tier is rules that are tried together. Those of equal Rank keep their order.
type Tier struct {
	Rules []RulesID
	// Inherited rules are a wildcard's, on a host that only another object names.
	Inherited bool
}

// AddGateway declares a gateway. Its routes come from the Reader that declared it.
func (s *Stages) AddGateway(g Gateway) {
	s.binder.declared.Add(g.Name, declaration{g, s.reader})
}

// Withhold keeps new routes from the proxies of any Reader's gateway.
func (s *Stages) Withhold(gateway string) { s.binder.withholding.Add(gateway, struct{}{}) }

// Withheld reports whether anything but its own Reader withholds a gateway.
func (s *Stages) Withheld(gateway string) bool { return s.binder.withholding.Has(gateway) }

// EachGateway adds a stage with a job for each gateway of any Reader.
func (s *Stages) EachGateway(run func(Gateway)) {
	flow.Each(s.Graph, func(name string) {
		for _, d := range s.binder.declared.Get(name) {
			run(d.Gateway)
		}
	}, s.binder.declared)
}

// AddRules has no effect until they are placed.
func (s *Stages) AddRules(id RulesID, rules []Rule) { s.binder.given.Add(id, rules) }

// EachRules adds a stage with a job for each list of rules that any Reader has placed.
func (s *Stages) EachRules(run func([]Rule)) {
	flow.Each(s.Graph, func(id RulesID) {
		if rules := s.binder.placedRules(id); len(rules) > 0 {
			run(rules)
		}
	}, s.binder.given)
}

// Place gives all of a Reader's rules on one host, which is as in a BaseRoute. The tiers are tried in turn.
func (s *Stages) Place(gateway string, port uint32, host string, tiers ...Tier) {
	b := s.binder
	readers := b.listening.Get(site{gateway: gateway, port: port})
	if !slices.Contains(readers, s.reader) && !slices.Contains(readers, builtIn) {
		return
	}
	name, hostPort := splitHost(host)
	position := 0
	for i, tier := range tiers {
		for _, id := range tier.Rules {
			b.placed.Add(id, struct{}{})
			b.claims.Add(site{gateway, port, name}, claim{id, hostPort, tier.Inherited, order{s.reader, i, position}})
			position++
		}
	}
}

// Report takes Problems of any object. Repeats count once.
func (s *Stages) Report(problems ...Problem) { s.binder.report(problems...) }

// Advise says how objects that were passed over could be served. A Rollout that nothing serves is told.
func (s *Stages) Advise(advice string) { s.binder.advice.Add(struct{}{}, advice) }

// TooLarge gives the Problem of an object whose rules are left out, as they weigh too much. It is nil for any other.
func (s *Stages) TooLarge(object Ref) *Problem { return s.binder.tooLarge.One(object) }

func (b *binder) placedRules(id RulesID) []Rule {
	rules := b.given.One(id)
	if len(rules) == 0 || !b.placed.Has(id) {
		return nil
	}
	return rules
}

// Widening yields a host and then every pattern that covers it, down to "*".
func Widening(host string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(host) && host != "*" {
			_, parent, _ := strings.Cut(strings.TrimPrefix(host, "*."), ".")
			host = strings.TrimSuffix("*."+parent, ".")
		}
	}
}
