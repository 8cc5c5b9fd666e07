package traffic

import "github.com/rollout-xds/rollout-xds/rollout/input"

// State is what is served for one Rollout. It never changes once the Planner has returned it.
type State struct {
	input.ID
	UID string `json:"uid,omitempty"`
	// ResourceVersion is that of the Rollout that this was derived from.
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// Strategy is canary or blueGreen. Phase and Message are Argo's.
	Strategy string `json:"strategy"`
	Phase    string `json:"phase,omitempty"`
	Message  string `json:"message,omitempty"`
	// Steps describes each step in a few words, and Step is the current index, len(Steps) at the end.
	Steps    []string `json:"steps,omitempty"`
	Step     int      `json:"step"`
	Promoted bool     `json:"promoted"`
	Aborted  bool     `json:"aborted"`
	// StepsSkipped is true on a first deploy, and during a full promotion or a rollback within the window.
	StepsSkipped bool `json:"stepsSkipped,omitempty"`

	// Asked is the split that the status asks for, after the exceptions for an abort and a
	// superseded canary. Split is the one in effect: they differ while a revision has no ready pod.
	Asked []Share `json:"asked"`
	Split []Share `json:"split"`
	// Managed are the header and mirror routes that the steps so far ask for.
	Managed   []ManagedRoute `json:"managedRoutes,omitempty"`
	Revisions []Revision     `json:"revisions"`

	// Guard and Rescue are nil unless the config has them.
	Guard  *Guard  `json:"guard,omitempty"`
	Rescue *Rescue `json:"rescue,omitempty"`

	Served []Placement `json:"served"`
	// Backends describes each policy by which the pods are reached, apart from the default.
	Backends []string `json:"backends,omitempty"`
	// Policies are the named ones that any of its own rules has, and "ExternalAuth" if one has that.
	Policies []string `json:"policies,omitempty"`
	// MinProxies is for all gateways together. Where it is given for each, it is their sum.
	MinProxies int `json:"minProxies"`
	// Next is nil where the plugin has no say: blue-green, a canary that does not name it, an abort,
	// a full promotion and a first deploy.
	Next *Next `json:"next,omitempty"`
	// Problems are the Rollout's own, and those of the rules that it is a backend of.
	Problems []input.Problem `json:"problems,omitempty"`
	// Notes explain what may surprise but is no fault, such as steps that a first deploy skips.
	Notes []string `json:"notes,omitempty"`
}

// Role is the part that a revision plays. It is empty for one that is only winding down.
type Role string

// The roles.
const (
	Stable     Role = "stable"
	Canary     Role = "canary"
	Active     Role = "active"
	Preview    Role = "preview"
	Experiment Role = "experiment"
)

// Share is one revision's part of a split: Weight over the sum of the weights, none of which is zero.
type Share struct {
	// Group is the Group of a Revision.
	Group  string `json:"group"`
	Role   Role   `json:"role,omitempty"`
	Weight uint32 `json:"weight"`
}

// Revision is a group of pods with one template.
type Revision struct {
	// Group is the hash, with "+ARM" after it for an experiment arm, as in a Cluster.
	Group string `json:"group"`
	Hash  string `json:"hash"`
	// Number is the ReplicaSet's revision number.
	Number string `json:"revision,omitempty"`
	// Version is the pods' version label, else ImageTag.
	Version  string `json:"version,omitempty"`
	ImageTag string `json:"imageTag,omitempty"`
	Role     Role   `json:"role,omitempty"`
	// Pods counts terminating ones too.
	Pods  int `json:"pods"`
	Ready int `json:"ready"`
}

// ManagedRoute is a header or mirror route that a step has set.
type ManagedRoute struct {
	Name string    `json:"name"`
	Kind RouteKind `json:"kind"`
	// Matches are alternatives.
	Matches []Match `json:"matches"`
	// Percent is the share that a mirror copies.
	Percent float64 `json:"percent,omitempty"`
	// Live is false while the canary has no ready pod.
	Live bool `json:"live"`
}

// Placement says where on one gateway a Rollout is served.
type Placement struct {
	Gateway string `json:"gateway"`
	// Hosts has the Name of each of its Forwarders too, and Tables their Filter.
	Hosts []string `json:"hosts"`
	// Tables and Clusters are what a proxy must have acknowledged to be up to date.
	Tables   []string  `json:"tables"`
	Clusters []Cluster `json:"clusters,omitempty"`
	// MinProxies is what minProxies asks of this gateway by name.
	MinProxies int `json:"minProxies,omitempty"`
}

// Next is what Argo is about to do with a canary that names the plugin.
type Next struct {
	// Plugin is the name by which the Rollout names it.
	Plugin string `json:"plugin"`
	// Move is empty while nothing depends on the proxies, as at a pause.
	Move Move `json:"move,omitempty"`
	// Weight is the canary's, by the steps so far.
	Weight int32 `json:"weight"`
	// CanaryPods and StablePods must be ready before Argo asks for that weight.
	CanaryPods int `json:"canaryPods"`
	StablePods int `json:"stablePods"`
}

// Move is something that Argo should do only when the proxies are ready for it.
type Move string

const (
	// EndWeightStep ends a step with setWeight.
	EndWeightStep Move = "weightStep"
	// EndScaledStep ends a step with setCanaryScale that has setWeight too, or during which stable lacks pods.
	EndScaledStep Move = "scaledStep"
	// EndRouteStep ends a step that sets a header or a mirror route.
	EndRouteStep Move = "routeStep"
	// Promote makes the canary stable, after the last step.
	Promote Move = "promotion"
	// ScaleDown takes pods from a revision that has lost its traffic.
	ScaleDown Move = "scaleDown"
)
