package plugin

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
)

// replicas gathers the gate's facts from the control plane.
type replicas struct {
	client *admin.Client
	wait   time.Duration

	mu   sync.Mutex
	roll *gate.Roll
	// hanging addresses are not asked, which spares each call a time-out. A roll call tries them again.
	hanging     []string
	shortOfPods []*rollout.State
}

// finding is the outcome of one round of questions.
type finding struct {
	gate.Facts
	// overdue are the replicas that are no longer waited for.
	overdue []gate.Reason
}

// slack is the time that an answer may take beyond the wait that was asked for.
func (s *replicas) slack() time.Duration { return max(s.wait, time.Second) }

// callRoll keeps the memory fresh between steps, which may be hours apart.
func (s *replicas) callRoll(ctx context.Context) {
	// Nobody waits for a roll call, so a slow replica is not taken for one that hangs.
	ctx, cancel := context.WithTimeout(ctx, 2*s.slack())
	defer cancel()
	var all []gate.Replica
	var short []*rollout.State
	for _, reply := range s.client.Roll(ctx) {
		var self admin.Replica
		if len(reply.Value.Replicas) > 0 {
			self = reply.Value.Replicas[0]
		}
		all = append(all, replicaOf(reply, self, reply.Value.Proxies))
		short = append(short, reply.Value.ShortOfPods...)
	}
	slices.SortStableFunc(short, func(a, b *rollout.State) int { return a.Compare(b.ID) })

	s.mu.Lock()
	defer s.mu.Unlock()
	s.roll.Call(all, time.Now())
	s.noteHanging(all)
	s.shortOfPods = slices.CompactFunc(short, func(a, b *rollout.State) bool { return a.ID == b.ID })
}

func replicaOf[T any](reply admin.Reply[T], self admin.Replica, proxies []xds.ProxyState) gate.Replica {
	if reply.Err != nil {
		return gate.Replica{Address: reply.Address, Err: reply.Err}
	}
	return gate.Replica{
		ID: reply.Replica, Address: reply.Address, InSync: self.Ready,
		Serving: time.Duration(self.ServingSeconds * float64(time.Second)), Streams: gate.Streams(proxies),
	}
}

func (s *replicas) noteHanging(all []gate.Replica) {
	s.hanging = nil
	for _, r := range all {
		if errors.Is(r.Err, admin.ErrTimeout) {
			s.hanging = append(s.hanging, r.Address)
		}
	}
}

func (s *replicas) skipped() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hanging
}

// short returns the Rollouts for whose pods Argo waits, as of the last roll call.
func (s *replicas) short() []*rollout.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shortOfPods
}

// ask puts the question once to every replica that is not known to hang.
func (s *replicas) ask(q admin.Question) finding {
	ctx, cancel := context.WithTimeout(context.Background(), q.Timeout+s.slack())
	defer cancel()
	f := finding{Facts: gate.Facts{NoCanary: !q.Pods}}
	var streams []xds.ProxyState
	var state *rollout.State
	for _, reply := range s.client.Wait(ctx, q, s.skipped()) {
		replica := replicaOf(reply, reply.Value.Replica, reply.Value.Proxies)
		if reply.Err == nil {
			replica.Rollout = reply.Value.Rollout
			streams = append(streams, reply.Value.Proxies...)
		}
		if state == nil {
			state = replica.Rollout
		}
		f.Replicas = append(f.Replicas, replica)
	}
	f.Fleet = gate.NewFleet(streams)

	s.mu.Lock()
	defer s.mu.Unlock()
	f.Now = time.Now()
	s.roll.Note(f.Replicas, f.Now)
	s.noteHanging(f.Replicas)
	if state != nil {
		f.Notice.Doubts, f.overdue = s.roll.Doubts(f.Replicas, state, f.Now)
	}
	return f
}

// confirm asks again while proxies are on their way to another replica, since Argo's own retry comes only after 10 s.
func (s *replicas) confirm(q admin.Question) finding {
	const pause = 100 * time.Millisecond
	deadline := time.Now().Add(q.Timeout)
	for {
		f := s.ask(q)
		passing := slices.ContainsFunc(gate.Judge(f.Facts).Reasons, func(r gate.Reason) bool { return time.Since(r.Since) < s.wait })
		q.Timeout = time.Until(deadline) - pause
		if !passing || q.Timeout <= 0 {
			return f
		}
		time.Sleep(pause)
	}
}

// tell lets `status` and the page show what only the plugin knows.
func (s *replicas) tell(id rollout.ID, notice gate.Notice) {
	ctx, cancel := context.WithTimeout(context.Background(), s.slack())
	defer cancel()
	notice.At = time.Now()
	s.client.Tell(ctx, id, notice, s.skipped())
}
