package xds

import (
	"slices"
	"time"
)

// lostProxy is a proxy whose stream has ended. It goes on serving what it has.
type lostProxy struct {
	state ProxyState
	// tables are those that it acknowledged, by slot id.
	tables   []*entry
	holdings fingerprint
	// letGo says that the server was not ready, and so could not have taken it back.
	letGo bool
}

// detach remembers the proxy, unless a newer stream speaks for it.
func (g *gateway) detach(p *proxy, now time.Time) *lostProxy {
	delete(g.proxies, p)
	p.progressed()
	g.streams[p.id]--
	if g.streams[p.id] == 0 {
		delete(g.streams, p.id)
	} else if g.hasNewer(p) {
		return nil
	}
	if known := g.lost[p.id]; known != nil && known.state.Opened.After(p.since) {
		return nil
	}
	lost := &lostProxy{state: p.identity()}
	lost.state.Connected = false
	lost.state.Since = now
	lost.state.Until = now.Add(p.options.Grace)
	// Without its listener no table counts.
	if len(p.subs[Table].held) > 0 && len(p.against(nil).Rejected) == 0 {
		lost.tables = p.subs[Table].held
	}
	lost.holdings = emptyFingerprint
	if lost.tables != nil {
		lost.holdings = emptyFingerprint.with(1).withHeld(lost.tables)
	}
	g.lost[p.id] = lost
	return lost
}

func (g *gateway) hasNewer(p *proxy) bool {
	for other := range g.proxies {
		if other.id == p.id && other.since.After(p.since) {
			return true
		}
	}
	return false
}

// against looks at tables alone. A proxy gets one only after its endpoints, and pods that come and
// go later must not starve a step.
func (l *lostProxy) against(asked []*entry) ProxyState {
	state := l.state
	state.Keeps = l.tables != nil && !slices.ContainsFunc(asked, l.lacksTable)
	return state
}

func (l *lostProxy) lacksTable(e *entry) bool {
	if e.slot.Type != Table || e.gone {
		return false
	}
	if e.slot.id >= uint(len(l.tables)) {
		return true
	}
	// A lost proxy does not keep its slots from being reused.
	held := l.tables[e.slot.id]
	return held == nil || held.slot != e.slot || held.foreign || held.seq < e.seq
}

// inGrace forgets the lost proxies whose grace is over, and returns the others.
func (g *gateway) inGrace(now time.Time) (waitedFor []*lostProxy) {
	for id, lost := range g.lost {
		if lost.state.Until.After(now) {
			waitedFor = append(waitedFor, lost)
		} else if !lost.letGo {
			delete(g.lost, id)
		}
	}
	return waitedFor
}

// knocked renews the grace of a proxy that was let go and has found no other replica.
func (s *Server) knocked(n node) {
	g := s.known(n.gateway)
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if lost := g.lost[n.id]; lost != nil {
		lost.letGo = true
		lost.state.Until = time.Now().Add(s.options.Grace)
	}
}

// renewGrace gives the proxies that were let go the time to come back.
func (s *Server) renewGrace() {
	now := time.Now()
	for _, g := range s.all() {
		g.mu.Lock()
		for id, lost := range g.lost {
			if lost.letGo {
				lost.letGo = false
				lost.state.Since = now
				lost.state.Until = now.Add(s.options.Grace)
				s.tidyLater(node{g.name, id})
			}
		}
		g.mu.Unlock()
	}
}

// tidyLater forgets a lost proxy once its grace is over, and its gateway too if only proxies ever named it.
func (s *Server) tidyLater(n node) {
	time.AfterFunc(s.options.Grace, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		g := s.gateways[n.gateway]
		if g == nil {
			return
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		if lost := g.lost[n.id]; lost != nil && !lost.letGo && !lost.state.Until.After(time.Now()) {
			delete(g.lost, n.id)
		}
		if g.mode == Unknown && len(g.proxies) == 0 && len(g.lost) == 0 {
			delete(s.gateways, n.gateway)
		}
	})
}
