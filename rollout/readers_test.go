package rollout_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestIncrementalEqualsFreshWithTheRealReaders(t *testing.T) {
	checkIncrementalWithReaders(t, dice.manifest)
}

func checkIncrementalWithReaders(t *testing.T, draw func(dice) string) {
	workload, err := istio.ParseWorkload(istio.DefaultWorkload)
	if err != nil {
		t.Fatal(err)
	}
	options := func() rollout.Options {
		listeners := []traffic.Listener{{Port: 10000}}
		mesh := traffic.Gateway{Name: "mesh", Listeners: listeners}
		return rollout.Options{
			Gateways:    []traffic.Gateway{{Name: "default", Listeners: listeners}, mesh},
			MeshGateway: mesh.Name,
			Staged: []readers.Reader{
				gatewayapi.NewReader(gatewayapi.Options{Classes: []string{"vendor"}, Status: gatewayapi.NewStatusWriter()}),
				istio.NewReader(istio.Options{Workloads: []istio.Workload{workload}}),
			},
		}
	}
	rollout.CheckIncremental(t, options, func(t *testing.T, rng *rand.Rand) input.Object {
		text := draw(dice{rng})
		file, err := manifest.Parse("random.yaml", []byte("---\n"+text))
		if err != nil {
			t.Fatalf("%v in\n%s", err, text)
		}
		return file.Objects[0]
	})
}

// manyHosts are enough to share a table.
const manyHosts = "a.test, b.test, c.test, d.test, e.test, f.test"

// dice draws from few names, so that the objects meet often.
type dice struct{ *rand.Rand }

func (d dice) pick(options ...string) string { return options[d.IntN(len(options))] }

func (d dice) service() string { return d.pick("app", "app", "stable", "canary", "trial") }

func (d dice) manifest() string {
	object := func(version, kind, name, body string) string {
		namespace := d.pick("ns", "ns", "ns", "ns", "ns", "other")
		return fmt.Sprintf(
			"{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, %s}",
			version,
			kind,
			namespace,
			name,
			body,
		)
	}
	const network, gateway = "networking.istio.io/v1", "gateway.networking.k8s.io/v1"
	hash := input.HashLabel + ": " + d.pick("v1", "v2", "v3")
	pod := func() string { return d.pick("p1", "p2", "p3", "p4") }
	switch d.IntN(22) {
	case 0, 1, 2:
		return object(
			"argoproj.io/v1alpha1",
			"Rollout",
			"app"+d.pick("", "", `, annotations: {rollout-xds/config: "subsets: {stable: s, canary: c}"}`,
				`, annotations: {rollout-xds/config: "{guard: {}, rescue: {}, timeout: 1s}"}`),
			d.rollout(),
		)
	case 3, 4, 5:
		return object(
			"v1",
			"Pod",
			fmt.Sprintf(
				"%s, labels: {app: app, %s}%s",
				pod(),
				d.pick(hash, hash, hash+", zone: eu", "zone: eu"),
				d.pick("", "", ", deletionTimestamp: 2026-01-01T00:00:00Z"),
			),
			fmt.Sprintf(
				`status: {podIP: 10.0.0.%d, podIPs: [{ip: "fd00::%[1]d"}], conditions: [{type: Ready, status: "True"}]}`,
				1+d.IntN(9),
			),
		)
	case 6, 7:
		return object(
			"v1",
			"Service",
			d.service(),
			fmt.Sprintf("spec: {selector: {app: app, %s}, ports: [{name: %s, port: 80, targetPort: 8080}], %s}",
				d.pick("", "", hash, "zone: eu"), d.pick("http", "http", "grpc"), d.pick("", "", "ipFamilies: [IPv6]")),
		)
	case 8:
		return object(
			"discovery.k8s.io/v1",
			"EndpointSlice",
			d.pick("s1", "s2")+", labels: {kubernetes.io/service-name: "+d.service()+"}",
			fmt.Sprintf(
				"ports: [{name: http, port: 8080}], endpoints: [{addresses: [10.1.0.1], %s, conditions: {%s}}]",
				d.pick(
					"hostname: h",
					"targetRef: {kind: Pod, name: "+pod()+"}",
				),
				d.pick("", "", "ready: false, terminating: true"),
			),
		)
	case 9, 10:
		return object(
			network,
			"VirtualService",
			d.pick("vs", "vs", "more"),
			fmt.Sprintf("spec: {hosts: [%s], gateways: [%s], http: [%s, %s]}",
				d.pick("a.test", "app", manyHosts), d.pick("mesh", "mesh", "ns/edge", "ns/edge"), d.istioRule(), d.istioRule()),
		)
	case 11:
		return object(
			network,
			"DestinationRule",
			"app",
			fmt.Sprintf("spec: {host: app, subsets: [{name: s, labels: {%s}}, {name: c}, {name: old, labels: {zone: %s}}]}",
				d.pick("", hash), d.pick("eu", "us")),
		)
	case 12:
		return object(
			network,
			"Gateway",
			d.pick("edge", "edge", "more"),
			fmt.Sprintf(
				`spec: {selector: {istio: ingressgateway}, servers: [{port: {number: 80, protocol: HTTP}, hosts: ["%s"]}, %s]}`,
				d.pick(
					"*",
					"*",
					"ns/*.test",
				),
				d.pick(`{port: {number: 80, protocol: HTTP}, hosts: [ns/a.test], tls: {httpsRedirect: true}}`,
					`{port: {number: 80, protocol: TCP}, hosts: [b.test]}`, `{port: {number: 81, protocol: HTTP}, hosts: ["*"]}`),
			),
		)
	case 14, 15:
		return object(
			gateway,
			"Gateway",
			"public",
			fmt.Sprintf(
				"spec: {gatewayClassName: %s, listeners: [%s {name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {%s}}}]}",
				d.pick(
					"vendor",
					"vendor",
					"ours",
				),
				d.pick(
					"",
					"{name: a, port: 80, protocol: HTTP, hostname: a.test},",
					"{name: w, port: 81, protocol: HTTP, hostname: '*.test'},",
				),
				d.pick("from: All", "from: Same", "from: Selector, selector: {matchLabels: {open: 'y'}}"),
			),
		)
	case 16:
		return d.pick(
			"{apiVersion: v1, kind: Namespace, metadata: {name: "+d.pick(
				"ns",
				"other",
			)+", labels: {"+d.pick(
				"open: 'y'",
				"istio-injection: enabled",
			)+"}}}",
			"{apiVersion: "+gateway+", kind: GatewayClass, metadata: {name: ours}, spec: {controllerName: "+d.pick(
				gatewayapi.ControllerName,
				"a.test/b",
			)+"}}",
			object(
				gateway,
				"ReferenceGrant",
				"g",
				"spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: other}], to: [{group: '', kind: Service}]}",
			),
			object(
				gateway,
				"BackendTLSPolicy",
				d.pick("p", "q"),
				"spec: {targetRefs: [{group: '', kind: Service, name: "+d.service()+"}]}",
			),
		)
	case 17, 18, 19:
		return object(
			gateway,
			d.pick("HTTPRoute", "HTTPRoute", "GRPCRoute"),
			d.pick("a", "b", "c"),
			fmt.Sprintf(
				"spec: {parentRefs: [{name: public, namespace: ns}], hostnames: [%s], rules: [{%s %s}]}",
				d.pick(
					"",
					"a.test",
					"a.test, b.test",
					"'*.test'",
					manyHosts,
				),
				d.pick("", "matches: [{headers: [{name: a, value: b}]}],"),
				d.pick(
					"backendRefs: [{namespace: ns, port: 80, name: "+d.service()+"}]",
					"filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]",
				),
			),
		)
	case 13:
		return d.pick(
			object(
				"security.istio.io/v1",
				"PeerAuthentication",
				"default",
				"spec: {mtls: {mode: "+d.pick("STRICT", "PERMISSIVE")+"}}",
			),
			object("security.istio.io/v1", "AuthorizationPolicy", "all", "spec: {targetRefs: [{kind: Gateway, name: public}]}"),
			"{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {namespace: istio-system, name: all}, spec: {action: "+d.pick(
				"AUDIT",
				"ALLOW",
			)+"}}",
		)
	}
	return object(gateway, "HTTPRoute", "r, labels: {team: "+d.pick("a", "b")+"}", fmt.Sprintf(
		"spec: {parentRefs: [{name: public}], rules: [{name: %s, backendRefs: [{name: stable, port: 80}, {name: canary, port: 80}, {name: %s, port: 80}]}]}",
		d.pick("primary", "h"),
		d.service(),
	))
}

func (d dice) istioRule() string {
	destinations := d.pick(
		"{destination: {host: "+d.service()+"}}",
		"{destination: {host: app.ns.svc.cluster.local, port: {number: "+d.pick("80", "81")+"}}}",
		"{destination: {host: stable}, weight: 80}, {destination: {host: canary}}, {destination: {host: trial}, weight: 20}",
		"{destination: {host: app, subset: s}, weight: 80}, {destination: {host: app, subset: c}}, {destination: {host: app, subset: old}, weight: 20}",
	)
	return fmt.Sprintf(
		"{name: %s, match: [{uri: {prefix: %s}}], route: [%s]}",
		d.pick("primary", "h"),
		d.pick("/a", "/"),
		destinations,
	)
}

func (d dice) rollout() string {
	// The parts change one at a time more often than not, as a missed dependency shows only then.
	routing := d.pick(
		"istio: {virtualService: {name: vs}}",
		"istio: {virtualService: {name: vs}}",
		"istio: {virtualService: {name: vs}}",
		"istio: {virtualService: {name: vs.ns, routes: [primary]}, destinationRule: {name: app, stableSubsetName: s, canarySubsetName: c, additionalSubsetNames: [old]}}",
		"plugins: {rollout-xds/envoy: {}}",
		"plugins: {argoproj-labs/gatewayAPI: {httpRouteSelector: {matchLabels: {team: a}}}}",
	)
	step := d.pick(
		"{setHeaderRoute: {name: h, match: [{headerName: a, headerValue: {exact: b}}]}}",
		"{experiment: {templates: [{name: t, service: {name: trial}}]}}",
	)
	status := d.pick(
		"currentPodHash: v1",
		"currentPodHash: v2, canary: {weights: {canary: {weight: 20, podTemplateHash: v2}, stable: {weight: 80, podTemplateHash: v1}}}",
	)
	return fmt.Sprintf(
		`spec: {selector: {matchLabels: {app: app}}, template: {metadata: {labels: {app: app, zone: eu}}, spec: {containers: [{ports: [{containerPort: 8080}]}]}},
  strategy: {canary: {%s steps: [%s], trafficRouting: {managedRoutes: [{name: h}], %s}}}}, status: {stableRS: v1, %s}`,
		d.pick(
			"",
			"stableService: stable, canaryService: canary,",
			"stableService: stable, canaryService: canary,",
		),
		step,
		routing,
		status,
	)
}
