package snapshot

import (
	"errors"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// serveStats adds a port for probes and scrapes, so that the admin API can stay on loopback.
func (b *builder) serveStats(static *bootstrapv3.Bootstrap_StaticResources, p Proxy) {
	if p.Admin.Port() == 0 {
		b.err = errors.Join(b.err, errors.New("the statistics port reads from the admin port, which therefore cannot be 0"))
	}
	static.Clusters = append(static.Clusters, &clusterv3.Cluster{
		Name:           adminCluster,
		LoadAssignment: loadAssignment(adminCluster, lbEndpoint(ipAddress(p.Admin))),
	})
	filters := append(b.readinessFilters(), httpFilter(routerFilter, b.pack(&routerv3.Router{})))
	host := &routev3.VirtualHost{
		Name:    "stats",
		Domains: []string{"*"},
		Routes:  []*routev3.Route{b.startingRoute(), prometheusRoute()},
	}
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix:          "stats",
		HttpProtocolOptions: http1,
		HttpFilters:         filters,
		RouteSpecifier: &hcmv3.HttpConnectionManager_RouteConfig{
			RouteConfig: &routev3.RouteConfiguration{VirtualHosts: []*routev3.VirtualHost{host}},
		},
	}
	static.Listeners = append(static.Listeners, &listenerv3.Listener{
		Name:                  "stats",
		Address:               ipAddress(p.Stats),
		IgnoreGlobalConnLimit: true,
		BypassOverloadManager: true,
		FilterChains:          []*listenerv3.FilterChain{{Filters: b.networkFilters(manager)}},
	})
}

// prometheusRoute passes scrapes on to the admin API.
func prometheusRoute() *routev3.Route {
	exact := func(s string) traffic.Text { return traffic.Text{Op: traffic.Exact, Value: s} }
	return &routev3.Route{
		Match: routeMatch(traffic.Match{
			Path:    exact("/stats/prometheus"),
			Headers: []traffic.Condition{{Name: ":method", Text: exact("GET")}},
		}),
		Action: &routev3.Route_Route{Route: &routev3.RouteAction{
			ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: adminCluster},
			Timeout:          durationpb.New(0),
		}},
	}
}
