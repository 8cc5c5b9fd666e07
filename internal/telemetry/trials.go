package telemetry

import (
	"context"
	"sync"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Trials has a guard.Recorder for each guarded update of which this replica has heard a try.
// It is safe for concurrent use.
type Trials struct {
	source Source

	mu        sync.Mutex
	recorders map[input.ID]*guard.Recorder
}

// NewTrials returns Trials that follow the Rollouts of source.
func NewTrials(source Source) *Trials {
	return &Trials{source: source, recorders: map[input.ID]*guard.Recorder{}}
}

// Record counts the tries of one report.
func (t *Trials) Record(tries []xds.Try) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	// Most tries of a report have the same few clusters and marks.
	targets := map[string]target{}
	marks := map[string]guard.Mark{}
	for _, try := range tries {
		to, known := targets[try.Cluster]
		if !known {
			to = t.targetOf(traffic.Cluster(try.Cluster))
			targets[try.Cluster] = to
		}
		if to.recorder == nil {
			continue
		}
		if _, known := marks[try.Mark]; !known {
			marks[try.Mark] = guard.ParseMark(try.Mark)
		}
		to.recorder.Record(guard.Try{
			Mark:       marks[try.Mark],
			Canary:     to.canary,
			Pod:        try.Pod,
			Copy:       try.Copy,
			RequestID:  try.RequestID,
			Waiting:    try.Waiting,
			Duration:   try.Duration,
			Status:     try.Status,
			GRPCStatus: try.GRPCStatus,
			FirstByte:  try.FirstByte,
			Complete:   try.Complete,
			Broken:     try.Broken,
			TimedOut:   try.TimedOut,
		}, now)
	}
}

// target is where a cluster's tries count. It is zero for one that is neither side of a trial.
type target struct {
	recorder *guard.Recorder
	canary   bool
}

func (t *Trials) targetOf(cluster traffic.Cluster) target {
	parts, ok := cluster.Parts()
	if !ok || parts.Owner.Kind != input.KindRollout {
		return target{}
	}
	id := parts.Owner.ID
	g := t.follow(id)
	if g == nil || (parts.Group != g.Trial.Canary && parts.Group != g.Trial.Stable) {
		return target{}
	}
	if t.recorders[id] == nil {
		t.recorders[id] = guard.NewRecorder(*g, nil)
	}
	return target{recorder: t.recorders[id], canary: parts.Group == g.Trial.Canary}
}

// follow brings a Rollout's Recorder in step with its state. It returns the guard, if that has a trial under way.
func (t *Trials) follow(id input.ID) *traffic.Guard {
	state := t.source.Rollout(id)
	recorder := t.recorders[id]
	guarded := state != nil && state.Guard != nil
	switch {
	case guarded && state.Aborted:
		if recorder != nil {
			recorder.End()
		}
		return nil
	case !guarded || state.Guard.Trial == nil || !t.source.Ready():
		// A replica that is out of sync could miss an abort and a retry, and then bring old evidence to the new attempt.
		delete(t.recorders, id)
		return nil
	case recorder != nil && !recorder.Records(state.Guard.Trial):
		t.recorders[id] = guard.NewRecorder(*state.Guard, recorder)
	}
	return state.Guard
}

// Run turns tries into evidence until ctx ends.
func (t *Trials) Run(ctx context.Context) {
	tick := time.NewTicker(guard.SliceEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-tick.C:
			t.closeSlices(now)
		}
	}
}

func (t *Trials) closeSlices(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := range t.recorders {
		if t.follow(id) != nil {
			t.recorders[id].CloseSlices(now)
		}
	}
}

// Tally is what this replica has counted of a Rollout's trial, or of the last before an abort. It may be nil.
func (t *Trials) Tally(id input.ID) *guard.Tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.follow(id)
	if t.recorders[id] == nil {
		return nil
	}
	return new(t.recorders[id].Tally())
}
