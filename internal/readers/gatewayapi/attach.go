package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// kindAt is the routes of one kind on a host.
type kindAt struct {
	hostKey
	kind rollout.Kind
}

// attachment is as much of a route as its hosts need. Most edits leave it as it is.
type attachment struct {
	age
	variant           string
	catchesAll, empty bool
}

// attaching is one pass over a route's parents.
type attaching struct {
	*reader
	route    *resolved
	done     map[*listener]bool
	variants map[string]bool
}

// attachRoute is the stage that attaches a route to its parents. One with no parent that is served is none of our business.
func (r *reader) attachRoute(ref rollout.Ref) {
	route := r.routes.One(ref)
	if route == nil {
		return
	}
	a := &attaching{reader: r, done: map[*listener]bool{}, variants: map[string]bool{}}
	var parents routeStatus
	for i, parent := range route.parents {
		g := r.gateways.One(target(ref, parent.Namespace, parent.Name))
		if g == nil || or(parent.Group, gw.GroupName) != gw.GroupName || or(parent.Kind, "Gateway") != "Gateway" {
			continue
		}
		if a.route == nil {
			a.route = r.resolve(route)
		}
		detached := a.attach(fmt.Sprintf("spec.parentRefs[%d]", i), parent, g)
		if detached != nil {
			r.report(RouteNotAttached, rollout.Error, ref, detached)
		}
		if g.ours {
			parents = append(parents, parentStatus(a.route, parent, detached))
		}
	}
	if len(parents) > 0 {
		r.parents.Add(ref, parents)
	}
}

// attach adds the route to each listener that ref selects and that takes it. If none does, it says
// why not, for the listener that came nearest.
func (a *attaching) attach(field string, ref gw.ParentReference, g *gateway) *fault {
	var notAllowed, noHost, taken *fault
	route, accepted := a.route, false
	for _, l := range g.listeners {
		if or(ref.SectionName, l.Name) != l.Name || or(ref.Port, l.Port) != l.Port {
			continue
		}
		if a.done[l] {
			accepted = true
			continue
		}
		hosts := intersect(l.host, route.hosts)
		rival, host := a.rival(l, hosts)
		switch {
		case !a.admits(l, route.Ref):
			notAllowed = because(gw.RouteReasonNotAllowedByListeners, faultf(field, "see the listener's protocol and allowedRoutes",
				"listener %s of Gateway %s takes no %s from namespace %s", l.Name, g.ID, route.Kind, route.Namespace))
		case len(hosts) == 0:
			noHost = because(gw.RouteReasonNoMatchingListenerHostname, faultf(field, "change the route's hostnames or the listener's",
				"no hostname of the route fits %q, that of listener %s of Gateway %s", l.host, l.Name, g.ID))
		case host != "":
			taken = because(gw.RouteReasonNotAllowedByListeners, faultf(field, "give gRPC a hostname of its own, or describe both in HTTPRoutes",
				"the older %s has the host %q, which an HTTPRoute and a GRPCRoute cannot share", rival, host))
		default:
			a.add(l, hosts)
			accepted = true
		}
	}
	if accepted {
		if taken != nil {
			a.report(RouteNotAttached, rollout.Error, route.Ref, taken)
		}
		return nil
	}
	return cmp.Or(taken, noHost, notAllowed, because(gw.RouteReasonNoMatchingParent,
		faultf(field, "correct sectionName or port", "Gateway %s has no such listener", g.ID)))
}

// rival finds an older route of the other kind on one of the hosts. As only older routes count, no route depends on itself.
func (a *attaching) rival(l *listener, hosts []string) (rollout.Ref, string) {
	other := rollout.KindGRPCRoute
	if a.route.Kind == other {
		other = rollout.KindHTTPRoute
	}
	for _, host := range hosts {
		routes := a.attached.Get(kindAt{hostKey{l.key, host}, other})
		if len(routes) == 0 {
			continue
		}
		oldest := slices.MinFunc(routes, func(x, y attachment) int { return x.compare(y.age) })
		if oldest.compare(a.route.age) < 0 {
			return oldest.Ref, host
		}
	}
	return rollout.Ref{}, ""
}

func (a *attaching) add(l *listener, hosts []string) {
	route := a.route
	with := attachment{age: route.age, empty: len(route.actions) == 0}
	for _, action := range route.actions {
		with.catchesAll = with.catchesAll || slices.ContainsFunc(action.matches, match.catchesAll)
		// Only a redirect depends on the listener.
		if action.policy.Redirect != nil {
			with.variant = fmt.Sprint(l.Protocol, " ", l.Port)
		}
	}
	if !a.variants[with.variant] {
		a.variants[with.variant] = true
		a.AddRules(rollout.RulesID{Source: route.Ref, Variant: with.variant}, route.rulesOn(l))
	}
	for _, host := range hosts {
		at := hostKey{l.key, host}
		a.hosts.Add(at, struct{}{})
		a.attached.Add(kindAt{at, route.Kind}, with)
	}
	a.attachedTo.Add(l.key, struct{}{})
	a.done[l] = true
}
