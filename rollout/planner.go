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
	// Staged come after the Readers.
	Staged []StagedReader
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
	store *store
	// rollouts are the versions that their bindings were made for. See planner_binding.go.
	rollouts map[ID]*Rollout
	queue    bindQueue

	gateways []Gateway
	tables   map[tableKey]*tableSpec
	bindings map[ID]*binding
	services map[ID][]serviceCluster
	problems map[Ref][]Problem

	traffics map[ID]traffic
	states   map[ID]*State
	// clusters are those that each Rollout and Service has put on each gateway.
	clusters  map[Ref]map[string][]Endpoints
	published map[string]*published

	// Since the last Flush: the tables to compose, the gateways that may have changed, and whether a Problem has.
	stale           map[tableKey]bool
	touched         map[string]bool
	problemsChanged bool
}

// NewPlanner returns a Planner with no objects.
func NewPlanner(options Options) *Planner {
	return &Planner{
		store: newStore(), rollouts: map[ID]*Rollout{}, queue: newBindQueue(options),
		tables: map[tableKey]*tableSpec{}, bindings: map[ID]*binding{}, services: map[ID][]serviceCluster{}, problems: map[Ref][]Problem{},
		traffics: map[ID]traffic{}, states: map[ID]*State{}, clusters: map[Ref]map[string][]Endpoints{}, published: map[string]*published{},
		stale: map[tableKey]bool{}, touched: map[string]bool{},
	}
}

// Put adds or replaces an object.
func (p *Planner) Put(object Object) {
	switch o := object.(type) {
	case *Rollout:
		p.setRollout(o.ID, o)
	case *Service:
		p.queue.changes().objects[Ref{KindService, o.ID}] = o
	case *Secret:
		p.queue.changes().objects[Ref{KindSecret, o.ID}] = o
	case *Document:
		p.queue.changes().objects[o.Ref] = o
	default:
		p.store.set(o.Metadata().Ref, o)
	}
}

// Delete removes an object, if it is there.
func (p *Planner) Delete(ref Ref) {
	switch ref.Kind {
	case KindRollout:
		p.setRollout(ref.ID, nil)
	case KindPod, KindReplicaSet, KindDeployment, KindEndpointSlice:
		p.store.set(ref, nil)
	default:
		p.queue.changes().objects[ref] = nil
	}
}

func (p *Planner) setRollout(id ID, r *Rollout) {
	swap(p.queue.latest, id, r)
	p.store.dirty[Ref{KindRollout, id}] = true
}

// SetHostOwners assigns hosts of built-in gateways: by gateway, then by host, "*.suffix" or "*", the
// namespaces that may use it.
func (p *Planner) SetHostOwners(owners map[string]map[string][]string) {
	p.queue.changes().hostOwners = &owners
}

// Flush does the work that the changes since the last Flush need, and no more.
func (p *Planner) Flush() Update {
	for bind := p.StartBinding(); bind != nil; bind = p.StartBinding() {
		bind()
		p.EndBinding()
	}
	return p.FlushBound()
}

// FlushBound is Flush, less the changes that still wait for a binding.
func (p *Planner) FlushBound() Update {
	var u Update
	p.checkProfiles()
	for ref := range p.store.dirty {
		if ref.Kind == KindRollout {
			p.refreshRollout(ref, &u)
		} else {
			p.refreshService(ref)
		}
	}
	for at := range p.stale {
		table := compose(at.name, p.tables[at], p.traffics)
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
	slices.SortFunc(u.States, func(a, b *State) int { return a.Compare(b.ID) })
	slices.SortFunc(u.Gone, ID.Compare)
	u.ProblemsChanged = p.problemsChanged

	// New maps: one that has held every Rollout is slow to range over ever after.
	p.store.dirty = map[Ref]bool{}
	p.stale = map[tableKey]bool{}
	clear(p.touched)
	p.problemsChanged = false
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

func (p *Planner) refreshRollout(ref Ref, u *Update) {
	bound, old := p.bindings[ref.ID], p.states[ref.ID]
	if bound == nil {
		p.setClusters(ref, nil)
		delete(p.traffics, ref.ID)
		if old != nil {
			delete(p.states, ref.ID)
			u.Gone = append(u.Gone, ref.ID)
			p.problemsChanged = p.problemsChanged || len(old.Problems) > 0
		}
		return
	}
	d := derive(p.store.view(ref), p.rollouts[ref.ID], bound)
	p.setClusters(ref, d.endpoints)
	if !reflect.DeepEqual(p.traffics[ref.ID], d.traffic) {
		p.traffics[ref.ID] = d.traffic
		for gateway, use := range bound.uses {
			for _, table := range use.tables {
				p.stale[tableKey{gateway, table}] = true
			}
		}
	}
	if !reflect.DeepEqual(old, d.state) {
		p.states[ref.ID] = d.state
		u.States = append(u.States, d.state)
		if old == nil {
			old = &State{}
		}
		p.problemsChanged = p.problemsChanged || !slices.Equal(old.Problems, d.state.Problems)
	}
}

func (p *Planner) refreshService(ref Ref) {
	v, endpoints := p.store.view(ref), map[string][]Endpoints{}
	for _, c := range p.services[ref.ID] {
		endpoints[c.gateway] = append(endpoints[c.gateway], Endpoints{c.cluster, c.upstream.Value().endpoints(v)})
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
func (p *Planner) Gateways() []Gateway { return p.gateways }

// State is nil for a Rollout that neither asks for us nor is the backend of a route object.
func (p *Planner) State(id ID) *State { return p.states[id] }

// Problems lists every Problem once, by object.
func (p *Planner) Problems() []Problem {
	var problems []Problem
	for _, own := range p.problems {
		problems = append(problems, own...)
	}
	for _, s := range p.states {
		problems = append(problems, s.Problems...)
	}
	return sortProblems(problems)
}
