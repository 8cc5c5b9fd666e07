package rollout

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// compose lays each Rollout's traffic over the rules of one table.
func compose(
	name string,
	bound *boundTable,
	traffics map[input.ID]rolloutTraffic,
	renamed renamedClusters,
) traffic.Table {
	table := traffic.Table{Name: name, Port: bound.port, Hosts: []traffic.Host{}, Others: bound.others}
	for _, h := range bound.hosts {
		host := traffic.Host{Names: h.names, Routes: []traffic.Route{}, Admission: h.admission}
		for _, r := range h.rules {
			host.Routes = composer{r, traffics, renamed}.appendRoutes(host.Routes)
		}
		table.Hosts = append(table.Hosts, host)
	}
	return table
}

// composeForwarder is compose for a forwarder, which follows the split and nothing else.
func composeForwarder(
	filter string,
	bound *boundTable,
	traffics map[input.ID]rolloutTraffic,
	renamed renamedClusters,
) traffic.Forwarder {
	name := bound.hosts[0].names[0]
	forwarder := traffic.Forwarder{Name: name, Port: bound.port, SNI: bound.sni, EndsTLS: filter != name}
	for _, r := range bound.hosts[0].rules {
		route := composer{r, traffics, renamed}.baseRoute()
		route.Sticky = traffic.Sticky{}
		route.Guarded = nil
		route.Rescue = nil
		forwarder.Route = &route
	}
	return forwarder
}

// composer makes the routes of one rule.
type composer struct {
	rule     *rule
	traffics map[input.ID]rolloutTraffic
	renamed  renamedClusters
}

// appendRoutes adds the rule's managed routes, and then its base route.
func (c composer) appendRoutes(routes []traffic.Route) []traffic.Route {
	base := c.baseRoute()
	if auth := base.Policy.Auth; auth != nil && auth.Cluster == "" {
		// With no server to ask, no request may pass.
		c.rule = new(*c.rule)
		c.rule.refuse()
		base = c.baseRoute()
	}
	for i, backend := range c.rule.backends {
		if !c.takesManagedRoutes(backend) {
			continue
		}
		for _, managed := range c.traffics[backend.rollout].managed {
			route := c.managedRoute(base, i, managed)
			for _, stepMatch := range managed.Matches {
				for _, match := range c.rule.narrow(stepMatch) {
					route.Match = match
					routes = append(routes, route)
				}
			}
		}
	}
	return append(routes, base)
}

func (c composer) baseRoute() traffic.Route {
	r := c.rule
	route := traffic.Route{
		Name:   r.name,
		Kind:   traffic.Base,
		Source: r.source,
		Match:  r.match,
		Policy: r.policy,
		Split:  c.split(noneDiverted),
	}
	for _, mirror := range r.mirrors {
		if cluster := c.clusterOf(mirror); cluster != "" {
			route.Mirrors = append(route.Mirrors, traffic.Mirror{Cluster: cluster, Percent: mirror.percent})
		}
	}
	for _, server := range r.authServers {
		auth := *r.policy.Auth
		auth.Cluster = c.clusterOf(server)
		route.Policy.Auth = &auth
	}
	for _, backend := range r.backends {
		route.Rollout = cmp.Or(route.Rollout, backend.rollout)
		if backend.followsSteps() {
			route.Sticky = cmp.Or(route.Sticky, c.traffics[backend.rollout].sticky)
		}
	}
	route.Guarded = c.guarded(route.Split)
	route.Rescue = c.rescue(route.Split)
	return route
}

func (c composer) takesManagedRoutes(backend ruleBackend) bool {
	if !backend.followsSteps() || c.laneOf(backend).canary == "" {
		return false
	}
	return !c.traffics[backend.rollout].trustedOnly || c.rule.isTrustedBy(backend.rollout)
}

// managedRoute is for the Rollout of the rule's backend with this index. It still has the base route's match.
func (c composer) managedRoute(base traffic.Route, index int, managed traffic.ManagedRoute) traffic.Route {
	backend := c.rule.backends[index]
	route := base
	route.Name = base.Name + "/" + managed.Name
	route.Kind = managed.Kind
	route.Rollout = backend.rollout
	if managed.Kind == traffic.HeaderRoute {
		route.Split = c.split(index)
		// Testers are no random sample, and should meet the fault.
		route.Guarded = nil
		route.Rescue = nil
	} else if managed.Percent > 0 {
		route.Guarded = c.withTrial(base.Guarded, backend)
		mirror := traffic.Mirror{Cluster: c.laneOf(backend).copies, Percent: managed.Percent}
		mirror.Guarded = c.countsForTrial(backend)
		route.Mirrors = append(slices.Clip(base.Mirrors), mirror)
	}
	return route
}

// laneOf treats a backend that is not a Rollout's as a lane with one cluster.
func (c composer) laneOf(backend ruleBackend) lane {
	if backend.rollout.Name == "" {
		return lane{shares: []clusterShare{{cluster: c.renamed.clusterOf(backend), weight: 1, stable: true}}}
	}
	return c.traffics[backend.rollout].lanes[backend.lane]
}

// clusterOf is for a backend that cannot be split. It is empty if there is no cluster to use.
func (c composer) clusterOf(backend ruleBackend) traffic.Cluster {
	shares := c.laneOf(backend).shares
	if len(shares) == 0 {
		return ""
	}
	return shares[0].cluster
}

const noneDiverted = -1

// split shares the rule's requests out. For a header route, diverted is the index of the backend that sends all of
// its share to its canary.
func (c composer) split(diverted int) []traffic.Destination {
	backends := c.rule.backends
	factor := weightFactor(backends)
	var split []traffic.Destination
	for i, backend := range backends {
		t := c.traffics[backend.rollout]
		l := c.laneOf(backend)
		shares := l.shares
		weight := uint64(backend.weight) * factor
		switch {
		case i == diverted:
			shares = []clusterShare{{cluster: l.canary, weight: t.total}}
		case diverted != noneDiverted && backends[diverted].divertsAll:
			continue
		default:
			weight -= uint64(math.Round(float64(weight) * l.reservedPart))
		}
		switch {
		case len(backends) > 1 && len(shares) == 0:
			// A Rollout with no revision answers 500 for its share, which must not go to the others.
			shares = []clusterShare{{weight: uint32(weight)}}
		case len(backends) > 1:
			shares = scale(shares, weight)
		case t.sticky != traffic.Sticky{}:
			shares = scale(shares, uint64(t.total))
		}
		for _, share := range shares {
			split = addDestination(split, backend.destination(share))
		}
	}
	return split
}

// weightFactor raises every weight of a rule in which a Rollout has a share, to leave room for its split.
func weightFactor(backends []ruleBackend) uint64 {
	if !slices.ContainsFunc(backends, ruleBackend.followsSteps) {
		return 1
	}
	var total uint64
	for _, backend := range backends {
		total += uint64(backend.weight)
	}
	factor := uint64(1)
	for factor < 100_000 && total*factor*10 <= math.MaxInt32 {
		factor *= 10
	}
	return factor
}

func (b ruleBackend) destination(share clusterShare) traffic.Destination {
	headers := b.canaryHeaders
	if share.stable {
		headers = b.headers
	}
	return traffic.Destination{
		Cluster: share.cluster,
		Weight:  share.weight,
		Headers: ptr.Deref(headers, traffic.Headers{}),
	}
}

// addDestination merges equal destinations, and leaves out one with no weight.
func addDestination(split []traffic.Destination, d traffic.Destination) []traffic.Destination {
	for i := range split {
		if split[i].Cluster == d.Cluster && sameHeaders(&split[i].Headers, &d.Headers) {
			split[i].Weight += d.Weight
			return split
		}
	}
	if d.Weight == 0 {
		return split
	}
	return append(split, d)
}

func sameHeaders(a, b *traffic.Headers) bool {
	return sameEdits(&a.Request, &b.Request) && sameEdits(&a.Response, &b.Response)
}

func sameEdits(a, b *traffic.HeaderEdits) bool {
	return slices.Equal(a.Set, b.Set) && slices.Equal(a.Add, b.Add) && slices.Equal(a.Remove, b.Remove)
}
