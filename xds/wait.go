package xds

import (
	"context"
	"errors"
	"time"
)

// Wait blocks until each proxy of the gateway has acknowledged these resources, as they are now or
// in a later version, or until ctx ends. It then describes the proxies against them.
// It does not wait for a proxy that is disconnected, rejects one of them, or has let an earlier Wait time out.
func (s *Server) Wait(ctx context.Context, gateway string, keys []Key) []ProxyState {
	g := s.lockGateway(gateway)
	asked := g.currentEntries(keys)
	g.waitWhile(ctx, asked, (*proxy).worthWaitingFor)
	states := make([]ProxyState, 0, len(g.proxies)+len(g.lost))
	for p := range g.proxies {
		states = append(states, p.describe(asked))
	}
	for _, lost := range g.lostInGrace(time.Now()) {
		states = append(states, lost.describe(asked))
	}
	g.mu.Unlock()
	return sortStates(states)
}

// Follow is for timing a push. Unlike Wait, it waits for unresponsive and rejecting proxies too. It reports
// whether the time means anything: the gateway is served, has a proxy, and lost none that was waited for.
func (s *Server) Follow(ctx context.Context, gateway string, keys []Key) bool {
	g := s.lockGateway(gateway)
	defer g.mu.Unlock()
	if g.mode != Served {
		return false
	}
	lostOne := g.waitWhile(ctx, g.currentEntries(keys), (*proxy).awaitsAny)
	return !lostOne && len(g.proxies) > 0
}

func (g *gateway) currentEntries(keys []Key) (entries []*entry) {
	for _, key := range keys {
		if s := g.find(key); s != nil {
			entries = append(entries, s.current)
		}
	}
	return entries
}

// worthWaitingFor reports whether the proxy owes an ACK for one of the entries, and can be expected to send it.
func (p *proxy) worthWaitingFor(asked []*entry) bool {
	if p.unresponsive || p.gateway.mode == Unknown {
		return false
	}
	return p.awaitsAny(asked) && len(p.describe(asked).Rejected) == 0
}

// waitWhile blocks until no proxy is pending, or ctx ends. It reports whether a proxy disconnected while pending.
// Call it with the mutex held. It follows one proxy at a time, so that n ACKs cost n checks and not n².
func (g *gateway) waitWhile(ctx context.Context, asked []*entry, pending func(*proxy, []*entry) bool) (lostOne bool) {
	// The range may miss a proxy that joins during a wait, so go round until a round has not waited.
	waited := true
	for waited && ctx.Err() == nil {
		waited = false
		for p := range g.proxies {
			for pending(p, asked) {
				waited = true
				p.awaitProgress(ctx)
				if ctx.Err() != nil {
					g.markUnresponsive(ctx, asked)
					return lostOne
				}
				if _, attached := g.proxies[p]; !attached {
					lostOne = lostOne || pending(p, asked)
					break
				}
			}
		}
	}
	return lostOne
}

// markUnresponsive spares the next Wait the proxies on which this one timed out.
func (g *gateway) markUnresponsive(ctx context.Context, asked []*entry) {
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return
	}
	for p := range g.proxies {
		if p.worthWaitingFor(asked) {
			p.unresponsive = true
		}
	}
}

// awaitProgress blocks until notifyProgress, or until ctx ends. It gives up the gateway's mutex meanwhile.
func (p *proxy) awaitProgress(ctx context.Context) {
	if p.progress == nil {
		p.progress = make(chan struct{})
	}
	progress := p.progress
	p.gateway.mu.Unlock()
	defer p.gateway.mu.Lock()
	select {
	case <-progress:
	case <-ctx.Done():
	}
}

func (p *proxy) notifyProgress() {
	if p.progress != nil {
		close(p.progress)
		p.progress = nil
	}
}
