package rollout

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// bind may take long, and a step must not wait for it. So it can run on another goroutine, while the Planner goes on
// with the bindings that it has. Meanwhile a Rollout whose profile has changed stays at its old version, because the
// new one may not fit its old binding. Only an abort takes effect at once.

// bindQueue holds what the binder has yet to see.
type bindQueue struct {
	binder *binder
	// latest are the newest Rollouts. Only one whose profile has changed goes on to the binder.
	latest map[input.ID]*input.Rollout
	// profiles are the newest that were queued.
	profiles map[input.ID]*catalog.ProfileSource
	// next is nil if nothing waits.
	next *bindInput
	// underWay is nil unless the binder is running. The binder's goroutine writes result.
	underWay *bindInput
	result   bindResult
	// hasPlainReaders says that every version of a Rollout is queued, as a plain Reader may look at any field.
	hasPlainReaders bool
}

func newBindQueue(options Options) bindQueue {
	return bindQueue{
		binder:          newBinder(options),
		latest:          map[input.ID]*input.Rollout{},
		profiles:        map[input.ID]*catalog.ProfileSource{},
		next:            newBindInput(), // The first run declares the built-in gateways.
		hasPlainReaders: len(options.Readers) > 0,
	}
}

// pending is where to put a change for the binder's next run.
func (q *bindQueue) pending() *bindInput {
	if q.next == nil {
		q.next = newBindInput()
	}
	return q.next
}

func (in *bindInput) hasProfile(id input.ID) bool {
	if in == nil {
		return false
	}
	_, has := in.profiles[id]
	return has
}

// StartBinding returns the work that the changes to route objects, Services, Secrets and Rollouts'
// configs need. It is nil if there is none, or if some is under way. Run it on any goroutine, and then
// call EndBinding. Until then Flush is only FlushBound.
func (p *Planner) StartBinding() func() {
	q := &p.queue
	p.checkProfiles()
	if q.underWay != nil || q.next == nil {
		return nil
	}
	in := q.next
	q.underWay = in
	q.next = nil
	return func() { q.result = q.binder.bind(in) }
}

// EndBinding marks whatever is bound differently, for the next Flush.
func (p *Planner) EndBinding() {
	q := &p.queue
	result := q.result
	for id := range q.underWay.profiles {
		setOrDelete(p.rollouts, id, q.underWay.rollouts[id])
		p.store.dirty[rolloutRef(id)] = true
	}
	q.underWay = nil
	q.result = bindResult{}

	p.setGateways(result.gateways)
	p.setTables(result.tables)
	for id, credential := range result.credentials {
		if credential != nil || p.plans[id.gateway] != nil {
			p.editPlan(id.gateway).credentials.set(id.name, credential)
		}
	}
	for id, bound := range result.bindings {
		setOrDelete(p.bindings, id, bound)
		p.store.dirty[rolloutRef(id)] = true
	}
	for id, clusters := range result.services {
		setList(p.services, id, clusters)
		p.store.dirty[serviceRef(id)] = true
	}
	for ref, problems := range result.problems {
		p.compareProblems(p.problems[ref], problems)
		setList(p.problems, ref, problems)
	}
}

func setList[K comparable, V any](lists map[K][]V, key K, list []V) {
	if len(list) == 0 {
		delete(lists, key)
	} else {
		lists[key] = list
	}
}

// checkProfiles puts each changed Rollout in effect, unless bind must see it first.
func (p *Planner) checkProfiles() {
	for ref := range p.store.dirty {
		if ref.Kind == input.KindRollout {
			p.checkProfile(ref)
		}
	}
}

func (p *Planner) checkProfile(ref input.Ref) {
	q := &p.queue
	id := ref.ID
	latest := q.latest[id]
	profile := profileSource(p.store.view(ref), latest)
	if !reflect.DeepEqual(q.profiles[id], profile) {
		setOrDelete(q.profiles, id, profile)
		q.pending().profiles[id] = profile
	}
	switch {
	case q.next.hasProfile(id):
		q.next.rollouts[id] = latest
		p.abortAhead(latest)
	case q.underWay.hasProfile(id):
		p.abortAhead(latest)
	case p.rollouts[id] != latest:
		setOrDelete(p.rollouts, id, latest)
		if q.hasPlainReaders {
			q.pending().rollouts[id] = latest
		}
	}
}

// abortAhead gives the version in effect the status of a newer one that is aborted. It keeps the old
// resourceVersion, so the plugin does not take the newer version for confirmed.
func (p *Planner) abortAhead(latest *input.Rollout) {
	if latest == nil || !latest.Status.Abort {
		return
	}
	inEffect := p.rollouts[latest.ID]
	if inEffect == nil || inEffect.UID != latest.UID {
		return
	}
	aborted := *inEffect
	aborted.Status = latest.Status
	p.rollouts[latest.ID] = &aborted
}

func (p *Planner) setGateways(changed map[string]*boundGateway) {
	if len(changed) == 0 {
		return
	}
	// A new slice, as callers keep the old one.
	var gateways []traffic.Gateway
	for _, g := range p.gateways {
		if _, replaced := changed[g.Name]; !replaced {
			gateways = append(gateways, g)
		}
	}
	for name, g := range changed {
		if g != nil {
			gateways = append(gateways, g.Gateway)
		}
		if g != nil || p.plans[name] != nil {
			p.editPlan(name).setGateway(g)
		}
	}
	slices.SortFunc(gateways, func(x, y traffic.Gateway) int { return cmp.Compare(x.Name, y.Name) })
	p.gateways = gateways
}

func (p *Planner) setTables(changed map[tableID]*boundTable) {
	// All old scopes go first, as a host may move from one table to another.
	for id := range changed {
		if old := p.tables[id]; old != nil {
			p.editPlan(id.gateway).removeTable(id.name, old)
			delete(p.tables, id)
			delete(p.tablesToCompose, id)
		}
	}
	for id, table := range changed {
		if table != nil {
			p.editPlan(id.gateway).addScopes(id.name, table)
			p.tables[id] = table
			p.tablesToCompose[id] = true
		}
	}
}
