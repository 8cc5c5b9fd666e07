package gatewayapi

import (
	"fmt"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// hostKey is a host on a listener.
type hostKey struct {
	listenerKey
	host string
}

// checkHost checks a hostname as written. The Gateway API has no bare "*": there, no hostname means any.
func checkHost(field, host string) *fault {
	if host != hostname.Any && hostname.Valid(host) {
		return nil
	}
	const fix = "write it as in shop.example.com or *.example.com, with no port"
	return newFault(field, fmt.Sprintf("%q is not a hostname", host), fix)
}

// commonHosts narrows a route's hosts to what a listener's host allows.
func commonHosts(listenerHost string, routeHosts []string) (common []string) {
	for _, routeHost := range routeHosts {
		if host, overlap := readers.IntersectHosts(listenerHost, routeHost); overlap {
			common = append(common, host)
		}
	}
	slices.Sort(common)
	return slices.Compact(common)
}

// serveHost is the stage that places the routes of one host of one listener.
func (r *reader) serveHost(at hostKey) {
	if r.hosts.Len(at) == 0 {
		return
	}
	g, o := r.findOwner(at.owner)
	if g == nil || at.index >= len(o.listeners) {
		return
	}
	l := o.listeners[at.index]
	// The spec gives a request to the most specific listener alone, whatever routes the others have.
	if taker := r.listenerFor(g.ID, l.Port, at.host); taker != l.key {
		if l.isServed() && taker.owner.Kind == input.KindListenerSet && taker.owner != at.owner {
			r.warnOfTakenHost(at, taker)
		}
		return
	}
	if l.forwards() {
		r.forwardHost(g, l, at)
		if at.host != l.host {
			return // The listener's own host covers it, on a port that has HTTPS too.
		}
	}
	var tiers []readers.Tier
	if l.isServed() {
		tiers = r.tiersOn(at)
	}
	// A host with no route must still be placed, or its requests would go to a wider listener's routes.
	if len(tiers) == 0 && at.host != hostname.Any {
		tiers = []readers.Tier{{Rules: []readers.RulesID{l.notFoundRules()}}}
	}
	r.Place(g.ID.String(), uint32(l.Port)+r.PortOffset, at.host, tiers...)
}

// listenerFor gives the most specific listener of a port that fits a host. It is zero if there is none.
func (r *reader) listenerFor(gateway input.ID, port gw.PortNumber, host string) listenerKey {
	for pattern := range hostname.Widening(host) {
		if key := r.listenersByHost.One(portHost{gateway, port, pattern}); key != (listenerKey{}) {
			return key
		}
	}
	return listenerKey{}
}

// warnOfTakenHost tells the routes that lose a host to a ListenerSet. It may be another team's, so they could not know.
func (r *reader) warnOfTakenHost(at hostKey, taker listenerKey) {
	cause := fmt.Sprintf("%s has a more specific listener for %q, which takes all of that host's requests",
		taker.owner, at.host)
	f := newFault("spec.parentRefs", cause, "attach the route to that set, or have the host removed from it")
	for _, kind := range routeKinds {
		alsoOnTaker := map[input.Ref]bool{}
		for _, a := range r.attached.Get(hostAndKind{hostKey{taker, at.host}, kind}) {
			alsoOnTaker[a.Ref] = true
		}
		for _, a := range r.attached.Get(hostAndKind{at, kind}) {
			if !alsoOnTaker[a.Ref] {
				r.warn(RouteNotAttached, a.Ref, f)
			}
		}
	}
}

// tiersOn gives a host's own routes, and then those of each wildcard that covers it, as Envoy tries the routes
// of only one virtual host.
func (r *reader) tiersOn(at hostKey) (tiers []readers.Tier) {
	placed := map[input.Ref]bool{}
	for pattern := range hostname.Widening(at.host) {
		var routes []attachment
		for _, kind := range httpKinds {
			routes = append(routes, r.attached.Get(hostAndKind{hostKey{at.listenerKey, pattern}, kind})...)
		}
		routes = slices.DeleteFunc(routes, func(a attachment) bool { return placed[a.Ref] })
		for _, a := range routes {
			placed[a.Ref] = true
		}
		if rules := rulesOfTier(routes); len(rules) > 0 {
			tiers = append(tiers, readers.Tier{Rules: rules, Inherited: pattern != at.host})
		}
		// No request gets past a catch-all.
		if slices.ContainsFunc(routes, func(a attachment) bool { return a.hasCatchAll }) {
			break
		}
	}
	return tiers
}

// rulesOfTier sorts the routes of one tier, and lists their rules. The oldest is first, which breaks the ties
// between matches.
func rulesOfTier(routes []attachment) (rules []readers.RulesID) {
	slices.SortFunc(routes, oldestFirst)
	for _, a := range routes {
		if !a.hasNoRules {
			rules = append(rules, readers.RulesID{Source: a.Ref, Variant: a.variant})
		}
	}
	return rules
}
