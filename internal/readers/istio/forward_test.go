package istio

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	toAPI80 = `route: [{destination: {host: api, port: {number: 80}}}]`
	passes  = "mode: PASSTHROUGH"
	ends    = "mode: SIMPLE, credentialName: cert"
)

func onPort(number int, protocol string) string {
	return fmt.Sprintf(`{port: {number: %d, protocol: %s}, hosts: ["*"]}`, number, protocol)
}

func on443(protocol, hosts, tls string) string {
	return fmt.Sprintf(`{port: {number: 443, protocol: %s}, hosts: [%s], tls: {%s}}`, protocol, hosts, tls)
}

func servers(list ...string) string { return gatewayWith(strings.Join(list, ", ")) }

func rulesOf(name, hosts, rules string) string {
	return object("VirtualService", "shop/"+name, `gateways: [public], hosts: [`+hosts+`], `+rules)
}

func bySNI(names, route string) string {
	return `{match: [{sniHosts: [` + names + `]}], ` + route + `}`
}

func planForwarders(t *testing.T, manifests ...string) *rollout.Planner {
	t.Helper()
	all := only(options(t))
	all.Gateways = []traffic.Gateway{inside}
	all.MeshGateway = inside.Name
	planner := plan(t, all, append(manifests, web, twoPort)...)
	planner.Put(named(keyPair(t), "istio-system", "cert"))
	planner.Flush()
	return planner
}

// describeForwarders gives each as "NAME -> OWNER/GROUP*WEIGHT ...". One that closes its connections has no share.
func describeForwarders(planner *rollout.Planner) (out lines) {
	for _, f := range planner.Plan(ingress).Forwarders {
		line := f.Name + " ->"
		if f.Route != nil && f.Route.Policy.Respond == nil {
			for _, d := range f.Route.Split {
				if parts, ok := d.Cluster.Parts(); ok {
					line += fmt.Sprintf(" %s*%d", strings.TrimSuffix(parts.Owner.Name+"/"+parts.Group, "/-"), d.Weight)
				}
			}
		}
		out = append(out, line)
	}
	return out
}

// runForwarders takes routes as describeForwarders gives them, and Problems as "severity Code NAME field".
func runForwarders(t *testing.T, cases []readCase) {
	anyOrder := cmp.Options{cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			planner := planForwarders(t, c.manifests...)
			if diff := cmp.Diff(c.routes, describeForwarders(planner), anyOrder); diff != "" {
				t.Errorf("forwarders (-want +got):\n%s", diff)
			}
			var problems lines
			for _, p := range planner.Problems() {
				field := strings.TrimPrefix(p.Field, "spec.strategy.canary.trafficRouting.istio.")
				problems = append(problems, fmt.Sprintf("%s %s %s %s", p.Severity, p.Code, p.Object.Name, field))
			}
			if diff := cmp.Diff(c.problems, problems, anyOrder); diff != "" {
				t.Errorf("problems (-want +got):\n%s\n%v", diff, planner.Problems())
			}
		})
	}
}

func TestWhichRuleGetsAConnection(t *testing.T) {
	runForwarders(t, []readCase{
		{"the first tcp rule that fits", lines{
			servers(onPort(1, "TCP"), onPort(2, "MySQL"), onPort(3, "mongo")),
			rulesOf("a", "db.test", `tcp: [{match: [{port: 1, gateways: [other]}, {port: 2}], `+toAPI80+`}, {`+toWeb+`}]`),
		}, lines{"tcp://*:1 -> web*1", "tcp://*:2 -> api*1", "tcp://*:3 -> web*1"}, nil},
		{"the first VirtualService takes a whole server", lines{
			servers(on443("TLS", "a.test, b.test, other/c.test", ends)),
			rulesOf("a", "a.test", `tcp: [{`+toAPI80+`}]`), rulesOf("b", "b.test", `tcp: [{`+toWeb+`}]`),
		}, lines{"tls://a.test:443 -> api*1", "tls://b.test:443 -> api*1", "tls://c.test:443 ->"},
			lines{"warning UnreachableIstioRule b spec.tcp[0]", "warning UnreachableIstioRule b spec.tcp[0]"}},
		{"a narrower name goes before an earlier rule", lines{
			servers(on443("HTTPS", "a.test, '*.b.test'", passes)),
			rulesOf("a", "'*.test'", `tls: [`+bySNI("'*.test'", toAPI80)+`]`),
			rulesOf("b", "'*.test'", `tls: [`+bySNI("A.test, x.b.test, c.test", toWeb)+`]`),
		}, lines{"tls://a.test:443 -> web*1", "tls://x.b.test:443 -> web*1", "tls://*.b.test:443 -> api*1"}, nil},
		{"a name belongs to its narrowest server", lines{
			servers(on443("TLS", "'*'", passes), on443("HTTPS", "'*.web.test'", ends), on443("TLS", "db.test", ends)),
			rulesOf("a", "'*.test'", `tls: [`+bySNI("a.web.test, db.test, a.test", toAPI80)+`]`),
		}, lines{"tls://*:443 ->", "tls://db.test:443 ->", "tls://a.test:443 -> api*1"}, nil},
		{"a wider server does not open a name that is kept for another namespace", lines{
			servers(on443("TLS", "'shop/*.test'", passes), on443("TLS", "other/db.test, 'other/*.db.test'", passes)),
			rulesOf("a", "'*.test'", `tls: [`+bySNI("db.test, a.db.test, a.test", toAPI80)+`]`),
		}, lines{"tls://*.test:443 ->", "tls://db.test:443 ->", "tls://*.db.test:443 ->", "tls://a.test:443 -> api*1"}, nil},
		{"a tls rule is not for a server that ends TLS", lines{
			servers(on443("TLS", "a.test", ends), onPort(80, "HTTP")),
			rulesOf("a", "a.test", `tls: [`+bySNI("a.test", toAPI80)+`]`),
		}, lines{"tls://a.test:443 ->"}, lines{"warning UnreachableIstioRule a spec.tls[0]"}},
		{"the mesh", lines{object("VirtualService", "shop/a", `hosts: [web], tcp: [{`+toWeb+`}], http: [{`+toWeb+`}]`)},
			nil, lines{"warning VirtualServiceNotServed a spec.tcp"}},
	})
}

func TestServersThatShareAPort(t *testing.T) {
	all := rulesOf("a", "'*'", `tcp: [{`+toWeb+`}]`)
	conflict := lines{"error IstioServerConflict public spec.servers[1].port"}
	tcp := lines{"tcp://*:443 -> web*1"}
	runForwarders(t, []readCase{
		{"TCP and TCP", lines{servers(onPort(443, "TCP"), onPort(443, "TCP")), all}, tcp, conflict},
		{"TCP and HTTP", lines{servers(onPort(443, "TCP"), onPort(443, "HTTP")), all}, tcp, conflict},
		{"TCP and TLS", lines{servers(onPort(443, "TCP"), on443("TLS", "a.test", passes)), all}, tcp, conflict},
		{"HTTP and TCP", lines{servers(onPort(443, "HTTP"), onPort(443, "TCP"))}, nil, conflict},
		{"HTTP and TLS", lines{servers(onPort(443, "HTTP"), on443("TLS", "a.test", passes))}, nil, conflict},
		{"TCP and UDP", lines{servers(onPort(443, "UDP"), onPort(443, "TCP")), all}, tcp,
			lines{"error UnsupportedIstioField public spec.servers[0].port.protocol"}},
		{"a refused TCP server keeps its port", lines{
			servers(`{port: {number: 1, protocol: TCP}, hosts: ["*"], bind: 127.0.0.2}`, onPort(1, "TCP")),
		}, nil, append(lines{"error UnsupportedIstioField public spec.servers[0].bind"}, conflict...)},
		{"one name for two kinds", lines{servers(on443("HTTPS", "a.test", ends), on443("TLS", "a.test, b.test", passes))},
			lines{"tls://b.test:443 ->"}, lines{"error IstioServerConflict public spec.servers[1].hosts"}},
		{"a mode that is left out", lines{servers(on443("HTTPS", "a.test", "credentialName: cert"))},
			lines{"tls://a.test:443 ->"}, lines{"warning IgnoredIstioField public spec.servers[0].tls"}},
		{"no tls", lines{servers(onPort(443, "TLS"))}, nil, lines{"error InvalidIstioField public spec.servers[0].tls"}},
	})
}

func TestWhatIsRefusedGetsNoWiderRule(t *testing.T) {
	wide := rulesOf("z", "'*'", `tls: [`+bySNI("'*'", toWeb)+`]`)
	open := on443("TLS", "'*'", passes)
	closed := lines{"tls://*:443 -> web*1", "tls://a.test:443 ->"}
	server := func(protocol, tls, problem string) readCase {
		return readCase{
			protocol + " " + tls,
			lines{servers(open, on443(protocol, "a.test", tls)), wide},
			closed,
			lines{problem},
		}
	}
	rule := func(rules string, problems ...string) readCase {
		return readCase{rules, lines{servers(open), wide, rulesOf("a", "a.test", rules)}, closed, problems}
	}
	good := `tls: [` + bySNI("a.test", toAPI80) + `]`
	protected := strings.Replace(rulesOf("a", "a.test", good),
		"metadata: {", "metadata: {annotations: {rollout-xds/policies: staff}, ", 1)
	runForwarders(t, []readCase{
		server("TLS", "mode: AUTO_PASSTHROUGH", "error UnsupportedIstioField public spec.servers[1].tls.mode"),
		server("TLS", "mode: SIMPEL", "error InvalidIstioField public spec.servers[1].tls.mode"),
		server(
			"HTTPS",
			"mode: SIMPLE, credentialName: x",
			"error CredentialNotFound public spec.servers[1].tls.credentialName",
		),
		rule(`tls: [{match: [{sniHosts: [a.test], destinationSubnets: [127.0.0.0/8]}], `+toAPI80+`}]`,
			"error UnsupportedIstioField a spec.tls[0].match[0].destinationSubnets"),
		rule(`tls: [{match: [{sniHosts: [a.test], port: https}], `+toAPI80+`}]`,
			"error InvalidIstioField a spec.tls[0].match[0].port"),
		rule(`tls: [`+bySNI("a..test", toAPI80)+`]`, "error InvalidIstioField a spec.tls[0].match[0].sniHosts[0]"),
		rule(`tls: [{`+toAPI80+`}]`, "error InvalidIstioField a spec.tls[0].match.sniHosts"),
		rule(`tls: [`+bySNI("a.test", "route: []")+`]`, "error InvalidIstioField a spec.tls[0].route"),
		rule(`tls: [`+bySNI("a.test", "route: [{destination: {host: gone}}]")+`]`,
			"error DestinationNotFound a spec.tls[0].route[0].destination.host"),
		rule(`tls: {}`, "error InvalidIstioField a spec.tls"),
		rule(good+`, exportsTo: [.]`, "error UnknownIstioField a spec.exportsTo"),
		{"policies", lines{servers(open), wide, protected}, closed, lines{"error UnsupportedIstioField a spec.tls[0]"}},
		{"a later tcp rule", lines{
			servers(onPort(1, "TCP"), onPort(2, "TCP")),
			rulesOf("a", "a.test", `tcp: [{match: [{port: 1, sourceLabels: {a: b}}], `+toAPI80+`}, {`+toWeb+`}]`),
		}, lines{"tcp://*:1 ->", "tcp://*:2 -> web*1"}, lines{"error UnsupportedIstioField a spec.tcp[0].match[0].sourceLabels"}},
		{"a wider server that checks no client", lines{
			servers(on443("TLS", "'*'", ends), on443("TLS", "a.test", "mode: MUTUAL, credentialName: cert")),
			rulesOf("a", "a.test", `tcp: [{`+toAPI80+`}]`),
		}, lines{"tls://*:443 ->", "tls://a.test:443 ->"}, lines{
			"error CredentialNotFound public spec.servers[1].tls.credentialName",
			"warning VirtualServiceNotServed a spec.gateways[0]",
			"warning UnreachableIstioRule a spec.tcp[0]",
		}},
	})
}

func TestHTTPAndOtherRulesFailApart(t *testing.T) {
	names := func(count int) string {
		var all []string
		for i := range count {
			all = append(all, fmt.Sprintf("n%d.test", i))
		}
		return `tls: [` + bySNI(strings.Join(all, ", "), toAPI80) + `]`
	}
	gateway := servers(onPort(80, "HTTP"), onPort(1, "TCP"), on443("TLS", "'*'", passes))
	for rules, want := range map[string]input.Code{
		`tcp: [{rout: []}]`:              UnknownIstioField,
		`tls: 1`:                         InvalidIstioField,
		names(readers.MaxForwarders + 1): input.CodeTooManyRoutes,
		names(maxForwardBytes / 10):      input.CodeTooManyRoutes,
	} {
		planner := planForwarders(t, gateway, rulesOf("a", "shop.test", `http: [{`+toWeb+`}], `+rules))
		isServed := func(table traffic.Table) bool {
			return len(table.Hosts) == 1 && len(table.Hosts[0].Routes) == 1 && len(table.Hosts[0].Routes[0].Split) == 1
		}
		isWanted := func(p input.Problem) bool { return p.Code == want && p.Severity == input.Error }
		if !slices.ContainsFunc(planner.Plan(ingress).Tables, isServed) ||
			!slices.ContainsFunc(planner.Problems(), isWanted) {
			t.Errorf("%.40s: got %+v and %v", rules, planner.Plan(ingress).Tables, planner.Problems())
		}
	}
	runForwarders(t, []readCase{{
		"http is no list", lines{gateway, rulesOf("a", "shop.test", `http: 1, tcp: [{`+toWeb+`}]`)},
		lines{"tcp://*:1 -> web*1", "tls://*:443 ->"}, lines{"error InvalidIstioField a spec.http"},
	}})
}

func TestADestinationRuleForConnections(t *testing.T) {
	planWith := func(spec string) *rollout.Planner {
		return planForwarders(t, servers(onPort(1, "TCP")),
			rulesOf("a", "a.test", `tcp: [{route: [{destination: {host: web, subset: v}}]}]`),
			object("DestinationRule", "shop/web", `host: web, `+spec))
	}
	idle := func(d string) string { return `trafficPolicy: {connectionPool: {tcp: {idleTimeout: ` + d + `}}}` }
	for spec, want := range map[string]traffic.Policy{
		`subsets: [{name: v}]`:                                      {},
		idle("0s") + `, subsets: [{name: v}]`:                       {NoIdleTimeout: true},
		idle("0.0001s") + `, subsets: [{name: v}]`:                  {},
		idle("1m") + `, subsets: [{name: v, ` + idle("null") + `}]`: {IdleTimeout: time.Minute},
		idle("1m") + `, subsets: [{name: v, ` + idle("1s") + `}]`:   {IdleTimeout: time.Second},
	} {
		if diff := cmp.Diff(want, planWith(spec).Plan(ingress).Forwarders[0].Route.Policy); diff != "" {
			t.Errorf("%s (-want +got):\n%s", spec, diff)
		}
	}

	planner := planWith(`subsets: [{name: v}], trafficPolicy: {tls: {mode: SIMPLE, insecureSkipVerify: true},
  loadBalancer: {consistentHash: {useSourceIp: true}}, connectionPool: {tcp: {maxConnections: 7, maxConnectionDuration: 1h}}}`)
	want := &traffic.ClusterPolicy{
		TLS:  traffic.BackendTLS{Mode: traffic.OwnTLS, SkipVerify: true},
		Pool: traffic.Pool{MaxConnections: 7},
	}
	if diff := cmp.Diff(want, planner.Plan(ingress).Endpoints[0].Policy); diff != "" {
		t.Errorf("the cluster's policy (-want +got):\n%s", diff)
	}
	if problems := planner.Problems(); len(problems) != 2 || problems[0].Code != IgnoredIstioField {
		t.Errorf("got %v, want a warning for each setting that is dropped", problems)
	}
}

func TestWhichForwardedRulesFollowTheSteps(t *testing.T) {
	const pair = `route: [{destination: {host: stable}, weight: 100}, {destination: {host: canary}}]`
	with := func(routing, rules string) lines {
		service := func(name string) string {
			return object("Service", "shop/"+name, `selector: {app: db}, ports: [{port: 8080}]`)
		}
		pod := func(hash, ip string) string {
			return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: %s, labels: {app: db, %s: %[1]s}},
  status: {phase: Running, podIP: %[3]s, conditions: [{type: Ready, status: "True"}]}}`, hash, input.HashLabel, ip)
		}
		services := "stableService: stable, canaryService: canary, "
		if strings.Contains(routing, "destinationRule") {
			services = ""
		}
		db := `{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {namespace: shop, name: db},
  spec: {selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}},
    spec: {containers: [{ports: [{containerPort: 8080}]}]}}, strategy: {canary: {` + services + `
    steps: [{setWeight: 20}, {pause: {}}, {experiment: {templates: [{name: arm}]}}], trafficRouting: {` + routing + `}}}},
  status: {stableRS: v1, currentPodHash: v2, currentStepIndex: 1,
    canary: {weights: {canary: {weight: 20, podTemplateHash: v2}, stable: {weight: 80, podTemplateHash: v1}}}}}`
		return lines{
			db, service("stable"), service("canary"), pod("v1", "127.0.0.1"), pod("v2", "127.0.0.2"),
			object("DestinationRule", "shop/db", `host: stable, subsets: [{name: s}, {name: c}]`),
			servers(onPort(1, "TCP"), onPort(2, "TCP"), on443("TLS", "a.test, b.test", passes)),
			rulesOf("a", "'*.test'", rules),
		}
	}
	listed := func(entries string) string { return `istio: {virtualService: {name: a, ` + entries + `}}` }
	const two = `tcp: [{match: [{port: 1}], ` + pair + `}, {match: [{port: 2}], ` + pair + `}], ` +
		`tls: [{match: [{sniHosts: [a.test]}], ` + pair + `}, {match: [{port: 443, sniHosts: [b.test, a.test]}], ` + pair + `}]`
	const follows, stays, unused = " db/v2*20 db/v1*80", " db/v1*100", ""
	splits := func(one, two, a, b string) lines {
		return lines{"tcp://*:1 ->" + one, "tcp://*:2 ->" + two, "tls://a.test:443 ->" + a, "tls://b.test:443 ->" + b}
	}
	runForwarders(t, []readCase{
		{"those that are selected",
			with(listed(`routes: [x], tcpRoutes: [{port: 2}], tlsRoutes: [{port: 443, sniHosts: [a.test, b.test]}]`), two),
			splits(stays, follows, stays, follows), nil},
		{"else the first", with(listed(""), two), splits(follows, stays, follows, stays), nil},
		{"all, with our plugin alone", with(`plugins: {rollout-xds/envoy: {}}`, two),
			splits(follows, follows, follows, follows), nil},
		{"whatever its routes name", with(`plugins: {rollout-xds/envoy: {routes: [x]}}`, two),
			splits(follows, follows, follows, follows), lines{
				"error UnknownRule db spec.strategy.canary.trafficRouting.plugins.rollout-xds/envoy.routes[0]",
			}},
		{"entries that select nothing",
			with(listed(`tcpRoutes: [{port: 1}], tlsRoutes: [{}]`), `tcp: [{match: [{port: 1}, {port: 2}], `+pair+`}]`),
			splits(stays, stays, unused, unused), lines{
				"error IstioRouteNotFound db virtualService.tcpRoutes[0]",
				"warning IstioRouteNotFound db virtualService.tlsRoutes[0]",
			}},
		{"subsets, an arm and a stranger", with(
			`istio: {virtualService: {name: a}, destinationRule: {name: db, stableSubsetName: s, canarySubsetName: c}}`,
			`tcp: [{route: [{destination: {host: stable, subset: s}, weight: 50}, {destination: {host: stable, subset: c}},
  {destination: {host: db-7d9f-2-0-arm}, weight: 25}, {destination: {host: web}, weight: 25}]}]`),
			splits(follows, follows, unused, unused), lines{"warning BackendRemoved a spec.tcp[0]"}},
	})
}
