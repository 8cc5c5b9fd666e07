package xds

import (
	"context"
	"testing"
)

func TestATurnThatIsNeverEndedRunsOut(t *testing.T) {
	s := NewServer(Options{})
	stalled := takeTurn(t.Context(), s.turns, resumeBudget, maxTurn)
	next := takeTurn(t.Context(), s.turns, resumeBudget, maxTurn)
	// Neither a late end nor a stream that gave up may return what it does not hold: the semaphore would panic.
	stalled()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	takeTurn(ended, s.turns, resumeBudget, maxTurn)()
	next()
	next()
	if err := s.turns.Acquire(t.Context(), resumeBudget); err != nil || s.turns.TryAcquire(1) {
		t.Errorf("the budget is not whole again: %v", err)
	}
}
