package rollout

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Options are what a Planner knows apart from the objects.
type Options struct {
	// Gateways are the built-in ones.
	Gateways []traffic.Gateway
	// MeshGateway is the built-in gateway that serves internal names, if any.
	MeshGateway string
	// MeshShortNames is the namespace whose internal names the mesh gateway also serves with no namespace, if any.
	MeshShortNames string
	Readers        []Reader
	// Staged is for this module's own readers. They come after the Readers.
	Staged []readers.Reader
}

func (o *Options) mesh() mesh.Gateway {
	for _, g := range o.Gateways {
		if g.Name == o.MeshGateway {
			return mesh.Gateway{Gateway: g, ShortNames: o.MeshShortNames}
		}
	}
	return mesh.Gateway{}
}

// Update is what a Flush found. Every slice is sorted.
type Update struct {
	Changes []traffic.Change
	// States are new or different, and Gone are the Rollouts that no longer have one.
	States          []*traffic.State
	Gone            []input.ID
	ProblemsChanged bool
}

// Planner keeps the Plan of every gateway up to date as objects change. Only one goroutine may use
// it. What it returns is as of the last Flush, and must not be modified.
type Planner struct {
	// store holds what derive reads, and queue what bind has yet to read.
	store *store
	queue bindQueue
	// rollouts are the versions in effect. One whose profile has changed is behind, until bind has seen it.
	rollouts map[input.ID]*input.Rollout

	// What bind has found.
	gateways []traffic.Gateway
	tables   map[tableID]*boundTable
	bindings map[input.ID]*binding
	services map[input.ID][]serviceCluster
	problems map[input.Ref][]input.Problem

	// What derive has found. clusters are by Rollout or Service, and then by gateway.
	traffics map[input.ID]rolloutTraffic
	states   map[input.ID]*traffic.State
	clusters map[input.Ref]map[string][]traffic.Endpoints
	// renamed holds the clusters of Services that have another name than bind gave them.
	renamed renamedClusters

	// plans are by gateway.
	plans map[string]*gatewayPlan

	// What has happened since the last Flush.
	tablesToCompose map[tableID]bool
	editedPlans     map[string]bool
	problemsChanged bool
}

// NewPlanner returns a Planner with no objects.
func NewPlanner(options Options) *Planner {
	return &Planner{
		store:           newStore(),
		queue:           newBindQueue(options),
		rollouts:        map[input.ID]*input.Rollout{},
		tables:          map[tableID]*boundTable{},
		bindings:        map[input.ID]*binding{},
		services:        map[input.ID][]serviceCluster{},
		problems:        map[input.Ref][]input.Problem{},
		traffics:        map[input.ID]rolloutTraffic{},
		states:          map[input.ID]*traffic.State{},
		clusters:        map[input.Ref]map[string][]traffic.Endpoints{},
		renamed:         renamedClusters{},
		plans:           map[string]*gatewayPlan{},
		tablesToCompose: map[tableID]bool{},
		editedPlans:     map[string]bool{},
	}
}

// Put adds or replaces an object.
func (p *Planner) Put(object input.Object) {
	switch o := object.(type) {
	case *input.Rollout:
		p.setRollout(o.ID, o)
	case *input.Service:
		p.queue.pending().objects[serviceRef(o.ID)] = o
	case *input.Secret:
		p.queue.pending().objects[input.Ref{Kind: input.KindSecret, ID: o.ID}] = o
	case *input.ConfigMap:
		p.queue.pending().objects[input.Ref{Kind: input.KindConfigMap, ID: o.ID}] = o
	case *input.Document:
		p.queue.pending().objects[o.Ref] = o
	default:
		p.store.set(o.Metadata().Ref, o)
	}
}

// Delete removes an object, if it is there.
func (p *Planner) Delete(ref input.Ref) {
	switch ref.Kind {
	case input.KindRollout:
		p.setRollout(ref.ID, nil)
	case input.KindPod, input.KindReplicaSet, input.KindDeployment, input.KindEndpointSlice:
		p.store.set(ref, nil)
	default:
		p.queue.pending().objects[ref] = nil
	}
}

// setRollout only notes the version. checkProfile puts it in effect at the next Flush, and a step needs no bind.
func (p *Planner) setRollout(id input.ID, r *input.Rollout) {
	setOrDelete(p.queue.latest, id, r)
	p.store.dirty[rolloutRef(id)] = true
}

// SetHostOwners assigns hosts of built-in gateways: by gateway, then by host, "*.suffix" or "*", the
// namespaces that may use it.
func (p *Planner) SetHostOwners(owners map[string]map[string][]string) {
	p.queue.pending().hostOwners = &owners
}

// SetTrustDomains takes the trust domain of each gateway whose proxies have an Istio identity.
func (p *Planner) SetTrustDomains(byGateway map[string]string) {
	p.queue.pending().trustDomains = &byGateway
}

// SetPolicies takes the policies that rules may choose: by gateway, then by name.
func (p *Planner) SetPolicies(byGateway map[string]map[string]traffic.NamedPolicy) {
	p.queue.pending().policies = &byGateway
}

// Flush does the work that the changes since the last Flush need, and no more.
func (p *Planner) Flush() Update {
	for bind := p.StartBinding(); bind != nil; bind = p.StartBinding() {
		bind()
		p.EndBinding()
	}
	return p.FlushBound()
}

// FlushBound is Flush without the bind stage: it runs derive and compose on what bind last found.
// Changes that need bind wait for StartBinding.
func (p *Planner) FlushBound() Update {
	var u Update
	p.checkProfiles()
	for ref := range p.store.dirty {
		if ref.Kind == input.KindRollout {
			p.deriveRollout(ref, &u)
		} else {
			p.deriveService(ref)
		}
	}
	for id := range p.tablesToCompose {
		p.composeTable(id)
	}
	u.Changes = p.takeChanges()
	slices.SortFunc(u.States, func(a, b *traffic.State) int { return a.Compare(b.ID) })
	slices.SortFunc(u.Gone, input.ID.Compare)
	u.ProblemsChanged = p.problemsChanged

	// These are replaced, not cleared: a map that has once held every Rollout stays slow to range over.
	p.store.dirty = map[input.Ref]bool{}
	p.tablesToCompose = map[tableID]bool{}
	p.problemsChanged = false
	return u
}

func (p *Planner) composeTable(id tableID) {
	plan := p.editPlan(id.gateway)
	if traffic.IsForwarder(id.name) {
		plan.forwarders.set(id.name, new(composeForwarder(id.name, p.tables[id], p.traffics, p.renamed)))
	} else {
		plan.tables.set(id.name, new(compose(id.name, p.tables[id], p.traffics, p.renamed)))
	}
}

// deriveRollout passes on only what differs from the last time.
func (p *Planner) deriveRollout(ref input.Ref, u *Update) {
	bound := p.bindings[ref.ID]
	if bound == nil {
		p.forgetRollout(ref, u)
		return
	}
	d := derive(p.store.view(ref), argoRollout{p.rollouts[ref.ID]}, bound)
	p.setClusters(ref, d.endpoints)
	if !reflect.DeepEqual(p.traffics[ref.ID], d.traffic) {
		p.traffics[ref.ID] = d.traffic
		for gateway, use := range bound.gateways {
			for _, table := range use.tables {
				p.tablesToCompose[tableID{gateway, table}] = true
			}
		}
	}
	if old := p.states[ref.ID]; !reflect.DeepEqual(old, d.state) {
		p.states[ref.ID] = d.state
		u.States = append(u.States, d.state)
		var oldProblems []input.Problem
		if old != nil {
			oldProblems = old.Problems
		}
		p.compareProblems(oldProblems, d.state.Problems)
	}
}

func (p *Planner) forgetRollout(ref input.Ref, u *Update) {
	p.setClusters(ref, nil)
	delete(p.traffics, ref.ID)
	if old := p.states[ref.ID]; old != nil {
		delete(p.states, ref.ID)
		u.Gone = append(u.Gone, ref.ID)
		p.compareProblems(old.Problems, nil)
	}
}

func (p *Planner) compareProblems(old, now []input.Problem) {
	if !slices.Equal(old, now) {
		p.problemsChanged = true
	}
}

// setClusters replaces all clusters of a Rollout or a Service. The plans work out what that has changed.
func (p *Planner) setClusters(owner input.Ref, byGateway map[string][]traffic.Endpoints) {
	for gateway, clusters := range p.clusters[owner] {
		for _, e := range clusters {
			p.editPlan(gateway).endpoints.set(string(e.Cluster), nil)
		}
	}
	for gateway, clusters := range byGateway {
		for i, e := range clusters {
			p.editPlan(gateway).endpoints.set(string(e.Cluster), &clusters[i])
		}
	}
	if len(byGateway) == 0 {
		delete(p.clusters, owner)
	} else {
		p.clusters[owner] = byGateway
	}
}

// Plan is the whole Plan of a gateway; it is empty for one that does not exist.
func (p *Planner) Plan(gateway string) traffic.Plan {
	if g := p.plans[gateway]; g != nil {
		return g.whole()
	}
	return traffic.Plan{}
}

// Gateways lists the built-in gateways and the Readers', by name.
func (p *Planner) Gateways() []traffic.Gateway { return p.gateways }

// State is nil for a Rollout that neither asks for us nor is the backend of a route object.
func (p *Planner) State(id input.ID) *traffic.State { return p.states[id] }

// Problems lists every Problem once, by object.
func (p *Planner) Problems() []input.Problem {
	var problems []input.Problem
	for _, own := range p.problems {
		problems = append(problems, own...)
	}
	for _, s := range p.states {
		problems = append(problems, s.Problems...)
	}
	return report.Sort(problems)
}

func rolloutRef(id input.ID) input.Ref { return input.Ref{Kind: input.KindRollout, ID: id} }

func serviceRef(id input.ID) input.Ref { return input.Ref{Kind: input.KindService, ID: id} }

// setOrDelete deletes the key for a nil value.
func setOrDelete[K comparable, V any](m map[K]*V, key K, value *V) {
	if value == nil {
		delete(m, key)
	} else {
		m[key] = value
	}
}

func sortedSet[T cmp.Ordered](values []T) []T {
	slices.Sort(values)
	return slices.Compact(values)
}
