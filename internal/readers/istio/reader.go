package istio

import (
	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Options say which gateways Istio's objects can attach to.
type Options struct {
	Workloads   []Workload
	BindAddress string
	PortOffset  uint32
	// IgnorePolicies serves a gateway even though an AuthorizationPolicy or RequestAuthentication applies to it.
	IgnorePolicies bool
}

type (
	gatewayDoc         = decoded[*networking.Gateway]
	virtualServiceDoc  = decoded[*networking.VirtualService]
	destinationRuleDoc = decoded[*networking.DestinationRule]
)

// reader holds the indexes through which each stage hands its results to later ones.
type reader struct {
	Options
	*readers.Stages

	// gateways are all under one key, as one job reads them all.
	gateways         *flow.Index[struct{}, *gatewayDoc]
	virtualServices  *flow.Index[input.ID, *virtualServiceDoc]
	destinationRules *flow.Index[input.ID, *destinationRuleDoc]
	// rulesByHost has each DestinationRule twice: under its own namespace, and under the empty one.
	rulesByHost *flow.Index[inNamespace, *destinationRuleDoc]
	subsets     subsetNames

	// These two hold the server hosts of our gateways, by the Gateway that declares them and by where they listen.
	serversByGateway *flow.Index[input.ID, *serverHost]
	serversByHost    *flow.Index[hostKey, *serverHost]
	attached         *flow.Index[hostKey, attachment]
	// forwarded holds the bids for each SNI name, and under the empty host those for a TCP port.
	forwarded *flow.Index[hostKey, bid]

	// pastLimit holds the Problem of each VirtualService that we would serve, were it not too large.
	pastLimit *flow.Index[input.ID, *input.Problem]
	// decodeProblems are all that decoding found. problemsInUse are those of the parts that our gateways use.
	decodeProblems *flow.Index[input.Ref, input.Problem]
	problemsInUse  *flow.Index[input.Ref, input.Problem]
}

// inNamespace is the key of a host or a subset.
type inNamespace struct{ namespace, name string }

// NewReader returns the reader of Istio's objects. It also checks other readers' gateways and backends against
// Istio's security policies.
func NewReader(options Options) readers.Reader {
	return func(s *readers.Stages) {
		g := s.Graph
		r := &reader{
			Options:          options,
			Stages:           s,
			gateways:         flow.NewIndex[struct{}, *gatewayDoc](g),
			virtualServices:  flow.NewIndex[input.ID, *virtualServiceDoc](g),
			destinationRules: flow.NewIndex[input.ID, *destinationRuleDoc](g),
			rulesByHost:      flow.NewIndex[inNamespace, *destinationRuleDoc](g),
			subsets:          newSubsetNames(g),
			serversByGateway: flow.NewIndex[input.ID, *serverHost](g),
			serversByHost:    flow.NewIndex[hostKey, *serverHost](g),
			attached:         flow.NewIndex[hostKey, attachment](g),
			forwarded:        flow.NewIndex[hostKey, bid](g),
			pastLimit:        flow.NewIndex[input.ID, *input.Problem](g),
			decodeProblems:   flow.NewIndex[input.Ref, input.Problem](g),
			problemsInUse:    flow.NewIndex[input.Ref, input.Problem](g),
		}
		s.EachDocument(input.KindIstioGateway, r.decodeGateway)
		s.EachDocument(input.KindDestinationRule, r.decodeDestinationRule)
		s.EachDocument(input.KindVirtualService, r.decodeVirtualService)
		flow.Once(g, r.readGateways)
		flow.Each(g, r.readVirtualService, r.virtualServices)
		flow.Each(g, r.serveHost, r.attached)
		flow.Each(g, r.forwardName, r.forwarded)
		flow.Each(g, r.checkRollout, s.Changes(input.KindRollout))
		flow.Each(g, r.checkTLSTargets, r.destinationRules)
		flow.Each(g, r.reportProblems, r.problemsInUse, r.decodeProblems)
		addAuthorizationStages(s, options)
		addPeerStages(r)
	}
}

func (r *reader) decodeGateway(doc *input.Document) {
	r.gateways.Add(struct{}{}, decode[*networking.Gateway](r, doc, limitGateway))
}

func (r *reader) decodeDestinationRule(doc *input.Document) {
	rule := decode[*networking.DestinationRule](r, doc, nil)
	host := ruleHost(rule)
	r.destinationRules.Add(doc.ID, rule)
	r.rulesByHost.Add(inNamespace{doc.Namespace, host}, rule)
	r.rulesByHost.Add(inNamespace{name: host}, rule)
	r.subsets.addRule(rule)
}

func (r *reader) decodeVirtualService(doc *input.Document) {
	limit := limitVirtualService
	if len(config.PolicyFields(&doc.Meta)) > 0 {
		limit = limitProtectedVirtualService
	}
	vs := decode[*networking.VirtualService](r, doc, withForwardLimit(limit))
	vs.tcp = tcpRules(vs)
	vs.tls = tlsRules(vs)
	vs.policies = readPolicyChoice(&doc.Meta, vs.spec.Http)
	r.virtualServices.Add(doc.ID, vs)
	r.subsets.addDestinations(vs)
}
