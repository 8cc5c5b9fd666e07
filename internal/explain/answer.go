package explain

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Answer is what one listener does with a request.
type Answer struct {
	Gateway string `json:"gateway"`
	Port    uint32 `json:"port"`
	// Host is the name or wildcard that matches.
	Host string `json:"host"`
	// Connection is set where no request is read. Of the fields below, only Route and Destinations then are.
	Connection *Connection `json:"connection,omitempty"`
	// Skipped are the routes that were tried first, and Route is the one that matches, if any.
	Skipped []Skipped      `json:"passed,omitempty"`
	Route   *traffic.Route `json:"route,omitempty"`
	// Status is set when the proxy itself answers.
	Status uint32 `json:"status,omitempty"`
	// Path is what the backend is asked for, or where a redirect leads.
	Path string `json:"path,omitempty"`
	// Destinations are those of the Route's split, and Copies are those of its mirrors.
	Destinations []Destination `json:"targets,omitempty"`
	Copies       []Destination `json:"copies,omitempty"`
	// AuthServer is asked first, whether the request may pass.
	AuthServer *Destination `json:"authServer,omitempty"`
	// Rescuer gets this request if its first try fails.
	Rescuer *Destination `json:"rescuer,omitempty"`
	// NotRescued and NotGuarded give the cause, where the Rollout's config has a rescue or a guard that does not apply.
	NotRescued string `json:"notRescued,omitempty"`
	NotGuarded string `json:"notGuarded,omitempty"`
}

// Skipped is a route that does not match.
type Skipped struct {
	Route  string `json:"route"`
	Reason string `json:"reason"`
}

// Destination is a cluster that gets a percentage of such requests. With no Cluster, those are answered with 500,
// or closed if they are connections.
type Destination struct {
	Cluster traffic.Cluster `json:"cluster"`
	Percent float64         `json:"percent"`
	// Role and Version are set if the cluster is a revision of a Rollout.
	Role    traffic.Role `json:"role,omitempty"`
	Version string       `json:"version,omitempty"`
	// Ready counts the cluster's ready endpoints.
	Ready int `json:"ready"`
	// Policy is nil for the default.
	Policy *traffic.ClusterPolicy `json:"policy,omitempty"`
}

// answer tries the candidate's routes in order.
func (c candidate) answer(server Server, req *parsedRequest) Answer {
	a := Answer{Gateway: c.gateway.Name, Port: c.listener.Port, Host: c.host}
	if req.earlyStatus != 0 {
		a.Status = req.earlyStatus
		if a.Status == http.StatusTemporaryRedirect {
			a.Path = req.path + req.query
		}
		return a
	}
	if c.isMisdirected() {
		a.Status = http.StatusMisdirectedRequest
		return a
	}
	for _, route := range c.routes {
		if reason := req.mismatch(route.Match); reason != "" {
			a.Skipped = append(a.Skipped, Skipped{Route: route.Name, Reason: reason})
			continue
		}
		a.Route = &route
		a.Status, a.Path = outcome(route, req)
		a.addDestinations(server, c.plan)
		a.addSafeguards(server, c.plan, req.headers[":method"][0])
		return a
	}
	a.Status = http.StatusNotFound
	return a
}

// outcome gives an Answer's Status and Path, for a route that matches.
func outcome(route traffic.Route, req *parsedRequest) (status uint32, path string) {
	policy := route.Policy
	switch {
	case policy.Respond != nil:
		return policy.Respond.Status, ""
	case policy.Redirect != nil:
		path = rewritePath(policy.Redirect.Path, req.path)
		// A query in the redirect replaces the request's.
		if !strings.Contains(path, "?") {
			path += req.query
		}
		return policy.Redirect.Status, path
	case len(route.Split) == 0:
		return http.StatusServiceUnavailable, ""
	}
	return 0, rewritePath(policy.RewritePath, req.path) + req.query
}

func (a *Answer) addDestinations(server Server, plan traffic.Plan) {
	var totalWeight float64
	for _, d := range a.Route.Split {
		totalWeight += float64(d.Weight)
	}
	for _, d := range a.Route.Split {
		percent := 100 * float64(d.Weight) / totalWeight
		a.Destinations = append(a.Destinations, newDestination(server, plan, d.Cluster, percent))
	}
	for _, mirror := range a.Route.Mirrors {
		a.Copies = append(a.Copies, newDestination(server, plan, mirror.Cluster, mirror.Percent))
	}
	if auth := a.Route.Policy.Auth; auth != nil {
		a.AuthServer = new(newDestination(server, plan, auth.Cluster, 100))
	}
}

// newDestination looks up what is behind a cluster.
func newDestination(server Server, plan traffic.Plan, cluster traffic.Cluster, percent float64) Destination {
	d := Destination{Cluster: cluster, Percent: percent}
	byCluster := func(e traffic.Endpoints, c traffic.Cluster) int { return cmp.Compare(e.Cluster, c) }
	if i, found := slices.BinarySearchFunc(plan.Endpoints, cluster, byCluster); found {
		d.Ready = len(plan.Endpoints[i].Ready)
		d.Policy = plan.Endpoints[i].Policy
	}
	parts, _ := cluster.Parts()
	state := server.Rollout(parts.Owner.ID)
	if state == nil || parts.Owner.Kind != input.KindRollout {
		return d
	}
	for _, revision := range state.Revisions {
		if revision.Group == parts.Group {
			d.Role = revision.Role
			d.Version = revision.Version
			break
		}
	}
	return d
}
