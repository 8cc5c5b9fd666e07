package plugin

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// shortage is an update that waits for pods.
type shortage struct {
	rollout *argoRollout
	// stableSince and canarySince are zero while that revision has its pods.
	stableSince, canarySince time.Time
	lastAttempt              attempt
	// warned holds the Events so far, to keep them out of the log each second.
	warned map[string]bool
}

// watchShortages says why Argo waits for pods. While stable is short of them Argo skips the plugin and
// ends no setWeight step, though that is when a fix matters most. So after maxHold the plugin takes those steps.
func (p *Plugin) watchShortages(ctx context.Context) {
	known := p.shortages
	p.shortages = map[string]*shortage{}
	for _, state := range p.replicas.rolloutsShortOfPods() {
		if state.Next.Plugin != p.name {
			continue
		}
		s := known[state.UID]
		if s == nil || s.rollout == nil || s.rollout.Status.CurrentPodHash != gate.StageOf(state).Revision {
			s = &shortage{warned: map[string]bool{}}
		}
		p.shortages[state.UID] = s
		err := p.followShortage(ctx, s, state)
		if isUnexpected(err) {
			p.log.Warn("cannot follow a Rollout that is short of pods",
				zap.Stringer("rollout", state.ID), zap.Error(err))
		}
	}
}

// followShortage keeps the time for one Rollout, and takes its step when that is up.
func (p *Plugin) followShortage(ctx context.Context, s *shortage, state *traffic.State) error {
	if s.rollout == nil || s.rollout.ObjectMeta.ResourceVersion != state.ResourceVersion {
		r, err := p.kube.rollout(ctx, state.ID)
		if err != nil {
			return err
		}
		s.rollout = r
	}
	r := s.rollout
	if !p.isOwn(r) {
		return nil
	}
	m := p.observe(r)
	// A Rollout that is written to all the time is always ahead of the poll.
	if r.ObjectMeta.ResourceVersion != state.ResourceVersion {
		state = p.stateOf(r)
		if state == nil {
			return nil
		}
	}

	now := p.now()
	s.stableSince = trueSince(gate.StableIsShort(state), s.stableSince, now)
	s.canarySince = trueSince(gate.CanaryIsShort(state), s.canarySince, now)
	var deadline time.Time
	if !s.stableSince.IsZero() {
		deadline = s.stableSince.Add(p.maxHold)
	}
	p.warnShort(s, gate.Shortages(state, deadline, now), now)
	if deadline.IsZero() {
		return nil
	}
	canaryHasPods := s.canarySince.IsZero()
	if canaryHasPods && !now.Before(deadline) {
		return p.takeStep(ctx, m, s, state, deadline)
	}
	if gate.StableHolds(state) {
		p.replicas.sendNotice(r.id(), gate.Notice{What: r.stage().String(), Deadline: deadline})
	}
	return nil
}

// warnShort writes each reason once. Every update waits a while for its canary, so that is news only after maxHold.
func (p *Plugin) warnShort(s *shortage, reasons []gate.Reason, now time.Time) {
	for _, reason := range reasons {
		due := reason.Type == gate.StableShort || now.Sub(s.canarySince) >= p.maxHold
		key := s.rollout.stage().String() + reason.Text
		if due && !s.warned[key] {
			s.warned[key] = true
			p.warnHeld(s.rollout, []gate.Reason{reason})
		}
	}
}

// stateOf asks the replicas for the state of exactly this version of a Rollout. It is nil if they have another.
func (p *Plugin) stateOf(r *argoRollout) *traffic.State {
	q := p.question(r)
	q.Timeout /= 10
	state := p.replicas.ask(q, noDeadline).verdict.Rollout
	if state == nil || state.ResourceVersion != r.ObjectMeta.ResourceVersion {
		return nil
	}
	return state
}

// trueSince updates the time since which a condition has been true. It is zero while the condition is false.
func trueSince(condition bool, since, now time.Time) time.Time {
	if !condition {
		return time.Time{}
	}
	if since.IsZero() {
		return now
	}
	return since
}

// takeStep does what Argo's pass would: it saves the weights and, once the proxies have them, ends a
// setWeight step. To store `verified: true` instead would let Argo run on through the steps after it.
func (p *Plugin) takeStep(ctx context.Context, m *memory, s *shortage, state *traffic.State, deadline time.Time) error {
	r := s.rollout
	want := r.weightsFor(r.Status.CurrentPodHash, r.Status.StableRS, state.Next.Weight, nil)
	// Such weights are never saved, as stable lacks the pods for more traffic.
	addsToStable := want.Canary.Weight < r.divertedWeight()
	saved := r.Status.Canary.Weights
	canaryHasWeight := saved != nil && saved.Canary == want.Canary
	movesTraffic := !addsToStable && !canaryHasWeight
	paused := r.Spec.Paused || len(r.Status.PauseConditions) > 0
	endsStep := gate.StableHolds(state) && !paused
	if !movesTraffic && !endsStep {
		return nil
	}
	// A ready pod counts only after minReadySeconds.
	available, err := p.kube.availableCanaries(ctx, r)
	if err != nil || available < state.Next.CanaryPods {
		return err
	}

	if endsStep {
		p.markTakingStep(m)
	}
	if !addsToStable && !r.hasSaved(want) {
		r, err = p.save(r, want)
		if err != nil {
			return err
		}
	}
	if !endsStep {
		return nil
	}

	reasons := p.confirm(r, &s.lastAttempt, false, func() time.Time { return deadline })
	if len(reasons) > 0 {
		p.warnHeld(r, reasons)
		return nil
	}
	p.markReleased(m, r)
	if err := p.kube.endStep(ctx, r); err != nil {
		return err
	}
	p.warnStepEnded(r, addsToStable)
	return nil
}

func (p *Plugin) warnStepEnded(r *argoRollout, withoutWeight bool) {
	if withoutWeight {
		p.warn(r, holdExpired, fmt.Sprintf("%s goes on without its weight after --max-hold (%s): "+
			"it would send more to stable, which is short of ready pods", r.stage(), p.maxHold))
		return
	}
	p.warn(r, stepTaken, fmt.Sprintf("%s is confirmed, and the plugin has ended it: "+
		"Argo would not, as stable is short of ready pods", r.stage()))
}

// markTakingStep makes updateHash end Argo's passes for a moment. Where stable's pods do not exist,
// those passes would save the previous step's weights again.
func (p *Plugin) markTakingStep(m *memory) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.takenUntil = p.now().Add(5*time.Second + p.wait)
}

func (p *Plugin) isTakingStep(m *memory) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now().Before(m.takenUntil)
}
