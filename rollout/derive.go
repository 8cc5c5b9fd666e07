package rollout

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// derived is everything that follows from one Rollout.
type derived struct {
	traffic rolloutTraffic
	// endpoints are by gateway.
	endpoints map[string][]traffic.Endpoints
	state     *traffic.State
}

// rolloutTraffic is all that compose needs of a Rollout. A pod that comes or goes seldom changes it.
type rolloutTraffic struct {
	lanes   map[laneID]lane
	managed []traffic.ManagedRoute
	// trustedOnly keeps the managed routes off neighbours' rules.
	trustedOnly bool
	sticky      traffic.Sticky
	// total is what a sticky split adds up to at every step, so that a user keeps their place in it.
	total  uint32
	trial  trialTraffic
	rescue *traffic.Rescue
}

// deriver holds what the lanes of one Rollout share.
type deriver struct {
	view      view
	rollout   argoRollout
	binding   *binding
	template  input.Template
	revisions []*revision

	problems report.List
	// laneNotes may hold repeats.
	laneNotes []string

	// clusters holds each revision's cluster for each filter that a lane has asked for.
	clusters map[filteredRevision]*clusterPods
	// ownPods is filled when an EndpointSlice first needs it.
	ownPods map[string]bool
}

func derive(v view, r argoRollout, b *binding) derived {
	d := &deriver{
		view:     v,
		rollout:  r,
		binding:  b,
		template: r.template(v),
		problems: report.List{Object: r.Ref, Problems: slices.Clone(b.problems)},
		clusters: map[filteredRevision]*clusterPods{},
	}
	d.revisions = d.findRevisions()
	state := d.newState()

	t := rolloutTraffic{
		lanes:   map[laneID]lane{},
		managed: state.Managed,
		sticky:  b.profile.Config.Sticky,
		total:   uint32(r.MaxWeight()),
		trial:   d.trialTraffic(state.Guard),
		rescue:  state.Rescue,
	}
	if r.splitsByPods() {
		t.total = podWeight
	}
	if b.tooManyForNeighbours(t.managed) {
		t.trustedOnly = true
		state.Notes = append(state.Notes, trustedOnlyNote)
	}

	endpoints := map[string][]traffic.Endpoints{}
	for _, gateway := range slices.Sorted(maps.Keys(b.gateways)) {
		use := b.gateways[gateway]
		endpoints[gateway] = d.buildLanes(use, t)
		if use.withheld {
			endpoints[gateway] = d.steerByEndpoints(use, t, endpoints[gateway])
		}
		d.markSuccessors(use, t, endpoints[gateway])
		state.Served = append(state.Served, traffic.Placement{
			Gateway:    gateway,
			Hosts:      use.hosts,
			Tables:     use.tables,
			Clusters:   clustersOf(endpoints[gateway]),
			MinProxies: b.profile.Config.MinByGateway[gateway],
		})
	}

	state.Policies = b.policies
	state.Backends = describePolicies(t.lanes)
	d.checkStepsMoveTraffic()
	d.checkForwarded(state)
	d.checkGuard(state)
	d.checkRescue(state)
	state.Notes = slices.Concat(state.Notes, b.notes, sortedSet(d.laneNotes))
	state.Problems = report.Sort(d.problems.Problems)
	return derived{traffic: t, endpoints: endpoints, state: state}
}

// buildLanes adds to t the lanes that one gateway uses, and returns their clusters, sorted.
func (d *deriver) buildLanes(use *gatewayUse, t rolloutTraffic) []traffic.Endpoints {
	var clusters []*clusterPods
	for id, trusted := range use.lanes {
		b := d.newLaneBuilder(id.Value())
		l := b.build()
		if c := b.copiesCluster(l, t.managed); c != nil {
			l.copies = c.name
			clusters = append(clusters, c)
		}
		t.lanes[id] = l
		clusters = slices.AppendSeq(clusters, maps.Values(b.byGroup))
		if len(b.foreign.serving()) > 0 {
			clusters = append(clusters, b.foreign)
		}
		b.checkPorts(trusted)
		b.checkTLS(trusted)
		b.addNotes()
	}
	// Two filters may give one cluster. Its endpoints differ only if one lane uses it as a last resort, and those count.
	slices.SortFunc(clusters, func(a, b *clusterPods) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(len(b.serving()), len(a.serving())))
	})
	clusters = slices.CompactFunc(clusters, func(a, b *clusterPods) bool { return a.name == b.name })

	var endpoints []traffic.Endpoints
	for _, c := range clusters {
		endpoints = append(endpoints, c.inPlan())
	}
	return endpoints
}

func (d *deriver) checkStepsMoveTraffic() {
	r := d.rollout
	if len(r.Steps()) == 0 {
		return
	}
	if !r.splitsByPods() && !r.Routing().NamesRouter() {
		d.problems.Warn(input.CodeNoRouter, config.RoutingField,
			"names no router, so Argo records no weights and setWeight moves no traffic",
			"add plugins: {"+input.PluginName+": {}}")
	}
	served := len(d.binding.gateways) > 0
	if served && !d.binding.isFollowed() && !report.HasError(d.problems.Problems) {
		d.problems.Warn(input.CodeStepsUnfollowed, stepsField,
			"each rule that leads here names one revision alone, so the steps move no traffic",
			"give a rule both the stable and the canary backend, or a Service that selects all of the pods")
	}
}
