package xds

import (
	"slices"
	"strconv"
	"strings"
)

// resume reads from a type's first request what the proxy kept from an earlier stream.
func (p *proxy) resume(req *request) {
	t := req.typ
	carriesTraffic := t == Cluster || t == Listener
	if carriesTraffic && !req.hasVersion {
		// A proxy with no cluster, or no listener, has no traffic to protect.
		p.resuming = false
	}
	switch {
	case p.delta:
		p.resumeDelta(req)
	case t.wildcard():
		p.subs[t].setUnknown = req.hasVersion
	case req.hasVersion || p.resuming:
		p.resumeSotW(t)
	}
}

// resumeDelta reads initial_resource_versions. A resource is accepted if its version is current, and inherited if not.
func (p *proxy) resumeDelta(req *request) {
	t := req.typ
	sub := &p.subs[t]
	for name, text := range req.versions() {
		s := p.gateway.findOrAddName(t, name)
		if !t.wildcard() && !sub.subscribed.Test(s.id) {
			continue
		}
		// A version that is not one of ours reads as 0, which matches nothing.
		version, _ := strconv.ParseUint(string(text), 16, 64)
		if !s.current.absent && version == s.current.version {
			sub.setAccepted(s.id, s.current)
		} else {
			sub.setAccepted(s.id, &entry{slot: s, version: version, inherited: true})
			p.noteMove(s)
			if strings.HasSuffix(s.Name, preloadSuffix) {
				p.inheritedPreload = true
			}
		}
		sub.dirty.Set(s.id)
		// Endpoints are sent regardless: the last stream may have left their cluster warming.
		// So is a secret of files, as Envoy may have rejected another version since, and kept its paths.
		sub.forced.SetTo(s.id, t == Endpoints || s.current.reword != nil)
	}
}

// resumeSotW takes all that the proxy subscribes to as inherited: its request has no version for each resource.
func (p *proxy) resumeSotW(t Type) {
	g := p.gateway
	sub := &p.subs[t]
	for id := range sub.subscribed.EachSet() {
		s := g.index[t].slots[id]
		sub.setAccepted(id, &entry{slot: s, inherited: true})
		if t == Endpoints && !p.subs[Cluster].responded {
			p.resumeCluster(g.findOrAdd(Key{Cluster, s.Name}))
		}
	}
}

// resumeCluster records a cluster that a state-of-the-world proxy must have, since it subscribes to its
// endpoints. Each CDS response has to repeat that cluster for as long as an old table may name it.
func (p *proxy) resumeCluster(s *slot) {
	accepted := s.current
	if p.gateway.isRetired(s) && accepted.absent {
		accepted = p.gateway.retirees[s.Name].cluster
	}
	if accepted.absent {
		r, err := p.options.Rebuild(s.Name)
		if err != nil {
			return
		}
		accepted = p.gateway.newEntry(s, r)
	}
	p.subs[Cluster].setAccepted(s.id, accepted)
	p.subs[Cluster].markForced(s.id)
}

// clustersUnknown reports whether a state-of-the-world proxy has yet to show its clusters by subscribing
// to their endpoints. Until then a CDS response could delete some that it uses.
func (p *proxy) clustersUnknown() bool {
	return p.subs[Cluster].setUnknown && p.resuming && !p.subs[Endpoints].requested
}

// verifyResumedScopes forces the scopes that a delta proxy has reported but may not have. Envoy drops its
// scopes with its last listener, yet goes on reporting their versions. The evidence that it still
// has a scope is its subscription to the scope's table.
func (p *proxy) verifyResumedScopes() {
	// A subscription is no evidence if a preload scope may have caused it.
	forceAll := p.inheritedPreload || !p.subscribesToAllTables()
	sub := &p.subs[Scope]
	for id, accepted := range sub.accepted {
		if accepted == nil {
			continue
		}
		// There is no evidence for a scope that has moved or been dropped, and it may yet revert to this version.
		outdated := accepted.inherited || accepted.slot.current.absent
		if forceAll || outdated {
			sub.markForced(uint(id))
		}
	}
}

func (p *proxy) subscribesToAllTables() bool {
	unsubscribed := func(table *slot) bool {
		return table != nil && !table.current.absent && !p.subs[Table].subscribed.Test(table.id)
	}
	return !slices.ContainsFunc(p.gateway.index[Table].slots, unsubscribed)
}
