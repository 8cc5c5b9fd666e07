package rollout

import (
	"cmp"
	"slices"
	"unique"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// hostUse is what the rules of one boundHost ask of one Rollout.
type hostUse struct {
	table tableID
	hosts []string
	lanes []usedLane
	// isForwarded says that a forwarder's rule follows the steps. The fields after it are for HTTP alone.
	isForwarded bool
	// These count the rules that follow the steps, each of which gets the managed routes.
	trustedRules, neighbourRules routeCount
	// following are the trusted ones among them.
	following []*rule
	// hasConfigRule says that one of the rules comes from the Rollout's config.
	hasConfigRule bool
}

type usedLane struct {
	id      laneID
	trusted bool
}

func (b *binder) noteRolloutUses(table tableID, host boundHost) {
	uses := map[input.ID]*hostUse{}
	for _, r := range host.rules {
		for _, rollout := range r.rollouts {
			if uses[rollout.id] == nil {
				uses[rollout.id] = &hostUse{table: table, hosts: host.names}
			}
			uses[rollout.id].add(r, rollout)
		}
	}
	for id, use := range uses {
		b.hostUses.Add(id, use)
	}
}

func (u *hostUse) add(r *rule, rollout rolloutOfRule) {
	u.hasConfigRule = u.hasConfigRule || r.source == rolloutRef(rollout.id)
	if _, follows := r.followingBackend(rollout.id); follows && rollout.trusted && !r.forwards {
		u.following = append(u.following, r)
	}
	for _, backend := range r.allBackends() {
		if backend.rollout != rollout.id {
			continue
		}
		if used := (usedLane{backend.lane, rollout.trusted}); !slices.Contains(u.lanes, used) {
			u.lanes = append(u.lanes, used)
		}
		switch {
		case !backend.followsSteps():
		case r.forwards:
			u.isForwarded = true
		case rollout.trusted:
			u.trustedRules.add(routeCount{routes: 1, cost: r.cost})
		default:
			u.neighbourRules.add(routeCount{routes: 1, cost: r.cost})
		}
	}
}

// serviceCluster is a cluster of a Service that is not a Rollout's, on one gateway.
type serviceCluster struct {
	gateway string
	cluster traffic.Cluster
	backend unique.Handle[serviceBackend]
	// tables are those that name it. They are noted only where derive may rename it.
	tables []string
}

func (b *binder) noteServiceUses(table tableID, host boundHost) {
	seen := map[traffic.Cluster]bool{}
	for _, r := range host.rules {
		for _, backend := range r.allBackends() {
			if backend.cluster == "" || seen[backend.cluster] {
				continue
			}
			seen[backend.cluster] = true
			service := backend.service.Value()
			c := serviceCluster{gateway: table.gateway, cluster: backend.cluster, backend: backend.service}
			if service.policy.tls().IsIstio() {
				c.tables = []string{table.name}
			}
			b.serviceClusters.Add(service.service, c)
		}
	}
}

// bindService is the stage that lists a Service's clusters.
func (b *binder) bindService(id input.ID) {
	uses := b.serviceClusters.Get(id)
	slices.SortFunc(uses, func(x, y serviceCluster) int {
		return cmp.Or(cmp.Compare(x.gateway, y.gateway), cmp.Compare(x.cluster, y.cluster))
	})
	var clusters []serviceCluster
	for _, use := range uses {
		last := len(clusters) - 1
		if last >= 0 && clusters[last].gateway == use.gateway && clusters[last].cluster == use.cluster {
			clusters[last].tables = append(clusters[last].tables, use.tables...)
			continue
		}
		use.tables = slices.Clone(use.tables)
		clusters = append(clusters, use)
		b.usesSlices.Add(use.gateway, struct{}{})
	}
	b.result.services[id] = clusters
}
