package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
)

// reconnectTime is well above the longest pause between an Envoy's attempts to connect.
const reconnectTime = 5 * time.Second

type replies = []admin.Reply[admin.Answer]

// replicas asks the control plane, and remembers which proxies each replica has. When a replica
// goes, its proxies still serve: they hold steps until they turn up elsewhere, or the grace ends.
type replicas struct {
	client      *admin.Client
	wait, grace time.Duration
	now         func() time.Time

	mu        sync.Mutex
	members   map[string]*member  // by replica id
	addresses map[string]*address // as of the last roll call, and any since
	// informed says that the members' proxies are all there are: some roll call was answered in
	// full, by replicas old enough for every proxy to have found one.
	informed bool
}

// member is a replica that has answered.
type member struct {
	address     string
	proxies     map[admin.ProxyKey]bool
	silentSince time.Time
}

type address struct {
	// unknownSince is set for an address that has never answered: it may have any proxies.
	unknownSince time.Time
	// hangs spares the next call a time-out. A roll call clears it.
	hangs bool
}

func newReplicas(client *admin.Client, wait, grace time.Duration) *replicas {
	return &replicas{client: client, wait: wait, grace: grace, now: time.Now, members: map[string]*member{}, addresses: map[string]*address{}}
}

// slack is the time that an answer may take beyond the wait that was asked for.
func (s *replicas) slack() time.Duration { return max(s.wait, time.Second) }

// callRoll keeps the memory fresh between steps, which may be hours apart.
func (s *replicas) callRoll(ctx context.Context) {
	// Nobody waits for a roll call, so a slow replica is not taken for one that hangs.
	ctx, cancel := context.WithTimeout(ctx, 2*s.slack())
	defer cancel()
	s.noteRoll(s.client.Roll(ctx))
}

func (s *replicas) noteRoll(all replies) {
	s.mu.Lock()
	defer s.mu.Unlock()
	complete := len(all) > 0
	for _, reply := range all {
		if m := s.members[reply.Replica]; m != nil && reply.Err == nil {
			clear(m.proxies)
		}
		complete = complete && reply.Err == nil && !s.young(reply.Value.Replica)
	}
	s.informed = s.informed || complete
	s.note(all)
	maps.DeleteFunc(s.addresses, func(name string, _ *address) bool {
		return !slices.ContainsFunc(all, func(reply admin.Reply[admin.Answer]) bool { return reply.Address == name })
	})
}

func (s *replicas) young(r admin.Replica) bool {
	return r.ServingSeconds < min(s.grace, reconnectTime).Seconds()
}

// note learns from one round of replies.
func (s *replicas) note(all replies) {
	now := s.now()
	answered := map[string]bool{}
	connected := map[admin.ProxyKey]bool{}
	anyReady := false
	for _, reply := range all {
		a := s.addresses[reply.Address]
		if a == nil {
			a = &address{unknownSince: now}
			s.addresses[reply.Address] = a
		}
		a.hangs = errors.Is(reply.Err, admin.ErrTimeout)
		if reply.Err != nil {
			continue
		}
		a.unknownSince = time.Time{}
		m := s.members[reply.Replica]
		if m == nil {
			m = &member{proxies: map[admin.ProxyKey]bool{}}
			s.members[reply.Replica] = m
		}
		m.address, m.silentSince = reply.Address, time.Time{}
		for _, p := range reply.Value.Proxies {
			if p.Unserved == "" {
				m.proxies[admin.KeyOf(p)] = true
				connected[admin.KeyOf(p)] = connected[admin.KeyOf(p)] || p.Connected
			}
		}
		answered[reply.Replica] = true
		anyReady = anyReady || reply.Value.Replica.Ready
	}
	for id, m := range s.members {
		if answered[id] {
			continue
		}
		maps.DeleteFunc(m.proxies, func(key admin.ProxyKey, _ bool) bool { return connected[key] })
		// The grace runs only while there is a replica to move to.
		if m.silentSince.IsZero() || !anyReady {
			m.silentSince = now
		}
		if len(m.proxies) == 0 || now.Sub(m.silentSince) >= s.grace {
			delete(s.members, id)
		}
	}
}

// ask puts the question to every replica that is not known to hang.
func (s *replicas) ask(q admin.Question) replies {
	var skip []string
	s.mu.Lock()
	for name, a := range s.addresses {
		if a.hangs {
			skip = append(skip, name)
		}
	}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), q.Timeout+s.slack())
	defer cancel()
	return s.client.Wait(ctx, q, skip)
}

// unreachable says why no replica has seen the Rollout's version, or nothing if one has.
func (s *replicas) unreachable(q admin.Question) string {
	all := s.ask(q)
	if current(all) != nil {
		return ""
	}
	return failures(all)
}

// confirm says what keeps the proxies from having the Rollout's version. While proxies are on their
// way to another replica it asks again, since Argo's own retry comes only after 10 s.
func (s *replicas) confirm(q admin.Question) []string {
	deadline := s.now().Add(q.Timeout)
	for {
		reasons, since := s.judge(q, s.ask(q))
		const pause = 100 * time.Millisecond
		q.Timeout = deadline.Sub(s.now()) - pause
		if len(reasons) == 0 || q.Timeout <= 0 || s.now().Sub(since) >= s.wait {
			return reasons
		}
		time.Sleep(pause)
	}
}

// judge returns the reasons to hold, and when the latest one that may pass by itself began.
func (s *replicas) judge(q admin.Question, all replies) (reasons []string, since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.note(all)
	state := current(all)
	if state == nil {
		return []string{"no replica of rollout-xds has this version of the Rollout (" + failures(all) + ")"}, since
	}
	now := s.now()
	began := func(t time.Time) {
		if t.After(since) {
			since = t
		}
	}
	doubt := func(t time.Time, format string, args ...any) {
		began(t)
		reasons = append(reasons, fmt.Sprintf(format, args...))
	}

	var proxies []xds.ProxyState
	for _, reply := range all {
		if reply.Err != nil {
			if t := s.addresses[reply.Address].unknownSince; now.Sub(t) < s.grace {
				doubt(t, "replica %s does not answer (%v), and may have proxies", reply.Address, reply.Err)
			}
			continue
		}
		answer := reply.Value
		if !s.informed && answer.Replica.Ready && s.young(answer.Replica) {
			doubt(now, "replica %s has just started, and proxies may be on their way to it", reply.Address)
		}
		var ids []string
		for _, p := range answer.Proxies {
			if p.Unserved == "" && admin.ServedOn(state, p.Gateway) {
				proxies = append(proxies, p)
				if p.Connected {
					ids = append(ids, p.ID)
				}
			}
		}
		switch {
		case ids == nil:
		case answer.Rollout == nil:
			reasons = append(reasons, fmt.Sprintf("replica %s, which has %s, has not seen this version of the Rollout", reply.Address, admin.NameProxies(ids)))
		case answer.Rollout != state:
			// Each replica has its own watch on pods and its own settings.
			reasons = append(reasons, admin.Holds(answer.Rollout, answer.Rollout.MinProxies, nil)...)
			reasons = append(reasons, unready(q, answer.Rollout)...)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.members)) {
		m := s.members[id]
		var ids []string
		for key := range m.proxies {
			if !m.silentSince.IsZero() && admin.ServedOn(state, key.Gateway) {
				ids = append(ids, key.ID)
			}
		}
		if slices.Sort(ids); ids != nil {
			doubt(m.silentSince, "replica %s is gone or silent, and no other has its %s", m.address, admin.NameProxies(ids))
		}
	}

	proxies = admin.MergeProxies(proxies)
	connected := 0
	for _, p := range proxies {
		if p.Connected {
			connected++
		} else {
			began(p.Since)
		}
	}
	reasons = slices.Concat(admin.Holds(state, connected, admin.Behind(proxies)), unready(q, state), reasons)
	seen := map[string]bool{}
	return slices.DeleteFunc(reasons, func(reason string) bool {
		again := seen[reason]
		seen[reason] = true
		return again
	}), since
}

func unready(q admin.Question, state *rollout.State) []string {
	if missing := admin.Unready(state); q.Pods && missing != nil {
		return []string{"no ready pod for " + strings.Join(missing, ", ")}
	}
	return nil
}

// current returns the Rollout's state from a replica that has seen the version asked for.
func current(all replies) *rollout.State {
	for _, reply := range all {
		if reply.Err == nil && reply.Value.Rollout != nil {
			return reply.Value.Rollout
		}
	}
	return nil
}

func failures(all replies) string {
	var parts []string
	for _, reply := range all {
		switch {
		case reply.Err != nil:
			parts = append(parts, fmt.Sprintf("%s: %v", reply.Address, reply.Err))
		case !reply.Value.Replica.Ready:
			parts = append(parts, reply.Address+": not in sync with the API server")
		default:
			parts = append(parts, reply.Address+": has not seen it; check serve's --namespace")
		}
	}
	return strings.Join(parts, "; ")
}
