package snapshot

import (
	"errors"
	"slices"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	proxyprotocolv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/proxy_protocol/v3"
	inspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// ListenerPrefix and the port name a listener, and its HTTP statistics.
const ListenerPrefix = "port_"

func listenerName(port uint32) string { return ListenerPrefix + strconv.Itoa(int(port)) }

// listener encodes one port. It Needs the operator's clusters, which the operator's filters call.
func listener(l traffic.Listener, s Settings) (xds.Resource, error) {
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
		filter := b.listenerFilter("proxy_protocol", &proxyprotocolv3.ProxyProtocol{})
		out.ListenerFilters = append(out.ListenerFilters, filter)
	}
	if l.HasSNI() {
		filter := b.listenerFilter("tls_inspector", &inspectorv3.TlsInspector{})
		out.ListenerFilters = append(out.ListenerFilters, filter)
	}
	if l.ServesHTTP() {
		out.FilterChains = b.httpChains(l, s)
	} else if len(s.LogFields) > 0 {
		out.FilterChains = append(out.FilterChains, b.logCheckChain(l.Port, s))
	}
	out.FilterChains = append(out.FilterChains, b.forwardingChains(l)...)
	return b.finish(xds.Listener, out.Name, out)
}

func (b *builder) httpChains(l traffic.Listener, s Settings) []*listenerv3.FilterChain {
	chains := b.filterChains(l, s, nil)
	if len(s.TrustedRanges) == 0 {
		return chains
	}
	// With xff_trusted_cidrs, Envoy believes x-forwarded-proto from any peer. So only trusted peers get chains with it.
	var trusted []*corev3.CidrRange
	for _, r := range s.TrustedRanges {
		trusted = append(trusted, &corev3.CidrRange{
			AddressPrefix: r.Addr().String(),
			PrefixLen:     wrapperspb.UInt32(uint32(r.Bits())),
		})
	}
	return append(chains, b.filterChains(l, s, trusted)...)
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

// filterChains serve the peers in trusted, or all others if that is empty.
func (b *builder) filterChains(l traffic.Listener, s Settings, trusted []*corev3.CidrRange) []*listenerv3.FilterChain {
	filters := b.networkFilters(b.connectionManager(l.Port, s, trusted))
	filters = slices.Insert(filters, 0, b.noteFilters(s))
	if len(l.TLS) == 0 {
		return []*listenerv3.FilterChain{{
			Filters:          filters,
			FilterChainMatch: &listenerv3.FilterChainMatch{SourcePrefixRanges: trusted},
		}}
	}
	var chains []*listenerv3.FilterChain
	for _, server := range l.TLS {
		own := &hcmv3.HttpConnectionManager{}
		b.labelRequests(own, server, l.Isolated)
		b.forwardClient(own, server.Clients)
		chain := &listenerv3.FilterChain{
			Filters:          b.extendManager(filters, own),
			FilterChainMatch: &listenerv3.FilterChainMatch{SourcePrefixRanges: trusted, ServerNames: serverNames(server)},
		}
		b.endTLS(chain, server, []string{"h2", "http/1.1"})
		chains = append(chains, chain)
	}
	return chains
}

// extendManager adds fields to the connection manager, which is the last of the filters. Joining two encodings merges
// their messages, so the large part that all chains have in common is encoded only once.
func (b *builder) extendManager(filters []*listenerv3.Filter, more *hcmv3.HttpConnectionManager) []*listenerv3.Filter {
	filters = slices.Clone(filters)
	manager := proto.CloneOf(filters[len(filters)-1])
	filters[len(filters)-1] = manager
	config := manager.GetTypedConfig()
	joined, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(config.Value, more)
	b.err = errors.Join(b.err, err)
	config.Value = joined
	return filters
}

func (b *builder) tlsSocket(context message) *corev3.TransportSocket {
	return &corev3.TransportSocket{
		Name:       "envoy.transport_sockets.tls",
		ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: b.pack(context)},
	}
}
