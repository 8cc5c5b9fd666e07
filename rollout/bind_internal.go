package rollout

import (
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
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
		b.needTLSOfService(p, name, gateway)
	}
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
	r.isDefaultName = c.Internal == nil
	summary.isDefaultName = r.isDefaultName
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
		return catalog.LeadsToPort(p.Ports, servicePort, p.Config.Port)
	}
	return servicePort.Number == mesh.DefaultPort(service.Ports)
}
