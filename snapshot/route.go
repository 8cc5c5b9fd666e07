package snapshot

import (
	"net/http"
	"slices"
	"time"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

const (
	mirrorHeader = "x-rollout-mirror"
	// noCluster never exists, so a share that names it answers 500.
	noCluster = Reserved + "-invalid-backend"
)

var markMirror = []*mutationv3.HeaderMutation{writeMutation(setHeader(mirrorHeader, "true"))}

// hostDefaults is what a route gets from its virtual host and its listener, unless it says otherwise.
type hostDefaults struct {
	// policy is the one whose retries the virtual host has.
	policy traffic.Policy
	// retriesByHeader says that the virtual host adds retryOnHeader.
	retriesByHeader bool
	idleTimeout     time.Duration
}

// routes builds one route. In front of it go those that take some of its requests, and treat them differently.
func (b *builder) routes(r traffic.Route, host hostDefaults) []*routev3.Route {
	if !forwards(r) {
		return []*routev3.Route{b.route(r, host)}
	}
	var out []*routev3.Route
	if needsTwins(r) {
		out = append(out, b.getRoute(forWebSockets(r), host))
	}
	if r.Rescue != nil {
		out = append(out, b.rescueRoute(r, host))
	}
	if host.doubles(r) {
		out = append(out, b.route(forOtherMethods(r), host))
	}
	return append(out, b.route(host.forIdempotent(r), host))
}

// getRoute builds the one of r's routes that a GET would take.
func (b *builder) getRoute(r traffic.Route, host hostDefaults) *routev3.Route {
	if r.Rescue != nil && slices.Contains(r.Rescue.Methods, http.MethodGet) {
		return b.rescueRoute(r, host)
	}
	return b.route(host.forIdempotent(r), host)
}

func (b *builder) route(r traffic.Route, host hostDefaults) *routev3.Route {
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
	if r.Guarded != nil {
		out.Metadata = metadata(guardNamespace, label{markKey, markOf(r)})
		out.RequestHeadersToAdd = append(out.RequestHeadersToAdd, setHeader(guardedHeader, "true"))
	}
	if host.retriesByHeader && forwards(r) && !retriesResets(r) {
		// This keeps out the host's header, and is no condition that Envoy knows.
		out.RequestHeadersToAdd = append(out.RequestHeadersToAdd, retryHeader("none"))
	}
	switch {
	case p.Respond != nil:
		out.Action = respond(*p.Respond)
	case p.Redirect != nil:
		out.Action = &routev3.Route_Redirect{Redirect: b.redirect(*p.Redirect)}
	case len(r.Split) == 0:
		out.Action = respond(traffic.Response{Status: http.StatusServiceUnavailable})
	default:
		out.Action = &routev3.Route_Route{Route: b.forward(r, host)}
	}
	return out
}

// forwards reports whether a route sends requests to clusters, and does not answer them itself.
func forwards(r traffic.Route) bool {
	return r.Policy.Respond == nil && r.Policy.Redirect == nil && len(r.Split) > 0
}

func (b *builder) forward(r traffic.Route, host hostDefaults) *routev3.RouteAction {
	p := r.Policy
	a := &routev3.RouteAction{
		Timeout:      durationpb.New(p.Timeout),
		RegexRewrite: rewrite(p.RewritePath),
		IdleTimeout:  host.idleTimeoutOf(p),
	}
	if !sameRetries(p, host.policy) {
		a.RetryPolicy = retryPolicy(p)
	}
	if p.RewriteHost != "" {
		a.HostRewriteSpecifier = &routev3.RouteAction_HostRewriteLiteral{HostRewriteLiteral: p.RewriteHost}
	}
	for _, m := range r.Mirrors {
		mutations := markMirror
		if m.Guarded && r.Guarded != nil {
			mutations = markCopy(r)
		}
		a.RequestMirrorPolicies = append(a.RequestMirrorPolicies, &routev3.RouteAction_RequestMirrorPolicy{
			Cluster:                       b.needCluster(m.Cluster),
			RuntimeFraction:               &corev3.RuntimeFractionalPercent{DefaultValue: fraction(m.Percent)},
			DisableShadowHostSuffixAppend: true,
			RequestHeadersMutations:       mutations,
		})
	}
	b.setSplit(a, r.Split)
	if r.Sticky != (traffic.Sticky{}) {
		makeSticky(a, r.Sticky)
	}
	return a
}

// idleTimeoutOf is nil where the listener's will do. That must not end a request that a rule allows to take longer.
func (h hostDefaults) idleTimeoutOf(p traffic.Policy) *durationpb.Duration {
	longest := max(p.Timeout, p.TryTimeout)
	switch {
	case p.NoIdleTimeout:
		return durationpb.New(0)
	case h.idleTimeout > 0 && longest > h.idleTimeout:
		return durationpb.New(longest)
	}
	return nil
}

// setSplit writes the weighted clusters, which are what a weight step changes.
func (b *builder) setSplit(a *routev3.RouteAction, split []traffic.Destination) {
	weighted := &routev3.WeightedCluster{}
	for _, d := range split {
		if d.Cluster == "" {
			a.ClusterNotFoundResponseCode = routev3.RouteAction_INTERNAL_SERVER_ERROR
		}
		weighted.Clusters = append(weighted.Clusters, &routev3.WeightedCluster_ClusterWeight{
			Name:                    b.needCluster(d.Cluster),
			Weight:                  wrapperspb.UInt32(d.Weight),
			RequestHeadersToAdd:     addHeaders(d.Headers.Request),
			RequestHeadersToRemove:  d.Headers.Request.Remove,
			ResponseHeadersToAdd:    addHeaders(d.Headers.Response),
			ResponseHeadersToRemove: d.Headers.Response.Remove,
		})
	}
	a.ClusterSpecifier = &routev3.RouteAction_WeightedClusters{WeightedClusters: weighted}
}

// needCluster adds c to the table's Needs, and returns the name to use.
func (b *builder) needCluster(c traffic.Cluster) string {
	if c == "" {
		return noCluster
	}
	b.needs = append(b.needs, xds.Key{Type: xds.Cluster, Name: string(c)})
	return string(c)
}

func respond(r traffic.Response) *routev3.Route_DirectResponse {
	a := &routev3.DirectResponseAction{Status: r.Status}
	if r.Body != "" {
		a.Body = inline(r.Body)
	}
	return &routev3.Route_DirectResponse{DirectResponse: a}
}
