package rollout

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/argo"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// next works out what Argo is about to do, for the gate. It is nil where the plugin has no say.
func (r argoRollout) next(revisions []*revision) *traffic.Next {
	aborting := r.Status.Abort && !r.isPromoted()
	if r.pluginName() == "" || r.Status.StableRS == "" || r.Status.PromoteFull || aborting {
		return nil
	}
	next := &traffic.Next{Plugin: r.pluginName()}
	if !r.isPromoted() {
		threshold := r.Spec.Strategy.Canary.ReplicaProgressThreshold
		whole := int(r.MaxWeight())
		next.Move = r.stepMove()
		next.Weight = argo.Weight(r.Rollout)
		next.CanaryPods = threshold.Enough(argo.CanaryPods(r.Rollout))
		next.StablePods = threshold.Enough((whole - int(next.Weight)) * r.replicas() / whole)
		r.awaitStable(next, revisions)
	}
	if next.Move == "" && slices.ContainsFunc(revisions, r.willShrink) {
		next.Move = traffic.ScaleDown
	}
	return next
}

// awaitStable covers a stable whose pods cannot be made, as under a quota. Unless stable may shrink,
// Argo ends no step that scales the canary until all of them exist, ready or not.
func (r argoRollout) awaitStable(next *traffic.Next, revisions []*revision) {
	if next.Move == traffic.EndScaledStep {
		next.StablePods = 0 // Argo ends it however many are ready.
	}
	if r.Spec.Strategy.Canary.DynamicStableScale || next.Move == traffic.Promote {
		return
	}
	if existingStablePods(revisions) >= r.replicas() {
		return
	}
	if step := r.Steps()[r.stepIndex()]; step.SetCanaryScale != nil && step.Pause == nil {
		next.Move = traffic.EndScaledStep
	}
	if next.Move == traffic.EndWeightStep || next.Move == traffic.EndScaledStep {
		next.StablePods = r.replicas()
	}
}

func existingStablePods(revisions []*revision) int {
	n := 0
	for _, rev := range revisions {
		for _, pod := range rev.pods {
			if rev.Role == traffic.Stable && !pod.Terminating {
				n++
			}
		}
	}
	return n
}

// stepMove follows the order in which Argo decides what kind a step is.
func (r argoRollout) stepMove() traffic.Move {
	if r.stepIndex() == len(r.Steps()) {
		return traffic.Promote
	}
	switch step := r.Steps()[r.stepIndex()]; {
	case step.SetWeight != nil && step.SetCanaryScale != nil:
		return traffic.EndScaledStep
	case step.SetWeight != nil:
		return traffic.EndWeightStep
	case setsRoute(step):
		return traffic.EndRouteStep
	}
	return ""
}

// willShrink reports whether Argo has yet to take pods from a revision because of the weights.
func (r argoRollout) willShrink(rev *revision) bool {
	if rev.Role == "" {
		return rev.Ready > 0 && !rev.scalingDown
	}
	if rev.Role != traffic.Stable || !r.Spec.Strategy.Canary.DynamicStableScale || r.isPromoted() {
		return false
	}
	return rev.Ready > argo.PodsFor(r.Rollout, r.MaxWeight()-argo.Weight(r.Rollout))
}
