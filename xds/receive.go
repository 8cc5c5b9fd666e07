package xds

import (
	"fmt"
	"time"

	"go.uber.org/zap"
)

// receive records a request, which may answer a response, change the subscription, or both.
// It then wakes any Wait on this proxy. An error ends the stream.
func (p *proxy) receive(req *request, now time.Time) error {
	sub := &p.subs[req.typ]
	p.unresponsive = false
	defer p.notifyProgress()

	isAnswer := sub.nonce != "" && string(req.nonce) == sub.nonce
	if isAnswer {
		if !p.everAnswered {
			p.everAnswered = true
			p.resuming = false
			p.verifyResumedScopes()
		}
		p.recordAnswer(req, now)
		p.forgetFinishedMoves()
	}
	if !req.typ.wildcard() {
		if p.delta {
			p.subscribeDelta(req, now)
		} else {
			p.subscribeSotW(req, now)
		}
		if req.nameCount > 0 && sub.subscribed.Count() > maxNames {
			return fmt.Errorf("more than %d names in the %s subscription, which is the limit", maxNames, req.typ)
		}
	}
	if !sub.requested {
		sub.requested = true
		p.resume(req)
	}
	if g := p.gateway; g.mode == Withheld && req.typ == Endpoints && !isAnswer {
		g.apply(Change{Mode: g.mode}) // The proxy may have asked for a name that needs an alias.
	}
	p.gateway.freeUnusedSlots()
	return nil
}

// recordAnswer applies an ACK or a NACK to the batch in flight.
func (p *proxy) recordAnswer(req *request, now time.Time) {
	sub := &p.subs[req.typ]
	batch := sub.batch
	sub.batch = nil
	sub.nonce = ""
	// A NACK does not say which entry is at fault. We find out by halving the batch, where that is possible.
	indivisible := len(batch) == 1 || sub.setUnknown
	isRepeat := len(batch) > 0 && sub.hasRejected(batch[0], req.reason)

	for _, e := range batch {
		inFlight := sub.inFlight.Test(e.slot.id)
		switch {
		case !inFlight && sub.subscribed.Test(e.slot.id):
			// The proxy dropped this name and subscribed again. The response may have come before or after that.
			sub.markUncertain(e)
		case !inFlight:
			// The proxy has unsubscribed, but may have used e until then.
			p.linger(e, now)
		case req.nack:
			sub.recordNACK(e, req.reason, indivisible)
		case e.isRemoval():
			p.replaceAccepted(e.slot, nil, now)
		default:
			p.replaceAccepted(e.slot, e, now)
		}
	}

	switch {
	case !req.nack:
		sub.setUnknown = false
		sub.batchLimit *= 2
		if sub.batchLimit > maxNames {
			sub.batchLimit = 0
		}
	case indivisible && isRepeat:
		// The log has it already.
	case indivisible && len(batch) > 0:
		p.options.Log.Warn("a proxy rejected its config", zap.String("proxy", p.id), zap.String("gateway", p.gateway.name),
			zap.Stringer("resource", batch[0].slot.Key), zap.String("reason", req.reason))
	default:
		sub.batchLimit = len(batch) / 2
	}
}

// recordNACK makes one entry of a rejected batch dirty again, and uncertain or rejected.
func (sub *subscription) recordNACK(e *entry, reason string, indivisible bool) {
	sub.inFlight.Clear(e.slot.id)
	sub.dirty.Set(e.slot.id)
	switch {
	case sub.setUnknown:
		// The fault may be in any entry that is new to the proxy.
		if !sub.hasExactly(e) {
			sub.markRejected(e, reason)
		}
	case !indivisible:
		// Envoy may have applied a part of the batch.
		sub.markUncertain(e)
	default:
		sub.markRejected(e, reason)
		if !e.hasContent() {
			// send counted this removal or emptying as done, which has proved wrong.
			sub.markUncertain(e)
		}
		if e.reword != nil {
			// Envoy keeps the paths of a secret that it rejects, so the accepted version no longer counts.
			sub.markUncertain(e)
		}
	}
}

// subscribeDelta reads a request that lists only the changes to the subscription.
func (p *proxy) subscribeDelta(req *request, now time.Time) {
	g := p.gateway
	for name := range req.unsubscribed() {
		if s := g.index[req.typ].byName[string(name)]; s != nil {
			p.unsubscribe(s, now)
		}
	}
	for name := range req.subscribed() {
		p.subscribe(g.findOrAddName(req.typ, name), now)
	}
}

// subscribeSotW reads a request that lists the whole subscription.
func (p *proxy) subscribeSotW(req *request, now time.Time) {
	g := p.gateway
	sub := &p.subs[req.typ]
	if req.namesHash == sub.namesHash {
		return
	}
	sub.namesHash = req.namesHash
	unlisted := sub.subscribed.Clone()
	for name := range req.subscribed() {
		s := g.findOrAddName(req.typ, name)
		if !sub.subscribed.Test(s.id) {
			p.subscribe(s, now)
		}
		unlisted.Clear(s.id)
	}
	for id := range unlisted.EachSet() {
		p.unsubscribe(g.index[req.typ].slots[id], now)
	}
}

func (p *proxy) subscribe(s *slot, now time.Time) {
	sub := &p.subs[s.Type]
	sub.subscribed.Set(s.id)
	// Envoy holds nothing under a name that it subscribes to anew, whatever it was sent before.
	sub.markForced(s.id)
	p.replaceAccepted(s, nil, now)
}

func (p *proxy) unsubscribe(s *slot, now time.Time) {
	sub := &p.subs[s.Type]
	sub.subscribed.Clear(s.id)
	sub.forced.Clear(s.id)
	p.replaceAccepted(s, nil, now)
}
