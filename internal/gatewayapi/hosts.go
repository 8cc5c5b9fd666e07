package gatewayapi

import (
	"iter"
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

// widening yields host and then every pattern that covers it, down to "*".
func widening(host string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(host) && host != "*" {
			_, parent, _ := strings.Cut(strings.TrimPrefix(host, "*."), ".")
			host = strings.TrimSuffix("*."+parent, ".")
		}
	}
}

// serve adds the gateway, with one Listener for each port, and its base routes.
func (r *reading) serve(g *gateway) {
	ports := map[gw.PortNumber]map[string]*listener{}
	for _, l := range g.listeners {
		if l.served() {
			ports[l.Port] = map[string]*listener{}
		}
	}
	for _, l := range g.listeners {
		// One that is not served still keeps its hosts from a wider listener.
		if byHost := ports[l.Port]; byHost != nil && l.http() && (l.Hostname == nil || checkHost(l.field, l.host) == nil) {
			byHost[l.host] = l
		}
	}
	out := rollout.Gateway{Name: g.doc.ID.String(), Withheld: g.refused != nil, Source: g.doc.Ref}
	for _, port := range slices.Sorted(maps.Keys(ports)) {
		byHost := ports[port]
		bound := rollout.Listener{Address: r.BindAddress, Port: uint32(port) + r.PortOffset}
		for _, name := range slices.Sorted(maps.Keys(byHost)) {
			l := byHost[name]
			if l.secure() && l.served() {
				bound.TLS = append(bound.TLS, rollout.TLSServer{Name: name, Secrets: l.secrets})
			}
			for _, host := range l.ownHosts(byHost) {
				r.serveHost(g, l, rollout.BaseRoute{Gateway: out.Name, Port: bound.Port, Host: host})
			}
		}
		out.Listeners = append(out.Listeners, bound)
	}
	r.Gateways = append(r.Gateways, out)
}

// ownHosts lists the listener's host and its routes', less those that a more specific listener on the port has.
func (l *listener) ownHosts(byHost map[string]*listener) []string {
	hosts := append(slices.Collect(maps.Keys(l.routes)), l.host)
	slices.Sort(hosts)
	return slices.DeleteFunc(slices.Compact(hosts), func(host string) bool {
		for pattern := range widening(host) {
			if owner := byHost[pattern]; owner != nil {
				return owner != l
			}
		}
		return true
	})
}

// serveHost adds the base routes of at.Host: its own, and then those of each wildcard that covers it,
// since a request tries one host's routes only.
func (r *reading) serveHost(g *gateway, l *listener, at rollout.BaseRoute) {
	start := len(r.Routes)
	seen := map[*resolved]bool{}
	for pattern := range widening(at.Host) {
		if !l.served() {
			break
		}
		candidates := ranked(l.routes[pattern], seen)
		for _, c := range candidates {
			r.Routes = append(r.Routes, c.baseRoute(l, at))
		}
		if slices.ContainsFunc(candidates, candidate.catchesAll) {
			break
		}
	}
	if len(r.Routes) == start && at.Host != "*" {
		at.Source, at.Field = g.doc.Ref, l.field
		at.Policy.Respond = &rollout.Response{Status: http.StatusNotFound}
		r.Routes = append(r.Routes, at)
	}
}

// candidate is one match of one rule.
type candidate struct {
	match
	source rollout.Ref
	action *action
}

// ranked orders the matches of the routes not yet seen. Ties stay as they came: oldest route, then first rule.
func ranked(routes []*resolved, seen map[*resolved]bool) (candidates []candidate) {
	for _, route := range routes {
		if seen[route] {
			continue
		}
		seen[route] = true
		for i, a := range route.actions {
			for _, m := range a.matches {
				candidates = append(candidates, candidate{m, route.doc.Ref, &route.actions[i]})
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return slices.Compare(b.rank[:], a.rank[:]) })
	return candidates
}

func (c candidate) baseRoute(l *listener, route rollout.BaseRoute) rollout.BaseRoute {
	a := c.action
	route.Source, route.Field, route.Name = c.source, a.field, a.name
	// A refused rule keeps its backends, so that its Problem holds the Rollout behind them.
	route.Match, route.Backends = c.Match, a.backends
	if a.status != 0 {
		route.Policy.Respond = &rollout.Response{Status: a.status}
		return route
	}
	route.Policy, route.Mirrors = a.policyFor(c.match), a.mirrors
	if route.Policy.Redirect != nil {
		route.Policy.Redirect = redirectFrom(l, route.Host, *route.Policy.Redirect)
	}
	return route
}
