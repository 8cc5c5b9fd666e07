package plugin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rollout-xds/rollout-xds/internal/gate"
)

// pass is what the earlier calls of Argo's current pass have shown.
type pass struct {
	// version is the Rollout's. Argo may end a pass without a word, and this tells the next one apart.
	version                string
	canaryHash, stableHash string
	// noCanary says that Argo found no available canary pod.
	noCanary bool
	// promoting says that the plugin has moved all traffic ahead of a promotion with no steps.
	promoting bool
}

// stage is what is remembered until the Rollout moves on.
type stage struct {
	key string
	attempts
	// heldSince is the first error. Nothing resets it within a stage.
	heldSince time.Time
	// released says that no error may hold this stage again: it was confirmed, or time ran out.
	released bool
	// armed says that the stored `verified` is known to be false.
	armed bool
}

// begin starts each of Argo's calls.
func (p *Plugin) begin(r *argoRollout) *memory {
	p.instance.Store(new(r.instance()))
	m := p.see(r)
	if m.pass.version != r.ObjectMeta.ResourceVersion {
		m.pass = pass{version: r.ObjectMeta.ResourceVersion}
	}
	p.enter(m, r)
	return m
}

func (p *Plugin) enter(m *memory, r *argoRollout) {
	if key := r.stageKey(); m.stage.key != key {
		m.stage = stage{key: key}
		p.setStalled(m, nil)
	}
}

// removeManagedRoutes has nothing to remove. But Argo calls it only when it wants no pod of a
// canary used, even while stable is short of pods, and it is the one call that every pass of an abort makes.
func (p *Plugin) removeManagedRoutes(r *argoRollout) {
	m := p.begin(r)
	m.pass.noCanary = true
	switch {
	case r.promoted():
	case r.Status.Abort:
		if !m.stage.released {
			m.stage.released = true
			go p.checkAbort(r)
		}
	case !r.hurried() && r.Status.CurrentStepIndex == 0 && !m.stage.armed:
		m.stage.armed = p.arm(r)
	}
}

// arm stores `verified: false` at the start of an update. Argo trusts that flag while stable is short of pods,
// and it is not yet false after another router, or after a first deploy that never had all its pods.
func (p *Plugin) arm(r *argoRollout) (done bool) {
	w := r.weightsFor(r.Status.CurrentPodHash, r.Status.StableRS, 0, nil)
	if saved := r.Status.Canary.Weights; saved != nil {
		w = *saved
		w.Verified = false
	}
	_, err := p.save(r, w)
	return !apierrors.IsConflict(err)
}

// save returns the Rollout as it is with the weights.
func (p *Plugin) save(r *argoRollout, w weights) (*argoRollout, error) {
	version, err := p.kube.saveWeights(context.Background(), r, w)
	if err != nil {
		if !apierrors.IsConflict(err) {
			p.warn(r, "WeightsNotSaved", "Cannot write status.canary.weights: "+err.Error())
		}
		return nil, err
	}
	saved := *r
	saved.ObjectMeta.ResourceVersion = version
	saved.Status.Canary.Weights = &w
	return &saved, nil
}

// setRoute is for a header or a mirror step.
func (p *Plugin) setRoute(r *argoRollout) error { return p.hold(p.begin(r), r) }

func (p *Plugin) updateHash(r *argoRollout, canaryHash, stableHash string) error {
	m := p.begin(r)
	m.pass.canaryHash, m.pass.stableHash = canaryHash, stableHash
	if p.isTaken(m) && !r.hurried() {
		p.setStalled(m, r)
		m.pass = pass{}
		return fmt.Errorf("%s is being taken by the plugin, as stable is short of pods", r.where())
	}
	if p.promotesNow(r) {
		m.pass.promoting = true
		return p.saveAndHold(m, r, r.weightsFor(canaryHash, stableHash, r.maxWeight(), nil))
	}
	// On the way back to stable with dynamicStableScale, a hold would keep stable from growing.
	if returning := r.promoted() && canaryHash != stableHash; returning || !r.mayShrink() {
		return nil
	}
	return p.hold(m, r)
}

// promotesNow reports whether this pass may promote a canary with no steps, which Argo does without
// moving any traffic first. A hold before then would keep the canary from growing.
func (p *Plugin) promotesNow(r *argoRollout) bool {
	canary := r.Spec.Strategy.Canary
	if len(canary.Steps) > 0 || r.hurried() || r.promoted() {
		return false
	}
	available, err := p.kube.availableCanaries(context.Background(), r)
	if err != nil {
		p.log.Warn("cannot tell whether the canary is about to be promoted", zap.Stringer("rollout", r.id()), zap.Error(err))
		return false
	}
	return available >= canary.ReplicaProgressThreshold.Enough(int(r.Spec.Replicas))
}

func (p *Plugin) setWeight(r *argoRollout, desired int32, additional []destination) error {
	m := p.begin(r)
	// Argo may call this before UpdateHash too.
	if m.pass.stableHash == "" || !r.endsOnScale(desired) {
		return nil
	}
	return p.saveAndHold(m, r, r.weightsFor(m.pass.canaryHash, m.pass.stableHash, desired, additional))
}

func (p *Plugin) saveAndHold(m *memory, r *argoRollout, want weights) error {
	if r.has(want) {
		return p.hold(m, r)
	}
	saved, err := p.save(r, want)
	if apierrors.IsConflict(err) {
		m.pass = pass{}
		return errors.New("the Rollout has changed, so its weights are not saved yet")
	}
	if err != nil {
		return nil // Errors would hold it for ever.
	}
	p.enter(m, saved)
	return p.hold(m, saved)
}

// hold returns an error while the proxies lack the saved state, for about maxHold.
func (p *Plugin) hold(m *memory, r *argoRollout) error {
	s := &m.stage
	if s.released || r.hurried() {
		return nil
	}
	found := p.confirm(r, &s.attempts, m.pass.noCanary)
	if s.heldSince.IsZero() {
		s.heldSince = p.now()
	}
	found.Notice.Deadline = s.heldSince.Add(p.maxHold)
	reasons := p.judge(r, &s.attempts, found)
	if len(reasons) > 0 && p.now().Before(found.Notice.Deadline) {
		p.held(r, reasons)
		p.setStalled(m, r)
		m.pass = pass{}
		return fmt.Errorf("%s is held: %s", r.where(), gate.Causes(reasons))
	}
	if len(reasons) > 0 {
		what := r.where().String()
		if r.gated() {
			// The step itself is still held, by VerifyWeight.
			what = "The scale-down on the way to revision " + r.Status.CurrentPodHash
		}
		p.warn(r, holdExpired, fmt.Sprintf("%s goes on unconfirmed after --max-hold (%s): %s", what, p.maxHold, gate.Causes(reasons)))
	}
	s.released = true
	if !r.gated() && r.hasStepWeight() {
		p.letThrough(m, r)
	}
	return nil
}

func (p *Plugin) verifyWeight(r *argoRollout, desired int32, additional []destination) verdict {
	m := p.begin(r)
	// At full weight, NotVerified is an error to Argo: it ends the pass.
	full := desired == r.maxWeight()
	answer := p.verify(m, r, r.weightsFor(m.pass.canaryHash, m.pass.stableHash, desired, additional))
	if full && (r.hurried() || r.promoted()) {
		answer = notAsked
	}
	m.pass = pass{}
	if full && answer == notVerified {
		p.setStalled(m, r)
	} else {
		p.setStalled(m, nil)
	}
	return answer
}

func (p *Plugin) verify(m *memory, r *argoRollout, want weights) verdict {
	// This process has not seen the pass's UpdateHash, there is no stable revision yet, or the weights are ahead of Argo's.
	if want.Stable.PodTemplateHash == "" || m.pass.promoting {
		return notVerified
	}
	// Argo asks before it saves the weights, and at full weight it saves only verified ones. So the
	// plugin saves them, which also wakes Argo.
	if !r.has(want) {
		_, _ = p.save(r, want) // The next pass tries again.
		return notVerified
	}
	if !r.gated() {
		return notAsked
	}
	if reasons := p.judge(r, &m.stage.attempts, p.confirm(r, &m.stage.attempts, m.pass.noCanary)); len(reasons) > 0 {
		p.held(r, reasons)
		return notVerified
	}
	if r.hasStepWeight() {
		p.letThrough(m, r)
	}
	return verified
}
