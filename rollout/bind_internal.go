package rollout

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	codeInternalNameNotServed input.Code = "InternalNameNotServed"
	codeShortNameAmbiguous    input.Code = "ShortNameAmbiguous"
)

// claimInternalNames claims those of the Rollout's own name, of each Service that it names, and of its aliases.
func (b *binder) claimInternalNames(p *catalog.Profile) {
	gateway := &b.mesh.Gateway
	for name, side := range b.internalSides(p) {
		id := input.ID{Namespace: p.Ref.Namespace, Name: name}
		service := b.serviceOf(p, name)
		if p.SideOf(traffic.Backend{Service: id}, service) == catalog.PinnedSide {
			side = catalog.PinnedSide
		}
		for hostPort, pods := range b.internalPorts(p, service) {
			rules := readers.RulesID{Source: p.Ref, Variant: name + ":" + hostPort}
			b.addInternalRule(rules, p, oneBackendLane(side, pods))
			b.claimOnListeners(gateway, b.mesh.Names(id), readers.Claim{Rules: rules, HostPort: hostPort})
		}
		if service != nil {
			b.read.UsePortTLS(gateway.Name, id)
		}
	}
	b.needTLSOfServices(p, gateway)
}

// internalSides says which revisions each of a Rollout's internal names leads to.
func (b *binder) internalSides(p *catalog.Profile) map[string]catalog.Side {
	sides := maps.Clone(p.Services)
	for _, alias := range b.objects.Aliases(p) {
		if b.isShared(alias) {
			continue
		}
		// Callers are sent here to follow the steps, and the Service that they call is often the stable one.
		if side, isNamed := sides[alias.Name]; !isNamed || side == catalog.StableSide {
			sides[alias.Name] = catalog.BothSides
		}
	}
	// The Rollout's own name follows the steps, even where its stable Service has that name too.
	if sides[p.Ref.Name] != catalog.CanarySide {
		sides[p.Ref.Name] = catalog.BothSides
	}
	return sides
}

// isShared is true of a Service that selects several Rollouts, and so is the name of none.
func (b *binder) isShared(service input.ID) bool { return len(b.objects.Behind(service)) > 1 }

func (b *binder) addInternalRule(id readers.RulesID, p *catalog.Profile, lane laneID) {
	c := &p.Config
	prefix := c.PathPrefix
	if c.NamesHosts() {
		prefix = "/" // That prefix is the Rollout's share of its hosts.
	}
	r, summary := newConfigRule(p, "internal", prefix, lane)
	summary.isDefaultName = c.Internal == nil
	if c.Internal != nil {
		summary.priority = wholeHostPriority // A route object may have the same name, and goes first.
	}
	b.addRuleSet(id, []*rule{r}, summary)
}

// withoutDefaultNames leaves a host to the routes on its Service, wherever those lead. Otherwise a slip in
// a backend's name would open every path.
func withoutDefaultNames(claims []claim) []claim {
	isRoute := func(c claim) bool {
		return c.source().Kind == input.KindHTTPRoute || c.source().Kind == input.KindGRPCRoute
	}
	if !slices.ContainsFunc(claims, isRoute) {
		return claims
	}
	return slices.DeleteFunc(claims, func(c claim) bool { return c.isDefaultName })
}

// internalPorts says where each port in a Host header leads; "" stands for any other port, and for none.
// The numbers are the Service's where there is one, else the containers'.
func (b *binder) internalPorts(p *catalog.Profile, service *input.Service) map[string]backendPods {
	ports := map[string]backendPods{}
	fallback := b.allPods(p, p.Config.Port)
	if service != nil && len(service.Ports) > 0 {
		for _, servicePort := range service.Ports {
			backend := traffic.Backend{Service: service.ID, Policy: b.configPolicy(p, service, servicePort)}
			pods := podsOf(p, backend, service, servicePort)
			ports[portText(servicePort.Number)] = pods
			if isDefaultPort(p, service, servicePort) {
				fallback = pods
			}
			// The Service's selector counts even if none of its ports is the default.
			fallback.filter.labels = pods.filter.labels
		}
	} else {
		for _, declared := range p.Ports {
			number := portText(declared.Number)
			ports[number] = b.allPods(p, number)
		}
	}
	// With a single port there is nothing to tell apart.
	if len(ports) == 1 {
		clear(ports)
	}
	ports[""] = fallback
	return ports
}

// isDefaultPort is true of the port that the config names, or else of port 80 or the first.
func isDefaultPort(p *catalog.Profile, service *input.Service, servicePort input.ServicePort) bool {
	// An alias's callers have dialled one of its ports, so the config has no say.
	if p.Config.Port != "" && !service.ExternalName {
		return leadsToPort(p, servicePort, p.Config.Port)
	}
	return servicePort.Number == mesh.DefaultPort(service.Ports)
}

const internalNameFix = "set internal: true, which opens every path, or give the Service a route of its own. " +
	"If nothing calls it, set internal: false"

// checkInternalNames warns where a Rollout's callers would get 404 from the mesh gateway, or another's answer.
func (b *binder) checkInternalNames(bound *binding, problems *report.List) {
	p := bound.profile
	c := &p.Config
	if !b.mesh.Exists() {
		if ptr.Deref(c.Internal, false) {
			const cause = "there is no mesh gateway, so no internal name is served"
			problems.Warn(codeInternalNameNotServed, c.Field("internal"), cause, "pass --mesh-gateway")
		}
		return
	}
	aliases := b.objects.Aliases(p)
	for _, alias := range aliases {
		b.checkAlias(p, alias, problems)
	}
	if c.Exists() && leavesInternalUnsaid(p) && len(aliases) == 0 && !b.isServedByOwnName(bound) {
		cause := fmt.Sprintf("hosts or a route object take the place of the internal names, so callers of %s.%s "+
			"get 404 from the mesh gateway", p.Ref.Name, p.Ref.Namespace)
		problems.Warn(codeInternalNameNotServed, c.Field("internal"), cause, internalNameFix)
	}
}

// leavesInternalUnsaid is false if the user has chosen, or if another Problem says why the names are not served.
func leavesInternalUnsaid(p *catalog.Profile) bool {
	return p.Config.Internal == nil && !p.Config.PlaceUnknown
}

// isServedByOwnName reports whether the Rollout's name, or that of one of its Services, leads to it.
func (b *binder) isServedByOwnName(bound *binding) bool {
	p := bound.profile
	isOwn := func(host string) bool {
		named := b.mesh.Parse(host)
		if !mesh.InClusterDomain(host) || named.Namespace != p.Ref.Namespace {
			return false
		}
		return named.Name == p.Ref.Name || hostname.IsWildcard(host) || b.objects.LeadsTo(named, p)
	}
	use := bound.gateways[b.mesh.Name]
	return use != nil && slices.ContainsFunc(use.hosts, isOwn)
}

func (b *binder) checkAlias(p *catalog.Profile, alias input.ID, problems *report.List) {
	isClaimed := func(l traffic.Listener) bool {
		return b.meshClaims.Has(listenerHost(b.mesh.Name, l.Port, mesh.FullName(alias)))
	}
	field := p.Config.Field("internal")
	switch {
	case slices.ContainsFunc(b.mesh.Listeners, isClaimed):
		b.checkShortName(alias, problems)
	case b.isShared(alias) && ptr.Deref(p.Config.Internal, true):
		cause := fmt.Sprintf("Service %s is an ExternalName for the pods of several Rollouts, so its callers get 404", alias)
		problems.Warn(codeInternalNameNotServed, field, cause, "narrow its selector to one Rollout")
	case leavesInternalUnsaid(p):
		cause := fmt.Sprintf("Service %s is an ExternalName for these pods, "+
			"and the mesh gateway does not serve that name, so its callers get 404", alias)
		problems.Warn(codeInternalNameNotServed, field, cause, internalNameFix)
	}
}

// checkShortName warns if DNS leads a short name to the mesh gateway, where another namespace has that host.
func (b *binder) checkShortName(alias input.ID, problems *report.List) {
	var namespaces []string
	for _, l := range b.mesh.Listeners {
		_, claims := b.meshClaimsFor(listenerHost(b.mesh.Name, l.Port, alias.Name))
		for _, c := range claims {
			namespaces = append(namespaces, c.source().Namespace)
		}
	}
	// With short names, only a route object that the Rollout lists or the operator allows can have this one.
	if len(namespaces) == 0 || slices.Contains(namespaces, alias.Namespace) || b.mesh.ShortNames == alias.Namespace {
		return
	}
	cause := fmt.Sprintf("a caller in namespace %s that calls %q does not reach Service %s, "+
		"as the mesh gateway has that short name for namespace %s",
		alias.Namespace, alias.Name, alias, slices.Min(namespaces))
	problems.Warn(codeShortNameAmbiguous, "", cause, fmt.Sprintf("have them call %s.%s", alias.Name, alias.Namespace))
}
