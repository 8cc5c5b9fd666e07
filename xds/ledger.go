package xds

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// ProxyState is what the ledger says of one proxy.
type ProxyState struct {
	ID      string `json:"id"`
	Gateway string `json:"gateway"`
	Address string `json:"address,omitempty"`
	// Protocol is delta or sotw.
	Protocol string `json:"protocol"`
	// Connected is false for a proxy that has lost its stream, and so may be serving anything.
	// Since is when that last changed.
	Connected bool      `json:"connected"`
	Since     time.Time `json:"since"`
	// Opened is when its stream began, and Heard when that last carried a byte from the proxy.
	Opened time.Time `json:"opened,omitzero"`
	Heard  time.Time `json:"heard,omitzero"`
	// Until is when a lost proxy leaves the ledger. Keeps says that it has the tables that were asked about.
	Until time.Time `json:"until,omitzero"`
	Keeps bool      `json:"keeps,omitempty"`
	// Unserved says why the proxy gets no config.
	Unserved string `json:"unserved,omitempty"`
	// Behind counts the resources that it has yet to acknowledge, and Pending names the first few.
	Behind   int         `json:"behind"`
	Pending  []string    `json:"pending,omitempty"`
	Rejected []Rejection `json:"rejected,omitempty"`
}

// Rejection is a resource that a proxy refused, with Envoy's reason.
type Rejection struct {
	Resource string `json:"resource"`
	Reason   string `json:"reason"`
}

// UpToDate reports whether the proxy is known to have all that was asked about.
func (s ProxyState) UpToDate() bool {
	return s.Connected && s.Unserved == "" && s.Behind == 0 && len(s.Rejected) == 0
}

const maxListed = 5

func (s *ProxyState) lacks(key Key) {
	if s.Behind++; s.Behind <= maxListed {
		s.Pending = append(s.Pending, key.String())
	}
}

func (s *ProxyState) rejects(r rejection) {
	if len(s.Rejected) < maxListed {
		s.Rejected = append(s.Rejected, Rejection{r.entry.slot.String(), r.reason})
	}
}

// Proxies describes every proxy, against all the resources of its gateway.
func (s *Server) Proxies() []ProxyState {
	var states []ProxyState
	for _, cohort := range s.Survey(nil) {
		states = append(states, cohort.Proxies...)
	}
	return sorted(states)
}

// Wait blocks until each proxy of the gateway has acknowledged these resources, as they are now or
// in a later version, or until ctx ends. It then describes the proxies against them.
// It does not wait for a proxy that is disconnected, rejects one of them, or has let an earlier Wait run out.
func (s *Server) Wait(ctx context.Context, gateway string, keys []Key) []ProxyState {
	g := s.lock(gateway)
	asked := g.current(keys)
	g.wait(ctx, asked, (*proxy).mayAnswer)
	states := make([]ProxyState, 0, len(g.proxies)+len(g.lost))
	for p := range g.proxies {
		states = append(states, p.against(asked))
	}
	for _, lost := range g.inGrace(time.Now()) {
		states = append(states, lost.against(asked))
	}
	g.mu.Unlock()
	return sorted(states)
}

// Follow is for timing a push. Unlike Wait, it waits for silent and rejecting proxies too. It reports
// whether the time means anything: the gateway is served, has a proxy, and lost none that was waited for.
func (s *Server) Follow(ctx context.Context, gateway string, keys []Key) bool {
	g := s.lock(gateway)
	defer g.mu.Unlock()
	if g.mode != Served {
		return false
	}
	left := g.wait(ctx, g.current(keys), (*proxy).lacksAny)
	return !left && len(g.proxies) > 0
}

func (g *gateway) current(keys []Key) (entries []*entry) {
	for _, key := range keys {
		if s := g.find(key); s != nil {
			entries = append(entries, s.current)
		}
	}
	return entries
}

// wait is called with the mutex held. It follows one proxy at a time, so that n ACKs cost n checks and not n².
// It reports whether one that it waited for has left instead.
func (g *gateway) wait(ctx context.Context, asked []*entry, awaited func(*proxy, []*entry) bool) (left bool) {
	for waited := true; waited && ctx.Err() == nil; {
		waited = false // A proxy that joined meanwhile may be missed, so go round again.
		for p := range g.proxies {
			for awaited(p, asked) {
				waited = true
				p.awaitProgress(ctx)
				if ctx.Err() != nil {
					g.markSilent(ctx, asked)
					return left
				}
				if _, attached := g.proxies[p]; !attached {
					left = left || awaited(p, asked)
					break
				}
			}
		}
	}
	return left
}

// awaitProgress gives up the gateway's mutex meanwhile.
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

func (g *gateway) markSilent(ctx context.Context, asked []*entry) {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		for p := range g.proxies {
			p.silent = p.silent || p.mayAnswer(asked)
		}
	}
}

func (p *proxy) lacksAny(asked []*entry) bool { return slices.ContainsFunc(asked, p.awaits) }

// mayAnswer reports whether an acknowledgement is worth waiting for.
func (p *proxy) mayAnswer(asked []*entry) bool {
	return !p.silent && p.gateway.mode != Unknown && p.lacksAny(asked) && len(p.against(asked).Rejected) == 0
}

// awaits is lacks, but for what a withheld gateway does not send.
func (p *proxy) awaits(e *entry) bool {
	if p.gateway.mode == Withheld && (e.slot.Type != Endpoints || !p.subs[Endpoints].wanted.Test(e.slot.id)) {
		return false
	}
	return p.lacks(e)
}

func sorted(states []ProxyState) []ProxyState {
	slices.SortFunc(states, func(a, b ProxyState) int {
		return cmp.Or(cmp.Compare(a.Gateway, b.Gateway), cmp.Compare(a.ID, b.ID), a.Since.Compare(b.Since))
	})
	return states
}

func (p *proxy) identity() ProxyState {
	state := ProxyState{ID: p.id, Gateway: p.gateway.name, Address: p.address, Protocol: "sotw", Connected: true, Since: p.since, Opened: p.since}
	if p.link != nil {
		state.Heard = time.Unix(0, p.link.heard.Load())
	}
	if p.delta {
		state.Protocol = "delta"
	}
	switch p.gateway.mode {
	case Unknown:
		state.Unserved = "there is no gateway of this name; check the bootstrap's --gateway"
	case Withheld:
		state.Unserved = "its gateway's routes are withheld; see the gateway's Problem"
	}
	return state
}

// lacks reports whether the proxy has yet to acknowledge e or a later version. Nothing depends on
// a removal or an emptying, which may be held back for long.
func (p *proxy) lacks(e *entry) bool {
	if now := e.slot.current; e.gone || e.empty || now.gone || now.empty {
		return false
	}
	held := p.subs[e.slot.Type].holds(e.slot.id)
	return held == nil || held.foreign || held.seq < e.seq || p.movingTo(e.slot)
}

// against describes the proxy with regard to some resources.
func (p *proxy) against(asked []*entry) ProxyState {
	state := p.identity()
	for _, e := range asked {
		if !p.awaits(e) {
			continue
		}
		state.lacks(e.slot.Key)
		if r, ok := p.subs[e.slot.Type].rejected[e.slot.id]; ok && r.entry.same(e.slot.current) {
			state.rejects(r)
		}
		for _, need := range e.needs {
			if r, ok := p.subs[need.Type].rejected[need.id]; ok && need.Type == Cluster && r.entry.same(need.current) {
				state.rejects(r)
			}
		}
	}
	// Without its listener no table counts, and a table is asked for only through a scope.
	p.rejections(Listener, &state)
	if state.Behind > 0 {
		p.rejections(Scope, &state)
	}
	return state
}

func (p *proxy) rejections(t Type, state *ProxyState) {
	rejected := p.subs[t].rejected
	if len(rejected) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(rejected)) {
		if r := rejected[id]; r.entry.same(r.entry.slot.current) {
			state.rejects(r)
		}
	}
}

// overall describes the proxy with regard to everything that it is due.
func (p *proxy) overall() ProxyState {
	state := p.identity()
	for t := range numTypes {
		sub := &p.subs[t]
		p.rejections(t, &state)
		if sub.dirty.None() && sub.flight == nil {
			continue
		}
		for id := range sub.dirty.Union(&sub.flying).EachSet() {
			s := p.gateway.catalogs[t].slots[id]
			if s != nil && (t.wildcard() || sub.wanted.Test(id)) && p.lacks(s.current) {
				state.lacks(s.Key)
			}
		}
	}
	return state
}
