package control

import (
	"cmp"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// binding is one run of the Planner's binding. It has a goroutine of its own, so that no step or abort
// waits for an edit of someone else's route.
type binding struct {
	done chan struct{}
	// since is when the first of its changes arrived.
	since time.Time
}

// bindingDone is closed when the binding under way has ended. It is nil if there is none.
func (l *Loop) bindingDone() <-chan struct{} {
	if l.binding == nil {
		return nil
	}
	return l.binding.done
}

// startBinding starts one, if some change needs it and none is under way.
func (l *Loop) startBinding() {
	if l.binding != nil {
		return
	}
	since := l.unboundSince
	l.unboundSince = time.Time{}
	bind := l.planner.StartBinding()
	if bind == nil {
		return
	}
	b := &binding{done: make(chan struct{}), since: since}
	l.binding = b
	go func() {
		defer close(b.done)
		bind()
	}()
}

// flush gets the Planner's Update, which includes the result of a binding that has ended. It leaves out
// the changes that still need a binding, unless all must take effect together: then it waits for them.
// since is when the first of the Update's changes arrived.
func (l *Loop) flush(together bool, arrived time.Time) (update rollout.Update, since time.Time) {
	if together && l.binding != nil {
		<-l.binding.done
	}
	since = arrived
	select {
	case <-l.bindingDone():
		since = cmp.Or(l.binding.since, since)
		l.binding = nil
		l.planner.EndBinding()
	default:
	}
	if together {
		return l.planner.Flush(), since
	}
	l.unboundSince = cmp.Or(l.unboundSince, arrived)
	return l.planner.FlushBound(), since
}
