package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// tlsClaim is a policy's claim to a port of a Service. With no port it is to all of them.
type tlsClaim struct {
	port   string
	policy *tlsPolicy
}

// chooseTLSPolicies is the stage that gives each port of a Service, and the Service as a whole, to its oldest policy.
func (r *reader) chooseTLSPolicies(service input.ID) {
	claims := r.tlsClaims.Get(service)
	slices.SortFunc(claims, func(a, b tlsClaim) int { return age.OldestFirst(a.policy.Age, b.policy.Age) })
	taken := map[string]bool{}
	for _, claim := range claims {
		if taken[claim.port] {
			continue
		}
		taken[claim.port] = true
		port := readers.NamedPort{Service: service, Name: claim.port}
		r.tlsByPort.Add(port, claim.policy)
		r.SetPortTLS(port, claim.policy.tls)
		for _, ref := range claim.policy.needs {
			r.NeedForTLS(service, ref)
		}
	}
}

// serviceUse says that a route of a Gateway leads to a Service. The zero Gateway is the mesh gateway.
type serviceUse struct{ service, gateway input.ID }

// noteServiceUses is the stage that finds the Gateways on which a route leads to a Service that a policy names.
// attachRoute cannot, as it needs to know what comes of that: which Gateways fit in the policy's status.
func (r *reader) noteServiceUses(ref input.Ref) {
	route := r.routes.One(ref)
	if route == nil || !r.anyTLSPolicy.Has(struct{}{}) {
		return
	}
	for _, service := range r.servicesWithPolicy(route) {
		for _, parent := range route.parents {
			if g := r.gatewayThatTakes(route, parent); g != nil {
				r.serviceUses.Add(serviceUse{service, g.ID}, struct{}{})
			}
			if r.Mesh.Exists() && isService(parent) && !route.forwards() {
				r.serviceUses.Add(serviceUse{service: service}, struct{}{})
			}
		}
	}
}

func (r *reader) servicesWithPolicy(route *route) (services []input.ID) {
	for _, rule := range route.rules {
		for _, ref := range slices.Concat(rule.backendRefs, rule.mirrorRefs, rule.authRefs) {
			id := referencedID(route.Ref, ref.Namespace, ref.Name)
			if r.namedByPolicy.Has(id) && !slices.Contains(services, id) && r.checkReference(route.Ref, ref, id) == nil {
				services = append(services, id)
			}
		}
	}
	return services
}

// gatewayThatTakes is nil unless the parent is served, and has a listener for the route.
func (r *reader) gatewayThatTakes(route *route, parent gw.ParentReference) *gateway {
	g, o := r.findParent(route.Ref, parent)
	if g == nil {
		return nil
	}
	for _, l := range o.listeners {
		if l.forwards() && !l.endsTLS() {
			continue // No policy applies to it.
		}
		if selectsListener(parent, l) && r.admits(l, route.Ref) && len(commonHosts(l.host, route.hosts)) > 0 {
			return g
		}
	}
	return nil
}

// listServiceUse is the stage that lists a Gateway once for a Service, however many routes lead from one to the other.
func (r *reader) listServiceUse(use serviceUse) {
	if r.serviceUses.Len(use) > 0 {
		r.gatewaysByService.Add(use.service, use.gateway)
	}
}

// attachTLSPolicy is the stage that checks a policy's targets, reports its faults, and finds its ancestors.
func (r *reader) attachTLSPolicy(id input.ID) {
	p := r.tlsPolicies.One(id)
	if p == nil {
		return
	}
	// notAttached has an entry for each Gateway that leads to a target, with the first fault of those targets.
	notAttached := map[input.ID]*fault{}
	// With no target there is no telling whose policy it is.
	concernsUs := len(p.targets) == 0
	for _, target := range p.targets {
		gateways := r.gatewaysByService.Get(target.Service)
		isUsed := len(gateways) > 0 || slices.ContainsFunc(r.Behind(target.Service), hasConfig)
		f := r.checkTLSTarget(p, target)
		// A misspelt name is used by nothing, and leaves the Service that was meant with plain text.
		isMissing := target.isService && r.Service(target.Service) == nil
		if f != nil && (isUsed || isMissing) {
			r.Report(f.problem(severityOnTarget(target, f), TLSPolicyNotAttached, p.Ref))
		}
		if !target.isService {
			continue
		}
		concernsUs = concernsUs || isUsed
		for _, gateway := range gateways {
			notAttached[gateway] = cmp.Or(notAttached[gateway], f)
		}
	}
	if concernsUs {
		r.reportTLSPolicy(p)
	}
	for gateway := range notAttached {
		name := gateway.String()
		if gateway == (input.ID{}) {
			name = r.Mesh.Name
		}
		for _, ref := range p.needs {
			r.Need(name, ref)
		}
	}
	r.chooseAncestors(p, notAttached)
}

// severityOnTarget is Error for a wrong sectionName, as the port that was meant surely gets plain text.
func severityOnTarget(target tlsTarget, f *fault) input.Severity {
	if f.field == target.field {
		return input.Warning
	}
	return input.Error
}

// hasConfig is true of a Rollout that may have hosts on a built-in gateway.
func hasConfig(p *catalog.Profile) bool { return p.Config.Exists() }

func (r *reader) reportTLSPolicy(p *tlsPolicy) {
	for _, f := range p.faults {
		r.fail(TLSPolicyRefused, p.Ref, f)
	}
	for _, f := range p.badRefs {
		r.fail(CACertificateRefInvalid, p.Ref, f)
	}
}

// checkTLSTarget says why a policy has no effect on a target.
func (r *reader) checkTLSTarget(p *tlsPolicy, target tlsTarget) *fault {
	if !target.isService {
		cause := fmt.Sprintf("this target is not a Service, so the policy does not apply to Service %s", target.Service)
		return newFault(target.field, cause, `if that was meant, give the group "" and the kind Service`)
	}
	service := r.Service(target.Service)
	if service == nil {
		f := newFault(target.field, fmt.Sprintf("there is no Service %s", target.Service), "create it, or correct the name")
		return withReason(gw.PolicyReasonTargetNotFound, f)
	}
	if f := checkTLSPort(target, service); f != nil {
		return f
	}
	if winner := r.tlsByPort.One(target.NamedPort); winner != nil && winner.ID != p.ID {
		cause := fmt.Sprintf("%s has the same target, and takes precedence", winner.Ref)
		return withReason(gw.PolicyReasonConflicted, newFault(target.field, cause, "keep one of them"))
	}
	return nil
}

func checkTLSPort(target tlsTarget, service *input.Service) *fault {
	isTarget := func(name string) bool { return target.Name == "" || target.Name == name }
	switch {
	case slices.ContainsFunc(service.Ports, func(port input.ServicePort) bool { return isTarget(port.Name) }):
		return nil
	case slices.ContainsFunc(service.OtherPorts, isTarget):
		cause := fmt.Sprintf("the port of Service %s is not a TCP port", service.ID)
		return withReason(gw.PolicyReasonInvalid, newFault(target.field, cause, "name one that is"))
	case target.Name == "":
		return nil
	}
	cause := fmt.Sprintf("Service %s has no port named %q, so the policy applies to none", service.ID, target.Name)
	f := newFault(target.field+".sectionName", cause, "give a port's name, not its number")
	return withReason(gw.PolicyReasonTargetNotFound, f)
}
