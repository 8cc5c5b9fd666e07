// Package istio reads VirtualServices, DestinationRules and Istio's Gateways as base routes. It writes none of them.
//
// What cannot be honoured fails closed: the rule answers 500 on the part of its match that is
// understood, and a Problem names the field. What is in effect at none of our gateways, be it an object,
// a rule or a setting, belongs to the mesh and raises no error.
//
// A place is a host, on a port of a gateway, where a VirtualService is served.
package istio

import (
	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// rootNamespace holds the objects that apply to the whole mesh.
const rootNamespace = "istio-system"

// Options say which gateways Istio's objects can attach to.
type Options struct {
	Workloads []Workload
	// Mesh is the built-in gateway that serves VirtualServices for mesh, or zero.
	Mesh        rollout.Gateway
	BindAddress string
	PortOffset  uint32
	// IgnorePolicies serves a gateway even though an AuthorizationPolicy or RequestAuthentication applies to it.
	IgnorePolicies bool
}

type (
	gatewayDoc        = decoded[*networking.Gateway]
	virtualServiceDoc = decoded[*networking.VirtualService]
	destinationDoc    = decoded[*networking.DestinationRule]
)

// reader holds what lies between the stages.
type reader struct {
	Options
	*rollout.Stages

	gateways         *flow.Index[struct{}, *gatewayDoc]
	virtualServices  *flow.Index[rollout.ID, *virtualServiceDoc]
	destinationRules *flow.Index[rollout.ID, *destinationDoc]
	// rulesByHost has each rule under its own namespace, and under none.
	rulesByHost *flow.Index[inNamespace, *destinationDoc]
	subsets     subsetNames

	// servers are those of our gateways, by the Gateway that declares them and by where they listen.
	servers   *flow.Index[rollout.ID, *server]
	serversAt *flow.Index[hostKey, *server]
	wishes    *flow.Index[hostKey, wish]

	// leftOut holds why a VirtualService that is ours to serve is past a limit.
	leftOut *flow.Index[rollout.ID, *rollout.Problem]
	// inUse holds the Problems of an object's parts that are in use, and undecoded those of its decoding.
	inUse, undecoded *flow.Index[rollout.Ref, rollout.Problem]
}

type inNamespace struct{ namespace, name string }

// NewReader returns the reader of Istio's objects. It also holds other readers' gateways and backends to Istio's policies.
func NewReader(options Options) rollout.StagedReader {
	return func(s *rollout.Stages) {
		g := s.Graph
		r := &reader{
			Options: options, Stages: s,
			gateways:         flow.NewIndex[struct{}, *gatewayDoc](g),
			virtualServices:  flow.NewIndex[rollout.ID, *virtualServiceDoc](g),
			destinationRules: flow.NewIndex[rollout.ID, *destinationDoc](g),
			rulesByHost:      flow.NewIndex[inNamespace, *destinationDoc](g),
			subsets:          newSubsetNames(g),
			servers:          flow.NewIndex[rollout.ID, *server](g),
			serversAt:        flow.NewIndex[hostKey, *server](g),
			wishes:           flow.NewIndex[hostKey, wish](g),
			leftOut:          flow.NewIndex[rollout.ID, *rollout.Problem](g),
			inUse:            flow.NewIndex[rollout.Ref, rollout.Problem](g),
			undecoded:        flow.NewIndex[rollout.Ref, rollout.Problem](g),
		}
		flow.Each(g, r.decodeGateway, s.Changes(rollout.KindIstioGateway))
		flow.Each(g, r.decodeDestinationRule, s.Changes(rollout.KindDestinationRule))
		flow.Each(g, r.decodeVirtualService, s.Changes(rollout.KindVirtualService))
		flow.Once(g, r.readGateways)
		flow.Each(g, r.readVirtualService, r.virtualServices)
		flow.Each(g, r.serveHost, r.wishes)
		flow.Each(g, r.checkRollout, s.Changes(rollout.KindRollout))
		flow.Each(g, r.reportOn, r.inUse, r.undecoded)
		addPolicyStages(s, options)
		addPeerStages(s)
	}
}

func (r *reader) decodeGateway(id rollout.ID) {
	if doc := decode[*networking.Gateway](r, rollout.Ref{Kind: rollout.KindIstioGateway, ID: id}, limitGateway); doc != nil {
		r.gateways.Add(struct{}{}, doc)
	}
}

func (r *reader) decodeDestinationRule(id rollout.ID) {
	rule := decode[*networking.DestinationRule](r, rollout.Ref{Kind: rollout.KindDestinationRule, ID: id}, nil)
	if rule == nil {
		return
	}
	r.destinationRules.Add(id, rule)
	r.rulesByHost.Add(inNamespace{id.Namespace, ruleHost(rule)}, rule)
	r.rulesByHost.Add(inNamespace{name: ruleHost(rule)}, rule)
	r.subsets.addRule(rule)
}

func (r *reader) decodeVirtualService(id rollout.ID) {
	if vs := decode[*networking.VirtualService](r, rollout.Ref{Kind: rollout.KindVirtualService, ID: id}, limitVirtualService); vs != nil {
		r.virtualServices.Add(id, vs)
		r.subsets.addDestinations(vs)
	}
}

// use reports Problems of parts that are in use.
func (r *reader) use(problems ...rollout.Problem) {
	for _, p := range problems {
		r.inUse.Add(p.Object, p)
	}
}

// reportOn is the stage that gives the Problems of an object's parts in use, and the advisory ones of the rest.
func (r *reader) reportOn(object rollout.Ref) {
	type finding struct {
		code  rollout.Code
		field string
	}
	reported := map[finding]bool{}
	for _, p := range r.inUse.Get(object) {
		reported[finding{p.Code, p.Field}] = true
		r.Report(p)
	}
	for _, p := range advisory(r.undecoded.Get(object)) {
		if !reported[finding{p.Code, p.Field}] {
			r.Report(p)
		}
	}
}
