package inspect

import (
	"math"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/argo"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// This file makes up the weights and the pods of the step in a Rollout's status, once every pod is ready.

// maxMadeUpPods bounds the made-up pods of one revision.
const maxMadeUpPods = 1000

// stepWithRouting gives the weights that Argo writes into the status at that step, if any, and the pods that it runs.
func stepWithRouting(r *input.Rollout) (*input.Weights, []podGroup) {
	weight := boundedWeight(r)
	canaryPods := argo.CanaryPods(r)
	if canaryPods == 0 {
		weight = 0
	}
	// The weights decide the split, so one pod stands for any number.
	stable := podGroup{hash: oldHash, count: 1}
	canary := podGroup{hash: newHash, count: int32(min(canaryPods, 1))}
	if r.Spec.Strategy.Canary.DynamicStableScale && weight == r.MaxWeight() {
		stable.count = 0
	}
	pods := []podGroup{stable, canary}
	if !r.Routing().NamesRouter() {
		return nil, pods
	}
	weights := &input.Weights{
		Canary: input.Weight{Weight: weight, PodTemplateHash: newHash},
		Stable: input.Weight{Weight: r.MaxWeight() - weight, PodTemplateHash: oldHash},
	}
	experiment := r.Steps()[argo.StepIndex(r)].Experiment
	if experiment == nil {
		return weights, pods
	}
	for _, template := range experiment.Templates {
		if template.Weight == nil {
			continue
		}
		arm := experimentArm(template.Name, template.SpecRef)
		pods = append(pods, arm)
		weights.Additional = append(weights.Additional, input.Weight{
			Weight:          *template.Weight,
			ServiceName:     r.Name + "-" + template.Name,
			PodTemplateHash: arm.hash,
		})
		weights.Stable.Weight -= *template.Weight
	}
	return weights, pods
}

// stepWithoutRouting gives the pods at that step of a Rollout that has no trafficRouting.
// Their numbers decide the split, and an experiment's pods count too.
func (in *Input) stepWithoutRouting(r *input.Rollout) []podGroup {
	index := argo.StepIndex(r)
	canary, stable := nearestPodCounts(int32(min(argo.Replicas(r), maxMadeUpPods)), boundedWeight(r))
	pods := []podGroup{{hash: oldHash, count: stable}, {hash: newHash, count: canary}}
	experiment := r.Steps()[index].Experiment
	if experiment == nil {
		return pods
	}
	// A server has no use for an experiment's replicas, so only the manifest has them.
	written := specOf[argoSpec](in.written[r.Ref]).Strategy.Canary.Steps
	for i, template := range experiment.Templates {
		arm := experimentArm(template.Name, template.SpecRef)
		if index < len(written) && i < len(written[index].Experiment.Templates) {
			replicas := ptr.Deref(written[index].Experiment.Templates[i].Replicas, 1)
			arm.count = min(replicas, maxMadeUpPods)
		}
		pods = append(pods, arm)
	}
	return pods
}

// experimentArm is one pod of one of an experiment's templates.
func experimentArm(name, specRef string) podGroup {
	arm := podGroup{hash: newHash, arm: name, count: 1}
	if specRef == "stable" {
		arm.hash = oldHash
	}
	return arm
}

func boundedWeight(r *input.Rollout) int32 { return min(max(0, argo.Weight(r)), r.MaxWeight()) }

// nearestPodCounts gives the canary as close to a percentage of the pods as whole pods and one surge pod allow.
// A revision that is due any traffic gets a pod.
func nearestPodCounts(replicas, percent int32) (canary, stable int32) {
	const roundingError = 1e-9
	exact := float64(replicas*percent) / 100
	roundedUp := int32(math.Ceil(exact))
	roundedDown := int32(exact)
	leastDistance := math.Inf(1)
	for _, total := range []int32{replicas, replicas + 1} {
		for _, n := range []int32{roundedUp, roundedDown} {
			starvesCanary := percent > 0 && n == 0
			starvesStable := percent < 100 && n == total
			if starvesCanary || starvesStable {
				continue
			}
			distance := math.Abs(100*float64(n)/float64(total) - float64(percent))
			if distance < leastDistance-roundingError {
				leastDistance = distance
				canary = n
				stable = total - n
			}
		}
	}
	return canary, stable
}
