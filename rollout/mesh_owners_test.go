package rollout_test

import (
	"fmt"
	"strings"
	"testing"
)

var stockNames = []string{"stock", "stock.ns", "stock.ns.svc", "stock.ns.svc.cluster.local"}

// older puts an object in the namespace evil, and makes it older than any other.
func older(object string) string {
	return strings.Replace(in("evil", object), "metadata: {", "metadata: {creationTimestamp: 2001-01-01T00:00:00Z, ", 1)
}

func newer(object string) string {
	return strings.Replace(object, "metadata: {", "metadata: {creationTimestamp: 2020-01-01T00:00:00Z, ", 1)
}

func squatter(gateway, host string) string {
	return older(configured("squat", fmt.Sprintf("internal: false, gateway: %s, hosts: ['%s']", gateway, host)))
}

func TestNoNamespaceClaimsAnothersInternalName(t *testing.T) {
	cases := map[string]meshCase{}
	for _, host := range stockNames {
		request := "mesh " + host + "/"
		cases["a Rollout's "+host] = meshCase{
			objects:  []string{newer(configured("stock", "")), squatter("mesh", host)},
			requests: map[string]string{request: ownHTTP},
			problems: []string{"error HostTaken evil/squat"},
		}
		cases["a plain Service's "+host] = meshCase{
			objects:  []string{stockService, squatter("mesh", strings.ToUpper(host))},
			requests: map[string]string{request: "404"},
			problems: []string{"error HostTaken evil/squat"},
		}
	}
	for _, host := range []string{"later.ns.svc", "pod.stock.ns.svc.cluster.local", "*.ns.svc.cluster.local"} {
		cases["nobody's yet: "+host] = meshCase{
			objects:  []string{squatter("mesh", host)},
			requests: map[string]string{"mesh " + strings.Replace(host, "*", "any", 1) + "/": "404"},
			problems: []string{"error HostTaken evil/squat"},
		}
	}
	cases["by a VirtualService"] = meshCase{
		objects:  []string{stockService, older(forMesh("vs", "stock.ns.svc.cluster.local", "mesh"))},
		requests: map[string]string{"mesh stock/": "404", "mesh stock.ns/": "404", "mesh stock.ns.svc/": "404"},
		problems: []string{"error HostTaken evil/vs"},
	}
	cases["unless the Rollout lists it"] = meshCase{
		objects: []string{
			stockService, routedBy("stock", "trafficRouting: {istio: {virtualService: {name: vs.evil}}}"),
			older(forMesh("vs", "stock.ns.svc.cluster.local", "mesh")),
		},
		requests: map[string]string{"mesh stock.ns/": "virtualservice ns/stock:8080"},
	}
	cases["by the name of a Rollout and its namespace"] = meshCase{
		objects:  []string{stockService, in("svc", configured("stock.ns", ""))},
		requests: map[string]string{"mesh stock.ns.svc/": "404"},
		problems: []string{"error HostTaken svc/stock.ns"},
	}
	cases["where the settings let both use any host"] = meshCase{
		owners:   map[string]map[string][]string{"mesh": {"*": {"ns", "evil"}}},
		objects:  []string{newer(configured("stock", "")), squatter("mesh", "stock.ns.svc")},
		requests: map[string]string{"mesh stock.ns.svc/": ownHTTP},
		problems: []string{"error HostTaken evil/squat"},
	}
	for _, host := range stockNames {
		cases["where they let only the other: "+host] = meshCase{
			owners:   map[string]map[string][]string{"mesh": {"*": {"evil"}}},
			objects:  []string{stockService, squatter("mesh", host)},
			requests: map[string]string{"mesh " + host + "/": "404"},
			problems: []string{"error HostTaken evil/squat"},
			says:     "is an internal name of namespace ns",
		}
	}
	cases["and its own namespace is told of the settings"] = meshCase{
		owners:   map[string]map[string][]string{"mesh": {"*": {"evil"}}},
		objects:  []string{configured("stock", ""), squatter("mesh", "*")},
		requests: map[string]string{"mesh stock.ns/": "404", "mesh other.ns/": "rollout evil/squat:8080"},
		problems: []string{"error HostTaken ns/stock"},
		says:     "is assigned to the namespaces [evil]",
	}
	cases["but the operator can assign it"] = meshCase{
		owners:   map[string]map[string][]string{"mesh": {"*.ns.svc": {"evil"}}},
		objects:  []string{stockService, squatter("mesh", "stock.ns.svc")},
		requests: map[string]string{"mesh stock.ns.svc/": "rollout evil/squat:8080"},
	}
	cases["a host that only looks like one is free"] = meshCase{
		objects:  []string{squatter("mesh", "example.com")},
		requests: map[string]string{"mesh example.com/": "rollout evil/squat:8080"},
	}
	runMeshCases(t, cases)
}

func TestAWildcardGetsNoInternalNameOfAnotherNamespace(t *testing.T) {
	unserved := configured("stock", "internal: false, hosts: [a.test]")
	cases := map[string]meshCase{}
	for wildcard, host := range map[string]string{
		"*": "stock", "*.ns": "stock.ns", "*.svc": "stock.ns.svc", "*.svc.cluster.local": "stock.ns.svc.cluster.local",
	} {
		other := "mesh other" + strings.TrimPrefix(wildcard, "*") + "/"
		cases["a Rollout's, under "+wildcard] = meshCase{
			objects:  []string{unserved, squatter("mesh", wildcard)},
			requests: map[string]string{"mesh " + host + "/": "404", other: "rollout evil/squat:8080"},
		}
		cases["an alias that has lost its Rollout, under "+wildcard] = meshCase{
			objects:  []string{alias("stock", "stock"), squatter("mesh", wildcard)},
			requests: map[string]string{"mesh " + host + "/": "404"},
		}
	}
	tooLarge := list(128, "{matches: ["+list(64, "{path: {value: /a#}}")+"], "+toStock+"}")
	cases["one whose route is over a limit"] = meshCase{
		objects: []string{
			routedBy("stock", ""), stockService, onService("HTTPRoute", "r", "name: stock", tooLarge), squatter("mesh", "*"),
		},
		requests: map[string]string{"mesh stock/a1": "404", "mesh stock.ns.svc/a1": "404"},
		problems: []string{"error TooManyRoutes ns/r"},
	}
	cases["its own namespace's it gets"] = meshCase{
		objects:  []string{unserved, configured("rest", "internal: false, gateway: mesh, hosts: ['*']")},
		requests: map[string]string{"mesh stock.ns/": "rollout ns/rest:8080"},
	}
	runMeshCases(t, cases)
}

func TestInternalNamesStayOffOtherGateways(t *testing.T) {
	const full = "stock.ns.svc.cluster.local"
	istioEdge := document("networking.istio.io/v1", "Gateway", "edge",
		`spec: {selector: {istio: ingressgateway}, servers: [{port: {number: 80, protocol: HTTP}, hosts: ["*"]}]}`)
	runMeshCases(t, map[string]meshCase{
		"in its own hosts": {
			objects:  []string{configured("stock", "internal: true, hosts: [a.test, "+full+"]")},
			requests: map[string]string{"default " + full + "/": "404", "default a.test/": ownHTTP},
			problems: []string{"error HostTaken ns/stock"},
			says:     "which is for gateway mesh",
		},
		"in a neighbour's": {
			owners:   map[string]map[string][]string{"default": {"*": {"evil"}}},
			objects:  []string{squatter("default", "stock.ns.svc")},
			requests: map[string]string{"default stock.ns.svc/": "404"},
			problems: []string{"error HostTaken evil/squat"},
		},
		"unless the operator assigns it there": {
			owners:   map[string]map[string][]string{"default": {full: {"ns"}}},
			objects:  []string{configured("stock", "internal: false, hosts: ["+full+"]")},
			requests: map[string]string{"default " + full + "/": ownHTTP},
		},
		"a Service cannot take a public host that looks like its name": {
			objects:  []string{squatter("default", "stock.ns"), stockService},
			requests: map[string]string{"default stock.ns/": "rollout evil/squat:8080"},
		},
		"Istio serves one that is written out, so that is a warning": {
			objects: []string{configured("stock", ""), stockService, istioEdge, forMesh("vs", "stock", "mesh, edge")},
			requests: map[string]string{
				istioGateway + " " + full + "/": "virtualservice ns/stock:8080",
				istioGateway + " stock/":        "404",
				istioGateway + " stock.ns/":     "404",
			},
			problems: []string{"warning InternalNameExposed ns/vs"},
		},
	})
}
