package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

var tlsAppProtocols = []string{"https", "HTTPS", "tls", "kubernetes.io/wss"}

// policyFor is nil if no BackendTLSPolicy applies to the port. One for the port wins over one for its Service.
func (r *reader) policyFor(service input.ID, port input.ServicePort) *tlsPolicy {
	return cmp.Or(
		r.tlsByPort.One(readers.NamedPort{Service: service, Name: port.Name}),
		r.tlsByPort.One(readers.NamedPort{Service: service}),
	)
}

// checkTLS gives a backend its TLS. If that cannot be had it has a fault too, which needsTLS recognises.
// With a fault and no mode, the port asks for TLS and has no policy.
func (r *reader) checkTLS(
	route *checkedRoute, field string, service input.ID, port input.ServicePort,
) (traffic.BackendTLS, *fault) {
	p := r.policyFor(service, port)
	if p == nil {
		return traffic.BackendTLS{}, checkPlainText(field, service, port)
	}
	route.tlsPolicies = append(route.tlsPolicies, p.ID)
	unusable := traffic.BackendTLS{Mode: traffic.UnusableTLS}
	switch {
	case p.refused != nil:
		cause := fmt.Sprintf("%s asks for TLS to Service %s, and cannot be honoured (%s: %s)",
			p.Ref, service, p.refused.field, p.refused.cause)
		return unusable, tlsFault(field, cause, p.refused.fix)
	case r.crowdedOut.Has(policyOnGateway{p.ID, route.onlyFor}):
		cause := fmt.Sprintf("the status of %s has no room for Gateway %s, which therefore may not use Service %s",
			p.Ref, route.onlyFor, service)
		fix := fmt.Sprintf("a policy serves at most %d Gateways: give the others a Service and a policy of their own",
			maxAncestors)
		return unusable, tlsFault(field, cause, fix)
	}
	return p.tls, nil
}

func checkPlainText(field string, service input.ID, port input.ServicePort) *fault {
	if !slices.Contains(tlsAppProtocols, port.AppProtocol) {
		return nil
	}
	cause := fmt.Sprintf("port %d of Service %s has the appProtocol %s, and no BackendTLSPolicy",
		port.Number, service, port.AppProtocol)
	return tlsFault(field, cause, "name the Service in the targetRefs of one, or use a plain port")
}

// tlsWithoutPort is for a backend whose Service or port is missing. A Rollout's other Service may stand in for it,
// and must not bring plain text to pods for which a policy asks for TLS.
func (r *reader) tlsWithoutPort(service input.ID) traffic.BackendTLS {
	if !r.tlsClaims.Has(service) {
		return traffic.BackendTLS{}
	}
	return traffic.BackendTLS{Mode: traffic.UnusableTLS}
}

func tlsFault(field, cause, fix string) *fault {
	return withReason(gw.RouteReasonUnsupportedProtocol, newFault(field, cause, fix))
}

func needsTLS(f *fault) bool {
	return f != nil && f.reason == string(gw.RouteReasonUnsupportedProtocol)
}

// checkedFor returns the route itself, unless the Gateway may not use one of its policies.
func (r *reader) checkedFor(g *gateway, route *checkedRoute) *checkedRoute {
	for _, policy := range route.tlsPolicies {
		if r.crowdedOut.Has(policyOnGateway{policy, g.ID}) {
			return r.checkRoute(route.route, variation{onlyFor: g.ID, reencrypts: route.reencrypts})
		}
	}
	return route
}

// readClientCertificate gives the Gateway's proxies a key pair to show to backends. If the reference is not valid,
// the credential is named and not given, so that those backends answer 500.
func (r *reader) readClientCertificate(g *gateway) {
	if g.spec.TLS == nil || g.spec.TLS.Backend == nil || g.spec.TLS.Backend.ClientCertificateRef == nil {
		return
	}
	// It is named for the Gateway. Named for the Secret, it would be given by any other Gateway that has a grant.
	g.clientCredential = "client/" + g.ID.String()
	ref := *g.spec.TLS.Backend.ClientCertificateRef
	id := referencedID(g.Ref, ref.Namespace, ref.Name)
	f := r.checkCertificate(&g.owner, "spec.tls.backend.clientCertificateRef", ref, id)
	if f == nil {
		secret := r.Secret(id)
		r.AddCredential(traffic.Credential{Name: g.clientCredential, Chain: secret.Chain, Key: secret.Key})
		return
	}
	r.failReference(CertificateRefInvalid, g.Ref, f)
	if f.reason != reasonNotPermitted {
		f = withReason(gw.GatewayReasonInvalidClientCertificateRef, f)
	}
	g.unresolved = f
}
