package snapshot

import (
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	compositev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/composite/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	headersv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Every listener has authFilter, which does nothing by itself. A route with an ExternalAuth gives it a whole ext_authz
// filter to run. So a team's first ExternalAuth changes no listener, and covers the connections that are open.
const (
	authFilter = Reserved + ".auth"
	// forgeryFilter removes the client's values of the headers that the server may set, in case it sets none.
	forgeryFilter = Reserved + ".auth-headers"
	authTimeout   = 10 * time.Second

	// ownHeaders are the proxy's, and no server may write them.
	ownHeaders = "x-rollout-.*"
	// answerHeaders describe an HTTP server's answer. In the request they would misdescribe its body or its connection.
	answerHeaders = "content-.*|transfer-encoding|connection|keep-alive|upgrade|date|server"
)

// staysInRequest matches the headers that the server is always sent, or cannot set.
var staysInRequest = regexp.MustCompile("(?i)^(host|authorization|" + ownHeaders + "|" + answerHeaders + ")$")

// authFilters go on every listener.
func (b *builder) authFilters() []*hcmv3.HttpFilter {
	composite := b.extension(authFilter, &compositev3.Composite{})
	return []*hcmv3.HttpFilter{
		httpFilter(forgeryFilter, b.pack(&headersv3.HeaderMutation{})),
		httpFilter(authFilter, b.pack(&matchingv3.ExtensionWithMatcher{ExtensionConfig: composite})),
	}
}

// addAuth adds a route's configs for authFilters.
func (b *builder) addAuth(configs map[string]*anypb.Any, a traffic.ExternalAuth) {
	run := &compositev3.ExecuteFilterAction{TypedConfig: b.extension(authFilter, b.extAuthz(a))}
	always := &xdsmatcherv3.Matcher{OnNoMatch: b.matcherAction("run", run)}
	configs[authFilter] = b.pack(&matchingv3.ExtensionWithMatcherPerRoute{XdsMatcher: always})

	removals := &headersv3.Mutations{}
	for _, name := range a.ResponseHeaders {
		isThis := func(other string) bool { return strings.EqualFold(name, other) }
		if !staysInRequest.MatchString(name) && !slices.ContainsFunc(a.RequestHeaders, isThis) {
			removals.RequestMutations = append(removals.RequestMutations, removeMutation(name))
		}
	}
	if len(removals.RequestMutations) > 0 {
		configs[forgeryFilter] = b.pack(&headersv3.HeaderMutationPerRoute{Mutations: removals})
	}
}

func (b *builder) extAuthz(a traffic.ExternalAuth) *authzv3.ExtAuthz {
	out := &authzv3.ExtAuthz{
		AllowedHeaders:    headerNames(a.RequestHeaders),
		DisallowedHeaders: anyLabel(),
		// Envoy's 403 would look like a refusal.
		StatusOnError: &typev3.HttpStatus{Code: typev3.StatusCode_ServiceUnavailable},
		// The server is a team's, and the proxy everyone's.
		ValidateMutations: true,
		// A refusal would count as an answer of the revision that the request was meant for.
		ChargeClusterResponseStats: wrapperspb.Bool(false),
	}
	if a.MaxBody > 0 {
		out.WithRequestBody = &authzv3.BufferSettings{MaxRequestBytes: a.MaxBody}
	}
	protected := ownHeaders
	if a.GRPC {
		out.Services = &authzv3.ExtAuthz_GrpcService{GrpcService: b.grpcAuthServer(a)}
	} else {
		out.Services = &authzv3.ExtAuthz_HttpService{HttpService: b.httpAuthServer(a)}
		protected += "|" + answerHeaders
	}
	out.DecoderHeaderMutationRules = &mutationv3.HeaderMutationRules{
		DisallowSystem:     wrapperspb.Bool(true),
		DisallowExpression: regex(protected),
	}
	return out
}

func (b *builder) grpcAuthServer(a traffic.ExternalAuth) *corev3.GrpcService {
	server := &corev3.GrpcService_EnvoyGrpc{ClusterName: b.needCluster(a.Cluster), Authority: serverName(a.Cluster)}
	return &corev3.GrpcService{
		TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: server},
		Timeout:         durationpb.New(authTimeout),
		RetryPolicy:     authRetries(),
	}
}

func (b *builder) httpAuthServer(a traffic.ExternalAuth) *authzv3.HttpService {
	copied := headerNames(a.ResponseHeaders)
	if copied == nil {
		all := stringMatcher(traffic.Text{Op: traffic.Regex, Value: ".*"})
		copied = &matcherv3.ListStringMatcher{Patterns: []*matcherv3.StringMatcher{all}}
	}
	return &authzv3.HttpService{
		ServerUri: &corev3.HttpUri{
			Uri:              "http://" + serverName(a.Cluster),
			HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: b.needCluster(a.Cluster)},
			Timeout:          durationpb.New(authTimeout),
		},
		PathPrefix:            a.PathPrefix,
		AuthorizationResponse: &authzv3.AuthorizationResponse{AllowedUpstreamHeaders: copied},
		RetryPolicy:           authRetries(),
	}
}

// authRetries cover a server's pod that is going away. A question may be asked twice.
func authRetries() *corev3.RetryPolicy {
	return &corev3.RetryPolicy{
		RetryOn:      "connect-failure,refused-stream,reset",
		NumRetries:   wrapperspb.UInt32(defaultAttempts),
		RetryBackOff: &corev3.BackoffStrategy{BaseInterval: durationpb.New(10 * time.Millisecond)},
	}
}

// serverName stands in for a cluster's name, which is no host name.
func serverName(c traffic.Cluster) string {
	parts, _ := c.Parts()
	return parts.Owner.Name + "." + parts.Owner.Namespace
}

func headerNames(names []string) *matcherv3.ListStringMatcher {
	if len(names) == 0 {
		return nil
	}
	list := &matcherv3.ListStringMatcher{}
	for _, name := range names {
		list.Patterns = append(list.Patterns, stringMatcher(traffic.Text{Op: traffic.Exact, Value: name, IgnoreCase: true}))
	}
	return list
}

// tooLongForAuth refuses a body by its declared length. ext_authz alone lets one pass whose last HTTP/2 frame crosses
// the limit, and shows the server only its start.
func tooLongForAuth(r traffic.Route) *routev3.Route {
	tooLong := &typev3.Int64Range{Start: int64(r.Policy.Auth.MaxBody) + 1, End: math.MaxInt64}
	match := routeMatch(r.Match)
	match.Headers = append(match.Headers, &routev3.HeaderMatcher{
		Name:                 "content-length",
		HeaderMatchSpecifier: &routev3.HeaderMatcher_RangeMatch{RangeMatch: tooLong},
	})
	return &routev3.Route{
		Name:   r.Name + "/too-long",
		Match:  match,
		Action: respond(traffic.Response{Status: http.StatusRequestEntityTooLarge}),
	}
}
