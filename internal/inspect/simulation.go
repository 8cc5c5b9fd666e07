package inspect

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/argo"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// The hashes of the two made-up revisions.
const (
	oldHash = "old"
	newHash = "new"
)

// simulation is a Planner whose Rollouts can be moved from stage to stage.
type simulation struct {
	*rollout.Planner
	in *Input
	// madeUp are the pods and other objects that were made up for each Rollout's present stage.
	madeUp map[input.ID][]input.Object
}

// simulate puts every Rollout at one stage. A Rollout that has too few steps for it is promoted.
func (in *Input) simulate(stage Stage) (*simulation, error) {
	// Argo's step index goes one past the last step, so that is allowed too.
	reaches := func(r *input.Rollout) bool { return int(stage) <= stepCount(r) }
	if stage.isStep() && !slices.ContainsFunc(in.rollouts, reaches) {
		return nil, ErrNoSuchStep
	}
	sim := in.newSimulation(stage)
	if stage == AsWritten {
		sim.completeAsWritten()
	} else {
		for _, r := range in.rollouts {
			sim.move(r, stage)
		}
	}
	sim.Flush()
	return sim, nil
}

func (in *Input) simulateBefore() *simulation {
	sim, _ := in.simulate(Before) // It fails only for a step.
	return sim
}

// newSimulation puts the manifests into a Planner.
// It keeps the real pods of Rollouts only for AsWritten: they are not the pods of any other stage.
func (in *Input) newSimulation(stage Stage) *simulation {
	sim := &simulation{
		Planner: rollout.NewPlanner(in.options),
		in:      in,
		madeUp:  map[input.ID][]input.Object{},
	}
	sim.SetHostOwners(in.settings.HostOwners())
	sim.SetTrustDomains(in.settings.TrustDomains())
	sim.SetPolicies(in.settings.Policies())
	for ref, object := range in.objects {
		isRolloutPod := ref.Kind == input.KindPod && object.Metadata().Labels[input.HashLabel] != ""
		if stage == AsWritten || !isRolloutPod {
			sim.Put(object)
		}
	}
	return sim
}

// completeAsWritten makes up only what the manifests lack: a Rollout's status, or all pods.
func (s *simulation) completeAsWritten() {
	hasPods := s.in.hasPods()
	for _, r := range s.in.rollouts {
		stableHash := r.Status.StableRS
		currentHash := r.Status.CurrentPodHash
		switch {
		case stableHash == "" && currentHash == "":
			s.move(r, Before)
		case !hasPods:
			s.putWithPods(r, []podGroup{{hash: stableHash, count: 1}, {hash: currentHash, count: 1}})
		}
	}
}

func (in *Input) hasPods() bool {
	for ref := range in.objects {
		if ref.Kind == input.KindPod {
			return true
		}
	}
	return false
}

// move gives a Rollout the status and the pods that Argo would at a stage. It takes effect at the next Flush.
func (s *simulation) move(original *input.Rollout, stage Stage) {
	r := *original
	// A Rollout that is scaled to 0 should still have traffic to show.
	r.Spec.Replicas = new(int32(max(1, argo.Replicas(original))))
	r.Status = input.Status{StableRS: oldHash, CurrentPodHash: newHash, Selector: original.Status.Selector}
	oldPod := podGroup{hash: oldHash, count: 1}
	newPod := podGroup{hash: newHash, count: 1}
	var pods []podGroup
	switch {
	case stage == Before:
		r.Status.CurrentPodHash = oldHash
		pods = []podGroup{oldPod}
	case stage == Aborted:
		r.Status.Abort = true
		pods = []podGroup{oldPod}
	case stage == Promoted || !hasStage(&r, stage):
		r.Status.StableRS = newHash
		r.Status.Canary.StablePingPong = "ping"
		pods = []podGroup{newPod}
	case r.Spec.Strategy.BlueGreen != nil:
		pods = []podGroup{oldPod, newPod}
	case r.Spec.Strategy.Canary.TrafficRouting == nil:
		r.Status.CurrentStepIndex = int32(stage)
		pods = s.in.stepWithoutRouting(&r)
	default:
		r.Status.CurrentStepIndex = int32(stage)
		r.Status.Canary.Weights, pods = stepWithRouting(&r)
	}
	s.putWithPods(&r, pods)
}

// problems are those that a server would report.
func (s *simulation) problems() []input.Problem {
	problems := slices.DeleteFunc(s.Problems(), s.in.isPortOfUnknownTemplate)
	// With no manifests no Gateway object is seen, so its settings would wrongly seem unused.
	if !s.in.hasPaths {
		return problems
	}
	return append(problems, s.in.settings.Unused(s.Gateways())...)
}

// isPortOfUnknownTemplate is true of a MissingPort that only comes from a workload's not being among the manifests.
func (in *Input) isPortOfUnknownTemplate(p input.Problem) bool {
	r, isRollout := in.objects[p.Object].(*input.Rollout)
	if !isRollout || p.Code != input.CodeMissingPort {
		return false
	}
	_, known := in.templateOf(r)
	return !known
}

// hostRoutes lists the routes of each host of each gateway, in the order in which Envoy tries them.
func (s *simulation) hostRoutes() [][]traffic.Route {
	var all [][]traffic.Route
	for _, gateway := range s.Gateways() {
		for _, table := range s.Plan(gateway.Name).Tables {
			for _, host := range table.Hosts {
				all = append(all, host.Routes)
			}
		}
	}
	return all
}

func (s *simulation) hasGateway(name string) bool {
	return slices.ContainsFunc(s.Gateways(), func(g traffic.Gateway) bool { return g.Name == name })
}
