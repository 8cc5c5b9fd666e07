package chaos

import (
	"fmt"
	"sync/atomic"
)

// figures count what happened, over all users.
type figures struct {
	faults                                 atomic.Int64
	updates, promoted, aborted, superseded atomic.Int64
	// abortsInCuts and brokenStables count the errands of the two long faults.
	abortsInCuts, brokenStables atomic.Int64
	// asked counts the weights that Argo has asked for, and ended the steps and promotions that were checked.
	asked, ended atomic.Int64
	// These count the early ends that had their HoldExpired.
	earlyHeaders, earlyWeights atomic.Int64

	requests, failed int
}

// String is for a run that has come to its end: an early end with no HoldExpired, or a lost abort, stops it before.
func (f *figures) String() string {
	return fmt.Sprintf("%d updates: %d promoted, %d aborted and %d superseded; "+
		"every abort reached every proxy, %d of them while a replica was cut from the API server; %d updates got past a broken stable; "+
		"%d ends of steps checked in every proxy: none early without a HoldExpired, %d of header steps and %d of weights early with one; "+
		"%d requests, %d failed",
		f.updates.Load(), f.promoted.Load(), f.aborted.Load(), f.superseded.Load(),
		f.abortsInCuts.Load(), f.brokenStables.Load(),
		f.ended.Load(), f.earlyHeaders.Load(), f.earlyWeights.Load(),
		f.requests, f.failed)
}
