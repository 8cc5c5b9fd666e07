package rollout

import (
	"cmp"
	"maps"
	"slices"
)

// withhold marks a Rollout's use of a gateway whose proxies get no new route.
func (u *use) withhold(gateway string, rep *report) {
	u.withheld = true
	// A neighbour's rule must not hold a Rollout.
	if slices.Contains(slices.Collect(maps.Values(u.lanes)), true) {
		rep.fail(codeGatewayWithheld, "", "gateway "+gateway+" is withheld, so its proxies keep their old routes and can follow no step", "mend that gateway's Problem")
	}
}

// standIns steers a withheld gateway by endpoints alone. Its proxies' old routes may name any revision
// that Argo still keeps, so each that should get no request is given the pods that should.
func (d *deriver) standIns(use *use, t traffic, served []Endpoints) []Endpoints {
	ready := map[Cluster][]Endpoint{}
	for _, e := range served {
		ready[e.Cluster] = e.Ready
	}
	wanted := map[Cluster]bool{}
	for spec := range use.lanes {
		for _, leg := range t.lanes[spec].legs {
			wanted[leg.cluster] = true
		}
		if len(t.managed) > 0 {
			wanted[t.lanes[spec].target] = true
		}
	}

	revisions := d.withRetired()
	// Of several lanes that name a cluster, every replica must choose the same.
	heirs := map[Cluster]Cluster{}
	for spec := range use.lanes {
		heir := t.lanes[spec].heir()
		if heir == "" || spec.Value().side == pinnedSide {
			continue
		}
		for _, rev := range revisions {
			for _, filter := range []podFilter{spec.Value().stable.pods, spec.Value().canary.pods} {
				p := d.poolOf(rev, filter)
				// Taking stable's pods away would make a step that is meant to be held.
				stays := rev.Role == Stable && len(p.ready) > 0
				if !wanted[p.cluster] && !stays {
					heirs[p.cluster] = min(heir, cmp.Or(heirs[p.cluster], heir))
				}
			}
		}
	}
	for cluster, heir := range heirs {
		ready[cluster] = ready[heir]
	}

	var all []Endpoints
	for _, cluster := range slices.Sorted(maps.Keys(ready)) {
		all = append(all, Endpoints{cluster, ready[cluster]})
	}
	return all
}

// heir is stable's cluster or, where stable has no share, the first that has one.
func (l lane) heir() Cluster {
	if len(l.legs) == 0 {
		return ""
	}
	stable := slices.IndexFunc(l.legs, func(g leg) bool { return g.stable })
	return l.legs[max(stable, 0)].cluster
}

// withRetired adds the revisions of which only a ReplicaSet is left.
func (d *deriver) withRetired() []*revision {
	revisions := slices.Clone(d.revisions)
	_, sets := membersOf(d.view, d.rollout, d.rollout.selector(d.template))
	for group, set := range sets {
		if !slices.ContainsFunc(d.revisions, func(rev *revision) bool { return rev.Group == group }) {
			revisions = append(revisions, newRevision(d.rollout, group, nil, set, d.template))
		}
	}
	return revisions
}
