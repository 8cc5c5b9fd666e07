package rollout

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// shelf holds one kind of a Plan's items, and remembers what each changed one was at the last Flush.
type shelf[V any] struct {
	now map[string]*V
	was map[string]*V
}

// set stores an item, or with nil removes it.
func (s *shelf[V]) set(name string, item *V) {
	if s.now == nil {
		s.now = map[string]*V{}
	}
	if s.was == nil {
		s.was = map[string]*V{}
	}
	if _, ok := s.was[name]; !ok {
		s.was[name] = s.now[name]
	}
	if s.now[name] = item; item == nil {
		delete(s.now, name)
	}
}

func (s *shelf[V]) clear() {
	for name := range s.now {
		s.set(name, nil)
	}
}

func (s *shelf[V]) all() (items []V) {
	for _, name := range slices.Sorted(maps.Keys(s.now)) {
		items = append(items, *s.now[name])
	}
	return items
}

// flush gives the items that are new or different and those that are gone, and forgets them.
func (s *shelf[V]) flush() (put, drop []V, added []string) {
	for _, name := range slices.Sorted(maps.Keys(s.was)) {
		switch was, now := s.was[name], s.now[name]; {
		case now == nil && was != nil:
			drop = append(drop, *was)
		case now != nil && was == nil:
			put, added = append(put, *now), append(added, name)
		case !reflect.DeepEqual(was, now):
			put = append(put, *now)
		}
	}
	s.was = nil
	return put, drop, added
}

// published is the Plan of one gateway.
type published struct {
	listeners    shelf[Listener]
	scopes       shelf[Scope]
	tables       shelf[Table]
	endpoints    shelf[Endpoints]
	certificates shelf[Certificate]

	withheld, removed bool
	// announce forces a Change: the gateway is new, or withheld has changed.
	announce bool
}

// setGateway replaces the listeners and their certificates, or with nil removes the gateway.
func (g *published) setGateway(gateway *servedGateway) {
	g.listeners.clear()
	g.certificates.clear()
	g.removed = gateway == nil
	if g.removed {
		return
	}
	g.announce = g.announce || g.withheld != gateway.Withheld
	g.withheld = gateway.Withheld
	for _, l := range gateway.Listeners {
		g.listeners.set(tableName(l.Port, ""), &l)
	}
	for _, c := range gateway.certificates {
		g.certificates.set(c.Secret.String(), &c)
	}
}

// setScopes adds or removes the scopes that lead to a table.
func (g *published) setScopes(table string, spec *tableSpec, present bool) {
	names := []string{"*"}
	if !strings.HasSuffix(table, "/*") {
		names = spec.hosts[0].names
	}
	for _, name := range names {
		var scope *Scope
		if present {
			scope = &Scope{spec.port, name, table}
		}
		g.scopes.set(tableName(spec.port, name), scope)
	}
}

func (g *published) plan() Plan {
	plan := Plan{Listeners: g.listeners.all(), Scopes: g.scopes.all(), Tables: g.tables.all(), Endpoints: g.endpoints.all(), Certificates: g.certificates.all()}
	plan.Clusters = clustersOf(plan.Endpoints)
	return plan
}

func clustersOf(endpoints []Endpoints) (clusters []Cluster) {
	for _, e := range endpoints {
		clusters = append(clusters, e.Cluster)
	}
	return clusters
}

// flush reports false if nothing has changed.
func (g *published) flush(name string) (Change, bool) {
	c := Change{Gateway: name, Withheld: g.withheld, Removed: g.removed}
	var added []string
	c.Put.Listeners, c.Drop.Listeners, _ = g.listeners.flush()
	c.Put.Scopes, c.Drop.Scopes, _ = g.scopes.flush()
	c.Put.Tables, c.Drop.Tables, _ = g.tables.flush()
	c.Put.Certificates, c.Drop.Certificates, _ = g.certificates.flush()
	c.Put.Endpoints, c.Drop.Endpoints, added = g.endpoints.flush()
	for _, cluster := range added {
		c.Put.Clusters = append(c.Put.Clusters, Cluster(cluster))
	}
	c.Drop.Clusters = clustersOf(c.Drop.Endpoints)
	changed := g.announce || g.removed || !reflect.ValueOf(c.Put).IsZero() || !reflect.ValueOf(c.Drop).IsZero()
	g.announce = false
	return c, changed
}
