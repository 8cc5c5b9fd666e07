package istio

import (
	"encoding/json"
	"fmt"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Istio's CRDs bound few lists, and their lengths multiply. These limits bound the cost of reading an object.
// The Planner bounds the size of the routes that come of it.
const (
	maxHosts        = 1024
	maxGateways     = 128
	maxDestinations = 100
	// maxVirtualHosts counts each host once for each port and server, and on the mesh for each of its names.
	maxVirtualHosts = 8192
	// bytesPerRoute is the length of a rule's JSON that counts as one more route.
	bytesPerRoute = 1024
	// maxForwardBytes bounds the JSON of the tcp and tls rules together.
	maxForwardBytes = 128 << 10
)

// size is what a limiter has counted.
type size struct {
	// routes is the cost of translating the rules once.
	routes int
	// pastLimit is set if the object is too large. Its rules or servers are then not decoded.
	pastLimit *input.Problem
	// forwardsPastLimit is the same for a VirtualService's tcp and tls rules alone.
	forwardsPastLimit *input.Problem
}

// limiter measures a spec before it is decoded, and returns the spec to decode. Past a limit, that has only
// the fields that tell whether the object is for a gateway of ours.
type limiter func(input.Ref, json.RawMessage) (json.RawMessage, size)

// items decodes a list of anything, for its length.
type items []struct{}

// decodeLoosely ignores values of the wrong type. The real decoding reports them.
func decodeLoosely[T any](spec json.RawMessage) (value T) {
	_ = json.Unmarshal(spec, &value)
	return value
}

func limitVirtualService(object input.Ref, spec json.RawMessage) (json.RawMessage, size) {
	vs := decodeLoosely[struct {
		Hosts    items
		Gateways []string
		HTTP     []json.RawMessage
	}](spec)
	var routes, mostDestinations, widestRule int
	for i, rule := range vs.HTTP {
		ruleRoutes, destinations := measureRule(rule)
		routes += ruleRoutes
		if destinations > mostDestinations {
			mostDestinations = destinations
			widestRule = i
		}
	}
	var p *input.Problem
	switch {
	case len(vs.Hosts) > maxHosts:
		p = tooMany(object, "spec.hosts", "hosts", len(vs.Hosts), maxHosts)
	case len(vs.Gateways) > maxGateways:
		p = tooMany(object, "spec.gateways", "gateways", len(vs.Gateways), maxGateways)
	case mostDestinations > maxDestinations:
		what := "destinations in " + jsonfield.Index("spec.http", widestRule)
		p = tooMany(object, "spec.http", what, mostDestinations, maxDestinations)
		p.Fix = "give that rule fewer"
	case routes > readers.MaxRoutes:
		const what = "routes, where each KiB of a rule counts its matches once more"
		p = tooMany(object, "spec.http", what, routes, readers.MaxRoutes)
	default:
		return spec, size{routes: routes}
	}
	gateways := vs.Gateways[:min(len(vs.Gateways), maxGateways)]
	rest, _ := json.Marshal(map[string][]string{"gateways": gateways})
	return rest, size{pastLimit: p}
}

// limitProtectedVirtualService also keeps as many hosts as the limit allows, for they must answer 500.
func limitProtectedVirtualService(object input.Ref, spec json.RawMessage) (json.RawMessage, size) {
	rest, counted := limitVirtualService(object, spec)
	if counted.pastLimit == nil {
		return rest, counted
	}
	vs := decodeLoosely[struct{ Hosts, ExportTo []string }](spec)
	place := decodeLoosely[map[string][]string](rest)
	place["hosts"] = vs.Hosts[:min(len(vs.Hosts), maxHosts)]
	place["exportTo"] = vs.ExportTo
	rest, _ = json.Marshal(place)
	return rest, counted
}

// withForwardLimit takes the tcp and tls rules out of a spec if they are too large, and leaves the rest.
func withForwardLimit(limit limiter) limiter {
	return func(object input.Ref, spec json.RawMessage) (json.RawMessage, size) {
		spec, counted := limit(object, spec)
		if len(spec) <= maxForwardBytes {
			return spec, counted
		}
		fields := decodeLoosely[map[string]json.RawMessage](spec)
		if bytes := len(fields["tcp"]) + len(fields["tls"]); bytes > maxForwardBytes {
			cause := fmt.Sprintf("come to %d bytes, over the limit of %d", bytes, maxForwardBytes)
			counted.forwardsPastLimit = forwardsLeftOut(object, len(fields["tls"]) > 0, cause)
			delete(fields, "tcp")
			delete(fields, "tls")
			spec, _ = json.Marshal(fields)
		}
		return spec, counted
	}
}

func forwardsLeftOut(object input.Ref, hasTLS bool, cause string) *input.Problem {
	field := "spec.tcp"
	if hasTLS {
		field = "spec.tls"
	}
	cause = "its tcp and tls rules " + cause + ", so they are left out"
	const fix = "use wildcard names, or split them among several objects"
	return new(newCollector(object).New(input.Error, input.CodeTooManyRoutes, field, cause, fix))
}

func measureRule(text json.RawMessage) (routes, destinations int) {
	rule := decodeLoosely[struct {
		Match          json.RawMessage
		Route, Mirrors items
	}](text)
	matches := max(1, len(decodeLoosely[items](rule.Match)))
	// Each match gets a copy of the rest of its rule.
	routesPerMatch := 1 + (len(text)-len(rule.Match))/bytesPerRoute
	routes = matches*routesPerMatch + len(rule.Match)/bytesPerRoute
	return routes, len(rule.Route) + len(rule.Mirrors)
}

// limitVirtualHosts bounds what is known only once the Gateways have been looked at.
func (job *virtualServiceJob) limitVirtualHosts(virtualHosts []*virtualHost) *input.Problem {
	if job.hostCount > maxVirtualHosts {
		cause := fmt.Sprintf("its hosts, counted for each port and server, are over the limit of %d", maxVirtualHosts)
		return leftOut(job.vs.Ref, "spec.hosts", cause)
	}
	variants := map[string]bool{}
	for _, at := range virtualHosts {
		variants[at.variant()] = true
	}
	if routes := len(variants) * job.vs.routes; routes > readers.MaxRoutes {
		return tooMany(job.vs.Ref, "spec.http", "routes on all of its ports", routes, readers.MaxRoutes)
	}
	return nil
}

func limitGateway(object input.Ref, spec json.RawMessage) (json.RawMessage, size) {
	gateway := decodeLoosely[struct {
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
	return rest, size{pastLimit: tooMany(object, "spec.servers", "hosts", hosts, maxHosts)}
}

func tooMany(object input.Ref, field, what string, count, limit int) *input.Problem {
	return leftOut(object, field, fmt.Sprintf("it has %d %s, over the limit of %d", count, what, limit))
}

// leftOut makes the Problem of an object that is past a limit.
func leftOut(object input.Ref, field, cause string) *input.Problem {
	cause += ", so all of it is left out"
	const fix = "use wildcard hosts or fewer matches, or split it into several objects"
	return new(newCollector(object).New(input.Error, input.CodeTooManyRoutes, field, cause, fix))
}
