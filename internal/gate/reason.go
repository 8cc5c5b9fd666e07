package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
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

// Reason is one thing that keeps a step from ending. Its words have no counter that runs, so that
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

	// Since is set if it is likely to pass within moments of that time, as when a proxy reconnects.
	Since time.Time `json:"-"`
	// proxies are those that it is about.
	proxies []proxyKey
}

// finish sorts the reasons, drops repeats, and says when each expires. It works in place.
func finish(reasons []Reason, limited bool, deadline time.Time) []Reason {
	slices.SortStableFunc(reasons, func(a, b Reason) int { return slices.Index(order, a.Type) - slices.Index(order, b.Type) })
	out := reasons[:0]
	for _, r := range reasons {
		if slices.ContainsFunc(out, func(known Reason) bool { return known.Cause == r.Cause }) {
			continue
		}
		byMaxHold := r.Type == StableShort || limited && !r.Type.ArgoWaits()
		if byMaxHold && !deadline.IsZero() && (r.Expires.IsZero() || deadline.Before(r.Expires)) {
			r.Expires = deadline
		}
		limit := "no time limit"
		if !r.Expires.IsZero() {
			limit = "expires at " + r.Expires.UTC().Format(time.RFC3339)
		} else if byMaxHold {
			limit = "expires after the plugin's --max-hold"
		} else if r.Type == Unacknowledged {
			limit += " while it is connected"
		}
		r.Text = r.Cause + "; " + r.WayOut + "; " + limit
		out = append(out, r)
	}
	return out
}

// Causes joins the reasons' causes, for a message about a hold that is over.
func Causes(reasons []Reason) string {
	var causes []string
	for _, r := range reasons {
		causes = append(causes, r.Cause)
	}
	return strings.Join(causes, "; ")
}

func noReplica(replicas []Replica) Reason {
	var failures []string
	for _, r := range replicas {
		switch {
		case r.Err != nil:
			failures = append(failures, fmt.Sprintf("%s: %v", r.Address, r.Err))
		case !r.InSync:
			failures = append(failures, r.Address+": not in sync with the API server")
		default:
			failures = append(failures, r.Address+": has not seen it; check serve's --namespace")
		}
	}
	return Reason{
		Type: NoReplica, Subject: "rollout-xds",
		Cause:  "no replica of rollout-xds has this version of the Rollout (" + strings.Join(failures, "; ") + ")",
		WayOut: "bring a replica back, or check the plugin's --server, token and CA",
	}
}

func problem(p rollout.Problem) Reason {
	fix := cmp.Or(p.Fix, "mend it")
	p.Fix = ""
	return Reason{Type: Problem, Subject: string(p.Code), Cause: p.String(), WayOut: fix}
}

// about starts a Reason on some proxies.
func about(t Type, streams []Stream) Reason {
	r := Reason{Type: t}
	for _, s := range streams {
		r.proxies = append(r.proxies, keyOf(s.ProxyState))
	}
	r.Subject = nameProxies(r.proxies)
	return r
}

// maxRejection leaves room for the way out in an Event.
const maxRejection = 500

func rejected(rejection xds.Rejection, streams []Stream) Reason {
	r := about(Rejected, streams)
	r.Cause = fmt.Sprintf("%s rejected %s: %.*s", r.Subject, rejection.Resource, maxRejection, rejection.Reason)
	r.WayOut = "mend what Envoy names, often in the gateway's settings"
	return r
}

func unacknowledged(streams []Stream) Reason {
	r := about(Unacknowledged, streams)
	r.Cause = "no acknowledgement from " + r.Subject
	r.WayOut = "look at the proxy's CPU and network, or delete its pod"
	return r
}

func proxyLost(streams []Stream) Reason {
	r := about(ProxyLost, streams)
	r.Cause = "lost the connection to " + r.Subject
	r.WayOut = "wait for the proxy to reconnect, or for --grace to run out"
	for _, s := range streams {
		r.Since = later(r.Since, s.Since)
		r.Expires = later(r.Expires, s.Until)
	}
	return r
}

func replicaStale(address string, streams []Stream) Reason {
	r := about(ReplicaStale, streams)
	r.Cause = fmt.Sprintf("replica %s, which has %s, has not seen this version of the Rollout", address, r.Subject)
	r.Subject = "replica " + address
	r.WayOut = "mend its link to the API server, or let its proxies reach another replica"
	return r
}

const reachReplica = "check the replica, and the plugin's network path to it"

func replicaGone(address string, proxies []proxyKey, since time.Time, grace time.Duration) Reason {
	return Reason{
		Type: ReplicaSilent, Subject: "replica " + address, Since: since, Expires: since.Add(grace), proxies: proxies,
		Cause:  fmt.Sprintf("replica %s is gone or silent, and no other has its %s", address, nameProxies(proxies)),
		WayOut: reachReplica,
	}
}

func replicaUnknown(r Replica, since time.Time, grace time.Duration) Reason {
	return Reason{
		Type: ReplicaSilent, Subject: "replica " + r.Address, Since: since, Expires: since.Add(grace),
		Cause:  fmt.Sprintf("replica %s does not answer (%v), and may have proxies", r.Address, r.Err),
		WayOut: reachReplica,
	}
}

func replicaStarting(address string, now time.Time, left time.Duration) Reason {
	return Reason{
		Type: ReplicaStarting, Subject: "replica " + address, Since: now, Expires: now.Add(left),
		Cause:  "replica " + address + " has just started, and proxies may be on their way to it",
		WayOut: "wait",
	}
}

func tooFewProxies(gateways []string, connected, least int) Reason {
	have := "no proxy is connected"
	if connected > 0 {
		have = fmt.Sprintf("too few proxies are connected (%d)", connected)
	}
	subject := "gateway " + strings.Join(gateways, ", ")
	return Reason{
		Type: TooFewProxies, Subject: subject,
		Cause:  fmt.Sprintf("%s for %s, and minProxies is %d", have, subject, least),
		WayOut: "start a proxy whose bootstrap has that --gateway, or lower minProxies",
	}
}

const lookAtPods = "find out why the pods are not ready, or abort"

func noReadyPod(subject string) Reason {
	return Reason{Type: NoReadyPod, Subject: subject, Cause: "no ready pod for " + subject, WayOut: lookAtPods}
}

func canaryShort(group string, wanted int) Reason {
	return Reason{
		Type: CanaryShort, Subject: "revision " + group,
		Cause:  fmt.Sprintf("revision %s has too few ready pods (Argo needs %d ready)", group, wanted),
		WayOut: lookAtPods,
	}
}

func stableShort(group string, wanted int) Reason {
	return Reason{
		Type: StableShort, Subject: "revision " + group,
		Cause:  fmt.Sprintf("stable revision %s is short of ready pods (Argo needs %d ready)", group, wanted),
		WayOut: "mend its pods, or wait for the plugin to take the steps",
	}
}

// nameProxies lists a few node ids.
func nameProxies(proxies []proxyKey) string {
	const few = 5
	var ids []string
	for _, p := range proxies[:min(few, len(proxies))] {
		ids = append(ids, p.id)
	}
	switch {
	case len(proxies) == 1:
		return "proxy " + ids[0]
	case len(proxies) > few:
		return fmt.Sprintf("proxies %s and %d more", strings.Join(ids, ", "), len(proxies)-few)
	}
	return "proxies " + strings.Join(ids, ", ")
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
