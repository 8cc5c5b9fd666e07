package snapshot

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// defaultBodyLimit is the longest body of a direct response that Envoy takes unless it is told otherwise.
const defaultBodyLimit = 4096

var (
	// notFound is the last route of every virtual host. Without it, scopeScript would take a request
	// that matches no route for one that matches no scope.
	notFound = &routev3.Route{
		Name:     "not-found",
		Match:    routeMatch(traffic.Match{}),
		Metadata: scopeFound,
		Action:   respond(traffic.Response{Status: http.StatusNotFound}),
	}
	disabled = constant(&routev3.FilterConfig{Disabled: true})
)

// table encodes a RouteConfiguration. It Needs each cluster that its routes name, and that cluster's endpoints.
func table(t traffic.Table, s Settings) (xds.Resource, error) {
	var b builder
	out := &routev3.RouteConfiguration{
		Name:                     t.Name,
		TypedPerFilterConfig:     skippedFilters(t),
		RequestHeadersToRemove:   append([]string{scopeHeader}, labelsToRemove(t)...),
		IgnorePortInHostMatching: true,
	}
	if s.RevisionHeader != "" {
		out.ResponseHeadersToAdd = []*corev3.HeaderValueOption{setHeader(s.RevisionHeader, hashFormat)}
	}
	hasCatchAll := false
	for _, h := range t.Hosts {
		host := b.virtualHost(t.Name, h, s)
		hasCatchAll = hasCatchAll || slices.Contains(host.Domains, "*")
		out.VirtualHosts = append(out.VirtualHosts, host)
	}
	if !hasCatchAll {
		out.VirtualHosts = append(out.VirtualHosts, &routev3.VirtualHost{
			Name:    t.Name,
			Domains: []string{"*"},
			Routes:  append(misdirectedRoutes([]string{"*"}, t.Others), notFound),
		})
	}
	if longest := longestBody(t); longest > defaultBodyLimit {
		out.MaxDirectResponseBodySizeBytes = wrapperspb.UInt32(uint32(longest))
	}
	b.needs = withEndpoints(b.needs)
	return b.finish(xds.Table, t.Name, out)
}

func (b *builder) virtualHost(table string, h traffic.Host, s Settings) *routev3.VirtualHost {
	host := &routev3.VirtualHost{Name: table, Domains: h.Names, Routes: misdirectedRoutes(h.Names, h.Admission)}
	defaults := hostDefaults{retriesByHeader: retriesByHeader(h.Routes), idleTimeout: s.streamIdleTimeout()}
	if defaults.retriesByHeader {
		setRetryHeader(host)
	}
	// A retry policy is most of a route's bytes, so routes inherit theirs from the virtual host where they can.
	// It takes that of the last route, which is seldom a special one.
	for _, r := range slices.Backward(h.Routes) {
		if forwards(r) {
			defaults.policy = defaults.forIdempotent(r).Policy
			host.RetryPolicy = retryPolicy(defaults.policy)
			host.RequestBodyBufferLimit = wrapperspb.UInt64(retriedBodyLimit)
			break
		}
	}
	for i, r := range h.Routes {
		var routes []*routev3.Route
		if r.Sticky.Cookie != "" && len(r.Split) > 0 {
			for _, route := range b.routes(r, defaults) {
				routes = append(routes, firstVisit(route, r.Sticky.Cookie))
			}
		}
		routes = append(routes, b.routes(r, defaults)...)
		if r.Policy.Protects() {
			routes = b.protect(routes, r, ruleName(h.Routes[i:]), s)
		}
		host.Routes = append(host.Routes, routes...)
	}
	if !isWildcardTable(table) {
		// The scope has already matched the name.
		host.Domains = []string{"*"}
		// scopeScript tries the wildcard table last, so only the routes of other tables need to stop it.
		for _, r := range host.Routes {
			r.Metadata = joinMetadata(r.Metadata, scopeFound)
		}
	}
	host.Routes = append(host.Routes, notFound)
	return host
}

// longestBody is the length of the table's longest direct response.
func longestBody(t traffic.Table) int {
	longest := 0
	for _, h := range t.Hosts {
		for _, r := range h.Routes {
			if r.Policy.Respond != nil {
				longest = max(longest, len(r.Policy.Respond.Body))
			}
		}
	}
	return longest
}

// skippedFilters disables the HTTP filters that no route of the table uses. It cannot go route by route: Envoy picks
// a request's filters by the route that it matches first, and a filter may then move it to another of the table.
func skippedFilters(t traffic.Table) map[string]*anypb.Any {
	// A request for a wildcard host matches no route until scopeScript has run, so it gets every filter anyway.
	if isWildcardTable(t.Name) {
		return skipFallback
	}
	skipped := maps.Clone(skipFallback)
	skipped[corsFilter] = disabled
	skipped[faultFilter] = disabled
	skipped[authFilter] = disabled
	skipped[forgeryFilter] = disabled
	for _, h := range t.Hosts {
		for _, r := range h.Routes {
			if r.Policy.CORS != nil {
				delete(skipped, corsFilter)
			}
			if r.Policy.Fault != nil {
				delete(skipped, faultFilter)
			}
			if r.Policy.Auth != nil {
				delete(skipped, authFilter)
				delete(skipped, forgeryFilter)
			}
		}
	}
	return skipped
}

func isWildcardTable(name string) bool { return strings.HasSuffix(name, "/*") }

// withEndpoints sorts the clusters, drops repeats, and adds each one's endpoints after it.
func withEndpoints(clusters []xds.Key) []xds.Key {
	slices.SortFunc(clusters, func(x, y xds.Key) int { return strings.Compare(x.Name, y.Name) })
	clusters = slices.Compact(clusters)
	needs := slices.Grow([]xds.Key(nil), 2*len(clusters))
	for _, c := range clusters {
		needs = append(needs, c, xds.Key{Type: xds.Endpoints, Name: c.Name})
	}
	return needs
}
