package gatewayapi

import (
	"encoding/json"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	routeStatus        []gw.RouteParentStatus
	policyStatus       []gw.PolicyAncestorStatus
)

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

// mergeInto leaves other controllers' entries as they are, and all entries in their order. Otherwise two
// controllers would keep undoing each other's writes.
func (want routeStatus) mergeInto(stored []byte, generation int64) (json.RawMessage, error) {
	return editStatus(stored, func(s *gw.RouteStatus) {
		s.Parents = slices.DeleteFunc(s.Parents, func(p gw.RouteParentStatus) bool {
			return p.ControllerName == ControllerName && indexOfParent(want, p) < 0
		})
		for _, p := range want {
			i := indexOfParent(s.Parents, p)
			if i < 0 {
				i = len(s.Parents)
				s.Parents = append(s.Parents, gw.RouteParentStatus{ParentRef: p.ParentRef, ControllerName: ControllerName})
			}
			s.Parents[i].Conditions = mergeConditions(s.Parents[i].Conditions, p.Conditions, generation)
		}
	})
}

// indexOfParent finds the entry with the same controller and parentRef, or gives -1.
func indexOfParent(entries []gw.RouteParentStatus, like gw.RouteParentStatus) int {
	return slices.IndexFunc(entries, func(p gw.RouteParentStatus) bool {
		return p.ControllerName == like.ControllerName && reflect.DeepEqual(p.ParentRef, like.ParentRef)
	})
}

// mergeInto treats other controllers' entries as a route's does.
func (want policyStatus) mergeInto(stored []byte, generation int64) (json.RawMessage, error) {
	return editStatus(stored, func(s *gw.PolicyStatus) {
		s.Ancestors = slices.DeleteFunc(s.Ancestors, func(a gw.PolicyAncestorStatus) bool {
			return a.ControllerName == ControllerName && indexOfAncestor(want, a) < 0
		})
		for _, a := range want {
			i := indexOfAncestor(s.Ancestors, a)
			if i < 0 {
				i = len(s.Ancestors)
				entry := gw.PolicyAncestorStatus{AncestorRef: a.AncestorRef, ControllerName: ControllerName}
				s.Ancestors = append(s.Ancestors, entry)
			}
			s.Ancestors[i].Conditions = mergeConditions(s.Ancestors[i].Conditions, a.Conditions, generation)
		}
	})
}

func indexOfAncestor(entries []gw.PolicyAncestorStatus, like gw.PolicyAncestorStatus) int {
	return slices.IndexFunc(entries, func(a gw.PolicyAncestorStatus) bool {
		return a.ControllerName == like.ControllerName && reflect.DeepEqual(a.AncestorRef, like.AncestorRef)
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
