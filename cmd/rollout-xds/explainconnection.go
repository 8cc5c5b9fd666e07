package main

import (
	"github.com/rollout-xds/rollout-xds/internal/explain"
)

// printConnection says what becomes of a connection in which the proxy reads no request, and why.
func printConnection(out statusPrinter, a explain.Answer) {
	if len(a.Destinations) == 0 {
		out.line(yellow, "%-8s %s", "Answer", whyNotForwarded(a))
	}
	for _, d := range a.Destinations {
		if _, isUsable := d.Cluster.Parts(); isUsable {
			out.line(bold, "%-8s %s", "Goes to", destinationText(d))
		} else {
			out.line(bold, "%-8s %5.4g%%  an unusable backend, so the connection is closed", "Goes to", d.Percent)
		}
		printPolicy(out, d.Policy)
	}
	if a.Connection.Forwarder == "" {
		out.row(unstyled, "Gateway", "%s, port %d", a.Gateway, a.Port)
		return
	}
	out.row(unstyled, "Gateway", "%s, forwarder %s", a.Gateway, a.Connection.Forwarder)
	if a.Connection.TLS != "" {
		out.row(unstyled, "TLS", "%s", a.Connection.TLS)
	}
	if a.Route == nil {
		return
	}
	out.row(green, "Route", "%s", a.Route.Name)
	if policy := a.Route.Policy; policy.NoIdleTimeout {
		out.row(unstyled, "Timeout", "none, however long the connection is silent")
	} else if policy.IdleTimeout > 0 {
		out.row(unstyled, "Timeout", "%s of silence", policy.IdleTimeout)
	}
}

func whyNotForwarded(a explain.Answer) string {
	switch {
	case a.Connection.HTTP:
		return "the proxy reads this connection as HTTP; give an http:// or https:// URL"
	case a.Connection.Forwarder == "":
		return "closed: no server of this port takes it"
	case a.Route == nil:
		return "closed: no route takes it"
	case a.Route.Policy.Respond != nil:
		return "closed: its rule is refused, or has no usable backend"
	}
	return "closed: there is no revision to send to"
}
