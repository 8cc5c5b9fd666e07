package istio

import (
	"encoding/json"
	"fmt"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// Istio's CRDs bound few lists, and these multiply. What their rules weigh in the end is the Planner's to bound.
const (
	maxHosts        = 1024
	maxGateways     = 128
	maxDestinations = 100
	// maxPlaces counts each host once for each port and server, and on the mesh for each of its names.
	maxPlaces = 8192
)

// limiter counts before anything is decoded. Past a limit it gives the Problem, and a spec with no more than says whose object it is.
type limiter func(rollout.Ref, json.RawMessage) (json.RawMessage, *rollout.Problem)

// items counts those of a list, whatever they are.
type items []struct{}

// countable leaves what has the wrong type to the decoder, which names it.
func countable[T any](spec json.RawMessage) (counted T) {
	_ = json.Unmarshal(spec, &counted)
	return counted
}

func limitVirtualService(object rollout.Ref, spec json.RawMessage) (json.RawMessage, *rollout.Problem) {
	vs := countable[struct {
		Hosts    items
		Gateways []string
		HTTP     []struct{ Match, Route, Mirrors items }
	}](spec)
	routes, widest := 0, 0
	for _, rule := range vs.HTTP {
		routes += routesOf(len(rule.Match), len(rule.Route)+len(rule.Mirrors))
		widest = max(widest, len(rule.Route)+len(rule.Mirrors))
	}
	var p *rollout.Problem
	switch {
	case len(vs.Hosts) > maxHosts:
		p = oversize(object, "spec.hosts", "hosts", len(vs.Hosts), maxHosts)
	case len(vs.Gateways) > maxGateways:
		p = oversize(object, "spec.gateways", "gateways", len(vs.Gateways), maxGateways)
	case widest > maxDestinations:
		p = oversize(object, "spec.http", "destinations in one rule", widest, maxDestinations)
	case routes > rollout.MaxRoutes:
		p = oversize(object, "spec.http", "routes", routes, rollout.MaxRoutes)
	default:
		return spec, nil
	}
	rest, _ := json.Marshal(map[string][]string{"gateways": vs.Gateways[:min(len(vs.Gateways), maxGateways)]})
	return rest, p
}

// routesOf counts a rule's matches. One with many destinations counts as several, as each match has them all.
func routesOf(matches, destinations int) int { return max(1, matches) * (1 + destinations/10) }

// limitPlaces bounds what is known only once the Gateways have been looked at.
func (r *reading) limitPlaces(places []*place) *rollout.Problem {
	if r.offers > maxPlaces {
		p := oversize(r.vs.Ref, "spec.hosts", "", 0, 0)
		p.Cause = fmt.Sprintf("its hosts, counted for each port and server, are over the limit of %d, so all of it is left out", maxPlaces)
		return p
	}
	ways := map[string]bool{}
	for _, at := range places {
		ways[at.way()] = true
	}
	routes := 0
	for _, rule := range r.vs.spec.Http {
		routes += len(ways) * routesOf(len(rule.Match), len(rule.Route)+len(rule.Mirrors))
	}
	if routes > rollout.MaxRoutes {
		return oversize(r.vs.Ref, "spec.http", "routes on all of its ports", routes, rollout.MaxRoutes)
	}
	return nil
}

func limitGateway(object rollout.Ref, spec json.RawMessage) (json.RawMessage, *rollout.Problem) {
	gateway := countable[struct {
		Selector json.RawMessage
		Servers  []struct{ Hosts items }
	}](spec)
	hosts := 0
	for _, server := range gateway.Servers {
		hosts += max(1, len(server.Hosts))
	}
	if hosts <= maxHosts {
		return spec, nil
	}
	rest, _ := json.Marshal(map[string]json.RawMessage{"selector": gateway.Selector})
	return rest, oversize(object, "spec.servers", "hosts", hosts, maxHosts)
}

func oversize(object rollout.Ref, field, what string, count, limit int) *rollout.Problem {
	return &rollout.Problem{
		Code: rollout.CodeTooManyRoutes, Severity: rollout.Error, Object: object, Field: field,
		Cause: fmt.Sprintf("it has %d %s, over the limit of %d, so all of it is left out", count, what, limit),
		Fix:   "use wildcard hosts or fewer matches, or split it into several objects",
	}
}
