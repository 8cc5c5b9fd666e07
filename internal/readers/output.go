package readers

import (
	"cmp"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// MaxRoutes bounds the cost of one object's base routes, counted once for each listener. The Planner enforces it.
// A reader may stop early at it, to spare the work.
const MaxRoutes = 10_000

// MaxForwarders bounds one object's TCP ports and SNI names. Each is a filter chain in every proxy.
const MaxForwarders = 256

// Output holds what all Readers have found. They write it through Stages, and the Planner's bind stage reads it.
type Output struct {
	// Gateways are by name. The Planner adds the built-in ones.
	Gateways *flow.Index[string, Declaration]
	// Withhold marks the gateways that are to be withheld, by name.
	Withhold *flow.Index[string, struct{}]
	Rules    *flow.Index[RulesID, []Rule]
	// Claims are by host. The Planner adds those of the Rollouts' configs.
	Claims *flow.Index[ListenerHost, Claim]
	// Forwards are by listener.
	Forwards *flow.Index[ListenerID, Forward]
	Problems *flow.Index[input.Ref, input.Problem]
	Advice   *flow.Index[struct{}, string]
	// PassedOver is by Rollout.
	PassedOver *flow.Index[input.ID, PassedOver]
	// Credentials are by name.
	Credentials *flow.Index[string, traffic.Credential]

	// The Planner writes these three, and the Readers' later stages read them.

	// Forwarding holds the Reader whose gateway has each listener, and Listeners does so for those that serve HTTP.
	Forwarding, Listeners *flow.Index[ListenerID, int]
	// TooLarge holds the objects that are over a limit.
	TooLarge *flow.Index[input.Ref, *input.Problem]

	graph *flow.Graph
	// placed holds the gateway of each Claim that a rule set has.
	placed *flow.Index[RulesID, string]
	// needed holds what Need is given, and needs holds each of those once, by gateway.
	needed *flow.Index[need, struct{}]
	needs  *flow.Index[string, input.Ref]
	// These are what one Reader knows of the backends of all. See backends.go.
	portTLS          *flow.Index[NamedPort, traffic.BackendTLS]
	tlsNeeds         *flow.Index[input.ID, input.Ref]
	hasPortTLS       *flow.Index[input.ID, struct{}]
	sidecarExemption func(Pods) bool
}

// NewOutput returns an empty Output.
func NewOutput(g *flow.Graph) *Output {
	return &Output{
		Gateways:    flow.NewIndex[string, Declaration](g),
		Withhold:    flow.NewIndex[string, struct{}](g),
		Rules:       flow.NewIndex[RulesID, []Rule](g),
		Claims:      flow.NewIndex[ListenerHost, Claim](g),
		Forwards:    flow.NewIndex[ListenerID, Forward](g),
		Problems:    flow.NewIndex[input.Ref, input.Problem](g),
		Advice:      flow.NewIndex[struct{}, string](g),
		PassedOver:  flow.NewIndex[input.ID, PassedOver](g),
		Credentials: flow.NewIndex[string, traffic.Credential](g),
		portTLS:     flow.NewIndex[NamedPort, traffic.BackendTLS](g),
		Listeners:   flow.NewIndex[ListenerID, int](g),
		Forwarding:  flow.NewIndex[ListenerID, int](g),
		TooLarge:    flow.NewIndex[input.Ref, *input.Problem](g),
		graph:       g,
		placed:      flow.NewIndex[RulesID, string](g),
		needed:      flow.NewIndex[need, struct{}](g),
		tlsNeeds:    flow.NewIndex[input.ID, input.Ref](g),
		hasPortTLS:  flow.NewIndex[input.ID, struct{}](g),
		needs:       flow.NewIndex[string, input.Ref](g),
	}
}

// AddStages has each Reader add its stages. On a host that several share, an earlier one's rules go first.
func (o *Output) AddStages(objects *catalog.Objects, all []Reader) {
	for i, read := range all {
		read(&Stages{Objects: objects, Graph: o.graph, out: o, reader: i})
	}
	flow.Each(o.graph, o.listNeed, o.needed)
}

type need struct {
	gateway string
	object  input.Ref
}

// listNeed is the stage that drops repeats, so that one more rule with the same need wakes no gateway's job.
func (o *Output) listNeed(n need) {
	if o.needed.Len(n) > 0 {
		o.needs.Add(n.gateway, n.object)
	}
}

// Needs is what Need was given for a gateway, sorted.
func (o *Output) Needs(gateway string) []input.Ref {
	needs := o.needs.Get(gateway)
	slices.SortFunc(needs, func(x, y input.Ref) int { return cmp.Or(cmp.Compare(x.Kind, y.Kind), x.Compare(y.ID)) })
	return needs
}

// PlacedRules is nil for a rule set that is on no host.
func (o *Output) PlacedRules(id RulesID) []Rule {
	rules := o.Rules.One(id)
	if len(rules) == 0 || !o.placed.Has(id) {
		return nil
	}
	return rules
}

// BuiltIn stands for the Reader of a built-in gateway, and goes before any other. All Readers may use its listeners.
const BuiltIn = -1

// Declaration is a gateway, and the Reader that declared it.
type Declaration struct {
	traffic.Gateway
	Reader int
}

// ListenerID names one listener of one gateway.
type ListenerID struct {
	Gateway string
	Port    uint32
}

// ListenerHost is one host on one listener. The host has no port.
type ListenerHost struct {
	ListenerID
	Host string
}

// Forward asks for a rule set on the connections of one SNI name, which is empty on a TCP listener.
type Forward struct {
	SNI   string
	Rules RulesID
}

// PassedOver says why a route object that leads to a Rollout is not served.
type PassedOver struct{ Cause, Fix string }

// NoPort is the HostPort of a Claim for the requests whose Host header has none.
const NoPort = "none"

// Claim asks for a rule set on a host.
type Claim struct {
	Rules RulesID
	// HostPort limits the rules to requests with this port in their Host header. It is empty for any.
	HostPort string
	// Inherited is that of its Tier.
	Inherited bool
	// Reader, Tier and Position say where it stands among the host's claims. Position counts across the tiers.
	Reader, Tier, Position int
}

// CompareHostPorts orders the claims for one port before those for any.
func CompareHostPorts(x, y Claim) int {
	switch {
	case x.HostPort == y.HostPort:
		return 0
	case x.HostPort == "":
		return 1
	case y.HostPort == "":
		return -1
	}
	return cmp.Compare(x.HostPort, y.HostPort)
}
