package rollout_test

import (
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout"
)

const (
	ownHTTP = "rollout ns/stock:8080"
	ownRPC  = "rollout ns/stock:9090"
	toStock = "backendRefs: [{name: stock, port: 80}]"
	lost    = "warning InternalNameNotServed ns/stock"
)

var (
	stockService = serviceWith("stock", "selector: {app: stock}, "+twoPorts)
	publicEdge   = document(gatewayAPIVersion, "Gateway", "public",
		"spec: {gatewayClassName: vendor, listeners: [{name: http, port: 80, protocol: HTTP}]}")
	publicRoute = document(gatewayAPIVersion, "HTTPRoute", "public",
		"spec: {parentRefs: [{name: public}], hostnames: [a.test], rules: [{matches: [{path: {value: /api}}], "+toStock+"}]}")
)

func forMesh(name, host, gateways string) string {
	spec := "spec: {hosts: ['" + host + "'], gateways: [" + gateways + "], " +
		"http: [{route: [{destination: {host: stock.ns.svc.cluster.local, port: {number: 80}}}]}]}"
	return document("networking.istio.io/v1", "VirtualService", name, spec)
}

func TestInternalNamesBesideAnotherWayIn(t *testing.T) {
	runMeshCases(t, map[string]meshCase{
		"with no other way in, they are the default": {
			objects: []string{configured("stock", ""), stockService},
			requests: map[string]string{
				"mesh stock.ns/": ownHTTP, "mesh stock.ns.svc:9000/": ownRPC, "mesh stock.ns.svc.cluster.local/": ownHTTP,
				"default stock.ns.svc/": "404",
			},
		},
		"a public route takes them, with a warning": {
			objects:  []string{configured("stock", ""), stockService, publicEdge, publicRoute},
			requests: map[string]string{"mesh stock.ns/": "404"},
			problems: []string{lost},
			says:     "callers of stock.ns get 404",
		},
		"so do hosts": {
			objects:  []string{configured("stock", "hosts: [a.test]")},
			requests: map[string]string{"mesh stock.ns/": "404"},
			problems: []string{lost},
		},
		"internal keeps them beside a route, on every path and on no other gateway": {
			objects: []string{configured("stock", "internal: true"), stockService, publicEdge, publicRoute},
			requests: map[string]string{
				"mesh stock.ns/admin": ownHTTP, "mesh stock:9000/": ownRPC, "mesh a.test/api": "404",
				"ns/public a.test/api": "httproute ns/stock:8080", "ns/public a.test/admin": "404",
				"ns/public stock.ns/api": "404", "default stock.ns/": "404",
			},
		},
		"and beside hosts, whose prefix and gateway are theirs alone": {
			objects: []string{configured("stock", "internal: true, hosts: [a.test], pathPrefix: /api, gateway: default")},
			requests: map[string]string{
				"mesh stock.ns/admin": ownHTTP, "default a.test/admin": "404", "default stock.ns/api": "404",
			},
		},
		"with no hosts, the prefix is the internal names'": {
			objects:  []string{configured("stock", "internal: true, pathPrefix: /api")},
			requests: map[string]string{"mesh stock.ns/api": ownHTTP, "mesh stock.ns/admin": "404"},
		},
		"a policy that the mesh gateway lacks does not leave them open": {
			objects:  []string{configured("stock", "internal: true, policies: [staff]"), stockService, publicEdge, publicRoute},
			requests: map[string]string{"mesh stock.ns/": "500"},
			problems: []string{"error UnknownPolicy ns/stock"},
		},
		"false ends the warning": {
			objects:  []string{configured("stock", "internal: false, hosts: [a.test]")},
			requests: map[string]string{"mesh stock.ns/": "404"},
		},
		"false with no other way in": {
			objects:  []string{configured("stock", "internal: false")},
			requests: map[string]string{"mesh stock.ns/": "404"},
			problems: []string{"error NotServed ns/stock"},
			says:     "set internal: true",
		},
		"a value that is no boolean opens nothing": {
			objects:  []string{configured("stock", "internal: [true], hosts: [a.test]")},
			requests: map[string]string{"mesh stock.ns/": "404", "default a.test/": ownHTTP},
			problems: []string{"error InvalidConfig ns/stock", lost},
		},
		"nor does a name that is only like it": {
			objects:  []string{configured("stock", "external: true, hosts: [a.test]")},
			requests: map[string]string{"mesh stock.ns/": "404"},
			problems: []string{"error UnknownField ns/stock", lost},
		},
		"internal with no mesh gateway": {
			change:   []func(*rollout.Options){withoutMesh},
			objects:  []string{configured("stock", "internal: true, hosts: [a.test]")},
			requests: map[string]string{"mesh stock.ns/": "404", "default stock.ns/": "404"},
			problems: []string{lost},
			says:     "--mesh-gateway",
		},
		"a route on another Service gives none of them": {
			objects: []string{
				configured("stock", ""), stockService, serviceWith("front", twoPorts),
				onService("HTTPRoute", "r", "name: front", onlyAPI),
			},
			requests: map[string]string{"mesh stock.ns/api": "404", "mesh front.ns/api": routedHTTP},
			problems: []string{lost},
		},
		"nor does a neighbour's VirtualService": {
			objects:  []string{configured("stock", "hosts: [a.test]"), stockService, older(forMesh("vs", "own", "mesh"))},
			requests: map[string]string{"mesh stock.ns/": "404"},
			problems: []string{lost},
		},
		"a VirtualService for the mesh gives the name, so nothing is lost": {
			objects:  []string{configured("stock", ""), stockService, forMesh("vs", "stock", "mesh")},
			requests: map[string]string{"mesh stock/": "virtualservice ns/stock:8080"},
		},
	})
}

func TestAliases(t *testing.T) {
	runMeshCases(t, map[string]meshCase{
		"an alias is an internal name, with its own ports": {
			objects:  []string{configured("stock", ""), alias("api", "stock")},
			requests: map[string]string{"mesh api/": ownHTTP, "mesh api.ns:9000/": ownRPC, "mesh stock.ns:9090/": ownRPC},
		},
		"the config's port does not move a call to port 80": {
			objects:  []string{configured("stock", "port: 9090"), alias("stock", "stock")},
			requests: map[string]string{"mesh stock/": ownHTTP, "mesh stock:9000/": ownRPC},
		},
		"nor one to an alias's only port": {
			objects: []string{
				configured("stock", "port: 8080"),
				serviceWith("rpc", toMesh+"selector: {app: stock}, ports: [{port: 9000, targetPort: 9090}]"),
			},
			requests: map[string]string{"mesh rpc:9000/": ownRPC},
		},
		"one whose route leads elsewhere is served": {
			objects: []string{
				configured("stock", "hosts: [a.test]"), alias("stock", "stock"),
				onService("HTTPRoute", "r", "name: stock", "{backendRefs: [{name: old, port: 80}]}"), serviceWith("old", twoPorts),
			},
			requests: map[string]string{"mesh stock/": "httproute ns/old:80"},
		},
		"one that comes to select a second Rollout is not, and both are told": {
			objects: []string{
				configured("stock", ""), alias("api", "stock"),
				strings.Replace(configured("stock", ""), "name: stock", "name: twin", 1),
			},
			requests: map[string]string{"mesh api/": "404"},
			problems: []string{lost, "warning InternalNameNotServed ns/twin"},
			says:     "narrow its selector",
		},
		"and stays a public route's backend": {
			objects:  []string{configured("stock", "internal: true"), alias("stock", "stock"), publicEdge, publicRoute},
			requests: map[string]string{"ns/public a.test/api": "httproute ns/stock:8080", "mesh stock:9000/": ownRPC},
		},
		"one that is not served is named, though another internal name is": {
			objects: []string{
				configured("stock", ""), stockService, alias("api", "stock"),
				onService("HTTPRoute", "r", "name: stock", "{"+toStock+"}"),
			},
			requests: map[string]string{"mesh api/": "404"},
			problems: []string{lost},
			says:     "Service ns/api is an ExternalName",
		},
		"a port that no route has is named": {
			objects: []string{
				underOldPlugin, alias("stock", "stock"), onService("HTTPRoute", "r", "name: stock, port: 80", "{"+toStock+"}"),
			},
			requests: map[string]string{"mesh stock:9000/": "404"},
			problems: []string{lost},
			says:     "no route is on port 9000 of Service ns/stock",
		},
		"one that has lost its selector": {
			objects:  []string{configured("stock", ""), serviceWith("stock", toMesh+twoPorts)},
			problems: []string{"warning AliasIncomplete ns/stock"},
			says:     "does not select these pods",
		},
		"one that has lost its ports": {
			objects:  []string{configured("stock", ""), serviceWith("stock", toMesh+"selector: {app: stock}")},
			problems: []string{"warning AliasIncomplete ns/stock"},
			says:     "with no ports",
		},
		"with no mesh gateway it is only an ExternalName": {
			change:   []func(*rollout.Options){withoutMesh},
			objects:  []string{configured("stock", "hosts: [b.test]"), alias("stock", "stock"), publicEdge, publicRoute},
			requests: map[string]string{"ns/public a.test/api": "500"},
			problems: []string{"error BackendRefInvalid ns/public"},
		},
		"so is one that leads out of the cluster": {
			objects: []string{
				configured("stock", ""), publicEdge, publicRoute,
				serviceWith("stock", "type: ExternalName, externalName: a.example.com, selector: {app: stock}, "+twoPorts),
			},
			requests: map[string]string{"ns/public a.test/api": "500"},
			problems: []string{"error BackendRefInvalid ns/public"},
		},
		"and one that selects no Rollout": {
			objects:  []string{alias("stock", "deployment"), publicEdge, publicRoute},
			requests: map[string]string{"ns/public a.test/api": "500"},
			problems: []string{"error BackendRefInvalid ns/public"},
		},
	})
}

func TestSubsetsOfAnAlias(t *testing.T) {
	toSubset := func(subset string) []string {
		const version = "networking.istio.io/v1"
		subsets := "[{name: all, labels: {app: stock}}, {name: some, labels: {zone: a}}]"
		destination := "{host: stock, subset: " + subset + ", port: {number: 80}}"
		return []string{
			configured("stock", ""), alias("stock", "stock"),
			document(version, "DestinationRule", "dr", "spec: {host: stock, subsets: "+subsets+"}"),
			document(version, "VirtualService", "vs",
				"spec: {hosts: [stock], http: [{route: [{destination: "+destination+"}]}]}"),
		}
	}
	runMeshCases(t, map[string]meshCase{
		"all of the Rollout's pods": {
			objects:  toSubset("all"),
			requests: map[string]string{"mesh stock/": "virtualservice ns/stock:8080"},
		},
		"some pods, which only EndpointSlices would give": {
			objects:  toSubset("some"),
			requests: map[string]string{"mesh stock/": "500"},
			problems: []string{"error UnusableBackend ns/vs"},
			says:     `has no endpoints for the subset "some"`,
		},
		"a slip": {
			objects:  toSubset("alll"),
			requests: map[string]string{"mesh stock/": "500"},
			problems: []string{"error SubsetNotFound ns/vs"},
		},
	})
}

func TestTLSForAPortThatAnAliasLacksIsReported(t *testing.T) {
	rule := document("networking.istio.io/v1", "DestinationRule", "dr",
		"spec: {host: stock, trafficPolicy: {portLevelSettings: [{port: {number: 8080}, tls: {mode: SIMPLE}}]}}")
	runMeshCases(t, map[string]meshCase{"the targetPort": {
		objects:  []string{configured("stock", ""), alias("stock", "stock"), forMesh("vs", "stock", "mesh"), rule},
		problems: []string{"warning IgnoredIstioField ns/dr"},
		says:     "has no port 8080",
	}})
}

func TestAnAliasIgnoresTheEndpointSlicesThatItWasLeftWith(t *testing.T) {
	stale := document("discovery.k8s.io/v1", "EndpointSlice", "s, labels: {kubernetes.io/service-name: stock}",
		"ports: [{name: http, port: 8080}], endpoints: [{addresses: [10.0.0.9]}]")
	c := newMesh(t)
	c.write(configured("stock", ""), stockService, stale)
	if got := c.follow("mesh stock/"); got != "rollout ns/stock:80" {
		t.Errorf("a Service's own endpoint should serve, but got %q", got)
	}
	c.write(alias("stock", "stock"))
	if got := c.follow("mesh stock/"); got != ownHTTP {
		t.Errorf("only the Rollout's pods should serve, but got %q", got)
	}
}

func TestShortNames(t *testing.T) {
	runMeshCases(t, map[string]meshCase{
		"only the named namespace has them": {
			objects: []string{
				configured("stock", ""),
				in("other", configured("stock", "")),
				in("other", configured("cart", "")),
			},
			requests: map[string]string{
				"mesh stock/": ownHTTP, "mesh stock.other/": "rollout other/stock:8080", "mesh cart/": "404",
				"default stock/": "404",
			},
		},
		"by default none has": {
			change:   []func(*rollout.Options){func(o *rollout.Options) { o.MeshShortNames = "" }},
			objects:  []string{configured("stock", "")},
			requests: map[string]string{"mesh stock/": "404", "mesh stock.ns/": ownHTTP},
		},
		"a namespace whose callers would reach the other's is told": {
			objects: []string{
				configured("stock", ""), in("other", configured("stock", "")), in("other", alias("stock", "stock")),
			},
			requests: map[string]string{"mesh stock/": ownHTTP},
			problems: []string{"warning ShortNameAmbiguous other/stock"},
		},
		"so is one whose callers would reach a neighbour's hosts": {
			change:   []func(*rollout.Options){func(o *rollout.Options) { o.MeshShortNames = "" }},
			objects:  []string{configured("stock", ""), alias("stock", "stock"), squatter("mesh", "stock")},
			requests: map[string]string{"mesh stock/": "rollout evil/squat:8080"},
			problems: []string{"warning ShortNameAmbiguous ns/stock"},
			says:     "for namespace evil",
		},
		"or its wildcard": {
			objects:  []string{in("other", configured("cart", "")), in("other", alias("cart", "cart")), squatter("mesh", "*")},
			requests: map[string]string{"mesh cart/": "rollout evil/squat:8080"},
			problems: []string{"warning ShortNameAmbiguous other/cart"},
			says:     "for namespace evil",
		},
		"but not one that has the short name in its own hosts": {
			objects: []string{
				in("other", configured("cart", "internal: true, gateway: mesh, hosts: [cart]")), in("other", alias("cart", "cart")),
			},
			requests: map[string]string{"mesh cart/": "rollout other/cart:8080"},
		},
		"a name with a dot has none": {
			objects:  []string{configured("stock.other", "")},
			requests: map[string]string{"mesh stock.other/": "404", "mesh stock.other.ns/": "rollout ns/stock.other:8080"},
		},
	})
}
