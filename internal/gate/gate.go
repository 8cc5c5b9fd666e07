package gate

import (
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Facts are all that a Verdict rests on.
type Facts struct {
	Replicas []Replica
	// Fleet covers at least the Rollout's gateways.
	Fleet  Fleet
	Notice Notice
	// BehindReasons is for a caller that leaves Streams out, and words the proxies that are behind itself.
	BehindReasons []Reason
	// NoCanary says that Argo has found no available canary pod, and so routes to none.
	NoCanary bool
	Now      time.Time
}

// Replica is what one replica says of a Rollout, or why it says nothing.
type Replica struct {
	ID, Address string
	Err         error
	InSync      bool
	// Serving is how long it has been taking proxies.
	Serving time.Duration
	// Rollout is nil unless it has seen the version in question.
	Rollout *traffic.State
	// Streams say what each proxy lacks of that Rollout. Those that lack nothing may be left out.
	Streams []Stream
	// Lagging says that it has proxies that are behind, though Streams leaves them out.
	Lagging bool
}

// Stream is a proxy as one replica knows it.
type Stream struct {
	xds.ProxyState
	// StaleReplica is the address of that replica, if it has not seen the Rollout's version.
	StaleReplica string `json:"staleReplica,omitempty"`
}

// Streams makes a Stream of each proxy that a replica reports.
func Streams(proxies []xds.ProxyState) []Stream {
	streams := make([]Stream, len(proxies))
	for i, p := range proxies {
		streams[i].ProxyState = p
	}
	return streams
}

// Notice is what only the plugin knows of a hold.
type Notice struct {
	// What is the Stage that it is about, in words.
	What string `json:"what"`
	// At is when the plugin sent it. Of several, the latest counts.
	At time.Time `json:"at"`
	// Doubts come from the Roster.
	Doubts []Reason `json:"doubts,omitempty"`
	// Deadline is when --max-hold runs out, if its clock is running.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Verdict is the gate's answer.
type Verdict struct {
	// Rollout is nil if no replica has seen the version in question.
	Rollout *traffic.State
	// Reasons say why a step may not end. There may be some while no step is waiting to: see Waits.
	Reasons []Reason
	// Connected counts the proxies of the Rollout's gateways, and Behind are those that lack its state.
	Connected int
	Behind    []Stream
	// Warnings do not hold the step.
	Warnings []input.Problem
}

// Judge says why a Rollout's step may not end.
func Judge(f Facts) Verdict {
	deadline := f.Notice.Deadline
	state := FirstRollout(f.Replicas)
	if state == nil {
		reasons := []Reason{noReplica(f.Replicas)}
		return Verdict{Reasons: finish(reasons, !deadline.IsZero(), deadline)}
	}

	v := Verdict{Rollout: state, Behind: streamsBehind(f, state)}
	for _, at := range state.Served {
		v.Connected += f.Fleet.Connected(at.Gateway)
		v.Warnings = append(v.Warnings, f.Fleet.warnings(at.Gateway)...)
	}

	reasons := stateReasons(f, state)
	reasons = append(reasons, behindReasons(v.Behind)...)
	reasons = append(reasons, f.BehindReasons...)
	reasons = append(reasons, minProxiesReasons(state, f.Fleet, v.Connected)...)
	reasons = append(reasons, f.Notice.Doubts...)
	reasons = append(reasons, shortages(state, deadline, f.Now)...)
	v.Reasons = finish(reasons, maxHoldApplies(state, deadline), deadline)
	return v
}

// FirstRollout is the state of the first replica that has seen the version in question, or nil if none has.
func FirstRollout(replicas []Replica) *traffic.State {
	for i := range replicas {
		if replicas[i].Rollout != nil {
			return replicas[i].Rollout
		}
	}
	return nil
}

// Waits reports whether Argo is about to do something that the plugin would hold.
func Waits(state *traffic.State) bool { return state.Next != nil && state.Next.Move != "" }

// ServedOn reports whether the proxies of a gateway carry the Rollout's traffic.
func ServedOn(state *traffic.State, gateway string) bool {
	return slices.ContainsFunc(state.Served, func(p traffic.Placement) bool { return p.Gateway == gateway })
}

// maxHoldApplies reports whether the hold ends at --max-hold. It does where Argo ignores the answer of
// VerifyWeight, so that the plugin can hold the Rollout only with errors.
func maxHoldApplies(state *traffic.State, deadline time.Time) bool {
	if !Waits(state) {
		return !deadline.IsZero()
	}
	switch state.Next.Move {
	case traffic.EndWeightStep:
		return false
	case traffic.Promote:
		return len(state.Steps) == 0
	}
	return true
}

// stateReasons are the error Problems and the missing pods. Each replica has its own watch on pods and its
// own settings, so besides the first one's state, that of every replica with proxies counts.
func stateReasons(f Facts, first *traffic.State) (reasons []Reason) {
	for _, replica := range f.Replicas {
		hasProxies := replica.Lagging || len(replica.Streams) > 0
		counts := replica.Rollout == first || hasProxies
		if replica.Rollout == nil || !counts {
			continue
		}
		reasons = append(reasons, problemReasons(replica.Rollout)...)
		if !f.NoCanary {
			reasons = append(reasons, unreadyReasons(replica.Rollout)...)
		}
	}
	return reasons
}

func problemReasons(state *traffic.State) (reasons []Reason) {
	for _, p := range state.Problems {
		if report.IsError(p) {
			reasons = append(reasons, problem(p))
		}
	}
	return reasons
}

// minProxiesReasons checks each gateway's own minimum, and if all are met, the Rollout's over all gateways.
func minProxiesReasons(state *traffic.State, fleet Fleet, connected int) (reasons []Reason) {
	var gateways []string
	for _, at := range state.Served {
		gateways = append(gateways, at.Gateway)
		if n := fleet.Connected(at.Gateway); n < at.MinProxies {
			reasons = append(reasons, tooFewProxies([]string{at.Gateway}, n, at.MinProxies))
		}
	}
	if reasons == nil && gateways != nil && connected < state.MinProxies {
		reasons = append(reasons, tooFewProxies(gateways, connected, state.MinProxies))
	}
	return reasons
}
