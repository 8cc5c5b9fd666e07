package gate

import (
	"slices"
	"strings"
	"time"
)

// Type is a kind of Reason. docs/operations.md lists them.
type Type string

// The types, in the order in which reasons are given.
const (
	NoReplica       Type = "NoReplica"
	Problem         Type = "Problem"
	Rejected        Type = "Rejected"
	Unacknowledged  Type = "Unacknowledged"
	ProxyLost       Type = "ProxyLost"
	ReplicaStale    Type = "ReplicaStale"
	ReplicaSilent   Type = "ReplicaSilent"
	ReplicaStarting Type = "ReplicaStarting"
	TooFewProxies   Type = "TooFewProxies"
	NoReadyPod      Type = "NoReadyPod"
	StableShort     Type = "StableShort"
	CanaryShort     Type = "CanaryShort"
)

var order = []Type{
	NoReplica, Problem, Rejected, Unacknowledged, ProxyLost, ReplicaStale, ReplicaSilent, ReplicaStarting,
	TooFewProxies, NoReadyPod, StableShort, CanaryShort,
}

// ArgoWaits is true of the reasons that Argo knows of itself, so that the plugin need not hold for them.
func (t Type) ArgoWaits() bool { return t == StableShort || t == CanaryShort }

// Undelivered is true of the reasons that say a proxy may lack the state.
func (t Type) Undelivered() bool {
	return slices.Contains([]Type{NoReplica, Rejected, Unacknowledged, ProxyLost, ReplicaStale, ReplicaSilent}, t)
}

// Reason is one thing that keeps a step from ending. Its text has no running count or age, so that
// one cause gives one Event.
type Reason struct {
	Type Type `json:"type"`
	// Subject names the proxies, replica, gateway, revision or Problem code.
	Subject string `json:"subject"`
	Cause   string `json:"cause"`
	WayOut  string `json:"wayOut"`
	// Expires is when it stops holding by itself, if that is known.
	Expires time.Time `json:"expires,omitzero"`
	// Text is all of that in one line.
	Text string `json:"text"`

	// Since is when it began. It is set only on a Reason that usually ends within moments, as when a proxy reconnects.
	Since time.Time `json:"-"`
	// proxies are those that it is about.
	proxies []proxyKey
}

// finish sorts the reasons, drops repeats, and fills in Expires and Text. It works in place.
// deadline is when --max-hold runs out, or zero if its clock has not started.
func finish(reasons []Reason, maxHoldApplies bool, deadline time.Time) []Reason {
	slices.SortStableFunc(reasons, func(a, b Reason) int {
		return slices.Index(order, a.Type) - slices.Index(order, b.Type)
	})
	out := reasons[:0]
	for _, r := range reasons {
		if hasCause(out, r.Cause) {
			continue
		}
		endsAtMaxHold := r.Type.endsAtMaxHold(maxHoldApplies)
		deadlineIsSooner := r.Expires.IsZero() || deadline.Before(r.Expires)
		if endsAtMaxHold && !deadline.IsZero() && deadlineIsSooner {
			r.Expires = deadline
		}
		r.Text = r.Cause + "; " + r.WayOut + "; " + r.expiryText(endsAtMaxHold)
		out = append(out, r)
	}
	return out
}

func (t Type) endsAtMaxHold(maxHoldApplies bool) bool {
	switch t {
	case StableShort:
		return true // The plugin then ends the step itself.
	case CanaryShort:
		return false // Argo waits for as long as it takes.
	}
	return maxHoldApplies
}

func (r Reason) expiryText(endsAtMaxHold bool) string {
	switch {
	case !r.Expires.IsZero():
		return "expires at " + r.Expires.UTC().Format(time.RFC3339)
	case endsAtMaxHold:
		return "expires after the plugin's --max-hold"
	case r.Type == Unacknowledged:
		return "no time limit while it is connected"
	}
	return "no time limit"
}

func hasCause(reasons []Reason, cause string) bool {
	return slices.ContainsFunc(reasons, func(r Reason) bool { return r.Cause == cause })
}

// Causes joins the reasons' causes, for a message about a hold that is over.
func Causes(reasons []Reason) string {
	var causes []string
	for _, r := range reasons {
		causes = append(causes, r.Cause)
	}
	return strings.Join(causes, "; ")
}
