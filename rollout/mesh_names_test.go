package rollout_test

import (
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
		"a name with a dot has none": {
			objects:  []string{configured("stock.other", "")},
			requests: map[string]string{"mesh stock.other/": "404", "mesh stock.other.ns/": "rollout ns/stock.other:8080"},
		},
	})
}
