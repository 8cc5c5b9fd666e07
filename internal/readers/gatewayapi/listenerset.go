package gatewayapi

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// listenerSet is a ListenerSet whose parent is served.
type listenerSet struct {
	owner
	gateway input.ID
	// refused leaves it with no listeners.
	refused *fault
}

// setIndexes are those of ListenerSets. Only declareGateway looks at all of a Gateway's sets, so an edit of one
// reruns no job of another.
type setIndexes struct {
	// unsettledSets has each set as it is read alone, and sets has it with the faults in losers.
	unsettledSets, sets *flow.Index[input.ID, *listenerSet]
	setsByNamespace     *flow.Index[gatewayNamespace, *listenerSet]
	// contenders are by Gateway.
	contenders *flow.Index[input.ID, contender]
	// losers are the listeners that would be served, but for other listeners.
	losers *flow.Index[listenerKey, *fault]
	// attachedSets has a mark on the Gateway for each set that is accepted.
	attachedSets *flow.Index[input.ID, struct{}]
	// setsUnknown has a mark while some Gateway allows sets, and those cannot be read.
	setsUnknown *flow.Index[struct{}, struct{}]
}

func newSetIndexes(g *flow.Graph) setIndexes {
	return setIndexes{
		unsettledSets:   flow.NewIndex[input.ID, *listenerSet](g),
		sets:            flow.NewIndex[input.ID, *listenerSet](g),
		setsByNamespace: flow.NewIndex[gatewayNamespace, *listenerSet](g),
		contenders:      flow.NewIndex[input.ID, contender](g),
		losers:          flow.NewIndex[listenerKey, *fault](g),
		attachedSets:    flow.NewIndex[input.ID, struct{}](g),
		setsUnknown:     flow.NewIndex[struct{}, struct{}](g),
	}
}

var allSets = input.Ref{Kind: input.KindListenerSet}

// readAllowedListeners fills in g.setNamespaces. A fault refuses the Gateway, as it would else lose all its sets.
func (r *reader) readAllowedListeners(g *gateway) {
	allowed := ptr.Deref(g.spec.AllowedListeners, gw.AllowedListeners{})
	namespaces := ptr.Deref(allowed.Namespaces, gw.ListenerNamespaces{})
	from := ptr.Deref(namespaces.From, gw.NamespacesFromNone)
	if from == gw.NamespacesFromNone {
		return
	}
	selector, f := g.readNamespaces("spec.allowedListeners.namespaces", from, namespaces.Selector)
	if f != nil {
		r.refuseGateway(g, gw.GatewayReasonInvalid, f)
	}
	g.setNamespaces = selector
	g.needs = append(g.needs, allSets)
	if r.Unread(allSets) {
		r.setsUnknown.Add(struct{}{}, struct{}{})
	}
}

// readListenerSet is the stage that checks a ListenerSet, with no look at any other set. One whose parent is not
// served is another controller's, and raises no Problem.
func (r *reader) readListenerSet(doc *input.Document) {
	spec, faults := decodeSpec[gw.ListenerSetSpec](doc)
	written := spec.ParentRef
	parent := parentOf(doc.Ref, gw.ParentReference{
		Group: written.Group, Kind: written.Kind, Namespace: written.Namespace, Name: written.Name,
	})
	g := r.gateways.One(parent.ID)
	if g == nil || parent.Kind != input.KindGateway {
		return
	}
	set := &listenerSet{owner: owner{Age: age.Of(&doc.Meta), decodeFaults: faults}, gateway: g.ID}
	if g.setNamespaces != nil && r.selectsNamespace(g.setNamespaces, doc.Namespace) {
		r.readSetListeners(g, set, spec.Listeners)
	} else {
		cause := fmt.Sprintf("%s takes no ListenerSet from namespace %s", g.Ref, doc.Namespace)
		f := newFault("spec.parentRef", cause, "have that namespace added to the Gateway's allowedListeners")
		r.refuseSet(set, gw.ListenerSetReasonNotAllowed, f)
	}
	r.unsettledSets.Add(doc.ID, set)
	if set.refused != nil {
		return
	}
	r.setsByNamespace.Add(gatewayNamespace{g.ID, doc.Namespace}, set)
	for _, ref := range set.needs {
		r.Need(g.ID.String(), ref)
	}
}

func (r *reader) readSetListeners(g *gateway, set *listenerSet, entries []gw.ListenerEntry) {
	for i, entry := range entries {
		l := r.readListener(g, &set.owner, i, gw.Listener(entry))
		r.checkAgainstGateway(g, l)
		set.listeners = append(set.listeners, l)
	}
	faults := set.faultsOutsideListeners()
	if len(entries) == 0 && len(faults) == 0 {
		faults = append(faults, newFault("spec.listeners", "it has no listener", "add one"))
	}
	for _, f := range faults {
		r.refuseSet(set, gw.ListenerSetReasonInvalid, f)
	}
}

// refuseSet reports every fault, and keeps the first for the status.
func (r *reader) refuseSet(set *listenerSet, reason gw.ListenerSetConditionReason, f *fault) {
	r.fail(ListenerSetRefused, set.Ref, f)
	set.listeners = nil
	if set.refused == nil {
		set.refused = withReason(reason, f)
	}
}

// standardPorts need no listener of the Gateway.
var standardPorts = map[gw.PortNumber]gw.ProtocolType{80: gw.HTTPProtocolType, 443: gw.HTTPSProtocolType}

// firstUnprivilegedPort is the lowest that a process may bind with no special right.
const firstUnprivilegedPort = 1024

// checkAgainstGateway keeps a set's listener to the ports and protocols that the Gateway has chosen, and off its hosts.
// A port that a proxy cannot bind would hold every team's steps, and keep new proxies from getting ready. And a set
// that chose a port's protocol could shut all younger sets out.
func (r *reader) checkAgainstGateway(g *gateway, l *listener) {
	if l.Protocol == gw.UDPProtocolType {
		return // Its ports are not TCP's.
	}
	own := slices.DeleteFunc(slices.Clone(g.listeners), func(other *listener) bool {
		return other.Port != l.Port || !other.isSupported()
	})
	// HTTPS does not offer TLS, whose routes would get past the gateway's HTTP filters.
	isOffered := slices.ContainsFunc(own, func(other *listener) bool { return other.Protocol == l.Protocol })
	for _, other := range own {
		if l.conflict == nil {
			l.conflict = l.conflictWith(other)
		}
	}
	switch {
	case l.conflict != nil:
		r.fail(ListenerRefused, l.key.owner, l.conflict)
		l.refused = l.conflict
	case !isOffered && l.refused == nil && (len(own) > 0 || !r.mayOpenPort(g, l)):
		cause := fmt.Sprintf("%s does not offer port %d for %s", g.Ref, l.Port, l.Protocol)
		const fix = "use one of its ports, or have a listener with this port and protocol added to the Gateway"
		r.refuseListener(l, gw.ListenerReasonPortUnavailable, newFault(l.field+".port", cause, fix))
	case l.refused == nil && l.passesTLS() && g.checksEveryClient(l.Port, own):
		cause := fmt.Sprintf("%s checks the clients of port %d, which Passthrough would get past", g.Ref, l.Port)
		r.refuseListener(l, gw.ListenerReasonUnsupportedValue, newFault(l.field+".tls.mode", cause, "use Terminate"))
	}
}

// checksEveryClient takes the Gateway's own listeners on the port.
func (g *gateway) checksEveryClient(port gw.PortNumber, own []*listener) bool {
	return g.frontend.onPort(port) != (validation{}) && !slices.ContainsFunc(own, (*listener).passesTLS)
}

// mayOpenPort is for a port on which the Gateway has no listener.
func (r *reader) mayOpenPort(g *gateway, l *listener) bool {
	if standardPorts[l.Port] != l.Protocol {
		return false
	}
	isPrivileged := func(l *listener) bool {
		return l.isSupported() && uint32(l.Port)+r.PortOffset < firstUnprivilegedPort
	}
	// A privileged port of the Gateway's own shows that its proxies have the right.
	return !isPrivileged(l) || slices.ContainsFunc(g.listeners, isPrivileged)
}

// conflictWith says why a set's listener must give way to an earlier one of the same port, if it must.
func (l *listener) conflictWith(earlier *listener) *fault {
	switch {
	case !l.mayShare(earlier):
		cause := fmt.Sprintf("listener %s of %s uses port %d for %s",
			earlier.Name, earlier.key.owner, l.Port, earlier.Protocol)
		f := newFault(l.field+".protocol", cause, "use that protocol, or another port")
		return withReason(gw.ListenerReasonProtocolConflict, f)
	case l.host == earlier.host:
		cause := fmt.Sprintf("listener %s of %s has the same port and hostname, and takes precedence",
			earlier.Name, earlier.key.owner)
		f := newFault(l.field+".hostname", cause, "use another hostname, or attach the routes to that listener")
		return withReason(gw.ListenerReasonHostnameConflict, f)
	}
	return nil
}
