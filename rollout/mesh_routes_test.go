package rollout_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const (
	routedHTTP = "httproute ns/stock:8080"
	toStockRPC = "{backendRefs: [{name: stock, port: 9000}]}"
	onlyAPI    = "{matches: [{path: {value: /api}}], " + toStock + "}"
)

var underOldPlugin = routedBy("stock", "trafficRouting: {plugins: {argoproj-labs/gatewayAPI: {httpRoute: r}}}")

func TestRoutesWhoseParentIsAService(t *testing.T) {
	with := func(objects ...string) []string { return append(objects, underOldPlugin, stockService) }
	everyName := map[string]string{"mesh stock:9000/api": routedHTTP, "mesh stock/else": "404"}
	for _, host := range stockNames {
		everyName["mesh "+host+"/api"] = routedHTTP
		everyName["default "+host+"/api"] = "404"
	}
	runMeshCases(t, map[string]meshCase{
		"every name and port": {objects: with(onService("HTTPRoute", "r", "name: stock", onlyAPI)), requests: everyName},
		"one port": {
			objects: with(onService("HTTPRoute", "r", "name: stock, port: 80", onlyAPI)),
			requests: map[string]string{
				"mesh stock/api":      routedHTTP,
				"mesh stock:80/api":   routedHTTP,
				"mesh stock:9000/api": "404",
			},
		},
		"one port by its name": {
			objects:  with(onService("HTTPRoute", "r", "name: stock, sectionName: rpc", onlyAPI)),
			requests: map[string]string{"mesh stock/api": "404", "mesh stock:9000/api": routedHTTP},
		},
		"a port's requests do not fall to another port's route": {
			objects: with(
				onService("HTTPRoute", "r", "name: stock, port: 80", "{"+toStock+"}"),
				onService("HTTPRoute", "narrow", "name: stock, port: 9000", onlyAPI)),
			requests: map[string]string{"mesh stock:9000/else": "404", "mesh stock/else": routedHTTP},
		},
		"routes merge by their matches, and not by age": {
			objects: with(
				onService("HTTPRoute", "a", "name: stock", toStockRPC), onService("HTTPRoute", "r", "name: stock", onlyAPI)),
			requests: map[string]string{"mesh stock/api": routedHTTP, "mesh stock/": "httproute ns/stock:9090"},
		},
		"a GRPCRoute has its port before an HTTPRoute": {
			objects: with(
				onService("HTTPRoute", "r", "name: stock", "{"+toStock+"}"),
				onService("GRPCRoute", "z", "name: stock, port: 9000", toStockRPC)),
			requests: map[string]string{"mesh stock:9000/a.B/C": "grpcroute ns/stock:9090", "mesh stock/": routedHTTP},
			problems: []string{"warning RouteNotAttached ns/r"},
		},
		"an alias as both parent and backend": {
			objects:  []string{underOldPlugin, alias("stock", "stock"), onService("HTTPRoute", "r", "name: stock", onlyAPI)},
			requests: map[string]string{"mesh stock/api": routedHTTP},
		},
		"a Gateway beside it gets the hostnames, and no internal name": {
			objects: with(publicEdge, document(gatewayAPIVersion, "HTTPRoute", "r", "spec: {hostnames: [a.test], "+
				"parentRefs: [{name: public}, {group: core, kind: Service, name: stock}], rules: ["+onlyAPI+"]}")),
			requests: map[string]string{
				"ns/public a.test/api": routedHTTP, "ns/public stock.ns/api": "404",
				"mesh stock.ns/api": routedHTTP, "mesh a.test/api": "404",
			},
		},
		"internal: true takes what the route leaves": {
			objects: []string{
				configured("stock", "internal: true"), stockService, onService("HTTPRoute", "r", "name: stock, port: 80", onlyAPI),
			},
			requests: map[string]string{"mesh stock:80/api": routedHTTP, "mesh stock/else": ownHTTP, "mesh stock:9000/": ownRPC},
		},
		"unwritten, it takes nothing, though the route has a slip in its backend": {
			objects: []string{
				configured("stock", ""), stockService,
				onService("HTTPRoute", "r", "name: stock", strings.Replace(onlyAPI, "stock", "stok", 1)),
			},
			requests: map[string]string{"mesh stock/api": "500", "mesh stock/admin": "404", "mesh stock:9000/admin": "404"},
			problems: []string{"error BackendRefInvalid ns/r", "error NotServed ns/stock"},
		},
		"a route goes before a VirtualService": {
			objects:  with(forMesh("a", "stock", "mesh"), onService("HTTPRoute", "r", "name: stock", onlyAPI)),
			requests: map[string]string{"mesh stock/api": routedHTTP, "mesh stock:80/api": routedHTTP},
		},
		"internal: true takes no more where the ports are the containers'": {
			objects: []string{
				configured("stock", "internal: true"), serviceWith("stock", "ports: [{port: 8080}]"), alias("pods", "stock"),
				onService("HTTPRoute", "r", "name: stock", "{backendRefs: [{name: pods, port: 80}]}"),
			},
			requests: map[string]string{"mesh stock:8080/": routedHTTP},
		},
		"a backend in another namespace needs a grant": {
			objects: []string{
				stockService, in("other", stockService),
				onService("HTTPRoute", "r", "name: stock", "{backendRefs: [{namespace: other, name: stock, port: 80}]}"),
			},
			requests: map[string]string{"mesh stock/": "500"},
			problems: []string{"error RefNotPermitted ns/r"},
		},
		"and a grant that is ignored is named, though no Gateway is served": {
			objects: []string{
				stockService, in("other", stockService),
				in("other", document(gatewayAPIVersion, "ReferenceGrant", "g", "spec: {form: []}")),
				onService("HTTPRoute", "r", "name: stock", "{backendRefs: [{namespace: other, name: stock, port: 80}]}"),
			},
			problems: []string{"error RefNotPermitted ns/r", "warning ReferenceGrantIgnored other/g"},
		},
	})
}

func TestAServiceParentThatCannotBeServedSaysWhy(t *testing.T) {
	refused := func(route, says string) meshCase {
		return meshCase{
			objects:  []string{underOldPlugin, stockService, in("other", stockService), route},
			requests: map[string]string{"mesh stock.ns/api": "404", "mesh stock.other/api": "404"},
			problems: []string{"error NotServed ns/stock", "error RouteNotAttached ns/r"},
			says:     says,
		}
	}
	noMesh := refused(onService("HTTPRoute", "r", "name: stock", onlyAPI), "there is no mesh gateway; pass --mesh-gateway")
	noMesh.change = []func(*rollout.Options){withoutMesh}
	noMesh.problems = []string{"error NotServed ns/stock"}
	noGroup := document(gatewayAPIVersion, "HTTPRoute", "r",
		"spec: {parentRefs: [{kind: Service, name: stock}], rules: ["+onlyAPI+"]}")
	runMeshCases(t, map[string]meshCase{
		"another namespace": refused(
			onService("HTTPRoute", "r", "name: stock, namespace: other", onlyAPI),
			"another namespace",
		),
		"no such Service": refused(onService("HTTPRoute", "r", "name: stok", onlyAPI), "no Service ns/stok"),
		"internal: false keeps the names shut meanwhile": {
			objects:  []string{configured("stock", "internal: false"), stockService, noGroup},
			requests: map[string]string{"mesh stock/admin": "404"},
			problems: []string{"error NotServed ns/stock", "error RouteNotAttached ns/r"},
		},
		"no such port":    refused(onService("HTTPRoute", "r", "name: stock, port: 8080", onlyAPI), "no such TCP port"),
		"no group":        refused(noGroup, `add group: ""`),
		"no mesh gateway": noMesh,
		"a neighbour's route holds nobody": {
			objects: []string{
				configured("stock", ""),
				stockService,
				older(
					onService(
						"HTTPRoute",
						"r",
						"name: stock, namespace: ns",
						"{backendRefs: [{namespace: ns, name: stock, port: 80}]}",
					),
				),
			},
			requests: map[string]string{"mesh stock/": ownHTTP},
			problems: []string{"error RefNotPermitted evil/r", "error RouteNotAttached evil/r"},
		},
		"another mesh's route is not our business": {
			change: []func(*rollout.Options){withoutMesh},
			objects: []string{
				routedBy("stock", ""),
				stockService,
				onService("HTTPRoute", "r", "name: stock", "{bad: 1}, "+onlyAPI),
			},
		},
	})
}

func TestTheMeshGatewayNeedsWhatARouteOnAServiceDoes(t *testing.T) {
	policy := document(
		gatewayAPIVersion,
		"BackendTLSPolicy",
		"tls",
		"spec: {targetRefs: [{group: '', kind: Service, name: stock}], "+
			"validation: {hostname: a.test, caCertificateRefs: [{group: '', kind: Secret, name: ca}]}}",
	)
	c := newMesh(t)
	c.write(underOldPlugin, stockService, policy, onService("HTTPRoute", "r", "name: stock", onlyAPI))
	if got := c.follow("mesh stock/api"); got != "500" {
		t.Errorf("with no CA, got %q", got)
	}
	// The watch fetches only the Secrets that some gateway needs.
	ca := input.Ref{Kind: input.KindSecret, ID: input.ID{Namespace: "ns", Name: "ca"}}
	if needs := (oneGateway{c.Planner, "mesh"}).Gateways()[0].Needs; !slices.Contains(needs, ca) {
		t.Errorf("the gateway needs %v, and not %v", needs, ca)
	}
}

func TestAnEditOnTheMeshRunsTheSameJobsInAnyCrowd(t *testing.T) {
	route := func(name, path string) string {
		rule := fmt.Sprintf("{matches: [{path: {value: %s}}], backendRefs: [{name: %s, port: 80}]}", path, name)
		return onService("HTTPRoute", name, "name: "+name, rule)
	}
	var runs [2][]int
	for i, size := range []int{3, 40} {
		c := newMesh(t)
		c.write(squatter("mesh", "*"))
		for j := range size {
			name := fmt.Sprint("app", j)
			c.write(configured(name, ""), alias(name, name), route(name, "/"))
		}
		for _, edit := range []string{route("app0", "/a"), configured("new", ""), alias("new", "new"), route("new", "/")} {
			before := c.graph.Runs()
			c.write(edit)
			runs[i] = append(runs[i], c.graph.Runs()-before)
		}
	}
	if !slices.Equal(runs[0], runs[1]) {
		t.Errorf("the edits run %v jobs among 3 Services, and %v among 40", runs[0], runs[1])
	}
}

func TestIncrementalEqualsFreshOnTheMesh(t *testing.T) {
	checkIncrementalWithReaders(t, func(d dice) string {
		name := d.pick("app", "app", "stable")
		var object string
		switch d.IntN(6) {
		case 0:
			object = configured(name, d.pick("", "internal: true", "internal: false", "hosts: [app.ns.svc]",
				"gateway: mesh, hosts: ['*']", "gateway: mesh, hosts: [app, '*.ns'], internal: true"))
		case 1:
			object = serviceWith(
				name,
				d.pick("", toMesh)+d.pick("", "selector: {app: app}, ")+d.pick(twoPorts, "ports: [{port: 80}]"),
			)
		case 2, 3:
			parent := "name: " + name + d.pick("", "", ", port: 80", ", sectionName: rpc", ", namespace: other")
			rule := "{backendRefs: [{name: " + d.service() + ", port: 80}]}"
			object = onService(d.pick("HTTPRoute", "HTTPRoute", "GRPCRoute"), d.pick("a", "b"), parent, rule)
		default:
			return d.manifest()
		}
		return in(d.pick("ns", "ns", "ns", "other"), object)
	})
}
