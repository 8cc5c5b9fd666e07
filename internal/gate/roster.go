package gate

import (
	"errors"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// reconnectTime is well above the longest pause between an Envoy's attempts to connect.
const reconnectTime = 5 * time.Second

// Roster remembers which proxies each replica has. When a replica goes, its proxies still serve: they
// hold steps until they turn up elsewhere, or the grace ends. Only one goroutine may use it at a time.
type Roster struct {
	grace     time.Duration
	members   map[string]*member  // by replica id
	addresses map[string]*address // those of the last poll, and any seen since
	// knowsAllProxies is set once every replica has answered one poll, and each had been serving for long enough
	// that no proxy was still looking for one.
	knowsAllProxies bool
}

// member is a replica that has answered.
type member struct {
	address string
	proxies map[proxyKey]bool
	// silentSince is zero while it answers.
	silentSince time.Time
}

// address is where a replica is expected, whether or not one has answered there.
type address struct {
	// everAnswered is false for an address whose proxies are unknown, so that it may have any.
	everAnswered bool
	failingSince time.Time
	// orphans are the proxies that had not turned up elsewhere when their grace ended, nor since.
	orphans map[proxyKey]bool
}

// NewRoster returns one that knows no replica.
func NewRoster(grace time.Duration) *Roster {
	return &Roster{grace: grace, members: map[string]*member{}, addresses: map[string]*address{}}
}

// NotePoll learns from a poll. A poll asks every address for all of its streams, so what it lacks is forgotten.
func (ro *Roster) NotePoll(replicas []Replica, now time.Time) {
	allWarm := len(replicas) > 0
	allCutOff := len(replicas) > 0
	for _, r := range replicas {
		answered := r.Err == nil
		if m := ro.members[r.ID]; m != nil && answered {
			clear(m.proxies)
		}
		allWarm = allWarm && answered && ro.warmupLeft(r) <= 0
		allCutOff = allCutOff && answered && !r.InSync
	}
	switch {
	case allCutOff:
		// Replicas that are cut off from the API server let their proxies go, and forget them after the grace.
		ro.knowsAllProxies = false
	case allWarm:
		ro.knowsAllProxies = true
	}
	ro.Note(replicas, now)
	maps.DeleteFunc(ro.addresses, func(name string, _ *address) bool {
		return !slices.ContainsFunc(replicas, func(r Replica) bool { return r.Address == name })
	})
}

// warmupLeft is how much longer proxies may be on their way to a replica that has just started.
func (ro *Roster) warmupLeft(r Replica) time.Duration {
	return min(ro.grace, reconnectTime) - r.Serving
}

// Note learns from any round of answers, even one that lists only some of each replica's streams.
func (ro *Roster) Note(replicas []Replica, now time.Time) {
	answered := map[string]bool{}
	connected := map[proxyKey]bool{}
	anyInSync := false
	for _, r := range replicas {
		ro.noteAddress(r, now)
		if r.Err != nil {
			continue
		}
		ro.noteMember(r, connected)
		answered[r.ID] = true
		anyInSync = anyInSync || r.InSync
	}

	hasTurnedUp := func(key proxyKey, _ bool) bool { return connected[key] }
	for id, m := range ro.members {
		if answered[id] {
			continue
		}
		maps.DeleteFunc(m.proxies, hasTurnedUp)
		// The grace runs only while there is a replica to move to.
		if m.silentSince.IsZero() || !anyInSync {
			m.silentSince = now
		}
		if len(m.proxies) == 0 || now.Sub(m.silentSince) >= ro.grace {
			ro.forgetMember(id, m)
		}
	}
	for _, a := range ro.addresses {
		maps.DeleteFunc(a.orphans, hasTurnedUp)
	}
}

func (ro *Roster) noteAddress(r Replica, now time.Time) {
	a := ro.addresses[r.Address]
	if a == nil {
		a = &address{}
		ro.addresses[r.Address] = a
	}
	if r.Err == nil {
		*a = address{everAnswered: true}
	} else if a.failingSince.IsZero() {
		a.failingSince = now
	}
}

// noteMember records a replica's answer, and adds the proxies that are connected to it to connected.
func (ro *Roster) noteMember(r Replica, connected map[proxyKey]bool) {
	m := ro.members[r.ID]
	if m == nil {
		m = &member{proxies: map[proxyKey]bool{}}
		ro.members[r.ID] = m
	}
	m.address = r.Address
	m.silentSince = time.Time{}
	for _, s := range r.Streams {
		key := keyOf(s.ProxyState)
		m.proxies[key] = true
		connected[key] = connected[key] || s.Connected
	}
}

// forgetMember leaves a silent replica's proxies with its address, if that still fails.
func (ro *Roster) forgetMember(id string, m *member) {
	delete(ro.members, id)
	if a := ro.addresses[m.address]; a != nil && !a.failingSince.IsZero() {
		a.orphans = m.proxies
	}
}

// Doubts are the reasons to think that these answers miss a proxy of the Rollout. Note the answers first.
// overdue are the doubts that no longer hold a step, as the grace has run out.
func (ro *Roster) Doubts(replicas []Replica, state *traffic.State, now time.Time) (doubts, overdue []Reason) {
	for _, r := range replicas {
		a := ro.addresses[r.Address]
		switch {
		case r.Err == nil:
			if !ro.knowsAllProxies && r.InSync && ro.warmupLeft(r) > 0 {
				doubts = append(doubts, replicaStarting(r.Address, now, ro.warmupLeft(r)))
			}
		case now.Sub(a.failingSince) >= ro.grace:
			// A refusal usually means that the replica has ended. With proxies still missing, it may be a firewall's.
			hasEnded := errors.Is(r.Err, syscall.ECONNREFUSED) && len(a.orphans) == 0
			if !hasEnded {
				overdue = append(overdue, replicaUnknown(r, a.failingSince, ro.grace))
			}
		case !a.everAnswered:
			doubts = append(doubts, replicaUnknown(r, a.failingSince, ro.grace))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(ro.members)) {
		m := ro.members[id]
		if m.silentSince.IsZero() {
			continue
		}
		proxies := slices.SortedFunc(maps.Keys(m.proxies), proxyKey.compare)
		proxies = slices.DeleteFunc(proxies, func(key proxyKey) bool { return !ServedOn(state, key.gateway) })
		if len(proxies) > 0 {
			doubts = append(doubts, replicaGone(m.address, proxies, m.silentSince, ro.grace))
		}
	}
	return doubts, overdue
}
