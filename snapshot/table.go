package snapshot

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
)

const (
	mirrorHeader = "x-rollout-mirror"
	// noCluster never exists, so a share that names it answers 500.
	noCluster = Reserved + "-invalid-backend"
	// defaultBodyLimit is the longest fixed answer that Envoy takes unless it is told otherwise.
	defaultBodyLimit = 4096
)

var (
	// notFound ends every host. A request with no route at all would look like a miss of the scope.
	notFound = &routev3.Route{
		Name:     "not-found",
		Match:    routeMatch(rollout.Match{}),
		Metadata: scopeFound,
		Action:   respond(rollout.Response{Status: http.StatusNotFound}),
	}
	disabled   = constant(&routev3.FilterConfig{Disabled: true})
	markMirror = []*mutationv3.HeaderMutation{{Action: &mutationv3.HeaderMutation_Append{Append: setHeader(mirrorHeader, "true")}}}
)

func table(t rollout.Table, s Settings) (xds.Resource, error) {
	var b builder
	out := &routev3.RouteConfiguration{
		Name:                     t.Name,
		TypedPerFilterConfig:     skippedFilters(t),
		RequestHeadersToRemove:   []string{scopeHeader},
		IgnorePortInHostMatching: true,
	}
	if s.RevisionHeader != "" {
		out.ResponseHeadersToAdd = []*corev3.HeaderValueOption{setHeader(s.RevisionHeader, hashFormat)}
	}
	catchAll := false
	bodyLimit := defaultBodyLimit
	for _, h := range t.Hosts {
		host := b.virtualHost(t.Name, h)
		catchAll = catchAll || slices.Contains(host.Domains, "*")
		for _, r := range h.Routes {
			if r.Policy.Respond != nil {
				bodyLimit = max(bodyLimit, len(r.Policy.Respond.Body))
			}
		}
		out.VirtualHosts = append(out.VirtualHosts, host)
	}
	if !catchAll {
		out.VirtualHosts = append(out.VirtualHosts, &routev3.VirtualHost{Name: t.Name, Domains: []string{"*"}, Routes: []*routev3.Route{notFound}})
	}
	if bodyLimit > defaultBodyLimit {
		out.MaxDirectResponseBodySizeBytes = wrapperspb.UInt32(uint32(bodyLimit))
	}
	b.needs = withEndpoints(b.needs)
	return b.finish(xds.Table, t.Name, out)
}

// skippedFilters are those that no route of the table uses. Envoy chooses a request's filters by its first route, and a
// later filter may move it to another route of the table, so one route that uses a filter keeps it for all.
func skippedFilters(t rollout.Table) map[string]*anypb.Any {
	// A request for a wildcard host has no first route, so it gets every filter anyway.
	if isWildcardTable(t.Name) {
		return skipFallback
	}
	skipped := maps.Clone(skipFallback)
	skipped[corsFilter] = disabled
	skipped[faultFilter] = disabled
	for _, h := range t.Hosts {
		for _, r := range h.Routes {
			if r.Policy.CORS != nil {
				delete(skipped, corsFilter)
			}
			if r.Policy.Fault != nil {
				delete(skipped, faultFilter)
			}
		}
	}
	return skipped
}

func isWildcardTable(name string) bool { return strings.HasSuffix(name, "/*") }

// withEndpoints names each cluster once, in order, and its endpoints after it.
func withEndpoints(clusters []xds.Key) []xds.Key {
	slices.SortFunc(clusters, func(x, y xds.Key) int { return strings.Compare(x.Name, y.Name) })
	clusters = slices.Compact(clusters)
	needs := slices.Grow([]xds.Key(nil), 2*len(clusters))
	for _, c := range clusters {
		needs = append(needs, c, xds.Key{Type: xds.Endpoints, Name: c.Name})
	}
	return needs
}

func (b *builder) virtualHost(table string, h rollout.Host) *routev3.VirtualHost {
	host := &routev3.VirtualHost{Name: table, Domains: h.Names}
	// A retry policy is most of a route's bytes, so the host has that of its last route, which is seldom a special one.
	var inherited rollout.Policy
	for _, r := range slices.Backward(h.Routes) {
		if forwards(r) {
			inherited = r.Policy
			host.RetryPolicy = retryPolicy(inherited)
			break
		}
	}
	for _, r := range h.Routes {
		if r.Sticky.Cookie != "" && len(r.Split) > 0 {
			host.Routes = append(host.Routes, firstVisit(b.route(r, inherited), r.Sticky.Cookie))
		}
		host.Routes = append(host.Routes, b.route(r, inherited))
	}
	if !isWildcardTable(table) {
		// The scope has already matched the name.
		host.Domains = []string{"*"}
		// The fallback always ends at the wildcard table, so only the others must say that it has found them.
		for _, r := range host.Routes {
			r.Metadata = scopeFound
		}
	}
	host.Routes = append(host.Routes, notFound)
	return host
}

func forwards(r rollout.Route) bool {
	return r.Policy.Respond == nil && r.Policy.Redirect == nil && len(r.Split) > 0
}

// route leaves its retries to the host if they are those of inherited.
func (b *builder) route(r rollout.Route, inherited rollout.Policy) *routev3.Route {
	p := r.Policy
	out := &routev3.Route{
		Name:                    r.Name,
		Match:                   routeMatch(r.Match),
		TypedPerFilterConfig:    b.filterConfig(p),
		RequestHeadersToAdd:     addHeaders(p.Headers.Request),
		RequestHeadersToRemove:  p.Headers.Request.Remove,
		ResponseHeadersToAdd:    addHeaders(p.Headers.Response),
		ResponseHeadersToRemove: p.Headers.Response.Remove,
	}
	switch {
	case p.Respond != nil:
		out.Action = respond(*p.Respond)
	case p.Redirect != nil:
		out.Action = &routev3.Route_Redirect{Redirect: b.redirect(*p.Redirect)}
	case len(r.Split) == 0:
		out.Action = respond(rollout.Response{Status: http.StatusServiceUnavailable})
	default:
		out.Action = &routev3.Route_Route{Route: b.forward(r, inherited)}
	}
	return out
}

func (b *builder) forward(r rollout.Route, inherited rollout.Policy) *routev3.RouteAction {
	p := r.Policy
	a := &routev3.RouteAction{
		Timeout:      durationpb.New(p.Timeout),
		RegexRewrite: rewrite(p.RewritePath),
	}
	if !sameRetries(p, inherited) {
		a.RetryPolicy = retryPolicy(p)
	}
	if longest := max(p.Timeout, p.TryTimeout); longest > streamIdleTimeout {
		a.IdleTimeout = durationpb.New(longest)
	}
	if p.RewriteHost != "" {
		a.HostRewriteSpecifier = &routev3.RouteAction_HostRewriteLiteral{HostRewriteLiteral: p.RewriteHost}
	}
	for _, m := range r.Mirrors {
		a.RequestMirrorPolicies = append(a.RequestMirrorPolicies, &routev3.RouteAction_RequestMirrorPolicy{
			Cluster:                       b.need(m.Cluster),
			RuntimeFraction:               &corev3.RuntimeFractionalPercent{DefaultValue: fraction(m.Percent)},
			DisableShadowHostSuffixAppend: true,
			RequestHeadersMutations:       markMirror,
		})
	}
	split := &routev3.WeightedCluster{}
	for _, d := range r.Split {
		if d.Cluster == "" {
			a.ClusterNotFoundResponseCode = routev3.RouteAction_INTERNAL_SERVER_ERROR
		}
		split.Clusters = append(split.Clusters, &routev3.WeightedCluster_ClusterWeight{
			Name:                    b.need(d.Cluster),
			Weight:                  wrapperspb.UInt32(d.Weight),
			RequestHeadersToAdd:     addHeaders(d.Headers.Request),
			RequestHeadersToRemove:  d.Headers.Request.Remove,
			ResponseHeadersToAdd:    addHeaders(d.Headers.Response),
			ResponseHeadersToRemove: d.Headers.Response.Remove,
		})
	}
	a.ClusterSpecifier = &routev3.RouteAction_WeightedClusters{WeightedClusters: split}
	if r.Sticky != (rollout.Sticky{}) {
		stick(a, r.Sticky)
	}
	return a
}

// need records that the table names c, and returns the name to use.
func (b *builder) need(c rollout.Cluster) string {
	if c == "" {
		return noCluster
	}
	b.needs = append(b.needs, xds.Key{Type: xds.Cluster, Name: string(c)})
	return string(c)
}

func respond(r rollout.Response) *routev3.Route_DirectResponse {
	a := &routev3.DirectResponseAction{Status: r.Status}
	if r.Body != "" {
		a.Body = inline(r.Body)
	}
	return &routev3.Route_DirectResponse{DirectResponse: a}
}
