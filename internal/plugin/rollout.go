package plugin

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// The methods here read a Rollout as Argo's controller does, to tell what it will do next.

func (r *argoRollout) id() input.ID {
	return input.ID{Namespace: r.ObjectMeta.Namespace, Name: r.ObjectMeta.Name}
}

// instance names the Argo controller that the Rollout belongs to, where a cluster has several.
func (r *argoRollout) instance() string {
	return r.ObjectMeta.Labels["argo-rollouts.argoproj.io/controller-instance-id"]
}

func (r *argoRollout) maxWeight() int32 {
	return cmp.Or(r.Spec.Strategy.Canary.TrafficRouting.MaxTrafficWeight, 100)
}

func (r *argoRollout) promoted() bool { return r.Status.StableRS == r.Status.CurrentPodHash }

// neverHeld is true for an abort, for `promote --full`, and for a first deploy.
func (r *argoRollout) neverHeld() bool {
	aborting := r.Status.Abort && !r.promoted()
	firstDeploy := r.Status.StableRS == ""
	return aborting || r.Status.PromoteFull || firstDeploy
}

// followsSteps reports whether an update is under way that goes through its steps in order.
func (r *argoRollout) followsSteps() bool { return !r.neverHeld() && !r.promoted() }

func (r *argoRollout) stage() gate.Stage {
	steps := len(r.Spec.Strategy.Canary.Steps)
	return gate.Stage{
		Revision: r.Status.CurrentPodHash,
		Step:     min(max(0, int(r.Status.CurrentStepIndex)), steps),
		Steps:    steps,
		Promoted: r.promoted(),
	}
}

// step is the present one. It is nil after the last.
func (r *argoRollout) step() *step {
	steps := r.Spec.Strategy.Canary.Steps
	i := int(r.Status.CurrentStepIndex)
	if i < 0 || i >= len(steps) {
		return nil
	}
	return &steps[i]
}

// setsWeight is also true of an empty step, which is what gob leaves of `setWeight: 0`.
func (s step) setsWeight() bool { return s.SetWeight != nil || s == step{} }

func (s step) weight() int32 { return ptr.Deref(s.SetWeight, 0) }

func (s step) movesTraffic() bool {
	return s.setsWeight() || s.SetHeaderRoute != nil || s.SetMirrorRoute != nil
}

// waitsForVerify reports whether Argo ends the step, or promotes after the last one, only on VerifyWeight's answer.
func (r *argoRollout) waitsForVerify() bool {
	if !r.followsSteps() || len(r.Spec.Strategy.Canary.Steps) == 0 {
		return false
	}
	s := r.step()
	if s == nil {
		return true
	}
	return s.setsWeight() && s.SetCanaryScale == nil
}

// isScaledStepWeight reports whether the step has both setCanaryScale and setWeight, and desired is that weight.
// Argo ends such a step as soon as the canary has its pods, whatever VerifyWeight says.
func (r *argoRollout) isScaledStepWeight(desired int32) bool {
	s := r.step()
	if !r.followsSteps() || s == nil || s.SetCanaryScale == nil || s.Pause != nil {
		return false
	}
	if s.SetWeight != nil {
		return desired == *s.SetWeight
	}
	// gob drops a `setWeight: 0`, so it shows only in that the weight falls to 0.
	for _, earlier := range slices.Backward(r.Spec.Strategy.Canary.Steps[:r.Status.CurrentStepIndex]) {
		if earlier.setsWeight() {
			return desired == 0 && earlier.weight() > 0
		}
	}
	return false
}

// hasStepWeight reports whether the saved weights are the step's own, and not still those before it.
func (r *argoRollout) hasStepWeight() bool {
	saved := r.savedWeights().Canary.Weight
	s := r.step()
	if s == nil {
		return saved == r.maxWeight()
	}
	return !s.setsWeight() || saved == s.weight()
}

// savedWeights are zero if there are none.
func (r *argoRollout) savedWeights() weights { return ptr.Deref(r.Status.Canary.Weights, weights{}) }

// hasSaved reports whether the status has these weights, verified or not.
func (r *argoRollout) hasSaved(want weights) bool {
	saved := r.Status.Canary.Weights
	return saved != nil &&
		saved.Canary == want.Canary &&
		saved.Stable == want.Stable &&
		slices.Equal(saved.Additional, want.Additional)
}

// divertedWeight is the share of traffic that the saved weights send elsewhere than to stable.
func (r *argoRollout) divertedWeight() int32 {
	canary := r.savedWeights().Canary
	// A superseded canary's share goes to stable, provided that stable is at full size.
	superseded := canary.PodTemplateHash != r.Status.CurrentPodHash
	if superseded && !r.Spec.Strategy.Canary.DynamicStableScale {
		return 0
	}
	return canary.Weight
}

// mayShrink reports whether Argo may take pods away because of the saved weights: stable's, or
// those of a revision that is neither stable nor the canary.
func (r *argoRollout) mayShrink() bool {
	olderPods := r.Status.Replicas - r.Status.UpdatedReplicas
	if r.promoted() {
		return olderPods > 0
	}
	return r.Spec.Strategy.Canary.DynamicStableScale || olderPods > r.Spec.Replicas
}

// weightsFor computes status.canary.weights exactly as Argo will, or the two would never agree.
func (r *argoRollout) weightsFor(canaryHash, stableHash string, desired int32, additional []destination) weights {
	strategy := r.Spec.Strategy.Canary
	rest := r.maxWeight() - desired
	for _, d := range additional {
		rest -= d.Weight
	}
	return weights{
		Canary:     destination{Weight: desired, ServiceName: strategy.CanaryService, PodTemplateHash: canaryHash},
		Stable:     destination{Weight: rest, ServiceName: strategy.StableService, PodTemplateHash: stableHash},
		Additional: additional,
	}
}
