package rollout

import (
	"cmp"
	"fmt"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const codeTLSDiffers input.Code = "BackendTLSDiffers"

// exemptTLS is unsaid TLS that stays plain text on a gateway with an Istio identity. Unlike NoTLS, nobody has asked
// for it, so it gives way to the TLS of the other revision's backend.
const exemptTLS traffic.TLSMode = "exempt"

// completePolicy fills in what a backend's own policy leaves unsaid. p is nil for pods that are not a Rollout's.
func (b *binder) completePolicy(
	own traffic.ClusterPolicy,
	p *catalog.Profile,
	pods readers.Pods,
) traffic.ClusterPolicy {
	if p != nil {
		own.Balancer = cmp.Or(own.Balancer, p.Config.Backend.Balancer)
		own.Ejection = cmp.Or(own.Ejection, p.Config.Backend.Ejection)
		own.Pool = cmp.Or(own.Pool, p.Config.Backend.Pool)
	}
	if own.TLS.Mode == traffic.UnsaidTLS && b.objects.AnyIstioIdentity() && b.read.IsExemptFromSidecarTLS(pods) {
		own.TLS.Mode = exemptTLS
	}
	return own
}

// describePods takes a Rollout or a Service, or both.
func describePods(source input.Ref, p *catalog.Profile, service *input.Service, port input.ServicePort) readers.Pods {
	pods := readers.Pods{Source: source, Target: port.Target, Port: port.Number}
	if service != nil {
		pods.Service = service.ID
		pods.Namespace = service.Namespace
		pods.Template = input.Template{Labels: service.Selector}
	}
	if p != nil {
		pods.Namespace = p.Ref.Namespace
		pods.Template = p.Template()
	}
	return pods
}

// policyOf is for a usable backend of the rule. p is nil unless it is a Rollout's.
func (rr *ruleResolver) policyOf(
	backend traffic.Backend, p *catalog.Profile, service *input.Service, port input.ServicePort,
) traffic.ClusterPolicy {
	asked := rr.read.PortTLS(readers.NamedPort{Service: service.ID, Name: port.Name})
	if asksForTLS(asked) && backend.Policy.TLS.Mode == traffic.UnsaidTLS && !rr.forwards {
		cause := fmt.Sprintf("Service %s has a policy for TLS, which a %s does not apply", service.ID, rr.route.Source.Kind)
		rr.problems.Warn(codeTLSDiffers, rr.route.Field, cause, "ask for that TLS in a DestinationRule too")
	}
	pods := describePods(rr.route.Source, p, service, port)
	pods.Subset = backend.Labels
	return rr.completePolicy(backend.Policy, p, pods)
}

// configPolicy is for a rule of the Rollout's config. The Service is nil if none leads to the port.
func (b *binder) configPolicy(
	p *catalog.Profile,
	service *input.Service,
	port input.ServicePort,
) traffic.ClusterPolicy {
	var own traffic.ClusterPolicy
	if service != nil {
		own.TLS = b.read.PortTLS(readers.NamedPort{Service: service.ID, Name: port.Name})
	}
	return b.completePolicy(own, p, describePods(p.Ref, p, service, port))
}

// tlsOfMissingService is zero unless a Service that speaks for stable is missing, and TLS is still asked of it.
// The pods take no less TLS for that.
func (b *binder) tlsOfMissingService(p *catalog.Profile) traffic.BackendTLS {
	for _, name := range p.ServiceNames() {
		id := input.ID{Namespace: p.Ref.Namespace, Name: name}
		if p.Services[name] == catalog.CanarySide || !b.read.HasPortTLS(id) || b.objects.Service(id) != nil {
			continue
		}
		// With no Service, there is no telling which port a policy for one port means.
		return cmp.Or(b.read.PortTLS(readers.NamedPort{Service: id}), traffic.BackendTLS{Mode: traffic.UnusableTLS})
	}
	return traffic.BackendTLS{}
}

// needTLSOfService withholds the gateway while the TLS of one of the Rollout's Services cannot be known. Served, it
// might send plain text in its place.
func (b *binder) needTLSOfService(p *catalog.Profile, name string, gateway *traffic.Gateway) {
	if _, isNamed := p.Services[name]; isNamed || b.serviceOf(p, name) != nil {
		b.read.UsePortTLS(gateway.Name, input.ID{Namespace: p.Ref.Namespace, Name: name})
	}
}

// asksForTLS is true even if that TLS cannot be had.
func asksForTLS(t traffic.BackendTLS) bool {
	return t.Mode == traffic.OwnTLS || t.Mode == traffic.IstioTLS || t.Mode == traffic.UnusableTLS
}

func isUnsaid(t traffic.BackendTLS) bool { return t.Mode == traffic.UnsaidTLS || t.Mode == exemptTLS }

// shareTLS gives the canary the TLS of stable, where it has none of its own: its pods will be reached so once they
// are promoted. Stable does not take the canary's, as an update may be the one that brings TLS.
func (rr *ruleResolver) shareTLS(spec *laneSpec, pair backendPair) {
	lend := func(from backendPods, to *backendPods) {
		if tls := from.filter.policy.tls(); asksForTLS(tls) && isUnsaid(to.filter.policy.tls()) {
			to.filter.policy = to.filter.policy.withTLS(tls)
		}
	}
	lend(spec.stable, &spec.canary)
	if spec.pingPong {
		lend(spec.canary, &spec.stable)
	}
	// Istio's mutual TLS needs no asking, for pods with a sidecar.
	canary := spec.canary.filter.policy.tls()
	if asksForTLS(canary) && !canary.IsIstio() && isUnsaid(spec.stable.filter.policy.tls()) {
		cause := fmt.Sprintf("the canary's backend asks for TLS and stable's, Service %s, does not, "+
			"so the same pods get plain text once they are promoted", pair.stable.Service)
		rr.problems.Warn(codeTLSDiffers, rr.route.Field, cause, "ask for TLS on stable's backend too")
	}
}
