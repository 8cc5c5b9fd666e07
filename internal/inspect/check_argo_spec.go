package inspect

import "github.com/rollout-xds/rollout-xds/rollout/input"

// argoSpec holds the fields of a Rollout that Argo validates and a server has no use for.
type argoSpec struct {
	RevisionHistoryLimit    *int32 `json:"revisionHistoryLimit"`
	MinReadySeconds         int32  `json:"minReadySeconds"`
	ProgressDeadlineSeconds *int32 `json:"progressDeadlineSeconds"`
	Strategy                struct {
		Canary    argoCanary `json:"canary"`
		BlueGreen struct {
			ScaleDownDelayRevisionLimit *int32        `json:"scaleDownDelayRevisionLimit"`
			AntiAffinity                *antiAffinity `json:"antiAffinity"`
			PrePromotionAnalysis        *analysis     `json:"prePromotionAnalysis"`
			PostPromotionAnalysis       *analysis     `json:"postPromotionAnalysis"`
		} `json:"blueGreen"`
	} `json:"strategy"`
}

type argoCanary struct {
	MaxSurge              *input.IntOrString `json:"maxSurge"`
	MaxUnavailable        *input.IntOrString `json:"maxUnavailable"`
	ScaleDownDelaySeconds *int32             `json:"scaleDownDelaySeconds"`
	PingPong              *struct{}          `json:"pingPong"`
	AntiAffinity          *antiAffinity      `json:"antiAffinity"`
	Analysis              *analysis          `json:"analysis"`
	Steps                 []argoStep         `json:"steps"`
	TrafficRouting        argoRouting        `json:"trafficRouting"`
}

type antiAffinity struct {
	Preferred *struct {
		Weight int32 `json:"weight"`
	} `json:"preferredDuringSchedulingIgnoredDuringExecution"`
	Required *struct{} `json:"requiredDuringSchedulingIgnoredDuringExecution"`
}

type argoStep struct {
	Pause struct {
		Duration *input.IntOrString `json:"duration"`
	} `json:"pause"`
	Analysis   *analysis `json:"analysis"`
	Experiment struct {
		Analyses  []analysis `json:"analyses"`
		Templates []struct {
			Replicas *int32 `json:"replicas"`
		} `json:"templates"`
	} `json:"experiment"`
}

type argoRouting struct {
	Nginx *struct {
		Ingress   string   `json:"stableIngress"`
		Ingresses []string `json:"stableIngresses"`
	} `json:"nginx"`
	ALB *struct {
		Ingress     string   `json:"ingress"`
		Ingresses   []string `json:"ingresses"`
		RootService string   `json:"rootService"`
	} `json:"alb"`
	Ambassador *struct {
		Mappings []string `json:"mappings"`
	} `json:"ambassador"`
}
