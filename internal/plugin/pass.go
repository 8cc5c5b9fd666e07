package plugin

import (
	"context"
	"fmt"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// pass is what the earlier calls of Argo's current pass have shown.
type pass struct {
	// version is the Rollout's resourceVersion. Argo does not say when a pass ends, so a new version starts a new one.
	version                string
	canaryHash, stableHash string
	// noCanary says that Argo found no available canary pod.
	noCanary bool
	// promoting says that the plugin has moved all traffic ahead of a promotion with no steps.
	promoting bool
}

// beginCall brings the memory of a Rollout up to date, at the start of each of Argo's calls.
func (p *Plugin) beginCall(r *argoRollout) *memory {
	p.instance.Store(new(r.instance()))
	m := p.observe(r)
	if m.pass.version != r.ObjectMeta.ResourceVersion {
		m.pass = pass{version: r.ObjectMeta.ResourceVersion}
	}
	p.resetHoldIfMovedOn(m, r)
	return m
}

// removeManagedRoutes has nothing to remove, but the call tells us two things. Argo makes it only when it wants no
// canary pod used, even while stable is short of pods. And it is the one call that every pass of an abort makes.
func (p *Plugin) removeManagedRoutes(r *argoRollout) {
	m := p.beginCall(r)
	m.pass.noCanary = true
	if r.promoted() {
		return
	}
	if r.Status.Abort {
		if !m.hold.over {
			m.hold.over = true
			go p.confirmAbort(r)
		}
		return
	}
	startsUpdate := !r.neverHeld() && r.Status.CurrentStepIndex == 0
	if startsUpdate && !m.hold.savedUnverified {
		m.hold.savedUnverified = p.saveUnverified(r)
	}
}

// saveUnverified stores `verified: false` at the start of an update. Argo trusts that flag while stable is short of
// pods, and it is not yet false after another router, or after a first deploy that never had all its pods.
// Only a conflict is worth another try.
func (p *Plugin) saveUnverified(r *argoRollout) (done bool) {
	w := r.weightsFor(r.Status.CurrentPodHash, r.Status.StableRS, 0, nil)
	if saved := r.Status.Canary.Weights; saved != nil {
		w = *saved
		w.Verified = false
	}
	_, err := p.save(r, w)
	return !apierrors.IsConflict(err)
}

// setRoute holds a header or a mirror step, which Argo would end at once.
func (p *Plugin) setRoute(r *argoRollout) error {
	m := p.beginCall(r)
	return p.holdWithError(m, r)
}

// updateHash comes before Argo scales down or promotes, so it is where those are held.
func (p *Plugin) updateHash(r *argoRollout, canaryHash, stableHash string) error {
	m := p.beginCall(r)
	m.pass.canaryHash = canaryHash
	m.pass.stableHash = stableHash
	if p.isTakingStep(m) && !r.neverHeld() {
		p.setStalled(m, r)
		m.pass = pass{}
		return fmt.Errorf("%s is being taken by the plugin, as stable is short of pods", r.stage())
	}
	if p.promotesNow(r) {
		m.pass.promoting = true
		return p.saveAndHold(m, r, r.weightsFor(canaryHash, stableHash, r.maxWeight(), nil))
	}
	// On the way back to stable with dynamicStableScale, a hold would keep stable from growing.
	returningToStable := r.promoted() && canaryHash != stableHash
	if returningToStable || !r.mayShrink() {
		return nil
	}
	return p.holdWithError(m, r)
}

// promotesNow reports whether this pass may promote a canary with no steps, which Argo does without
// moving any traffic first. A hold before then would keep the canary from growing.
func (p *Plugin) promotesNow(r *argoRollout) bool {
	canary := r.Spec.Strategy.Canary
	if len(canary.Steps) > 0 || !r.followsSteps() {
		return false
	}
	available, err := p.kube.availableCanaries(context.Background(), r)
	if err != nil {
		p.log.Warn("cannot tell whether the canary is about to be promoted",
			zap.Stringer("rollout", r.id()), zap.Error(err))
		return false
	}
	return available >= canary.ReplicaProgressThreshold.Enough(int(r.Spec.Replicas))
}

// setWeight acts only on a step that has setCanaryScale too. Every other weight is left to verifyWeight.
func (p *Plugin) setWeight(r *argoRollout, desired int32, additional []destination) error {
	m := p.beginCall(r)
	// Argo may call this before UpdateHash too.
	if m.pass.stableHash == "" || !r.isScaledStepWeight(desired) {
		return nil
	}
	return p.saveAndHold(m, r, r.weightsFor(m.pass.canaryHash, m.pass.stableHash, desired, additional))
}
