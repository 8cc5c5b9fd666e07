package rollout

import (
	"cmp"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// podCount gives the number of a revision's pods that can take requests. Each lane has its own, as it may select
// only some of them.
type podCount func(group string) int

// askedSplit is the split that the Rollout asks for, whether or not its revisions are ready.
func (d *deriver) askedSplit(count podCount) []traffic.Share {
	if d.rollout.splitsByPods() {
		if shares := d.splitByPods(count); len(shares) > 0 {
			return shares
		}
	}
	return d.rollout.statusSplit()
}

// splitByPods splits as a Service does, which selects an experiment's pods too.
func (d *deriver) splitByPods(count podCount) []traffic.Share {
	var shares []traffic.Share
	for _, rev := range d.revisions {
		if n := count(rev.Group); n > 0 {
			shares = append(shares, traffic.Share{Group: rev.Group, Weight: uint32(n)})
		}
	}
	return d.rollout.normalize(shares)
}

// statusSplit is the split in status.canary.weights. Where there is none, stable gets everything.
func (r argoRollout) statusSplit() []traffic.Share {
	if shares := r.statusShares(); len(shares) > 0 {
		return r.normalize(shares)
	}
	return r.allTo(r.stableHash())
}

func (r argoRollout) statusShares() []traffic.Share {
	w := r.Status.Canary.Weights
	if w == nil || r.Spec.Strategy.Canary == nil || r.splitsByPods() {
		return nil
	}
	// With no steps, Argo writes the old revision's weight once more as it promotes the new one.
	if len(r.Steps()) == 0 && w.Canary.PodTemplateHash == r.stableHash() {
		return nil
	}
	var shares []traffic.Share
	add := func(entry input.Weight, group string, outdated bool) {
		// Argo leaves outdated weights up for as long as one stable pod is unready. With a stable
		// revision at full size there is no need to wait for it.
		if outdated && !r.Spec.Strategy.Canary.DynamicStableScale {
			group = r.stableHash()
		}
		if entry.Weight > 0 && entry.PodTemplateHash != "" {
			shares = append(shares, traffic.Share{Group: group, Weight: uint32(entry.Weight)})
		}
	}
	superseded := w.Canary.PodTemplateHash != r.Status.CurrentPodHash
	add(w.Canary, w.Canary.PodTemplateHash, r.Status.Abort || superseded)
	for _, arm := range w.Additional {
		add(arm, armGroup(arm.PodTemplateHash, arm.ServiceName), r.Status.Abort)
	}
	add(w.Stable, w.Stable.PodTemplateHash, false)
	return shares
}

func (r argoRollout) allTo(group string) []traffic.Share {
	return r.normalize([]traffic.Share{{Group: group, Weight: uint32(r.MaxWeight())}})
}

// splitOrder has the canary first and stable last. A sticky user's place in the split is fixed, so a rising weight
// then only moves users towards the canary.
var splitOrder = []traffic.Role{traffic.Canary, traffic.Preview, "", traffic.Experiment, traffic.Stable, traffic.Active}

// normalize merges the shares of one group, gives each its role, and puts them in splitOrder.
func (r argoRollout) normalize(shares []traffic.Share) []traffic.Share {
	sums := map[string]uint64{}
	var total uint64
	for _, s := range shares {
		if s.Group != "" {
			sums[s.Group] += uint64(s.Weight)
			total += uint64(s.Weight)
		}
	}
	// Envoy takes no sum beyond 32 bits. The divisor is 1 for any real split.
	divisor := total>>31 + 1
	merged := make([]traffic.Share, 0, len(sums))
	for group, sum := range sums {
		merged = append(merged, traffic.Share{Group: group, Role: r.roleOf(group), Weight: uint32(max(1, sum/divisor))})
	}
	slices.SortFunc(merged, func(a, b traffic.Share) int {
		byRole := cmp.Compare(slices.Index(splitOrder, a.Role), slices.Index(splitOrder, b.Role))
		return cmp.Or(byRole, cmp.Compare(a.Group, b.Group))
	})
	return merged
}

// namedGroups are those that a route may name even when they have no pods.
func (r argoRollout) namedGroups() []string {
	groups := []string{r.stableHash(), r.canaryHash()}
	for _, s := range r.statusSplit() {
		groups = append(groups, s.Group)
	}
	return slices.DeleteFunc(groups, func(group string) bool { return group == "" })
}

// splitInEffect gives the shares of groups with no ready pod to one that has some. If none has, they stay.
func (d *deriver) splitInEffect(asked []traffic.Share, count podCount) []traffic.Share {
	fallback := d.fallbackGroup(count)
	if fallback == "" {
		return asked
	}
	if len(asked) == 0 {
		return d.rollout.allTo(fallback)
	}
	shares := slices.Clone(asked)
	for i, s := range shares {
		if count(s.Group) == 0 {
			shares[i].Group = fallback
		}
	}
	return d.rollout.normalize(shares)
}

// fallbackGroup is the best group that has a ready pod, or "" if there is none.
func (d *deriver) fallbackGroup(count podCount) string {
	r := d.rollout
	candidates := append([]string{r.stableHash(), r.Status.StableRS}, r.namedGroups()...)
	if w := r.Status.Canary.Weights; w != nil {
		candidates = append(candidates, w.Canary.PodTemplateHash, w.Stable.PodTemplateHash)
	}
	// An older revision is better than a 503.
	for _, rev := range d.revisions {
		if !rev.isArm() {
			candidates = append(candidates, rev.Group)
		}
	}
	for _, group := range candidates {
		// Blue-green promises that a preview gets no production traffic.
		if count(group) > 0 && r.roleOf(group) != traffic.Preview {
			return group
		}
	}
	return ""
}
