package gate

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/xds"
)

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
		Type:    NoReplica,
		Subject: "rollout-xds",
		Cause:   "no replica of rollout-xds has this version of the Rollout (" + strings.Join(failures, "; ") + ")",
		WayOut:  "bring a replica back, or check the plugin's --server, token and CA",
	}
}

func problem(p input.Problem) Reason {
	fix := cmp.Or(p.Fix, "mend it")
	p.Fix = ""
	return Reason{Type: Problem, Subject: string(p.Code), Cause: p.String(), WayOut: fix}
}

// aboutProxies starts a Reason whose Subject is the streams' proxies.
func aboutProxies(t Type, streams []Stream) Reason {
	r := Reason{Type: t}
	for _, s := range streams {
		r.proxies = append(r.proxies, keyOf(s.ProxyState))
	}
	r.Subject = nameProxies(r.proxies)
	return r
}

// maxRejection bounds Envoy's message, to leave room for the way out in an Event.
const maxRejection = 500

func rejected(rejection xds.Rejection, streams []Stream) Reason {
	r := aboutProxies(Rejected, streams)
	if lacksRescue(rejection.Reason) {
		r.Cause = fmt.Sprintf("%s rejected %s: that Envoy is too old for rescue, which needs Envoy 1.40 or later",
			r.Subject, rejection.Resource)
		r.WayOut = "upgrade Envoy, or remove rescue from each Rollout in that table"
		return r
	}
	r.Cause = fmt.Sprintf("%s rejected %s: %.*s", r.Subject, rejection.Resource, maxRejection, rejection.Reason)
	r.WayOut = "mend what Envoy names, often in the gateway's settings"
	if lacksFile(rejection) {
		r.WayOut = "put that file in the proxy's container, or mend its path in istioCertificates or the DestinationRule"
	}
	return r
}

// lacksFile knows Envoy's words for a secret whose file, or whose folder, is missing.
func lacksFile(r xds.Rejection) bool {
	isMissing := strings.Contains(r.Reason, "Invalid path") || strings.Contains(r.Reason, "No such file or directory")
	return isMissing && strings.HasPrefix(r.Resource, xds.Secret.String())
}

// lacksRescue knows the words with which Envoy 1.36 to 1.39 refuse the cluster specifier of a rescue.
func lacksRescue(reason string) bool {
	return strings.Contains(reason, "Didn't find a registered implementation") &&
		strings.Contains(reason, "PriorityGroupClusterSpecifier")
}

func unacknowledged(streams []Stream) Reason {
	r := aboutProxies(Unacknowledged, streams)
	r.Cause = "no acknowledgement from " + r.Subject
	r.WayOut = "look at the proxy's CPU and network, or delete its pod"
	return r
}

func proxyLost(streams []Stream) Reason {
	r := aboutProxies(ProxyLost, streams)
	r.Cause = "lost the connection to " + r.Subject
	r.WayOut = "wait for the proxy to reconnect, or for --grace to run out"
	for _, s := range streams {
		r.Since = later(r.Since, s.Since)
		r.Expires = later(r.Expires, s.Until)
	}
	return r
}

func replicaStale(address string, streams []Stream) Reason {
	r := aboutProxies(ReplicaStale, streams)
	r.Cause = fmt.Sprintf("replica %s, which has %s, has not seen this version of the Rollout", address, r.Subject)
	r.Subject = "replica " + address
	r.WayOut = "mend its link to the API server, or let its proxies reach another replica"
	return r
}

const reachReplica = "check the replica, and the plugin's network path to it"

func replicaGone(address string, proxies []proxyKey, since time.Time, grace time.Duration) Reason {
	return Reason{
		Type:    ReplicaSilent,
		Subject: "replica " + address,
		Since:   since,
		Expires: since.Add(grace),
		proxies: proxies,
		Cause:   fmt.Sprintf("replica %s is gone or silent, and no other has its %s", address, nameProxies(proxies)),
		WayOut:  reachReplica,
	}
}

func replicaUnknown(r Replica, since time.Time, grace time.Duration) Reason {
	return Reason{
		Type:    ReplicaSilent,
		Subject: "replica " + r.Address,
		Since:   since,
		Expires: since.Add(grace),
		Cause:   fmt.Sprintf("replica %s does not answer (%v), and may have proxies", r.Address, r.Err),
		WayOut:  reachReplica,
	}
}

func replicaStarting(address string, now time.Time, left time.Duration) Reason {
	return Reason{
		Type:    ReplicaStarting,
		Subject: "replica " + address,
		Since:   now,
		Expires: now.Add(left),
		Cause:   "replica " + address + " has just started, and proxies may be on their way to it",
		WayOut:  "wait",
	}
}

func tooFewProxies(gateways []string, connected, least int) Reason {
	have := "no proxy is connected"
	if connected > 0 {
		have = fmt.Sprintf("too few proxies are connected (%d)", connected)
	}
	subject := "gateway " + strings.Join(gateways, ", ")
	return Reason{
		Type:    TooFewProxies,
		Subject: subject,
		Cause:   fmt.Sprintf("%s for %s, and minProxies is %d", have, subject, least),
		WayOut:  "start a proxy whose bootstrap has that --gateway, or lower minProxies",
	}
}

const lookAtPods = "find out why the pods are not ready, or abort"

func noReadyPod(subject string) Reason {
	return Reason{Type: NoReadyPod, Subject: subject, Cause: "no ready pod for " + subject, WayOut: lookAtPods}
}

func canaryShort(group string, wanted int) Reason {
	return Reason{
		Type:    CanaryShort,
		Subject: "revision " + group,
		Cause:   fmt.Sprintf("revision %s has too few ready pods (Argo needs %d ready)", group, wanted),
		WayOut:  lookAtPods,
	}
}

func stableShort(group string, wanted int) Reason {
	return Reason{
		Type:    StableShort,
		Subject: "revision " + group,
		Cause:   fmt.Sprintf("stable revision %s is short of ready pods (Argo needs %d ready)", group, wanted),
		WayOut:  "mend its pods, or wait for the plugin to take the steps",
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
