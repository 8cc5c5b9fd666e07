package gatewayapi

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// listener is one entry of a Gateway's listeners. Several may share a port.
type listener struct {
	gw.Listener
	key   listenerKey
	field string
	// host is "*" when there is no hostname.
	host       string
	kinds      []rollout.Kind
	namespaces labels.Selector
	secrets    []rollout.ID

	refused, conflict, unresolved, overlap *fault
}

// listenerKey is a Gateway, and a place in its list.
type listenerKey struct {
	gateway rollout.ID
	index   int
}

// namespaceLabel is on every namespace, with its name.
const namespaceLabel = "kubernetes.io/metadata.name"

func (l *listener) secure() bool { return l.Protocol == gw.HTTPSProtocolType }
func (l *listener) http() bool   { return l.secure() || l.Protocol == gw.HTTPProtocolType }

func (l *listener) served() bool {
	return l.refused == nil && (!l.secure() || len(l.secrets) > 0)
}

func (r *reader) readListener(g *gateway, index int, spec gw.Listener) *listener {
	field := fmt.Sprintf("spec.listeners[%d]", index)
	l := &listener{
		Listener: spec, key: listenerKey{g.ID, index}, field: field, host: strings.ToLower(string(or(spec.Hostname, "*"))),
		namespaces: labels.Nothing(),
	}
	if !l.http() {
		r.refuseListener(g, l, gw.ListenerReasonUnsupportedProtocol, faultf(field+".protocol", "use HTTP or HTTPS", "the protocol %q is not supported", l.Protocol))
		return l
	}
	if l.Port < 1 || uint32(l.Port)+r.PortOffset > 65535 {
		r.refuseListener(g, l, gw.ListenerReasonPortUnavailable, faultf(field+".port", "change the port or --port-offset",
			"port %d, with an offset of %d, is not between 1 and 65535", l.Port, r.PortOffset))
	}
	faults := slices.DeleteFunc(slices.Clone(g.faults), func(f *fault) bool { return !f.within(field) })
	if spec.Hostname != nil {
		faults = append(faults, checkHost(field+".hostname", l.host))
	}
	for _, f := range append(faults, r.readAllowedRoutes(g, l), r.readTLS(g, l)) {
		if f != nil {
			r.refuseListener(g, l, gw.ListenerReasonUnsupportedValue, f)
		}
	}
	return l
}

func (r *reader) refuseListener(g *gateway, l *listener, reason gw.ListenerConditionReason, f *fault) {
	r.report(ListenerRefused, rollout.Error, g.Ref, f)
	if l.refused == nil {
		l.refused = because(reason, f)
	}
}

func (r *reader) readAllowedRoutes(g *gateway, l *listener) *fault {
	allowed := or(l.AllowedRoutes, gw.AllowedRoutes{})
	if len(allowed.Kinds) == 0 {
		l.kinds = routeKinds
	}
	for i, k := range allowed.Kinds {
		if kind := rollout.Kind(k.Kind); or(k.Group, gw.GroupName) == gw.GroupName && slices.Contains(routeKinds, kind) {
			l.kinds = append(l.kinds, kind)
			continue
		}
		f := faultf(fmt.Sprintf("%s.allowedRoutes.kinds[%d]", l.field, i), "use HTTPRoute or GRPCRoute", "routes of kind %q are not read", k.Kind)
		r.report(GatewayFieldIgnored, rollout.Warning, g.Ref, f)
		l.unresolved = because(gw.ListenerReasonInvalidRouteKinds, f)
	}

	field := l.field + ".allowedRoutes.namespaces"
	namespaces := or(allowed.Namespaces, gw.RouteNamespaces{})
	switch from := or(namespaces.From, gw.NamespacesFromSame); from {
	case gw.NamespacesFromAll:
		l.namespaces = labels.Everything()
	case gw.NamespacesFromSame:
		l.namespaces = labels.SelectorFromValidatedSet(labels.Set{namespaceLabel: g.Namespace})
	case gw.NamespacesFromSelector:
		selector, err := metav1.LabelSelectorAsSelector(namespaces.Selector)
		if err != nil {
			return faultf(field+".selector", "correct the selector", "%v", err)
		}
		l.namespaces = selector
		g.needs = append(g.needs, rollout.Ref{Kind: rollout.KindNamespace})
	default:
		return faultf(field+".from", "use Same, All or Selector", "%q is not supported", from)
	}
	return nil
}

// admits reports whether the listener takes routes of this one's kind and namespace.
func (r *reader) admits(l *listener, route rollout.Ref) bool {
	set := labels.Set{namespaceLabel: route.Namespace}
	tests, _ := l.namespaces.Requirements()
	// Most listeners go by name, and then a Namespace's labels must not make all its routes be read again.
	if !slices.ContainsFunc(tests, func(t labels.Requirement) bool { return t.Key() != namespaceLabel }) {
		return slices.Contains(l.kinds, route.Kind) && l.namespaces.Matches(set)
	}
	if namespace := r.Document(rollout.Ref{Kind: rollout.KindNamespace, ID: rollout.ID{Name: route.Namespace}}); namespace != nil {
		set = labels.Merge(namespace.Labels, set)
	} else if slices.ContainsFunc(tests, func(t labels.Requirement) bool {
		return t.Key() != namespaceLabel && (t.Operator() == selection.NotIn || t.Operator() == selection.DoesNotExist)
	}) {
		return false // A namespace that cannot be seen is not known to lack a label.
	}
	return slices.Contains(l.kinds, route.Kind) && l.namespaces.Matches(set)
}

func (r *reader) readTLS(g *gateway, l *listener) *fault {
	field := l.field + ".tls"
	tls := or(l.TLS, gw.ListenerTLSConfig{})
	switch {
	case !l.secure() && l.TLS != nil:
		return faultf(field, "use the protocol HTTPS, or remove it", "an HTTP listener has no TLS")
	case !l.secure():
		return nil
	case or(tls.Mode, gw.TLSModeTerminate) != gw.TLSModeTerminate:
		return faultf(field+".mode", "use Terminate", "%q is not supported", *tls.Mode)
	case len(tls.CertificateRefs) == 0:
		return faultf(field+".certificateRefs", "name a Secret of type kubernetes.io/tls", "an HTTPS listener needs a certificate")
	case len(tls.Options) > 0:
		// An option may be a demand, such as for client certificates.
		return faultf(field+".options", "remove them", "no TLS option is supported")
	case checksClients(g.value.TLS, l.Port):
		return faultf("spec.tls.frontend", "serve this port from another gateway", "listener %s asks for client certificates, which cannot be checked", l.Name)
	}
	for i, ref := range tls.CertificateRefs {
		id, f := r.certificate(g, fmt.Sprintf("%s.certificateRefs[%d]", field, i), ref)
		if f != nil {
			r.reportRef(CertificateRefInvalid, g.Ref, f)
			l.unresolved = f
		} else if !slices.Contains(l.secrets, id) {
			l.secrets = append(l.secrets, id)
		}
	}
	return nil
}

func checksClients(tls *gw.GatewayTLSConfig, port gw.PortNumber) bool {
	if tls == nil || tls.Frontend == nil {
		return false
	}
	for _, p := range tls.Frontend.PerPort {
		if p.Port == port {
			return p.TLS.Validation != nil
		}
	}
	return tls.Frontend.Default.Validation != nil
}

func (r *reader) certificate(g *gateway, field string, ref gw.SecretObjectReference) (rollout.ID, *fault) {
	id := target(g.Ref, ref.Namespace, ref.Name)
	invalid := func(fix, format string, args ...any) *fault {
		return because(gw.ListenerReasonInvalidCertificateRef, faultf(field, fix, format, args...))
	}
	if or(ref.Group, "") != "" || or(ref.Kind, "Secret") != "Secret" {
		return id, invalid("name a Secret", "a certificate cannot come from kind %q of group %q", or(ref.Kind, "Secret"), or(ref.Group, ""))
	}
	if f := r.permit(g.Ref, field, rollout.Ref{Kind: rollout.KindSecret, ID: id}); f != nil {
		return id, f
	}
	g.needs = append(g.needs, rollout.Ref{Kind: rollout.KindSecret, ID: id})
	exists, err := r.KeyPair(id)
	if !exists {
		return id, invalid("create it, with type kubernetes.io/tls", "there is no TLS Secret %s", id)
	}
	if err != nil {
		return id, invalid("replace the key pair", "Secret %s: %v", id, err)
	}
	return id, nil
}

// findConflicts refuses all the listeners that a request could not tell apart: the spec picks no winner.
func (r *reader) findConflicts(g *gateway) {
	for _, l := range g.listeners {
		for _, other := range g.listeners {
			if l == other || l.Port != other.Port || !l.http() || !other.http() || l.conflict != nil {
				continue
			}
			switch {
			case l.Protocol != other.Protocol:
				l.conflict = because(gw.ListenerReasonProtocolConflict, faultf(l.field+".protocol", "give each protocol its own port",
					"listener %s uses port %d for %s", other.Name, l.Port, other.Protocol))
			case l.host == other.host:
				l.conflict = because(gw.ListenerReasonHostnameConflict, faultf(l.field+".hostname", "merge the two listeners",
					"listener %s has the same port and hostname", other.Name))
			case l.secure() && (covers(l.host, other.host) || covers(other.host, l.host)):
				l.overlap = because(gw.ListenerReasonOverlappingHostnames, faultf(l.field+".hostname", "",
					"it overlaps with that of listener %s, so a client may use one connection for both", other.Name))
			}
		}
		if l.conflict != nil {
			r.refuseListener(g, l, gw.ListenerReasonPortUnavailable, l.conflict)
		}
	}
}
