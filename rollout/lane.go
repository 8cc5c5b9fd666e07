package rollout

import (
	"slices"
)

// laneSpec is one way in which rules lead to a Rollout.
type laneSpec struct {
	side side
	// stable and canary differ only where the lane joins two backends. With pingPong they are pong's and ping's.
	stable, canary reach
	pingPong       bool
	// reserved is how much of stable's weight, out of routerWeight, the rule's other backends take.
	reserved uint32
	// taken selects the pods that the rule's other backends lead to. They get no share of this lane.
	taken labelSets
}

// reach is what one backend leads to.
type reach struct {
	pods podFilter
	// foreign may list endpoints that are not the Rollout's. It is zero where there can be none.
	foreign upstream
	// refused makes the backend's share answer 500.
	refused bool
}

// lane is the traffic of a laneSpec.
type lane struct {
	legs []leg
	// target is where managed routes send; it is empty while the canary has no ready endpoint.
	target Cluster
	// lost is the fraction of the lane's weight in its rule that the reserved weight took.
	lost float64
}

type leg struct {
	cluster Cluster
	weight  uint32
	stable  bool
}

// podWeight is one endpoint's weight beside foreign ones. It leaves room for the split within it.
const podWeight = 10_000

// laneBuilder works out one lane.
type laneBuilder struct {
	*deriver
	spec laneSpec
	// pools are the revisions', by group.
	pools   map[string]*pool
	foreign *pool
}

func (d *deriver) newLaneBuilder(spec laneSpec) *laneBuilder {
	if spec.pingPong && d.rollout.Status.Canary.StablePingPong == "ping" {
		spec.stable, spec.canary = spec.canary, spec.stable
	}
	b := &laneBuilder{deriver: d, spec: spec, pools: map[string]*pool{}, foreign: d.foreignPool(spec)}
	for _, rev := range d.revisions {
		filter := b.reachOf(rev.Group).pods
		// Argo's routers reach a weighted arm through a Service of its own.
		if rev.isArm() && !d.rollout.byPods() && spec.side != pinnedSide {
			filter.labels = ""
		}
		b.pools[rev.Group] = d.poolOf(rev, filter)
	}
	return b
}

func (b *laneBuilder) reachOf(group string) reach {
	if b.rollout.roleOf(group) == Canary {
		return b.spec.canary
	}
	return b.spec.stable
}

// build sends to ready endpoints or, if there is none, to those that are terminating and still serve.
func (b *laneBuilder) build() lane {
	l, served := b.over(func(p *pool) int { return len(p.ready) })
	if len(served) == 0 {
		if last, served := b.over(func(p *pool) int { return len(p.terminating) }); len(served) > 0 {
			l = last
			for _, p := range served {
				p.lastResort = true
			}
		}
	}
	current := b.rollout.Status.CurrentPodHash
	if p := b.pools[current]; p != nil && len(p.ready) > 0 && !b.reachOf(current).refused {
		l.target = p.cluster
	}
	return l
}

// over builds the lane as if each pool had so many endpoints. It also returns the pools that can answer.
func (b *laneBuilder) over(size func(*pool) int) (l lane, served []*pool) {
	count := func(group string) int {
		if p := b.pools[group]; p != nil {
			return size(p)
		}
		return 0
	}
	var shares []Share
	shares, l.lost = b.shares(count)
	own := 0
	for _, s := range shares {
		next := leg{b.pools[s.Group].cluster, s.Weight, s.Role == Stable || s.Role == Active}
		if b.reachOf(s.Group).refused {
			next.cluster = ""
		}
		l.legs = append(l.legs, next)
		if count(s.Group) > 0 {
			own += count(s.Group)
			served = append(served, b.pools[s.Group])
		}
	}
	// Foreign endpoints get the share that the Service would give them.
	if n := size(b.foreign); n > 0 {
		l.legs = slices.DeleteFunc(scale(l.legs, uint64(own)*podWeight), func(g leg) bool { return g.weight == 0 })
		l.legs = append(l.legs, leg{b.foreign.cluster, uint32(n) * podWeight, true})
		served = append(served, b.foreign)
	}
	return l, served
}

// shares splits the lane among the Rollout's revisions.
func (b *laneBuilder) shares(count func(group string) int) (shares []Share, lost float64) {
	r := b.rollout
	ready := func(group string) bool { return count(group) > 0 }
	only := func(group string) []Share { return r.tidy([]Share{{Group: group, Weight: uint32(r.MaxWeight())}}) }
	switch r.roleSide(b.spec.side) {
	case pinnedSide:
		return r.byCount(b.revisions, count), 0
	case bothSides:
		shares, lost = reserve(r.asked(b.revisions, count), b.spec.reserved)
	case canarySide:
		// Argo names a new preview before it has a pod, so a preview host falls back as a canary's does.
		aborted := r.Spec.Strategy.BlueGreen == nil && r.Status.Abort
		if !aborted && ready(r.canaryHash()) {
			return only(r.canaryHash()), 0
		}
		shares = only(r.stableHash())
	default:
		shares = only(r.stableHash())
	}
	// A Service that the Rollout does not name may select just its preview.
	if b.spec.side == bothSides && b.selectsOnly(r.canaryHash()) && ready(r.canaryHash()) {
		return only(r.canaryHash()), lost
	}
	return r.inEffect(shares, b.revisions, ready), lost
}

// selectsOnly reports whether the lane's labels rule out the pods of every revision but one.
func (b *laneBuilder) selectsOnly(group string) bool {
	labels := b.spec.stable.pods.labels
	return labels != "" && !slices.ContainsFunc(b.revisions, func(rev *revision) bool {
		return rev.Group != group && slices.ContainsFunc(rev.pods, func(pod *Pod) bool { return labels.selects(pod.Labels) })
	})
}

// roleSide turns ping and pong into the sides that they stand for now.
func (r *Rollout) roleSide(s side) side {
	if s != pingSide && s != pongSide {
		return s
	}
	if (s == pingSide) == (r.Status.Canary.StablePingPong == "ping") {
		return stableSide
	}
	return canarySide
}

// reserve takes a weight from stable's share and from no other, as Argo's Istio router does.
func reserve(shares []Share, reserved uint32) (left []Share, lost float64) {
	stable := slices.IndexFunc(shares, func(s Share) bool { return s.Role == Stable })
	if reserved == 0 || stable < 0 {
		return shares, 0
	}
	var total uint64
	for _, s := range shares {
		total += uint64(s.Weight)
	}
	taken := min(uint64(shares[stable].Weight), total*uint64(reserved)/routerWeight)
	shares[stable].Weight -= uint32(taken)
	return slices.DeleteFunc(shares, func(s Share) bool { return s.Weight == 0 }), float64(taken) / float64(total)
}
