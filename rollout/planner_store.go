package rollout

import (
	"math"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// store holds what derive reads: pods, workloads and EndpointSlices. It remembers which Rollout or Service looked
// under which key, so a change to an object marks exactly those that would now find something else.
type store struct {
	objects map[input.Ref]input.Object
	byKey   map[storeKey][]input.Object
	// dependents and lookups hold the same pairs, each way round.
	dependents map[storeKey][]input.Ref
	lookups    map[input.Ref][]storeKey
	// dirty are the Rollouts and Services to derive at the next Flush.
	dirty map[input.Ref]bool
}

// storeKey is something to look objects up by.
type storeKey struct {
	by    relation
	ref   input.Ref
	value string
}

type relation uint8

const (
	byName relation = iota
	byOwner
	byLabel
)

const kindExperiment input.Kind = "Experiment"

func nameKey(ref input.Ref) storeKey { return storeKey{by: byName, ref: ref} }

func ownerKey(owner input.Ref) storeKey { return storeKey{by: byOwner, ref: owner} }

// labelKey with no label stands for the whole namespace.
func labelKey(namespace, label, value string) storeKey {
	return storeKey{by: byLabel, ref: input.Ref{ID: input.ID{Namespace: namespace, Name: label}}, value: value}
}

func newStore() *store {
	return &store{
		objects:    map[input.Ref]input.Object{},
		byKey:      map[storeKey][]input.Object{},
		dependents: map[storeKey][]input.Ref{},
		lookups:    map[input.Ref][]storeKey{},
		dirty:      map[input.Ref]bool{},
	}
}

// keysOf gives an object's keys, apart from its name. Labels are used only where no owner leads to the
// Rollout, which in a cluster is seldom.
func keysOf(object input.Object) []storeKey {
	switch o := object.(type) {
	case *input.EndpointSlice:
		return []storeKey{ownerKey(serviceRef(input.ID{Namespace: o.Namespace, Name: o.Service}))}
	case *input.Workload:
		switch o.Owner.Kind {
		case kindExperiment:
			return labelKeys(o.Namespace, o.Template.Labels)
		case input.KindRollout:
			return []storeKey{ownerKey(o.Owner)}
		}
	case *input.Pod:
		return podKeys(o)
	}
	return nil
}

func podKeys(pod *input.Pod) []storeKey {
	hash := pod.Labels[input.HashLabel]
	if hash == "" {
		return nil
	}
	if pod.Owner.Name == "" {
		return labelKeys(pod.Namespace, pod.Labels)
	}
	// Argo names a ReplicaSet ROLLOUT-HASH. That leads to the Rollout even before the ReplicaSet is seen.
	name, ok := strings.CutSuffix(pod.Owner.Name, "-"+hash)
	if ok && pod.Owner.Kind == input.KindReplicaSet {
		return []storeKey{ownerKey(pod.Owner), ownerKey(rolloutRef(input.ID{Namespace: pod.Namespace, Name: name}))}
	}
	return []storeKey{ownerKey(pod.Owner)}
}

func labelKeys(namespace string, podLabels map[string]string) []storeKey {
	keys := []storeKey{labelKey(namespace, "", "")}
	for label, value := range podLabels {
		keys = append(keys, labelKey(namespace, label, value))
	}
	return keys
}

// set stores an object, or with nil deletes it.
func (s *store) set(ref input.Ref, object input.Object) {
	s.markDependents(nameKey(ref))
	if old := s.objects[ref]; old != nil {
		delete(s.objects, ref)
		for _, key := range keysOf(old) {
			removeFrom(s.byKey, key, old)
			s.markDependents(key)
		}
	}
	if object != nil {
		s.objects[ref] = object
		for _, key := range keysOf(object) {
			s.byKey[key] = append(s.byKey[key], object)
			s.markDependents(key)
		}
	}
}

func (s *store) markDependents(key storeKey) {
	for _, dependent := range s.dependents[key] {
		s.dirty[dependent] = true
	}
}

// removeFrom needs the value to be under the key.
func removeFrom[V comparable](index map[storeKey][]V, key storeKey, value V) {
	values := index[key]
	if len(values) <= 1 {
		delete(index, key)
		return
	}
	i := slices.Index(values, value)
	index[key] = slices.Delete(values, i, i+1)
}

// view is the store as one Rollout or Service reads it. Each lookup makes that a dependent of the key.
type view struct {
	store     *store
	dependent input.Ref
}

// view forgets the dependent's earlier lookups.
func (s *store) view(dependent input.Ref) view {
	for _, key := range s.lookups[dependent] {
		removeFrom(s.dependents, key, dependent)
	}
	delete(s.lookups, dependent)
	return view{s, dependent}
}

func (v view) dependOn(key storeKey) {
	v.store.dependents[key] = append(v.store.dependents[key], v.dependent)
	v.store.lookups[v.dependent] = append(v.store.lookups[v.dependent], key)
}

// get looks in the dependent's namespace.
func (v view) get(kind input.Kind, name string) input.Object {
	ref := input.Ref{Kind: kind, ID: input.ID{Namespace: v.dependent.Namespace, Name: name}}
	v.dependOn(nameKey(ref))
	return v.store.objects[ref]
}

// ownedBy returns the objects in no fixed order. Those of a Rollout include its ReplicaSets' pods.
func (v view) ownedBy(owner input.Ref) []input.Object {
	v.dependOn(ownerKey(owner))
	return v.store.byKey[ownerKey(owner)]
}

// labelled returns, of the objects that are kept by label, at least those that have all of these.
// Each of those is under every one of the labels, so it looks under the rarest.
func (v view) labelled(wanted map[string]string) []input.Object {
	rarest := labelKey(v.dependent.Namespace, "", "")
	fewest := math.MaxInt
	for label, value := range wanted {
		key := labelKey(v.dependent.Namespace, label, value)
		if n := len(v.store.byKey[key]) + len(v.store.dependents[key]); n < fewest {
			rarest = key
			fewest = n
		}
	}
	v.dependOn(rarest)
	return v.store.byKey[rarest]
}

// ofType picks the objects of one type, and sorts them by name.
func ofType[T input.Object](objects []input.Object) []T {
	var out []T
	for _, o := range objects {
		if t, ok := o.(T); ok {
			out = append(out, t)
		}
	}
	slices.SortFunc(out, func(a, b T) int { return strings.Compare(a.Metadata().Name, b.Metadata().Name) })
	return out
}
