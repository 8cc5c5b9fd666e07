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

// size is what a limiter has counted.
type size struct {
	// routes is what reading the rules once costs.
	routes int
	// oversize is set if the object is past a limit. Its rules or servers are then not decoded.
	oversize *rollout.Problem
}

// limiter counts before anything is decoded. Past a limit it gives a spec with no more than says whose object it is.
type limiter func(rollout.Ref, json.RawMessage) (json.RawMessage, size)

// items counts those of a list, whatever they are.
type items []struct{}

// countable leaves what has the wrong type to the decoder, which names it.
func countable[T any](spec json.RawMessage) (counted T) {
	_ = json.Unmarshal(spec, &counted)
	return counted
}

func limitVirtualService(object rollout.Ref, spec json.RawMessage) (json.RawMessage, size) {
	vs := countable[struct {
		Hosts    items
		Gateways []string
		HTTP     []json.RawMessage
	}](spec)
	routes, widest, widestRule := 0, 0, 0
	for i, text := range vs.HTTP {
		rule := countable[struct {
			Match          json.RawMessage
			Route, Mirrors items
		}](text)
		// Each match gets a copy of the rest of its rule.
		const bytesPerRoute = 1024
		matches := max(1, len(countable[items](rule.Match)))
		routes += matches*(1+(len(text)-len(rule.Match))/bytesPerRoute) + len(rule.Match)/bytesPerRoute
		if n := len(rule.Route) + len(rule.Mirrors); n > widest {
			widest = n
			widestRule = i
		}
	}
	var p *rollout.Problem
	switch {
	case len(vs.Hosts) > maxHosts:
		p = oversize(object, "spec.hosts", "hosts", len(vs.Hosts), maxHosts)
	case len(vs.Gateways) > maxGateways:
		p = oversize(object, "spec.gateways", "gateways", len(vs.Gateways), maxGateways)
	case widest > maxDestinations:
		p = oversize(object, "spec.http", "destinations in "+index("spec.http", widestRule), widest, maxDestinations)
		p.Fix = "give that rule fewer"
	case routes > rollout.MaxRoutes:
		p = oversize(object, "spec.http", "routes, where each KiB of a rule counts its matches once more", routes, rollout.MaxRoutes)
	default:
		return spec, size{routes: routes}
	}
	rest, _ := json.Marshal(map[string][]string{"gateways": vs.Gateways[:min(len(vs.Gateways), maxGateways)]})
	return rest, size{oversize: p}
}

// limitPlaces bounds what is known only once the Gateways have been looked at.
func (r *reading) limitPlaces(places []*place) *rollout.Problem {
	if r.offers > maxPlaces {
		return leftOut(r.vs.Ref, "spec.hosts", fmt.Sprintf("its hosts, counted for each port and server, are over the limit of %d", maxPlaces))
	}
	ways := map[string]bool{}
	for _, at := range places {
		ways[at.way()] = true
	}
	if routes := len(ways) * r.vs.routes; routes > rollout.MaxRoutes {
		return oversize(r.vs.Ref, "spec.http", "routes on all of its ports", routes, rollout.MaxRoutes)
	}
	return nil
}

func limitGateway(object rollout.Ref, spec json.RawMessage) (json.RawMessage, size) {
	gateway := countable[struct {
		Selector json.RawMessage
		Servers  []struct{ Hosts items }
	}](spec)
	hosts := 0
	for _, server := range gateway.Servers {
		hosts += max(1, len(server.Hosts))
	}
	if hosts <= maxHosts {
		return spec, size{}
	}
	rest, _ := json.Marshal(map[string]json.RawMessage{"selector": gateway.Selector})
	return rest, size{oversize: oversize(object, "spec.servers", "hosts", hosts, maxHosts)}
}

func oversize(object rollout.Ref, field, what string, count, limit int) *rollout.Problem {
	return leftOut(object, field, fmt.Sprintf("it has %d %s, over the limit of %d", count, what, limit))
}

func leftOut(object rollout.Ref, field, cause string) *rollout.Problem {
	return &rollout.Problem{
		Code: rollout.CodeTooManyRoutes, Severity: rollout.Error, Object: object, Field: field,
		Cause: cause + ", so all of it is left out",
		Fix:   "use wildcard hosts or fewer matches, or split it into several objects",
	}
}
