package guard

import (
	"maps"
	"time"

	"github.com/cespare/xxhash/v2"
)

// These bound what one trial remembers, whatever is reported. docs/limits.md lists them.
const (
	maxRoutes  = 64
	maxPods    = 1024
	maxFailed  = 4096
	maxWaiting = 8192
)

// requestKey stands for a request, or for its copy.
type requestKey uint64

func keyOf(t *Try) requestKey {
	key := requestKey(xxhash.Sum64String(t.RequestID))
	if t.Copy {
		return ^key
	}
	return key
}

// failedRequests are the latest whose first try went wrong. A report does not say which try it is about, so
// this is how a retry is known. The value is true while the canary has failed the request and nobody has answered it.
type failedRequests struct{ newer, older map[requestKey]bool }

func (f *failedRequests) get(key requestKey) (awaitsRescue, failed bool) {
	if awaitsRescue, failed = f.newer[key]; failed {
		return awaitsRescue, true
	}
	awaitsRescue, failed = f.older[key]
	return awaitsRescue, failed
}

func (f *failedRequests) set(key requestKey, awaitsRescue bool) {
	if f.newer == nil || len(f.newer) >= maxFailed {
		f.older = f.newer
		f.newer = map[requestKey]bool{}
	}
	f.newer[key] = awaitsRescue
}

// waitingTries are those that were reported before their end. Such a report has no duration, so they are counted.
type waitingTries map[requestKey]waitingTry

type waitingTry struct {
	waited   time.Duration
	reported time.Time
}

// note returns how long a try is known to have waited. It is false for a report that cannot be followed.
func (w waitingTries) note(t *Try, key requestKey, now time.Time) (time.Duration, bool) {
	known, ok := w[key]
	if !t.Waiting {
		delete(w, key)
		if !ok && t.Duration > WaitingUntil {
			return WaitingUntil, true // It has been forgotten.
		}
		return known.waited, true
	}
	if !ok && len(w) >= maxWaiting {
		return 0, false // It counts when it ends.
	}
	known.waited += WaitingEvery
	w[key] = waitingTry{waited: known.waited, reported: now}
	return known.waited, true
}

// forgetSilent drops the tries that are no longer reported.
func (w waitingTries) forgetSilent(now time.Time) {
	maps.DeleteFunc(w, func(_ requestKey, try waitingTry) bool { return now.Sub(try.reported) > 10*WaitingEvery })
}
