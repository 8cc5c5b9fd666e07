package rollout

import (
	"cmp"
	"maps"
	"slices"
	"unique"
)

// traffic is all that compose needs of a Rollout. A pod that comes or goes seldom changes it.
type traffic struct {
	lanes   map[unique.Handle[laneSpec]]lane
	managed []ManagedRoute
	// ownRulesOnly keeps the managed routes off neighbours' rules.
	ownRulesOnly bool
	sticky       Sticky
	// total is the sum that a sticky split keeps.
	total uint32
}

// derived is everything that follows from one Rollout.
type derived struct {
	traffic traffic
	// endpoints are by gateway.
	endpoints map[string][]Endpoints
	state     *State
}

// deriver holds what the lanes of one Rollout share.
type deriver struct {
	view      view
	rollout   *Rollout
	config    *config
	template  Template
	revisions []*revision
	// ownPods is filled when an EndpointSlice first needs it.
	ownPods  map[string]bool
	filtered map[filteredRevision]*pool
	notes    []string
}

type filteredRevision struct {
	group  string
	filter podFilter
}

func (d *deriver) poolOf(rev *revision, filter podFilter) *pool {
	at := filteredRevision{rev.Group, filter}
	if d.filtered[at] == nil {
		d.filtered[at] = rev.pool(d.rollout.Ref, filter, d.template)
	}
	return d.filtered[at]
}

func derive(v view, r *Rollout, b *binding) derived {
	template := r.template(v)
	revisions := revisionsOf(v, r, template)
	rep := report{r.Ref, slices.Clone(b.problems)}
	readyPods := func(group string) int {
		if i := slices.IndexFunc(revisions, func(rev *revision) bool { return rev.Group == group }); i >= 0 {
			return revisions[i].Ready
		}
		return 0
	}
	hasReady := func(group string) bool { return readyPods(group) > 0 }
	state := newState(r, b, revisions)
	state.Asked = r.asked(revisions, readyPods)
	state.Split = r.inEffect(state.Asked, revisions, hasReady)
	state.Next = r.next(revisions)
	state.Managed = managedRoutes(r, b, r.walksSteps(v), &rep)
	for i := range state.Managed {
		state.Managed[i].Live = hasReady(r.Status.CurrentPodHash)
	}

	out := derived{endpoints: map[string][]Endpoints{}, state: state}
	out.traffic = traffic{lanes: map[unique.Handle[laneSpec]]lane{}, managed: state.Managed, sticky: b.config.sticky, total: uint32(r.MaxWeight())}
	b.limitNeighbours(&out)
	if r.byPods() {
		out.traffic.total = 10_000
	}
	d := &deriver{view: v, rollout: r, config: b.config, template: template, revisions: revisions, filtered: map[filteredRevision]*pool{}}
	for _, gateway := range slices.Sorted(maps.Keys(b.uses)) {
		use := b.uses[gateway]
		out.endpoints[gateway] = d.serve(use, out.traffic.lanes, &rep)
		if use.withheld {
			out.endpoints[gateway] = d.standIns(use, out.traffic, out.endpoints[gateway])
		}
		state.Served = append(state.Served, Placement{
			Gateway: gateway, Hosts: use.hosts, Tables: use.tables, Clusters: clustersOf(out.endpoints[gateway]),
			MinProxies: b.config.minByGateway[gateway],
		})
	}
	state.Notes = slices.Concat(state.Notes, b.notes, sortedSet(d.notes))
	if len(r.Steps()) > 0 && !r.byPods() && !r.Routing().NamesRouter() {
		rep.warn(CodeNoRouter, routingField, "names no router, so Argo records no weights and setWeight moves no traffic", "add plugins: {"+PluginName+": {}}")
	}
	if len(r.Steps()) > 0 && len(b.uses) > 0 && !b.followed() && !slices.ContainsFunc(rep.problems, isError) {
		rep.warn(CodeStepsUnfollowed, "spec.strategy.canary.steps", "each rule that leads here names one revision alone, so the steps move no traffic",
			"give a rule both the stable and the canary backend, or a Service that selects all of the pods")
	}
	state.Problems = sortProblems(rep.problems)
	return out
}

func sortedSet[T cmp.Ordered](values []T) []T {
	slices.Sort(values)
	return slices.Compact(values)
}

// serve adds the lanes that one gateway uses, and returns their clusters, sorted.
func (d *deriver) serve(use *use, lanes map[unique.Handle[laneSpec]]lane, rep *report) []Endpoints {
	var pools []*pool
	for spec, trusted := range use.lanes {
		b := d.newLaneBuilder(spec.Value())
		lanes[spec] = b.build()
		pools = slices.AppendSeq(pools, maps.Values(b.pools))
		if len(b.foreign.endpoints().Ready) > 0 {
			pools = append(pools, b.foreign)
		}
		b.checkPorts(trusted, rep)
		b.addNotes()
	}
	// Several pools may be one cluster. They differ only if one is a last resort, and that one counts.
	slices.SortFunc(pools, func(a, b *pool) int {
		return cmp.Or(cmp.Compare(a.cluster, b.cluster), len(b.endpoints().Ready)-len(a.endpoints().Ready))
	})
	var endpoints []Endpoints
	for _, p := range slices.CompactFunc(pools, func(a, b *pool) bool { return a.cluster == b.cluster }) {
		endpoints = append(endpoints, p.endpoints())
	}
	return endpoints
}

func newState(r *Rollout, b *binding, revisions []*revision) *State {
	s := &State{
		ID: r.ID, UID: r.UID, ResourceVersion: r.ResourceVersion, Strategy: "canary", Phase: r.Status.Phase, Message: r.Status.Message,
		Step: r.step(), Promoted: r.Status.promoted(), Aborted: r.Status.Abort, MinProxies: b.config.minProxies,
		Revisions: []Revision{}, Served: []Placement{},
	}
	if r.Spec.Strategy.BlueGreen != nil {
		s.Strategy = "blueGreen"
	}
	for _, step := range r.Steps() {
		s.Steps = append(s.Steps, step.String())
	}
	for _, rev := range revisions {
		s.Revisions = append(s.Revisions, rev.Revision)
	}
	if message, invalid := r.Status.invalidSpec(); invalid {
		s.Notes = append(s.Notes, "Argo refuses the spec (InvalidSpec) and does nothing until it is fixed: "+message)
	}
	if len(s.Steps) == 0 {
		return s
	}
	if number := r.Annotations[RevisionAnnotation]; len(revisions) <= 1 && (r.Status.StableRS == "" || s.Promoted && number == "1") {
		s.Notes = append(s.Notes, "this is the first deploy: the steps are skipped until the first update")
	}
	if r.byPods() {
		s.Notes = append(s.Notes, "there is no trafficRouting: traffic is split by ready pods, and steps do not wait for the proxies")
	} else if r.plugin() == "" {
		s.Notes = append(s.Notes, "the plugin "+PluginName+" is not named: steps do not wait for the proxies")
	}
	return s
}
