package rollout

import (
	"cmp"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/argo"
	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// argoRollout reads a Rollout's spec and status as Argo's controller does.
type argoRollout struct{ *input.Rollout }

func (r argoRollout) isBlueGreen() bool { return r.Spec.Strategy.BlueGreen != nil }

// splitsByPods is true of a canary with no trafficRouting, which Argo scales as if it were behind one Service.
func (r argoRollout) splitsByPods() bool {
	if r.isBlueGreen() {
		return false
	}
	c := r.Spec.Strategy.Canary
	return c == nil || c.TrafficRouting == nil
}

// pluginName is the name under which the Rollout names our plugin, if it does.
func (r argoRollout) pluginName() string {
	for _, name := range []string{input.PluginName, input.GatewayAPIPlugin} {
		if _, named := r.Routing().Plugins[name]; named {
			return name
		}
	}
	return ""
}

func (r argoRollout) replicas() int { return argo.Replicas(r.Rollout) }

func (r argoRollout) stepIndex() int { return argo.StepIndex(r.Rollout) }

func (r argoRollout) isPromoted() bool {
	return r.Status.StableRS != "" && r.Status.StableRS == r.Status.CurrentPodHash
}

// invalidSpec gives Argo's reason for refusing the spec.
func (r argoRollout) invalidSpec() (string, bool) {
	for _, c := range r.Status.Conditions {
		if c.Type == "InvalidSpec" && c.Status != "False" {
			return c.Message, true
		}
	}
	return "", false
}

// stableHash is the revision that takes whatever no step has moved: the stable or the active one.
func (r argoRollout) stableHash() string {
	s := &r.Status
	if r.isBlueGreen() {
		return cmp.Or(s.BlueGreen.ActiveSelector, s.StableRS, s.CurrentPodHash)
	}
	if s.StableRS == "" && s.Canary.Weights != nil {
		return cmp.Or(s.Canary.Weights.Stable.PodTemplateHash, s.CurrentPodHash)
	}
	return cmp.Or(s.StableRS, s.CurrentPodHash)
}

// canaryHash is the revision behind the canary or preview Service.
func (r argoRollout) canaryHash() string {
	s := &r.Status
	if r.isBlueGreen() {
		return cmp.Or(s.BlueGreen.PreviewSelector, s.CurrentPodHash, r.stableHash())
	}
	return cmp.Or(s.CurrentPodHash, r.stableHash())
}

func (r argoRollout) roleOf(group string) traffic.Role {
	switch {
	case strings.Contains(group, "+"):
		return traffic.Experiment
	case group == r.stableHash() && r.isBlueGreen():
		return traffic.Active
	case group == r.stableHash():
		return traffic.Stable
	case group == r.canaryHash() && r.isBlueGreen():
		return traffic.Preview
	case group == r.canaryHash():
		return traffic.Canary
	}
	return ""
}

func (r argoRollout) pingIsStable() bool { return r.Status.Canary.StablePingPong == "ping" }

// sideNow turns ping and pong into the sides that they stand for now.
func (r argoRollout) sideNow(side catalog.Side) catalog.Side {
	stable := catalog.PongSide
	if r.pingIsStable() {
		stable = catalog.PingSide
	}
	switch side {
	case stable:
		return catalog.StableSide
	case catalog.PingSide, catalog.PongSide:
		return catalog.CanarySide
	}
	return side
}

// isRoleLabel reports whether Argo sets this label by role. Such a label lags, and says nothing of a revision.
func (r argoRollout) isRoleLabel(label string) bool {
	stable, canary := argo.RoleLabels(r.Rollout)
	_, onStable := stable[label]
	_, onCanary := canary[label]
	return onStable || onCanary
}

// isTakingSteps is true while an update is under way, and has reached its step by way of the earlier ones.
func (r argoRollout) isTakingSteps(v view) bool {
	s := &r.Status
	if s.StableRS == "" || s.CurrentPodHash == "" || r.isPromoted() {
		return false
	}
	_, invalid := r.invalidSpec()
	return !s.Abort && !s.PromoteFull && !invalid && !r.rollsBackInWindow(v)
}

// rollsBackInWindow is true while Argo skips the steps: the canary's ReplicaSet is older than
// stable's, and fewer than rollbackWindow.revisions were made between the two.
func (r argoRollout) rollsBackInWindow(v view) bool {
	if r.Spec.RollbackRevisions <= 0 {
		return false
	}
	sets := ofType[*input.Workload](v.ownedBy(r.Ref))
	stable := setWithHash(sets, r.Status.StableRS)
	canary := setWithHash(sets, r.Status.CurrentPodHash)
	if stable == nil || canary == nil || !canary.Created.Before(stable.Created) {
		return false
	}
	var between int32
	for _, set := range sets {
		if set.Created.After(canary.Created) && set.Created.Before(stable.Created) {
			between++
		}
	}
	return between < r.Spec.RollbackRevisions
}

func hashOf(set *input.Workload) string {
	return cmp.Or(set.Labels[input.HashLabel], set.Template.Labels[input.HashLabel])
}

func setWithHash(sets []*input.Workload, hash string) *input.Workload {
	for _, set := range sets {
		if hashOf(set) == hash {
			return set
		}
	}
	return nil
}
