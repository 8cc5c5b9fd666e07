package control

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/settings"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/rollout/watch"
)

// inbox is the Loop's watch.Sink. It merges what arrives while a turn is under way.
type inbox struct {
	wake chan struct{}
	mu   sync.Mutex
	next turnInput
	// gateways are those of the last turn.
	gateways atomic.Pointer[[]traffic.Gateway]
}

// turnInput is what one turn works from: the changes since the last, and the state of the source and the settings.
type turnInput struct {
	// objects holds the latest version of each that changed, or nil if it was deleted.
	objects map[input.Ref]input.Object
	// since is when the first of them arrived.
	since time.Time
	// together says that a batch had several objects, which must take effect as one.
	together bool
	// problemsChanged refers to sourceProblems and settingsProblems.
	problemsChanged bool

	// The rest carries over from turn to turn.

	synced, everSynced bool
	// blind says that no news of Pods reaches us.
	blind            bool
	settings         *settings.File
	sourceProblems   []input.Problem
	settingsProblems []input.Problem
}

// carriedOver returns the input without its changes.
func (in turnInput) carriedOver() turnInput {
	in.objects = nil
	in.since = time.Time{}
	in.together = false
	in.problemsChanged = false
	return in
}

// post edits the next turn's input, and wakes the loop.
func (box *inbox) post(edit func(next *turnInput)) {
	box.mu.Lock()
	edit(&box.next)
	box.mu.Unlock()
	select {
	case box.wake <- struct{}{}:
	default:
	}
}

// take hands out nothing before the first sync: a Plan made from part of the objects would delete live config.
func (box *inbox) take() (turnInput, bool) {
	box.mu.Lock()
	defer box.mu.Unlock()
	in := box.next
	if in.everSynced {
		box.next = in.carriedOver()
	}
	return in, in.everSynced
}

// Apply takes changed and deleted objects. Every watch event enters here.
func (box *inbox) Apply(batch watch.Batch) {
	box.post(func(next *turnInput) {
		if next.objects == nil {
			next.objects = map[input.Ref]input.Object{}
			next.since = time.Now()
		}
		if len(batch.Put)+len(batch.Delete) > 1 {
			next.together = true
		}
		for _, ref := range batch.Delete {
			next.objects[ref] = nil
		}
		for _, object := range batch.Put {
			next.objects[object.Metadata().Ref] = object
		}
	})
}

// Synced says whether the source has delivered all that there is, and still follows it.
func (box *inbox) Synced(synced bool) {
	box.post(func(next *turnInput) {
		next.synced = synced
		next.everSynced = next.everSynced || synced
	})
}

// Blind says whether the source has stopped following Pods.
func (box *inbox) Blind(blind bool) {
	box.post(func(next *turnInput) { next.blind = blind })
}

// Problems replaces those of the source.
func (box *inbox) Problems(problems []input.Problem) {
	box.post(func(next *turnInput) {
		next.sourceProblems = problems
		next.problemsChanged = true
	})
}

// Secrets lists those that listeners name, for a source that cannot list them all.
func (box *inbox) Secrets() (ids []input.ID) {
	gateways := box.gateways.Load()
	if gateways == nil {
		return nil
	}
	for _, g := range *gateways {
		for _, ref := range g.Needs {
			if ref.Kind == input.KindSecret {
				ids = append(ids, ref.ID)
			}
		}
	}
	return ids
}
