package watch

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// store passes what the followers find to the Sink. It keeps each object's resourceVersion, to tell
// what a new list changes, and no copy of the object.
type store struct {
	sink  Sink
	kinds []*watchedKind

	mu sync.Mutex
	// pending gathers changes while some kind is still waited for, at the start and after an outage, so that
	// new Pods never meet old Rollouts. A nil value is a deletion. The map is nil at other times.
	pending map[input.Ref]input.Object
	// unreachable is the cause of the present outage, or empty.
	unreachable string
	// undecodable has the error of each object that could not be decoded.
	undecodable map[input.Ref]string
	// lastBlocked is when a required kind was last waited for. The optional kinds' grace counts from then.
	lastBlocked time.Time
	everSynced  bool

	// What the Sink was last told.
	problems []input.Problem
	synced   bool
	blind    bool
}

// blindSink is a Sink that also wants to know when changes of Pods do not reach it. That is worse than
// being out of sync, which one route kind can cause.
type blindSink interface{ Blind(bool) }

func newStore(sink Sink) *store {
	s := &store{
		sink:        sink,
		pending:     map[input.Ref]input.Object{},
		undecodable: map[input.Ref]string{},
		lastBlocked: time.Now(),
	}
	for _, r := range input.Resources() {
		if !r.FilesOnly {
			s.kinds = append(s.kinds, &watchedKind{Resource: r, resourceVersions: map[input.ID]string{}})
		}
	}
	return s
}

// change runs edit under the lock, and then tells the Sink what came of it.
func (s *store) change(edit func(*Batch)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var batch Batch
	edit(&batch)
	if s.pending != nil {
		batch = s.holdBack(batch)
	}
	if !batch.isEmpty() {
		s.sink.Apply(batch)
	}
	s.reportStatus()
}

// reportStatus tells the Sink of any change in the Problems or the sync.
func (s *store) reportStatus() {
	if problems := s.collectProblems(); !slices.Equal(problems, s.problems) {
		s.problems = problems
		s.sink.Problems(problems)
	}
	synced := !slices.ContainsFunc(s.kinds, func(k *watchedKind) bool { return !k.inSync() })
	if synced != s.synced {
		s.synced = synced
		s.everSynced = true
		s.sink.Synced(synced)
	}
	podsOutOfSync := slices.ContainsFunc(s.kinds, func(k *watchedKind) bool {
		return k.Kind == input.KindPod && !k.inSync()
	})
	blind := s.everSynced && (podsOutOfSync || s.pending != nil)
	if sink, ok := s.sink.(blindSink); ok && blind != s.blind {
		s.blind = blind
		sink.Blind(blind)
	}
}

// holdBack adds to the pending changes. It returns nothing until no kind is waited for, and then all of them.
func (s *store) holdBack(batch Batch) (all Batch) {
	for _, object := range batch.Put {
		s.pending[object.Metadata().Ref] = object
	}
	for _, ref := range batch.Delete {
		s.pending[ref] = nil
	}
	if slices.ContainsFunc(s.kinds, func(k *watchedKind) bool { return k.state == waiting || s.blocksDelivery(k) }) {
		return all
	}
	for ref, object := range s.pending {
		if object == nil {
			all.Delete = append(all.Delete, ref)
		} else {
			all.Put = append(all.Put, object)
		}
	}
	s.pending = nil
	return all
}

func (s *store) collectProblems() (problems []input.Problem) {
	if s.unreachable != "" {
		problems = append(problems, input.Problem{
			Code: APIServerUnreachable, Severity: input.Error, Cause: s.unreachable,
			Fix: "proxies keep their routes; check the API server and the network path to it",
		})
	}
	for _, k := range s.kinds {
		if k.problem != nil {
			problems = append(problems, *k.problem)
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(s.undecodable), compareRefs) {
		problems = append(problems, input.Problem{
			Code: ObjectUndecodable, Severity: input.Error, Object: ref, Cause: s.undecodable[ref],
			Fix: "mend the field; until then the object keeps its last good form, if it had one",
		})
	}
	return problems
}

func (s *store) applyEvent(k *watchedKind, i *item, deleted bool) {
	s.change(func(batch *Batch) {
		k.edits++
		if deleted {
			s.drop(batch, k, i.ref.ID)
		} else {
			s.put(batch, k, i)
		}
	})
}

func (s *store) put(batch *Batch, k *watchedKind, i *item) {
	delete(s.undecodable, i.ref)
	switch {
	case i.err != nil:
		s.undecodable[i.ref] = i.err.Error()
	case k.resourceVersions[i.ref.ID] == i.resourceVersion: // The Sink has it already.
	case i.object == nil: // It is of no use, though an earlier version may have been.
		s.drop(batch, k, i.ref.ID)
	default:
		k.resourceVersions[i.ref.ID] = i.resourceVersion
		batch.Put = append(batch.Put, i.object)
	}
}

func (s *store) drop(batch *Batch, k *watchedKind, id input.ID) {
	ref := input.Ref{Kind: k.Kind, ID: id}
	delete(s.undecodable, ref)
	if _, known := k.resourceVersions[id]; known {
		delete(k.resourceVersions, id)
		batch.Delete = append(batch.Delete, ref)
	}
}

// replace makes a list's items the kind's objects, and changes only those that differ.
func (s *store) replace(batch *Batch, k *watchedKind, items []*item) {
	k.edits++
	maps.DeleteFunc(s.undecodable, func(ref input.Ref, _ string) bool { return ref.Kind == k.Kind })
	listed := make(map[input.ID]bool, len(items))
	for _, i := range items {
		listed[i.ref.ID] = true
		s.put(batch, k, i)
	}
	for id := range k.resourceVersions {
		if !listed[id] {
			s.drop(batch, k, id)
		}
	}
}

// hasVersion reports whether the Sink has been given this very version of an object.
func (s *store) hasVersion(k *watchedKind, i *item) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return k.resourceVersions[i.ref.ID] == i.resourceVersion
}

func (s *store) hasObjects(k *watchedKind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(k.resourceVersions) > 0
}
