package rollout

import "slices"

// scaleDownDeadline is the annotation of a ReplicaSet that Argo has begun to remove.
const scaleDownDeadline = "scale-down-deadline"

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

// The moves. A scaled step has setCanaryScale, and setWeight too or a stable that lacks pods.
// A route step sets a header or a mirror route.
const (
	EndWeightStep Move = "weightStep"
	EndScaledStep Move = "scaledStep"
	EndRouteStep  Move = "routeStep"
	Promote       Move = "promotion"
	ScaleDown     Move = "scaleDown"
)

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
		return min(desired, divideUp(desired*int(t.Value), 100))
	}
	return min(desired, int(t.Value))
}

func divideUp(a, b int) int { return (a + b - 1) / b }

// plugin is the name under which the Rollout names the plugin, if it does.
func (r *Rollout) plugin() string {
	for _, name := range []string{PluginName, GatewayAPIPlugin} {
		if _, named := r.Routing().Plugins[name]; named {
			return name
		}
	}
	return ""
}

func (r *Rollout) next(revisions []*revision) *Next {
	s := &r.Status
	if r.plugin() == "" || s.StableRS == "" || s.PromoteFull || s.Abort && !s.promoted() {
		return nil
	}
	next := &Next{Plugin: r.plugin()}
	if !s.promoted() {
		whole, threshold := int(r.MaxWeight()), r.Spec.Strategy.Canary.ReplicaProgressThreshold
		next.Move = r.stepMove()
		next.Weight = r.stepWeight()
		next.CanaryPods = threshold.Enough(r.canaryPods(next.Weight))
		next.StablePods = threshold.Enough((whole - int(next.Weight)) * r.replicas() / whole)
		r.awaitStable(next, revisions)
	}
	if next.Move == "" && slices.ContainsFunc(revisions, r.shrinks) {
		next.Move = ScaleDown
	}
	return next
}

// awaitStable covers a stable whose pods cannot be made, as under a quota. Unless stable may shrink,
// Argo ends no step that scales the canary until all of them exist, ready or not.
func (r *Rollout) awaitStable(next *Next, revisions []*revision) {
	if next.Move == EndScaledStep {
		next.StablePods = 0 // Argo ends it however many are ready.
	}
	if r.Spec.Strategy.Canary.DynamicStableScale || next.Move == Promote {
		return
	}
	existing := 0
	for _, rev := range revisions {
		for _, pod := range rev.pods {
			if rev.Role == Stable && !pod.Terminating {
				existing++
			}
		}
	}
	if existing >= r.replicas() {
		return
	}
	if step := r.Steps()[r.step()]; step.SetCanaryScale != nil && step.Pause == nil {
		next.Move = EndScaledStep
	}
	if next.Move == EndWeightStep || next.Move == EndScaledStep {
		next.StablePods = r.replicas()
	}
}

// stepMove follows the order in which Argo decides what kind a step is.
func (r *Rollout) stepMove() Move {
	if r.step() == len(r.Steps()) {
		return Promote
	}
	switch step := r.Steps()[r.step()]; {
	case step.SetWeight != nil && step.SetCanaryScale != nil:
		return EndScaledStep
	case step.SetWeight != nil:
		return EndWeightStep
	case step.SetHeaderRoute != nil || step.SetMirrorRoute != nil:
		return EndRouteStep
	}
	return ""
}

// stepsSoFar go from the current step back to the first. There are none after the last step.
func (r *Rollout) stepsSoFar() []Step {
	if r.step() == len(r.Steps()) {
		return nil
	}
	steps := slices.Clone(r.Steps()[:r.step()+1])
	slices.Reverse(steps)
	return steps
}

func (r *Rollout) stepWeight() int32 {
	if r.step() == len(r.Steps()) {
		return r.MaxWeight()
	}
	for _, step := range r.stepsSoFar() {
		if step.SetWeight != nil {
			return *step.SetWeight
		}
	}
	return 0
}

// canaryPods is the number that Argo means to run.
func (r *Rollout) canaryPods(weight int32) int {
	for _, step := range r.stepsSoFar() {
		scale := step.SetCanaryScale
		switch {
		case scale == nil:
			continue
		case scale.MatchTrafficWeight:
		case scale.Replicas != nil:
			return r.atLeastMinPods(int(*scale.Replicas))
		case scale.Weight != nil:
			weight = *scale.Weight
		}
		break
	}
	return r.podsFor(weight)
}

func (r *Rollout) podsFor(weight int32) int {
	return r.atLeastMinPods(divideUp(int(weight)*r.replicas(), int(r.MaxWeight())))
}

func (r *Rollout) atLeastMinPods(n int) int {
	if n <= 0 {
		return 0
	}
	return max(n, min(int(r.Spec.Strategy.Canary.MinPodsPerReplicaSet), r.replicas()))
}

func (r *Rollout) replicas() int {
	if r.Spec.Replicas == nil {
		return 1
	}
	return int(*r.Spec.Replicas)
}

// shrinks reports whether Argo has yet to take pods from a revision because of the weights.
func (r *Rollout) shrinks(rev *revision) bool {
	if rev.Role == "" {
		return rev.Ready > 0 && !rev.doomed
	}
	dynamic := r.Spec.Strategy.Canary.DynamicStableScale && !r.Status.promoted()
	return dynamic && rev.Role == Stable && rev.Ready > r.podsFor(r.MaxWeight()-r.stepWeight())
}
