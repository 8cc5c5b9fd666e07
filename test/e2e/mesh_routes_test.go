package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestRoutesOnAService(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{
		Cluster:    lab.ClusterOptions{CRDs: []string{lab.GatewayAPICRDs}},
		Mesh:       true,
		Rights:     lab.WriteGatewayStatus,
		ServeArgs:  []string{"--grace=10m"},
		PluginArgs: []string{"--grace=10m", "--max-hold=10m"},
	})
	for name, test := range map[string]func(*testing.T, *lab.Lab){
		"moved from the plugin": moveFromTheGatewayAPIPlugin,
		"ports and status":      routesByPort,
		"a neighbour's claims":  neighboursClaims,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, l)
		})
	}
}

func onStock(kind, name, parent, rules string) string {
	spec := fmt.Sprintf(`parentRefs: [{group: "", kind: Service, name: stock, %s}], rules: [%s]`, parent, rules)
	return gatewayObject(kind, name, spec)
}

// awaitParents waits for the reason of the condition Accepted in each entry of a route's status.
func awaitParents(t *testing.T, ns *lab.Namespace, route, reasons string) {
	t.Helper()
	const path = `{.status.parents[*].conditions[?(@.type=="Accepted")].reason}`
	ns.Cluster.AwaitField(t, ns.Name, route, path, reasons)
}

// The objects are as that plugin leaves them, with the weights of its last step. Argo has our plugin under its name.
func moveFromTheGatewayAPIPlugin(t *testing.T, l *lab.Lab) {
	ns := l.Mesh(t)
	s := newStockCallers(t, ns)
	both := func(port int) string {
		return fmt.Sprintf(
			"{backendRefs: [{name: stable, port: %d, weight: 100}, {name: canary, port: %[1]d, weight: 0}]}",
			port,
		)
	}
	routing := fmt.Sprintf("{stableService: stable, canaryService: canary, "+
		"trafficRouting: {plugins: {%s: null, %s: {httpRoute: stock, grpcRoute: stock}}}}",
		lab.PluginName, lab.GatewayAPIPluginName)
	s.apply(
		stockService,
		lab.Merge(stockService, "metadata: {name: stable}"),
		lab.Merge(stockService, "metadata: {name: canary}"),
		onStock("HTTPRoute", "stock", "sectionName: http", both(stockHTTP)),
		onStock("GRPCRoute", "stock", "sectionName: grpc", both(stockGRPC)),
		lab.Merge(stockRollout(ns.Name, ""), "spec: {strategy: {canary: "+routing+"}}"),
	)
	s.app.AwaitHealthy()
	awaitParents(t, ns, "httproute/stock", "Accepted")
	awaitParents(t, ns, "grpcroute/stock", "Accepted")
	s.apply(s.alias)
	s.awaitProxies()
	s.await(viaMesh(lab.All("v1")))
	routeVersions := func() string {
		return ns.Kubectl("get", "httproutes,grpcroutes", "-o", "jsonpath={.items[*].metadata.resourceVersion}")
	}
	before := routeVersions()
	caller := ns.Client(fmt.Sprintf("stock.%s:%d", ns.Name, stockHTTP))
	caller.Load()

	s.app.SetImage("v2")
	s.app.AwaitPause(1)
	s.expect(viaMesh(lab.All("v1")), s.hosts...)
	s.app.Promote()
	s.app.AwaitPause(3)
	s.expect(viaMesh(lab.Split{"v1": 75, "v2": 25}), s.hosts...)
	s.app.Promote()
	s.app.AwaitHealthy()
	caller.Await(lab.All("v2"))
	s.await(viaMesh(lab.All("v2")))
	if after := routeVersions(); after != before {
		t.Errorf("a route was written: resource versions %s, then %s", before, after)
	}
}

func routesByPort(t *testing.T, l *lab.Lab) {
	ns := l.Mesh(t)
	toHTTP := fmt.Sprintf("backendRefs: [{name: stock, port: %d}]", stockHTTP)
	onlyAPI := "{matches: [{path: {value: /api}}], " + toHTTP + "}"
	ns.Apply(stockService, stockRollout(ns.Name, ""), onStock("HTTPRoute", "api", "sectionName: http", onlyAPI))
	on := func(port string) lab.Client { return ns.Client("stock." + ns.Name + port) }
	on("").Path("/api").Await(lab.All("v1"))
	on(":8080").Path("/api").Expect(lab.All("v1"))
	for _, unrouted := range []lab.Client{on("").Path("/admin"), on(":7070").Path("/api"), on(":1").Path("/api")} {
		if got := unrouted.Send().Status; got != http.StatusNotFound {
			t.Errorf("%v: status %d, want 404", unrouted, got)
		}
	}

	awaitParents(t, ns, "httproute/api", "Accepted")
	const ofAMesh = `[{op: add, path: /status/parents/0, value: {controllerName: mesh.test/other,
  parentRef: {group: "", kind: Service, name: stock, sectionName: http},
  conditions: [{type: Accepted, status: "True", reason: Theirs, message: "", lastTransitionTime: "2020-01-01T00:00:00Z"}]}}]`
	ns.Kubectl("patch", "httproute/api", "--subresource=status", "--type=json", "-p", ofAMesh)
	ns.Apply(onStock("GRPCRoute", "all", "port: 8080", "{"+toHTTP+"}"))
	awaitParents(t, ns, "httproute/api", "Theirs Conflicted")
	ns.Kubectl("delete", "grpcroute/all")
	awaitParents(t, ns, "httproute/api", "Theirs Accepted")
	ns.Apply(onStock("HTTPRoute", "lost", "port: 1", onlyAPI))
	awaitParents(t, ns, "httproute/lost", "NoMatchingParent")
}

func neighboursClaims(t *testing.T, l *lab.Lab) {
	ns := l.Mesh(t)
	ns.Apply(stockService, stockRollout(ns.Name, ""))
	name := "app." + ns.Name
	own := ns.Client(name)
	own.Await(lab.All("v1"))

	neighbour := l.Mesh(t)
	hosts := fmt.Sprintf(`{hosts: ["*.%s", %s.svc], internal: false}`, ns.Name, name)
	neighbour.Apply(
		lab.Rollout{Namespace: neighbour.Name, Gateway: lab.MeshGateway, Version: "theirs", Config: hosts}.YAML(),
		onStock("HTTPRoute", "consumer", "namespace: "+ns.Name, "{}"),
	)
	awaitParents(t, neighbour, "httproute/consumer", "UnsupportedValue")
	own.Host("free." + ns.Name).Await(lab.All("theirs"))
	own.Expect(lab.All("v1"))
	own.Host(name + ".svc").Expect(lab.All("v1"))

	// A name that its Rollout gives up must not fall to the wildcard.
	ns.App("app", "").
		Patch("spec: {strategy: {canary: {trafficRouting: {plugins: {rollout-xds/envoy: {hosts: [a.test]}}}}}}")
	own.AwaitStatus(http.StatusNotFound)
	own.Host("APP." + ns.Name + ".:80").AwaitStatus(http.StatusNotFound)
	for _, got := range neighbour.Received("theirs") {
		if got.Host != "free."+ns.Name {
			t.Errorf("the neighbour got a request for %s", got.Host)
		}
	}
}
