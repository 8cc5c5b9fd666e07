package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// reasonParentNotProgrammed is in the spec's text, and has no constant there.
const reasonParentNotProgrammed = "ParentNotProgrammed"

// unknownCount leaves a Gateway's attachedListenerSets as it is stored.
const unknownCount int32 = -1

// countAttachedSets is nil for a Gateway that allows none, as its CRD may be too old to have the field.
func (r *reader) countAttachedSets(g *gateway) *int32 {
	switch {
	case g.setNamespaces == nil:
		return nil
	case r.Unread(allSets):
		return new(unknownCount)
	}
	return new(int32(r.attachedSets.Len(g.ID)))
}

func (r *reader) wantedForListenerSet(doc *input.Document) wantedStatus {
	set := r.sets.One(doc.ID)
	if set == nil {
		return nil
	}
	g := r.gateways.One(set.gateway)
	if g == nil || !g.ours {
		return nil
	}
	var s listenerSetStatus
	withheld := r.whyWithheld(g)
	for _, l := range set.listeners {
		s.Listeners = append(s.Listeners, gw.ListenerEntryStatus(r.listenerStatus(g, l, withheld)))
	}
	notAccepted := set.whyNotAccepted(g)
	// A set that is accepted still names the fault of a listener that is not served.
	isAccepted := condition(accepted, cmp.Or(notAccepted, set.firstListenerFault()))
	notProgrammed := notAccepted
	if notAccepted == nil {
		isAccepted.Status = metav1.ConditionTrue
		if r.whyNotProgrammed(g, withheld) != nil {
			notProgrammed = withReason(reasonParentNotProgrammed, parentFault(g, "programmed"))
		}
	}
	s.Conditions = []metav1.Condition{isAccepted, condition(programmed, notProgrammed)}
	return s
}

// whyNotAccepted is nil for a set that is.
func (set *listenerSet) whyNotAccepted(g *gateway) *fault {
	switch {
	case g.refused != nil:
		return withReason(gw.ListenerSetReasonParentNotAccepted, parentFault(g, "accepted"))
	case set.refused != nil:
		return set.refused
	case !set.servesAny():
		return set.firstListenerFault()
	}
	return nil
}

func parentFault(g *gateway, state string) *fault {
	return newFault("spec.parentRef", fmt.Sprintf("%s is not %s", g.Ref, state), "see its status")
}

// hasUnknownParent is true of a route that names a ListenerSet while those cannot be read.
func (r *reader) hasUnknownParent(ref input.Ref) bool {
	if !r.setsUnknown.Has(struct{}{}) {
		return false
	}
	route := r.routes.One(ref)
	return route != nil && slices.ContainsFunc(route.parents, func(parent gw.ParentReference) bool {
		return parentOf(ref, parent).Kind == input.KindListenerSet
	})
}
