package main

import (
	"slices"
	"strings"

	adminv3 "github.com/envoyproxy/go-control-plane/envoy/admin/v3"
	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// copied is what an Envoy was sent for one host, to be run as a static config.
type copied struct {
	listener *listenerv3.Listener
	manager  *hcmv3.HttpConnectionManager
	table    *routev3.RouteConfiguration
	cluster  *clusterv3.Cluster
	noScopes bool
}

// part is one that a copy can do without.
type part struct {
	name     string
	leaveOut func(c *copied)
}

func withoutFilter(name string) func(*copied) {
	return func(c *copied) {
		c.manager.HttpFilters = slices.DeleteFunc(c.manager.HttpFilters, func(f *hcmv3.HttpFilter) bool {
			return f.Name == snapshot.Reserved+"."+name
		})
	}
}

var requestParts = []part{
	{"the scope and early header edits", func(c *copied) {
		c.noScopes = true
		c.manager.EarlyHeaderMutationExtensions = nil
		c.table.RequestHeadersToRemove = nil
	}},
	{"the Lua filter", withoutFilter("scope")},
	{"the CORS filter", withoutFilter("cors")},
	{"the fault filter", withoutFilter("fault")},
	{"the filters of ExternalAuth", func(c *copied) {
		withoutFilter("auth")(c)
		withoutFilter("auth-headers")(c)
	}},
	{"the guard's log of tries", func(c *copied) {
		router := c.manager.HttpFilters[len(c.manager.HttpFilters)-1]
		router.GetTypedConfig().Value = nil
	}},
	{"retries", func(c *copied) {
		host := c.table.VirtualHosts[0]
		host.RetryPolicy = nil
		host.Routes[0].GetRoute().RetryPolicy = nil
	}},
	{"weighted clusters", func(c *copied) {
		c.table.VirtualHosts[0].Routes[0].GetRoute().ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: c.cluster.Name}
	}},
	{"the client's address", func(c *copied) { c.manager.UseRemoteAddress = nil }},
	{"the request id in the response", func(c *copied) { c.manager.AlwaysSetRequestIdInResponse = false }},
	{"cleaning the path, host and headers", func(c *copied) {
		c.manager.NormalizePath = nil
		c.manager.MergeSlashes = false
		c.manager.PathWithEscapedSlashesAction = hcmv3.HttpConnectionManager_KEEP_UNCHANGED
		c.manager.StripTrailingHostDot = false
		c.manager.CommonHttpProtocolOptions.HeadersWithUnderscoresAction = corev3.HttpProtocolOptions_ALLOW
	}},
	{"the limit on time for headers", func(c *copied) { c.manager.RequestHeadersTimeout = nil }},
}

// dumped returns the entries of one list in Envoy's config dump.
func dumped[M proto.Message](t lab.T, envoy *lab.Envoy, resource string) (entries []M) {
	var dump adminv3.ConfigDump
	check(t, protojson.Unmarshal([]byte(envoy.Get(t, "/config_dump?resource="+resource)), &dump))
	for _, packed := range dump.Configs {
		entry, err := packed.UnmarshalNew()
		check(t, err)
		entries = append(entries, entry.(M))
	}
	return entries
}

// copyConfig reads what the Envoy has for a Rollout with one revision, which is all that it serves.
func copyConfig(t lab.T, envoy *lab.Envoy, a *app) *copied {
	c := &copied{
		listener: new(listenerv3.Listener),
		manager:  new(hcmv3.HttpConnectionManager),
		table:    new(routev3.RouteConfiguration),
		cluster:  new(clusterv3.Cluster),
	}
	listeners := dumped[*adminv3.ListenersConfigDump_DynamicListener](t, envoy, "dynamic_listeners")
	check(t, listeners[0].ActiveState.Listener.UnmarshalTo(c.listener))
	check(t, managerOf(c.listener).UnmarshalTo(c.manager))
	clusters := dumped[*adminv3.ClustersConfigDump_DynamicCluster](t, envoy, "dynamic_active_clusters")
	check(t, clusters[0].Cluster.UnmarshalTo(c.cluster))
	for _, entry := range dumped[*adminv3.RoutesConfigDump_DynamicRouteConfig](t, envoy, "dynamic_route_configs") {
		check(t, entry.RouteConfig.UnmarshalTo(c.table))
		if !strings.HasSuffix(c.table.Name, "/*") {
			break
		}
	}
	c.cluster.ClusterDiscoveryType = nil
	c.cluster.EdsClusterConfig = nil
	pod := &endpointv3.Endpoint{Address: socket(a.stable.backend.IP, lab.Port)}
	c.cluster.LoadAssignment = &endpointv3.ClusterLoadAssignment{
		ClusterName: c.cluster.Name,
		Endpoints: []*endpointv3.LocalityLbEndpoints{{
			LbEndpoints: []*endpointv3.LbEndpoint{{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: pod}}},
		}},
	}
	return c
}

// bootstrap has the copy listen on an IP address, and serve the host.
func (c *copied) bootstrap(t lab.T, ip, host string) string {
	port, _, _ := strings.Cut(c.table.Name, "/")
	scopes := c.manager.GetScopedRoutes()
	scopes.RdsConfigSource = nil
	scopes.ConfigSpecifier = &hcmv3.ScopedRoutes_ScopedRouteConfigurationsList{
		ScopedRouteConfigurationsList: &hcmv3.ScopedRouteConfigurationsList{
			ScopedRouteConfigurations: []*routev3.ScopedRouteConfiguration{{
				Name: host, RouteConfiguration: c.table,
				Key: &routev3.ScopedRouteConfiguration_Key{Fragments: []*routev3.ScopedRouteConfiguration_Key_Fragment{{
					Type: &routev3.ScopedRouteConfiguration_Key_Fragment_StringKey{StringKey: port + "/" + host},
				}}},
			}},
		},
	}
	if c.noScopes {
		c.manager.RouteSpecifier = &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: c.table}
	}
	c.listener.Address = socket(ip, staticPort)
	check(t, managerOf(c.listener).MarshalFrom(c.manager))
	// The log of tries names the server's cluster, and sends it nothing.
	server := &clusterv3.Cluster{Name: snapshot.Reserved}
	text, err := protojson.Marshal(&bootstrapv3.Bootstrap{
		Admin: &bootstrapv3.Admin{Address: socket(ip, staticAdminPort)},
		StaticResources: &bootstrapv3.Bootstrap_StaticResources{
			Listeners: []*listenerv3.Listener{c.listener},
			Clusters:  []*clusterv3.Cluster{c.cluster, server},
		},
	})
	check(t, err)
	return string(text)
}

// startCopies starts an Envoy on a whole copy of the config, one without each part, and one without any of them.
func startCopies(t lab.T, envoy *lab.Envoy, a *app) (copies []*requester) {
	start := func(name string, without ...part) {
		c := copyConfig(t, envoy, a)
		for _, p := range without {
			p.leaveOut(c)
		}
		ip := lab.IP(t)
		copies = append(copies, startStatic(t, name, ip, hostOf(a.name), c.bootstrap(t, ip, hostOf(a.name))))
	}
	start("a static copy of ours")
	for _, p := range requestParts {
		start("the copy without "+p.name, p)
	}
	start("the copy without all these", requestParts...)
	return copies
}

// managerOf gives the config of a listener's connection manager, which is its last network filter.
func managerOf(l *listenerv3.Listener) *anypb.Any {
	filters := l.FilterChains[0].Filters
	return filters[len(filters)-1].GetTypedConfig()
}
