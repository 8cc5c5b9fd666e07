package inspect

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// Stage is a moment of an update: a step's index, once that step has taken effect, or one of the constants.
type Stage int

// The stages that are not steps.
const (
	// AsWritten keeps the status and the pods of a Rollout that has a status, and is Before for any other.
	AsWritten Stage = -1 - iota
	Before
	Promoted
	Aborted
)

var stageNames = map[Stage]string{AsWritten: "", Before: "before", Promoted: "promoted", Aborted: "aborted"}

func (s Stage) String() string {
	if name, ok := stageNames[s]; ok {
		return name
	}
	return strconv.Itoa(int(s))
}

// MarshalText writes a Stage as the flag takes it.
func (s Stage) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a step's index or a stage's name.
func (s *Stage) UnmarshalText(text []byte) error {
	for stage, name := range stageNames {
		if name == string(text) {
			*s = stage
			return nil
		}
	}
	n, err := strconv.ParseUint(string(text), 10, 16)
	if *s = Stage(n); err != nil {
		return errors.New("use a step's index, counted from 0, or before, promoted or aborted")
	}
	return nil
}

// ErrNoSuchStep is the error for a Stage that no Rollout reaches.
var ErrNoSuchStep = errors.New("no Rollout has that step; `plan` lists the steps")

// The hashes of the two made-up revisions.
const (
	oldHash = "old"
	newHash = "new"
)

// maxMadePods bounds the made-up pods of one revision.
const maxMadePods = 1000

// stepsOf counts the stages between Before and Promoted. Blue-green has one: the preview.
func stepsOf(r *rollout.Rollout) int {
	if r.Spec.Strategy.BlueGreen != nil {
		return 1
	}
	return len(r.Steps())
}

// scene is a Planner whose Rollouts can be moved from stage to stage.
type scene struct {
	*rollout.Planner
	in *Input
	// made are the pods that were made up for each Rollout.
	made map[rollout.ID][]rollout.Object
}

// newScene leaves out the real pods of Rollouts unless asked: they belong to another stage.
func (in *Input) newScene(realPods bool) *scene {
	s := &scene{rollout.NewPlanner(in.options), in, map[rollout.ID][]rollout.Object{}}
	s.SetHostOwners(in.settings.HostOwners())
	for ref, object := range in.objects {
		if realPods || ref.Kind != rollout.KindPod || object.Metadata().Labels[rollout.HashLabel] == "" {
			s.Put(object)
		}
	}
	return s
}

// at gives a scene with every Rollout at one stage; one that has fewer steps is promoted.
func (in *Input) at(stage Stage) (*scene, error) {
	if stage >= 0 && !slices.ContainsFunc(in.rollouts, func(r *rollout.Rollout) bool { return int(stage) <= stepsOf(r) }) {
		return nil, ErrNoSuchStep
	}
	s, hasPods := in.newScene(stage == AsWritten), false
	for ref := range in.objects {
		hasPods = hasPods || ref.Kind == rollout.KindPod
	}
	for _, r := range in.rollouts {
		switch hashes := []string{r.Status.StableRS, r.Status.CurrentPodHash}; {
		case stage != AsWritten:
			s.move(r, stage)
		case cmp.Or(hashes...) == "":
			s.move(r, Before)
		case !hasPods:
			s.place(r, []group{{hash: hashes[0], pods: 1}, {hash: hashes[1], pods: 1}})
		}
	}
	s.Flush()
	return s, nil
}

// group is a number of ready pods of one revision.
type group struct {
	hash, arm string
	pods      int32
}

// move gives a Rollout the status and the pods that Argo would at a stage.
func (s *scene) move(original *rollout.Rollout, stage Stage) {
	r := *original
	r.Status = rollout.Status{StableRS: oldHash, CurrentPodHash: newHash, Selector: r.Status.Selector}
	groups := []group{{hash: oldHash, pods: 1}}
	switch {
	case stage == Before:
		r.Status.CurrentPodHash = oldHash
	case stage == Aborted:
		r.Status.Abort = true
	case stage == Promoted || int(stage) >= stepsOf(&r):
		r.Status.StableRS, r.Status.Canary.StablePingPong, groups[0].hash = newHash, "ping", newHash
	case r.Spec.Strategy.BlueGreen != nil:
		groups = append(groups, group{hash: newHash, pods: 1})
	default:
		r.Status.CurrentStepIndex = int32(stage)
		r.Status.Canary.Weights, groups = atStep(&r, int(stage))
		groups = append(groups, s.in.armsByPods(&r, int(stage))...)
	}
	s.place(&r, groups)
}

// atStep follows Argo's rules for weights and scaling, once every pod is ready.
func atStep(r *rollout.Rollout, index int) (*rollout.Weights, []group) {
	replicas, whole := int32(1), r.MaxWeight()
	if r.Spec.Replicas != nil && *r.Spec.Replicas > 0 {
		replicas = *r.Spec.Replicas
	}
	podsFor := func(weight int32) int32 {
		return int32(math.Ceil(float64(replicas) * float64(weight) / float64(whole)))
	}
	weight, scaled := int32(0), int32(-1)
	for _, step := range r.Steps()[:index+1] {
		if step.SetWeight != nil {
			weight = min(max(0, *step.SetWeight), whole)
		}
		switch scale := step.SetCanaryScale; {
		case scale == nil:
		case scale.Replicas != nil && !scale.MatchTrafficWeight:
			scaled = *scale.Replicas
		case scale.Weight != nil && !scale.MatchTrafficWeight:
			scaled = podsFor(*scale.Weight)
		default:
			scaled = -1
		}
	}
	if r.Spec.Strategy.Canary.TrafficRouting == nil {
		canary, stable := nearestCounts(min(replicas, maxMadePods), weight)
		return nil, []group{{hash: oldHash, pods: stable}, {hash: newHash, pods: canary}}
	}
	if scaled < 0 {
		scaled = podsFor(weight)
	} else if scaled == 0 {
		weight = 0
	}
	// With a router only the presence of pods matters.
	groups := []group{{hash: oldHash, pods: 1}, {hash: newHash, pods: min(scaled, 1)}}
	if r.Spec.Strategy.Canary.DynamicStableScale && weight == whole {
		groups[0].pods = 0
	}
	if !r.Routing().NamesRouter() {
		return nil, groups
	}
	w := &rollout.Weights{Canary: rollout.Weight{Weight: weight, PodTemplateHash: newHash}, Stable: rollout.Weight{Weight: whole - weight, PodTemplateHash: oldHash}}
	if experiment := r.Steps()[index].Experiment; experiment != nil {
		for _, t := range experiment.Templates {
			if t.Weight == nil {
				continue
			}
			arm := group{hashOf(t.SpecRef), t.Name, 1}
			w.Additional, groups = append(w.Additional, rollout.Weight{Weight: *t.Weight, ServiceName: r.Name + "-" + arm.arm, PodTemplateHash: arm.hash}), append(groups, arm)
			w.Stable.Weight -= *t.Weight
		}
	}
	return w, groups
}

// armsByPods gives the pods of a step's experiment where there is no router, as they then share by count.
func (in *Input) armsByPods(r *rollout.Rollout, index int) (arms []group) {
	experiment := r.Steps()[index].Experiment
	if experiment == nil || r.Spec.Strategy.Canary.TrafficRouting != nil {
		return nil
	}
	written := specOf[argoSpec](in.written[r.Ref]).Strategy.Canary.Steps
	for i, t := range experiment.Templates {
		arm := group{hashOf(t.SpecRef), t.Name, 1}
		if index < len(written) && i < len(written[index].Experiment.Templates) {
			arm.pods = min(ptr.Deref(written[index].Experiment.Templates[i].Replicas, 1), maxMadePods)
		}
		arms = append(arms, arm)
	}
	return arms
}

func hashOf(specRef string) string {
	if specRef == "stable" {
		return oldHash
	}
	return newHash
}

// nearestCounts shares pods out as close to a percentage as whole pods and one surge pod allow.
func nearestCounts(replicas, percent int32) (canary, stable int32) {
	exact, least := float64(replicas*percent)/100, math.Inf(1)
	for _, total := range []int32{replicas, replicas + 1} {
		for _, n := range []int32{int32(math.Ceil(exact)), int32(exact)} {
			lopsided := percent > 0 && n == 0 || percent < 100 && n == total
			if off := math.Abs(100*float64(n)/float64(total) - float64(percent)); off < least-1e-9 && !lopsided {
				canary, stable, least = n, total-n, off
			}
		}
	}
	return canary, stable
}

// problems leaves out what can only be an effect of an unknown template.
func (s *scene) problems() []rollout.Problem {
	problems := slices.DeleteFunc(s.Problems(), func(p rollout.Problem) bool {
		r, ok := s.in.objects[p.Object].(*rollout.Rollout)
		if !ok || p.Code != rollout.CodeMissingPort {
			return false
		}
		_, known := s.in.templateOf(r)
		return !known
	})
	// With no manifests, no Gateway object can be seen.
	if !s.in.hasPaths {
		return problems
	}
	return append(problems, s.in.settings.Unused(s.Gateways())...)
}
