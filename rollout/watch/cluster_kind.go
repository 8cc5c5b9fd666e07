package watch

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// optionalGrace is how long a sync waits for an optional kind that makes no progress, once the
// required ones are there.
const optionalGrace = 5 * time.Second

// state says how current a kind's objects are. A healthy kind goes from waiting to following, and
// then passes through resuming each time that its watch is renewed.
type state uint8

const (
	// waiting has yet to list or catch up, at the start or after an outage.
	waiting state = iota
	// following has a watch that has caught up.
	following
	// resuming is between two watches. It counts as in sync for a few seconds.
	resuming
	// failing cannot be read, and keeps the objects that it has. For an optional kind it counts as in sync.
	failing
	// off is an optional kind that is absent or denied.
	off
)

// watchedKind is what the store knows of one kind. The store's lock guards it.
type watchedKind struct {
	input.Resource
	// resourceVersions has an entry for each object that the Sink has been given.
	resourceVersions map[input.ID]string
	state            state
	// since starts the kind's deadline: when it began to resume, or last got a page, or when an outage ended.
	since      time.Time
	everListed bool
	// denied is set while RBAC forbids an optional kind.
	denied  bool
	problem *input.Problem
	// edits counts the lists and events, so that a read by name can tell whether one overtook it.
	edits int
	// missing are the Secrets that a read by name did not find, sorted.
	missing []input.ID
	// standIn is the one that the Sink has, if any.
	standIn *input.Document
}

func (k *watchedKind) name() string {
	return schema.GroupResource{Group: k.Group, Resource: k.Plural}.String()
}

func (k *watchedKind) inSync() bool {
	if k.state == failing {
		return k.Optional
	}
	return k.state != waiting
}

func (k *watchedKind) unreadable(cause string) input.Problem {
	return input.Problem{
		Code:     KindUnreadable,
		Severity: input.Error,
		Cause:    k.name() + " cannot be read: " + cause,
		Fix:      "look for the cause in the API server's log",
	}
}

// changeKind is change for an edit that may give a kind a stand-in, or take it away.
func (s *store) changeKind(k *watchedKind, edit func(*Batch)) {
	s.change(func(batch *Batch) {
		edit(batch)
		k.updateStandIn(batch)
	})
}

func (s *store) isFailing(k *watchedKind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return k.state == failing
}

// mayResume is true while the last watch ended only a moment ago.
func (s *store) mayResume(k *watchedKind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return k.state == resuming && !k.denied
}

// acceptWatch takes a watch that has opened as proof that the kind is current, unless it may have missed
// something. It must be fresh, that is, come straight after a list or a catch-up, or else renew the last watch.
func (s *store) acceptWatch(session context.Context, k *watchedKind, fresh bool) (accepted bool) {
	s.changeKind(k, func(*Batch) {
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

func (s *store) watchEnded(k *watchedKind) { s.resume(k, following) }

// reopen is for a kind that was off and may now be read. It stays in sync for a few seconds while it lists.
func (s *store) reopen(k *watchedKind) { s.resume(k, off) }

func (s *store) resume(k *watchedKind, from state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if k.state == from {
		k.state = resuming
		k.since = time.Now()
	}
}

// noteProgress restarts the deadline of a kind that is waited for.
func (s *store) noteProgress(k *watchedKind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if k.state == waiting {
		k.since = time.Now()
	}
}

func (s *store) applyList(k *watchedKind, items []*item) {
	s.noteProgress(k)
	s.changeKind(k, func(batch *Batch) {
		s.replace(batch, k, items)
		k.everListed = true
	})
}

// markAbsent turns off an optional kind that the cluster does not have, and deletes its objects.
func (s *store) markAbsent(k *watchedKind) {
	s.changeKind(k, func(batch *Batch) {
		s.replace(batch, k, nil)
		k.state = off
		k.everListed = false
		k.denied = false
		k.problem = nil
	})
}

// markDenied turns off an optional kind that RBAC forbids. It keeps its objects.
func (s *store) markDenied(k *watchedKind, problem input.Problem) {
	s.changeKind(k, func(*Batch) {
		k.state = off
		k.denied = true
		k.problem = &problem
	})
}

// markFailed records why a kind cannot be read. As a rule, review decides when it counts as failing.
// A required kind that fails after an outage does so at once, so as not to hold back the others' changes.
func (s *store) markFailed(k *watchedKind, problem input.Problem) (everSynced bool) {
	s.change(func(*Batch) {
		k.problem = &problem
		everSynced = s.everSynced
		afterOutage := everSynced && k.state == waiting && s.unreachable == ""
		if afterOutage && !k.Optional {
			k.state = failing
		}
	})
	return everSynced
}

// blocksDelivery is true of a required kind that all changes must wait for. Before the first sync that
// is any of them. After it, a failing kind is no longer waited for, unless it is Rollouts.
func (s *store) blocksDelivery(k *watchedKind) bool {
	if k.Optional || k.inSync() {
		return false
	}
	return !s.everSynced || k.state == waiting || k.Kind == input.KindRollout
}

// overdue is true of a waiting kind that has made no progress for too long.
func (s *store) overdue(k *watchedKind, now time.Time) bool {
	switch {
	case k.state != waiting:
		return false
	case k.Optional:
		return min(now.Sub(k.since), now.Sub(s.lastBlocked)) > optionalGrace
	default:
		return s.everSynced && s.unreachable == "" && now.Sub(k.since) > maxAnswerTimeout
	}
}

// review marks as failing the kinds that have been waiting or resuming for too long.
func (s *store) review(now time.Time, resumeTimeout time.Duration) {
	s.change(func(batch *Batch) {
		if slices.ContainsFunc(s.kinds, s.blocksDelivery) {
			s.lastBlocked = now
		}
		for _, k := range s.kinds {
			lapsed := k.state == resuming && now.Sub(k.since) > resumeTimeout
			overdue := s.overdue(k, now)
			if !lapsed && !overdue {
				continue
			}
			unexplained := k.problem == nil && (k.Optional || overdue)
			// A denial is out of date here: the kind was reopened, and then did not answer.
			if unexplained || k.denied {
				k.problem = new(k.unreadable("the API server has not answered in time"))
			}
			k.state = failing
			k.denied = false
			k.updateStandIn(batch)
		}
	})
}

// markUnreachable begins an outage. Each kind must then catch up again, except for the optional
// ones that were off or failing already.
func (s *store) markUnreachable(cause string, silent bool) {
	s.change(func(*Batch) {
		s.unreachable = cause
		s.lastBlocked = time.Now()
		if s.pending == nil {
			s.pending = map[input.Ref]input.Object{}
		}
		for _, k := range s.kinds {
			if silent && k.state == failing && k.problem != nil {
				continue // It failed for a reason of its own. It stays in its backoff, so do not wait for it.
			}
			if !k.Optional || k.state == following || k.state == resuming {
				k.state = waiting
				k.problem = nil
			}
		}
	})
}

// markReachable ends an outage, and restarts the deadlines of the kinds that are waited for.
func (s *store) markReachable() {
	s.change(func(*Batch) {
		s.unreachable = ""
		for _, k := range s.kinds {
			if k.state == waiting {
				k.since = time.Now()
			}
		}
	})
}
