package plugin

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// replicas gathers the gate's facts from the control plane. It is safe for concurrent use.
type replicas struct {
	client *admin.Client
	wait   time.Duration

	mu     sync.Mutex
	roster *gate.Roster
	// hanging addresses are not asked, which spares each call a time-out. The next poll tries them again.
	hanging     []string
	shortOfPods []*traffic.State
}

// round is the outcome of asking every replica once.
type round struct {
	facts   gate.Facts
	verdict gate.Verdict
	// overdue are the replicas that are no longer waited for.
	overdue []gate.Reason
}

// askUntilSettled asks again while a reason is likely to pass in a moment, as when proxies are on their way to
// another replica. Argo's own retry would come only after 10 s.
func (s *replicas) askUntilSettled(q admin.Question, deadline deadlineFunc) round {
	const pause = 100 * time.Millisecond
	likelyToPass := func(r gate.Reason) bool { return time.Since(r.Since) < s.wait }
	end := time.Now().Add(q.Timeout)
	for {
		result := s.ask(q, deadline)
		q.Timeout = time.Until(end) - pause
		if q.Timeout <= 0 || !slices.ContainsFunc(result.verdict.Reasons, likelyToPass) {
			return result
		}
		time.Sleep(pause)
	}
}

// ask puts the question once to every replica that is not known to hang, and their answers to the gate.
func (s *replicas) ask(q admin.Question, deadline deadlineFunc) round {
	facts, overdue := s.gather(q)
	facts.Notice.Deadline = deadline()
	return round{facts: facts, verdict: gate.Judge(facts), overdue: overdue}
}

// gather collects the replicas' answers, and adds the roster's doubts about them.
func (s *replicas) gather(q admin.Question) (facts gate.Facts, overdue []gate.Reason) {
	ctx, cancel := context.WithTimeout(context.Background(), q.Timeout+s.slack())
	defer cancel()
	facts.NoCanary = !q.Pods
	var streams []xds.ProxyState
	for _, reply := range s.client.Wait(ctx, q, s.hangingAddresses()) {
		replica := replicaOf(reply, reply.Value.Replica, reply.Value.Proxies)
		if reply.Err == nil {
			replica.Rollout = reply.Value.Rollout
			streams = append(streams, reply.Value.Proxies...)
		}
		facts.Replicas = append(facts.Replicas, replica)
	}
	facts.Fleet = gate.NewFleet(streams)

	s.mu.Lock()
	defer s.mu.Unlock()
	facts.Now = time.Now()
	s.roster.Note(facts.Replicas, facts.Now)
	s.noteHanging(facts.Replicas)
	if state := gate.FirstRollout(facts.Replicas); state != nil {
		facts.Notice.Doubts, overdue = s.roster.Doubts(facts.Replicas, state, facts.Now)
	}
	return facts, overdue
}

// poll keeps the roster fresh between steps, which may be hours apart, and learns which Rollouts are short of pods.
func (s *replicas) poll(ctx context.Context) {
	// Nobody waits for a poll, so it allows more time, and a slow replica is not taken for one that hangs.
	ctx, cancel := context.WithTimeout(ctx, 2*s.slack())
	defer cancel()
	var all []gate.Replica
	var short []*traffic.State
	for _, reply := range s.client.Proxies(ctx) {
		var self admin.Replica
		if len(reply.Value.Replicas) > 0 {
			self = reply.Value.Replicas[0]
		}
		all = append(all, replicaOf(reply, self, reply.Value.Proxies))
		short = append(short, reply.Value.ShortOfPods...)
	}
	slices.SortStableFunc(short, func(a, b *traffic.State) int { return a.Compare(b.ID) })

	s.mu.Lock()
	defer s.mu.Unlock()
	s.roster.NotePoll(all, time.Now())
	s.noteHanging(all)
	s.shortOfPods = slices.CompactFunc(short, func(a, b *traffic.State) bool { return a.ID == b.ID })
}

// verdicts waits only briefly: a slow replica must not put off an abort for which the others have the evidence.
func (s *replicas) verdicts(ctx context.Context) []admin.Judged {
	ctx, cancel := context.WithTimeout(ctx, s.slack())
	defer cancel()
	return s.client.Verdicts(ctx, s.hangingAddresses())
}

// sendNotice lets `status` and the page show what only the plugin knows.
func (s *replicas) sendNotice(id input.ID, notice gate.Notice) {
	ctx, cancel := context.WithTimeout(context.Background(), s.slack())
	defer cancel()
	notice.At = time.Now()
	s.client.PutNotice(ctx, id, notice, s.hangingAddresses())
}

// slack is the time that an answer may take beyond the wait that was asked for.
func (s *replicas) slack() time.Duration { return max(s.wait, time.Second) }

// replicaOf puts a reply in the gate's terms. self and proxies are from the reply's Value.
func replicaOf[T any](reply admin.Reply[T], self admin.Replica, proxies []xds.ProxyState) gate.Replica {
	if reply.Err != nil {
		return gate.Replica{Address: reply.Address, Err: reply.Err}
	}
	return gate.Replica{
		ID:      reply.Replica,
		Address: reply.Address,
		InSync:  self.Ready,
		Serving: time.Duration(self.ServingSeconds * float64(time.Second)),
		Streams: gate.Streams(proxies),
	}
}

// noteHanging needs mu held.
func (s *replicas) noteHanging(all []gate.Replica) {
	s.hanging = nil
	for _, r := range all {
		if errors.Is(r.Err, admin.ErrTimeout) {
			s.hanging = append(s.hanging, r.Address)
		}
	}
}

func (s *replicas) hangingAddresses() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hanging
}

// rolloutsShortOfPods returns the Rollouts for whose pods Argo waits, as of the last poll.
func (s *replicas) rolloutsShortOfPods() []*traffic.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shortOfPods
}
