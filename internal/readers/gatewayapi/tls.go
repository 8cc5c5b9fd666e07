package gatewayapi

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func (l *listener) tlsMode() gw.TLSModeType {
	return ptr.Deref(ptr.Deref(l.TLS, gw.ListenerTLSConfig{}).Mode, gw.TLSModeTerminate)
}

// readTLS fills in l.secrets. The fault that it returns refuses the listener. A bad certificate does not, as
// another may do.
func (r *reader) readTLS(g *gateway, o *owner, l *listener) *fault {
	field := l.field + ".tls"
	tls := ptr.Deref(l.TLS, gw.ListenerTLSConfig{})
	switch {
	case l.Protocol == gw.HTTPProtocolType && l.TLS != nil:
		return newFault(field, "an HTTP listener has no TLS", "use the protocol HTTPS, or remove it")
	case l.Protocol == gw.TCPProtocolType && l.TLS != nil:
		return newFault(field, "a TCP listener has no TLS", "use the protocol TLS, or remove it")
	case !l.endsTLS():
		return nil // With Passthrough, the spec has certificateRefs ignored.
	case l.tlsMode() != gw.TLSModeTerminate:
		const fix = "use Terminate, or Passthrough with the protocol TLS"
		return newFault(field+".mode", fmt.Sprintf("%q is not supported", l.tlsMode()), fix)
	case len(tls.CertificateRefs) == 0:
		const cause = "a listener that ends TLS needs a certificate"
		return newFault(field+".certificateRefs", cause, "name a Secret of type kubernetes.io/tls")
	case len(tls.Options) > 0:
		// Ignoring an option is not safe, as it may ask for client certificates, for example.
		return newFault(field+".options", "no TLS option is supported", "remove them")
	}
	for i, ref := range tls.CertificateRefs {
		id := referencedID(o.Ref, ref.Namespace, ref.Name)
		if f := r.checkCertificate(o, jsonfield.Index(field+".certificateRefs", i), ref, id); f != nil {
			r.failReference(CertificateRefInvalid, o.Ref, f)
			l.unresolved = f
		} else if !slices.Contains(l.secrets, id) {
			l.secrets = append(l.secrets, id)
			l.secretsSize += 1 + len(r.Secret(id).Chain)/chainBytesPerListener
		}
	}
	r.applyFrontend(g, l)
	return nil
}

// checkCertificate checks a reference to the Secret id. If the owner may use that, it is added to o.needs.
func (r *reader) checkCertificate(o *owner, field string, ref gw.SecretObjectReference, id input.ID) *fault {
	invalid := func(cause, fix string) *fault {
		return withReason(gw.ListenerReasonInvalidCertificateRef, newFault(field, cause, fix))
	}
	group := ptr.Deref(ref.Group, "")
	kind := ptr.Deref(ref.Kind, "Secret")
	if group != "" || kind != "Secret" {
		return invalid(fmt.Sprintf("a certificate cannot come from kind %q of group %q", kind, group), "name a Secret")
	}
	secret := input.Ref{Kind: input.KindSecret, ID: id}
	if f := r.checkGrant(o.Ref, field, secret); f != nil {
		return f
	}
	o.needs = append(o.needs, secret)
	exists, err := r.KeyPair(id)
	if !exists {
		return invalid(fmt.Sprintf("there is no TLS Secret %s", id), "create it, with type kubernetes.io/tls")
	}
	if err != nil {
		return invalid(fmt.Sprintf("Secret %s: %v", id, err), "replace the key pair")
	}
	return nil
}
