package gatewayapi

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// owner is what a Gateway and a ListenerSet have in common.
type owner struct {
	age.Age
	decodeFaults []*fault
	listeners    []*listener
	// needs are the Secrets that it names, and the Namespaces if it chooses some by label.
	needs []input.Ref
}

// faultsOutsideListeners refuse the owner. A fault in a listener refuses only that listener.
func (o *owner) faultsOutsideListeners() (faults []*fault) {
	for _, f := range o.decodeFaults {
		if !slices.ContainsFunc(o.listeners, func(l *listener) bool { return f.inItem(l.field) }) {
			faults = append(faults, f)
		}
	}
	return faults
}

// listener is one entry of an owner's listeners. Several may share a port.
type listener struct {
	gw.Listener
	key   listenerKey
	field string
	// host is "*" when there is no hostname.
	host string
	// kinds and namespaces say which routes may attach.
	kinds      []input.Kind
	namespaces labels.Selector
	// secrets are the certificates that can be used.
	secrets []input.ID
	// secretsSize is what they count as towards the limits on sets.
	secretsSize int

	// Each of these decides one condition of the listener's status.
	refused    *fault // Accepted
	conflict   *fault // Conflicted
	unresolved *fault // ResolvedRefs
	overlap    *fault // OverlappingTLSConfig
}

// listenerKey is an owner, and an index into its listeners.
type listenerKey struct {
	owner input.Ref
	index int
}

// kindsByProtocol has the protocols that are supported, and the routes that each takes.
var kindsByProtocol = map[gw.ProtocolType][]input.Kind{
	gw.HTTPProtocolType:  httpKinds,
	gw.HTTPSProtocolType: httpKinds,
	gw.TCPProtocolType:   {input.KindTCPRoute},
	gw.TLSProtocolType:   {input.KindTLSRoute},
}

// SupportsProtocol takes a listener's.
func SupportsProtocol(protocol string) bool { return kindsByProtocol[gw.ProtocolType(protocol)] != nil }

func (l *listener) isSupported() bool { return SupportsProtocol(string(l.Protocol)) }
func (l *listener) isHTTPS() bool     { return l.Protocol == gw.HTTPSProtocolType }
func (l *listener) isTLS() bool       { return l.Protocol == gw.TLSProtocolType }
func (l *listener) forwards() bool    { return l.isTLS() || l.Protocol == gw.TCPProtocolType }

// endsTLS is true of a listener that needs a certificate.
func (l *listener) endsTLS() bool { return l.isHTTPS() || (l.isTLS() && !l.passesTLS()) }

func (l *listener) passesTLS() bool { return l.isTLS() && l.tlsMode() == gw.TLSModePassthrough }

// mayShare reports whether the protocols of two listeners can be told apart on one port, as SNI does HTTPS and TLS.
func (l *listener) mayShare(other *listener) bool {
	hasSNI := func(l *listener) bool { return l.isHTTPS() || l.isTLS() }
	return l.Protocol == other.Protocol || (hasSNI(l) && hasSNI(other))
}

func (l *listener) isServed() bool {
	lacksCertificate := l.endsTLS() && len(l.secrets) == 0
	return l.refused == nil && !lacksCertificate
}

// readListener reads one of o, which is either g or a ListenerSet of g.
func (r *reader) readListener(g *gateway, o *owner, index int, spec gw.Listener) *listener {
	l := &listener{
		Listener:   spec,
		key:        listenerKey{o.Ref, index},
		field:      jsonfield.Index("spec.listeners", index),
		host:       strings.ToLower(string(ptr.Deref(spec.Hostname, hostname.Any))),
		namespaces: labels.Nothing(),
	}
	if !l.isSupported() {
		cause := fmt.Sprintf("the protocol %q is not supported", l.Protocol)
		f := newFault(l.field+".protocol", cause, "use HTTP, HTTPS, TCP or TLS")
		r.refuseListener(l, gw.ListenerReasonUnsupportedProtocol, f)
		return l
	}
	if l.forwards() {
		o.needs = append(o.needs, input.Ref{Kind: kindsByProtocol[l.Protocol][0]})
	}
	if l.Port < 1 || uint32(l.Port)+r.PortOffset > math.MaxUint16 {
		cause := fmt.Sprintf("port %d, with an offset of %d, is not between 1 and 65535", l.Port, r.PortOffset)
		f := newFault(l.field+".port", cause, "change the port or --port-offset")
		r.refuseListener(l, gw.ListenerReasonPortUnavailable, f)
	}
	var faults []*fault
	for _, f := range o.decodeFaults {
		if f.inItem(l.field) {
			faults = append(faults, f)
		}
	}
	faults = append(faults, l.checkHostname(), r.readAllowedRoutes(o, l), r.readTLS(g, o, l))
	for _, f := range faults {
		if f != nil {
			r.refuseListener(l, gw.ListenerReasonUnsupportedValue, f)
		}
	}
	return l
}

func (l *listener) checkHostname() *fault {
	if l.Hostname == nil {
		return nil
	}
	if l.Protocol == gw.TCPProtocolType {
		return newFault(l.field+".hostname", "a TCP connection has no hostname", "remove it, or use the protocol TLS")
	}
	return checkHost(l.field+".hostname", l.host)
}

// refuseListener reports every fault, and keeps the first for the status.
func (r *reader) refuseListener(l *listener, reason gw.ListenerConditionReason, f *fault) {
	r.fail(ListenerRefused, l.key.owner, f)
	if l.refused == nil {
		l.refused = withReason(reason, f)
	}
}

// refuseConflicts refuses all the listeners that a request could not tell apart, as the spec picks no winner.
func (r *reader) refuseConflicts(g *gateway) {
	for _, l := range g.listeners {
		for _, other := range g.listeners {
			sharesPort := l != other && l.Port == other.Port && l.isSupported() && other.isSupported()
			if sharesPort && l.conflict == nil {
				l.compareWith(other)
			}
		}
		if l.conflict != nil {
			r.refuseListener(l, gw.ListenerReasonPortUnavailable, l.conflict)
		}
	}
}

// compareWith sets l.conflict or l.overlap, if another listener of the same port gives cause.
func (l *listener) compareWith(other *listener) {
	_, hostsOverlap := readers.IntersectHosts(l.host, other.host)
	switch {
	case !l.mayShare(other):
		cause := fmt.Sprintf("listener %s uses port %d for %s", other.Name, l.Port, other.Protocol)
		f := newFault(l.field+".protocol", cause, "give each protocol its own port")
		l.conflict = withReason(gw.ListenerReasonProtocolConflict, f)
	case l.host == other.host:
		cause := fmt.Sprintf("listener %s has the same port and hostname", other.Name)
		f := newFault(l.field+".hostname", cause, "merge the two listeners")
		l.conflict = withReason(gw.ListenerReasonHostnameConflict, f)
	case l.isHTTPS() && other.isHTTPS() && hostsOverlap:
		cause := fmt.Sprintf("it overlaps with that of listener %s, so a client may use one connection for both", other.Name)
		l.overlap = withReason(gw.ListenerReasonOverlappingHostnames, newFault(l.field+".hostname", cause, ""))
	}
}
