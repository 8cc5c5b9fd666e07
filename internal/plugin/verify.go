package plugin

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// verifyWeight is the last call of a pass.
func (p *Plugin) verifyWeight(r *argoRollout, desired int32, additional []destination) rpcVerified {
	m := p.beginCall(r)
	want := r.weightsFor(m.pass.canaryHash, m.pass.stableHash, desired, additional)
	answer := p.verify(m, r, want)
	m.pass = pass{}

	// At full weight Argo takes NotVerified for an error, and ends the pass. That must not stall what is never held.
	atFullWeight := desired == r.maxWeight()
	if atFullWeight && !r.followsSteps() {
		answer = notAsked
	}
	if atFullWeight && answer == notVerified {
		p.setStalled(m, r)
	} else {
		p.setStalled(m, nil)
	}
	return answer
}

// verify saves the weights in one pass, and confirms them in the next.
func (p *Plugin) verify(m *memory, r *argoRollout, want weights) rpcVerified {
	// This process has not seen the pass's UpdateHash, or there is no stable revision yet.
	if want.Stable.PodTemplateHash == "" {
		return notVerified
	}
	// The plugin has saved full weight, and Argo's older weights must not replace that.
	if m.pass.promoting {
		return notVerified
	}
	// Argo asks before it saves the weights, and at full weight it saves only verified ones. So the
	// plugin saves them, which also wakes Argo.
	if !r.hasSaved(want) {
		_, _ = p.save(r, want) // The next pass tries again.
		return notVerified
	}
	if !r.waitsForVerify() {
		return notAsked
	}
	reasons := p.confirm(r, &m.hold.lastAttempt, m.pass.noCanary, noDeadline)
	if len(reasons) > 0 {
		p.warnHeld(r, reasons)
		return notVerified
	}
	if r.hasStepWeight() {
		p.markReleased(m, r)
	}
	return verified
}

// save writes the weights to the Rollout's status, and returns the Rollout as it then is.
func (p *Plugin) save(r *argoRollout, w weights) (*argoRollout, error) {
	version, err := p.kube.saveWeights(context.Background(), r, w)
	if err != nil {
		if !apierrors.IsConflict(err) {
			p.warn(r, weightsNotSaved, "Cannot write status.canary.weights: "+err.Error())
		}
		return nil, err
	}
	saved := *r
	saved.ObjectMeta.ResourceVersion = version
	saved.Status.Canary.Weights = &w
	return &saved, nil
}
