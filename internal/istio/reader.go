// Package istio reads VirtualServices, DestinationRules and Istio's Gateways as base routes. It writes none of them.
//
// What cannot be honoured fails closed: the rule answers 500 on the part of its match that is
// understood, and a Problem names the field. What is in effect at none of our gateways, be it an object,
// a rule or a setting, belongs to the mesh and raises no error.
//
// A place is a host, on a port of a gateway, where a VirtualService is served.
package istio

import (
	"slices"

	networking "istio.io/api/networking/v1alpha3"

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

// reading is one run of the Reader.
type reading struct {
	Options
	*rollout.Objects

	// servers are those of our gateways, by the Gateway that declares them and by where they listen.
	servers     map[rollout.ID][]*server
	serversAt   map[listenerKey][]*server
	rulesByHost map[string][]*destinationDoc
	// faults holds, for each object, the Problems of the parts that are in use.
	faults map[rollout.Ref]*faults

	// refusals and redirects are the servers' own answers, which precede the routes.
	refusals, redirects []rollout.BaseRoute
	guarded, redirected map[hostKey]bool
	routes              []rankedRoute
}

// NewReader returns the Reader of Istio's objects.
func NewReader(options Options) rollout.Reader {
	gateways := cache[*networking.Gateway]{}
	virtualServices := cache[*networking.VirtualService]{}
	destinationRules := cache[*networking.DestinationRule]{}

	return func(objects *rollout.Objects) rollout.Reading {
		r := &reading{
			Options: options, Objects: objects,
			servers: map[rollout.ID][]*server{}, serversAt: map[listenerKey][]*server{},
			rulesByHost: map[string][]*destinationDoc{}, faults: map[rollout.Ref]*faults{},
			guarded: map[hostKey]bool{}, redirected: map[hostKey]bool{},
		}
		var out rollout.Reading
		all := gateways.update(objects.Documents[rollout.KindIstioGateway])
		for _, workload := range options.Workloads {
			if gateway, ok := r.gateway(workload, all); ok {
				out.Problems = append(out.Problems, withhold(&gateway, objects, options.IgnorePolicies, workload.targetOf)...)
				out.Gateways = append(out.Gateways, gateway)
			}
		}
		rules := destinationRules.update(objects.Documents[rollout.KindDestinationRule])
		for _, rule := range rules {
			host := ruleHost(rule)
			r.rulesByHost[host] = append(r.rulesByHost[host], rule)
		}
		services := virtualServices.update(objects.Documents[rollout.KindVirtualService])
		for _, vs := range services {
			r.virtualService(vs)
		}

		out.Routes = slices.Concat(r.refusals, r.redirects, inOrder(r.routes))
		out.Problems = slices.Concat(out.Problems, problemsOf(r, all), problemsOf(r, services), problemsOf(r, rules), r.checkRollouts(virtualServices, destinationRules))
		peers := newPeerCheck(objects)
		peers.checkRoutes(out.Routes)
		peers.checkConfigs()
		out.Problems = append(out.Problems, peers.problems...)
		return out
	}
}

// report returns where the Problems of an object's parts in use go.
func (r *reading) report(object rollout.Ref) *faults {
	if r.faults[object] == nil {
		r.faults[object] = &faults{object: object}
	}
	return r.faults[object]
}
