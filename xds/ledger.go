package xds

import (
	"cmp"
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
	Connected bool `json:"connected"`
	// Since is when Connected last changed.
	Since time.Time `json:"since"`
	// Opened is when its stream began, and Heard when that last carried a byte from the proxy.
	Opened time.Time `json:"opened,omitzero"`
	Heard  time.Time `json:"heard,omitzero"`
	// Until is when a lost proxy leaves the ledger.
	Until time.Time `json:"until,omitzero"`
	// CertificateExpiry is when the certificate that it connected with, or that one's CA, expires. It is zero without TLS.
	CertificateExpiry time.Time `json:"-"`
	// Keeps says that a lost proxy has the tables that were asked about.
	Keeps bool `json:"keeps,omitempty"`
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

// maxListed bounds Pending and Rejected.
const maxListed = 5

func (s *ProxyState) addPending(key Key) {
	s.Behind++
	if s.Behind <= maxListed {
		s.Pending = append(s.Pending, key.String())
	}
}

func (s *ProxyState) addRejection(r rejection) {
	if len(s.Rejected) < maxListed {
		s.Rejected = append(s.Rejected, Rejection{Resource: r.entry.slot.String(), Reason: r.reason})
	}
}

// Proxies describes every proxy, against all the resources of its gateway.
func (s *Server) Proxies() []ProxyState {
	var states []ProxyState
	for _, cohort := range s.Survey(nil) {
		states = append(states, cohort.Proxies...)
	}
	return sortStates(states)
}

func sortStates(states []ProxyState) []ProxyState {
	slices.SortFunc(states, func(a, b ProxyState) int {
		return cmp.Or(cmp.Compare(a.Gateway, b.Gateway), cmp.Compare(a.ID, b.ID), a.Since.Compare(b.Since))
	})
	return states
}

// lacks reports whether the proxy has yet to acknowledge e or a later version. It lacks a table, too,
// while one of that table's hosts is moving.
func (p *proxy) lacks(e *entry) bool {
	// Nothing depends on a removal or an emptying, and rule 2 may hold those back for long.
	if !e.hasContent() || !e.slot.current.hasContent() {
		return false
	}
	accepted := p.subs[e.slot.Type].acceptedAt(e.slot.id)
	if accepted == nil || accepted.inherited || accepted.seq < e.seq {
		return true
	}
	return p.movingTo(e.slot)
}

// awaits reports whether the proxy lacks e, and its gateway would send it.
func (p *proxy) awaits(e *entry) bool {
	if p.gateway.mode == Withheld {
		sendable := e.slot.Type == Endpoints && p.subs[Endpoints].subscribed.Test(e.slot.id)
		if !sendable {
			return false
		}
	}
	return p.lacks(e)
}

func (p *proxy) awaitsAny(asked []*entry) bool { return slices.ContainsFunc(asked, p.awaits) }

// describe says which of the entries the proxy awaits, and which rejections stand in their way.
func (p *proxy) describe(asked []*entry) ProxyState {
	state := p.describeStream()
	for _, e := range asked {
		p.addRejectedSecrets(e, &state)
		if !p.awaits(e) {
			continue
		}
		state.addPending(e.slot.Key)
		if r, ok := p.subs[e.slot.Type].rejectionOf(e.slot); ok {
			state.addRejection(r)
		}
		for _, need := range e.needs {
			if r, ok := p.subs[need.Type].rejectionOf(need); ok && need.Type == Cluster {
				state.addRejection(r)
			}
		}
	}
	// A table serves no request without a listener, so a rejected listener always counts.
	p.addRejections(Listener, &state)
	// Envoy subscribes to a table only through a scope, so a rejected scope may be why it is behind.
	if state.Behind > 0 {
		p.addRejections(Scope, &state)
	}
	return state
}

// describeAll is describe for all the resources that the proxy subscribes to.
func (p *proxy) describeAll() ProxyState {
	state := p.describeStream()
	for t := range numTypes {
		sub := &p.subs[t]
		p.addRejections(t, &state)
		if sub.dirty.None() && sub.batch == nil {
			continue
		}
		for id := range sub.dirty.Union(&sub.inFlight).EachSet() {
			s := p.gateway.index[t].slots[id]
			subscribed := t.wildcard() || sub.subscribed.Test(id)
			if s != nil && subscribed && p.lacks(s.current) {
				state.addPending(s.Key)
			}
		}
	}
	return state
}

// describeStream fills in the fields that depend on no resource.
func (p *proxy) describeStream() ProxyState {
	state := ProxyState{
		ID:        p.id,
		Gateway:   p.gateway.name,
		Address:   p.address,
		Protocol:  "sotw",
		Connected: true,
		Since:     p.opened,
		Opened:    p.opened,
	}
	if p.conn != nil {
		state.Heard = time.Unix(0, p.conn.lastRead.Load())
		state.CertificateExpiry = p.conn.certificateExpiry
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

// addRejections adds those of one type whose version is still current.
func (p *proxy) addRejections(t Type, state *ProxyState) {
	rejected := p.subs[t].rejected
	if len(rejected) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(rejected)) {
		r := rejected[id]
		if r.entry.sameVersion(r.entry.slot.current) {
			state.addRejection(r)
		}
	}
}
