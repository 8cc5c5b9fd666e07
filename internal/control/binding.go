package control

import (
	"cmp"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// binding reads route objects on a goroutine of its own, so that no step or abort waits for a neighbour's edit.
type binding struct {
	done chan struct{}
	// since is when the first of its changes came.
	since time.Time
}

// bound is closed when the binding under way has ended. It is nil if there is none.
func (l *Loop) bound() <-chan struct{} {
	if l.binding == nil {
		return nil
	}
	return l.binding.done
}

func (l *Loop) startBinding() {
	if l.binding != nil {
		return
	}
	since := l.waitingSince
	l.waitingSince = time.Time{}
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

// flush waits for the bindings only if the changes must take effect as a whole. It also says when the first of them came.
func (l *Loop) flush(whole bool, arrived time.Time) (rollout.Update, time.Time) {
	if whole && l.binding != nil {
		<-l.binding.done
	}
	since := arrived
	select {
	case <-l.bound():
		since = cmp.Or(l.binding.since, since)
		l.binding = nil
		l.planner.EndBinding()
	default:
	}
	if whole {
		return l.planner.Flush(), since
	}
	l.waitingSince = cmp.Or(l.waitingSince, arrived)
	return l.planner.FlushBound(), since
}
