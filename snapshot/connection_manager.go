package snapshot

import (
	"slices"
	"time"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	earlyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/early_header_mutation/header_mutation/v3"
	xffv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/original_ip_detection/xff/v3"
	uuidv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/request_id/uuid/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	corsFilter   = Reserved + ".cors"
	faultFilter  = Reserved + ".fault"
	routerFilter = "envoy.filters.http.router"

	// defaultStreamIdleTimeout is from Envoy's guide for edge proxies.
	defaultStreamIdleTimeout = 5 * time.Minute

	// ownIDHeader holds a random id where x-request-id is a peer's. That may have any form, and may repeat,
	// so neither the guard nor a sticky cookie can go by it.
	ownIDHeader = "x-rollout-id"
)

var (
	escapedSlashActions = map[Handling]hcmv3.HttpConnectionManager_PathWithEscapedSlashesAction{
		"":     hcmv3.HttpConnectionManager_UNESCAPE_AND_REDIRECT,
		Keep:   hcmv3.HttpConnectionManager_KEEP_UNCHANGED,
		Reject: hcmv3.HttpConnectionManager_REJECT_REQUEST,
	}
	underscoreActions = map[Handling]corev3.HttpProtocolOptions_HeadersWithUnderscoresAction{
		"":     corev3.HttpProtocolOptions_DROP_HEADER,
		Keep:   corev3.HttpProtocolOptions_ALLOW,
		Reject: corev3.HttpProtocolOptions_REJECT_REQUEST,
	}
)

var http1 = &corev3.Http1ProtocolOptions{
	// Health checkers and old tools still speak HTTP/1.0, some without a Host.
	AcceptHttp_10:         true,
	DefaultHostForHttp_10: "unknown",
	// Some Java clients offer this upgrade on every request, and Envoy would answer 403.
	IgnoreHttp_11Upgrade: []*matcherv3.StringMatcher{
		stringMatcher(traffic.Text{Op: traffic.Prefix, Value: "TLS/", IgnoreCase: true}),
	},
}

func (b *builder) networkFilters(manager *hcmv3.HttpConnectionManager) []*listenerv3.Filter {
	return []*listenerv3.Filter{{
		Name:       "envoy.filters.network.http_connection_manager",
		ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: b.pack(manager)},
	}}
}

// connectionManager serves the peers in trusted, or all others if that is empty.
func (b *builder) connectionManager(port uint32, s Settings, trusted []*corev3.CidrRange) *hcmv3.HttpConnectionManager {
	trustedPeer := s.TrustedHops > 0 || len(trusted) > 0
	keepsID := s.KeepRequestID && (trustedPeer || len(s.TrustedRanges) == 0)
	m := &hcmv3.HttpConnectionManager{
		StatPrefix:     listenerName(port),
		RouteSpecifier: &hcmv3.HttpConnectionManager_ScopedRoutes{ScopedRoutes: scopedRoutes},
		EarlyHeaderMutationExtensions: []*corev3.TypedExtensionConfig{
			b.extension(scopeFilter, earlyMutation(port, trustedPeer, keepsID)),
		},
		HttpFilters:      b.httpFilters(s, keepsID),
		UpgradeConfigs:   []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}},
		AccessLog:        b.accessLog(requestLogFields, s),
		Tracing:          s.Tracing,
		LocalReplyConfig: b.localReplies(),

		AlwaysSetRequestIdInResponse: true,
		PreserveExternalRequestId:    keepsID,
		RequestIdExtension:           &hcmv3.RequestIDExtension{TypedConfig: b.pack(requestIDs(keepsID))},

		UseRemoteAddress:             wrapperspb.Bool(len(trusted) == 0),
		XffNumTrustedHops:            s.TrustedHops,
		NormalizePath:                wrapperspb.Bool(true),
		MergeSlashes:                 !s.NoMergeSlashes,
		PathWithEscapedSlashesAction: escapedSlashActions[s.EscapedSlashes],
		StripTrailingHostDot:         true,
		StreamIdleTimeout:            durationpb.New(s.streamIdleTimeout()),
		// It follows the idle timeout by default, and without one an unread end of a response would be held for ever.
		StreamFlushTimeout:    durationpb.New(defaultStreamIdleTimeout),
		RequestHeadersTimeout: durationpb.New(time.Minute),
		CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{
			IdleTimeout:                  durationpb.New(time.Hour),
			HeadersWithUnderscoresAction: underscoreActions[s.UnderscoreHeaders],
		},
		HttpProtocolOptions:  http1,
		Http2ProtocolOptions: http2Options(clientStreams, clientWindow),
	}
	if len(trusted) > 0 {
		xff := b.extension("envoy.http.original_ip_detection.xff", &xffv3.XffConfig{
			XffTrustedCidrs: &xffv3.XffTrustedCidrs{Cidrs: trusted},
			SkipXffAppend:   wrapperspb.Bool(false),
		})
		m.OriginalIpDetectionExtensions = []*corev3.TypedExtensionConfig{xff}
	}
	return m
}

func requestIDs(keepsID bool) *uuidv3.UuidRequestIdConfig {
	// Tracing would change the id after the split has hashed it, and so move a new sticky user.
	config := &uuidv3.UuidRequestIdConfig{PackTraceReason: wrapperspb.Bool(false)}
	if keepsID {
		// Envoy would trace no request whose id does not start with hex digits.
		config.UseRequestIdForTraceSampling = wrapperspb.Bool(false)
	}
	return config
}

// httpFilters puts the operator's filters between ours.
func (b *builder) httpFilters(s Settings, keepsID bool) []*hcmv3.HttpFilter {
	before := []*hcmv3.HttpFilter{
		httpFilter(scopeFilter, scopeFallback),
		// CORS precedes the operator's filters: a preflight has no credentials, and a browser can
		// read a refusal only if it has the CORS headers.
		httpFilter(corsFilter, b.pack(&corsv3.Cors{})),
	}
	var operators []*hcmv3.HttpFilter
	for _, f := range s.Filters {
		operators = append(operators, b.operatorFilter(f))
	}
	after := []*hcmv3.HttpFilter{
		httpFilter(faultFilter, b.pack(&faultv3.HTTPFault{})),
		httpFilter(routerFilter, b.pack(b.router(keepsID))),
	}
	return slices.Concat(before, operators, b.authFilters(), after)
}

// earlyMutation sets scopeHeader, and drops the headers that only a proxy may write.
func earlyMutation(port uint32, trustedPeer, keepsID bool) *earlyv3.HeaderMutation {
	mutations := []*mutationv3.HeaderMutation{
		{Action: &mutationv3.HeaderMutation_RemoveOnMatch_{RemoveOnMatch: &mutationv3.HeaderMutation_RemoveOnMatch{
			KeyMatcher: stringMatcher(traffic.Text{Op: traffic.Prefix, Value: "x-envoy-"}),
		}}},
		writeMutation(setHeader(scopeHeader, scopeName(port, "%REQ(:authority)%"))),
	}
	remove := []string{mirrorHeader, markHeader}
	if keepsID {
		mutations = append(mutations, writeMutation(setHeader(ownIDHeader, "%UNIQUE_ID%")))
	} else {
		remove = append(remove, "x-request-id", ownIDHeader)
	}
	if !trustedPeer {
		remove = append(remove, "x-forwarded-for")
	}
	for _, name := range remove {
		mutations = append(mutations, removeMutation(name))
	}
	return &earlyv3.HeaderMutation{Mutations: mutations}
}

func httpFilter(name string, config *anypb.Any) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: config}}
}
