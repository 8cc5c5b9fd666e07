package xds

import (
	"fmt"
	"slices"
	"time"

	"github.com/bits-and-blooms/bitset"
	"go.uber.org/zap"
)

// proxy is the state of one stream. Its gateway's mutex guards it.
type proxy struct {
	gateway     *gateway
	options     *Options
	id, address string
	link        *link
	delta       bool
	since       time.Time
	wake        chan struct{}

	subs  [numTypes]subscription
	nonce uint64
	// resuming holds until the proxy has told us all that it kept from an earlier stream. It sends
	// that before it reads anything, so its first answer ends this.
	resuming bool
	// served and heard say that it has been sent a response, and that it has answered one.
	served, heard bool
	// retired lists what the proxy no longer has but a request under way may still use, oldest first.
	retired []retiree
	// moves are the scopes that it may hold with another table, and heralds those that were last sent ahead of them.
	moves, heralds []*slot
	keptHerald     bool
	// silent says that a Wait ran out on this proxy, and that it has sent nothing since.
	silent bool
	// progress, when not nil, is closed at the next change of the ledger.
	progress chan struct{}
}

type retiree struct {
	*entry
	until time.Time
}

// subscription is what a proxy wants and has of one type. Everything is indexed by slot id.
type subscription struct {
	asked, answered bool
	// blind marks a state-of-the-world proxy that holds an unknown set: what we omit, it deletes.
	// refused is the last such set that it rejected.
	blind   bool
	refused uint64
	// names is a hash of the last state-of-the-world request's names.
	names uint64

	wanted bitset.BitSet
	// dirty may differ from what is held, and owed must be sent even if it does not.
	dirty, owed bitset.BitSet
	held        []*entry
	// doubtful entries may have been applied or not, as when Envoy rejects a batch half way through.
	doubtful map[uint][]*entry
	rejected map[uint]rejection

	// flight is the unanswered response. An entry leaves flying when its ACK would prove nothing.
	flight []*entry
	flying bitset.BitSet
	nonce  string
	// batch bounds a response while we search a rejected one for the culprit; 0 is no bound.
	batch int
}

type rejection struct {
	entry  *entry
	reason string
}

func (sub *subscription) holds(id uint) *entry {
	if id < uint(len(sub.held)) {
		return sub.held[id]
	}
	return nil
}

func (sub *subscription) hold(id uint, e *entry) {
	if missing := int(id) + 1 - len(sub.held); missing > 0 {
		sub.held = append(sub.held, make([]*entry, missing)...)
	}
	sub.held[id] = e
}

func (sub *subscription) mayHold(id uint) bool {
	return sub.holds(id) != nil || sub.doubtful[id] != nil
}

// matches reports whether the proxy is known to hold the content of e.
func (sub *subscription) matches(e *entry) bool {
	held := sub.holds(e.slot.id)
	return held != nil && !e.gone && held.same(e) && sub.doubtful[e.slot.id] == nil
}

func (sub *subscription) doubt(e *entry) {
	sub.doubtful = put(sub.doubtful, e.slot.id, append(slices.DeleteFunc(sub.doubtful[e.slot.id], e.same), e))
}

func (sub *subscription) owe(id uint) {
	sub.owed.Set(id)
	sub.dirty.Set(id)
}

// replace records that the proxy has e, or nothing, in place of whatever it had in s.
func (p *proxy) replace(s *slot, e *entry, now time.Time) {
	sub := &p.subs[s.Type]
	p.retire(sub.holds(s.id), now)
	for _, old := range sub.doubtful[s.id] {
		p.retire(old, now)
	}
	sub.hold(s.id, e)
	sub.flying.Clear(s.id)
	delete(sub.doubtful, s.id)
	delete(sub.rejected, s.id)
}

func (p *proxy) retire(e *entry, now time.Time) {
	if e != nil && e.protects() {
		p.expire(now)
		p.retired = append(p.retired, retiree{e, now.Add(p.options.linger)})
	}
}

func (p *proxy) expire(now time.Time) {
	n := 0
	for n < len(p.retired) && !p.retired[n].until.After(now) {
		n++
	}
	if p.retired = slices.Delete(p.retired, 0, n); len(p.retired) == 0 {
		p.retired = nil
	}
}

// receive takes in a request. An error ends the stream.
func (p *proxy) receive(req *request, now time.Time) error {
	sub := &p.subs[req.typ]
	p.silent = false
	defer p.progressed()
	if sub.nonce != "" && string(req.nonce) == sub.nonce {
		if !p.heard {
			p.heard, p.resuming = true, false
			p.resumeScopes()
		}
		p.settle(req, now)
		p.endMoves()
	}
	if !req.typ.wildcard() {
		p.subscribe(req, now)
		if req.count > 0 && sub.wanted.Count() > maxNames {
			return fmt.Errorf("more than %d names in the %s subscription, which is the limit", maxNames, req.typ)
		}
	}
	if !sub.asked {
		sub.asked = true
		p.resume(req)
	}
	p.gateway.sweep()
	return nil
}

// settle applies an ACK or a NACK to the response in flight.
func (p *proxy) settle(req *request, now time.Time) {
	sub := &p.subs[req.typ]
	flight := sub.flight
	sub.flight, sub.nonce = nil, ""
	// A blind proxy cannot be sent less than everything, so there is no search for the culprit.
	final := len(flight) == 1 || sub.blind
	for _, e := range flight {
		id := e.slot.id
		switch {
		case !sub.flying.Test(id) && sub.wanted.Test(id):
			sub.doubt(e) // It crossed an unsubscription and a new subscription.
		case !sub.flying.Test(id):
			p.retire(e, now)
		case !req.nack && e.removal():
			p.replace(e.slot, nil, now)
		case !req.nack:
			p.replace(e.slot, e, now)
		default:
			sub.flying.Clear(id)
			sub.dirty.Set(id)
			// An emptying or a removal counts as done once it is sent, which has proved wrong.
			if !sub.blind && (!final || e.empty || e.gone) {
				sub.doubt(e)
			}
			if final && (!sub.blind || !sub.matches(e)) {
				sub.rejected = put(sub.rejected, id, rejection{e, req.reason})
			}
		}
	}
	switch {
	case !req.nack:
		sub.blind = false
		if sub.batch *= 2; sub.batch > maxNames {
			sub.batch = 0
		}
	case final && len(flight) > 0:
		p.options.Log.Warn("a proxy rejected its config", zap.String("proxy", p.id), zap.String("gateway", p.gateway.name),
			zap.Stringer("resource", flight[0].slot.Key), zap.String("reason", req.reason))
	default:
		sub.batch = len(flight) / 2
	}
}

func (e *entry) same(other *entry) bool { return e.version == other.version }

func put[V any](m map[uint]V, id uint, v V) map[uint]V {
	if m == nil {
		m = map[uint]V{}
	}
	m[id] = v
	return m
}

func (p *proxy) subscribe(req *request, now time.Time) {
	g, sub := p.gateway, &p.subs[req.typ]
	drop := func(s *slot) {
		sub.wanted.Clear(s.id)
		sub.owed.Clear(s.id)
		p.replace(s, nil, now)
	}
	// Envoy has nothing under a name that it asks for anew, whatever it was sent before.
	add := func(s *slot) {
		sub.wanted.Set(s.id)
		sub.owe(s.id)
		p.replace(s, nil, now)
	}
	if p.delta {
		for name := range req.unsubscribed() {
			if s := g.catalogs[req.typ].byName[string(name)]; s != nil {
				drop(s)
			}
		}
		for name := range req.subscribed() {
			add(g.named(req.typ, name))
		}
		return
	}
	if req.names == sub.names {
		return
	}
	sub.names = req.names
	left := sub.wanted.Clone()
	for name := range req.subscribed() {
		s := g.named(req.typ, name)
		if !sub.wanted.Test(s.id) {
			add(s)
		}
		left.Clear(s.id)
	}
	for id := range left.EachSet() {
		drop(g.catalogs[req.typ].slots[id])
	}
}

func (p *proxy) progressed() {
	if p.progress != nil {
		close(p.progress)
		p.progress = nil
	}
}

// wakeIfDue spares the stream's sender a turn after an ACK that leaves nothing to do.
func (p *proxy) wakeIfDue() {
	for t := range numTypes {
		if p.due(t) {
			select {
			case p.wake <- struct{}{}:
			default:
			}
			return
		}
	}
}
