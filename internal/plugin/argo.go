package plugin

import (
	"encoding/gob"
	"fmt"
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// These types look like Argo's as far as gob can tell: it matches fields by name and skips the
// rest. It also turns a pointer to zero into nil, so `setWeight: 0` and `verified: false` are lost.
// They are read from JSON too.

type argoRollout struct {
	ObjectMeta struct {
		Namespace, Name, UID, ResourceVersion string
		Labels                                map[string]string
	} `json:"metadata"`
	Spec struct {
		Replicas       int32
		Paused         bool
		RollbackWindow *struct{ Revisions int32 }
		Strategy       struct{ Canary canaryStrategy }
	}
	Status rolloutStatus
}

type canaryStrategy struct {
	CanaryService, StableService string
	DynamicStableScale           bool
	Steps                        []step
	ReplicaProgressThreshold     *rollout.ProgressThreshold
	TrafficRouting               struct{ MaxTrafficWeight int32 }
}

// step tells only the kind of a step. gob wants each struct to have a field in common with Argo's.
type step struct {
	SetWeight      *int32
	SetHeaderRoute *headerStep
	SetMirrorRoute *mirrorStep
	Plugin         *pluginStep
	Pause          *pauseStep
	SetCanaryScale *struct{ MatchTrafficWeight bool }
	Experiment     *struct{ Duration string }
	Analysis       *struct{ Args []struct{ Name string } }
}

// Each needs a type of its own: gob reads all of a struct's fields of one type with the first one's layout.
type (
	headerStep struct{ Name string }
	mirrorStep struct{ Name string }
	pluginStep struct{ Name string }
	pauseStep  struct {
		Duration *struct{ StrVal string } `json:"-"`
	}
)

type rolloutStatus struct {
	Abort, PromoteFull                        bool
	AbortedAt                                 *time.Time
	StableRS, CurrentPodHash, CurrentStepHash string
	CurrentStepIndex                          int32
	PauseConditions                           []struct{ Reason string }
	Replicas, UpdatedReplicas                 int32
	Canary                                    struct {
		Weights                            *weights
		CurrentStepAnalysisRunStatus       struct{ Name string }
		CurrentBackgroundAnalysisRunStatus struct{ Name string }
	}
}

// weights is also a merge patch, so it omits no field.
type weights struct {
	Canary     destination   `json:"canary"`
	Stable     destination   `json:"stable"`
	Additional []destination `json:"additional"`
	Verified   bool          `json:"verified"`
}

type destination struct {
	Weight          int32  `json:"weight"`
	ServiceName     string `json:"serviceName"`
	PodTemplateHash string `json:"podTemplateHash"`
}

type (
	updateHashArgs struct {
		Rollout                argoRollout
		CanaryHash, StableHash string
	}
	weightArgs struct {
		Rollout                argoRollout
		DesiredWeight          int32
		AdditionalDestinations []destination
	}
	headerArgs struct{ Rollout argoRollout }
	mirrorArgs struct{ Rollout argoRollout }
	removeArgs struct{ Rollout argoRollout }
)

func init() {
	gob.RegisterName("UpdateHashArgs", new(updateHashArgs))
	gob.RegisterName("SetWeightAndVerifyWeightArgs", new(weightArgs))
	gob.RegisterName("SetHeaderArgs", new(headerArgs))
	gob.RegisterName("SetMirrorArgs", new(mirrorArgs))
	gob.RegisterName("RemoveManagedRoutesArgs", new(removeArgs))
}

// verdict is Argo's RpcVerified.
type verdict int32

const (
	notVerified verdict = iota
	verified
	// notAsked, Argo's NotImplemented, is for a pass in which nothing depends on the proxies.
	notAsked
)

func (r *argoRollout) id() rollout.ID {
	return rollout.ID{Namespace: r.ObjectMeta.Namespace, Name: r.ObjectMeta.Name}
}

// instance names the Argo controller that the Rollout belongs to, where a cluster has several.
func (r *argoRollout) instance() string {
	return r.ObjectMeta.Labels["argo-rollouts.argoproj.io/controller-instance-id"]
}

func (r *argoRollout) maxWeight() int32 {
	if w := r.Spec.Strategy.Canary.TrafficRouting.MaxTrafficWeight; w != 0 {
		return w
	}
	return 100
}

func (r *argoRollout) promoted() bool { return r.Status.StableRS == r.Status.CurrentPodHash }

// hurried Rollouts are never held: an abort, `promote --full`, and a first deploy.
func (r *argoRollout) hurried() bool {
	return r.Status.Abort && !r.promoted() || r.Status.PromoteFull || r.Status.StableRS == ""
}

// step is nil after the last one.
func (r *argoRollout) step() *step {
	steps, i := r.Spec.Strategy.Canary.Steps, int(r.Status.CurrentStepIndex)
	if i < 0 || i >= len(steps) {
		return nil
	}
	return &steps[i]
}

// setsWeight counts a step of no kind, which is `setWeight: 0`.
func (s step) setsWeight() bool { return s.SetWeight != nil || s == step{} }

func (s step) weight() int32 {
	if s.SetWeight == nil {
		return 0
	}
	return *s.SetWeight
}

func (s step) movesTraffic() bool {
	return s.setsWeight() || s.SetHeaderRoute != nil || s.SetMirrorRoute != nil
}

// gated reports whether the step, or the promotion after the last one, depends on VerifyWeight.
func (r *argoRollout) gated() bool {
	if r.hurried() || r.promoted() || len(r.Spec.Strategy.Canary.Steps) == 0 {
		return false
	}
	s := r.step()
	return s == nil || s.setsWeight() && s.SetCanaryScale == nil
}

// endsOnScale reports whether this is the weight of a step that has setCanaryScale too. Argo ends
// such a step as soon as the canary has its pods.
func (r *argoRollout) endsOnScale(desired int32) bool {
	s := r.step()
	if r.hurried() || r.promoted() || s == nil || s.SetCanaryScale == nil || s.Pause != nil {
		return false
	}
	if s.SetWeight != nil {
		return desired == *s.SetWeight
	}
	// A `setWeight: 0` shows only in that the weight falls.
	for _, earlier := range slices.Backward(r.Spec.Strategy.Canary.Steps[:r.Status.CurrentStepIndex]) {
		if earlier.setsWeight() {
			return desired == 0 && earlier.weight() > 0
		}
	}
	return false
}

// hasStepWeight reports whether the saved weights are the step's own, and not still those before it.
func (r *argoRollout) hasStepWeight() bool {
	var saved int32
	if w := r.Status.Canary.Weights; w != nil {
		saved = w.Canary.Weight
	}
	s := r.step()
	if s == nil {
		return saved == r.maxWeight()
	}
	return !s.setsWeight() || saved == s.weight()
}

// has reports whether these weights are saved.
func (r *argoRollout) has(want weights) bool {
	saved := r.Status.Canary.Weights
	return saved != nil && saved.Canary == want.Canary && saved.Stable == want.Stable && slices.Equal(saved.Additional, want.Additional)
}

// divertedWeight is what the saved weights keep from stable. A superseded canary's share goes to a stable of full size.
func (r *argoRollout) divertedWeight() int32 {
	saved := r.Status.Canary.Weights
	if saved == nil || saved.Canary.PodTemplateHash != r.Status.CurrentPodHash && !r.Spec.Strategy.Canary.DynamicStableScale {
		return 0
	}
	return saved.Canary.Weight
}

// mayShrink reports whether Argo may take pods away because of the saved weights: stable's, or
// those of a revision that is neither stable nor the canary.
func (r *argoRollout) mayShrink() bool {
	others := r.Status.Replicas - r.Status.UpdatedReplicas
	if r.promoted() {
		return others > 0
	}
	return r.Spec.Strategy.Canary.DynamicStableScale || others > r.Spec.Replicas
}

// stageKey changes when the Rollout moves on. Only a pass that was let through, or a user, changes it.
func (r *argoRollout) stageKey() string {
	s := r.Status
	var w weights
	if s.Canary.Weights != nil {
		w = *s.Canary.Weights
	}
	return fmt.Sprintln(s.StableRS, s.CurrentPodHash, s.CurrentStepHash, s.CurrentStepIndex, s.Abort, w.Canary, w.Stable, w.Additional)
}

func (r *argoRollout) where() gate.Stage {
	steps := len(r.Spec.Strategy.Canary.Steps)
	return gate.Stage{Revision: r.Status.CurrentPodHash, Step: min(max(0, int(r.Status.CurrentStepIndex)), steps), Steps: steps, Promoted: r.promoted()}
}

// weightsFor computes status.canary.weights exactly as Argo will, or the two would never agree.
func (r *argoRollout) weightsFor(canaryHash, stableHash string, desired int32, additional []destination) weights {
	canary := r.Spec.Strategy.Canary
	w := weights{
		Canary:     destination{desired, canary.CanaryService, canaryHash},
		Stable:     destination{r.maxWeight() - desired, canary.StableService, stableHash},
		Additional: additional,
	}
	for _, d := range additional {
		w.Stable.Weight -= d.Weight
	}
	return w
}
