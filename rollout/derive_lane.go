package rollout

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// podWeight is one pod's weight where pods are counted. It leaves room for a split among them.
const podWeight = 10_000

// laneBuilder works out one lane.
type laneBuilder struct {
	*deriver
	spec laneSpec
	// byGroup holds the cluster of each revision.
	byGroup map[string]*clusterPods
	foreign *clusterPods
}

func (d *deriver) newLaneBuilder(spec laneSpec) *laneBuilder {
	if spec.pingPong && d.rollout.pingIsStable() {
		spec.stable, spec.canary = spec.canary, spec.stable
	}
	b := &laneBuilder{deriver: d, spec: spec, byGroup: map[string]*clusterPods{}, foreign: d.foreignCluster(spec)}
	for _, rev := range d.revisions {
		filter := b.backendOf(rev.Group).filter
		// Argo's routers reach a weighted arm through a Service of its own, so the backend's labels do not apply.
		if rev.isArm() && !d.rollout.splitsByPods() && spec.side != catalog.PinnedSide {
			filter.labels = ""
		}
		b.byGroup[rev.Group] = d.clusterOf(rev, filter)
	}
	return b
}

// backendOf gives the backend through which a revision is reached.
func (b *laneBuilder) backendOf(group string) backendPods {
	if b.rollout.roleOf(group) == traffic.Canary {
		return b.spec.canary
	}
	return b.spec.stable
}

// build sends to ready endpoints or, if there is none, to those that are terminating and still serve.
func (b *laneBuilder) build() lane {
	l, serving := b.buildFrom(func(c *clusterPods) int { return len(c.ready) })
	if len(serving) == 0 {
		lastResort, draining := b.buildFrom(func(c *clusterPods) int { return len(c.terminating) })
		if len(draining) > 0 {
			l = lastResort
		}
		for _, c := range draining {
			c.lastResort = true
		}
	}
	l.canary = b.readyCluster(b.rollout.Status.CurrentPodHash)
	if b.binding.profile.Config.Rescue != nil && !b.rollout.isBlueGreen() {
		l.stable = b.readyCluster(b.rollout.stableHash())
	}
	return l
}

// copiesCluster is nil unless a mirror route has a canary to copy to. Copies have a cluster of their own, so that
// its limits hold them alone.
func (b *laneBuilder) copiesCluster(l lane, managed []traffic.ManagedRoute) *clusterPods {
	takesRequests := b.spec.canary.filter.protocol != tcp
	if l.canary == "" || b.spec.side != catalog.BothSides || !takesRequests || !slices.ContainsFunc(managed, copies) {
		return nil
	}
	canary := b.rollout.Status.CurrentPodHash
	filter := b.backendOf(canary).filter
	filter.policy = filter.policy.forCopies()
	return b.clusterOf(b.revision(canary), filter)
}

// readyCluster is empty if the lane leads to no ready pod of the revision.
func (b *laneBuilder) readyCluster(group string) traffic.Cluster {
	if c := b.byGroup[group]; c != nil && len(c.ready) > 0 && !b.backendOf(group).broken {
		return c.name
	}
	return ""
}

// buildFrom takes the number of usable endpoints of each cluster. It also returns the clusters that have both
// a share and such endpoints.
func (b *laneBuilder) buildFrom(usable func(*clusterPods) int) (l lane, serving []*clusterPods) {
	count := func(group string) int {
		if c := b.byGroup[group]; c != nil {
			return usable(c)
		}
		return 0
	}
	split, reservedPart := b.split(count)
	l.reservedPart = reservedPart
	ownPods := 0
	for _, s := range split {
		cluster := b.byGroup[s.Group]
		stable := s.Role == traffic.Stable || s.Role == traffic.Active
		share := clusterShare{cluster: cluster.name, weight: s.Weight, stable: stable}
		if b.backendOf(s.Group).broken {
			share.cluster = ""
		}
		l.shares = append(l.shares, share)
		if n := usable(cluster); n > 0 {
			ownPods += n
			serving = append(serving, cluster)
		}
	}
	// Foreign endpoints get the share that the Service would give them: each counts as much as one of our pods.
	if n := usable(b.foreign); n > 0 {
		l.shares = scale(l.shares, uint64(ownPods)*podWeight)
		l.shares = slices.DeleteFunc(l.shares, func(s clusterShare) bool { return s.weight == 0 })
		l.shares = append(l.shares, clusterShare{cluster: b.foreign.name, weight: uint32(n) * podWeight, stable: true})
		serving = append(serving, b.foreign)
	}
	return l, serving
}

// split shares the lane among the Rollout's revisions.
func (b *laneBuilder) split(count podCount) (shares []traffic.Share, reservedPart float64) {
	r := b.rollout
	canary := r.canaryHash()
	switch r.sideNow(b.spec.side) {
	case catalog.PinnedSide:
		return b.splitByPods(count), 0
	case catalog.BothSides:
		shares, reservedPart = reserve(b.askedSplit(count), b.spec.reserved)
		// A Service that the Rollout does not name may select just its preview.
		if b.selectsOnly(canary) && count(canary) > 0 {
			return r.allTo(canary), reservedPart
		}
		return b.splitInEffect(shares, count), reservedPart
	case catalog.CanarySide:
		// Argo names a new preview before it has a pod, so a preview host falls back on stable as a canary's does.
		aborted := r.Status.Abort && !r.isBlueGreen()
		if !aborted && count(canary) > 0 {
			return r.allTo(canary), 0
		}
	}
	return b.splitInEffect(r.allTo(r.stableHash()), count), 0
}

// selectsOnly reports whether the lane's labels rule out the pods of every revision but one.
func (b *laneBuilder) selectsOnly(group string) bool {
	wanted := b.spec.stable.filter.labels
	if wanted == "" {
		return false
	}
	for _, rev := range b.revisions {
		if rev.Group == group {
			continue
		}
		if slices.ContainsFunc(rev.pods, func(pod *input.Pod) bool { return wanted.selects(pod.Labels) }) {
			return false
		}
	}
	return true
}

// reserve takes a weight from stable's share and from no other, as Argo's Istio router does.
// It also returns the fraction of the whole that it took.
func reserve(shares []traffic.Share, reserved uint32) ([]traffic.Share, float64) {
	stable := slices.IndexFunc(shares, func(s traffic.Share) bool { return s.Role == traffic.Stable })
	if reserved == 0 || stable < 0 {
		return shares, 0
	}
	var total uint64
	for _, s := range shares {
		total += uint64(s.Weight)
	}
	taken := min(uint64(shares[stable].Weight), total*uint64(reserved)/routerWeight)
	shares[stable].Weight -= uint32(taken)
	shares = slices.DeleteFunc(shares, func(s traffic.Share) bool { return s.Weight == 0 })
	return shares, float64(taken) / float64(total)
}
