package rollout

import (
	"cmp"
	"reflect"
	"slices"
)

// Binding may take long, and a step must not wait for it. So it can run on another goroutine, while the
// Planner goes on with the bindings that it has. A Rollout whose profile changes waits in its old version meanwhile,
// but for an abort.

// bindQueue holds what the binder has yet to see.
type bindQueue struct {
	binder *binder
	// latest are the newest Rollouts, and profiles the newest that were put in changes.
	latest   map[ID]*Rollout
	profiles map[ID]*profile
	// next is nil if nothing waits, and underWay is nil between bindings.
	next, underWay *changes
	outcome        outcome
	// plainReaders see every version of a Rollout.
	plainReaders bool
}

func newBindQueue(options Options) bindQueue {
	return bindQueue{
		binder: newBinder(options), latest: map[ID]*Rollout{}, profiles: map[ID]*profile{},
		next: newChanges(), plainReaders: len(options.Readers) > 0,
	}
}

func (q *bindQueue) changes() *changes {
	if q.next == nil {
		q.next = newChanges()
	}
	return q.next
}

func (c *changes) hasProfile(id ID) bool {
	if c == nil {
		return false
	}
	_, has := c.profiles[id]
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
	c := q.next
	q.underWay = c
	q.next = nil
	return func() { q.outcome = q.binder.bind(c) }
}

// EndBinding marks whatever is bound differently, for the next Flush.
func (p *Planner) EndBinding() {
	q := &p.queue
	out := q.outcome
	for id := range q.underWay.profiles {
		swap(p.rollouts, id, q.underWay.rollouts[id])
		p.store.dirty[Ref{KindRollout, id}] = true
	}
	q.underWay = nil
	q.outcome = outcome{}

	p.setGateways(out.gateways)
	p.setTables(out.tables)
	for id, bound := range out.rollouts {
		swap(p.bindings, id, bound)
		p.store.dirty[Ref{KindRollout, id}] = true
	}
	for id, clusters := range out.services {
		setList(p.services, id, clusters)
		p.store.dirty[Ref{KindService, id}] = true
	}
	for ref, problems := range out.problems {
		p.problemsChanged = p.problemsChanged || !slices.Equal(p.problems[ref], problems)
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

// checkProfiles puts each changed Rollout in effect, unless it needs a new binding first.
func (p *Planner) checkProfiles() {
	q := &p.queue
	for ref := range p.store.dirty {
		if ref.Kind != KindRollout {
			continue
		}
		id, r, v := ref.ID, q.latest[ref.ID], p.store.view(ref)
		var now *profile
		if r != nil {
			now = new(profileOf(r, r.template(v)))
		}
		if !reflect.DeepEqual(q.profiles[id], now) {
			swap(q.profiles, id, now)
			q.changes().profiles[id] = now
		}
		switch {
		case q.next.hasProfile(id):
			q.next.rollouts[id] = r
			p.abortAhead(r)
		case q.underWay.hasProfile(id):
			p.abortAhead(r)
		case p.rollouts[id] != r:
			swap(p.rollouts, id, r)
			if q.plainReaders {
				q.changes().rollouts[id] = r
			}
		}
	}
}

// abortAhead lays an abort over the version in effect. That keeps its resourceVersion, so nothing newer counts as confirmed.
func (p *Planner) abortAhead(r *Rollout) {
	if r == nil || !r.Status.Abort || p.rollouts[r.ID] == nil || p.rollouts[r.ID].UID != r.UID {
		return
	}
	aborted := *p.rollouts[r.ID]
	aborted.Status = r.Status
	p.rollouts[r.ID] = &aborted
}

func (p *Planner) setGateways(changed map[string]*servedGateway) {
	if len(changed) == 0 {
		return
	}
	// A new slice, as callers keep the old one.
	var gateways []Gateway
	for _, g := range p.gateways {
		if _, replaced := changed[g.Name]; !replaced {
			gateways = append(gateways, g)
		}
	}
	for name, g := range changed {
		if g != nil {
			gateways = append(gateways, g.Gateway)
		}
		if g != nil || p.published[name] != nil {
			p.gateway(name).setGateway(g)
		}
	}
	slices.SortFunc(gateways, func(x, y Gateway) int { return cmp.Compare(x.Name, y.Name) })
	p.gateways = gateways
}

func (p *Planner) setTables(changed map[tableKey]*tableSpec) {
	// All old scopes go first, as a host may move from one table to another.
	for at, spec := range changed {
		if old := swap(p.tables, at, spec); old != nil {
			p.gateway(at.gateway).setScopes(at.name, old, false)
			p.gateway(at.gateway).tables.set(at.name, nil)
			delete(p.stale, at)
		}
	}
	for at, spec := range changed {
		if spec != nil {
			p.gateway(at.gateway).setScopes(at.name, spec, true)
			p.stale[at] = true
		}
	}
}
