package xds

import (
	"slices"
	"time"
)

// lostProxy is a proxy whose stream has ended. It goes on serving what it has, so it stays in the
// ledger for the grace time.
type lostProxy struct {
	state ProxyState
	// routes are the tables and forwarders that it had accepted, by type and slot id. They are nil if it had none, or
	// had rejected a listener.
	routes      map[Type][]*entry
	fingerprint fingerprint
	// letGo says that the server was not ready, and so could not have taken the proxy back.
	// Its grace starts again when the server is ready.
	letGo bool
}

// detach removes a proxy and returns it as a lost one. It returns nil if the same Envoy has opened a newer stream.
func (g *gateway) detach(p *proxy, now time.Time) *lostProxy {
	delete(g.proxies, p)
	p.notifyProgress()
	g.streams[p.id]--
	if g.streams[p.id] == 0 {
		delete(g.streams, p.id)
	} else if g.hasNewerStream(p) {
		return nil
	}
	if other := g.lost[p.id]; other != nil && other.state.Opened.After(p.opened) {
		return nil
	}
	lost := newLostProxy(p, now)
	g.lost[p.id] = lost
	return lost
}

func (g *gateway) hasNewerStream(p *proxy) bool {
	for other := range g.proxies {
		if other.id == p.id && other.opened.After(p.opened) {
			return true
		}
	}
	return false
}

func newLostProxy(p *proxy, now time.Time) *lostProxy {
	lost := &lostProxy{state: p.describeStream(), fingerprint: emptyFingerprint}
	lost.state.Connected = false
	lost.state.Since = now
	lost.state.Until = now.Add(p.options.Grace)
	// A table serves no request without a listener. Asked about nothing, describe lists only rejected listeners.
	if len(p.describe(nil).Rejected) > 0 {
		return lost
	}
	for _, t := range routingTypes {
		accepted := p.subs[t].accepted
		if len(accepted) == 0 {
			continue
		}
		if lost.routes == nil {
			lost.routes = map[Type][]*entry{}
		}
		lost.routes[t] = accepted
		// The type tells this proxy from one with nil routes, even if no entry adds to the hash.
		lost.fingerprint = lost.fingerprint.with(uint64(t)).withAccepted(accepted)
	}
	return lost
}

func (l *lostProxy) describe(asked []*entry) ProxyState {
	state := l.state
	state.Keeps = l.keeps(asked)
	return state
}

// keeps looks at routes alone. A proxy gets those only after its endpoints, and pods that come and
// go later must not starve a step.
func (l *lostProxy) keeps(asked []*entry) bool {
	return l.routes != nil && !slices.ContainsFunc(asked, l.lacksRoute)
}

func (l *lostProxy) lacksRoute(e *entry) bool {
	if !e.slot.Type.routes() || e.absent {
		return false
	}
	ofType := l.routes[e.slot.Type]
	if e.slot.id >= uint(len(ofType)) {
		return true
	}
	accepted := ofType[e.slot.id]
	// The id may have been reused for another table since the proxy was detached.
	if accepted == nil || accepted.slot != e.slot {
		return true
	}
	return accepted.inherited || accepted.seq < e.seq
}

// lostInGrace forgets the lost proxies whose grace is over for good, and returns those whose grace still runs.
func (g *gateway) lostInGrace(now time.Time) (inGrace []*lostProxy) {
	for id, lost := range g.lost {
		if lost.state.Until.After(now) {
			inGrace = append(inGrace, lost)
		} else if !lost.letGo {
			delete(g.lost, id)
		}
	}
	return inGrace
}

// extendGrace is for a lost proxy that tries to come back while the server is not ready.
// It is alive, and has found no other replica.
func (s *Server) extendGrace(n node) {
	g := s.findGateway(n.gateway)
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

// restartGrace gives the proxies that were let go the time to come back, now that the server is ready.
func (s *Server) restartGrace() {
	now := time.Now()
	for _, g := range s.allGateways() {
		g.mu.Lock()
		for id, lost := range g.lost {
			if lost.letGo {
				lost.letGo = false
				lost.state.Since = now
				lost.state.Until = now.Add(s.options.Grace)
				s.forgetAfterGrace(node{gateway: g.name, id: id})
			}
		}
		g.mu.Unlock()
	}
}

func (s *Server) forgetAfterGrace(n node) {
	time.AfterFunc(s.options.Grace, func() { s.forgetIfExpired(n) })
}

// forgetIfExpired forgets a lost proxy whose grace is over. An Unknown gateway goes with its last proxy.
func (s *Server) forgetIfExpired(n node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.gateways[n.gateway]
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	lost := g.lost[n.id]
	if lost != nil && !lost.letGo && !lost.state.Until.After(time.Now()) {
		delete(g.lost, n.id)
	}
	if g.mode == Unknown && len(g.proxies) == 0 && len(g.lost) == 0 {
		delete(s.gateways, n.gateway)
	}
}
