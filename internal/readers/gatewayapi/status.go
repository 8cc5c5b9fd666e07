package gatewayapi

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// addStatusStages tells the writer what each object's status should be, whenever that or the stored one changes.
func (r *reader) addStatusStages() {
	// A status made from part of the objects would tell other controllers that live routes are gone.
	needs := []input.Ref{{Kind: input.KindGatewayClass}, {Kind: input.KindGateway}, {Kind: input.KindNamespace}}
	needs = append(needs, routeNeeds...)
	for _, kind := range forwardedKinds {
		needs = append(needs, input.Ref{Kind: kind})
	}
	flow.Once(r.Graph, func() {
		if slices.ContainsFunc(needs, r.Unread) {
			r.anyUnread.Add(struct{}{}, struct{}{})
		}
	})
	r.EachDocument(input.KindGatewayClass, func(*input.Document) { r.anyClass.Add(struct{}{}, struct{}{}) })
	r.addStatusStage(input.KindGatewayClass, r.wantedForClass)
	r.addStatusStage(input.KindGateway, r.wantedForGateway)
	r.addStatusStage(input.KindListenerSet, r.wantedForListenerSet)
	for _, kind := range routeKinds {
		r.addStatusStage(kind, r.wantedForRoute)
	}
	r.addStatusStage(input.KindBackendTLSPolicy, r.wantedForTLSPolicy)
}

// addStatusStage adds a job for each object of a kind. wantedFor returns nil for one whose status is not ours.
func (r *reader) addStatusStage(kind input.Kind, wantedFor func(*input.Document) wantedStatus) {
	flow.Each(r.Graph, func(id input.ID) {
		ref := input.Ref{Kind: kind, ID: id}
		s := status{doc: r.Document(ref)}
		if s.doc != nil && !r.anyUnread.Has(struct{}{}) {
			s.want = wantedFor(s.doc)
		}
		r.Status.staged[ref] = s
	}, r.Versions(kind), r.Changes(kind))
}

func (r *reader) wantedForClass(doc *input.Document) wantedStatus {
	class := r.classes.One(doc.Name)
	if !class.ours {
		return nil
	}
	s := gatewayClassStatus{Conditions: []metav1.Condition{condition(accepted, class.refused)}}
	for _, name := range slices.Sorted(slices.Values(supportedFeatures)) {
		s.SupportedFeatures = append(s.SupportedFeatures, gw.SupportedFeature{Name: gw.FeatureName(name)})
	}
	return s
}

func (r *reader) wantedForGateway(doc *input.Document) wantedStatus {
	g := r.gateways.One(doc.ID)
	if g == nil || !g.ours {
		return nil
	}
	s := gatewayStatus{Addresses: statusAddresses(r.addressesOf(g))}
	s.AttachedListenerSets = r.countAttachedSets(g)
	withheld := r.whyWithheld(g)
	for _, l := range g.listeners {
		s.Listeners = append(s.Listeners, r.listenerStatus(g, l, withheld))
	}
	s.Conditions = []metav1.Condition{r.acceptedCondition(g), condition(programmed, r.whyNotProgrammed(g, withheld))}
	if g.clientCredential != "" {
		s.Conditions = append(s.Conditions, condition(resolvedRefs, g.firstUnresolved()))
	}
	s.Conditions = appendErrorCondition(s.Conditions, insecureFrontend, g.frontend.insecure)
	return s
}

// whyWithheld is for a Gateway that is valid and still withheld, as for one of Istio's policies.
func (r *reader) whyWithheld(g *gateway) *fault {
	if g.refused != nil || !r.Withheld(g.ID.String()) {
		return nil
	}
	f := newFault("", "its proxies are sent no routes", "`rollout-xds status` has the Problem")
	return withReason(gw.GatewayReasonPending, f)
}

// firstUnresolved is the fault of the client certificate, or else sums up those of the listeners' references.
func (g *gateway) firstUnresolved() *fault {
	if g.unresolved != nil {
		return g.unresolved
	}
	for _, l := range g.listeners {
		if l.unresolved != nil {
			return withReason(gw.GatewayReasonListenersNotResolved, l.unresolved)
		}
	}
	return nil
}

func statusAddresses(addresses []string) (list []gw.GatewayStatusAddress) {
	const maxAddresses = 16 // the CRD's limit
	for _, address := range addresses[:min(len(addresses), maxAddresses)] {
		addressType := gw.IPAddressType
		if _, err := netip.ParseAddr(address); err != nil {
			addressType = gw.HostnameAddressType
		}
		list = append(list, gw.GatewayStatusAddress{Type: &addressType, Value: address})
	}
	return list
}

// firstListenerFault says why the first listener that is not served is not. It is nil if all are served.
func (o *owner) firstListenerFault() *fault {
	for _, l := range o.listeners {
		if !l.isServed() {
			return withReason(gw.GatewayReasonListenersNotValid, cmp.Or(l.refused, l.unresolved))
		}
	}
	return nil
}

func (o *owner) servesAny() bool { return slices.ContainsFunc(o.listeners, (*listener).isServed) }

// acceptedCondition is true while any listener or set is accepted, and then still names another listener's fault.
func (r *reader) acceptedCondition(g *gateway) metav1.Condition {
	c := condition(accepted, cmp.Or(g.refused, g.firstListenerFault()))
	anyAccepted := slices.ContainsFunc(g.listeners, func(l *listener) bool { return l.refused == nil })
	if g.refused == nil && (anyAccepted || r.attachedSets.Has(g.ID)) {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// whyNotProgrammed is nil for a Gateway that is.
func (r *reader) whyNotProgrammed(g *gateway, withheld *fault) *fault {
	listenerFault := g.firstListenerFault()
	addressFault := r.checkAddresses(g)
	switch {
	case g.refused != nil:
		return withReason(gw.GatewayReasonInvalid, g.refused)
	case listenerFault != nil && !g.servesAny() && !r.attachedSets.Has(g.ID):
		return withReason(gw.GatewayReasonInvalid, listenerFault)
	case withheld != nil:
		return withheld
	case addressFault != nil:
		return withReason(gw.GatewayReasonAddressNotAssigned, addressFault)
	case len(r.addressesOf(g)) == 0:
		cause := fmt.Sprintf("no Service with an address in namespace %s is labelled %s=%s",
			g.Namespace, gw.GatewayNameLabelKey, g.Name)
		const fix = "put that label on the Service in front of the proxies"
		return withReason(gw.GatewayReasonAddressNotAssigned, newFault("", cause, fix))
	}
	return nil
}

func (r *reader) listenerStatus(g *gateway, l *listener, withheld *fault) gw.ListenerStatus {
	notProgrammed := withheld
	switch {
	case l.conflict != nil && l.key.owner.Kind == input.KindListenerSet:
		notProgrammed = l.conflict // The conformance suite asks this of a set's listener.
	case g.refused != nil || !l.isServed():
		notProgrammed = withReason(gw.ListenerReasonInvalid, cmp.Or(g.refused, l.refused, l.unresolved))
	}
	conditions := []metav1.Condition{
		condition(accepted, l.refused),
		condition(programmed, notProgrammed),
		condition(resolvedRefs, l.unresolved),
	}
	conditions = appendErrorCondition(conditions, conflicted, l.conflict)
	conditions = appendErrorCondition(conditions, overlapping, l.overlap)
	kinds := []gw.RouteGroupKind{}
	for _, kind := range l.kinds {
		kinds = append(kinds, gw.RouteGroupKind{Group: new(gw.Group(gw.GroupName)), Kind: gw.Kind(kind)})
	}
	return gw.ListenerStatus{
		Name:           l.Name,
		AttachedRoutes: int32(r.routesOnListener.Len(l.key)),
		SupportedKinds: kinds,
		Conditions:     conditions,
	}
}

// parentStatus is a route's entry for one parent, as far as attachRoute can tell.
func parentStatus(route *checkedRoute, parent gw.ParentReference, notAttached *fault) gw.RouteParentStatus {
	notAccepted := notAttached
	if notAttached == nil && route.refusedRules == len(route.rules) {
		notAccepted = route.refused
	}
	conditions := []metav1.Condition{condition(accepted, notAccepted), condition(resolvedRefs, route.unresolved)}
	if notAccepted == nil && route.refused != nil {
		dropped := *route.refused
		dropped.field = "Dropped Rule: " + dropped.field // The spec asks that the message start with these words.
		conditions = appendErrorCondition(conditions, partiallyInvalid, &dropped)
	}
	return gw.RouteParentStatus{ParentRef: parent, ControllerName: ControllerName, Conditions: conditions}
}

// wantedForRoute takes the entries that attachRoute made. If the Planner has since left the route out as too
// large, none of them is Accepted.
func (r *reader) wantedForRoute(doc *input.Document) wantedStatus {
	if r.hasUnknownParent(doc.Ref) {
		return nil
	}
	parents := r.routeStatuses.One(doc.Ref)
	// A route that has left our Gateways still has entries to remove.
	if len(parents) == 0 && !bytes.Contains(doc.Status, []byte(`"`+ControllerName+`"`)) {
		return nil
	}
	if tooLarge := r.TooLarge(doc.Ref); tooLarge != nil {
		parents = refusedAs(tooLarge, parents)
	}
	return sharedRouteStatus{ours: parents, leftAlone: r.parentsOutOfReach(doc)}
}

// parentsOutOfReach lists a route's parents of a sort that this installation cannot serve at all. Another may serve
// them, under the same controller name, and would write each entry again as soon as it was removed.
func (r *reader) parentsOutOfReach(doc *input.Document) []gw.ParentReference {
	return slices.DeleteFunc(writtenParents(doc), func(parent gw.ParentReference) bool {
		if isService(parent) {
			return r.Mesh.Exists()
		}
		return r.anyClass.Has(struct{}{})
	})
}

func refusedAs(tooLarge *input.Problem, parents routeStatus) routeStatus {
	f := withReason(gw.RouteReasonUnsupportedValue, newFault(tooLarge.Field, tooLarge.Cause, tooLarge.Fix))
	notAccepted := condition(accepted, f)
	// The values in an Index must not change, so edit copies.
	parents = slices.Clone(parents)
	for i := range parents {
		parents[i].Conditions = slices.Clone(parents[i].Conditions)
		*meta.FindStatusCondition(parents[i].Conditions, accepted) = notAccepted
	}
	return parents
}
