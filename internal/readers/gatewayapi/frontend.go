package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// frontend is what a Gateway's HTTPS ports ask of their clients, whoever's listeners are on them.
type frontend struct {
	byDefault validation
	perPort   map[gw.PortNumber]validation
	// insecure is set if any validation lets every client in.
	insecure *fault
}

// validation is one entry of tls.frontend. The zero value asks for no certificate.
type validation struct {
	check traffic.ClientCheck
	// These are for the listeners that it applies to.
	refused, unresolved *fault
}

func (f *frontend) onPort(port gw.PortNumber) validation {
	if v, found := f.perPort[port]; found {
		return v
	}
	return f.byDefault
}

// readFrontend fills in g.frontend. It must run before any listener is read.
func (r *reader) readFrontend(g *gateway) {
	if g.spec.TLS == nil || g.spec.TLS.Frontend == nil {
		return
	}
	spec := g.spec.TLS.Frontend
	g.frontend.byDefault = r.readValidation(g, "spec.tls.frontend.default.validation", "default", spec.Default)
	g.frontend.perPort = map[gw.PortNumber]validation{}
	for i, entry := range spec.PerPort {
		field := jsonfield.Index("spec.tls.frontend.perPort", i)
		if _, repeated := g.frontend.perPort[entry.Port]; repeated {
			f := newFault(field+".port", fmt.Sprintf("port %d has two entries", entry.Port), "keep one of them")
			g.frontend.perPort[entry.Port] = validation{refused: withReason(gw.ListenerReasonUnsupportedValue, f)}
			continue
		}
		g.frontend.perPort[entry.Port] = r.readValidation(g, field+".tls.validation", fmt.Sprint(entry.Port), entry.TLS)
		if entry.TLS.Validation != nil && !g.mayEndTLS(entry.Port) {
			cause := fmt.Sprintf("no listener ends TLS on port %d, so this checks no client", entry.Port)
			r.warn(GatewayFieldIgnored, g.Ref, newFault(field+".port", cause, "give the port as its listener does"))
		}
	}
}

// mayEndTLS counts in the port that a ListenerSet may open.
func (g *gateway) mayEndTLS(port gw.PortNumber) bool {
	if g.spec.AllowedListeners != nil && standardPorts[port] == gw.HTTPSProtocolType {
		return true
	}
	return slices.ContainsFunc(g.spec.Listeners, func(l gw.Listener) bool {
		return l.Port == port && (&listener{Listener: l}).endsTLS()
	})
}

// readValidation names the bundle of CAs for its entry, and not for its references. So an edit of those drains no
// connection, and no other Gateway's grant can supply it.
func (r *reader) readValidation(g *gateway, field, entry string, config gw.TLSConfig) validation {
	spec := config.Validation
	if spec == nil {
		return validation{}
	}
	ca := traffic.Credential{Name: "clients/" + g.ID.String() + "/" + entry}
	v := validation{check: traffic.ClientCheck{CA: ca.Name}}
	for i, ref := range spec.CACertificateRefs {
		bundle, f := r.readClientCA(g, jsonfield.Index(field+".caCertificateRefs", i), ref)
		if f != nil {
			r.failReference(CACertificateRefInvalid, g.Ref, f)
			v.unresolved = cmp.Or(v.unresolved, f)
		}
		ca.CA = append(ca.CA, bundle...)
	}
	if len(ca.CA) > 0 {
		r.AddCredential(ca)
	} else {
		const cause = "there is no valid CA to verify clients by, so its HTTPS listeners are not served"
		f := newFault(field+".caCertificateRefs", cause, "name a ConfigMap with the CA under ca.crt")
		v.refused = withReason(gw.ListenerReasonNoValidCACertificate, f)
	}
	switch spec.Mode {
	case "", gw.AllowValidOnly:
	case gw.AllowInsecureFallback:
		v.check.Mode = traffic.AnyClients
		const cause = "a client with a bad certificate, or with none, is let in"
		f := newFault(field+".mode", cause, "use AllowValidOnly, unless the pods verify each client themselves")
		r.warn(ClientsNotVerified, g.Ref, f)
		g.frontend.insecure = cmp.Or(g.frontend.insecure, withReason(gw.GatewayReasonConfigurationChanged, f))
	default:
		f := newFault(field+".mode", fmt.Sprintf("%q is not a mode", spec.Mode), "use AllowValidOnly")
		v.refused = cmp.Or(v.refused, withReason(gw.ListenerReasonUnsupportedValue, f))
	}
	return v
}

// readClientCA gives the CAs of one reference. If the Gateway may use the object, that is added to g.needs.
func (r *reader) readClientCA(g *gateway, field string, written gw.ObjectReference) ([]byte, *fault) {
	ref := input.Ref{Kind: input.Kind(written.Kind), ID: referencedID(g.Ref, written.Namespace, written.Name)}
	_, f := checkCARef(g.Ref, field, gw.LocalObjectReference{Group: written.Group, Kind: written.Kind, Name: written.Name})
	switch {
	case f != nil && f.reason == string(gw.BackendTLSPolicyReasonInvalidKind):
		return nil, withReason(gw.ListenerReasonInvalidCACertificateKind, f)
	case f != nil:
		return nil, withReason(gw.ListenerReasonInvalidCACertificateRef, f)
	}
	if f := r.checkGrant(g.Ref, field, ref); f != nil {
		return nil, f
	}
	g.needs = append(g.needs, ref)
	bundle, err := r.ClientAuthority(ref)
	if err != nil {
		fix := fmt.Sprintf("put the CA alone under ca.crt as PEM, in a %s that the control plane may read", ref.Kind)
		return nil, withReason(gw.ListenerReasonInvalidCACertificateRef, newFault(field, fmt.Sprint(ref, " ", err), fix))
	}
	return bundle, nil
}

// applyFrontend gives a listener that ends TLS the faults of its port's validation. They are the Gateway's to mend,
// even where the listener is a set's.
func (r *reader) applyFrontend(g *gateway, l *listener) {
	v := g.frontend.onPort(l.Port)
	l.unresolved = cmp.Or(v.unresolved, l.unresolved)
	if v.refused != nil {
		r.fail(ListenerRefused, g.Ref, v.refused)
		l.refused = cmp.Or(l.refused, v.refused)
	}
}
