package watch

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// store passes the reflectors' findings to the Sink. It keeps each object's version, to tell what
// a new list changes, and no copy of the object.
type store struct {
	sink  Sink
	kinds []*kind

	mu sync.Mutex
	// held gathers changes until every kind has been tried, at the start and after an outage, so that
	// new Pods never meet old Rollouts. A nil value is a deletion. The map is nil at other times.
	held        map[rollout.Ref]rollout.Object
	unreachable string
	undecodable map[rollout.Ref]string
	problems    []rollout.Problem
	synced      bool
	everSynced  bool
	blind       bool
}

// blindSink is a Sink that also wants to know when no news of Pods reaches it. That is worse than
// out of sync, which one route kind can cause.
type blindSink interface{ Blind(bool) }

// kind is one kind's part of a store, under its lock.
type kind struct {
	rollout.Resource
	versions map[rollout.ID]string
	tried    bool // since the last outage
	current  bool // or known not to be readable
	problem  *rollout.Problem
}

func newStore(sink Sink) *store {
	s := &store{sink: sink, held: map[rollout.Ref]rollout.Object{}, undecodable: map[rollout.Ref]string{}}
	for _, r := range rollout.Resources() {
		if !r.FilesOnly {
			s.kinds = append(s.kinds, &kind{Resource: r, versions: map[rollout.ID]string{}})
		}
	}
	return s
}

// change runs edit, and then tells the Sink what came of it.
func (s *store) change(edit func(*Batch)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var batch Batch
	edit(&batch)
	if s.held != nil {
		batch = s.hold(batch)
	}
	if len(batch.Put)+len(batch.Delete) > 0 {
		s.sink.Apply(batch)
	}
	if problems := s.collectProblems(); !slices.Equal(problems, s.problems) {
		s.problems = problems
		s.sink.Problems(problems)
	}
	if synced := !slices.ContainsFunc(s.kinds, func(k *kind) bool { return !k.current }); synced != s.synced {
		s.synced, s.everSynced = synced, true
		s.sink.Synced(synced)
	}
	noPods := slices.ContainsFunc(s.kinds, func(k *kind) bool { return k.Kind == rollout.KindPod && !k.current })
	blind := s.everSynced && (noPods || s.held != nil)
	if sink, ok := s.sink.(blindSink); ok && blind != s.blind {
		s.blind = blind
		sink.Blind(blind)
	}
}

// hold adds to the held changes, and returns them all once every kind has been tried.
func (s *store) hold(batch Batch) (all Batch) {
	for _, object := range batch.Put {
		s.held[object.Metadata().Ref] = object
	}
	for _, ref := range batch.Delete {
		s.held[ref] = nil
	}
	if slices.ContainsFunc(s.kinds, func(k *kind) bool { return !k.tried || k.Kind == rollout.KindRollout && !k.current }) {
		return all
	}
	for ref, object := range s.held {
		if object == nil {
			all.Delete = append(all.Delete, ref)
		} else {
			all.Put = append(all.Put, object)
		}
	}
	s.held = nil
	return all
}

func (s *store) collectProblems() (problems []rollout.Problem) {
	if s.unreachable != "" {
		problems = append(problems, rollout.Problem{
			Code: APIServerUnreachable, Severity: rollout.Error, Cause: s.unreachable,
			Fix: "proxies keep their routes; check the API server and the network path to it",
		})
	}
	for _, k := range s.kinds {
		if k.problem != nil {
			problems = append(problems, *k.problem)
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(s.undecodable), compareRefs) {
		problems = append(problems, rollout.Problem{
			Code: ObjectUndecodable, Severity: rollout.Error, Object: ref, Cause: s.undecodable[ref],
			Fix: "mend the field; until then the object keeps its last good form, if it had one",
		})
	}
	return problems
}

func (s *store) put(batch *Batch, k *kind, i *item) {
	delete(s.undecodable, i.ref)
	switch {
	case i.err != nil:
		s.undecodable[i.ref] = i.err.Error()
	case k.versions[i.ref.ID] == i.version:
	case i.object == nil:
		s.drop(batch, k, i.ref.ID)
	default:
		k.versions[i.ref.ID] = i.version
		batch.Put = append(batch.Put, i.object)
	}
}

func (s *store) drop(batch *Batch, k *kind, id rollout.ID) {
	ref := rollout.Ref{Kind: k.Kind, ID: id}
	delete(s.undecodable, ref)
	if _, known := k.versions[id]; known {
		delete(k.versions, id)
		batch.Delete = append(batch.Delete, ref)
	}
}

// replace makes a list's items the kind's objects, and changes only those that differ.
func (s *store) replace(batch *Batch, k *kind, items []any) {
	maps.DeleteFunc(s.undecodable, func(ref rollout.Ref, _ string) bool { return ref.Kind == k.Kind })
	listed := make(map[rollout.ID]bool, len(items))
	for _, i := range items {
		listed[i.(*item).ref.ID] = true
		s.put(batch, k, i.(*item))
	}
	for id := range k.versions {
		if !listed[id] {
			s.drop(batch, k, id)
		}
	}
}

func (s *store) holds(k *kind, i *item) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return k.versions[i.ref.ID] == i.version
}

func (s *store) holdsAny(k *kind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(k.versions) > 0
}

func (s *store) watching(k *kind) {
	s.change(func(*Batch) {
		k.tried, k.current, k.problem, s.unreachable = true, true, nil, ""
		if k.Kind == rollout.KindRollout {
			// The server may only now have finished starting, so those that failed get another try.
			for _, other := range s.kinds {
				other.tried = other.current
			}
		}
	})
}

func (s *store) interrupted(k *kind) { s.change(func(*Batch) { k.current = false }) }

func (s *store) absent(k *kind) {
	s.change(func(batch *Batch) {
		s.replace(batch, k, nil)
		k.tried, k.current, k.problem = true, true, nil
	})
}

// failed records why a kind cannot be read. If that is bearable, the source is in sync without it.
func (s *store) failed(k *kind, problem rollout.Problem, bearable bool) (everSynced bool) {
	s.change(func(batch *Batch) {
		k.tried, k.current, k.problem, everSynced = true, bearable, &problem, s.everSynced
		// A policy that cannot be seen may still exist. One with no name stands for it, so that the
		// gateways that it might guard fail closed. The next list removes it.
		if bearable && (k.Kind == rollout.KindAuthorizationPolicy || k.Kind == rollout.KindRequestAuthentication) {
			meta := rollout.Meta{Ref: rollout.Ref{Kind: k.Kind}}
			s.put(batch, k, &item{ref: meta.Ref, version: "unknown", object: &rollout.Document{Meta: meta, Spec: json.RawMessage("{}")}})
		}
	})
	return everSynced
}

func (s *store) cutOff(cause string) {
	s.change(func(*Batch) {
		s.unreachable = cause
		if s.held == nil {
			s.held = map[rollout.Ref]rollout.Object{}
		}
		for _, k := range s.kinds {
			k.tried, k.current, k.problem = false, false, nil
		}
	})
}

// kindStore is what a reflector writes to.
type kindStore struct {
	store *store
	kind  *kind
}

func (s kindStore) Add(i any) error { return s.Update(i) }

func (s kindStore) Update(i any) error {
	s.store.change(func(batch *Batch) { s.store.put(batch, s.kind, i.(*item)) })
	return nil
}

func (s kindStore) Delete(i any) error {
	s.store.change(func(batch *Batch) { s.store.drop(batch, s.kind, i.(*item).ref.ID) })
	return nil
}

func (s kindStore) Replace(items []any, _ string) error {
	s.store.change(func(batch *Batch) { s.store.replace(batch, s.kind, items) })
	return nil
}

func (kindStore) Resync() error { return nil }
