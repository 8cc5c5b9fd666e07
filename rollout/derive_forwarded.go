package rollout

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const codeNeedsHTTP input.Code = "NeedsHTTP"

const (
	onlyForwarded    = "only TCP and TLS routes follow the steps, and a proxy sees no request in their connections, so "
	onlyForwardedFix = "remove it, or serve the Rollout's HTTP through hosts, an HTTP route or internal: true"
)

// checkForwarded says what cannot act on a forwarder's connections. The guard and the rescue have checks of their own.
func (d *deriver) checkForwarded(s *traffic.State) {
	if !d.binding.isForwarded {
		return
	}
	config := &d.binding.profile.Config
	isSticky := config.Sticky != traffic.Sticky{}
	if !d.binding.isOnlyForwarded() {
		if isSticky || config.Guard != nil || config.Rescue != nil || slices.ContainsFunc(d.rollout.Steps(), setsRoute) {
			s.Notes = append(s.Notes,
				"TCP and TLS routes follow only the weights: header and mirror steps, sticky, guard and rescue are for HTTP")
		}
		return
	}
	warn := func(field, consequence string) {
		d.problems.Warn(codeNeedsHTTP, field, onlyForwarded+consequence, onlyForwardedFix)
	}
	if isSticky {
		warn(config.Field("sticky"), "each connection is split anew")
	}
	if config.Backend.Balancer.Key != (traffic.HashKey{}) {
		warn(config.Field("backend")+".hash", "each connection gets a random pod")
	}
	for i, step := range d.rollout.Steps() {
		// A step with no match only removes a route.
		if h := step.SetHeaderRoute; h != nil && len(h.Match) > 0 {
			warn(fmt.Sprintf("%s[%d].setHeaderRoute", stepsField, i), "no header leads to the canary")
		}
		if m := step.SetMirrorRoute; m != nil && len(m.Match) > 0 {
			warn(fmt.Sprintf("%s[%d].setMirrorRoute", stepsField, i), "nothing is mirrored")
		}
	}
}
