package xds

import (
	"context"
	"testing"
)

func TestAShareThatIsNeverReleasedRunsOut(t *testing.T) {
	s := NewServer(Options{})
	stalled := acquireFor(t.Context(), s.resumeBudget, resumeBudgetBytes, maxResumeTime)
	next := acquireFor(t.Context(), s.resumeBudget, resumeBudgetBytes, maxResumeTime)
	// Neither a late end nor a stream that gave up may return what it does not hold: the semaphore would panic.
	stalled()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	acquireFor(ended, s.resumeBudget, resumeBudgetBytes, maxResumeTime)()
	next()
	next()
	if err := s.resumeBudget.Acquire(t.Context(), resumeBudgetBytes); err != nil || s.resumeBudget.TryAcquire(1) {
		t.Errorf("the budget is not whole again: %v", err)
	}
}
