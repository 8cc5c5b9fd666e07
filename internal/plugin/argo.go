package plugin

import (
	"encoding/gob"
	"fmt"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// These types look like Argo's as far as gob can tell: it matches fields by name and skips the
// rest. It also turns a pointer to zero into nil, so `setWeight: 0` and `verified: false` are lost.

type argoRollout struct {
	ObjectMeta struct{ Namespace, Name, UID, ResourceVersion string }
	Spec       struct {
		Replicas int32
		Strategy struct{ Canary canaryStrategy }
	}
	Status rolloutStatus
}

type canaryStrategy struct {
	CanaryService, StableService string
	DynamicStableScale           bool
	Steps                        []step
	TrafficRouting               struct{ MaxTrafficWeight int32 }
}

// step tells only the kind of a step. gob wants each struct to have a field in common with Argo's.
type step struct {
	SetWeight      *int32
	SetHeaderRoute *headerStep
	SetMirrorRoute *mirrorStep
	Plugin         *pluginStep
	Pause          *struct{ Duration *struct{ StrVal string } }
	SetCanaryScale *struct{ MatchTrafficWeight bool }
	Experiment     *struct{ Duration string }
	Analysis       *struct{ Args []struct{ Name string } }
}

// Each needs a type of its own: gob reads all of a struct's fields of one type with the first one's layout.
type (
	headerStep struct{ Name string }
	mirrorStep struct{ Name string }
	pluginStep struct{ Name string }
)

type rolloutStatus struct {
	Abort, PromoteFull                        bool
	AbortedAt                                 *time.Time
	StableRS, CurrentPodHash, CurrentStepHash string
	CurrentStepIndex                          int32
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

// gated reports whether the step, or the promotion after the last one, depends on VerifyWeight.
func (r *argoRollout) gated() bool {
	if r.hurried() || r.promoted() {
		return false
	}
	steps, i := r.Spec.Strategy.Canary.Steps, int(r.Status.CurrentStepIndex)
	// A step of no kind is `setWeight: 0`.
	return i < 0 || i >= len(steps) || steps[i].SetWeight != nil || steps[i] == step{}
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

// stage changes when the Rollout moves on. Only a pass that was let through, or a user, changes it.
func (r *argoRollout) stage() string {
	s := r.Status
	var w weights
	if s.Canary.Weights != nil {
		w = *s.Canary.Weights
	}
	return fmt.Sprintln(s.StableRS, s.CurrentPodHash, s.CurrentStepHash, s.CurrentStepIndex, s.Abort, w.Canary, w.Stable, w.Additional)
}

// where names the stage for a person. Steps count from 0, as they do for --step.
func (r *argoRollout) where() string {
	steps, i := len(r.Spec.Strategy.Canary.Steps), int(r.Status.CurrentStepIndex)
	switch {
	case r.promoted():
		return "The scale-down of the revisions before " + r.Status.CurrentPodHash
	case i >= steps:
		return "The promotion of revision " + r.Status.CurrentPodHash
	}
	return fmt.Sprintf("Step %d/%d of revision %s", i, steps, r.Status.CurrentPodHash)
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
