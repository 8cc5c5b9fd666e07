package xds

import (
	"slices"
	"sync"
)

// Mode says whether a gateway's proxies are sent anything.
type Mode uint8

const (
	// Unknown gateways serve no new proxy. Those already served still get the removal of their config.
	Unknown Mode = iota
	// Served is the normal mode.
	Served
	// Withheld gateways send only endpoints, so their proxies keep the routes that they hold.
	Withheld
)

// Change is what Apply does to a gateway, all at once.
type Change struct {
	Mode Mode
	Put  []Resource
	Drop []Key
}

// gateway holds the current resources of one gateway, and its proxies.
type gateway struct {
	name string

	mu   sync.Mutex
	mode Mode
	// seq counts the Changes so far.
	seq   uint64
	index [numTypes]slotIndex
	// newlyAbsent counts the slots that have become absent since freeUnusedSlots last looked.
	newlyAbsent int
	toReport    clusterList

	// families are by their name, and retirees by their cluster's. See retire.go.
	families map[string]*family
	retirees map[string]*retiree
	// unsettled names the families that the Change in hand bears on.
	unsettled map[string]bool
	// podsOf is Options.PodsOf. See alias.go.
	podsOf     func(cluster string) string
	hasAliases bool

	proxies map[*proxy]struct{}
	// streams counts the proxies of each node id. An old stream may still be open when its successor starts.
	streams map[string]int
	// lost holds the node ids whose newest stream has ended.
	lost map[string]*lostProxy
}

func newGateway(name string) *gateway {
	g := &gateway{
		name:      name,
		families:  map[string]*family{},
		retirees:  map[string]*retiree{},
		unsettled: map[string]bool{},
		proxies:   map[*proxy]struct{}{},
		streams:   map[string]int{},
		lost:      map[string]*lostProxy{},
	}
	for t := range g.index {
		g.index[t].byName = map[string]*slot{}
	}
	return g
}

// Apply changes a gateway's resources and starts to push them. It waits for no proxy.
func (s *Server) Apply(gateway string, c Change) {
	g := s.lockGateway(gateway)
	defer g.mu.Unlock()
	before := g.toReport.version
	g.apply(c)
	if g.toReport.version != before {
		go s.updateReporters(func(name string) bool { return name == gateway })
	}
}

// apply marks what has changed as dirty for each proxy. Their writers take it from there, in push.
func (g *gateway) apply(c Change) {
	g.mode = c.Mode
	g.seq++
	g.noteLineages(c)
	changed := g.store(c)
	changed = append(changed, g.settleFamilies()...)
	changed = append(changed, g.updateAliases()...)
	for p := range g.proxies {
		for _, s := range changed {
			p.subs[s.Type].dirty.Set(s.id)
			p.noteMove(s)
		}
		p.wakeIfDue()
	}
	g.freeUnusedSlots()
}

// store makes the Change's resources current, and returns the slots whose content differs.
func (g *gateway) store(c Change) (changed []*slot) {
	for _, key := range c.Drop {
		s := g.find(key)
		if s != nil && !s.current.absent {
			s.setCurrent(g.newAbsence(s))
			changed = append(changed, s)
		}
	}
	for _, r := range c.Put {
		s := g.findOrAdd(r.Key)
		if s.current.absent && s.Type == Cluster {
			g.toReport = clusterList{version: g.toReport.version + 1}
		}
		if s.current.absent || s.current.version != r.Version {
			s.setCurrent(g.newEntry(s, r))
			changed = append(changed, s)
			g.recall(s.current.needs)
		}
	}
	return changed
}

// attach adds a proxy to the ledger. Every resource of a wildcard type starts dirty for it.
func (g *gateway) attach(p *proxy) {
	g.proxies[p] = struct{}{}
	g.streams[p.id]++
	delete(g.lost, p.id)
	for t := range numTypes {
		sub := &p.subs[t]
		count := len(g.index[t].slots)
		sub.accepted = slices.Grow(sub.accepted, count)
		if t.wildcard() {
			sub.dirty.FlipRange(0, uint(count))
		}
	}
}
