package plugin

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// shortage is an update that waits for pods.
type shortage struct {
	rollout *argoRollout
	// stableSince and canarySince are zero while that revision has its pods.
	stableSince, canarySince time.Time
	attempts
	// said holds the Events so far, to keep them out of the log each second.
	said map[string]bool
}

// watchShortages says why Argo waits for pods. While stable is short of them Argo skips the plugin and
// ends no setWeight step, though that is when a fix matters most. So after maxHold the plugin takes those steps.
func (p *Plugin) watchShortages(ctx context.Context) {
	known := p.shortages
	p.shortages = map[string]*shortage{}
	for _, state := range p.replicas.short() {
		if state.Next.Plugin != p.name {
			continue
		}
		s := known[state.UID]
		if s == nil || s.rollout == nil || s.rollout.Status.CurrentPodHash != gate.StageOf(state).Revision {
			s = &shortage{said: map[string]bool{}}
		}
		p.shortages[state.UID] = s
		// Another controller's Rollout may be forbidden.
		err := p.tend(ctx, s, state)
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			p.log.Warn("cannot follow a Rollout that is short of pods", zap.Stringer("rollout", state.ID), zap.Error(err))
		}
	}
}

func (p *Plugin) tend(ctx context.Context, s *shortage, state *rollout.State) error {
	if s.rollout == nil || s.rollout.ObjectMeta.ResourceVersion != state.ResourceVersion {
		r, err := p.kube.rollout(ctx, state.ID)
		if err != nil {
			return err
		}
		s.rollout = r
	}
	r := s.rollout
	if own := p.instance.Load(); own != nil && *own != r.instance() {
		return nil
	}
	m := p.see(r)
	// A Rollout that is written to all the time is always ahead of the roll call.
	if r.ObjectMeta.ResourceVersion != state.ResourceVersion {
		if state = p.stateOf(r); state == nil {
			return nil
		}
	}
	now := p.now()
	s.stableSince = sinceWhen(gate.StableIsShort(state), s.stableSince, now)
	s.canarySince = sinceWhen(gate.CanaryIsShort(state), s.canarySince, now)

	var deadline time.Time
	if !s.stableSince.IsZero() {
		deadline = s.stableSince.Add(p.maxHold)
	}
	for _, reason := range gate.Shortages(state, deadline, now) {
		// Every update waits a while for its canary.
		due := reason.Type == gate.StableShort || now.Sub(s.canarySince) >= p.maxHold
		if key := r.where().String() + reason.Text; due && !s.said[key] {
			s.said[key] = true
			p.held(r, []gate.Reason{reason})
		}
	}
	switch {
	case deadline.IsZero():
		return nil
	case !now.Before(deadline) && s.canarySince.IsZero():
		return p.takeStep(ctx, m, s, state, deadline)
	case gate.StableHolds(state):
		p.replicas.tell(r.id(), gate.Notice{What: r.where().String(), Deadline: deadline})
	}
	return nil
}

// stateOf is nil unless a replica has just that version.
func (p *Plugin) stateOf(r *argoRollout) *rollout.State {
	q := p.question(r)
	q.Timeout /= 10
	state := gate.Judge(p.replicas.ask(q).Facts).Rollout
	if state == nil || state.ResourceVersion != r.ObjectMeta.ResourceVersion {
		return nil
	}
	return state
}

func sinceWhen(holds bool, since, now time.Time) time.Time {
	if !holds {
		return time.Time{}
	}
	if since.IsZero() {
		return now
	}
	return since
}

// takeStep does what Argo's pass would: it saves the weights and, once the proxies have them, ends a
// setWeight step. To store `verified: true` instead would let Argo run on through the steps after it.
func (p *Plugin) takeStep(ctx context.Context, m *memory, s *shortage, state *rollout.State, deadline time.Time) error {
	r, next := s.rollout, state.Next
	want := r.weightsFor(r.Status.CurrentPodHash, r.Status.StableRS, next.Weight, nil)
	lowers := want.Canary.Weight < r.divertedWeight()
	ends := gate.StableHolds(state) && !r.Spec.Paused && len(r.Status.PauseConditions) == 0
	saved := r.Status.Canary.Weights
	if !ends && (lowers || saved != nil && saved.Canary == want.Canary) {
		return nil
	}
	// A ready pod counts only after minReadySeconds.
	if available, err := p.kube.availableCanaries(ctx, r); err != nil || available < next.CanaryPods {
		return err
	}
	if ends {
		p.take(m)
	}
	if !lowers && !r.has(want) {
		var err error
		if r, err = p.save(r, want); err != nil {
			return err
		}
	}
	if !ends {
		return nil
	}

	found := p.confirm(r, &s.attempts, false)
	found.Notice.Deadline = deadline
	if reasons := p.judge(r, &s.attempts, found); len(reasons) > 0 {
		p.held(r, reasons)
		return nil
	}
	p.letThrough(m, r)
	if err := p.kube.endStep(ctx, r); err != nil {
		return err
	}
	if lowers {
		p.warn(r, holdExpired, fmt.Sprintf("%s goes on without its weight after --max-hold (%s): it would send more to stable, which is short of ready pods", r.where(), p.maxHold))
	} else {
		p.warn(r, "StepTaken", fmt.Sprintf("%s is confirmed, and the plugin has ended it: Argo would not, as stable is short of ready pods", r.where()))
	}
	return nil
}

// take keeps Argo's passes out for a moment. Where stable's pods do not exist, they would save the step before's weights again.
func (p *Plugin) take(m *memory) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.takenUntil = p.now().Add(5*time.Second + p.wait)
}

func (p *Plugin) isTaken(m *memory) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now().Before(m.takenUntil)
}
