package rollout

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestBackends(t *testing.T) {
	status := updating + weights(20, 80)
	routed := app{config: "{}", canary: "stableService: stable, canaryService: canary", status: status}
	with := func(change func(*app)) app {
		a := routed
		change(&a)
		return a
	}
	rule := func(backends ...traffic.Backend) []doc { return []doc{routes(traffic.BaseRoute{Backends: backends})} }
	subset := func(serviceName, name string, weight uint32, labels map[string]string) traffic.Backend {
		b := to(serviceName, weight)
		b.Subset, b.Labels = name, labels
		return b
	}
	pair := []traffic.Backend{to("stable", 90), to("canary", 10)}
	named := []doc{
		routes(
			traffic.BaseRoute{
				Name:     "primary",
				Match:    traffic.Match{Path: traffic.Text{Op: traffic.Prefix, Value: "/p"}},
				Backends: pair,
			},
			traffic.BaseRoute{Name: "other", Backends: pair},
		),
	}
	istio := "{canary: {stableService: stable, canaryService: canary, trafficRouting: {istio: {%s}}}}"
	common := append(
		pods("v1", "v2"),
		service("stable", "selector: {app: app, "+input.HashLabel+": stale}"),
		service("canary", "selector: {app: app}"),
		service(
			"root",
			"selector: {app: app}",
		),
		service("plain", "selector: {app: plain}"),
		service("outside", "type: ExternalName, selector: {app: app}"),
	)
	const split = "> v2=20 v1=80"
	runCases(t, common, []ruleCase{
		{name: "both", app: routed, docs: rule(to("stable", 100), to("canary", 0)), want: split},
		{name: "both, with no weights", app: routed, docs: rule(to("stable", 0), to("canary", 0)), want: split},
		{name: "another Service", app: routed, docs: rule(to("root", 1)), want: split},
		{
			name:     "only stable",
			app:      with(func(a *app) { a.steps = headerStep }),
			docs:     rule(to("stable", 1)),
			want:     "> v1",
			problems: "StepsUnfollowed",
		},
		{name: "only canary", app: routed, docs: rule(to("canary", 1)), want: "> v2"},
		{
			name: "only canary, aborted",
			app:  with(func(a *app) { a.status += ", abort: true" }),
			docs: rule(to("canary", 1)),
			want: "> v1",
		},
		{
			name: "a joint share, and a header route takes only that",
			app:  with(func(a *app) { a.steps = headerStep }),
			docs: rule(to("plain", 1), to("stable", 3), to("canary", 0)),
			want: "x-a=a > v2=300000 svc:plain=100000 | > v2=60000 v1=240000 svc:plain=100000",
		},
		{
			name: "not a Rollout's",
			app:  with(func(a *app) { a.config = "{hosts: [b.test]}" }),
			docs: rule(to("plain", 1), traffic.Backend{Invalid: true, Weight: 2}),
			want: "> svc:plain=1 500=2",
		},
		{name: "all weights zero", app: routed, docs: rule(to("plain", 0)), want: "> 500", problems: "NotServed"},
		{
			name:     "ExternalName",
			app:      routed,
			docs:     rule(to("outside", 1)),
			want:     "> 500",
			problems: "NotServed UnusableBackend",
		},
		{
			name:     "no such Service",
			app:      routed,
			docs:     rule(to("nope", 1)),
			want:     "> 500",
			problems: "NotServed UnusableBackend",
		},
		{
			name:     "two Rollouts behind one Service",
			app:      with(func(a *app) { a.config = "{hosts: [b.test]}" }),
			want:     "> svc:root",
			problems: "SharedService",
			docs: append(
				rule(to("root", 1)),
				app{name: "twin", strategy: "{canary: {}}", template: "{metadata: {labels: {app: app}}}"}.doc(),
			),
		},
		{
			name: "subsets of the config",
			app:  with(func(a *app) { a.config = "{subsets: {stable: s, canary: c}}" }),
			want: split,
			docs: rule(subset("root", "s", 100, nil), subset("root", "c", 0, map[string]string{"track": "canary"})),
		},
		{name: "subsets of Istio", app: with(func(a *app) {
			a.strategy = fmt.Sprintf(istio, "destinationRule: {stableSubsetName: s, canarySubsetName: c}")
		}),
			docs: rule(subset("root", "c", 1, nil)), want: "> v2"},
		{
			name:     "a subset by the user's label",
			app:      routed,
			docs:     rule(subset("root", "eu", 1, map[string]string{"zone": "eu"})),
			want:     "> svc:root/eu*",
			problems: "NotServed",
		},
		{
			name: "routes of the config",
			app:  with(func(a *app) { a.config = "{routes: [primary]}" }),
			docs: named,
			want: "/p " + split + " | > v1=90 v2=10",
		},
		{
			name: "routes of Istio",
			app:  with(func(a *app) { a.strategy = fmt.Sprintf(istio, "virtualServices: [{name: vs.ns, routes: [other]}]") }),
			docs: named,
			want: "/p > v1=90 v2=10 | " + split,
		},
		{
			name:     "a misspelt route",
			app:      with(func(a *app) { a.config = "{routes: [primery, other]}" }),
			docs:     named,
			want:     "/p > v1=90 v2=10 | " + split,
			problems: "UnknownRule",
		},
		{name: "rules that Argo wrote", app: routed, want: split, docs: []doc{
			routes(
				traffic.BaseRoute{
					Name:     "m",
					Backends: pair,
				},
				traffic.BaseRoute{Name: "h-1", Backends: []traffic.Backend{to("canary", 1)}},
				traffic.BaseRoute{Name: "h-2", Backends: pair},
			),
		}},
		{
			name: "ping-pong",
			app:  with(func(a *app) { a.canary = "pingPong: {pingService: stable, pongService: canary}" }),
			want: "/p > v2 | " + split,
			docs: []doc{
				routes(
					traffic.BaseRoute{Match: traffic.Match{Path: traffic.Text{Op: traffic.Prefix, Value: "/p"}}, Backends: pair[:1]},
					traffic.BaseRoute{Backends: pair},
				),
			},
		},
		{
			name: "active and preview",
			want: "> v1=90 v2=10",
			docs: rule(pair...),
			app: app{
				strategy: "{blueGreen: {activeService: stable, previewService: canary}}",
				status:   "blueGreen: {activeSelector: v1, previewSelector: v2}",
			},
		},
		{
			name: "workloadRef by its ReplicaSet, whatever its ephemeral labels",
			want: "/p > svc:tracked | " + split,
			app: app{
				config:   "{}",
				template: "{}",
				spec:     "workloadRef: {kind: Deployment, name: d}",
				canary:   "canaryMetadata: {labels: {track: canary}}",
				status:   status,
			},
			docs: []doc{
				replicaSet("app-v2", input.KindRollout, "app", "v2", "2", "app: app, track: canary"),
				service("tracked", "selector: {track: canary}"),
				routes(
					traffic.BaseRoute{
						Match:    traffic.Match{Path: traffic.Text{Op: traffic.Prefix, Value: "/p"}},
						Backends: []traffic.Backend{to("tracked", 1)},
					},
					traffic.BaseRoute{Backends: []traffic.Backend{to("root", 1)}},
				),
			},
		},
		{
			name: "a base mirror",
			app:  routed,
			want: "> v1 ~v2=50",
			docs: []doc{
				routes(
					traffic.BaseRoute{
						Backends: pair[:1],
						Mirrors: []traffic.MirrorBackend{
							{Backend: to("canary", 0), Percent: 50},
							{Backend: traffic.Backend{Invalid: true}, Percent: 50},
						},
					},
				),
			},
		},
		{
			name:     "a bad policy answers 500, and a bad match is left out",
			app:      routed,
			want:     "> 500 | " + split,
			problems: "UnservableRule UnservableRule",
			docs: []doc{
				routes(
					traffic.BaseRoute{
						Policy:   traffic.Policy{RewriteHost: "a\nb"},
						Backends: pair,
					},
					traffic.BaseRoute{Match: traffic.Match{Path: traffic.Text{Op: traffic.Regex, Value: "("}}, Backends: pair},
					traffic.BaseRoute{Backends: pair},
				),
			},
		},
	})
}

func TestConfig(t *testing.T) {
	for _, tc := range []struct{ config, want, problem string }{
		{"{hosts: [A.test], pathPrefix: /cart/}", "/cart > v1", ""},
		{"{hosts: [a.test], stciky: {header: u}}", "> v1", `.stciky: there is no such field; did you mean "sticky"?`},
		{"{host: [a.test]}", "> v1", `.host: there is no such field; did you mean "hosts"?`},
		{"{hosts: [a.test], gatway: mesh}", "", `did you mean "gateway"?`},
		{"{hosts: [a.test], colour: red}", "> v1", "the fields are hosts, pathPrefix"},
		{"{hosts: [a.test], sticky: {heder: u}}", "> v1", `.sticky.heder: there is no such field; did you mean "header"?`},
		{"{hosts: [a.test], sticky: {header: u, cookie: c}}", "> v1", ".sticky: needs either a header or a cookie"},
		{"{hosts: [a.test], sticky: {cookie: 'a;b'}}", "> v1", `"a;b" is not a valid name`},
		{"{hosts: [a.test], subsets: {stable: 1}}", "> v1", ".subsets.stable: must be a string, not a number"},
		{"{hosts: [a.test], routes: [1]}", "> v1", ".routes[0]: must be a string, not a number"},
		{"{hosts: [a.test], minProxies: two}", "> v1", ".minProxies: must be a whole number, not a string"},
		{"{hosts: [a.test], headerMatch: both}", "> v1", `"both" is neither any nor all`},
		{"{hosts: [a.test], port: 0}", "> v1", `"0" is neither a port's name nor its number`},
		{"{hosts: ['http://b.test', a.test]}", "> v1", `.hosts[0]: "http://b.test" is not a host name`},
		{"{hosts: a.test}", "", ".hosts: must be a list, not a string"},
		{"{hosts: [a.test], pathPrefix: cart}", "", `"cart" does not start with a slash`},
		{"{hosts: [a.test], gateway: [mesh]}", "", ".gateway: must be a string, not a list"},
		{"{hosts: [a.test], gateway: defaut}", "", `there is no built-in gateway "defaut"; did you mean "default"?`},
		{"{gateway: default}", "", "no gateway serves this Rollout"},
		{"[a.test]", "", "must be an object, not a list"},
	} {
		p := planned(t, append(pods("v1"), app{config: tc.config, status: promoted}.doc())...)
		equal(t, tc.config, served(p, "default", "a.test"), tc.want)
		withMesh := plannedWithMesh(t, append(pods("v1"), app{config: tc.config, status: promoted}.doc())...)
		equal(t, tc.config+" on the mesh", served(withMesh, "mesh", "app.ns"), "")
		problems := p.State(input.ID{Namespace: "ns", Name: "app"}).Problems
		if tc.problem == "" && len(problems) > 0 ||
			tc.problem != "" &&
				(len(problems) != 1 || !report.IsError(problems[0]) || !strings.Contains(problems[0].String(), tc.problem)) {
			t.Errorf("%s: Problems %v, want %q", tc.config, problems, tc.problem)
		}
	}
}

func TestTwoPlugins(t *testing.T) {
	p := planned(t, app{config: "{hosts: [a.test]}, other/plugin: {}"}.doc())
	equal(t, "Problems", codes(p.Problems()), "SeveralPlugins")
}

func TestOtherPeoplesRolloutsAreLeftAlone(t *testing.T) {
	p := planned(
		t,
		app{
			strategy: "{canary: {trafficRouting: {plugins: {argoproj-labs/gatewayAPI: {}, b: {}}}, steps: [{setMirrorRoute: {name: x}}]}}",
		}.doc(),
	)
	if s := p.State(input.ID{Namespace: "ns", Name: "app"}); s != nil || len(p.Problems()) > 0 {
		t.Errorf("State %v, Problems %v", s, p.Problems())
	}
}

func TestMeshNames(t *testing.T) {
	const twoPorts = "[{name: main, ports: [{name: http, containerPort: 8080}, {name: grpc, containerPort: 9090}]}]"
	a := app{
		config:   "{}",
		canary:   "stableService: stable, canaryService: canary",
		template: "{spec: {containers: " + twoPorts + "}}",
		status:   updating + weights(20, 80),
	}
	p := plannedWithMesh(
		t,
		a.doc(),
		pod{hash: "v1", containers: twoPorts}.doc(),
		pod{hash: "v2", containers: twoPorts}.doc(),
		service(
			"stable",
			"selector: {app: app}",
		),
		service("canary", "ports: [{port: 81, targetPort: grpc}, {port: 80, targetPort: http}]"),
	)
	for host, want := range map[string]string{
		"app.ns.svc.cluster.local": ":authority=.*:8080 > v2=20 v1=80 | :authority=.*:9090 > v2/9090/h2=20 v1/9090/h2=80 | > v2=20 v1=80",
		"stable.ns.svc":            "> v1",
		"canary.ns":                ":authority=.*:80 > v2 | :authority=.*:81 > v2/grpc/h2 | > v2",
	} {
		equal(t, host, served(p, "mesh", host), want)
	}
	mesh := p.Plan("mesh")
	equal(t, "scopes and tables", [2]int{len(mesh.Scopes), len(mesh.Tables)}, [2]int{10, 4})
	equal(t, "the public gateway", p.Plan("default"), traffic.Plan{
		Listeners: []traffic.Listener{
			{Address: "0.0.0.0", Port: 80},
		},
		Scopes: []traffic.Scope{{Port: 80, Host: "*", Table: "80/*"}},
		Tables: []traffic.Table{{Name: "80/*", Port: 80, Hosts: []traffic.Host{}}},
	})
	checkWhole(t, p)

	apply(t, p, routes(traffic.BaseRoute{Backends: []traffic.Backend{to("stable", 1)}}))
	equal(t, "once a route object leads to it", served(p, "mesh", "app.ns"), "")
}

func TestHostOwners(t *testing.T) {
	claimant := func(namespace, name string, year int, config string) doc {
		return app{
			namespace: namespace,
			name:      name,
			meta:      fmt.Sprintf("creationTimestamp: %d-01-01T00:00:00Z", year),
			config:    config,
			status:    promoted,
		}.doc()
	}
	p := planned(
		t,
		claimant("b", "first", 2020, "{hosts: [a.test]}"),
		claimant("a", "outsider", 2021, "{hosts: [a.test], pathPrefix: /x}"),
		claimant(
			"b",
			"cart",
			2022,
			"{hosts: [a.test], pathPrefix: /cart}",
		),
		claimant("b", "again", 2023, "{hosts: [a.test]}"),
	)
	equal(t, "routes", served(p, "default", "a.test"), "/cart > b/cart/v1 | > b/first/v1")
	equal(t, "outsider", codes(p.State(input.ID{Namespace: "a", Name: "outsider"}).Problems), "HostTaken")
	equal(t, "again", codes(p.State(input.ID{Namespace: "b", Name: "again"}).Problems), "PathTaken")
	equal(t, "first", codes(p.State(input.ID{Namespace: "b", Name: "first"}).Problems), "HostContested")

	for _, tc := range []struct {
		owners map[string][]string
		want   string
	}{
		{map[string][]string{"*.test": {"a"}, "*": {"b"}}, "/x > a/outsider/v1"},
		{map[string][]string{"*.test": {"a"}, "a.test": {"a", "b"}}, "/cart > b/cart/v1 | /x > a/outsider/v1 | > b/first/v1"},
		{map[string][]string{"*": {}}, ""},
	} {
		p.SetHostOwners(map[string]map[string][]string{"default": tc.owners})
		p.Flush()
		equal(t, fmt.Sprint(tc.owners), served(p, "default", "a.test"), tc.want)
	}

	p = plannedWithMesh(
		t,
		claimant("b", "squatter", 2020, "{gateway: mesh, hosts: [app.a.svc]}"),
		claimant("a", "app", 2021, "{}"),
	)
	equal(t, "an internal name", served(p, "mesh", "app.a.svc"), "> a/app/v1")
}

func TestAProblemTouchesOnlyTheRolloutsOfItsRule(t *testing.T) {
	reading := Reading{Routes: make([]traffic.BaseRoute, 11), Problems: []input.Problem{
		{
			Code:   "InRule",
			Object: input.Ref{Kind: input.KindVirtualService, ID: input.ID{Namespace: "ns", Name: "vs"}},
			Field:  "spec.http[10].fault",
		},
		{Code: "Whole", Object: input.Ref{Kind: input.KindVirtualService, ID: input.ID{Namespace: "ns", Name: "vs"}}},
	}}
	reading.Routes[1].Backends, reading.Routes[10].Backends = []traffic.Backend{to("a", 1)}, []traffic.Backend{to("b", 1)}
	p := planned(t, routeObject("vs", reading), service("a", "selector: {app: a}"), service("b", "selector: {app: b}"),
		app{name: "a", config: "{}"}.doc(), app{name: "b", config: "{}"}.doc())
	equal(t, "a", codes(p.State(input.ID{Namespace: "ns", Name: "a"}).Problems), "Whole")
	equal(t, "b", codes(p.State(input.ID{Namespace: "ns", Name: "b"}).Problems), "Whole InRule")
	equal(t, "all", codes(p.Problems()), "Whole InRule")
}

func TestPlainServices(t *testing.T) {
	eu := to("plain", 1)
	eu.Subset, eu.Labels = "eu", map[string]string{"zone": "eu"}
	p := planned(
		t,
		routes(traffic.BaseRoute{Backends: []traffic.Backend{to("plain", 1), eu}}),
		service("plain", "selector: {app: plain}"),
		slice(
			"one",
			"plain",
			"{addresses: [10.0.0.2], targetRef: {kind: Pod, name: p2}}, {addresses: [10.0.0.3], conditions: {ready: false}}",
		),
		slice(
			"two",
			"plain",
			"{addresses: [10.0.0.1], targetRef: {kind: Pod, name: p1}}, {addresses: [10.0.0.2], targetRef: {kind: Pod, name: p2}}",
		),
		slice(
			"six",
			"plain",
			`{addresses: ["fd00::1"]}`,
		),
		pod{name: "p1", labels: "zone: us"}.doc(),
		pod{name: "p2", labels: "zone: eu"}.doc(),
	)
	p1, p2 := traffic.Endpoint{
		IP:   "10.0.0.1",
		Port: 8080,
		Pod:  "p1",
	}, traffic.Endpoint{
		IP:   "10.0.0.2",
		Port: 8080,
		Pod:  "p2",
	}
	equal(
		t,
		"endpoints",
		p.Plan("default").Endpoints,
		[]traffic.Endpoints{
			{Cluster: "service/ns/plain/-/80/h1", Ready: []traffic.Endpoint{p1, p2}},
			{Cluster: "service/ns/plain/eu/80/h1/c74356b46881", Ready: []traffic.Endpoint{p2}},
		},
	)
	equal(
		t,
		"after a pod's label changes",
		apply(t, p, pod{name: "p1", labels: "zone: eu"}.doc()).Changes,
		[]traffic.Change{
			{
				Gateway: "default",
				Put: traffic.Plan{
					Endpoints: []traffic.Endpoints{
						{Cluster: "service/ns/plain/eu/80/h1/c74356b46881", Ready: []traffic.Endpoint{p1, p2}},
					},
				},
			},
		},
	)
}

func TestManagedRoutesKeepTheBaseRoute(t *testing.T) {
	base := traffic.BaseRoute{
		Match:    traffic.Match{Path: traffic.Text{Op: traffic.Segment, Value: "/a"}},
		Backends: []traffic.Backend{to("stable", 1), to("canary", 0)},
	}
	base.Policy = traffic.Policy{RewritePath: &traffic.PathRewrite{Prefix: base.Match.Path, With: "/"}, Timeout: 5}
	base.Backends[1].Headers.Request.Remove = []string{"canary-only"}
	a := app{
		config: "{sticky: {cookie: c}}",
		canary: "stableService: stable, canaryService: canary",
		status: updating + ", currentStepIndex: 1",
		steps:  headerStep + ", {setMirrorRoute: {name: m, match: [{path: {prefix: /a/b}, headers: {k: {exact: v}}}]}}",
	}
	p := planned(
		t,
		append(
			pods("v1", "v2"),
			a.doc(),
			routes(base),
			service("stable", "selector: {}"),
			service("canary", "selector: {}"),
		)...)
	equal(t, "routes", served(p, "default", "a.test"), "/a x-a=a > v2 | /a k=v :path=/a/b > v1 ~v2=100 | /a > v1")
	for _, r := range routesOf(p, "default", "a.test") {
		equal(t, r.Name+" policy", r.Policy, base.Policy)
		equal(t, r.Name+" sticky", r.Sticky, traffic.Sticky{Cookie: "c"})
		equal(
			t,
			r.Name+" has the canary's headers",
			len(r.Split[0].Headers.Request.Remove) == 1,
			r.Kind == traffic.HeaderRoute,
		)
	}
}

func TestPathConditionsIgnoreTheQuery(t *testing.T) {
	passes := func(test traffic.Text, s string) bool {
		if test.Op == traffic.Regex {
			return regexp.MustCompile("^(?:" + test.Value + ")$").MatchString(s)
		}
		return s == test.Value || test.Op == traffic.Prefix && strings.HasPrefix(s, test.Value)
	}
	for _, test := range []traffic.Text{{Op: traffic.Exact, Value: "/a.b"}, {Op: traffic.Prefix, Value: "/a"}, {Op: traffic.Regex, Value: ".*b"}, {Op: traffic.Regex, Value: `^/a$|^/[$]\$?$`}} {
		for _, path := range []string{"/a", "/a.b", "/axb", "/b", "/$", "/$$", "/"} {
			for _, query := range []string{"", "?", "?q=b"} {
				got := slices.ContainsFunc(pathConditions(test), func(all []traffic.Condition) bool {
					return !slices.ContainsFunc(all, func(c traffic.Condition) bool { return !passes(c.Text, path+query) })
				})
				equal(t, fmt.Sprintf("%v on %s%s", test, path, query), got, passes(test, path))
			}
		}
	}
}
