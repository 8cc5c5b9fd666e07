package watch

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// store passes the followers' findings to the Sink. It keeps each object's version, to tell what
// a new list changes, and no copy of the object.
type store struct {
	sink  Sink
	kinds []*kind

	mu sync.Mutex
	// held gathers changes until every kind has had its turn, at the start and after an outage, so that
	// new Pods never meet old Rollouts. A nil value is a deletion. The map is nil at other times.
	held        map[rollout.Ref]rollout.Object
	unreachable string
	undecodable map[rollout.Ref]string
	problems    []rollout.Problem
	synced      bool
	everSynced  bool
	blind       bool
	// requiredMissed is when a required kind was last waited for.
	requiredMissed time.Time
}

// blindSink is a Sink that also wants to know when no news of Pods reaches it. That is worse than
// out of sync, which one route kind can cause.
type blindSink interface{ Blind(bool) }

func newStore(sink Sink) *store {
	s := &store{sink: sink, held: map[rollout.Ref]rollout.Object{}, undecodable: map[rollout.Ref]string{}, requiredMissed: time.Now()}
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
	synced := !slices.ContainsFunc(s.kinds, func(k *kind) bool { return !k.inSync() })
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
	if synced != s.synced {
		s.synced = synced
		s.everSynced = true
		s.sink.Synced(synced)
	}
	noPods := slices.ContainsFunc(s.kinds, func(k *kind) bool { return k.Kind == rollout.KindPod && !k.inSync() })
	blind := s.everSynced && (noPods || s.held != nil)
	if sink, ok := s.sink.(blindSink); ok && blind != s.blind {
		s.blind = blind
		sink.Blind(blind)
	}
}

// hold adds to the held changes, and returns them all once no kind is waited for.
func (s *store) hold(batch Batch) (all Batch) {
	for _, object := range batch.Put {
		s.held[object.Metadata().Ref] = object
	}
	for _, ref := range batch.Delete {
		s.held[ref] = nil
	}
	if slices.ContainsFunc(s.kinds, func(k *kind) bool { return k.state == waiting || s.indispensable(k) }) {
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

func (s *store) event(k *kind, i *item, deleted bool) {
	s.change(func(batch *Batch) {
		k.edits++
		if deleted {
			s.drop(batch, k, i.ref.ID)
		} else {
			s.put(batch, k, i)
		}
	})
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
func (s *store) replace(batch *Batch, k *kind, items []*item) {
	k.edits++
	maps.DeleteFunc(s.undecodable, func(ref rollout.Ref, _ string) bool { return ref.Kind == k.Kind })
	listed := make(map[rollout.ID]bool, len(items))
	for _, i := range items {
		listed[i.ref.ID] = true
		s.put(batch, k, i)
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
