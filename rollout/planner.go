package rollout

import (
	"maps"
	"reflect"
	"slices"
)

// Options are what a Planner knows apart from the objects.
type Options struct {
	// Gateways are the built-in ones.
	Gateways []Gateway
	// MeshGateway is the built-in gateway that serves internal names, if any.
	MeshGateway string
	Readers     []Reader
}

// Update is what a Flush found. Every slice is sorted.
type Update struct {
	Changes []Change
	// States are new or different, and Gone are the Rollouts that no longer have one.
	States          []*State
	Gone            []ID
	ProblemsChanged bool
}

// Planner keeps the Plan of every gateway up to date as objects change. Only one goroutine may use
// it. What it returns is as of the last Flush, and must not be modified.
type Planner struct {
	options    Options
	objects    Objects
	hostOwners map[string]map[string][]string
	store      *store
	subjects   map[ID]*subject
	// unbound is set when something that bind sees has changed.
	unbound bool

	topology *topology
	traffics map[ID]traffic
	states   map[ID]*State
	// clusters are those that each Rollout and Service has put on each gateway.
	clusters  map[Ref]map[string][]Endpoints
	published map[string]*published
	// touched are the gateways that may have changed since the last Flush.
	touched map[string]bool
}

// NewPlanner returns a Planner with no objects.
func NewPlanner(options Options) *Planner {
	return &Planner{
		options: options, store: newStore(), subjects: map[ID]*subject{}, unbound: true, topology: &topology{},
		objects:  Objects{Rollouts: map[ID]*Rollout{}, Services: map[ID]*Service{}, Secrets: map[ID]*Secret{}, Documents: map[Kind]map[ID]*Document{}},
		traffics: map[ID]traffic{}, states: map[ID]*State{}, clusters: map[Ref]map[string][]Endpoints{},
		published: map[string]*published{}, touched: map[string]bool{},
	}
}

// Put adds or replaces an object.
func (p *Planner) Put(object Object) {
	switch o := object.(type) {
	case *Rollout:
		p.objects.Rollouts[o.ID], p.store.dirty[o.Ref] = o, true
	case *Service:
		p.unbound = p.unbound || !p.sameService(p.objects.Services[o.ID], o)
		p.objects.Services[o.ID] = o
	case *Secret:
		p.unbound = p.unbound || !reflect.DeepEqual(p.objects.Secrets[o.ID], o)
		p.objects.Secrets[o.ID] = o
	case *Document:
		if p.objects.Documents[o.Kind] == nil {
			p.objects.Documents[o.Kind] = map[ID]*Document{}
		}
		p.unbound = p.unbound || !reflect.DeepEqual(p.objects.Documents[o.Kind][o.ID], o)
		p.objects.Documents[o.Kind][o.ID] = o
	default:
		p.store.set(o.Metadata().Ref, o)
	}
}

// sameService ignores the hash where Argo switches it: that changes at every update, and flaps on an abort.
func (p *Planner) sameService(a, b *Service) bool {
	if a == nil || p.topology.switched[b.ID] == nil && a.Selector[HashLabel] != b.Selector[HashLabel] {
		return false
	}
	return fits(a.Selector, b.Selector) && fits(b.Selector, a.Selector) && a.ExternalName == b.ExternalName && a.Family == b.Family &&
		slices.Equal(a.Ports, b.Ports) && slices.Equal(a.Addresses, b.Addresses) && maps.Equal(a.Labels, b.Labels)
}

// Delete removes an object, if it is there.
func (p *Planner) Delete(ref Ref) {
	switch ref.Kind {
	case KindRollout:
		p.store.dirty[ref] = true
		delete(p.objects.Rollouts, ref.ID)
	case KindService:
		p.unbound = remove(p.objects.Services, ref.ID) || p.unbound
	case KindSecret:
		p.unbound = remove(p.objects.Secrets, ref.ID) || p.unbound
	case KindPod, KindReplicaSet, KindDeployment, KindEndpointSlice:
		p.store.set(ref, nil)
	default:
		p.unbound = remove(p.objects.Documents[ref.Kind], ref.ID) || p.unbound
	}
}

func remove[V any](m map[ID]V, id ID) bool {
	_, had := m[id]
	delete(m, id)
	return had
}

// SetHostOwners assigns hosts of built-in gateways: by gateway, then by host, "*.suffix" or "*", the
// namespaces that may use it.
func (p *Planner) SetHostOwners(owners map[string]map[string][]string) {
	p.unbound = p.unbound || !reflect.DeepEqual(p.hostOwners, owners)
	p.hostOwners = owners
}

// Flush does the work that the changes since the last Flush need, and no more.
func (p *Planner) Flush() Update {
	var u Update
	stale := map[tableKey]bool{}
	for ref := range p.store.dirty {
		if ref.Kind == KindRollout {
			p.refreshSubject(ref)
		}
	}
	if p.unbound {
		p.rebind(stale, &u)
	}
	for ref := range p.store.dirty {
		if ref.Kind == KindRollout {
			p.refreshRollout(ref, stale, &u)
		} else {
			p.refreshService(ref)
		}
	}
	// A new map: one that has held every Rollout is slow to range over ever after.
	p.store.dirty = map[Ref]bool{}
	for at := range stale {
		table := compose(at.name, p.topology.tables[at], p.traffics)
		p.gateway(at.gateway).tables.set(at.name, &table)
	}
	for _, name := range slices.Sorted(maps.Keys(p.touched)) {
		change, changed := p.published[name].flush(name)
		if changed {
			u.Changes = append(u.Changes, change)
		}
		if change.Removed {
			delete(p.published, name)
		}
	}
	clear(p.touched)
	slices.SortFunc(u.States, func(a, b *State) int { return a.Compare(b.ID) })
	slices.SortFunc(u.Gone, ID.Compare)
	return u
}

// gateway is for changing a gateway's Plan.
func (p *Planner) gateway(name string) *published {
	if p.published[name] == nil {
		p.published[name] = &published{announce: true}
	}
	p.touched[name] = true
	return p.published[name]
}

func (p *Planner) refreshSubject(ref Ref) {
	v, r := p.store.view(ref), p.objects.Rollouts[ref.ID]
	if r == nil {
		p.unbound = remove(p.subjects, ref.ID) || p.unbound
		return
	}
	profile := profileOf(r, r.template(v))
	if old := p.subjects[ref.ID]; old == nil || !reflect.DeepEqual(&old.profile, &profile) {
		p.subjects[ref.ID], p.unbound = newSubject(r, profile), true
	}
}

// rebind replaces the topology, and marks whatever is bound differently.
func (p *Planner) rebind(stale map[tableKey]bool, u *Update) {
	old, now := p.topology, bind(p.options, p.objects, p.subjects, p.hostOwners)
	p.topology, p.unbound, u.ProblemsChanged = now, false, !slices.Equal(old.problems, now.problems)
	for _, gateway := range old.gateways {
		g := p.gateway(gateway.Name)
		g.listeners.clear()
		g.certificates.clear()
		g.removed = true
	}
	for _, gateway := range now.gateways {
		p.gateway(gateway.Name).setGateway(gateway, p.objects.Secrets)
	}
	differences(old.tables, now.tables, func(at tableKey) {
		if spec := old.tables[at]; spec != nil {
			p.gateway(at.gateway).setScopes(at.name, spec, false)
			p.gateway(at.gateway).tables.set(at.name, nil)
		}
		if now.tables[at] != nil {
			stale[at] = true
		}
	})
	for at := range stale {
		p.gateway(at.gateway).setScopes(at.name, now.tables[at], true)
	}
	differences(old.rollouts, now.rollouts, func(id ID) { p.store.dirty[Ref{KindRollout, id}] = true })
	differences(old.services, now.services, func(id ID) { p.store.dirty[Ref{KindService, id}] = true })
}

// differences calls found for each key whose values differ.
func differences[K comparable, V any](old, now map[K]V, found func(K)) {
	for k, was := range old {
		if is, ok := now[k]; !ok || !reflect.DeepEqual(was, is) {
			found(k)
		}
	}
	for k := range now {
		if _, ok := old[k]; !ok {
			found(k)
		}
	}
}

func (p *Planner) refreshRollout(ref Ref, stale map[tableKey]bool, u *Update) {
	bound, old := p.topology.rollouts[ref.ID], p.states[ref.ID]
	if bound == nil {
		p.setClusters(ref, nil)
		delete(p.traffics, ref.ID)
		if remove(p.states, ref.ID) {
			u.Gone, u.ProblemsChanged = append(u.Gone, ref.ID), u.ProblemsChanged || len(old.Problems) > 0
		}
		return
	}
	d := derive(p.store.view(ref), p.objects.Rollouts[ref.ID], bound)
	p.setClusters(ref, d.endpoints)
	if !reflect.DeepEqual(p.traffics[ref.ID], d.traffic) {
		p.traffics[ref.ID] = d.traffic
		for gateway, use := range bound.uses {
			for _, table := range use.tables {
				stale[tableKey{gateway, table}] = true
			}
		}
	}
	if !reflect.DeepEqual(old, d.state) {
		p.states[ref.ID], u.States = d.state, append(u.States, d.state)
		if old == nil {
			old = &State{}
		}
		u.ProblemsChanged = u.ProblemsChanged || !slices.Equal(old.Problems, d.state.Problems)
	}
}

func (p *Planner) refreshService(ref Ref) {
	v, endpoints := p.store.view(ref), map[string][]Endpoints{}
	for gateway, upstreams := range p.topology.services[ref.ID] {
		for cluster, upstream := range upstreams {
			endpoints[gateway] = append(endpoints[gateway], Endpoints{cluster, upstream.Value().endpoints(v)})
		}
	}
	p.setClusters(ref, endpoints)
}

func (p *Planner) setClusters(owner Ref, byGateway map[string][]Endpoints) {
	for gateway, clusters := range p.clusters[owner] {
		for _, e := range clusters {
			p.gateway(gateway).endpoints.set(string(e.Cluster), nil)
		}
	}
	for gateway, clusters := range byGateway {
		for i, e := range clusters {
			p.gateway(gateway).endpoints.set(string(e.Cluster), &clusters[i])
		}
	}
	if p.clusters[owner] = byGateway; len(byGateway) == 0 {
		delete(p.clusters, owner)
	}
}

// Plan is the whole Plan of a gateway; it is empty for one that does not exist.
func (p *Planner) Plan(gateway string) Plan {
	if g := p.published[gateway]; g != nil {
		return g.plan()
	}
	return Plan{}
}

// Gateways lists the built-in gateways and the Readers', by name.
func (p *Planner) Gateways() []Gateway { return p.topology.gateways }

// State is nil for a Rollout that neither asks for us nor is the backend of a route object.
func (p *Planner) State(id ID) *State { return p.states[id] }

// Problems lists every Problem once, by object.
func (p *Planner) Problems() []Problem {
	problems := slices.Clone(p.topology.problems)
	for _, s := range p.states {
		problems = append(problems, s.Problems...)
	}
	return sortProblems(problems)
}
