package rollout

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/rollout/input"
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
		next.Weight = r.stepWeight()
		next.CanaryPods = threshold.Enough(r.canaryPods(next.Weight))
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

func (r argoRollout) isPastLastStep() bool { return r.stepIndex() == len(r.Steps()) }

// stepMove follows the order in which Argo decides what kind a step is.
func (r argoRollout) stepMove() traffic.Move {
	if r.isPastLastStep() {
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

// lastStepWith searches from the current step back to the first. It finds none after the last step.
func (r argoRollout) lastStepWith(has func(input.Step) bool) (input.Step, bool) {
	if r.isPastLastStep() {
		return input.Step{}, false
	}
	for _, step := range slices.Backward(r.Steps()[:r.stepIndex()+1]) {
		if has(step) {
			return step, true
		}
	}
	return input.Step{}, false
}

// stepWeight is the canary's weight by the steps so far.
func (r argoRollout) stepWeight() int32 {
	if r.isPastLastStep() {
		return r.MaxWeight()
	}
	step, _ := r.lastStepWith(func(s input.Step) bool { return s.SetWeight != nil })
	return ptr.Deref(step.SetWeight, 0)
}

// canaryPods is the number that Argo means to run.
func (r argoRollout) canaryPods(weight int32) int {
	step, found := r.lastStepWith(func(s input.Step) bool { return s.SetCanaryScale != nil })
	if !found || step.SetCanaryScale.MatchTrafficWeight {
		return r.podsFor(weight)
	}
	if replicas := step.SetCanaryScale.Replicas; replicas != nil {
		return r.atLeastMinPods(int(*replicas))
	}
	return r.podsFor(ptr.Deref(step.SetCanaryScale.Weight, weight))
}

// podsFor rounds up, as Argo does.
func (r argoRollout) podsFor(weight int32) int {
	whole := int(r.MaxWeight())
	return r.atLeastMinPods((int(weight)*r.replicas() + whole - 1) / whole)
}

func (r argoRollout) atLeastMinPods(n int) int {
	if n <= 0 {
		return 0
	}
	minPods := min(int(r.Spec.Strategy.Canary.MinPodsPerReplicaSet), r.replicas())
	return max(n, minPods)
}

// willShrink reports whether Argo has yet to take pods from a revision because of the weights.
func (r argoRollout) willShrink(rev *revision) bool {
	if rev.Role == "" {
		return rev.Ready > 0 && !rev.scalingDown
	}
	if rev.Role != traffic.Stable || !r.Spec.Strategy.Canary.DynamicStableScale || r.isPromoted() {
		return false
	}
	return rev.Ready > r.podsFor(r.MaxWeight()-r.stepWeight())
}
