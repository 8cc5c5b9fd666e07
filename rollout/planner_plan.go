package rollout

import (
	"maps"
	"reflect"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// gatewayPlan is the Plan of one gateway, kept so that it can say what has changed since the last Flush.
type gatewayPlan struct {
	listeners    planItems[traffic.Listener]
	scopes       planItems[traffic.Scope]
	tables       planItems[traffic.Table]
	forwarders   planItems[traffic.Forwarder]
	endpoints    planItems[traffic.Endpoints]
	certificates planItems[traffic.Certificate]
	credentials  planItems[traffic.Credential]

	withheld bool
	removed  bool
	// announce forces a Change even if no item differs: the gateway is new, or withheld has changed.
	announce bool
}

// editPlan returns a gateway's plan, and notes that it may change.
func (p *Planner) editPlan(gateway string) *gatewayPlan {
	if p.plans[gateway] == nil {
		p.plans[gateway] = &gatewayPlan{announce: true}
	}
	p.editedPlans[gateway] = true
	return p.plans[gateway]
}

// takeChanges gives a Change for each gateway whose plan differs from that of the last call.
func (p *Planner) takeChanges() []traffic.Change {
	var changes []traffic.Change
	for _, name := range slices.Sorted(maps.Keys(p.editedPlans)) {
		change, changed := p.plans[name].takeChange(name)
		if changed {
			changes = append(changes, change)
		}
		if change.Removed {
			delete(p.plans, name)
		}
	}
	clear(p.editedPlans)
	return changes
}

// setGateway replaces the listeners and their certificates, or with nil removes the gateway.
func (g *gatewayPlan) setGateway(gateway *boundGateway) {
	g.listeners.clear()
	g.certificates.clear()
	g.removed = gateway == nil
	if g.removed {
		return
	}
	if g.withheld != gateway.Withheld {
		g.withheld = gateway.Withheld
		g.announce = true
	}
	for _, l := range gateway.Listeners {
		g.listeners.set(tableName(l.Port, ""), &l)
	}
	for _, c := range gateway.certificates {
		g.certificates.set(c.Secret.String(), &c)
	}
}

func (g *gatewayPlan) addScopes(name string, table *boundTable) {
	for _, host := range scopeHosts(name, table) {
		g.scopes.set(tableName(table.port, host), &traffic.Scope{Port: table.port, Host: host, Table: name})
	}
}

// removeTable removes its scopes too.
func (g *gatewayPlan) removeTable(name string, table *boundTable) {
	for _, host := range scopeHosts(name, table) {
		g.scopes.set(tableName(table.port, host), nil)
	}
	g.tables.set(name, nil)
	g.forwarders.set(name, nil)
}

func scopeHosts(name string, table *boundTable) []string {
	switch {
	case traffic.IsForwarder(name):
		return nil
	case isWildcardTable(name):
		return []string{hostname.Any}
	}
	return table.hosts[0].names
}

func (g *gatewayPlan) whole() traffic.Plan {
	endpoints := g.endpoints.all()
	return traffic.Plan{
		Listeners:    g.listeners.all(),
		Scopes:       g.scopes.all(),
		Tables:       g.tables.all(),
		Forwarders:   g.forwarders.all(),
		Clusters:     clustersOf(endpoints),
		Endpoints:    endpoints,
		Certificates: g.certificates.all(),
		Credentials:  g.credentials.all(),
	}
}

func clustersOf(endpoints []traffic.Endpoints) []traffic.Cluster {
	var clusters []traffic.Cluster
	for _, e := range endpoints {
		clusters = append(clusters, e.Cluster)
	}
	return clusters
}

// takeChange reports false if nothing has changed.
func (g *gatewayPlan) takeChange(name string) (traffic.Change, bool) {
	c := traffic.Change{Gateway: name, Withheld: g.withheld, Removed: g.removed}
	// A cluster never changes, so it is put only when its endpoints first appear.
	for _, cluster := range g.endpoints.added() {
		c.Put.Clusters = append(c.Put.Clusters, traffic.Cluster(cluster))
	}
	c.Put.Listeners, c.Drop.Listeners = g.listeners.takeChanges()
	c.Put.Scopes, c.Drop.Scopes = g.scopes.takeChanges()
	c.Put.Tables, c.Drop.Tables = g.tables.takeChanges()
	c.Put.Forwarders, c.Drop.Forwarders = g.forwarders.takeChanges()
	c.Put.Certificates, c.Drop.Certificates = g.certificates.takeChanges()
	c.Put.Credentials, c.Drop.Credentials = g.credentials.takeChanges()
	c.Put.Endpoints, c.Drop.Endpoints = g.endpoints.takeChanges()
	c.Drop.Clusters = clustersOf(c.Drop.Endpoints)

	changed := g.announce || g.removed || !isEmpty(c.Put) || !isEmpty(c.Drop)
	g.announce = false
	return c, changed
}

func isEmpty(plan traffic.Plan) bool { return reflect.ValueOf(plan).IsZero() }

// planItems holds one kind of a Plan's items, by name.
type planItems[V any] struct {
	now map[string]*V
	// before holds each item that was set since the last Flush, as it was then.
	before map[string]*V
}

// set stores an item, or with nil removes it.
func (s *planItems[V]) set(name string, item *V) {
	if s.now == nil {
		s.now = map[string]*V{}
	}
	if s.before == nil {
		s.before = map[string]*V{}
	}
	if _, noted := s.before[name]; !noted {
		s.before[name] = s.now[name]
	}
	setOrDelete(s.now, name, item)
}

func (s *planItems[V]) clear() {
	for name := range s.now {
		s.set(name, nil)
	}
}

func (s *planItems[V]) all() []V {
	var items []V
	for _, name := range slices.Sorted(maps.Keys(s.now)) {
		items = append(items, *s.now[name])
	}
	return items
}

// added names the items that are new, sorted.
func (s *planItems[V]) added() []string {
	var names []string
	for name, before := range s.before {
		if before == nil && s.now[name] != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// takeChanges gives the items that are new or different, and those that are gone.
func (s *planItems[V]) takeChanges() (put, drop []V) {
	for _, name := range slices.Sorted(maps.Keys(s.before)) {
		before := s.before[name]
		now := s.now[name]
		switch {
		case reflect.DeepEqual(before, now):
		case now == nil:
			drop = append(drop, *before)
		default:
			put = append(put, *now)
		}
	}
	s.before = nil
	return put, drop
}
