package input

// Names that Argo Rollouts and its plugins give meaning to.
const (
	// HashLabel is the label that tells a Rollout's revisions apart.
	HashLabel = "rollouts-pod-template-hash"
	// RevisionAnnotation holds a ReplicaSet's revision number.
	RevisionAnnotation = "rollout.argoproj.io/revision"
	// ScaleDownAnnotation marks a ReplicaSet that Argo has begun to remove.
	ScaleDownAnnotation = "scale-down-deadline"
	// PluginName is our key under trafficRouting.plugins.
	PluginName = "rollout-xds/envoy"
	// GatewayAPIPlugin is the key of Argo's Gateway API plugin, which ours can stand in for.
	GatewayAPIPlugin = "argoproj-labs/gatewayAPI"
	// ConfigAnnotation holds the plugin's fields, as YAML or JSON, on a Rollout that names no plugin.
	ConfigAnnotation = "rollout-xds/config"
)

// Rollout holds the fields of Argo's Rollout that are read.
type Rollout struct {
	Meta
	Spec   Spec
	Status Status
}

// Spec is a Rollout's spec.
type Spec struct {
	Replicas *int32    `json:"replicas"`
	Selector *Selector `json:"selector"`
	// Template is empty when WorkloadRef is set.
	Template    Template `json:"template"`
	WorkloadRef *struct {
		Kind Kind   `json:"kind"`
		Name string `json:"name"`
	} `json:"workloadRef"`
	RollbackWindow *struct{} `json:"rollbackWindow"`
	// RollbackRevisions is rollbackWindow.revisions.
	RollbackRevisions int32 `json:"-"`
	Strategy          struct {
		Canary    *CanaryStrategy    `json:"canary"`
		BlueGreen *BlueGreenStrategy `json:"blueGreen"`
	} `json:"strategy"`

	// cuts are the Rollout's lists that Decode did not read to their end.
	cuts []cut
}

// Selector is a Kubernetes label selector.
type Selector struct {
	MatchLabels      map[string]string `json:"matchLabels"`
	MatchExpressions []Requirement     `json:"matchExpressions"`
}

// Requirement is one expression of a Selector.
type Requirement struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values"`
}

// BlueGreenStrategy is spec.strategy.blueGreen.
type BlueGreenStrategy struct {
	ActiveService  string `json:"activeService"`
	PreviewService string `json:"previewService"`
	// Of the analyses, it is only known whether they are there.
	PrePromotionAnalysis  *struct{}         `json:"prePromotionAnalysis"`
	PostPromotionAnalysis *struct{}         `json:"postPromotionAnalysis"`
	ActiveMetadata        EphemeralMetadata `json:"activeMetadata"`
	PreviewMetadata       EphemeralMetadata `json:"previewMetadata"`
}

// CanaryStrategy is spec.strategy.canary.
type CanaryStrategy struct {
	StableService string `json:"stableService"`
	CanaryService string `json:"canaryService"`
	PingPong      struct {
		PingService string `json:"pingService"`
		PongService string `json:"pongService"`
	} `json:"pingPong"`
	StableMetadata     EphemeralMetadata `json:"stableMetadata"`
	CanaryMetadata     EphemeralMetadata `json:"canaryMetadata"`
	DynamicStableScale bool              `json:"dynamicStableScale"`
	TrafficRouting     *TrafficRouting   `json:"trafficRouting"`
	Steps              []Step            `json:"steps"`

	MinPodsPerReplicaSet     int32              `json:"minPodsPerReplicaSet"`
	ReplicaProgressThreshold *ProgressThreshold `json:"replicaProgressThreshold"`
}

// ProgressThreshold is replicaProgressThreshold, which lets Argo go on with some of the pods.
type ProgressThreshold struct {
	Type  string `json:"type"`
	Value int32  `json:"value"`
}

// Enough is the number of available pods that will do for the desired number. t may be nil.
func (t *ProgressThreshold) Enough(desired int) int {
	switch {
	case t == nil || t.Value < 0:
		return desired
	case t.Type == "Percent":
		// Argo rounds up.
		return min(desired, (desired*int(t.Value)+99)/100)
	}
	return min(desired, int(t.Value))
}

// EphemeralMetadata is what Argo puts on a revision's pods while it plays a role.
type EphemeralMetadata struct {
	Labels map[string]string `json:"labels"`
}

// Status is a Rollout's status.
type Status struct {
	Phase            string `json:"phase"`
	Message          string `json:"message"`
	Abort            bool   `json:"abort"`
	PromoteFull      bool   `json:"promoteFull"`
	StableRS         string `json:"stableRS"`
	CurrentPodHash   string `json:"currentPodHash"`
	CurrentStepIndex int32  `json:"currentStepIndex"`
	Selector         string `json:"selector"`
	Canary           struct {
		Weights *Weights `json:"weights"`
		// StablePingPong is "ping" while that Service is the stable one.
		StablePingPong string `json:"stablePingPong"`
	} `json:"canary"`
	BlueGreen struct {
		ActiveSelector  string `json:"activeSelector"`
		PreviewSelector string `json:"previewSelector"`
	} `json:"blueGreen"`
	Conditions []statusCondition `json:"conditions"`
}

type statusCondition = struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Message string `json:"message"`
}

// Weights is status.canary.weights.
type Weights struct {
	Canary     Weight   `json:"canary"`
	Stable     Weight   `json:"stable"`
	Additional []Weight `json:"additional"`
}

// Weight is one entry of Weights.
type Weight struct {
	Weight          int32  `json:"weight"`
	ServiceName     string `json:"serviceName"`
	PodTemplateHash string `json:"podTemplateHash"`
}

// Routing is the canary's trafficRouting, or the zero value where there is none.
func (r *Rollout) Routing() TrafficRouting {
	if c := r.Spec.Strategy.Canary; c != nil && c.TrafficRouting != nil {
		return *c.TrafficRouting
	}
	return TrafficRouting{}
}

// Steps are the canary's steps; blue-green has none.
func (r *Rollout) Steps() []Step {
	if c := r.Spec.Strategy.Canary; c != nil {
		return c.Steps
	}
	return nil
}

// MaxWeight is the weight that means all of the traffic.
func (r *Rollout) MaxWeight() int32 {
	if w := r.Routing().MaxTrafficWeight; w != nil && *w > 0 {
		return *w
	}
	return 100
}
