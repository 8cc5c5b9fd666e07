// Package istio reads VirtualServices, DestinationRules and Istio's Gateways as base routes. It writes none of them.
//
// What cannot be honoured fails closed: the rule answers 500 on the part of its match that is
// understood, and a Problem names the field. Objects that reach none of our gateways belong to the
// mesh, so they raise no error.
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
	// faults holds the Problems of each object that is in use.
	faults map[rollout.Ref]*faults
	// first, routes and last are the three parts of the result. Istio puts catch-all rules after
	// the rules of every VirtualService on the host.
	first, routes, last []rollout.BaseRoute
	guarded             map[hostKey]bool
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
			guarded: map[hostKey]bool{},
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

		out.Routes = slices.Concat(r.first, r.routes, r.last)
		out.Problems = slices.Concat(out.Problems, problemsOf(r, all), problemsOf(r, services), problemsOf(r, rules), r.checkRollouts(virtualServices, destinationRules))
		return out
	}
}

// use marks an object as in use, and returns its Problems so far.
func (r *reading) use(decoding *faults) *faults {
	if r.faults[decoding.object] == nil {
		r.faults[decoding.object] = decoding.fork()
	}
	return r.faults[decoding.object]
}
