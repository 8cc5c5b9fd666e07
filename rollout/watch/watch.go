package watch

import (
	"cmp"
	"context"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Batch is a set of changes to apply as one.
type Batch struct {
	Put    []input.Object
	Delete []input.Ref
}

func (b *Batch) isEmpty() bool { return len(b.Put) == 0 && len(b.Delete) == 0 }

// Sink takes what a Source finds. It is safe for concurrent use, and never blocks for long.
type Sink interface {
	Apply(Batch)
	// Synced is true once everything has been listed, and false while cut off from the API server.
	Synced(bool)
	// Problems replaces all of the Source's own Problems.
	Problems([]input.Problem)
}

// Source runs until its context ends, and then returns nil. An error means that it cannot start.
type Source func(context.Context, Sink) error

func compareRefs(a, b input.Ref) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), a.Compare(b.ID)) }
