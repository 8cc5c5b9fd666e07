package gate

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Facts are all that a Verdict rests on.
type Facts struct {
	Replicas []Replica
	// Fleet covers at least the Rollout's gateways.
	Fleet  Fleet
	Notice Notice
	// Blamed are reasons about proxies that are behind, from a caller that leaves their Streams out.
	Blamed []Reason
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
	Rollout *rollout.State
	// Streams are described against that Rollout. Judge does not need those that have it.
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

// Streams wraps a replica's ledger.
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
	// At tells the latest of several.
	At time.Time `json:"at"`
	// Doubts come from the Roll.
	Doubts []Reason `json:"doubts,omitempty"`
	// Deadline is when --max-hold runs out, if its clock is running.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Verdict is the gate's answer.
type Verdict struct {
	// Rollout is nil if no replica has seen the version in question.
	Rollout *rollout.State
	// Reasons say why a step may not end. Waits says whether there is one to end.
	Reasons []Reason
	// Connected counts the proxies of the Rollout's gateways, and Behind are those that lack its state.
	Connected int
	Behind    []Stream
	// Warnings hold nothing.
	Warnings []rollout.Problem
}

// Judge says why a Rollout's step may not end.
func Judge(f Facts) Verdict {
	current := slices.IndexFunc(f.Replicas, func(r Replica) bool { return r.Rollout != nil })
	if current < 0 {
		return Verdict{Reasons: finish([]Reason{noReplica(f.Replicas)}, !f.Notice.Deadline.IsZero(), f.Notice.Deadline)}
	}
	v := Verdict{Rollout: f.Replicas[current].Rollout}
	for _, at := range v.Rollout.Served {
		v.Connected += f.Fleet.Connected(at.Gateway)
		v.Warnings = append(v.Warnings, f.Fleet.warnings(at.Gateway)...)
	}
	v.Behind = behind(f, v.Rollout)

	var reasons []Reason
	for _, replica := range f.Replicas {
		// Each replica has its own watch on pods and its own settings.
		if replica.Rollout == v.Rollout || replica.Rollout != nil && (replica.Lagging || len(replica.Streams) > 0) {
			reasons = append(reasons, errorsOf(replica.Rollout)...)
			if !f.NoCanary {
				reasons = append(reasons, unready(replica.Rollout)...)
			}
		}
	}
	reasons = append(reasons, blame(v.Behind)...)
	reasons = append(reasons, f.Blamed...)
	reasons = append(reasons, tooFew(v.Rollout, f.Fleet, v.Connected)...)
	reasons = append(reasons, f.Notice.Doubts...)
	reasons = append(reasons, shortages(v.Rollout, f.Notice.Deadline, f.Now)...)
	v.Reasons = finish(reasons, limited(v.Rollout, f.Notice.Deadline), f.Notice.Deadline)
	return v
}

// Waits reports whether Argo is about to do something that the plugin would hold.
func Waits(state *rollout.State) bool { return state.Next != nil && state.Next.Move != "" }

// limited reports whether only errors can hold the Rollout, as Argo is about to go on without reading the plugin's answer.
func limited(state *rollout.State, deadline time.Time) bool {
	if !Waits(state) {
		return !deadline.IsZero()
	}
	move := state.Next.Move
	return move != rollout.EndWeightStep && (move != rollout.Promote || len(state.Steps) == 0)
}

// Lacks reports whether a stream's proxy may be serving something older than what was asked about.
func Lacks(p xds.ProxyState) bool {
	if !p.Connected {
		return !p.Keeps && p.Unserved == ""
	}
	return p.Behind > 0 || len(p.Rejected) > 0
}

func behind(f Facts, state *rollout.State) []Stream {
	var streams []Stream
	for _, replica := range f.Replicas {
		for _, s := range replica.Streams {
			if replica.Rollout == nil && s.StaleReplica == "" {
				s.StaleReplica = replica.Address
			}
			if s.StaleReplica == "" && !Lacks(s.ProxyState) || !ServedOn(state, s.Gateway) {
				continue
			}
			if _, speaks := f.Fleet.Place(s.ProxyState); speaks {
				streams = append(streams, s)
			}
		}
	}
	slices.SortStableFunc(streams, func(a, b Stream) int { return compareStreams(a.ProxyState, b.ProxyState) })
	return slices.CompactFunc(streams, func(a, b Stream) bool { return streamOf(a.ProxyState) == streamOf(b.ProxyState) })
}

// ServedOn reports whether the proxies of a gateway carry the Rollout's traffic.
func ServedOn(state *rollout.State, gateway string) bool {
	return slices.ContainsFunc(state.Served, func(p rollout.Placement) bool { return p.Gateway == gateway })
}

func errorsOf(state *rollout.State) (reasons []Reason) {
	for _, p := range state.Problems {
		if p.Severity == rollout.Error {
			reasons = append(reasons, problem(p))
		}
	}
	return reasons
}

// Way is how a proxy is behind. All that are behind in one way share a reason.
type Way struct {
	stale     string
	lost      bool
	rejection xds.Rejection
}

// WayOf is for a stream that is behind.
func WayOf(s Stream) Way {
	switch {
	case s.StaleReplica != "":
		return Way{stale: s.StaleReplica}
	case !s.Connected:
		return Way{lost: true}
	case len(s.Rejected) > 0:
		return Way{rejection: s.Rejected[0]}
	}
	return Way{}
}

// Blame gives the reason for the streams that are behind in this way.
func (w Way) Blame(streams []Stream) Reason {
	switch {
	case w.stale != "":
		return replicaStale(w.stale, streams)
	case w.lost:
		return proxyLost(streams)
	case w.rejection != xds.Rejection{}:
		return rejected(w.rejection, streams)
	}
	return unacknowledged(streams)
}

func blame(behind []Stream) []Reason {
	var ways []Way
	groups := map[Way][]Stream{}
	for _, s := range behind {
		w := WayOf(s)
		if groups[w] == nil {
			ways = append(ways, w)
		}
		groups[w] = append(groups[w], s)
	}
	var reasons []Reason
	for _, w := range ways {
		reasons = append(reasons, w.Blame(groups[w]))
	}
	return reasons
}

func tooFew(state *rollout.State, fleet Fleet, connected int) (reasons []Reason) {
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

// Stage is where a Rollout stands.
type Stage struct {
	Revision    string
	Step, Steps int
	Promoted    bool
}

// StageOf is for a State whose Next is set.
func StageOf(state *rollout.State) Stage {
	stage := Stage{Step: state.Step, Steps: len(state.Steps), Promoted: state.Promoted}
	stage.Revision = revisionIn(state, rollout.Canary).Hash
	if state.Promoted {
		stage.Revision = revisionIn(state, rollout.Stable).Hash
	}
	return stage
}

// String counts steps from 0, as --step does.
func (s Stage) String() string {
	switch {
	case s.Promoted:
		return "The scale-down of the revisions before " + s.Revision
	case s.Step >= s.Steps:
		return "The promotion of revision " + s.Revision
	}
	return fmt.Sprintf("Step %d/%d of revision %s", s.Step, s.Steps, s.Revision)
}
