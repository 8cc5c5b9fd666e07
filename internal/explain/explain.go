package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

// Server is what an explanation reads of a running server, or of a simulated one.
type Server interface {
	Ready() bool
	Gateways() []traffic.Gateway
	Plan(gateway string) traffic.Plan
	Rollout(input.ID) *traffic.State
	Settings(gateway string) snapshot.Settings
}

// Explanation says where a request goes on each listener that could take it.
type Explanation struct {
	Answers []Answer `json:"answers"`
	Notes   []string `json:"notes,omitempty"`
	// Problems are those of the manifests or, from a server, of the Rollouts on the request's way.
	Problems []input.Problem `json:"problems"`
}

// Follow explains a request. It fails only if the request is not valid.
func Follow(server Server, r Request) (Explanation, error) {
	req, err := r.parse(snapshot.Settings{})
	if err != nil {
		return Explanation{}, err
	}
	e := Explanation{Answers: []Answer{}, Problems: []input.Problem{}}
	candidates, otherHosts := bestCandidates(server, r)
	if len(candidates) == 0 {
		e.Notes = unservedNotes(server, req, otherHosts)
		return e, nil
	}
	for _, c := range candidates {
		answer, notes := c.follow(server)
		if c.gateway.Withheld {
			notes = append(notes, "gateway "+c.gateway.Name+" is withheld: its proxies keep the routes that they had")
		}
		e.Answers = append(e.Answers, answer)
		for _, note := range notes {
			if !slices.Contains(e.Notes, note) {
				e.Notes = append(e.Notes, note)
			}
		}
	}
	for _, id := range rolloutsOf(e.Answers) {
		if state := server.Rollout(id); state != nil {
			e.Notes = append(e.Notes, rolloutNotes(state)...)
			e.Problems = append(e.Problems, state.Problems...)
		}
	}
	return e, nil
}

// candidate is a listener that serves the request's host.
type candidate struct {
	gateway  traffic.Gateway
	plan     traffic.Plan
	listener traffic.Listener
	// req is the request as the gateway's settings leave it.
	req *parsedRequest
	// host is the name or wildcard that matches the request, and routes are that host's.
	host   string
	routes []traffic.Route
	// connection is set if the listener reads no request, and server is then the one that the SNI name belongs to.
	connection *Connection
	server     traffic.TLSServer
}

func (c candidate) follow(server Server) (Answer, []string) {
	if c.connection != nil {
		return c.followConnection(server)
	}
	forwarded, notes := c.req.withForwardingHeaders(c.gateway.Name, c.listener, server.Settings(c.gateway.Name))
	return c.answer(server, forwarded), slices.Concat(c.req.notes, notes, c.notes())
}

// bestCandidates finds the listeners that serve the request's host, and keeps those whose port and scheme
// fit the URL best. If there is none, otherHosts are the names that are served.
func bestCandidates(server Server, r Request) (best []candidate, otherHosts []string) {
	bestFit := otherScheme
	for _, gateway := range server.Gateways() {
		plan := server.Plan(gateway.Name)
		req, _ := r.parse(server.Settings(gateway.Name)) // No setting makes a request invalid.
		for _, listener := range plan.Listeners {
			c := candidate{gateway: gateway, plan: plan, listener: listener, req: req}
			if !c.findConnection() {
				otherHosts = append(otherHosts, c.findRoutes()...)
			}
			fit := fitOf(listener, req)
			if c.host == "" || fit < bestFit {
				continue
			}
			if fit > bestFit {
				bestFit = fit
				best = nil
			}
			best = append(best, c)
		}
	}
	return best, otherHosts
}

// findRoutes sets host and routes, if the listener answers the request. It returns findHost's others.
func (c *candidate) findRoutes() (others []string) {
	c.host, c.routes, others = findHost(c.plan, c.listener.Port, c.req.host)
	if c.req.earlyStatus != 0 {
		// Envoy does not look up the host, so any listener answers.
		c.host = cmp.Or(c.host, hostname.Any)
	}
	if c.host == "" && c.isMisdirected() {
		c.host = serverFor(c.listener.TLS, c.req.host).Name
	}
	return others
}

// listenerFit ranks a listener for a URL, from worst to best. Even the worst may get the request,
// as a load balancer in front can change the port and end TLS.
type listenerFit int

const (
	otherScheme listenerFit = iota
	sameScheme
	defaultPortOfScheme
	samePort
)

func fitOf(listener traffic.Listener, req *parsedRequest) listenerFit {
	// A TCP listener takes either scheme.
	fitsScheme := listener.TCP || req.tls == listener.HasSNI()
	switch {
	case listener.Port == req.port:
		return samePort
	case !fitsScheme:
		return otherScheme
	case listener.Port == req.defaultPort():
		return defaultPortOfScheme
	}
	return sameScheme
}

func (req *parsedRequest) defaultPort() uint32 {
	if req.tls {
		return 443
	}
	return 80
}

// findHost finds the most specific host on a port that matches the wanted name.
// Unless that is the name itself, it also lists the port's other exact names.
func findHost(plan traffic.Plan, port uint32, wanted string) (best string, routes []traffic.Route, others []string) {
	for _, table := range plan.Tables {
		if table.Port != port {
			continue
		}
		for _, host := range table.Hosts {
			for _, name := range host.Names {
				switch {
				case name == wanted:
					return name, host.Routes, nil
				case !hostname.IsWildcard(name):
					others = append(others, name)
				case wildcardMatches(name, wanted) && len(name) > len(best):
					best = name
					routes = host.Routes
				}
			}
		}
	}
	return best, routes, others
}

// wildcardMatches also compares lengths, because Envoy's "*" stands for at least one character.
func wildcardMatches(wildcard, name string) bool {
	return hostname.Covers(wildcard, name) && len(name) >= len(wildcard)
}

func unknownHostNote(host string, served []string) string {
	note := fmt.Sprintf("no gateway serves the host %q, so the answer is 404", host)
	isItsLongForm := func(name string) bool { return mesh.InClusterDomain(name) && strings.HasPrefix(name, host+".") }
	if !strings.Contains(host, ".") && slices.ContainsFunc(served, isItsLongForm) {
		return note + "; a short name is served only for the namespace of --mesh-short-names, or the chart's shortNames"
	}
	if nearest := spelling.Nearest(host, served); nearest != "" {
		note += "; " + spelling.Suggest(nearest)
	}
	return note
}

// notes say why a real request may get another answer from this listener.
func (c candidate) notes() []string {
	notes := c.tlsNotes()
	if c.req.tls && len(c.listener.TLS) == 0 {
		notes = append(notes, c.port()+" has no TLS, so this is the answer behind a balancer that ends it")
	}
	return notes
}

// rolloutsOf lists the Rollouts of the routes that match, sorted and once each.
func rolloutsOf(answers []Answer) []input.ID {
	var ids []input.ID
	for _, a := range answers {
		if a.Route != nil {
			ids = append(ids, a.Route.Rollout)
		}
	}
	slices.SortFunc(ids, input.ID.Compare)
	return slices.Compact(ids)
}

// rolloutNotes give the reasons for an answer that lie in a Rollout's state, and do not show in its routes.
func rolloutNotes(s *traffic.State) []string {
	var notes []string
	switch {
	case s.Aborted:
		notes = append(notes, "it is aborted, so it has no header or mirror route")
	case s.Promoted && len(s.Steps) > 0:
		notes = append(notes, "no update is under way, so no step applies")
	case s.Step < len(s.Steps):
		notes = append(notes, fmt.Sprintf("it is at step %d/%d: %s", s.Step, len(s.Steps), s.Steps[s.Step]))
	}
	if !slices.Equal(s.Asked, s.Split) {
		notes = append(notes, "a revision has no ready pod, so another takes its share")
	}
	for _, route := range s.Managed {
		if !route.Live && !OnlyForwarded(s.Served) {
			notes = append(notes, fmt.Sprintf("route %q is left out until the canary has a ready pod", route.Name))
		}
	}
	notes = append(notes, s.Notes...)
	for i, note := range notes {
		notes[i] = fmt.Sprintf("Rollout %s: %s", s.ID, note)
	}
	return notes
}
