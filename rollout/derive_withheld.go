package rollout

import (
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// steerByEndpoints is for a withheld gateway, whose proxies get endpoints but no route. Their old routes may name any
// revision that Argo still keeps. So each cluster that should get no request is given the pods of one that should.
func (d *deriver) steerByEndpoints(use *gatewayUse, t rolloutTraffic, served []traffic.Endpoints) []traffic.Endpoints {
	byName := map[traffic.Cluster]traffic.Endpoints{}
	for _, e := range served {
		byName[e.Cluster] = e
	}
	for cluster, substitute := range d.substitutes(use, t) {
		ready := byName[substitute.from].Ready
		byName[cluster] = traffic.Endpoints{Cluster: cluster, Ready: ready, Policy: substitute.policy.inPlan()}
	}
	d.steerCopies(use, byName)
	var all []traffic.Endpoints
	for _, cluster := range slices.Sorted(maps.Keys(byName)) {
		all = append(all, byName[cluster])
	}
	return all
}

// steerCopies gives each cluster that an old mirror route may name the pods of its revision's own cluster.
func (d *deriver) steerCopies(use *gatewayUse, byName map[traffic.Cluster]traffic.Endpoints) {
	if !slices.ContainsFunc(d.rollout.Steps(), func(s input.Step) bool { return s.SetMirrorRoute != nil }) {
		return
	}
	for _, rev := range d.withScaledDown() {
		for id := range use.lanes {
			spec := id.Value()
			for _, filter := range []podFilter{spec.stable.filter, spec.canary.filter} {
				own, isServed := byName[d.clusterOf(rev, filter).name]
				if !isServed || spec.side != catalog.BothSides {
					continue
				}
				filter.policy = filter.policy.forCopies()
				e := d.clusterOf(rev, filter).inPlan()
				e.Ready = own.Ready
				byName[e.Cluster] = e
			}
		}
	}
}

// substitution gives a cluster the pods of another. The cluster keeps its own policy.
type substitution struct {
	from   traffic.Cluster
	policy policyID
}

// substitutes gives, for each cluster that should get no request, the one whose pods it gets.
func (d *deriver) substitutes(use *gatewayUse, t rolloutTraffic) map[traffic.Cluster]substitution {
	inUse := clustersInUse(use, t)
	revisions := d.withScaledDown()
	substitutes := map[traffic.Cluster]substitution{}
	for id := range use.lanes {
		spec := id.Value()
		substitute := t.lanes[id].mainCluster()
		if substitute == "" || spec.side == catalog.PinnedSide {
			continue
		}
		for _, rev := range revisions {
			for _, filter := range []podFilter{spec.stable.filter, spec.canary.filter} {
				c := d.clusterOf(rev, filter)
				// Taking stable's pods away would carry out a step that is meant to be held.
				isLiveStable := rev.Role == traffic.Stable && len(c.ready) > 0
				if inUse[c.name] || isLiveStable {
					continue
				}
				// Of several lanes that name a cluster, every replica must choose the same.
				if chosen, ok := substitutes[c.name]; !ok || substitute < chosen.from {
					substitutes[c.name] = substitution{substitute, c.policy}
				}
			}
		}
	}
	return substitutes
}

func clustersInUse(use *gatewayUse, t rolloutTraffic) map[traffic.Cluster]bool {
	inUse := map[traffic.Cluster]bool{}
	for id := range use.lanes {
		for _, share := range t.lanes[id].shares {
			inUse[share.cluster] = true
		}
		if len(t.managed) > 0 {
			inUse[t.lanes[id].canary] = true
		}
	}
	return inUse
}

// mainCluster is stable's or, where stable has no share, the first that has one.
func (l lane) mainCluster() traffic.Cluster {
	for _, share := range l.shares {
		if share.stable {
			return share.cluster
		}
	}
	if len(l.shares) == 0 {
		return ""
	}
	return l.shares[0].cluster
}

// withScaledDown adds the revisions of which only a ReplicaSet is left.
func (d *deriver) withScaledDown() []*revision {
	revisions := slices.Clone(d.revisions)
	for group, set := range d.findMembers().sets {
		if d.revision(group) == nil {
			revisions = append(revisions, d.newRevision(group, nil, set))
		}
	}
	return revisions
}
