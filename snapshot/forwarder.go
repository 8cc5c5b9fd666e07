package snapshot

import (
	"math"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	tcpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Envoy closes the connections of a filter chain that changes. So a chain only names its tcp_proxy filter, and the
// weights come by extension config discovery (ECDS). A connection keeps the filter that it was opened with.

const (
	tcpProxyType = "type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy"
	// connectAttempts is as many as a request gets that was never sent. Envoy draws from the split anew for each.
	connectAttempts = 3
)

// forwardingChains has a chain for each of a listener's forwarders.
func (b *builder) forwardingChains(l traffic.Listener) []*listenerv3.FilterChain {
	if l.TCP {
		return []*listenerv3.FilterChain{forwardingChain(traffic.TLSServer{}.Filter(l.Port))}
	}
	var chains []*listenerv3.FilterChain
	for _, server := range l.Forwarded {
		chain := forwardingChain(server.Filter(l.Port))
		chain.FilterChainMatch = &listenerv3.FilterChainMatch{ServerNames: serverNames(server)}
		if len(server.Secrets) > 0 {
			// It agrees to no protocol by ALPN, as it cannot know which the pods speak.
			b.endTLS(chain, server, nil)
		}
		chains = append(chains, chain)
	}
	return chains
}

func forwardingChain(filter string) *listenerv3.FilterChain {
	source := &corev3.ExtensionConfigSource{ConfigSource: overADS, TypeUrls: []string{tcpProxyType}}
	return &listenerv3.FilterChain{Filters: []*listenerv3.Filter{{
		Name:       filter,
		ConfigType: &listenerv3.Filter_ConfigDiscovery{ConfigDiscovery: source},
	}}}
}

// logCheckChain takes no connection. It makes a bad log format reject the listener, which holds the steps and keeps a
// new proxy unready. A rejected forwarder does not do: its listener opens, and Envoy acknowledges it if it comes again.
func (b *builder) logCheckChain(port uint32, s Settings) *listenerv3.FilterChain {
	proxy := &tcpv3.TcpProxy{
		StatPrefix:       listenerName(port),
		AccessLog:        b.accessLog(nil, s),
		ClusterSpecifier: &tcpv3.TcpProxy_Cluster{Cluster: noCluster},
	}
	otherPort := port%math.MaxUint16 + 1
	return &listenerv3.FilterChain{
		FilterChainMatch: &listenerv3.FilterChainMatch{DestinationPort: wrapperspb.UInt32(otherPort)},
		Filters: []*listenerv3.Filter{{
			Name:       "envoy.filters.network.tcp_proxy",
			ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: b.pack(proxy)},
		}},
	}
}

// forwarder encodes a tcp_proxy filter. Like a table, it Needs each cluster that it names, and those endpoints.
func forwarder(f traffic.Forwarder, s Settings) (xds.Resource, error) {
	var b builder
	route := ptr.Deref(f.Route, traffic.Route{})
	proxy := &tcpv3.TcpProxy{
		StatPrefix:         listenerName(f.Port),
		AccessLog:          b.accessLog(connectionLogFields(route), s),
		IdleTimeout:        idleTimeoutOfConnections(route.Policy),
		MaxConnectAttempts: wrapperspb.UInt32(connectAttempts),
		ClusterSpecifier:   &tcpv3.TcpProxy_Cluster{Cluster: noCluster},
	}
	if forwards(route) {
		weighted := &tcpv3.TcpProxy_WeightedCluster{}
		for _, d := range route.Split {
			share := &tcpv3.TcpProxy_WeightedCluster_ClusterWeight{Name: b.needCluster(d.Cluster), Weight: d.Weight}
			weighted.Clusters = append(weighted.Clusters, share)
		}
		proxy.ClusterSpecifier = &tcpv3.TcpProxy_WeightedClusters{WeightedClusters: weighted}
	}
	b.needs = withEndpoints(b.needs)
	return b.finish(xds.Forwarder, f.Filter(), b.extension(f.Filter(), proxy))
}

// idleTimeoutOfConnections is nil for Envoy's default.
func idleTimeoutOfConnections(p traffic.Policy) *durationpb.Duration {
	if p.NoIdleTimeout {
		return durationpb.New(0)
	}
	return durationOrNil(p.IdleTimeout)
}
