package plugin

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollout-xds/rollout-xds/internal/gate"
)

// holdState is what is remembered until the Rollout moves on to another stage, or to other weights.
type holdState struct {
	key         string
	lastAttempt attempt
	// deadline is when errors must stop. The first attempt of holdWithError sets it, and nothing moves it.
	deadline time.Time
	// over says that no error may hold the Rollout again: it was confirmed or aborted, or time ran out.
	over bool
	// savedUnverified says that the stored `verified` is known to be false.
	savedUnverified bool
}

// holdKey changes when the Rollout moves on. Only a pass that was let through, or a user, changes it.
func (r *argoRollout) holdKey() string {
	s := r.Status
	w := r.savedWeights()
	return fmt.Sprintln(s.StableRS, s.CurrentPodHash, s.CurrentStepHash, s.CurrentStepIndex, s.Abort,
		w.Canary, w.Stable, w.Additional)
}

func (p *Plugin) resetHoldIfMovedOn(m *memory, r *argoRollout) {
	if key := r.holdKey(); m.hold.key != key {
		m.hold = holdState{key: key}
		p.setStalled(m, nil)
	}
}

// saveAndHold saves the weights if they are new, and holds until the proxies have them.
func (p *Plugin) saveAndHold(m *memory, r *argoRollout, want weights) error {
	if r.hasSaved(want) {
		return p.holdWithError(m, r)
	}
	saved, err := p.save(r, want)
	if apierrors.IsConflict(err) {
		m.pass = pass{}
		return errors.New("the Rollout has changed, so its weights are not saved yet")
	}
	if err != nil {
		return nil // Errors would hold it for ever.
	}
	p.resetHoldIfMovedOn(m, saved)
	return p.holdWithError(m, saved)
}

// holdWithError returns an error while the proxies lack the saved state, for about maxHold.
func (p *Plugin) holdWithError(m *memory, r *argoRollout) error {
	h := &m.hold
	if h.over || r.neverHeld() {
		return nil
	}
	// maxHold counts from the end of the first attempt.
	deadline := h.deadline
	reasons := p.confirm(r, &h.lastAttempt, m.pass.noCanary, func() time.Time {
		if h.deadline.IsZero() {
			deadline = p.now().Add(p.maxHold)
		}
		return deadline
	})
	h.deadline = deadline

	if len(reasons) > 0 && p.now().Before(deadline) {
		p.warnHeld(r, reasons)
		p.setStalled(m, r)
		m.pass = pass{}
		return fmt.Errorf("%s is held: %s", r.stage(), gate.Causes(reasons))
	}
	if len(reasons) > 0 {
		p.warnMaxHoldExpired(r, reasons)
	}
	h.over = true
	if !r.waitsForVerify() && r.hasStepWeight() {
		p.markReleased(m, r)
	}
	return nil
}

func (p *Plugin) warnMaxHoldExpired(r *argoRollout, reasons []gate.Reason) {
	what := r.stage().String()
	if r.waitsForVerify() {
		// The step itself is still held, by VerifyWeight.
		what = "The scale-down on the way to revision " + r.Status.CurrentPodHash
	}
	p.warn(r, holdExpired,
		fmt.Sprintf("%s goes on unconfirmed after --max-hold (%s): %s", what, p.maxHold, gate.Causes(reasons)))
}
