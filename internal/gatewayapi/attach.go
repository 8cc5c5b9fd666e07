package gatewayapi

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// readRoute attaches a route to its parents. One with no parent that is served is none of our business.
func (r *reading) readRoute(doc *rollout.Document) {
	var parents routeStatus
	if len(r.gateways) > 0 {
		parents = r.attachToParents(r.routes.get(doc, decodeRoute))
	}
	// A route that has left our Gateways still has entries to remove.
	if len(parents) > 0 || bytes.Contains(doc.Status, []byte(`"`+ControllerName+`"`)) {
		r.statuses = append(r.statuses, status{doc, parents})
	}
}

func (r *reading) attachToParents(route *route) (parents routeStatus) {
	var out *resolved
	counted := map[*listener]bool{}
	for i, ref := range route.parents {
		g := r.gateways[target(route.doc, ref.Namespace, ref.Name)]
		if g == nil || or(ref.Group, gw.GroupName) != gw.GroupName || or(ref.Kind, "Gateway") != "Gateway" {
			continue
		}
		if out == nil {
			out = r.resolve(route)
		}
		detached := r.attach(out, fmt.Sprintf("spec.parentRefs[%d]", i), ref, g, counted)
		if detached != nil {
			r.report(RouteNotAttached, rollout.Error, route.doc, detached)
		}
		if g.ours {
			parents = append(parents, parentStatus(out, ref, detached))
		}
	}
	return parents
}

// attach adds the route to each listener that ref selects and that takes it. If none does, it says
// why not, for the listener that came nearest.
func (r *reading) attach(route *resolved, field string, ref gw.ParentReference, g *gateway, attached map[*listener]bool) *fault {
	var notAllowed, noHost, taken *fault
	accepted := false
	for _, l := range g.listeners {
		if or(ref.SectionName, l.Name) != l.Name || or(ref.Port, l.Port) != l.Port {
			continue
		}
		if attached[l] {
			accepted = true
			continue
		}
		hosts := intersect(l.host, route.hosts)
		rival := slices.IndexFunc(hosts, func(host string) bool {
			return len(l.routes[host]) > 0 && l.routes[host][0].doc.Kind != route.doc.Kind
		})
		switch {
		case !r.admits(l, route.doc.Ref):
			notAllowed = because(gw.RouteReasonNotAllowedByListeners, faultf(field, "see the listener's protocol and allowedRoutes",
				"listener %s of Gateway %s takes no %s from namespace %s", l.Name, g.doc.ID, route.doc.Kind, route.doc.Namespace))
		case len(hosts) == 0:
			noHost = because(gw.RouteReasonNoMatchingListenerHostname, faultf(field, "change the route's hostnames or the listener's",
				"no hostname of the route fits %q, that of listener %s of Gateway %s", l.host, l.Name, g.doc.ID))
		case rival >= 0:
			taken = because(gw.RouteReasonNotAllowedByListeners, faultf(field, "give gRPC a hostname of its own, or describe both in HTTPRoutes",
				"the older %s has the host %q, which an HTTPRoute and a GRPCRoute cannot share", l.routes[hosts[rival]][0].doc.Ref, hosts[rival]))
		default:
			for _, host := range hosts {
				l.routes[host] = append(l.routes[host], route)
			}
			l.attached++
			attached[l], accepted = true, true
		}
	}
	if accepted {
		if taken != nil {
			r.report(RouteNotAttached, rollout.Error, route.doc, taken)
		}
		return nil
	}
	return cmp.Or(taken, noHost, notAllowed, because(gw.RouteReasonNoMatchingParent,
		faultf(field, "correct sectionName or port", "Gateway %s has no such listener", g.doc.ID)))
}
