// Package argo has the rules of Argo's controller that both the Planner and the offline commands follow:
// the weight and the pods that a Rollout's steps ask for, and the labels of its roles.
package argo

import (
	"errors"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Replicas is the number of pods that the spec asks for.
func Replicas(r *input.Rollout) int { return int(ptr.Deref(r.Spec.Replicas, 1)) }

// StepIndex is len(Steps) after the last step.
func StepIndex(r *input.Rollout) int {
	return min(max(0, int(r.Status.CurrentStepIndex)), len(r.Steps()))
}

func isPastLastStep(r *input.Rollout) bool { return StepIndex(r) == len(r.Steps()) }

// lastStepWith searches from the current step back to the first. It finds none after the last step.
func lastStepWith(r *input.Rollout, has func(input.Step) bool) (input.Step, bool) {
	if isPastLastStep(r) {
		return input.Step{}, false
	}
	for _, step := range slices.Backward(r.Steps()[:StepIndex(r)+1]) {
		if has(step) {
			return step, true
		}
	}
	return input.Step{}, false
}

// Weight is the canary's, by the steps so far.
func Weight(r *input.Rollout) int32 {
	if isPastLastStep(r) {
		return r.MaxWeight()
	}
	step, _ := lastStepWith(r, func(s input.Step) bool { return s.SetWeight != nil })
	return ptr.Deref(step.SetWeight, 0)
}

// CanaryPods is the number that Argo means to run for a canary with trafficRouting.
func CanaryPods(r *input.Rollout) int {
	step, found := lastStepWith(r, func(s input.Step) bool { return s.SetCanaryScale != nil })
	if !found || step.SetCanaryScale.MatchTrafficWeight {
		return PodsFor(r, Weight(r))
	}
	if replicas := step.SetCanaryScale.Replicas; replicas != nil {
		return atLeastMinPods(r, int(*replicas))
	}
	return PodsFor(r, ptr.Deref(step.SetCanaryScale.Weight, Weight(r)))
}

// PodsFor is the number of such a canary's pods that a weight needs, rounded up.
func PodsFor(r *input.Rollout, weight int32) int {
	whole := int(r.MaxWeight())
	return atLeastMinPods(r, (int(weight)*Replicas(r)+whole-1)/whole)
}

func atLeastMinPods(r *input.Rollout, n int) int {
	if n <= 0 {
		return 0
	}
	minPods := min(int(r.Spec.Strategy.Canary.MinPodsPerReplicaSet), Replicas(r))
	return max(n, minPods)
}

// RoleLabels are those that Argo puts on the stable or active pods, and on the canary or preview pods.
func RoleLabels(r *input.Rollout) (stable, canary map[string]string) {
	if b := r.Spec.Strategy.BlueGreen; b != nil {
		return b.ActiveMetadata.Labels, b.PreviewMetadata.Labels
	}
	if c := r.Spec.Strategy.Canary; c != nil {
		return c.StableMetadata.Labels, c.CanaryMetadata.Labels
	}
	return nil, nil
}

var errOneTest = errors.New("needs exactly one of exact, prefix and regex")

// TextOf reads a step's test of a string.
func TextOf(s input.StringMatch) (traffic.Text, error) {
	tests := []traffic.Text{
		{Op: traffic.Exact, Value: s.Exact},
		{Op: traffic.Prefix, Value: s.Prefix},
		{Op: traffic.Regex, Value: s.Regex},
	}
	tests = slices.DeleteFunc(tests, func(t traffic.Text) bool { return t.Value == "" })
	if len(tests) != 1 {
		return traffic.Text{}, errOneTest
	}
	return tests[0], nil
}
