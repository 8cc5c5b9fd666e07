package readers

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Reader adds its stages to the Graph. Each Planner calls it once.
type Reader func(*Stages)

// Stages is what the jobs of one Reader read and write.
type Stages struct {
	*catalog.Objects
	Graph *flow.Graph

	out *Output
	// reader is this one's place among the Readers.
	reader int
}

// RulesID names a rule set: some rules of one object, which go on a host together.
type RulesID struct {
	Source input.Ref
	// Variant tells the rule sets of one object apart. It must not change with the rules' content, as it goes
	// into the names of shared tables.
	Variant string
}

// Rule is a BaseRoute with no gateway, port or host.
type Rule struct {
	traffic.BaseRoute
	Rank Rank
	// OnOwnHost, if set, replaces the redirect on an exact host. It is given that host's name.
	OnOwnHost *traffic.Redirect
	// Protected is set if it asks for a policy or an authorisation server, even where it is refused and has neither.
	Protected bool
	// Forwards marks a rule for Stages.Forward. Of its BaseRoute only the backends and the idle timeout count, and
	// Policy.Respond closes every connection.
	Forwards bool
}

// RedirectOn is the redirect that OnOwnHost makes on a host. It is nil where the rule's own Policy stands.
func RedirectOn(host string, onOwnHost *traffic.Redirect) *traffic.Redirect {
	if onOwnHost == nil || hostname.IsWildcard(host) {
		return nil
	}
	redirect := *onOwnHost
	redirect.Host = host
	return &redirect
}

// Rank orders the rules within a Tier. It is compared from the left, and the highest is tried first.
type Rank [6]int

// Tier is rule sets whose rules are merged by Rank. Rules of equal Rank keep their order.
type Tier struct {
	Rules []RulesID
	// Inherited rules are a wildcard's, on a host that only another object names.
	Inherited bool
}

// EachDocument adds a stage with a job for each Document of a kind. It does not call run for one that
// has been deleted: the Graph takes back what that job had added.
func (s *Stages) EachDocument(kind input.Kind, run func(*input.Document)) {
	flow.Each(s.Graph, func(id input.ID) {
		if doc := s.Document(input.Ref{Kind: kind, ID: id}); doc != nil {
			run(doc)
		}
	}, s.Changes(kind))
}

// AddGateway declares a gateway. Its routes come from the Reader that declared it.
func (s *Stages) AddGateway(g traffic.Gateway) { s.out.Gateways.Add(g.Name, Declaration{g, s.reader}) }

// Withhold keeps new routes from the proxies of any Reader's gateway.
func (s *Stages) Withhold(gateway string) { s.out.Withhold.Add(gateway, struct{}{}) }

// Withheld reports whether anything withholds a gateway, apart from the gateway's own field Withheld.
func (s *Stages) Withheld(gateway string) bool { return s.out.Withhold.Has(gateway) }

// Need adds to the Needs of any gateway, for an object that only its rules turn out to name.
func (s *Stages) Need(gateway string, object input.Ref) {
	s.out.needed.Add(need{gateway, object}, struct{}{})
}

// EachGateway adds a stage with a job for each gateway of any Reader.
func (s *Stages) EachGateway(run func(traffic.Gateway)) {
	flow.Each(s.Graph, func(name string) {
		for _, d := range s.out.Gateways.Get(name) {
			run(d.Gateway)
		}
	}, s.out.Gateways)
}

// AddRules gives a rule set. It has no effect until it is placed.
func (s *Stages) AddRules(id RulesID, rules []Rule) { s.out.Rules.Add(id, rules) }

// EachRules adds a stage with a job for each rule set that any Reader has placed.
func (s *Stages) EachRules(run func(RulesID, []Rule)) {
	flow.Each(s.Graph, func(id RulesID) {
		if rules := s.out.PlacedRules(id); len(rules) > 0 {
			run(id, rules)
		}
	}, s.out.Rules)
}

// GatewaysOf names a gateway for each host that a rule set is placed on.
func (s *Stages) GatewaysOf(id RulesID) []string { return s.out.placed.Get(id) }

// Place gives all of a Reader's rules on one host, which is as in a BaseRoute. The tiers are tried in turn.
// It does nothing on a listener that is another Reader's, that serves no HTTP, or that does not exist.
func (s *Stages) Place(gateway string, port uint32, host string, tiers ...Tier) {
	name, hostPort := hostname.SplitPort(host)
	s.PlaceOnPort(ListenerHost{ListenerID{gateway, port}, name}, hostPort, tiers...)
}

// PlaceOnPort is Place with the Claim's HostPort given apart.
func (s *Stages) PlaceOnPort(at ListenerHost, hostPort string, tiers ...Tier) {
	allowed := s.out.Listeners.Get(at.ListenerID)
	if !slices.Contains(allowed, s.reader) && !slices.Contains(allowed, BuiltIn) {
		return
	}
	position := 0
	for i, tier := range tiers {
		for _, id := range tier.Rules {
			s.out.placed.Add(id, at.Gateway)
			s.out.Claims.Add(at, Claim{
				Rules:     id,
				HostPort:  hostPort,
				Inherited: tier.Inherited,
				Reader:    s.reader,
				Tier:      i,
				Position:  position,
			})
			position++
		}
	}
}

// Forward gives the connections of one SNI name, or with "" those of a TCP listener, to the first rule of a set.
// The name must fit one of the listener's Forwarded. The Reader chooses among the rules that ask for it.
func (s *Stages) Forward(at ListenerID, sni string, id RulesID) {
	if slices.Contains(s.out.Forwarding.Get(at), s.reader) {
		s.out.placed.Add(id, at.Gateway)
		s.out.Forwards.Add(at, Forward{SNI: sni, Rules: id})
	}
}

// Report takes Problems of any object. Repeats count once.
func (s *Stages) Report(problems ...input.Problem) {
	for _, p := range problems {
		s.out.Problems.Add(p.Object, p)
	}
}

// Advise says how objects that were passed over could be served. A Rollout that nothing serves is told.
func (s *Stages) Advise(advice string) { s.out.Advice.Add(struct{}{}, advice) }

// PassOver gives the cause of NotServed, should nothing else serve a Rollout. That holds even for one with no config.
func (s *Stages) PassOver(rollout input.ID, why PassedOver) { s.out.PassedOver.Add(rollout, why) }

// TooLarge gives the Problem of an object whose rules are left out, as they cost too much. It is nil for any other.
func (s *Stages) TooLarge(object input.Ref) *input.Problem { return s.out.TooLarge.One(object) }

// Output is for tests that look at what all Readers have found.
func (s *Stages) Output() *Output { return s.out }
