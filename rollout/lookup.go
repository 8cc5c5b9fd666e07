package rollout

import (
	"maps"
	"reflect"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/flow"
)

// Objects is what a Reader may see: nothing that changes with a step or a pod. It must not be modified.
// A StagedReader uses only the methods, which record what it has looked at.
type Objects struct {
	// Rollouts are there for their trafficRouting. A Reader is not run again when a step or a status changes.
	Rollouts  map[ID]*Rollout
	Services  map[ID]*Service
	Secrets   map[ID]*Secret
	Documents map[Kind]map[ID]*Document

	graph    *flow.Graph
	subjects map[ID]*subject
	owners   owners
	// keyPairs keeps what Validate said of a Secret, as that takes a millisecond.
	keyPairs map[ID]error
	// names holds those of each kind and namespace, under a Ref with no name.
	names map[Ref]map[string]struct{}

	// changes are by kind. A Document's versions include those that differ only in their status.
	changes, versions map[Kind]*flow.Signal[ID]
	nameChanges       *flow.Signal[Ref]
	anyChange         *flow.Signal[struct{}]
}

func newObjects(g *flow.Graph) *Objects {
	o := &Objects{
		Rollouts: map[ID]*Rollout{}, Services: map[ID]*Service{}, Secrets: map[ID]*Secret{}, Documents: map[Kind]map[ID]*Document{},
		graph: g, subjects: map[ID]*subject{}, keyPairs: map[ID]error{}, names: map[Ref]map[string]struct{}{},
		changes: map[Kind]*flow.Signal[ID]{}, versions: map[Kind]*flow.Signal[ID]{},
		nameChanges: flow.NewSignal[Ref](g), anyChange: flow.NewSignal[struct{}](g),
	}
	o.indexOwners()
	return o
}

func (o *Objects) signal(of map[Kind]*flow.Signal[ID], kind Kind) *flow.Signal[ID] {
	if of[kind] == nil {
		of[kind] = flow.NewSignal[ID](o.graph)
	}
	return of[kind]
}

// Changes is the source of a stage that has a job for each object of a kind.
func (o *Objects) Changes(kind Kind) *flow.Signal[ID] { return o.signal(o.changes, kind) }

// Versions is Changes for a stage that reads a Document's status too.
func (o *Objects) Versions(kind Kind) *flow.Signal[ID] { return o.signal(o.versions, kind) }

// Service is nil for one that does not exist.
func (o *Objects) Service(id ID) *Service {
	o.Changes(KindService).Read(id)
	return o.Services[id]
}

// Document is nil for one that does not exist. Its status and its versions count only under Versions.
func (o *Objects) Document(ref Ref) *Document {
	o.Changes(ref.Kind).Read(ref.ID)
	return o.Documents[ref.Kind][ref.ID]
}

func (o *Objects) secret(id ID) *Secret {
	o.Changes(KindSecret).Read(id)
	return o.Secrets[id]
}

func (o *Objects) subject(id ID) *subject {
	o.Changes(KindRollout).Read(id)
	return o.subjects[id]
}

// KeyPair reports whether a TLS Secret exists, and why Envoy would refuse it.
func (o *Objects) KeyPair(id ID) (exists bool, fault error) {
	secret := o.secret(id)
	if secret == nil {
		return false, nil
	}
	fault, known := o.keyPairs[id]
	if !known {
		fault = secret.Validate()
		o.keyPairs[id] = fault
	}
	return true, fault
}

// maxNames bounds the search for a name that was meant, which is made again at each new name.
const maxNames = 256

// Names lists the objects of a kind in a namespace, or with none in all, for a suggestion. It is empty if they are many.
func (o *Objects) Names(kind Kind, namespace string) []ID {
	at := Ref{kind, ID{Namespace: namespace}}
	o.nameChanges.Read(at)
	if o.count(at) > maxNames {
		return nil
	}
	if namespace == "" {
		return slices.SortedFunc(maps.Keys(o.Documents[kind]), ID.Compare)
	}
	var ids []ID
	for _, name := range slices.Sorted(maps.Keys(o.names[at])) {
		ids = append(ids, ID{namespace, name})
	}
	return ids
}

func (o *Objects) count(at Ref) int {
	if at.Namespace == "" {
		return len(o.Documents[at.Kind])
	}
	return len(o.names[at])
}

// set stores a Service, a Secret or a Document, or with nil deletes it.
func (o *Objects) set(ref Ref, object Object) {
	var same, existed bool
	switch ref.Kind {
	case KindService:
		service, _ := object.(*Service)
		old := swap(o.Services, ref.ID, service)
		existed = old != nil
		same = old == service || existed && service != nil && o.sameService(old, service)
	case KindSecret:
		secret, _ := object.(*Secret)
		old := swap(o.Secrets, ref.ID, secret)
		existed = old != nil
		same = old == secret || existed && secret != nil && slices.Equal(old.Chain, secret.Chain) && slices.Equal(old.Key, secret.Key)
		if !same {
			delete(o.keyPairs, ref.ID)
		}
	default:
		if o.Documents[ref.Kind] == nil {
			o.Documents[ref.Kind] = map[ID]*Document{}
		}
		doc, _ := object.(*Document)
		old := swap(o.Documents[ref.Kind], ref.ID, doc)
		existed = old != nil
		same = old == doc || existed && doc != nil && sameSpec(*old, *doc)
		o.Versions(ref.Kind).Touch(ref.ID)
	}
	if existed != (object != nil) {
		o.setName(ref, !existed)
	}
	if !same {
		o.Changes(ref.Kind).Touch(ref.ID)
	}
	// A plain Reader may look at any field of a Document or a Secret.
	if !same || ref.Kind != KindService {
		o.anyChange.Touch(struct{}{})
	}
}

func (o *Objects) setSubject(id ID, s *subject) {
	swap(o.subjects, id, s)
	o.Changes(KindRollout).Touch(id)
	o.anyChange.Touch(struct{}{})
}

func (o *Objects) setName(ref Ref, exists bool) {
	at := Ref{ref.Kind, ID{Namespace: ref.Namespace}}
	if o.names[at] == nil {
		o.names[at] = map[string]struct{}{}
	}
	if exists {
		o.names[at][ref.Name] = struct{}{}
	} else {
		delete(o.names[at], ref.Name)
	}
	if len(o.names[at]) == 0 {
		delete(o.names, at)
	}
	for _, list := range []Ref{at, {Kind: ref.Kind}} {
		if o.count(list) <= maxNames+1 {
			o.nameChanges.Touch(list)
		}
	}
}

// swap stores a value, or with nil deletes it, and returns the one before.
func swap[K comparable, V any](m map[K]*V, key K, value *V) *V {
	old := m[key]
	if value == nil {
		delete(m, key)
	} else {
		m[key] = value
	}
	return old
}

// sameService ignores the hash where Argo switches it: that changes at every update, and flaps on an abort.
func (o *Objects) sameService(a, b *Service) bool {
	if !o.owners.naming.Has(b.ID) && a.Selector[HashLabel] != b.Selector[HashLabel] {
		return false
	}
	return fits(a.Selector, b.Selector) && fits(b.Selector, a.Selector) && a.ExternalName == b.ExternalName && a.Family == b.Family &&
		slices.Equal(a.Ports, b.Ports) && slices.Equal(a.Addresses, b.Addresses) && maps.Equal(a.Labels, b.Labels)
}

func sameSpec(a, b Document) bool {
	b.Status = a.Status
	b.ResourceVersion = a.ResourceVersion
	b.Generation = a.Generation
	return reflect.DeepEqual(a, b)
}
