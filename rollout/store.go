package rollout

import (
	"slices"
	"strings"
)

// store holds pods, workloads and EndpointSlices. It remembers which Rollout or Service looked under
// which key, so a change to an object marks exactly those that would now find something else.
type store struct {
	objects map[Ref]Object
	filed   map[key][]Object
	readers map[key][]Ref
	reads   map[Ref][]key
	dirty   map[Ref]bool
}

type key struct {
	by    relation
	ref   Ref
	value string
}

type relation uint8

const (
	byName relation = iota
	byOwner
	byLabel
)

const kindExperiment Kind = "Experiment"

func ownedBy(owner Ref) key { return key{by: byOwner, ref: owner} }

// labelled with no label stands for the whole namespace.
func labelled(namespace, label, value string) key {
	return key{byLabel, Ref{ID: ID{namespace, label}}, value}
}

func newStore() *store {
	return &store{map[Ref]Object{}, map[key][]Object{}, map[key][]Ref{}, map[Ref][]key{}, map[Ref]bool{}}
}

// keysOf files by label only what no owner leads to, which in a cluster is next to nothing.
func keysOf(object Object) []key {
	m := object.Metadata()
	byLabels := func(labels map[string]string) []key {
		keys := []key{labelled(m.Namespace, "", "")}
		for label, value := range labels {
			keys = append(keys, labelled(m.Namespace, label, value))
		}
		return keys
	}
	switch o := object.(type) {
	case *EndpointSlice:
		return []key{ownedBy(Ref{KindService, ID{m.Namespace, o.Service}})}
	case *Workload:
		switch m.Owner.Kind {
		case kindExperiment:
			return byLabels(o.Template.Labels)
		case KindRollout:
			return []key{ownedBy(m.Owner)}
		}
	case *Pod:
		hash := m.Labels[HashLabel]
		if hash == "" {
			return nil
		} else if m.Owner.Name == "" {
			return byLabels(m.Labels)
		}
		// The name of its ReplicaSet leads to the Rollout, even if the pod's watch is ahead of the other.
		if name, ok := strings.CutSuffix(m.Owner.Name, "-"+hash); ok && m.Owner.Kind == KindReplicaSet {
			return []key{ownedBy(m.Owner), ownedBy(Ref{KindRollout, ID{m.Namespace, name}})}
		}
		return []key{ownedBy(m.Owner)}
	}
	return nil
}

// set stores an object, or with nil deletes it.
func (s *store) set(ref Ref, object Object) {
	s.touch(key{by: byName, ref: ref})
	if old := s.objects[ref]; old != nil {
		delete(s.objects, ref)
		for _, k := range keysOf(old) {
			unfile(s.filed, k, old)
			s.touch(k)
		}
	}
	if object != nil {
		s.objects[ref] = object
		for _, k := range keysOf(object) {
			s.filed[k] = append(s.filed[k], object)
			s.touch(k)
		}
	}
}

func (s *store) touch(k key) {
	for _, reader := range s.readers[k] {
		s.dirty[reader] = true
	}
}

func unfile[V comparable](index map[key][]V, k key, value V) {
	values := index[k]
	if i := slices.Index(values, value); len(values) > 1 {
		index[k] = slices.Delete(values, i, i+1)
	} else {
		delete(index, k)
	}
}

// view is the store as one Rollout or Service reads it.
type view struct {
	store  *store
	reader Ref
}

// view forgets what the reader has read before.
func (s *store) view(reader Ref) view {
	for _, k := range s.reads[reader] {
		unfile(s.readers, k, reader)
	}
	delete(s.reads, reader)
	return view{s, reader}
}

// under returns the objects under a key, in no fixed order.
func (v view) under(k key) []Object {
	v.store.readers[k] = append(v.store.readers[k], v.reader)
	v.store.reads[v.reader] = append(v.store.reads[v.reader], k)
	return v.store.filed[k]
}

func (v view) get(kind Kind, name string) Object {
	ref := Ref{kind, ID{v.reader.Namespace, name}}
	v.under(key{by: byName, ref: ref})
	return v.store.objects[ref]
}

// labelled returns at least the objects that have all these labels. Any one label would do; the rarest is cheapest.
func (v view) labelled(labels map[string]string) []Object {
	best, least := labelled(v.reader.Namespace, "", ""), -1
	for label, value := range labels {
		k := labelled(v.reader.Namespace, label, value)
		if n := len(v.store.filed[k]) + len(v.store.readers[k]); least < 0 || n < least {
			best, least = k, n
		}
	}
	return v.under(best)
}

// ofType picks the objects of one type, and sorts them by name.
func ofType[T Object](objects []Object) []T {
	var out []T
	for _, o := range objects {
		if t, ok := o.(T); ok {
			out = append(out, t)
		}
	}
	slices.SortFunc(out, func(a, b T) int { return strings.Compare(a.Metadata().Name, b.Metadata().Name) })
	return out
}
