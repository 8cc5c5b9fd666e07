package rollout

import (
	"cmp"
	"encoding/json"
)

// Names that Argo Rollouts and its plugins give meaning to.
const (
	// HashLabel is the label that tells a Rollout's revisions apart.
	HashLabel = "rollouts-pod-template-hash"
	// RevisionAnnotation holds a ReplicaSet's revision number.
	RevisionAnnotation = "rollout.argoproj.io/revision"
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
	ActiveService   string            `json:"activeService"`
	PreviewService  string            `json:"previewService"`
	ActiveMetadata  EphemeralMetadata `json:"activeMetadata"`
	PreviewMetadata EphemeralMetadata `json:"previewMetadata"`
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

// EphemeralMetadata is what Argo puts on a revision's pods while it plays a role.
type EphemeralMetadata struct {
	Labels map[string]string `json:"labels"`
}

// TrafficRouting names a canary's routers.
type TrafficRouting struct {
	Istio            *IstioRouting              `json:"istio"`
	Plugins          map[string]json.RawMessage `json:"plugins"`
	ManagedRoutes    []Named                    `json:"managedRoutes"`
	MaxTrafficWeight *int32                     `json:"maxTrafficWeight"`

	// Any of Argo's other routers makes it record weights too.
	Nginx      *struct{} `json:"nginx"`
	ALB        *struct{} `json:"alb"`
	SMI        *struct{} `json:"smi"`
	Ambassador *struct{} `json:"ambassador"`
	AppMesh    *struct{} `json:"appMesh"`
	Traefik    *struct{} `json:"traefik"`
	Apisix     *struct{} `json:"apisix"`
}

// NamesRouter reports whether Argo has a router to call, without which it records no weights.
func (t TrafficRouting) NamesRouter() bool {
	return t.Istio != nil || len(t.Plugins) > 0 || cmp.Or(t.Nginx, t.ALB, t.SMI, t.Ambassador, t.AppMesh, t.Traefik, t.Apisix) != nil
}

// Named is an entry of which only the name is read.
type Named struct {
	Name string `json:"name"`
}

// IstioRouting is trafficRouting.istio.
type IstioRouting struct {
	VirtualService  *IstioVirtualService  `json:"virtualService"`
	VirtualServices []IstioVirtualService `json:"virtualServices"`
	DestinationRule *struct {
		Name             string `json:"name"`
		CanarySubsetName string `json:"canarySubsetName"`
		StableSubsetName string `json:"stableSubsetName"`
	} `json:"destinationRule"`
	// AdditionalSubsets is destinationRule.additionalSubsetNames.
	AdditionalSubsets []string `json:"-"`
}

// IstioVirtualService names a VirtualService, as NAME or NAME.NAMESPACE, and the routes that follow the steps.
type IstioVirtualService struct {
	Name   string   `json:"name"`
	Routes []string `json:"routes"`
}

// Step is one step of a canary. A header or mirror route may share a step with anything else.
type Step struct {
	SetWeight *int32 `json:"setWeight"`
	Pause     *struct {
		Duration IntOrString `json:"duration"`
	} `json:"pause"`
	SetCanaryScale *struct {
		Weight             *int32 `json:"weight"`
		Replicas           *int32 `json:"replicas"`
		MatchTrafficWeight bool   `json:"matchTrafficWeight"`
	} `json:"setCanaryScale"`
	SetHeaderRoute *SetHeaderRoute `json:"setHeaderRoute"`
	SetMirrorRoute *SetMirrorRoute `json:"setMirrorRoute"`
	Experiment     *struct {
		Templates []experimentTemplate `json:"templates"`
	} `json:"experiment"`
	Analysis *struct{} `json:"analysis"`
	Plugin   *Named    `json:"plugin"`
}

type experimentTemplate = struct {
	Name    string `json:"name"`
	SpecRef string `json:"specRef"`
	Weight  *int32 `json:"weight"`
	Service Named  `json:"service"`
}

// SetHeaderRoute sets a header route, or with no Match removes it.
type SetHeaderRoute struct {
	Name  string        `json:"name"`
	Match []headerMatch `json:"match"`
}

type headerMatch = struct {
	HeaderName  string      `json:"headerName"`
	HeaderValue StringMatch `json:"headerValue"`
}

// SetMirrorRoute sets a mirror route, or with no Match removes it.
type SetMirrorRoute struct {
	Name       string        `json:"name"`
	Match      []mirrorMatch `json:"match"`
	Percentage *int32        `json:"percentage"`
}

type mirrorMatch = struct {
	Method  *StringMatch           `json:"method"`
	Path    *StringMatch           `json:"path"`
	Headers map[string]StringMatch `json:"headers"`
}

// StringMatch is Argo's string test; exactly one field must be set.
type StringMatch struct {
	Exact  string `json:"exact"`
	Prefix string `json:"prefix"`
	Regex  string `json:"regex"`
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

// byPods is true of a canary that Argo scales as if it were behind a Service.
func (r *Rollout) byPods() bool {
	c := r.Spec.Strategy.Canary
	return r.Spec.Strategy.BlueGreen == nil && (c == nil || c.TrafficRouting == nil)
}

// roleLabels are those that Argo puts on the stable or active pods, and on the canary or preview pods.
func (r *Rollout) roleLabels() (stable, canary map[string]string) {
	if b := r.Spec.Strategy.BlueGreen; b != nil {
		return b.ActiveMetadata.Labels, b.PreviewMetadata.Labels
	}
	if c := r.Spec.Strategy.Canary; c != nil {
		return c.StableMetadata.Labels, c.CanaryMetadata.Labels
	}
	return nil, nil
}

// ephemeral reports whether Argo sets this label by role. Such a label lags, and says nothing of a revision.
func (r *Rollout) ephemeral(label string) bool {
	stable, canary := r.roleLabels()
	_, first := stable[label]
	_, second := canary[label]
	return first || second
}

func (s *Status) promoted() bool { return s.StableRS != "" && s.StableRS == s.CurrentPodHash }

// invalidSpec gives Argo's reason for refusing the spec.
func (s *Status) invalidSpec() (string, bool) {
	for _, c := range s.Conditions {
		if c.Type == "InvalidSpec" && c.Status != "False" {
			return c.Message, true
		}
	}
	return "", false
}
