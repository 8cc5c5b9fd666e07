package xds

// hasNeeds is rule 1, make before break: it reports whether the proxy holds all that e needs.
// Any version will do, so that endpoints that keep changing cannot starve a table.
func (p *proxy) hasNeeds(e *entry) bool {
	if e.slot.Type == Scope {
		return true // Envoy subscribes to a table only once it has a scope that names it.
	}
	for _, need := range e.needs {
		accepted := p.subs[need.Type].acceptedAt(need.id)
		if accepted != nil && accepted.lent && !need.current.absent {
			return false // New requests must not reach a successor's pods.
		}
		if !need.current.hasContent() {
			continue // There is nothing to wait for.
		}
		if accepted == nil || accepted.inherited || accepted.empty {
			return false
		}
		if need.Type == Cluster && p.awaitsSecrets(accepted) {
			return false
		}
	}
	return true
}

// takesAway reports whether e removes a cluster, or empties endpoints that may have addresses in the proxy.
func (p *proxy) takesAway(e *entry) bool {
	if !e.empty {
		return e.absent && e.slot.Type == Cluster
	}
	sub := &p.subs[Endpoints]
	accepted := sub.acceptedAt(e.slot.id)
	holdsAddresses := accepted != nil && !accepted.empty && !accepted.sameVersion(e)
	return holdsAddresses || sub.uncertain[e.slot.id] != nil
}

// usesClusters reports whether a proxy that has e may send requests to some cluster because of it.
func (e *entry) usesClusters() bool {
	if e.inherited && e.slot.Type.routes() {
		return true
	}
	return len(e.needs) > 0 && e.slot.Type != Scope
}

// clusterUsage is rule 2: it knows which clusters a proxy's outdated tables and listeners may still use.
// It lasts for one push, and is filled in on first use, so a step that takes nothing away pays nothing.
type clusterUsage struct {
	proxy *proxy
	// needed goes by Key, as an outdated table may name a slot that has been freed since.
	needed map[Key]bool
	// all says that the proxy may have tables whose needs we do not know.
	all bool
	// delayed says that inUse has reported true.
	delayed bool
}

// inUse reports whether the proxy must keep this cluster, or these endpoints.
func (u *clusterUsage) inUse(s *slot) bool {
	if u.needed == nil {
		u.collect()
	}
	// Endpoints may be emptied under a current table, but its cluster must exist.
	neededNow := s.Type == Cluster && s.neededBy > 0
	if u.all || u.needed[s.Key] || neededNow {
		u.delayed = true
		return true
	}
	return false
}

// collect visits only what is lingering, dirty, in flight or uncertain. The rest is up to date.
func (u *clusterUsage) collect() {
	p := u.proxy
	u.needed = map[Key]bool{}
	u.all = p.resuming
	for _, l := range p.lingering {
		u.add(l.entry)
	}
	for _, t := range []Type{Listener, Table, Forwarder} {
		sub := &p.subs[t]
		for id := range sub.dirty.EachSet() {
			accepted := sub.acceptedAt(id)
			if accepted != nil && !sub.hasExactly(accepted.slot.current) {
				u.add(accepted)
			}
		}
		for _, e := range sub.batch {
			u.add(e)
			u.add(sub.acceptedAt(e.slot.id))
		}
		for _, entries := range sub.uncertain {
			for _, e := range entries {
				u.add(e)
			}
		}
	}
}

func (u *clusterUsage) add(e *entry) {
	if e == nil || !e.usesClusters() {
		return
	}
	if e.inherited {
		u.all = true
	}
	for _, need := range e.needs {
		u.needed[need.Key] = true
	}
}
