package rollout

import (
	"net/http"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// The Problems of the guard, the rescue and the timeout. They are warnings: the steps can go on without those.
const (
	codeCannotGuard   input.Code = "CannotGuard"
	codeCannotRescue  input.Code = "CannotRescue"
	codeTimeoutUnused input.Code = "TimeoutUnused"
)

// checkRescue warns of requests that the config means to rescue, and that will not be.
func (d *deriver) checkRescue(s *traffic.State) {
	config := &d.binding.profile.Config
	if config.Rescue == nil || len(d.binding.gateways) == 0 {
		return
	}
	warn := func(cause, fix string) { d.problems.Warn(codeCannotRescue, config.Field("rescue"), cause, fix) }
	r := d.rollout
	switch {
	case r.isBlueGreen():
		warn("blue-green has no canary to rescue", "remove rescue")
		return
	case d.binding.isOnlyForwarded():
		warn(onlyForwarded+"none can be sent again", onlyForwardedFix)
		return
	case d.binding.isRefused():
		return
	case !d.binding.isFollowed():
		warn("no rule follows the steps, so there is no split to rescue",
			"set hosts, or give a rule both the stable and the canary backend")
		return
	case !r.splitsByPods() && !slices.ContainsFunc(r.Steps(), givesWeight):
		warn("no step gives the canary a weight, and header routes and copies are not rescued",
			"add a setWeight step, or remove rescue")
	}
	isCanary := func(share traffic.Share) bool { return share.Role == traffic.Canary }
	if slices.ContainsFunc(s.Split, isCanary) && d.readyPods(r.stableHash()) == 0 {
		warn("stable has no ready pod to answer",
			"bring a stable pod back; with dynamicStableScale, none is left at full weight")
	}
	if speaksHTTP2(s) && !slices.Contains(config.Rescue.Methods, http.MethodPost) {
		d.laneNotes = append(d.laneNotes,
			"gRPC calls are POST, which rescue.methods does not list, so they are not rescued")
	}
}

func givesWeight(step input.Step) bool { return step.SetWeight != nil && *step.SetWeight > 0 }

func speaksHTTP2(s *traffic.State) bool {
	for _, place := range s.Served {
		for _, cluster := range place.Clusters {
			if parts, _ := cluster.Parts(); parts.HTTP2 {
				return true
			}
		}
	}
	return false
}
