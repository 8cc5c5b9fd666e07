package rollout

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// claimConfigHosts is the stage that claims the hosts that a Rollout's config names, and its internal names.
func (b *binder) claimConfigHosts(id input.ID) {
	p := b.objects.Profile(id)
	if p == nil || !p.Config.Exists() || p.Config.PlaceUnknown {
		return
	}
	c := &p.Config
	if c.NamesHosts() {
		b.claimHosts(p)
	}
	if !b.mesh.Exists() {
		return
	}
	isRouted := c.NamesHosts() || b.hasTrustedRule.Has(id)
	if c.Gateway != "" && !isRouted {
		b.configGateway(p, c.Gateway) // for its Problem
	}
	if c.HasInternalNames(b.mesh.Name, isRouted) {
		b.claimInternalNames(p)
	}
}

func (b *binder) claimHosts(p *catalog.Profile) {
	c := &p.Config
	gateway := b.configGateway(p, cmp.Or(c.Gateway, "default"))
	if gateway == nil || len(c.Hosts) == 0 {
		return
	}
	id := readers.RulesID{Source: p.Ref, Variant: "hosts"}
	r, summary := newConfigRule(p, "hosts", c.PathPrefix, oneBackendLane(catalog.BothSides, b.allPods(p, c.Port)))
	b.addRuleSet(id, []*rule{r}, summary)
	b.claimOnListeners(gateway, c.Hosts, readers.Claim{Rules: id})
	for _, name := range p.ServiceNames() {
		b.needTLSOfService(p, name, gateway)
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

// newConfigRule makes the rule by which a field of a Rollout's config leads to its pods, to be a rule set by itself.
func newConfigRule(p *catalog.Profile, field, prefix string, lane laneID) (*rule, ruleSetSummary) {
	r := &rule{
		name:     ruleName(p.Ref, ""),
		source:   p.Ref,
		field:    p.Config.Field(field),
		policy:   traffic.Policy{Timeout: p.Config.Timeout, NoIdleTimeout: p.Config.NoIdleTimeout},
		backends: []ruleBackend{{rollout: p.Ref.ID, lane: lane, weight: 1}},
		rollouts: []rolloutOfRule{{id: p.Ref.ID, trusted: true}},
	}
	r.policy.Named = p.Config.Policies
	r.protected = len(p.Config.Policies) > 0 || p.Config.PoliciesUnread
	if p.Config.PoliciesUnread {
		r.refuse()
	}
	summary := ruleSetSummary{created: p.Created, priority: wholeHostPriority, pathPrefix: prefix}
	if prefix != "/" {
		r.match.Path = traffic.Text{Op: traffic.Segment, Value: prefix}
		summary.priority = len(prefix)
	}
	return r, summary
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
			if !catalog.LeadsToPort(p.Ports, servicePort, port) {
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

// serviceOf is nil unless a Service of this name leads to the Rollout.
func (b *binder) serviceOf(p *catalog.Profile, name string) *input.Service {
	id := input.ID{Namespace: p.Ref.Namespace, Name: name}
	if !b.objects.LeadsTo(id, p) {
		return nil
	}
	return b.objects.Service(id)
}
