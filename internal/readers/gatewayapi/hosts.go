package gatewayapi

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

func checkHost(field, host string) *fault {
	if len(validation.IsDNS1123Subdomain(strings.TrimPrefix(host, "*."))) > 0 {
		return faultf(field, "write it as in shop.example.com or *.example.com, with no port", "%q is not a hostname", host)
	}
	return nil
}

// covers reports whether every request for host is also one for pattern. Both may be wildcards.
func covers(pattern, host string) bool {
	suffix, wild := strings.CutPrefix(pattern, "*")
	return pattern == host || wild && strings.HasSuffix(host, suffix)
}

// intersect narrows a route's hosts to what a listener's host allows.
func intersect(listener string, hosts []string) (common []string) {
	for _, host := range hosts {
		if covers(listener, host) {
			common = append(common, host)
		} else if covers(host, listener) {
			common = append(common, listener)
		}
	}
	slices.Sort(common)
	return slices.Compact(common)
}

// hostKey is a host on a listener.
type hostKey struct {
	listenerKey
	host string
}

// serve adds the gateway, with one Listener for each port.
func (r *reader) serve(g *gateway) {
	g.ports = map[gw.PortNumber]map[string]*listener{}
	for _, l := range g.listeners {
		if l.served() {
			g.ports[l.Port] = map[string]*listener{}
		}
	}
	for _, l := range g.listeners {
		// One that is not served still keeps its hosts from a wider listener.
		if byHost := g.ports[l.Port]; byHost != nil && l.http() && (l.Hostname == nil || checkHost(l.field, l.host) == nil) {
			byHost[l.host] = l
		}
	}
	out := rollout.Gateway{Name: g.ID.String(), Withheld: g.refused != nil, Source: g.Ref, Needs: slices.Concat(routeNeeds, g.needs)}
	for _, port := range slices.Sorted(maps.Keys(g.ports)) {
		bound := rollout.Listener{Address: r.BindAddress, Port: uint32(port) + r.PortOffset}
		for _, name := range slices.Sorted(maps.Keys(g.ports[port])) {
			l := g.ports[port][name]
			if l.secure() && l.served() {
				bound.TLS = append(bound.TLS, rollout.TLSServer{Name: name, Secrets: l.secrets})
			}
			r.hosts.Add(hostKey{l.key, l.host}, struct{}{})
			notFound := rollout.BaseRoute{Source: g.Ref, Field: l.field, Policy: rollout.Policy{Respond: &rollout.Response{Status: http.StatusNotFound}}}
			r.AddRules(g.notFound(l), []rollout.Rule{{BaseRoute: notFound}})
		}
		out.Listeners = append(out.Listeners, bound)
	}
	r.AddGateway(out)
}

func (g *gateway) notFound(l *listener) rollout.RulesID {
	return rollout.RulesID{Source: g.Ref, Variant: l.field}
}

// owner gives the most specific listener of a port that fits a host, or nil.
func (g *gateway) owner(port gw.PortNumber, host string) *listener {
	for pattern := range rollout.Widening(host) {
		if l := g.ports[port][pattern]; l != nil {
			return l
		}
	}
	return nil
}

// serveHost is the stage that places a host's routes: its own, and then those of each wildcard that
// covers it, since a request tries one host's routes only.
func (r *reader) serveHost(at hostKey) {
	if r.hosts.Len(at) == 0 {
		return
	}
	g := r.gateways.One(at.gateway)
	if g == nil || at.index >= len(g.listeners) {
		return
	}
	l := g.listeners[at.index]
	if g.owner(l.Port, at.host) != l {
		return
	}
	var tiers []rollout.Tier
	if l.served() {
		tiers = r.tiers(at)
	}
	if len(tiers) == 0 && at.host != "*" {
		tiers = []rollout.Tier{{Rules: []rollout.RulesID{g.notFound(l)}}}
	}
	r.Place(g.ID.String(), uint32(l.Port)+r.PortOffset, at.host, tiers...)
}

// tiers has the oldest route first in each, which breaks the ties between matches.
func (r *reader) tiers(at hostKey) (tiers []rollout.Tier) {
	seen := map[rollout.Ref]bool{}
	for pattern := range rollout.Widening(at.host) {
		var routes []attachment
		for _, kind := range routeKinds {
			routes = append(routes, r.attached.Get(kindAt{hostKey{at.listenerKey, pattern}, kind})...)
		}
		routes = slices.DeleteFunc(routes, func(a attachment) bool { return seen[a.Ref] || a.empty })
		slices.SortFunc(routes, func(a, b attachment) int { return a.compare(b.age) })
		var tier []rollout.RulesID
		for _, a := range routes {
			seen[a.Ref] = true
			tier = append(tier, rollout.RulesID{Source: a.Ref, Variant: a.variant})
		}
		if len(tier) > 0 {
			tiers = append(tiers, rollout.Tier{Rules: tier, Inherited: pattern != at.host})
		}
		if slices.ContainsFunc(routes, func(a attachment) bool { return a.catchesAll }) {
			break
		}
	}
	return tiers
}

// rulesOn gives one rule for each match.
func (route *resolved) rulesOn(l *listener) (rules []rollout.Rule) {
	for _, a := range route.actions {
		for _, m := range a.matches {
			// A refused rule keeps its backends, so that its Problem holds the Rollout behind them.
			rule := rollout.Rule{Rank: m.rank}
			rule.BaseRoute = rollout.BaseRoute{Source: route.Ref, Field: a.field, Name: a.name, Match: m.Match, Backends: a.backends}
			if a.status != 0 {
				rule.Policy.Respond = &rollout.Response{Status: a.status}
			} else {
				rule.Policy = a.policyFor(m)
				rule.Mirrors = a.mirrors
			}
			if rule.Policy.Redirect != nil {
				rule.Policy.Redirect, rule.OnOwnHost = redirectFrom(l, *rule.Policy.Redirect)
			}
			rules = append(rules, rule)
		}
	}
	return rules
}
