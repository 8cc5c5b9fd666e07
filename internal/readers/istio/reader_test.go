package istio

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/readers/readertest"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// object writes a manifest of a kind, for NAMESPACE/NAME.
func object(kind, id, spec string) string {
	version := map[string]string{
		"Service": "v1", "Rollout": "argoproj.io/v1alpha1",
		"AuthorizationPolicy": "security.istio.io/v1", "RequestAuthentication": "security.istio.io/v1beta1", "PeerAuthentication": "security.istio.io/v1",
		"VirtualService": "networking.istio.io/v1", "DestinationRule": "networking.istio.io/v1beta1", "Gateway": "networking.istio.io/v1alpha3",
	}[kind]
	namespace, name, _ := strings.Cut(id, "/")
	return fmt.Sprintf(
		"{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, spec: {%s}}",
		version,
		kind,
		namespace,
		name,
		spec,
	)
}

var (
	web     = object("Service", "shop/web", `selector: {app: web}, ports: [{port: 8080}]`)
	twoPort = object("Service", "shop/api", `selector: {app: api}, ports: [{name: a, port: 80}, {name: b, port: 9090}]`)
	public  = gatewayWith(`{port: {number: 80, protocol: HTTP}, hosts: ["*"]}`)
)

const toWeb = `route: [{destination: {host: web}}]`

func btoi(b bool) int {
	if b {
		return 1
	}
	return 0
}

func gatewayWith(servers string) string {
	return object("Gateway", "shop/public", `selector: {istio: ingressgateway}, servers: [`+servers+`]`)
}

func shop(rules string) string {
	return object("VirtualService", "shop/web", `hosts: [shop.test], gateways: [public], http: [`+rules+`]`)
}

func plan(t *testing.T, options rollout.Options, manifests ...string) *rollout.Planner {
	t.Helper()
	planner := rollout.NewPlanner(options)
	for _, o := range load(t, manifests...) {
		planner.Put(o)
	}
	planner.Flush()
	return planner
}

func load(t *testing.T, manifests ...string) []input.Object {
	t.Helper()
	file, err := manifest.Parse("test.yaml", []byte(strings.Join(manifests, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	return file.Objects
}

func only(o Options) rollout.Options {
	return rollout.Options{Staged: []readers.Reader{NewReader(o)}}
}

// inside is the mesh gateway.
var inside = traffic.Gateway{Name: "inside", Listeners: []traffic.Listener{{Port: 15000}}}

func read(o Options, objects []input.Object) rollout.Reading {
	all := only(o)
	all.Gateways = []traffic.Gateway{inside}
	all.MeshGateway = inside.Name
	return readertest.ReadOnce(all, objects)
}

func options(t *testing.T) Options {
	t.Helper()
	w, err := ParseWorkload(DefaultWorkload)
	if err != nil {
		t.Fatal(err)
	}
	w.Implied = true
	return Options{Workloads: []Workload{w}, BindAddress: "127.0.0.1"}
}

// describe gives a route as "PORT HOST PATH -> what it does".
func describe(routes []traffic.BaseRoute) (out []string) {
	for _, r := range routes {
		line := fmt.Sprintf("%d %s", r.Port, r.Host)
		if r.Match.Path.Op != "" {
			line += " " + r.Match.Path.Value
		}
		for _, c := range r.Match.Headers {
			line += " " + c.Name
		}
		line += " ->"
		switch {
		case r.Policy.Respond != nil:
			line += fmt.Sprint(" ", r.Policy.Respond.Status)
		case r.Policy.Redirect != nil:
			line += " " + r.Policy.Redirect.Scheme
		default:
			for _, b := range r.Backends {
				if b.Invalid {
					line += fmt.Sprintf(" 500*%d", b.Weight)
				} else {
					line += fmt.Sprintf(
						" %s:%d%s*%d",
						b.Service,
						b.Port,
						strings.TrimSuffix("/"+b.Subset+b.Labels["v"], "/"),
						b.Weight,
					)
				}
			}
		}
		for _, m := range r.Mirrors {
			line += fmt.Sprintf(" copy %s %v%%", m.Service, m.Percent)
		}
		out = append(out, line)
	}
	return out
}

// byHost keeps the order within each host, which is all that counts.
func byHost(routes []string) []string {
	return slices.SortedStableFunc(
		slices.Values(routes),
		func(a, b string) int { return slices.Compare(strings.Fields(a)[:2], strings.Fields(b)[:2]) },
	)
}

// expect compares routes, and Problems as "severity Code Kind field", which may end in a part of the fix.
func expect(t *testing.T, got rollout.Reading, routes, problems []string) {
	t.Helper()
	if diff := cmp.Diff(byHost(routes), byHost(describe(got.Routes)), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("routes (-want +got):\n%s", diff)
	}
	var lines []string
	for _, p := range got.Problems {
		line := fmt.Sprintf("%s %s %s %s", p.Severity, p.Code, p.Object.Kind, p.Field)
		if slices.ContainsFunc(problems, func(want string) bool { return strings.HasPrefix(want, line+" ") }) {
			line += " " + p.Fix
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	problems = slices.Sorted(slices.Values(problems))
	if diff := cmp.Diff(problems, lines, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("problems (-want +got):\n%s\n%v", diff, got.Problems)
	}
}

type lines = []string

type readCase struct {
	name             string
	manifests        lines
	routes, problems lines
}

func run(t *testing.T, cases []readCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			expect(t, read(options(t), load(t, append(c.manifests, web, twoPort)...)), c.routes, c.problems)
		})
	}
}

func TestWhereAVirtualServiceIsServed(t *testing.T) {
	vs := func(id, spec string) string {
		return object("VirtualService", id, spec+`, http: [{route: [{destination: {host: web.shop.svc.cluster.local}}]}]`)
	}
	notServed := lines{"warning VirtualServiceNotServed VirtualService spec.gateways[0]"}
	run(t, []readCase{
		{
			"no gateway means the mesh alone",
			lines{public, vs("shop/a", `hosts: [web]`)},
			lines{
				"15000 web.shop -> shop/web:8080*1",
				"15000 web.shop.svc -> shop/web:8080*1",
				"15000 web.shop.svc.cluster.local -> shop/web:8080*1",
			},
			nil,
		},
		{"a gateway and the mesh", lines{public, vs("shop/a", `hosts: [Shop.Test], gateways: [mesh, public]`)}, lines{
			"15000 shop.test -> shop/web:8080*1", "80 shop.test -> shop/web:8080*1"}, nil},
		{"hosts are intersected", lines{
			gatewayWith(`{port: {number: 80, protocol: HTTP}, hosts: ["*.a.test", b.test]}`),
			vs("shop/a", `hosts: [x.a.test, a.test, "*.test"], gateways: [public]`)}, lines{
			"80 x.a.test -> shop/web:8080*1", "80 *.a.test -> shop/web:8080*1", "80 b.test -> shop/web:8080*1"}, nil},
		{
			"every way to name one Gateway",
			lines{public, vs("other/a", `hosts: [a.test], gateways: [shop/public, public.shop.svc.cluster.local]`)},
			lines{"80 a.test -> shop/web:8080*1"},
			nil,
		},
		{"a server admits one namespace", lines{
			gatewayWith(`{port: {number: 80, protocol: HTTP}, hosts: ["./*"]}`),
			vs("other/a", `hosts: [a.test], gateways: [shop/public]`), vs("shop/b", `hosts: [b.test], gateways: [./public]`)},
			lines{"80 b.test -> shop/web:8080*1"}, notServed},
		{
			"exportTo",
			lines{
				public,
				vs(
					"shop/a",
					`hosts: [a.test], gateways: [public], exportTo: ["."]`,
				),
				vs("shop/b", `hosts: [b.test], gateways: [public], exportTo: [istio-system]`),
			},
			lines{"80 b.test -> shop/web:8080*1"},
			notServed,
		},
		{
			"exportTo on the mesh",
			lines{vs("shop/a", `hosts: [web], exportTo: ["."]`)},
			nil,
			lines{"warning VirtualServiceNotServed VirtualService spec.exportTo"},
		},
		{"a misspelt Gateway", lines{public, vs("shop/a", `hosts: [a.test], gateways: [pubilc]`)}, nil,
			lines{notServed[0] + ` did you mean "shop/public"?`}},
		{
			"another workload's objects are not ours to fault",
			lines{
				object(
					"Gateway",
					"shop/egress",
					`selector: {istio: egress}, servers: [{port: {number: 5432, protocol: TCP}, hosts: ["*"]}]`,
				),
				object(
					"VirtualService",
					"shop/db",
					`hosts: [db], gateways: [egress], tcp: [{route: [{destination: {host: db}}]}]`,
				),
			},
			nil,
			nil,
		},
		{
			"catch-alls go after every VirtualService's rules",
			lines{
				public,
				object(
					"VirtualService",
					"shop/a",
					`hosts: [shop.test], gateways: [public], http: [{match: [{uri: {prefix: /a}}], `+toWeb+`}, {`+toWeb+`}, {`+toWeb+`}]`,
				),
				shop(`{match: [{uri: {prefix: /b}}, {uri: {exact: /c}}], ` + toWeb + `}`),
			},
			lines{
				"80 shop.test /a -> shop/web:8080*1",
				"80 shop.test /b -> shop/web:8080*1",
				"80 shop.test /c -> shop/web:8080*1",
				"80 shop.test -> shop/web:8080*1",
			},
			lines{"warning UnreachableIstioRule VirtualService spec.http[2]"},
		},
		{
			"a match on the port and the gateway",
			lines{
				gatewayWith(
					`{port: {number: 80, protocol: HTTP}, hosts: ["*"]}, {port: {number: 9090, protocol: GRPC}, hosts: ["*"]}`,
				),
				shop(
					`{match: [{gateways: [mesh]}, {port: 9090}], ` + toWeb + `}, {match: [{gateways: [public]}], route: [{destination: {host: api}}]}`,
				),
			},
			lines{
				"80 shop.test -> shop/api:80*1", "9090 shop.test -> shop/web:8080*1"},
			nil,
		},
	})
}

func TestThePortInTheHostPicksAServicePortOnTheMesh(t *testing.T) {
	got := read(
		options(t),
		load(t, twoPort, object("VirtualService", "shop/api", `hosts: [api], http: [{route: [{destination: {host: api}}]}]`)),
	)
	got.Routes = got.Routes[:3]
	expect(
		t,
		got,
		lines{
			"15000 api.shop:80 -> shop/api:80*1",
			"15000 api.shop:9090 -> shop/api:9090*1",
			"15000 api.shop -> shop/api:80*1",
		},
		nil,
	)
}

func TestARuleThatCannotBeHonouredFailsClosed(t *testing.T) {
	const next = `, {` + toWeb + `}`
	const onA = `match: [{uri: {prefix: /a}}], `
	closed := lines{"80 shop.test /a -> 500", "80 shop.test -> shop/web:8080*1"}
	share := lines{"80 shop.test /a -> 500*1", "80 shop.test -> shop/web:8080*1"}
	one := func(name, rule string, routes lines, code input.Code, field string) readCase {
		return readCase{
			name,
			lines{public, shop(`{` + rule + `}` + next)},
			routes,
			lines{fmt.Sprintf("error %s VirtualService spec.http[0]%s", code, field)},
		}
	}
	run(t, []readCase{
		one("delegate", onA+`delegate: {name: x}`, closed, UnsupportedIstioField, ".delegate"),
		one("only the bad match", `match: [{uri: {prefix: /a}, prot: 80}, {uri: {prefix: /b}}], `+toWeb,
			lines{closed[0], "80 shop.test /b -> shop/web:8080*1", closed[1]}, UnknownIstioField, ".match[0].prot"),
		one(
			"a JWT claim",
			`match: [{uri: {prefix: /a}, headers: {"@request.auth.claims.sub": {exact: x}}}], `+toWeb,
			closed,
			UnsupportedIstioField,
			".match[0].headers.@request.auth.claims.sub",
		),
		one("a misspelt field", onA+`timout: 1s, `+toWeb, closed, UnknownIstioField, `.timout did you mean "timeout"?`),
		one(
			"a misspelt test",
			`match: [{uri: {prefix: /a}, withoutHeaders: {x: {exakt: x}}}], `+toWeb,
			closed,
			UnknownIstioField,
			".match[0].withoutHeaders.x.exakt",
		),
		one(
			"a bad regex",
			`match: [{uri: {prefix: /a}, headers: {x: {regex: "("}}}], `+toWeb,
			closed,
			InvalidIstioField,
			".match[0].headers.x",
		),
		one(
			"a bad path",
			`match: [{uri: {regex: "("}, method: {exact: GET}}], `+toWeb,
			lines{"80 shop.test :method -> 500", closed[1]},
			InvalidIstioField,
			".match[0].uri",
		),
		one(
			"two tests in one",
			`match: [{uri: {prefix: /a}, method: {exact: GET, prefix: P}}], `+toWeb,
			closed,
			InvalidIstioField,
			".match[0].method.prefix",
		),
		one("a bad duration", onA+`timeout: soon, `+toWeb, closed, InvalidIstioField, ".timeout"),
		one("a bad enum", onA+`redirect: {derivePort: NOPE}`, closed, InvalidIstioField, ".redirect.derivePort"),
		one(
			"a bad weight",
			onA+`route: [{destination: {host: web}, weight: lots}]`,
			closed,
			InvalidIstioField,
			".route[0].weight",
		),
		one(
			"a bad gRPC status",
			onA+`fault: {abort: {grpcStatus: NOPE}}, `+toWeb,
			closed,
			InvalidIstioField,
			".fault.abort.grpcStatus",
		),
		one("no action", onA+`timeout: 1s`, closed, InvalidIstioField, ""),
		one(
			"a header variable",
			onA+`headers: {request: {set: {x-ip: "%DOWNSTREAM_REMOTE_ADDRESS%"}}}, `+toWeb,
			closed,
			UnsupportedIstioField,
			".headers.request.set.x-ip",
		),
		one(
			"a host outside the cluster",
			onA+`route: [{destination: {host: api.example.com}}]`,
			share,
			UnsupportedIstioField,
			".route[0].destination.host",
		),
		one(
			"a missing Service",
			onA+`route: [{destination: {host: wbe}}]`,
			share,
			DestinationNotFound,
			`.route[0].destination.host did you mean "web"?`,
		),
		one(
			"a missing port",
			onA+`route: [{destination: {host: web, port: {number: 81}}}]`,
			share,
			DestinationNotFound,
			".route[0].destination.port",
		),
		one(
			"a missing subset",
			onA+`route: [{destination: {host: web, subset: v9}}]`,
			share,
			SubsetNotFound,
			".route[0].destination.subset",
		),
		one(
			"a missing mirror fails no request",
			onA+`mirror: {host: gone}, `+toWeb,
			lines{"80 shop.test /a -> shop/web:8080*1", closed[1]},
			DestinationNotFound,
			".mirror.host",
		),
		{
			"tcp and tls leave http alone",
			lines{
				public,
				object(
					"VirtualService",
					"shop/web",
					`hosts: [shop.test], gateways: [public], tcp: [{}], tls: [{}], http: [{`+toWeb+`}]`,
				),
			},
			closed[1:],
			lines{
				"warning UnreachableIstioRule VirtualService spec.tcp[0]",
				"warning UnreachableIstioRule VirtualService spec.tls[0]",
			},
		},
		{
			"an unknown field at the top closes every rule",
			lines{
				public,
				object("VirtualService", "shop/web", `hosts: [shop.test], gateways: [public], exportsTo: [.], http: [{`+toWeb+`}]`),
			},
			lines{"80 shop.test -> 500"},
			lines{"error UnknownIstioField VirtualService spec.exportsTo"},
		},
		{
			"a Gateway's broken selector selects nothing",
			lines{
				object(
					"Gateway",
					"shop/public",
					`selectors: {istio: egress}, servers: [{port: {number: 80, protocol: HTTP}, hosts: ["*"]}]`,
				),
				shop(`{` + toWeb + `}`),
			},
			nil,
			lines{"warning UnknownIstioField IstioGateway spec.selectors"},
		},
	})
}

func TestDestinations(t *testing.T) {
	rule := func(id, spec string) string {
		return object("DestinationRule", id, `host: web.shop.svc.cluster.local, `+spec)
	}
	toV := shop(`{route: [{destination: {host: web, subset: v}}]}`)
	labelled := func(v string) string { return `subsets: [{name: v, labels: {v: "` + v + `"}}]` }
	run(t, []readCase{
		{
			"weights, zero included",
			lines{
				public,
				shop(`{route: [{destination: {host: web}, weight: 120}, {destination: {host: api.shop, port: {number: 9090}}}]}`),
			},
			lines{"80 shop.test -> shop/web:8080*120 shop/api:9090*0"},
			nil,
		},
		{
			"mirrors",
			lines{
				public,
				shop(
					`{mirror: {host: api}, mirrors: [{destination: {host: web}, percentage: {value: 2.5}}, {destination: {host: web}, percentage: {}}], ` + toWeb + `}`,
				),
			},
			lines{"80 shop.test -> shop/web:8080*1 copy shop/api 100% copy shop/web 2.5%"},
			nil,
		},
		{
			"the gateway's own rule comes first",
			lines{public, toV, rule("shop/a", labelled("1")), rule("istio-system/b", `exportTo: [.], `+labelled("2"))},
			lines{"80 shop.test -> shop/web:8080/v2*1"},
			nil,
		},
		{
			"rules for one host merge",
			lines{
				public,
				toV,
				rule("shop/a", `subsets: [{name: w}]`),
				rule("shop/b", labelled("1")),
				rule("shop/c", labelled("2")),
			},
			lines{"80 shop.test -> shop/web:8080/v1*1"},
			nil,
		},
		{
			"a rule that is not exported",
			lines{public, toV, rule("shop/a", `exportTo: [.], `+labelled("1"))},
			lines{
				"80 shop.test -> 500*1",
			},
			lines{"error SubsetNotFound VirtualService spec.http[0].route[0].destination.subset"},
		},
		{
			"a rule for other workloads",
			lines{
				public,
				toV,
				rule("istio-system/a", `workloadSelector: {matchLabels: {a: b}}, `+labelled("2")),
				rule("shop/b", labelled("1")),
			},
			lines{"80 shop.test -> shop/web:8080/v1*1"},
			nil,
		},
		{
			"tuning is passed over",
			lines{
				public,
				toV,
				rule("shop/a", `trafficPolicy: {retryBudget: {percent: 5}, tls: {mode: DISABLE}}, `+labelled("1")),
			},
			lines{
				"80 shop.test -> shop/web:8080/v1*1",
			},
			lines{"warning IgnoredIstioField DestinationRule spec.trafficPolicy.retryBudget"},
		},
		{
			"TLS is never dropped",
			lines{
				public,
				shop(`{` + toWeb + `}`),
				object("DestinationRule", "istio-system/all", `host: "*.local", trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}`),
			},
			lines{
				"80 shop.test -> 500*1",
			},
			lines{
				"error UnsupportedIstioField VirtualService spec.http[0].route[0].destination",
				"error UnsupportedIstioField DestinationRule spec.trafficPolicy.tls.mode",
			},
		},
	})
}

func TestNamesInARollout(t *testing.T) {
	named := func(routing string) string {
		return object(
			"Rollout",
			"shop/web",
			`template: {metadata: {labels: {app: web}}}, strategy: {canary: {trafficRouting: {`+routing+`}, steps: [{experiment: {templates: [{name: arm}]}}]}}`,
		)
	}
	pair := shop(
		`{name: primary, route: [{destination: {host: web, subset: stable}, weight: 100}, {destination: {host: web, subset: canary}}]}`,
	)
	subsets := object("DestinationRule", "shop/web", `host: web, subsets: [{name: stable}, {name: canary}]`)
	routes := lines{"80 shop.test -> shop/web:8080/stable*100 shop/web:8080/canary*0"}
	const routingField = "spec.strategy.canary.trafficRouting"
	const istio, ourConfig = " Rollout " + routingField + ".istio", " Rollout " + routingField + ".plugins.rollout-xds/envoy"
	run(t, []readCase{
		{
			"subsets need no DestinationRule",
			lines{
				public,
				pair,
				named(`plugins: {rollout-xds/envoy: {subsets: {stable: stable, canary: canary}, routes: [primary]}}`),
			},
			routes,
			nil,
		},
		{
			"nor do those of an annotation beside the plugin",
			lines{
				public,
				shop(`{route: [{destination: {host: web, subset: blue}}]}`),
				strings.Replace(
					named(`plugins: {rollout-xds/envoy: {}}`),
					"metadata: {",
					`metadata: {annotations: {rollout-xds/config: "subsets: {stable: blue}"}, `,
					1,
				),
			},
			lines{"80 shop.test -> shop/web:8080/blue*1"},
			nil,
		},
		{
			"routes are not looked for among TLS rules",
			lines{
				object("VirtualService", "shop/web", `hosts: [web], gateways: [shop/other], tls: [{}]`),
				object(
					"Gateway",
					"shop/other",
					`selector: {istio: other}`,
				),
				named(`istio: {virtualService: {name: web, routes: [primary]}}`),
			},
			nil,
			nil,
		},
		{
			"a neighbour's route makes no subset go missing",
			lines{
				named(`plugins: {rollout-xds/envoy: {subsets: {stable: blue}}}`),
				public,
				object(
					"VirtualService",
					"other/a",
					`hosts: [a.test], gateways: [shop/public], http: [{route: [{destination: {host: web.shop.svc.cluster.local}}]}]`,
				),
			},
			lines{"80 a.test -> shop/web:8080*1"},
			nil,
		},
		{
			"the only VirtualService is offered",
			lines{public, pair, subsets, named(`istio: {virtualService: {name: storefront}}`)},
			routes,
			lines{"error VirtualServiceNotFound" + istio + `.virtualService.name did you mean "web"?`},
		},
		{
			"one in another namespace is offered",
			lines{object("VirtualService", "edge/web", `gateways: [mesh]`), named(`istio: {virtualServices: [{name: web}]}`)},
			nil,
			lines{"error VirtualServiceNotFound" + istio + `.virtualServices[0].name did you mean "web.edge"?`},
		},
		{
			"a route and a subset under istio",
			lines{
				public,
				pair,
				subsets,
				named(
					`istio: {virtualService: {name: web.shop, routes: [primry]}, destinationRule: {name: web, stableSubsetName: stable, canarySubsetName: canery}}`,
				),
			},
			routes,
			lines{
				"error IstioRouteNotFound" + istio + `.virtualService.routes[0] did you mean "primary"?`,
				"error SubsetNotFound" + istio + `.destinationRule.canarySubsetName did you mean "canary"?`,
			},
		},
		{"a DestinationRule", lines{public, pair, subsets, named(`istio: {destinationRule: {name: webb}}`)}, routes,
			lines{"warning DestinationRuleNotFound" + istio + `.destinationRule.name did you mean "web"?`}},
		{"a subset in our config", lines{public, pair, subsets,
			named(`plugins: {rollout-xds/envoy: {subsets: {stable: stabel, canary: canary}}}`)}, routes,
			lines{"error SubsetNotFound" + ourConfig + `.subsets.stable did you mean "stable"?`}},
		{
			"what Argo wrote is passed over",
			lines{
				public,
				named(`managedRoutes: [{name: beta}], istio: {virtualService: {name: web}}`),
				shop(
					`{name: beta, route: [{destination: {host: gone}}]}, {route: [{destination: {host: web}, weight: 80}, {destination: {host: web-7d9f-2-0-arm}, weight: 20}]}`,
				),
			},
			lines{"80 shop.test -> shop/web:8080*80"},
			nil,
		},
	})

	got := readertest.ReadOnce(
		only(options(t)),
		load(
			t,
			web,
			named(`istio: {virtualService: {name: web}}`),
			object("VirtualService", "shop/web", `hosts: [web], http: [{`+toWeb+`}]`),
		),
	)
	expect(t, got, nil, lines{"warning VirtualServiceNotServed" + istio + ".virtualService.name"})
}
