package rollout

import (
	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// markSuccessors says which clusters take over the requests that a proxy still holds for a revision that is gone.
func (d *deriver) markSuccessors(use *gatewayUse, t rolloutTraffic, served []traffic.Endpoints) {
	lines := map[traffic.Cluster][]traffic.Cluster{}
	for id := range use.lanes {
		spec := id.Value()
		successor, rev := d.successor(spec, t.lanes[id])
		if rev == nil {
			continue
		}
		for _, filter := range []podFilter{spec.stable.filter, spec.canary.filter} {
			lines[successor] = append(lines[successor], d.clusterOf(rev, filter).name.Line())
		}
	}
	for i, e := range served {
		served[i].Succeeds = sortedSet(lines[e.Cluster])
	}
}

// successor is stable's cluster or, where stable has no pod, the one that the lane uses in its place. A lane that
// leads to the canary alone names no other than stable's: it shares its lines with the lanes that users take.
func (d *deriver) successor(spec laneSpec, l lane) (traffic.Cluster, *revision) {
	filter := spec.stable.filter
	if spec.pingPong && d.rollout.pingIsStable() {
		filter = spec.canary.filter
	}
	side := d.rollout.sideNow(spec.side)
	if side == catalog.PinnedSide {
		return "", nil
	}
	if stable := d.revision(d.rollout.stableHash()); stable != nil {
		if c := d.clusterOf(stable, filter); len(c.serving()) > 0 {
			return c.name, stable
		}
	}
	parts, ok := l.mainCluster().Parts()
	if !ok || parts.Owner != d.rollout.Ref || side == catalog.CanarySide {
		return "", nil
	}
	return l.mainCluster(), d.revision(parts.Group)
}
