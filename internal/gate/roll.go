package gate

import (
	"errors"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// reconnectTime is well above the longest pause between an Envoy's attempts to connect.
const reconnectTime = 5 * time.Second

// Roll remembers which proxies each replica has. When a replica goes, its proxies still serve: they
// hold steps until they turn up elsewhere, or the grace ends. Only one goroutine may use it at a time.
type Roll struct {
	grace     time.Duration
	members   map[string]*member  // by replica id
	addresses map[string]*address // as of the last roll call, and any since
	// informed says that the members' proxies are all there are: some roll call was answered in
	// full, by replicas old enough for every proxy to have found one.
	informed bool
}

// member is a replica that has answered.
type member struct {
	address     string
	proxies     map[proxyKey]bool
	silentSince time.Time
}

type address struct {
	// One that has never answered may have any proxies.
	answered     bool
	failingSince time.Time
	// orphans are the proxies that had not turned up elsewhere when their grace ended, nor since.
	orphans map[proxyKey]bool
}

// NewRoll knows no replica.
func NewRoll(grace time.Duration) *Roll {
	return &Roll{grace: grace, members: map[string]*member{}, addresses: map[string]*address{}}
}

// Call learns from answers that list all of each replica's streams.
func (roll *Roll) Call(replicas []Replica, now time.Time) {
	complete := len(replicas) > 0
	blind := complete
	for _, r := range replicas {
		if m := roll.members[r.ID]; m != nil && r.Err == nil {
			clear(m.proxies)
		}
		complete = complete && r.Err == nil && roll.youth(r) <= 0
		blind = blind && r.Err == nil && !r.InSync
	}
	// Replicas that are all cut off let their proxies go, and forget them after the grace.
	roll.informed = (roll.informed || complete) && !blind
	roll.Note(replicas, now)
	maps.DeleteFunc(roll.addresses, func(name string, _ *address) bool {
		return !slices.ContainsFunc(replicas, func(r Replica) bool { return r.Address == name })
	})
}

// youth is how much longer proxies may be on their way to a replica.
func (roll *Roll) youth(r Replica) time.Duration { return min(roll.grace, reconnectTime) - r.Serving }

// Note learns from any round of answers.
func (roll *Roll) Note(replicas []Replica, now time.Time) {
	answered := map[string]bool{}
	connected := map[proxyKey]bool{}
	anyInSync := false
	for _, r := range replicas {
		roll.noteAddress(r, now)
		if r.Err != nil {
			continue
		}
		m := roll.members[r.ID]
		if m == nil {
			m = &member{proxies: map[proxyKey]bool{}}
			roll.members[r.ID] = m
		}
		m.address, m.silentSince = r.Address, time.Time{}
		for _, s := range r.Streams {
			key := keyOf(s.ProxyState)
			m.proxies[key] = true
			connected[key] = connected[key] || s.Connected
		}
		answered[r.ID] = true
		anyInSync = anyInSync || r.InSync
	}
	for id, m := range roll.members {
		if answered[id] {
			continue
		}
		maps.DeleteFunc(m.proxies, func(key proxyKey, _ bool) bool { return connected[key] })
		// The grace runs only while there is a replica to move to.
		if m.silentSince.IsZero() || !anyInSync {
			m.silentSince = now
		}
		if len(m.proxies) == 0 || now.Sub(m.silentSince) >= roll.grace {
			delete(roll.members, id)
			if a := roll.addresses[m.address]; a != nil && !a.failingSince.IsZero() {
				a.orphans = m.proxies
			}
		}
	}
	for _, a := range roll.addresses {
		maps.DeleteFunc(a.orphans, func(key proxyKey, _ bool) bool { return connected[key] })
	}
}

func (roll *Roll) noteAddress(r Replica, now time.Time) {
	a := roll.addresses[r.Address]
	if a == nil {
		a = &address{}
		roll.addresses[r.Address] = a
	}
	if r.Err == nil {
		*a = address{answered: true}
	} else if a.failingSince.IsZero() {
		a.failingSince = now
	}
}

// Doubts are the reasons to think that these answers, already noted, miss a proxy of the Rollout.
// overdue are those that hold nothing any more, as the grace has run out.
func (roll *Roll) Doubts(replicas []Replica, state *rollout.State, now time.Time) (doubts, overdue []Reason) {
	for _, r := range replicas {
		a := roll.addresses[r.Address]
		switch {
		case r.Err == nil:
			if !roll.informed && r.InSync && roll.youth(r) > 0 {
				doubts = append(doubts, replicaStarting(r.Address, now, roll.youth(r)))
			}
		case now.Sub(a.failingSince) >= roll.grace:
			// A refusal comes from a replica that has ended, or from a firewall.
			if !errors.Is(r.Err, syscall.ECONNREFUSED) || len(a.orphans) > 0 {
				overdue = append(overdue, replicaUnknown(r, a.failingSince, roll.grace))
			}
		case !a.answered:
			doubts = append(doubts, replicaUnknown(r, a.failingSince, roll.grace))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(roll.members)) {
		m := roll.members[id]
		if m.silentSince.IsZero() {
			continue
		}
		proxies := slices.SortedFunc(maps.Keys(m.proxies), proxyKey.compare)
		proxies = slices.DeleteFunc(proxies, func(key proxyKey) bool { return !ServedOn(state, key.gateway) })
		if len(proxies) > 0 {
			doubts = append(doubts, replicaGone(m.address, proxies, m.silentSince, roll.grace))
		}
	}
	return doubts, overdue
}
