package gatewayapi

import (
	"encoding/json"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"
)

// wantedStatus is our part of an object's status. Other controllers may have written the rest.
type wantedStatus interface {
	// mergeInto returns the status to write, or nil if the stored one is already as wanted.
	mergeInto(stored []byte, generation int64) (json.RawMessage, error)
}

type (
	gatewayClassStatus gw.GatewayClassStatus
	gatewayStatus      gw.GatewayStatus
	listenerSetStatus  gw.ListenerSetStatus
	routeStatus        []gw.RouteParentStatus
	// policyStatus has its ancestors in the form of a route's parents, as the two are merged alike.
	policyStatus []gw.RouteParentStatus
)

// sharedRouteStatus has our entries for a route. Another installation of ours may write those for leftAlone.
type sharedRouteStatus struct {
	ours      routeStatus
	leftAlone []gw.ParentReference
}

func (want gatewayClassStatus) mergeInto(stored []byte, generation int64) (json.RawMessage, error) {
	return editStatus(stored, func(s *gw.GatewayClassStatus) {
		s.Conditions = mergeConditions(s.Conditions, want.Conditions, generation)
		s.SupportedFeatures = want.SupportedFeatures
	})
}

func (want gatewayStatus) mergeInto(stored []byte, generation int64) (json.RawMessage, error) {
	return editStatus(stored, func(s *gw.GatewayStatus) {
		listeners := slices.Clone(want.Listeners)
		for i, l := range listeners {
			listeners[i].Conditions = mergeConditions(listenerConditions(s, l.Name), l.Conditions, generation)
		}
		s.Listeners = listeners
		s.Addresses = want.Addresses
		if ptr.Deref(want.AttachedListenerSets, 0) != unknownCount {
			s.AttachedListenerSets = want.AttachedListenerSets
		}
		s.Conditions = mergeConditions(s.Conditions, want.Conditions, generation)
	})
}

func listenerConditions(s *gw.GatewayStatus, name gw.SectionName) []metav1.Condition {
	for _, l := range s.Listeners {
		if l.Name == name {
			return l.Conditions
		}
	}
	return nil
}

func (want listenerSetStatus) mergeInto(stored []byte, generation int64) (json.RawMessage, error) {
	return editStatus(stored, func(s *gw.ListenerSetStatus) {
		conditions := map[gw.SectionName][]metav1.Condition{}
		for _, l := range s.Listeners {
			conditions[l.Name] = l.Conditions
		}
		s.Listeners = slices.Clone(want.Listeners)
		for i, l := range s.Listeners {
			s.Listeners[i].Conditions = mergeConditions(conditions[l.Name], l.Conditions, generation)
		}
		s.Conditions = mergeConditions(s.Conditions, want.Conditions, generation)
	})
}

func (want sharedRouteStatus) mergeInto(stored []byte, generation int64) (json.RawMessage, error) {
	return editStatus(stored, func(s *gw.RouteStatus) {
		s.Parents = mergeParents(s.Parents, want.ours, want.leftAlone, generation)
	})
}

func (want policyStatus) mergeInto(stored []byte, generation int64) (json.RawMessage, error) {
	return editStatus(stored, func(s *gw.PolicyStatus) {
		merged := mergeParents(asParents(s.Ancestors), want, nil, generation)
		// The CRD demands the list, so an empty one must not become null.
		s.Ancestors = s.Ancestors[:0]
		for _, p := range merged {
			a := gw.PolicyAncestorStatus{AncestorRef: p.ParentRef, ControllerName: p.ControllerName, Conditions: p.Conditions}
			s.Ancestors = append(s.Ancestors, a)
		}
	})
}

func asParents(ancestors []gw.PolicyAncestorStatus) (parents []gw.RouteParentStatus) {
	for _, a := range ancestors {
		p := gw.RouteParentStatus{ParentRef: a.AncestorRef, ControllerName: a.ControllerName, Conditions: a.Conditions}
		parents = append(parents, p)
	}
	return parents
}

// mergeParents leaves other controllers' entries as they are, and all entries in their order. Otherwise two
// controllers would keep undoing each other's writes.
func mergeParents(
	stored, want []gw.RouteParentStatus, leftAlone []gw.ParentReference, generation int64,
) []gw.RouteParentStatus {
	stored = slices.DeleteFunc(stored, func(p gw.RouteParentStatus) bool {
		isParent := func(parent gw.ParentReference) bool { return reflect.DeepEqual(parent, p.ParentRef) }
		return p.ControllerName == ControllerName && indexOfParent(want, p) < 0 && !slices.ContainsFunc(leftAlone, isParent)
	})
	for _, p := range want {
		i := indexOfParent(stored, p)
		if i < 0 {
			i = len(stored)
			stored = append(stored, gw.RouteParentStatus{ParentRef: p.ParentRef, ControllerName: ControllerName})
		}
		stored[i].Conditions = mergeConditions(stored[i].Conditions, p.Conditions, generation)
	}
	return stored
}

// indexOfParent finds the entry with the same controller and parentRef, or gives -1.
func indexOfParent(entries []gw.RouteParentStatus, like gw.RouteParentStatus) int {
	return slices.IndexFunc(entries, func(p gw.RouteParentStatus) bool {
		return p.ControllerName == like.ControllerName && reflect.DeepEqual(p.ParentRef, like.ParentRef)
	})
}

// editStatus returns a stored status as edit leaves it, or nil if it is the same.
func editStatus[S any](stored []byte, edit func(*S)) (json.RawMessage, error) {
	var before, after S
	if len(stored) > 0 {
		// It is decoded twice, so that the two share no slice.
		if err := json.Unmarshal(stored, &before); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(stored, &after); err != nil {
			return nil, err
		}
	}
	edit(&after)
	if equality.Semantic.DeepEqual(before, after) {
		return nil, nil
	}
	return json.Marshal(after)
}

// mergeConditions keeps the time of each last transition, and the conditions that others have added.
func mergeConditions(stored, want []metav1.Condition, generation int64) []metav1.Condition {
	for _, conditionType := range optionalConditions {
		if meta.FindStatusCondition(want, conditionType) == nil {
			meta.RemoveStatusCondition(&stored, conditionType)
		}
	}
	for _, c := range want {
		c.ObservedGeneration = generation
		meta.SetStatusCondition(&stored, c)
	}
	return stored
}
