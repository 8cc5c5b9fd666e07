package watch

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// optionalGrace is how long a sync waits for an optional kind that makes no progress, once the required ones are there.
const optionalGrace = 5 * time.Second

type state uint8

const (
	// waiting is the state at the start, and after an outage.
	waiting state = iota
	// following has a watch that has caught up.
	following
	// resuming is between two watches. It counts as in sync for a few seconds.
	resuming
	// failing keeps the objects that it has. For an optional kind it counts as in sync.
	failing
	// off is an optional kind that is absent or denied.
	off
)

// kind is one kind's part of a store, under its lock.
type kind struct {
	rollout.Resource
	versions map[rollout.ID]string
	state    state
	// since is when it began to resume, or last got a page, or when an outage ended.
	since time.Time
	// known is set by the first list.
	known   bool
	denied  bool
	problem *rollout.Problem
	// edits counts what lists and events have brought.
	edits int
	// missing are the Secrets that a read by name did not find, sorted.
	missing []rollout.ID
	// standIn is what the Sink has in place of the objects that cannot be seen, if anything.
	standIn *rollout.Document
}

func (k *kind) name() string {
	return schema.GroupResource{Group: k.Group, Resource: k.Plural}.String()
}

func (k *kind) inSync() bool { return k.state != waiting && (k.state != failing || k.Optional) }

func (k *kind) unreadable(cause string) rollout.Problem {
	return rollout.Problem{
		Code: KindUnreadable, Severity: rollout.Error, Cause: k.name() + " cannot be read: " + cause,
		Fix: "look for the cause in the API server's log",
	}
}

// wantedStandIn keeps the rules from taking an object that cannot be seen for one that does not exist.
func (k *kind) wantedStandIn() *rollout.Document {
	if !k.Optional || k.state != failing && !k.denied {
		return nil
	}
	unread := rollout.Meta{Ref: rollout.Ref{Kind: rollout.KindUnread, ID: rollout.ID{Name: string(k.Kind)}}}
	switch {
	case k.Kind == rollout.KindAuthorizationPolicy || k.Kind == rollout.KindRequestAuthentication:
		// A policy with no name applies everywhere, so the gateways that one might guard fail closed.
		return &rollout.Document{Meta: rollout.Meta{Ref: rollout.Ref{Kind: k.Kind}}, Spec: json.RawMessage("{}")}
	case k.denied:
		return nil // The operator has turned the kind off.
	case k.Kind == rollout.KindSecret:
		missing, _ := json.Marshal(k.missing) // IDs always encode.
		return &rollout.Document{Meta: unread, Spec: missing}
	case !k.known:
		return &rollout.Document{Meta: unread}
	default:
		return nil
	}
}

// settleStandIn goes into the batch that changes the kind's state, so the Sink never sees one without the other.
func (k *kind) settleStandIn(batch *Batch) {
	wanted := k.wantedStandIn()
	switch {
	case wanted == nil && k.standIn != nil:
		batch.Delete = append(batch.Delete, k.standIn.Ref)
	case wanted != nil && (k.standIn == nil || !slices.Equal(wanted.Spec, k.standIn.Spec)):
		batch.Put = append(batch.Put, wanted)
	}
	k.standIn = wanted
}

// restate changes a kind's state.
func (s *store) restate(k *kind, edit func(*Batch)) {
	s.change(func(batch *Batch) {
		edit(batch)
		k.settleStandIn(batch)
	})
}

func (s *store) isFailing(k *kind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return k.state == failing
}

// mayResume is true while the last watch ended only a moment ago.
func (s *store) mayResume(k *kind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return k.state == resuming && !k.denied
}

// watching accepts a watch that has opened, unless it may have missed something: it must be fresh from
// a list or from catching up, or follow the last watch closely.
func (s *store) watching(session context.Context, k *kind, fresh bool) (accepted bool) {
	s.restate(k, func(*Batch) {
		accepted = session.Err() == nil && (fresh || k.state == resuming)
		if accepted {
			k.state = following
			k.denied = false
			k.problem = nil
			k.missing = nil
		}
	})
	return accepted
}

func (s *store) watchEnded(k *kind) { s.resume(k, following) }

// reopened gives a kind that was off the time of a resuming one to show its objects.
func (s *store) reopened(k *kind) { s.resume(k, off) }

func (s *store) resume(k *kind, from state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if k.state == from {
		k.state = resuming
		k.since = time.Now()
	}
}

func (s *store) advanced(k *kind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if k.state == waiting {
		k.since = time.Now()
	}
}

func (s *store) listed(k *kind, items []*item) {
	s.advanced(k)
	s.restate(k, func(batch *Batch) {
		s.replace(batch, k, items)
		k.known = true
	})
}

func (s *store) absent(k *kind) {
	s.restate(k, func(batch *Batch) {
		s.replace(batch, k, nil)
		k.state = off
		k.known = false
		k.denied = false
		k.problem = nil
	})
}

func (s *store) denied(k *kind, problem rollout.Problem) {
	s.restate(k, func(*Batch) {
		k.state = off
		k.denied = true
		k.problem = &problem
	})
}

// failed records why a kind cannot be read. When that counts is up to review, but for a required kind
// after an outage: it has had its try, and must not hold back the others' news.
func (s *store) failed(k *kind, problem rollout.Problem) (everSynced bool) {
	s.change(func(*Batch) {
		k.problem = &problem
		everSynced = s.everSynced
		if everSynced && !k.Optional && k.state == waiting && s.unreachable == "" {
			k.state = failing
		}
	})
	return everSynced
}

// indispensable is true of a required kind without which no change may be delivered. Once the Sink has
// had them all, only Rollouts are waited for without end.
func (s *store) indispensable(k *kind) bool {
	if k.Optional || k.inSync() {
		return false
	}
	return !s.everSynced || k.state == waiting || k.Kind == rollout.KindRollout
}

func (s *store) overdue(k *kind, now time.Time) bool {
	switch {
	case k.state != waiting:
		return false
	case k.Optional:
		return min(now.Sub(k.since), now.Sub(s.requiredMissed)) > optionalGrace
	default:
		return s.everSynced && s.unreachable == "" && now.Sub(k.since) > maxPatience
	}
}

// review gives up waiting for the kinds whose time is over.
func (s *store) review(now time.Time, patience time.Duration) {
	s.change(func(batch *Batch) {
		if slices.ContainsFunc(s.kinds, s.indispensable) {
			s.requiredMissed = now
		}
		for _, k := range s.kinds {
			lapsed := k.state == resuming && now.Sub(k.since) > patience
			overdue := s.overdue(k, now)
			if !lapsed && !overdue {
				continue
			}
			if k.denied || (k.Optional || overdue) && k.problem == nil {
				k.problem = new(k.unreadable("the API server has not answered in time"))
			}
			k.state = failing
			k.denied = false
			k.settleStandIn(batch)
		}
	})
}

// cutOff makes each kind prove itself again, but for the optional ones that had nothing to prove.
func (s *store) cutOff(cause string, silent bool) {
	s.change(func(*Batch) {
		s.unreachable = cause
		s.requiredMissed = time.Now()
		if s.held == nil {
			s.held = map[rollout.Ref]rollout.Object{}
		}
		for _, k := range s.kinds {
			if silent && k.state == failing && k.problem != nil {
				continue // Its failure is its own, and so is the wait for its next try.
			}
			if !k.Optional || k.state == following || k.state == resuming {
				k.state = waiting
				k.problem = nil
			}
		}
	})
}

func (s *store) reachable() {
	s.change(func(*Batch) {
		s.unreachable = ""
		for _, k := range s.kinds {
			if k.state == waiting {
				k.since = time.Now()
			}
		}
	})
}
