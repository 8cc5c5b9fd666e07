package snapshot

import (
	"slices"
	"strconv"
	"time"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	proxyprotocolv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/proxy_protocol/v3"
	inspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	earlyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/early_header_mutation/header_mutation/v3"
	xffv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/original_ip_detection/xff/v3"
	uuidv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/request_id/uuid/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
)

// ListenerPrefix and the port name a listener, and its HTTP statistics.
const ListenerPrefix = "port_"

const (
	corsFilter  = Reserved + ".cors"
	faultFilter = Reserved + ".fault"

	// From Envoy's guide for edge proxies.
	bufferLimit       = 32 << 10
	streamIdleTimeout = 5 * time.Minute
)

var (
	routerFilter = httpFilter("envoy.filters.http.router", constant(&routerv3.Router{}))
	http1        = &corev3.Http1ProtocolOptions{
		// Health checkers and old tools still speak HTTP/1.0, some without a Host.
		AcceptHttp_10:         true,
		DefaultHostForHttp_10: "unknown",
		// Some Java clients offer this upgrade on every request, and Envoy would answer 403.
		IgnoreHttp_11Upgrade: []*matcherv3.StringMatcher{stringMatcher(rollout.Text{Op: rollout.Prefix, Value: "TLS/", IgnoreCase: true})},
	}
)

func listenerName(port uint32) string { return ListenerPrefix + strconv.Itoa(int(port)) }

func listener(l rollout.Listener, s Settings) (xds.Resource, error) {
	var b builder
	for _, c := range s.Clusters {
		b.needs = append(b.needs, xds.Key{Type: xds.Cluster, Name: c.GetName()})
	}
	out := &listenerv3.Listener{
		Name:                          listenerName(l.Port),
		Address:                       listenAddress(l.Address, l.Port),
		PerConnectionBufferLimitBytes: wrapperspb.UInt32(bufferLimit),
	}
	if s.ProxyProtocol {
		out.ListenerFilters = append(out.ListenerFilters, b.listenerFilter("proxy_protocol", &proxyprotocolv3.ProxyProtocol{}))
	}
	if len(l.TLS) > 0 {
		out.ListenerFilters = append(out.ListenerFilters, b.listenerFilter("tls_inspector", &inspectorv3.TlsInspector{}))
	}
	out.FilterChains = b.chains(l, s, nil)
	// Envoy's own test of ranges believes x-forwarded-proto from anyone, so trusted peers get chains of their own.
	if len(s.TrustedRanges) > 0 {
		var trusted []*corev3.CidrRange
		for _, r := range s.TrustedRanges {
			trusted = append(trusted, &corev3.CidrRange{AddressPrefix: r.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(r.Bits()))})
		}
		out.FilterChains = append(out.FilterChains, b.chains(l, s, trusted)...)
	}
	return b.finish(xds.Listener, out.Name, out)
}

// listenAddress makes "::" take IPv4 connections too.
func listenAddress(ip string, port uint32) *corev3.Address {
	a := address(ip, port)
	a.GetSocketAddress().Ipv4Compat = ip == "::"
	return a
}

func (b *builder) listenerFilter(name string, config message) *listenerv3.ListenerFilter {
	return &listenerv3.ListenerFilter{
		Name:       "envoy.filters.listener." + name,
		ConfigType: &listenerv3.ListenerFilter_TypedConfig{TypedConfig: b.pack(config)},
	}
}

// chains serve the peers in trusted, or all others if that is empty.
func (b *builder) chains(l rollout.Listener, s Settings, trusted []*corev3.CidrRange) []*listenerv3.FilterChain {
	filters := b.networkFilters(b.connectionManager(l.Port, s, trusted))
	if len(l.TLS) == 0 {
		return []*listenerv3.FilterChain{{Filters: filters, FilterChainMatch: &listenerv3.FilterChainMatch{SourcePrefixRanges: trusted}}}
	}
	var chains []*listenerv3.FilterChain
	for _, server := range l.TLS {
		match := &listenerv3.FilterChainMatch{SourcePrefixRanges: trusted}
		if server.Name != "*" {
			match.ServerNames = []string{server.Name}
		}
		tls := &tlsv3.CommonTlsContext{AlpnProtocols: []string{"h2", "http/1.1"}}
		for _, id := range server.Secrets {
			tls.TlsCertificateSdsSecretConfigs = append(tls.TlsCertificateSdsSecretConfigs, &tlsv3.SdsSecretConfig{Name: id.String(), SdsConfig: overADS})
		}
		chains = append(chains, &listenerv3.FilterChain{
			Filters:                       filters,
			FilterChainMatch:              match,
			TransportSocket:               b.tlsSocket(&tlsv3.DownstreamTlsContext{CommonTlsContext: tls}),
			TransportSocketConnectTimeout: durationpb.New(time.Minute),
		})
	}
	return chains
}

func (b *builder) tlsSocket(context message) *corev3.TransportSocket {
	return &corev3.TransportSocket{
		Name:       "envoy.transport_sockets.tls",
		ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: b.pack(context)},
	}
}

func (b *builder) networkFilters(manager *hcmv3.HttpConnectionManager) []*listenerv3.Filter {
	return []*listenerv3.Filter{{
		Name:       "envoy.filters.network.http_connection_manager",
		ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: b.pack(manager)},
	}}
}

func (b *builder) connectionManager(port uint32, s Settings, trusted []*corev3.CidrRange) *hcmv3.HttpConnectionManager {
	m := &hcmv3.HttpConnectionManager{
		StatPrefix:     listenerName(port),
		RouteSpecifier: &hcmv3.HttpConnectionManager_ScopedRoutes{ScopedRoutes: scopedRoutes},
		EarlyHeaderMutationExtensions: []*corev3.TypedExtensionConfig{
			b.extension(scopeFilter, earlyMutation(port, s.TrustedHops > 0 || len(trusted) > 0)),
		},
		// CORS precedes the operator's filters: a preflight has no credentials, and a browser can
		// read a refusal only if it has the CORS headers.
		HttpFilters: slices.Concat(
			[]*hcmv3.HttpFilter{httpFilter(scopeFilter, scopeFallback), httpFilter(corsFilter, b.pack(&corsv3.Cors{}))},
			s.Filters,
			[]*hcmv3.HttpFilter{httpFilter(faultFilter, b.pack(&faultv3.HTTPFault{})), routerFilter},
		),
		UpgradeConfigs: []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}},
		AccessLog:      b.accessLog(s),
		Tracing:        s.Tracing,

		AlwaysSetRequestIdInResponse: true,
		// Tracing would change the id after the split has hashed it, and so move a new sticky user.
		RequestIdExtension: &hcmv3.RequestIDExtension{TypedConfig: b.pack(&uuidv3.UuidRequestIdConfig{PackTraceReason: wrapperspb.Bool(false)})},

		UseRemoteAddress:             wrapperspb.Bool(len(trusted) == 0),
		XffNumTrustedHops:            s.TrustedHops,
		NormalizePath:                wrapperspb.Bool(true),
		MergeSlashes:                 true,
		PathWithEscapedSlashesAction: hcmv3.HttpConnectionManager_UNESCAPE_AND_REDIRECT,
		StripTrailingHostDot:         true,
		StreamIdleTimeout:            durationpb.New(streamIdleTimeout),
		RequestHeadersTimeout:        durationpb.New(time.Minute),
		CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{
			IdleTimeout:                  durationpb.New(time.Hour),
			HeadersWithUnderscoresAction: corev3.HttpProtocolOptions_DROP_HEADER,
		},
		HttpProtocolOptions: http1,
		Http2ProtocolOptions: &corev3.Http2ProtocolOptions{
			MaxConcurrentStreams:        wrapperspb.UInt32(100),
			InitialStreamWindowSize:     wrapperspb.UInt32(64 << 10),
			InitialConnectionWindowSize: wrapperspb.UInt32(1 << 20),
		},
	}
	if len(trusted) > 0 {
		m.OriginalIpDetectionExtensions = []*corev3.TypedExtensionConfig{b.extension("envoy.http.original_ip_detection.xff", &xffv3.XffConfig{
			XffTrustedCidrs: &xffv3.XffTrustedCidrs{Cidrs: trusted},
			SkipXffAppend:   wrapperspb.Bool(false),
		})}
	}
	return m
}

// earlyMutation sets the scope, and drops the headers that only a proxy may write.
func earlyMutation(port uint32, trustedPeer bool) *earlyv3.HeaderMutation {
	mutations := []*mutationv3.HeaderMutation{
		{Action: &mutationv3.HeaderMutation_RemoveOnMatch_{RemoveOnMatch: &mutationv3.HeaderMutation_RemoveOnMatch{
			KeyMatcher: stringMatcher(rollout.Text{Op: rollout.Prefix, Value: "x-envoy-"}),
		}}},
		{Action: &mutationv3.HeaderMutation_Append{Append: setHeader(scopeHeader, scopeName(port, "%REQ(:authority)%"))}},
	}
	remove := []string{mirrorHeader, "x-request-id"}
	if !trustedPeer {
		remove = append(remove, "x-forwarded-for")
	}
	for _, name := range remove {
		mutations = append(mutations, &mutationv3.HeaderMutation{Action: &mutationv3.HeaderMutation_Remove{Remove: name}})
	}
	return &earlyv3.HeaderMutation{Mutations: mutations}
}

func httpFilter(name string, config *anypb.Any) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: config}}
}

func secret(c rollout.Certificate) (xds.Resource, error) {
	return new(builder).finish(xds.Secret, c.Secret.String(), &tlsv3.Secret{
		Name: c.Secret.String(),
		Type: &tlsv3.Secret_TlsCertificate{TlsCertificate: &tlsv3.TlsCertificate{
			CertificateChain: &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: c.Chain}},
			PrivateKey:       &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: c.Key}},
		}},
	})
}
