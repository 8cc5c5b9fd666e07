package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// A TCPRoute or a TLSRoute is read and attached as an HTTPRoute with nothing but backends would be.
// This file has what differs.

func (r *route) forwards() bool { return slices.Contains(forwardedKinds, r.Kind) }

func decodeForwardedRule(field string, data []byte) *rule {
	// A TLSRoute's rule has the same fields.
	spec, faults := decode[gw.TCPRouteRule](field, data)
	asHTTP := gw.HTTPRouteRule{Name: spec.Name}
	for _, ref := range spec.BackendRefs {
		asHTTP.BackendRefs = append(asHTTP.BackendRefs, gw.HTTPBackendRef{BackendRef: ref})
	}
	r := &rule{field: field, faults: faults, matches: make([]match, 1)}
	r.readActions(asHTTP)
	return r
}

// checkForwarded refuses a route that would take other connections than its owner thinks.
func (r *route) checkForwarded(spec routeSpec) {
	if r.Kind == input.KindTCPRoute && len(spec.Hostnames) > 0 {
		f := newFault("spec.hostnames", "a TCP connection has no hostname", "remove it, or write a TLSRoute")
		r.faults = append(r.faults, f)
	}
	// Only the alpha versions of the CRDs let this through, and they do not say what it means.
	if len(spec.Rules) > 1 {
		const cause = "a connection has nothing by which to choose among several rules"
		r.faults = append(r.faults, newFault("spec.rules", cause, "list all the backends in one rule"))
	}
}

var notOnMesh = newFault("",
	"its parent is a Service, and the mesh gateway serves only HTTP and gRPC", "attach it to a Gateway")

// precision is that of the route's narrowest hostname that covers a host.
func (r *route) precision(host string) (highest int) {
	for _, own := range r.hosts {
		if hostname.Covers(own, host) {
			highest = max(highest, hostname.Precision(own))
		}
	}
	return highest
}

// forwardHost is serveHost for a TCP or TLS listener, where one route takes all connections: that with the
// narrowest hostname, and then the oldest. The others are still Accepted, as the conformance suite asks.
func (r *reader) forwardHost(g *gateway, l *listener, at hostKey) {
	routes := r.attached.Get(hostAndKind{at, kindsByProtocol[l.Protocol][0]})
	routes = slices.DeleteFunc(routes, func(a attachment) bool { return a.hasNoRules })
	if len(routes) == 0 || !l.isServed() {
		return
	}
	slices.SortFunc(routes, func(a, b attachment) int {
		return cmp.Or(cmp.Compare(b.precision, a.precision), oldestFirst(a, b))
	})
	first := routes[0]
	sni := ""
	what := fmt.Sprintf("every connection of listener %s of %s", l.Name, l.key.owner)
	if l.isTLS() {
		sni = at.host
		what += fmt.Sprintf(" for %q", sni)
	}
	listener := readers.ListenerID{Gateway: g.ID.String(), Port: uint32(l.Port) + r.PortOffset}
	r.Forward(listener, sni, readers.RulesID{Source: first.Ref, Variant: first.variant})

	taken := newFault("spec.parentRefs", fmt.Sprintf("%s takes %s", first.Ref, what),
		"give each route a listener or a hostname of its own, or delete one")
	for _, other := range routes[1:] {
		r.warn(RouteNotAttached, other.Ref, taken)
		if route := r.routes.One(other.Ref); route != nil {
			r.passOver(route, taken)
		}
	}
}
