package snapshot

import (
	"net/http"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Few servers take a WebSocket over HTTP/2 (RFC 8441), but most take an HTTP/1.1 upgrade on the same port. Envoy fixes
// the protocol for a whole cluster. So each HTTP/2 cluster has a twin that speaks HTTP/1.1 to the same pods, and each
// route to one has a route for WebSockets in front of it.

var isWebSocket = []traffic.Condition{
	{Name: "upgrade", Text: traffic.Text{Op: traffic.Exact, Value: "websocket", IgnoreCase: true}},
	// The route has the retries of a GET.
	{Name: ":method", Text: traffic.Text{Op: traffic.Exact, Value: http.MethodGet}},
}

// withTwins adds the twin of each HTTP/2 cluster to a Plan, and of each one's endpoints.
func withTwins(plan traffic.Plan) traffic.Plan {
	plan.Clusters = slices.Clip(plan.Clusters)
	for _, c := range plan.Clusters {
		if twin := c.ForWebSockets(); twin != c {
			plan.Clusters = append(plan.Clusters, twin)
		}
	}
	plan.Endpoints = slices.Clip(plan.Endpoints)
	for _, e := range plan.Endpoints {
		if twin := e.Cluster.ForWebSockets(); twin != e.Cluster {
			e.Cluster = twin
			plan.Endpoints = append(plan.Endpoints, e)
		}
	}
	return plan
}

// needsTwins reports whether a route could send a WebSocket to an HTTP/2 cluster.
func needsTwins(r traffic.Route) bool {
	if r.Source.Kind == input.KindGRPCRoute {
		return false
	}
	hasTwin := func(c traffic.Cluster) bool { return c.ForWebSockets() != c }
	return slices.ContainsFunc(r.Split, func(d traffic.Destination) bool { return hasTwin(d.Cluster) }) ||
		slices.ContainsFunc(r.Mirrors, func(m traffic.Mirror) bool { return hasTwin(m.Cluster) }) ||
		r.Rescue != nil && hasTwin(r.Rescue.To)
}

// forWebSockets narrows r to WebSockets, and sends them to the twins.
func forWebSockets(r traffic.Route) traffic.Route {
	r.Match.Headers = slices.Concat(isWebSocket, r.Match.Headers)
	r.Split = slices.Clone(r.Split)
	for i, d := range r.Split {
		r.Split[i].Cluster = d.Cluster.ForWebSockets()
	}
	r.Mirrors = slices.Clone(r.Mirrors)
	for i, m := range r.Mirrors {
		r.Mirrors[i].Cluster = m.Cluster.ForWebSockets()
	}
	if r.Rescue != nil {
		rescue := *r.Rescue
		rescue.To = rescue.To.ForWebSockets()
		r.Rescue = &rescue
	}
	return r
}
