package control

import (
	"cmp"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// bindRun is one run of the Planner's bind stage. It has a goroutine of its own, so that no step or abort
// waits for an edit of someone else's route.
type bindRun struct {
	done chan struct{}
	// since is when the first of its changes arrived.
	since time.Time
}

// bindRunDone is closed when the bind run under way has ended. It is nil if there is none.
func (l *Loop) bindRunDone() <-chan struct{} {
	if l.bindRun == nil {
		return nil
	}
	return l.bindRun.done
}

// startBindRun starts one, if some change needs it and none is under way.
func (l *Loop) startBindRun() {
	if l.bindRun != nil {
		return
	}
	since := l.unboundSince
	l.unboundSince = time.Time{}
	bind := l.planner.StartBinding()
	if bind == nil {
		return
	}
	b := &bindRun{done: make(chan struct{}), since: since}
	l.bindRun = b
	go func() {
		defer close(b.done)
		bind()
	}()
}

// flush gets the Planner's Update, which includes the result of a bind run that has ended. It leaves out
// the changes that still need a bind run, unless all must take effect together: then it waits for them.
// since is when the first of the Update's changes arrived.
func (l *Loop) flush(together bool, arrived time.Time) (update rollout.Update, since time.Time) {
	if together && l.bindRun != nil {
		<-l.bindRun.done
	}
	since = arrived
	select {
	case <-l.bindRunDone():
		since = cmp.Or(l.bindRun.since, since)
		l.bindRun = nil
		l.planner.EndBinding()
	default:
	}
	if together {
		return l.planner.Flush(), since
	}
	l.unboundSince = cmp.Or(l.unboundSince, arrived)
	return l.planner.FlushBound(), since
}
