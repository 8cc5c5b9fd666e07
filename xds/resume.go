package xds

import (
	"slices"
	"strconv"
	"strings"
)

// resume reads from a type's first request what the proxy kept from an earlier stream.
func (p *proxy) resume(req *request) {
	g, t, sub := p.gateway, req.typ, &p.subs[req.typ]
	if !req.resumed && (t == Cluster || t == Listener) {
		// With no cluster, or no listener, there is no traffic to protect.
		p.resuming = false
	}
	switch {
	case p.delta:
		for name, text := range req.versions() {
			s := g.named(t, name)
			if !t.wildcard() && !sub.wanted.Test(s.id) {
				continue
			}
			held := s.current
			// A version that is not one of ours reads as 0, which matches nothing.
			if version, _ := strconv.ParseUint(string(text), 16, 64); held.gone || version != held.version {
				held = &entry{slot: s, version: version, foreign: true}
			}
			sub.hold(s.id, held)
			sub.dirty.Set(s.id)
			if held.foreign {
				p.noteMove(s)
				p.keptHerald = p.keptHerald || strings.HasSuffix(s.Name, heraldSuffix)
			}
			// A cluster may have been left waiting for its endpoints.
			sub.owed.SetTo(s.id, t == Endpoints)
		}
	case t.wildcard():
		sub.blind = req.resumed
	case req.resumed || p.resuming:
		for id := range sub.wanted.EachSet() {
			s := g.catalogs[t].slots[id]
			sub.hold(id, &entry{slot: s, foreign: true})
			if t == Endpoints && !p.subs[Cluster].answered {
				p.resumeCluster(g.slot(Key{Cluster, s.Name}))
			}
		}
	}
}

// resumeCluster notes a cluster that a state-of-the-world proxy gave away by asking for its
// endpoints. Each response must repeat it for as long as an old route may name it.
func (p *proxy) resumeCluster(s *slot) {
	held := s.current
	if held.gone {
		r, err := p.options.Rebuild(s.Name)
		if err != nil {
			return
		}
		held = p.gateway.entry(s, r)
	}
	p.subs[Cluster].hold(s.id, held)
	p.subs[Cluster].owe(s.id)
}

// resumeScopes doubts a delta proxy's word on its scopes if it asks for too few tables. Envoy drops
// the scopes with its last listener, but goes on reporting their versions.
func (p *proxy) resumeScopes() {
	// A table that a herald names says nothing of its hosts' scopes.
	doubt := p.keptHerald || slices.ContainsFunc(p.gateway.catalogs[Table].slots, func(table *slot) bool {
		return table != nil && !table.current.gone && !p.subs[Table].wanted.Test(table.id)
	})
	for id, held := range p.subs[Scope].held {
		// One that is gone or has moved may come back as it was, and nothing would vouch for it then.
		if held != nil && (doubt || held.foreign || held.slot.current.gone) {
			p.subs[Scope].owe(uint(id))
		}
	}
}
