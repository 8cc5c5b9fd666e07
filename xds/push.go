package xds

import (
	"strconv"
	"time"
)

// wakeIfDue wakes the stream's writer, unless there is plainly nothing to send, as after most ACKs.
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

// due reports whether push should look at this type.
func (p *proxy) due(t Type) bool {
	sub := &p.subs[t]
	unanswered := sub.nonce != ""
	if !sub.requested || unanswered {
		return false
	}
	// Envoy waits for the first response of a wildcard type, even if there is nothing to put in it.
	awaitsFirst := t.wildcard() && !sub.responded
	return awaitsFirst || sub.dirty.Any()
}

// push returns the responses that the proxy can be sent now, at most one per type. Their answers come
// to receive. If something may be waiting only for time to pass, retryAt says when that is.
func (p *proxy) push(now time.Time) (responses []response, retryAt time.Time) {
	mode := p.gateway.mode
	if mode == Unknown && !p.everServed {
		return nil, time.Time{}
	}
	defer p.notifyProgress()
	if mode == Served {
		p.everServed = true
	}
	p.expireLingering(now)
	retryAt = p.scheduleResends(now)
	usage := clusterUsage{proxy: p}
	for t := range numTypes {
		withheld := mode == Withheld && t != Endpoints
		if withheld || !p.due(t) {
			continue
		}
		if batch, ok := p.nextBatch(t, &usage); ok {
			responses = append(responses, p.send(t, batch, now))
		}
	}
	if usage.delayed && len(p.lingering) > 0 {
		retryAt = earliest(retryAt, p.lingering[0].until)
	}
	return responses, retryAt
}

// nextBatch picks the entries of the next response, in the order of their slots, and reports
// whether to send one. What must wait stays dirty.
func (p *proxy) nextBatch(t Type, usage *clusterUsage) (batch []*entry, ok bool) {
	sub := &p.subs[t]
	if t == Cluster && p.clustersUnknown() {
		return nil, false
	}
	// Envoy takes such a response of a wildcard type for all that there is, so it cannot be sent in parts.
	firstOrUnknown := !sub.responded || sub.setUnknown
	complete := t.wildcard() && firstOrUnknown
	limit := sub.batchLimit
	if t == Secret {
		limit = 1 // If Envoy rejects a batch of secrets, every listener that waits for one of them stops waiting.
	}
	var preloads map[*slot]*slot
	if t == Scope {
		preloads = p.updatePreloads()
	}

	slots := p.gateway.index[t].slots
	for id := range sub.dirty.EachSet() {
		s := slots[id]
		if table := preloads[s]; table != nil {
			if p.lacksPreload(s) {
				batch = append(batch, p.gateway.newPreload(s, table))
			}
			continue
		}
		if s == nil || p.reconcile(s) {
			sub.clearDirty(id)
			delete(sub.rejected, id)
			continue
		}
		if p.delays(s, usage) {
			continue
		}
		if !p.hasNeeds(s.current) { // Rule 1.
			if complete {
				return nil, false
			}
			continue
		}
		batch = append(batch, s.current)
		if len(batch) == limit && !complete {
			return batch, true
		}
	}

	if sub.setUnknown {
		// Do not repeat a set that the proxy has just rejected.
		version := setVersion(p.completeSet(t, batch))
		repeated := sub.responded && version == sub.lastSet && !sub.hasResendDue()
		sub.lastSet = version
		return batch, !repeated
	}
	return batch, complete || len(batch) > 0
}

// reconcile reports whether a dirty slot turns out to need no response. If that is because the proxy
// has the same version already, the current entry becomes the accepted one, so that Wait counts it.
func (p *proxy) reconcile(s *slot) (nothingToSend bool) {
	sub := &p.subs[s.Type]
	switch {
	case !s.Type.wildcard() && !sub.subscribed.Test(s.id):
		return true
	case s.current.absent && s.Type == Endpoints:
		return !sub.forced.Test(s.id)
	case s.current.absent:
		// The end of a retirement makes the slot dirty again.
		return !sub.mayHave(s.id) || p.gateway.isRetired(s)
	case sub.forced.Test(s.id) || !sub.hasExactly(s.current):
		return false
	}
	if sub.acceptedAt(s.id).inherited {
		p.wakeIfDue() // A scope may have waited for this table, and its turn in this push is over.
	}
	sub.setAccepted(s.id, s.current)
	return true
}

// delays reports whether a slot's current entry must be left out of a response that goes ahead without it.
func (p *proxy) delays(s *slot, usage *clusterUsage) bool {
	sub := &p.subs[s.Type]
	e := s.current
	rejection, rejected := sub.rejectionOf(s)
	ignoresRemoval := s.Type.routes() || s.Type == Secret
	switch {
	case rejected && !sub.setUnknown && !rejection.resend.due:
		return true
	case e.absent && ignoresRemoval:
		return true // Envoy drops such a resource only when it unsubscribes.
	case p.takesAway(e) && usage.inUse(s):
		return true // Rule 2.
	case s.Type == Scope && p.movesTooSoon(e):
		return true // Rule 3.
	}
	return false
}

// send puts the batch in flight, and encodes its response.
func (p *proxy) send(t Type, batch []*entry, now time.Time) response {
	sub := &p.subs[t]
	contents := batch
	if !p.delta && t.wildcard() {
		contents = p.completeSet(t, batch)
	}
	for _, e := range batch {
		s := e.slot
		if t == Cluster {
			p.resendEndpoints(e, now)
		}
		// No later table may rely on what is being taken away, so this does not wait for the ACK.
		if e.isRemoval() {
			p.replaceAccepted(s, nil, now)
		} else if e.empty {
			p.replaceAccepted(s, e, now)
		}
		sub.clearDirty(s.id)
		sub.inFlight.Set(s.id)
	}
	if t == Listener && len(batch) > 0 {
		p.resendScopes()
	}
	p.lastNonce++
	if t == Secret {
		contents = reworded(contents, p.lastNonce)
	}
	sub.nonce = strconv.FormatUint(p.lastNonce, 36)
	sub.batch = batch
	sub.responded = true
	return encodeResponse(t, contents, sub.nonce, p.delta)
}

// resendEndpoints forces the endpoints of a cluster that is being sent. Envoy warms a changed cluster
// until it gets endpoints, but does not always ask for them again.
func (p *proxy) resendEndpoints(cluster *entry, now time.Time) {
	sub := &p.subs[Endpoints]
	s := p.gateway.find(Key{Endpoints, cluster.slot.Name})
	if s == nil || !sub.subscribed.Test(s.id) {
		return
	}
	// A removed cluster takes its endpoints with it, and a new one starts with none.
	if cluster.absent || p.subs[Cluster].acceptedAt(cluster.slot.id) == nil {
		p.replaceAccepted(s, nil, now)
	}
	if !cluster.absent {
		sub.markForced(s.id)
	}
}

// resendScopes forces every scope after a change of listeners. Envoy drops its SRDS state with its
// last listener, and does not ask for the scopes again when it gets a new one.
func (p *proxy) resendScopes() {
	sub := &p.subs[Scope]
	if !sub.requested {
		return
	}
	for id := range p.gateway.index[Scope].slots {
		sub.markForced(uint(id))
	}
}

// completeSet is what a state-of-the-world proxy should hold once it has applied the batch.
func (p *proxy) completeSet(t Type, batch []*entry) []*entry {
	sub := &p.subs[t]
	var set []*entry
	for id := range p.gateway.index[t].slots {
		e := sub.acceptedAt(uint(id))
		if len(batch) > 0 && batch[0].slot.id == uint(id) {
			e = batch[0]
			batch = batch[1:]
		}
		if e != nil && !e.absent {
			set = append(set, e)
		}
	}
	return set
}
