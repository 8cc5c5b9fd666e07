package inspect

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// virtualServiceUse names a VirtualService, and the rules of each kind whose weights Argo sets.
type virtualServiceUse struct {
	Name      string       `json:"name"`
	Routes    []string     `json:"routes"`
	TLSRoutes []streamRule `json:"tlsRoutes"`
	TCPRoutes []streamRule `json:"tcpRoutes"`
}

// streamRule picks tls or tcp rules, which have no names.
type streamRule struct {
	Port     int64    `json:"port"`
	SNIHosts []string `json:"sniHosts"`
}

func virtualServiceID(reference, namespace string) rollout.ID {
	return rollout.IstioVirtualService{Name: reference}.ID(namespace)
}

// virtualServices leaves a missing VirtualService, and a missing name in routes, to the Istio reader.
func (a *refusals) virtualServices() {
	const field = routingField + ".istio"
	switch istio := a.extra.Strategy.Canary.TrafficRouting.Istio; {
	case a.r.Routing().Istio == nil:
	case (istio.VirtualService == nil) == (len(istio.VirtualServices) == 0):
		a.refuse(field, "it does not have exactly one of virtualService and virtualServices", "give it one")
	case istio.VirtualService != nil:
		a.virtualService(field+".virtualService", istio.VirtualService.Name, *istio.VirtualService)
	default:
		for i, use := range istio.VirtualServices {
			// Argo judges each by the first entry of its name, whatever the namespace.
			first := slices.IndexFunc(istio.VirtualServices, func(other virtualServiceUse) bool {
				return virtualServiceID(other.Name, "").Name == virtualServiceID(use.Name, "").Name
			})
			a.virtualService(index(field+".virtualServices", i), use.Name, istio.VirtualServices[first])
		}
	}
}

func (a *refusals) virtualService(field, reference string, use virtualServiceUse) {
	ref := rollout.Ref{Kind: rollout.KindVirtualService, ID: virtualServiceID(reference, a.r.Namespace)}
	e := a.written[ref]
	if e == nil {
		return
	}
	spec := specOf[virtualServiceSpec](e)
	if spec.HTTP == nil && spec.TLS == nil && spec.TCP == nil {
		a.refuse(field+".name", ref.String()+" has no http, tls or tcp rules", "give it a rule")
	}
	a.httpRules(field+".routes", ref, spec.HTTP, use.Routes)
	a.streamRules(field+".tlsRoutes", ref, "tls", spec.TLS, use.TLSRoutes)
	a.streamRules(field+".tcpRoutes", ref, "tcp", spec.TCP, use.TCPRoutes)
}

func (a *refusals) httpRules(field string, vs rollout.Ref, rules []istioRule, names []string) {
	needSides := func(field, name string) {
		if i := slices.IndexFunc(rules, func(rule istioRule) bool { return rule.Name == name }); i >= 0 {
			a.needSides(field, fmt.Sprintf("http[%d] of %s", i, vs), rules[i])
		}
	}
	for i, name := range names {
		needSides(index(field, i), name)
	}
	own := slices.DeleteFunc(slices.Clone(rules), func(rule istioRule) bool {
		return slices.Contains(a.r.Routing().ManagedRoutes, rollout.Named{Name: rule.Name})
	})
	switch {
	case len(names) > 0:
	case len(own) > 1:
		a.refuse(field, fmt.Sprintf("it is left out, and %s has %d http rules", vs, len(own)), "name the rules that follow the steps, and list them here")
	case len(rules) == 1:
		needSides(field, rules[0].Name)
	default:
		needSides(field, "")
	}
}

func (a *refusals) streamRules(field string, vs rollout.Ref, kind string, rules []istioRule, wanted []streamRule) {
	switch {
	case len(rules) == 0:
		return
	case len(wanted) > 0:
	case len(rules) > 1:
		a.refuse(field, fmt.Sprintf("it is left out, and %s has %d %s rules", vs, len(rules), kind), "list the rules that follow the steps")
	default:
		a.needSides(field, fmt.Sprintf("%s[0] of %s", kind, vs), rules[0])
	}
	for i, w := range wanted {
		if !slices.ContainsFunc(rules, w.picks) {
			a.refuse(index(field, i), fmt.Sprintf("no %s rule of %s matches exactly this", kind, vs), "give the same port and hosts as the rule's match")
		}
		for j, rule := range rules {
			if w.picks(rule) {
				a.needSides(index(field, i), fmt.Sprintf("%s[%d] of %s", kind, j, vs), rule)
			}
		}
	}
}

// picks is true of a rule whose matches have this one port, and together these hosts.
func (s streamRule) picks(rule istioRule) bool {
	var hosts []string
	for _, match := range rule.Match {
		if match.Port != s.Port {
			return false
		}
		hosts = append(hosts, match.SNIHosts...)
	}
	slices.Sort(hosts)
	return (len(rule.Match) > 0 || s.Port == 0) && slices.Equal(slices.Compact(hosts), slices.Sorted(slices.Values(s.SNIHosts)))
}

// needSides asks for a stable and a canary destination. Argo does not mind what their weights add up to.
func (a *refusals) needSides(field, where string, rule istioRule) {
	c := a.r.Spec.Strategy.Canary
	what := "Service"
	sides := []string{c.StableService, c.CanaryService}
	subsets := a.r.Routing().Istio.DestinationRule
	if subsets != nil {
		what = "subset"
		sides = []string{subsets.StableSubsetName, subsets.CanarySubsetName}
	} else if c.StableService == "" && c.CanaryService == "" {
		sides = []string{c.PingPong.PingService, c.PingPong.PongService}
	}
	for _, side := range sides {
		found := slices.ContainsFunc(rule.Route, func(t istioTarget) bool {
			if subsets != nil {
				return t.Destination.Subset == side
			}
			return hostID(t.Destination.Host, "").Name == side
		})
		// A side with no name has a Problem of its own.
		if !found && side != "" {
			a.refuse(field, fmt.Sprintf("%s has no destination for the %s %q", where, what, side), "add one, with weight 0 if it is the canary")
		}
	}
}
