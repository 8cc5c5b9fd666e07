package plugin

import (
	"encoding/gob"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// These types stand in for Argo's, which we do not import. Argo's calls are encoded with gob, which matches
// fields by name and skips the rest. It also turns a pointer to zero into nil, so `setWeight: 0` and
// `verified: false` are lost. The same types are read from the API server's JSON.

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
	ReplicaProgressThreshold     *input.ProgressThreshold
	TrafficRouting               struct{ MaxTrafficWeight int32 }
}

// step is read for its kind and its weight. The inner structs have a field only because gob wants each to
// have one in common with Argo's.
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

// weights is status.canary.weights. It is also sent as a merge patch, so it omits no field.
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

// The arguments of Argo's calls.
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

// rpcVerified is Argo's RpcVerified, the answer of VerifyWeight.
type rpcVerified int32

const (
	notVerified rpcVerified = iota
	verified
	// notAsked, Argo's NotImplemented, is for a pass in which nothing depends on the proxies.
	notAsked
)
