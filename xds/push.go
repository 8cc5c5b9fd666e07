package xds

import (
	"strconv"
	"time"
)

// due reports whether a response of this type may be called for.
func (p *proxy) due(t Type) bool {
	sub := &p.subs[t]
	return sub.asked && sub.nonce == "" && (sub.dirty.Any() || t.wildcard() && !sub.answered)
}

// push returns what the proxy can be sent now. If something waits only for time to pass, it also says until when.
func (p *proxy) push(now time.Time) (responses []response, again time.Time) {
	mode := p.gateway.mode
	if mode == Unknown && !p.served {
		return nil, again
	}
	defer p.progressed()
	p.served = p.served || mode == Served
	p.expire(now)
	guard := guard{proxy: p}
	for t := range numTypes {
		if !p.due(t) || mode == Withheld && t != Endpoints {
			continue
		}
		if batch, ok := p.choose(t, &guard); ok {
			responses = append(responses, p.send(t, batch, now))
		}
	}
	if guard.refused && len(p.retired) > 0 {
		again = p.retired[0].until
	}
	return responses, again
}

// choose picks the entries of the next response. What must wait stays dirty.
func (p *proxy) choose(t Type, guard *guard) (batch []*entry, ok bool) {
	sub, slots := &p.subs[t], p.gateway.catalogs[t].slots
	if t == Cluster && sub.blind && p.resuming && !p.subs[Endpoints].asked {
		return nil, false // We do not know yet which clusters we would delete.
	}
	// Envoy takes the first answer, and a blind one, for all there is.
	whole := t.wildcard() && (!sub.answered || sub.blind)
	limit := sub.batch
	if t == Secret {
		limit = 1 // One bad secret would end the wait of every listener in the batch.
	}
	var awaited map[*slot]*slot
	if t == Scope {
		awaited = p.awaitTables()
		slots = p.gateway.catalogs[t].slots
	}
	for id := range sub.dirty.EachSet() {
		s := slots[id]
		if table := awaited[s]; table != nil {
			if _, rejected := sub.rejected[id]; !rejected && (!sub.acknowledged(s) || sub.owed.Test(id)) {
				batch = append(batch, p.gateway.herald(s, table))
			}
			continue
		}
		if s == nil || p.idle(s) {
			sub.dirty.Clear(id)
			sub.owed.Clear(id)
			delete(sub.rejected, id)
			continue
		}
		e := s.current
		if r, found := sub.rejected[id]; found && r.entry.same(e) && !sub.blind {
			continue
		}
		switch {
		case e.gone && (t == Table || t == Secret):
			// Envoy ignores their removal. They go when it stops asking for them.
		case p.breaks(e) && guard.protects(s):
		case t == Scope && p.movesTooSoon(e):
		case t != Scope && !p.hasNeeds(e):
			if whole {
				return nil, false
			}
		default:
			batch = append(batch, e)
			if len(batch) == limit && !whole {
				return batch, true
			}
		}
	}
	if sub.blind {
		version := setVersion(p.state(t, batch))
		ok, sub.refused = !sub.answered || version != sub.refused, version
		return batch, ok
	}
	return batch, whole || len(batch) > 0
}

// idle reports whether there is nothing to send for s, and if so brings the ledger up to date.
func (p *proxy) idle(s *slot) bool {
	sub := &p.subs[s.Type]
	switch {
	case !s.Type.wildcard() && !sub.wanted.Test(s.id):
		return true
	case s.current.gone && s.Type == Endpoints:
		return !sub.owed.Test(s.id)
	case s.current.gone:
		return !sub.mayHold(s.id)
	case sub.owed.Test(s.id) || !sub.matches(s.current):
		return false
	}
	sub.hold(s.id, s.current)
	return true
}

// removal reports whether e is sent as the removal of a resource.
func (e *entry) removal() bool { return e.gone && e.slot.Type.wildcard() }

// breaks reports whether sending e takes away something that requests could be using.
func (p *proxy) breaks(e *entry) bool {
	if !e.empty {
		return e.gone && e.slot.Type == Cluster
	}
	sub := &p.subs[Endpoints]
	held := sub.holds(e.slot.id)
	return held != nil && !held.empty && !held.same(e) || sub.doubtful[e.slot.id] != nil
}

// hasNeeds is make before break. Any version of a need will do, so endpoints that keep changing starve no table.
func (p *proxy) hasNeeds(e *entry) bool {
	for _, s := range e.needs {
		if s.current.gone || s.current.empty {
			continue
		}
		if held := p.subs[s.Type].holds(s.id); held == nil || held.foreign || held.empty {
			return false
		}
	}
	return true
}

// send records that the batch is on its way, and encodes it.
func (p *proxy) send(t Type, batch []*entry, now time.Time) response {
	sub, g := &p.subs[t], p.gateway
	state := batch
	if !p.delta && t.wildcard() {
		state = p.state(t, batch)
	}
	for _, e := range batch {
		s := e.slot
		if t == Cluster {
			p.renewEndpoints(e, now)
		}
		// What is being taken away cannot be relied on from now, ACK or not.
		if e.removal() {
			p.replace(s, nil, now)
		} else if e.empty {
			p.replace(s, e, now)
		}
		sub.dirty.Clear(s.id)
		sub.owed.Clear(s.id)
		sub.flying.Set(s.id)
	}
	// A listener that finds no other left starts with no scopes, and does not ask for them again.
	if scopes := &p.subs[Scope]; t == Listener && len(batch) > 0 && scopes.asked {
		for id := range g.catalogs[Scope].slots {
			scopes.owe(uint(id))
		}
	}
	p.nonce++
	sub.flight, sub.nonce, sub.answered = batch, strconv.FormatUint(p.nonce, 36), true
	return encodeResponse(t, state, sub.nonce, p.delta)
}

// renewEndpoints follows a change to a cluster, which then waits for endpoints without always asking for them.
func (p *proxy) renewEndpoints(cluster *entry, now time.Time) {
	s, sub := p.gateway.find(Key{Endpoints, cluster.slot.Name}), &p.subs[Endpoints]
	if s == nil || !sub.wanted.Test(s.id) {
		return
	}
	if cluster.gone || p.subs[Cluster].holds(cluster.slot.id) == nil {
		p.replace(s, nil, now)
	}
	if !cluster.gone {
		sub.owe(s.id)
	}
}

// state is the full set that a state-of-the-world proxy should have once the batch is applied.
func (p *proxy) state(t Type, batch []*entry) []*entry {
	sub := &p.subs[t]
	var state []*entry
	for id := range p.gateway.catalogs[t].slots {
		e := sub.holds(uint(id))
		if len(batch) > 0 && batch[0].slot.id == uint(id) {
			e, batch = batch[0], batch[1:]
		}
		if e != nil && !e.gone {
			state = append(state, e)
		}
	}
	return state
}

// guard knows which clusters the proxy's outdated routes may still name. It looks only when asked,
// and only at what is unsettled, so a step that removes nothing pays nothing.
type guard struct {
	proxy   *proxy
	needed  map[Key]bool // not by slot: an outdated route may name one that has been swept
	all     bool
	refused bool
}

// protects reports whether e can keep a cluster in use.
func (e *entry) protects() bool {
	return len(e.needs) > 0 && e.slot.Type != Scope || e.foreign && e.slot.Type == Table
}

func (g *guard) protects(s *slot) bool {
	if g.needed == nil {
		g.look()
	}
	protected := g.all || g.needed[s.Key] || s.Type == Cluster && s.needers > 0
	g.refused = g.refused || protected
	return protected
}

func (g *guard) look() {
	p := g.proxy
	g.needed, g.all = map[Key]bool{}, p.resuming
	for _, r := range p.retired {
		g.add(r.entry)
	}
	for _, t := range []Type{Listener, Table} {
		sub := &p.subs[t]
		for id := range sub.dirty.EachSet() {
			if held := sub.holds(id); held != nil && !sub.matches(held.slot.current) {
				g.add(held)
			}
		}
		for _, e := range sub.flight {
			g.add(e)
			g.add(sub.holds(e.slot.id))
		}
		for _, entries := range sub.doubtful {
			for _, e := range entries {
				g.add(e)
			}
		}
	}
}

func (g *guard) add(e *entry) {
	if e == nil || !e.protects() {
		return
	}
	g.all = g.all || e.foreign
	for _, s := range e.needs {
		g.needed[s.Key] = true
	}
}
