package xds

import (
	"slices"

	"github.com/bits-and-blooms/bitset"
)

// subscription is what one proxy asks for and has of one type. Its sets, maps and slices are indexed
// by slot id. doc.go has the table of the states that they stand for.
type subscription struct {
	// requested and responded say that the stream has carried a request, and a response, of this type.
	requested, responded bool
	// setUnknown marks a wildcard type of a state-of-the-world proxy that has reconnected. We cannot tell what
	// it holds, and it deletes what a response omits, so each response must be complete. An ACK ends this.
	setUnknown bool
	// lastSet is the version of the last complete set. While setUnknown holds, the proxy has not accepted it.
	lastSet uint64
	// namesHash is that of the last state-of-the-world request, each of which repeats all the names.
	namesHash uint64

	subscribed bitset.BitSet
	dirty      bitset.BitSet
	forced     bitset.BitSet
	accepted   []*entry
	uncertain  map[uint][]*entry
	rejected   map[uint]rejection

	// batch and nonce are those of the unanswered response. The nonce is empty if there is none.
	batch []*entry
	nonce string
	// inFlight has the slots of batch. One leaves early if Envoy drops what it had there, as on
	// unsubscribing, because the ACK then no longer shows that it holds the entry.
	inFlight bitset.BitSet
	// batchLimit bounds a batch while we search a rejected one for the entry at fault. 0 is no bound.
	batchLimit int
}

// rejection is an entry that a proxy refused, with Envoy's reason.
type rejection struct {
	entry  *entry
	reason string
	resend resend
}

// acceptedAt returns nil if the proxy holds nothing in this slot.
func (sub *subscription) acceptedAt(id uint) *entry {
	if id < uint(len(sub.accepted)) {
		return sub.accepted[id]
	}
	return nil
}

func (sub *subscription) setAccepted(id uint, e *entry) {
	if missing := int(id) + 1 - len(sub.accepted); missing > 0 {
		sub.accepted = append(sub.accepted, make([]*entry, missing)...)
	}
	sub.accepted[id] = e
}

// mayHave reports whether some version is accepted or uncertain.
func (sub *subscription) mayHave(id uint) bool {
	return sub.acceptedAt(id) != nil || sub.uncertain[id] != nil
}

// hasAnyVersion reports whether some version is accepted, other than an inherited one.
func (sub *subscription) hasAnyVersion(s *slot) bool {
	accepted := sub.acceptedAt(s.id)
	return accepted != nil && !accepted.inherited
}

// hasExactly reports whether the version of e is accepted, and no other is uncertain.
func (sub *subscription) hasExactly(e *entry) bool {
	accepted := sub.acceptedAt(e.slot.id)
	if accepted == nil || e.absent {
		return false
	}
	return accepted.sameVersion(e) && sub.uncertain[e.slot.id] == nil
}

// rejectionOf finds the proxy's rejection of the slot's current version.
func (sub *subscription) rejectionOf(s *slot) (rejection, bool) {
	r, found := sub.rejected[s.id]
	return r, found && r.entry.sameVersion(s.current)
}

func (sub *subscription) markForced(id uint) {
	sub.forced.Set(id)
	sub.dirty.Set(id)
}

// clearDirty ends both dirty and forced.
func (sub *subscription) clearDirty(id uint) {
	sub.dirty.Clear(id)
	sub.forced.Clear(id)
}

func (sub *subscription) markUncertain(e *entry) {
	if sub.uncertain == nil {
		sub.uncertain = map[uint][]*entry{}
	}
	others := slices.DeleteFunc(sub.uncertain[e.slot.id], e.sameVersion)
	sub.uncertain[e.slot.id] = append(others, e)
}

func (sub *subscription) markRejected(e *entry, reason string) {
	if sub.rejected == nil {
		sub.rejected = map[uint]rejection{}
	}
	sub.rejected[e.slot.id] = rejection{e, reason, sub.rejected[e.slot.id].resend.next()}
}
