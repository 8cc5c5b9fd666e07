package control

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/xds"
)

// view is the outcome of the last turn, kept apart so that readers never delay a push.
type view struct {
	ready bool
	// servingSince is when proxies could first connect, or come back after they were let go.
	servingSince time.Time
	states       map[input.ID]*traffic.State
	// updates counts the Rollouts in an update, by gateway.
	updates  map[string]int
	problems []input.Problem
	failures failures
	// changed is closed and replaced at the end of each turn.
	changed chan struct{}
}

func (v *view) update(u rollout.Update, ready bool, log *zap.Logger) {
	for _, id := range u.Gone {
		v.countUpdate(v.states[id], -1)
		delete(v.states, id)
	}
	for _, state := range u.States {
		v.countUpdate(v.states[state.ID], -1)
		v.countUpdate(state, 1)
		v.states[state.ID] = state
	}
	switch {
	case ready && !v.ready:
		log.Info("in step with the source; taking proxies", zap.Int("rollouts", len(v.states)))
	case !ready && v.ready:
		log.Warn("cut off from the source; taking no new proxies")
	}
	if ready && v.servingSince.IsZero() {
		v.servingSince = time.Now()
	}
	v.ready = ready
	close(v.changed)
	v.changed = make(chan struct{})
}

// setProblems logs each Problem when it appears.
func (v *view) setProblems(problems []input.Problem, log *zap.Logger) {
	known := make(map[input.Problem]bool, len(v.problems))
	for _, p := range v.problems {
		known[p] = true
	}
	for _, p := range problems {
		if !known[p] {
			log.Warn("problem", zap.String("code", string(p.Code)), zap.Stringer("problem", p))
		}
	}
	v.problems = problems
}

// Ready reports whether the Loop is in step with its source.
func (l *Loop) Ready() bool {
	l.viewMu.RLock()
	defer l.viewMu.RUnlock()
	return l.view.ready
}

// ServingSince is when the replica last began to take proxies, or zero. While the first of them still
// wait to be read it is now, so that no step ends without proxies that are not yet in the ledger.
func (l *Loop) ServingSince() time.Time {
	l.viewMu.RLock()
	defer l.viewMu.RUnlock()
	if l.options.Server.Admitting(l.view.servingSince) {
		return time.Now()
	}
	return l.view.servingSince
}

// Changed is closed after the next turn. Get it before reading what you wait on.
func (l *Loop) Changed() <-chan struct{} {
	l.viewMu.RLock()
	defer l.viewMu.RUnlock()
	return l.view.changed
}

// Rollout returns nil for one that is not served.
func (l *Loop) Rollout(id input.ID) *traffic.State {
	l.viewMu.RLock()
	defer l.viewMu.RUnlock()
	return l.view.states[id]
}

// Rollouts are sorted by namespace and name.
func (l *Loop) Rollouts() []*traffic.State {
	return l.RolloutsWhere(func(*traffic.State) bool { return true })
}

// RolloutsWhere filters before it sorts, for callers that ask often and want few Rollouts.
// wanted must be quick, as a turn waits for it.
func (l *Loop) RolloutsWhere(wanted func(*traffic.State) bool) []*traffic.State {
	var states []*traffic.State
	l.viewMu.RLock()
	for _, state := range l.view.states {
		if wanted(state) {
			states = append(states, state)
		}
	}
	l.viewMu.RUnlock()
	slices.SortFunc(states, func(a, b *traffic.State) int { return a.Compare(b.ID) })
	return states
}

// Problems are those of the objects, the source and the settings. The caller must not modify them.
func (l *Loop) Problems() []input.Problem {
	l.viewMu.RLock()
	defer l.viewMu.RUnlock()
	return slices.Clip(l.view.problems)
}

// Settings are those in effect for a gateway.
func (l *Loop) Settings(gateway string) snapshot.Settings {
	l.workMu.Lock()
	defer l.workMu.Unlock()
	return l.publisher.settings.Gateway(gateway)
}

// Proxies says what each proxy lacks of all that its gateway serves.
func (l *Loop) Proxies() []xds.ProxyState { return l.options.Server.Proxies() }
