package catalog

import (
	"maps"
	"reflect"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Set stores a Service, a Secret, a ConfigMap or a Document, or with nil deletes it. It wakes the jobs that read
// the object only if something that they may read has changed.
func (o *Objects) Set(ref input.Ref, object input.Object) {
	var existed, same bool
	switch ref.Kind {
	case input.KindService:
		service, _ := object.(*input.Service)
		existed, same = store(o.services, ref.ID, service, o.sameService)
	case input.KindSecret:
		secret, _ := object.(*input.Secret)
		existed, same = store(o.secrets, ref.ID, secret, sameSecret)
		if !same {
			delete(o.keyPairs, ref.ID)
		}
	case input.KindConfigMap:
		configMap, _ := object.(*input.ConfigMap)
		sameCA := func(a, b *input.ConfigMap) bool { return a.CA == b.CA && a.HasCRL == b.HasCRL }
		existed, same = store(o.configMaps, ref.ID, configMap, sameCA)
	default:
		if o.documents[ref.Kind] == nil {
			o.documents[ref.Kind] = map[input.ID]*input.Document{}
		}
		doc, _ := object.(*input.Document)
		existed, same = store(o.documents[ref.Kind], ref.ID, doc, sameSpec)
		o.Versions(ref.Kind).Touch(ref.ID)
	}
	if exists := object != nil; exists != existed {
		o.setName(ref, exists)
	}
	if !same {
		o.Changes(ref.Kind).Touch(ref.ID)
	}
	// A plain Reader may look at any field of a Document or a Secret.
	if !same || ref.Kind != input.KindService {
		o.anyChange.Touch(struct{}{})
	}
}

// SetProfile stores the Profile of a Rollout, or with nil deletes it.
func (o *Objects) SetProfile(id input.ID, source *ProfileSource) {
	switch old := o.profiles[id]; {
	case source == nil:
		delete(o.profiles, id)
	case old != nil && reflect.DeepEqual(old.ProfileSource, source):
		// It has changed and changed back. Profiles are told apart by their address, so the old one stays.
		return
	default:
		o.profiles[id] = newProfile(source)
	}
	o.Changes(input.KindRollout).Touch(id)
	o.anyChange.Touch(struct{}{})
}

// store puts an object in, or with nil deletes it, and compares it with the one before.
func store[T any](objects map[input.ID]*T, id input.ID, object *T, equal func(old, now *T) bool) (existed, same bool) {
	old := objects[id]
	if object == nil {
		delete(objects, id)
	} else {
		objects[id] = object
	}
	if old == nil || object == nil {
		return old != nil, old == object
	}
	return true, old == object || equal(old, object)
}

func (o *Objects) setName(ref input.Ref, exists bool) {
	inNamespace := allOf(ref.Kind, ref.Namespace)
	if o.names[inNamespace] == nil {
		o.names[inNamespace] = map[string]struct{}{}
	}
	if exists {
		o.names[inNamespace][ref.Name] = struct{}{}
	} else {
		delete(o.names[inNamespace], ref.Name)
	}
	if len(o.names[inNamespace]) == 0 {
		delete(o.names, inNamespace)
	}
	for _, list := range []input.Ref{inNamespace, allOf(ref.Kind, "")} {
		// A longer list was empty for Names before, and still is.
		if o.count(list) <= maxNames+1 {
			o.nameChanges.Touch(list)
		}
	}
}

// sameService ignores the hash where Argo switches it: that changes at every update, and flaps on an abort.
func (o *Objects) sameService(a, b *input.Service) bool {
	if !o.rollouts.naming.Has(b.ID) && a.Selector[input.HashLabel] != b.Selector[input.HashLabel] {
		return false
	}
	return HasLabels(a.Selector, b.Selector) &&
		HasLabels(b.Selector, a.Selector) &&
		a.ExternalName == b.ExternalName &&
		a.NamesService == b.NamesService &&
		a.Family == b.Family &&
		slices.Equal(a.Ports, b.Ports) &&
		slices.Equal(a.OtherPorts, b.OtherPorts) &&
		slices.Equal(a.Addresses, b.Addresses) &&
		maps.Equal(a.Labels, b.Labels)
}

func sameSecret(a, b *input.Secret) bool {
	sameCA := slices.Equal(a.CA, b.CA) && a.HasCRL == b.HasCRL
	return sameCA && slices.Equal(a.Chain, b.Chain) && slices.Equal(a.Key, b.Key)
}

// sameSpec ignores what a write of the status changes.
func sameSpec(old, now *input.Document) bool {
	rest := *now
	rest.Status = old.Status
	rest.ResourceVersion = old.ResourceVersion
	rest.Generation = old.Generation
	return reflect.DeepEqual(old, &rest)
}
