package rollout

import (
	"cmp"
	"slices"
	"strings"
)

// stableHash is the revision that takes whatever no step has moved: the stable or the active one.
func (r *Rollout) stableHash() string {
	s := &r.Status
	if r.Spec.Strategy.BlueGreen != nil {
		return cmp.Or(s.BlueGreen.ActiveSelector, s.StableRS, s.CurrentPodHash)
	}
	if s.StableRS == "" && s.Canary.Weights != nil {
		return cmp.Or(s.Canary.Weights.Stable.PodTemplateHash, s.CurrentPodHash)
	}
	return cmp.Or(s.StableRS, s.CurrentPodHash)
}

// canaryHash is the revision behind the canary or preview Service.
func (r *Rollout) canaryHash() string {
	s := &r.Status
	if r.Spec.Strategy.BlueGreen != nil {
		return cmp.Or(s.BlueGreen.PreviewSelector, s.CurrentPodHash, r.stableHash())
	}
	return cmp.Or(s.CurrentPodHash, r.stableHash())
}

func (r *Rollout) roleOf(group string) Role {
	stable, canary := Stable, Canary
	if r.Spec.Strategy.BlueGreen != nil {
		stable, canary = Active, Preview
	}
	switch {
	case strings.Contains(group, "+"):
		return Experiment
	case group == r.stableHash():
		return stable
	case group == r.canaryHash():
		return canary
	}
	return ""
}

// weighted is the split that the status asks for.
func (r *Rollout) weighted() []Share {
	stable, w := r.stableHash(), r.Status.Canary.Weights
	var shares []Share
	// With no steps, Argo writes the old revision's weight once more as it promotes the new one.
	outdated := len(r.Steps()) == 0 && w != nil && w.Canary.PodTemplateHash == stable
	if w != nil && !outdated && r.Spec.Strategy.Canary != nil && !r.byPods() {
		// Argo leaves its weights up for as long as one stable pod is unready. With a stable
		// revision at full size there is no need to wait for it.
		fullSize := !r.Spec.Strategy.Canary.DynamicStableScale
		add := func(entry Weight, group string, stale bool) {
			if stale && fullSize {
				group = stable
			}
			if entry.Weight > 0 && entry.PodTemplateHash != "" {
				shares = append(shares, Share{Group: group, Weight: uint32(entry.Weight)})
			}
		}
		add(w.Canary, w.Canary.PodTemplateHash, r.Status.Abort || w.Canary.PodTemplateHash != r.Status.CurrentPodHash)
		for _, arm := range w.Additional {
			add(arm, armGroup(arm.PodTemplateHash, arm.ServiceName), r.Status.Abort)
		}
		add(w.Stable, w.Stable.PodTemplateHash, false)
	}
	if len(shares) == 0 {
		shares = []Share{{Group: stable, Weight: uint32(r.MaxWeight())}}
	}
	return r.tidy(shares)
}

// asked is weighted, but for a canary with no traffic routing, which is split by ready pods.
func (r *Rollout) asked(revisions []*revision, count func(group string) int) []Share {
	if r.byPods() {
		if shares := r.byCount(revisions, count); len(shares) > 0 {
			return shares
		}
	}
	return r.weighted()
}

// byCount splits as a Service does, which selects an experiment's pods too.
func (r *Rollout) byCount(revisions []*revision, count func(group string) int) []Share {
	var shares []Share
	for _, rev := range revisions {
		if n := count(rev.Group); n > 0 {
			shares = append(shares, Share{Group: rev.Group, Weight: uint32(n)})
		}
	}
	return r.tidy(shares)
}

// tidy merges the shares of one group, and puts the canary first and stable last: a sticky user's
// place in the split is fixed, so a rising weight then only moves users towards the canary.
func (r *Rollout) tidy(shares []Share) []Share {
	sums, total := map[string]uint64{}, uint64(0)
	for _, s := range shares {
		if s.Group != "" {
			sums[s.Group] += uint64(s.Weight)
			total += uint64(s.Weight)
		}
	}
	out := make([]Share, 0, len(sums))
	for group, sum := range sums {
		// Envoy takes no sum beyond 32 bits.
		out = append(out, Share{group, r.roleOf(group), uint32(max(1, sum/(total>>31+1)))})
	}
	rank := func(s Share) int {
		return slices.Index([]Role{Canary, Preview, "", Experiment, Stable, Active}, s.Role)
	}
	slices.SortFunc(out, func(a, b Share) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Group, b.Group)) })
	return out
}

// namedGroups are those that a route may name even when they have no pods.
func namedGroups(r *Rollout) []string {
	groups := []string{r.stableHash(), r.canaryHash()}
	for _, s := range r.weighted() {
		groups = append(groups, s.Group)
	}
	return slices.DeleteFunc(groups, func(group string) bool { return group == "" })
}

// standIn is the group that takes the share of one with no ready endpoint, or "" if none can.
func (r *Rollout) standIn(revisions []*revision, ready func(group string) bool) string {
	groups := append([]string{r.stableHash(), r.Status.StableRS}, namedGroups(r)...)
	if w := r.Status.Canary.Weights; w != nil {
		groups = append(groups, w.Canary.PodTemplateHash, w.Stable.PodTemplateHash)
	}
	// An older revision beats a 503.
	for _, rev := range revisions {
		if !rev.isArm() {
			groups = append(groups, rev.Group)
		}
	}
	for _, group := range groups {
		// Blue-green promises that a preview gets no production traffic.
		if ready(group) && r.roleOf(group) != Preview {
			return group
		}
	}
	return ""
}

// inEffect moves the shares of groups that are not ready. If nothing is ready, they stay.
func (r *Rollout) inEffect(asked []Share, revisions []*revision, ready func(group string) bool) []Share {
	standIn := r.standIn(revisions, ready)
	if standIn == "" {
		return asked
	}
	shares := slices.Clone(asked)
	if len(shares) == 0 {
		shares = []Share{{Weight: uint32(r.MaxWeight())}}
	}
	for i, s := range shares {
		if !ready(s.Group) {
			shares[i].Group = standIn
		}
	}
	return r.tidy(shares)
}
