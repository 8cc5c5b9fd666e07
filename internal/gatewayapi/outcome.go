package gatewayapi

import (
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// outcome gives the statuses of a reading, corrected for what was decided after it: a Gateway
// that is valid may still be withheld, and is then not programmed.
func (r *reading) outcome(served []rollout.Gateway) []status {
	for _, s := range served {
		g := r.gateways[s.Source.ID]
		if g == nil || s.Source != g.doc.Ref || !s.Withheld || g.refused != nil {
			continue
		}
		g.withheld = because(gw.GatewayReasonPending, &fault{cause: "its proxies are sent no routes", fix: "`rollout-xds status` has the Problem"})
		if i := slices.IndexFunc(r.statuses, func(s status) bool { return s.doc == g.doc }); i >= 0 {
			r.statuses[i].want = r.gatewayStatus(g)
		}
	}
	return r.statuses
}
