package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// traffic is all that compose needs of a Rollout. A pod that comes or goes seldom changes it.
type traffic struct {
	lanes   map[port]lane
	managed []ManagedRoute
	sticky  Sticky
	// total is the sum that a sticky split keeps.
	total uint32
}

// lane is a Rollout's traffic on one port.
type lane struct {
	// sides holds one leg for each side, but for bothSides, which is the split.
	sides [pongSide + 1][]leg
	// target is where managed routes send; it is empty while the canary has no ready endpoint.
	target Cluster
}

type leg struct {
	cluster Cluster
	weight  uint32
	stable  bool
}

// derived is everything that follows from one Rollout.
type derived struct {
	traffic traffic
	// endpoints are by gateway.
	endpoints map[string][]Endpoints
	state     *State
}

func derive(v view, r *Rollout, b *binding) derived {
	template := r.template(v)
	revisions := revisionsOf(v, r, template)
	rep := report{r.Ref, slices.Clone(b.problems)}
	hasReady := func(group string) bool {
		return slices.ContainsFunc(revisions, func(rev *revision) bool { return rev.Group == group && rev.Ready > 0 })
	}
	state := newState(r, b, revisions)
	state.Asked = r.asked(revisions)
	state.Split = r.inEffect(state.Asked, revisions, hasReady)
	state.Managed = managedRoutes(r, b.config, &rep)
	for i := range state.Managed {
		state.Managed[i].Live = hasReady(r.Status.CurrentPodHash)
	}

	d := derived{traffic{map[port]lane{}, state.Managed, b.config.sticky, uint32(r.MaxWeight())}, map[string][]Endpoints{}, state}
	if r.byPods() {
		d.traffic.total = 10_000
	}
	for _, gateway := range slices.Sorted(maps.Keys(b.uses)) {
		use := b.uses[gateway]
		placement := Placement{Gateway: gateway, Hosts: use.hosts, Tables: use.tables}
		for _, p := range use.ports {
			clusters := map[string]Endpoints{}
			for _, rev := range revisions {
				e := rev.endpoints(r.Ref, p, template)
				clusters[rev.Group], d.endpoints[gateway] = e, append(d.endpoints[gateway], e)
				placement.Clusters = append(placement.Clusters, e.Cluster)
			}
			d.traffic.lanes[p] = newLane(r, state.Asked, revisions, clusters)
			checkPort(p, b.config, template, revisions, clusters, &rep)
		}
		placement.Clusters = sortedSet(placement.Clusters)
		state.Served = append(state.Served, placement)
	}
	if len(r.Steps()) > 0 && !r.byPods() && !r.Routing().NamesRouter() {
		rep.warn(CodeNoRouter, routingField, "names no router, so Argo records no weights and setWeight moves no traffic", "add plugins: {"+PluginName+": {}}")
	}
	if len(r.Steps()) > 0 && len(b.uses) > 0 && !b.followed && !slices.ContainsFunc(rep.problems, isError) {
		rep.warn(CodeStepsUnfollowed, "spec.strategy.canary.steps", "each rule that leads here names one revision alone, so the steps move no traffic",
			"give a rule both the stable and the canary backend, or a Service that selects all of the pods")
	}
	state.Problems = sortProblems(rep.problems)
	return d
}

func sortedSet[T cmp.Ordered](values []T) []T {
	slices.Sort(values)
	return slices.Compact(values)
}

func newLane(r *Rollout, asked []Share, revisions []*revision, clusters map[string]Endpoints) lane {
	ready := func(group string) bool { return len(clusters[group].Ready) > 0 }
	legs := func(shares []Share) (out []leg) {
		for _, s := range shares {
			out = append(out, leg{clusters[s.Group].Cluster, s.Weight, s.Role == Stable || s.Role == Active})
		}
		return out
	}
	only := func(group string) []Share { return r.tidy([]Share{{Group: group, Weight: uint32(r.MaxWeight())}}) }
	stable, canary := r.inEffect(only(r.stableHash()), revisions, ready), only(r.canaryHash())
	// Argo names a new preview before it has a pod, so a preview host falls back as a canary's does.
	if r.Spec.Strategy.BlueGreen == nil && r.Status.Abort || !ready(r.canaryHash()) {
		canary = stable
	}
	var l lane
	l.sides[bothSides], l.sides[stableSide], l.sides[canarySide] = legs(r.inEffect(asked, revisions, ready)), legs(stable), legs(canary)
	l.sides[pingSide], l.sides[pongSide] = l.sides[canarySide], l.sides[stableSide]
	if r.Status.Canary.StablePingPong == "ping" {
		l.sides[pingSide], l.sides[pongSide] = l.sides[pongSide], l.sides[pingSide]
	}
	if ready(r.Status.CurrentPodHash) {
		l.target = clusters[r.Status.CurrentPodHash].Cluster
	}
	return l
}

// checkPort trusts pods over the template, which lacks injected sidecars.
func checkPort(p port, c *config, template Template, revisions []*revision, clusters map[string]Endpoints, rep *report) {
	var names []string
	for _, declared := range portsOf(template.Containers) {
		names = append(names, declared.Name)
	}
	field, lack, fix := "spec.template", "no port", "declare a containerPort, or set port in the config"
	if p.target != "" {
		lack, fix = fmt.Sprintf("no port named %q", p.target), didYouMean(p.target, names, "give a container port that name, or use its number")
		if p.target == c.port {
			field = c.field("port")
		}
	}
	anyReady := false
	for _, rev := range revisions {
		anyReady = anyReady || rev.Ready > 0
		// Stable may lack a port that the update adds; holding the steps would keep it that way.
		if rev.Ready > 0 && len(clusters[rev.Group].Ready) == 0 && rev.current {
			rep.fail(CodeMissingPort, field, "the pods have "+lack, fix)
		}
	}
	_, declared := findPort(portsOf(template.Containers), p.target)
	if !anyReady && !declared && !isNumber(p.target) && len(template.Containers) > 0 {
		rep.fail(CodeMissingPort, field, "the pods have "+lack, fix)
	}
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
	_, ours := r.Routing().Plugins[PluginName]
	if _, alias := r.Routing().Plugins[GatewayAPIPlugin]; r.byPods() {
		s.Notes = append(s.Notes, "there is no trafficRouting: traffic is split by ready pods, and steps do not wait for the proxies")
	} else if !ours && !alias {
		s.Notes = append(s.Notes, "the plugin "+PluginName+" is not named: steps do not wait for the proxies")
	}
	return s
}
