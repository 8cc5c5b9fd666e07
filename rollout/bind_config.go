package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// internalSuffixes follow NAME.NAMESPACE in the three forms of an internal name.
var internalSuffixes = []string{".svc.cluster.local", ".svc", ""}

// shortName is the shortest form of an internal name.
func shortName(host string) string {
	for _, suffix := range internalSuffixes {
		host = strings.TrimSuffix(host, suffix)
	}
	return host
}

// claimConfigHosts is the stage that claims the hosts that a Rollout's config names. With none, it claims the
// Rollout's internal names, unless a route object serves the Rollout.
func (b *binder) claimConfigHosts(id input.ID) {
	p := b.objects.Profile(id)
	if p == nil || !p.Config.Exists() || p.Config.PlaceUnknown {
		return
	}
	c := &p.Config
	if c.NamesHosts() {
		gateway := b.configGateway(p, cmp.Or(c.Gateway, "default"))
		if gateway != nil && len(c.Hosts) > 0 {
			rules := b.addConfigRule(p, "hosts", oneBackendLane(catalog.BothSides, b.allPods(p, c.Port)))
			b.claimOnListeners(gateway, c.Hosts, readers.Claim{Rules: rules})
			b.needTLSOfServices(p, gateway)
		}
		return
	}
	mesh := b.options.MeshGateway
	if mesh == "" || b.hasTrustedRule.Has(id) {
		return
	}
	gateway := b.configGateway(p, cmp.Or(c.Gateway, mesh))
	if gateway != nil && gateway.Name == mesh {
		b.claimInternalNames(p, gateway)
		b.needTLSOfServices(p, gateway)
	}
}

// configGateway reports a name that no built-in gateway has, and is then nil.
func (b *binder) configGateway(p *catalog.Profile, name string) *traffic.Gateway {
	if gateway := b.builtIn(name); gateway != nil {
		return gateway
	}
	var names []string
	for _, g := range b.options.Gateways {
		names = append(names, g.Name)
	}
	otherwise := "set gateway to one of those given with --gateway: " + strings.Join(names, ", ")
	b.report(input.Problem{
		Code:     input.CodeUnknownGateway,
		Severity: input.Error,
		Object:   p.Ref,
		Field:    p.Config.Field("gateway"),
		Cause:    fmt.Sprintf("there is no built-in gateway %q", name),
		Fix:      spelling.DidYouMean(name, names, otherwise),
	})
	return nil
}

// claimInternalNames claims those of the Rollout's own name, and of each Service that it names.
func (b *binder) claimInternalNames(p *catalog.Profile, mesh *traffic.Gateway) {
	sides := maps.Clone(p.Services)
	// The Rollout's own name follows the steps, even where its stable Service has that name too.
	if sides[p.Ref.Name] != catalog.CanarySide {
		sides[p.Ref.Name] = catalog.BothSides
	}
	for name, side := range sides {
		service := b.serviceOf(p, name)
		backend := traffic.Backend{Service: input.ID{Namespace: p.Ref.Namespace, Name: name}}
		if p.SideOf(backend, service) == catalog.PinnedSide {
			side = catalog.PinnedSide
		}
		var hosts []string
		for _, suffix := range internalSuffixes {
			hosts = append(hosts, name+"."+p.Ref.Namespace+suffix)
		}
		for hostPort, pods := range b.internalPorts(p, service) {
			rules := b.addConfigRule(p, name+":"+hostPort, oneBackendLane(side, pods))
			b.claimOnListeners(mesh, hosts, readers.Claim{Rules: rules, HostPort: hostPort})
		}
	}
}

// addConfigRule adds a rule set of one rule, by which a Rollout's config leads to its pods.
func (b *binder) addConfigRule(p *catalog.Profile, variant string, lane laneID) readers.RulesID {
	r := &rule{
		name:     ruleName(p.Ref, ""),
		source:   p.Ref,
		field:    p.Config.Field("hosts"),
		policy:   traffic.Policy{Timeout: p.Config.Timeout, NoIdleTimeout: p.Config.NoIdleTimeout},
		backends: []ruleBackend{{rollout: p.Ref.ID, lane: lane, weight: 1}},
		rollouts: []rolloutOfRule{{id: p.Ref.ID, trusted: true}},
	}
	r.policy.Named = p.Config.Policies
	if p.Config.PoliciesUnread {
		r.refuse()
	}
	prefix := p.Config.PathPrefix
	summary := ruleSetSummary{created: p.Created, priority: wholeHostPriority, pathPrefix: prefix}
	if prefix != "/" {
		r.match.Path = traffic.Text{Op: traffic.Segment, Value: prefix}
		summary.priority = len(prefix)
	}
	id := readers.RulesID{Source: p.Ref, Variant: variant}
	b.addRuleSet(id, []*rule{r}, summary)
	return id
}

func (b *binder) claimOnListeners(gateway *traffic.Gateway, hosts []string, claim readers.Claim) {
	for _, l := range gateway.Listeners {
		for _, host := range hosts {
			b.read.Claims.Add(listenerHost(gateway.Name, l.Port, host), claim)
		}
	}
}

// allPods leads to a container port of every pod. The Rollout's Services give its protocol, its IP family and
// its TLS, if any do.
func (b *binder) allPods(p *catalog.Profile, port string) backendPods {
	filter := podFilter{port: port}
	policy := b.configPolicy(p, nil, input.ServicePort{Target: port})
	for _, name := range p.ServiceNames() {
		service := b.serviceOf(p, name)
		if service == nil {
			continue
		}
		filter.family = cmp.Or(filter.family, service.Family)
		for _, servicePort := range service.Ports {
			if !leadsToPort(p, servicePort, port) {
				continue
			}
			filter.protocol = cmp.Or(filter.protocol, servicePortProtocol(servicePort))
			// The canary's Service speaks for no other revision.
			if p.Services[name] != catalog.CanarySide && !asksForTLS(policy.TLS) {
				policy.TLS = cmp.Or(b.configPolicy(p, service, servicePort).TLS, policy.TLS)
			}
		}
	}
	if !asksForTLS(policy.TLS) {
		policy.TLS = cmp.Or(b.tlsOfMissingService(p), policy.TLS)
	}
	filter.policy = newPolicyID(policy)
	return backendPods{filter: filter}
}

// leadsToPort reports whether a Service's port leads to a container port, by its name or by its number.
func leadsToPort(p *catalog.Profile, servicePort input.ServicePort, port string) bool {
	if servicePort.Target == port {
		return true
	}
	declared, ok := catalog.FindPort(p.Ports, port)
	if !ok {
		return false
	}
	return servicePort.Target == declared.Name || servicePort.Target == portText(declared.Number)
}

// serviceOf is nil unless a Service of this name leads to the Rollout.
func (b *binder) serviceOf(p *catalog.Profile, name string) *input.Service {
	id := input.ID{Namespace: p.Ref.Namespace, Name: name}
	if !b.objects.LeadsTo(id, p) {
		return nil
	}
	return b.objects.Service(id)
}

// internalPorts says where each port in a Host header leads; "" stands for any other port, and for none.
// The numbers are the Service's where there is one, else the containers'.
func (b *binder) internalPorts(p *catalog.Profile, service *input.Service) map[string]backendPods {
	ports := map[string]backendPods{}
	fallback := b.allPods(p, p.Config.Port)
	if service != nil && len(service.Ports) > 0 {
		for i, servicePort := range service.Ports {
			backend := traffic.Backend{Service: service.ID, Policy: b.configPolicy(p, service, servicePort)}
			pods := podsOf(p, backend, service, servicePort)
			ports[portText(servicePort.Number)] = pods
			if isDefaultPort(p, i, servicePort) {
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

// isDefaultPort is true of the port that the config names. If it names none, it is true of the first and of port 80.
func isDefaultPort(p *catalog.Profile, index int, servicePort input.ServicePort) bool {
	if p.Config.Port != "" {
		return leadsToPort(p, servicePort, p.Config.Port)
	}
	return index == 0 || servicePort.Number == 80
}
