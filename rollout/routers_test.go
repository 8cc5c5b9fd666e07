package rollout

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// as turns a route object of routeObject's into one of another kind, namespace or name.
func as(kind input.Kind, id input.ID, labels string, rules ...traffic.BaseRoute) doc {
	for i := range rules {
		r := &rules[i]
		r.Gateway, r.Port, r.Host = "default", 80, "a.test"
		r.Source, r.Field = input.Ref{Kind: kind, ID: id}, fmt.Sprintf("spec.rules[%d]", i)
	}
	return doc{
		kind,
		fmt.Sprintf(
			`{"metadata": {"name": %q, "namespace": %q, "labels": {%s}}, "spec": %s}`,
			id.Name,
			id.Namespace,
			labels,
			asJSON(Reading{Routes: rules}),
		),
	}
}

func routedBy(routing, steps, status string) app {
	const strategy = "{canary: {stableService: stable, canaryService: canary, steps: [%s], trafficRouting: {managedRoutes: [{name: h}], %s}}}"
	return app{strategy: fmt.Sprintf(strategy, steps, routing), status: status}
}

func routerDocs() []doc {
	const all = "selector: {app: app}"
	return append(
		pods("v1", "v2"),
		service("stable", all),
		service("canary", all),
		service("root", all),
		service("legacy", "selector: {app: legacy}"),
	)
}

func TestIstiosRouter(t *testing.T) {
	half := updating + weights(50, 50)
	listing := func(name string) app { return routedBy("istio: {virtualService: {name: "+name+"}}", "", half) }
	pair := []traffic.Backend{to("stable", 100), to("canary", 0)}
	object := func(namespace, name string) []doc {
		return []doc{
			as(input.KindVirtualService, input.ID{Namespace: namespace, Name: name}, "", traffic.BaseRoute{Backends: pair}),
		}
	}
	const subsets = "istio: {virtualService: {name: vs}, destinationRule: {stableSubsetName: s, canarySubsetName: c, additionalSubsetNames: [old]}}"
	additional := func(labels map[string]string) []doc {
		return []doc{
			ruleTo(
				subsetOf("root", "s", 30, labels),
				subsetOf("root", "c", 50, labels),
				subsetOf("root", "old", 20, map[string]string{"track": "old"}),
			),
		}
	}
	experiment := routedBy(
		"istio: {virtualService: {name: vs}}",
		"{experiment: {templates: [{name: a, service: {name: trial}}]}}",
		promoted,
	)
	const split = "> v2=50 v1=50"
	runCases(t, routerDocs(), []ruleCase{
		{name: "listed", app: listing("vs"), docs: object("ns", "vs"), want: split},
		{name: "not listed", app: listing("vs"), docs: object("ns", "partner"), want: "> v1"},
		{name: "in another namespace", app: listing("vs.edge"), docs: object("edge", "vs"), want: split},
		{name: "a name with dots", app: listing("shop.test.ns"), docs: object("ns", "shop.test"), want: split},
		{
			name: "whose last part is always the namespace",
			app:  listing("shop.test"),
			docs: object("ns", "shop.test"),
			want: "> v1",
		},
		{name: "a full name", app: listing("vs.ns.svc.cluster.local"), docs: object("ns", "vs"), want: split},
		{name: "a namespace called svc", app: listing("vs.svc"), docs: object("svc", "vs"), want: split},
		{
			name: "listed twice",
			app:  routedBy("istio: {virtualServices: [{name: vs, routes: [a]}, {name: vs, routes: [b]}]}", "", half),
			docs: []doc{routes(traffic.BaseRoute{Name: "b", Backends: pair})},
			want: split,
		},
		{
			name: "Argo's bare names in another namespace",
			app: routedBy(
				"istio: {virtualService: {name: vs.edge}}",
				"{experiment: {templates: [{name: a, service: {name: trial}}]}}",
				half,
			),
			want: split,
			docs: []doc{
				as(
					input.KindVirtualService,
					input.ID{Namespace: "edge", Name: "vs"},
					"",
					traffic.BaseRoute{
						Name:     "h",
						Backends: []traffic.Backend{{Service: input.ID{Namespace: "edge", Name: "canary"}, Port: 80, Weight: 1}},
					},
					traffic.BaseRoute{
						Backends: append(
							pair,
							traffic.Backend{Service: input.ID{Namespace: "edge", Name: "trial"}, Port: 80, Weight: 20},
						),
					},
				),
			},
		},
		{
			name: "an additional subset comes out of stable's share",
			app:  routedBy(subsets, "", half),
			docs: additional(nil),
			want: "> v2=5000000 v1=3000000 svc:root/old*=2000000",
		},
		{
			name: "between updates",
			app:  routedBy(subsets, "", promoted),
			docs: additional(nil),
			want: "> v1=8000000 svc:root/old*=2000000",
		},
		{
			name: "with nothing left for stable",
			app:  routedBy(subsets, "", updating+weights(90, 10)),
			docs: additional(nil),
			want: "> v2=9000000 svc:root/old*=2000000",
		},
		{
			name: "a header step takes the whole rule",
			app:  routedBy(subsets, headerStep, updating),
			docs: additional(nil),
			want: "x-a=a > v2 | > v1=8000000 svc:root/old*=2000000",
		},
		{
			name: "a subset's other labels count",
			app:  routedBy(subsets, "", promoted),
			docs: additional(map[string]string{"zone": "eu", HashLabel: "stale"}),
			want: "> v1*=8000000 svc:root/old*=2000000",
		},
		{
			name:     "any other backend is removed",
			app:      listing("vs"),
			docs:     []doc{ruleTo(append(pair, to("legacy", 10))...)},
			want:     split,
			problems: "BackendRemoved",
		},
		{
			name: "an arm whose Service has gone",
			app:  experiment,
			docs: []doc{ruleTo(to("stable", 80), to("canary", 0), to("trial", 20))},
			want: "> v1",
		},
		{
			name: "an arm of Argo's naming",
			app:  experiment,
			docs: []doc{ruleTo(to("stable", 80), to("canary", 0), to("app-7d9f-2-0-a", 20))},
			want: "> v1",
		},
		{
			name:     "the user's own route to an arm",
			app:      experiment,
			docs:     []doc{ruleTo(to("trial", 1)), service("trial", "selector: {app: app, "+input.HashLabel+": v2}")},
			want:     "> v2*",
			problems: "StepsUnfollowed",
		},
	})
}

func TestTheGatewayAPIPlugin(t *testing.T) {
	with := func(config string) app {
		return routedBy("plugins: {argoproj-labs/gatewayAPI: "+config+"}", "", updating+weights(50, 50))
	}
	route := func(kind input.Kind, namespace string, more ...traffic.Backend) []doc {
		return []doc{
			as(
				kind,
				input.ID{Namespace: namespace, Name: "r"},
				`"team": "a"`,
				traffic.BaseRoute{Backends: append(more, to("stable", 9), to("canary", 1))},
			),
		}
	}
	const split, written = "> v2=50 v1=50", "> v1=9 v2=1"
	runCases(t, routerDocs(), []ruleCase{
		{
			name: "the two weigh 100",
			app:  with("{httpRoute: r}"),
			docs: route(input.KindHTTPRoute, "ns", to("legacy", 10)),
			want: "> v2=5000000 v1=5000000 svc:legacy=1000000",
		},
		{
			name: "a list",
			app:  with("{grpcRoutes: [{name: x}, {name: r}]}"),
			docs: route(input.KindGRPCRoute, "ns"),
			want: split,
		},
		{
			name: "another namespace",
			app:  with("{httpRoute: r, namespace: edge}"),
			docs: route(input.KindHTTPRoute, "edge"),
			want: split,
		},
		{
			name: "a selector",
			app:  with("{httpRouteSelector: {matchLabels: {team: a}}}"),
			docs: route(input.KindHTTPRoute, "ns"),
			want: split,
		},
		{name: "no route named", app: with("{}"), docs: route(input.KindHTTPRoute, "ns"), want: split},
		{
			name: "not selected",
			app:  with("{httpRouteSelector: {matchLabels: {team: b}}}"),
			docs: route(input.KindHTTPRoute, "ns"),
			want: written,
		},
		{name: "only a TCP route named", app: with("{tcpRoute: r}"), docs: route(input.KindHTTPRoute, "ns"), want: written},
		{name: "not listed", app: with("{httpRoute: x}"), docs: route(input.KindHTTPRoute, "ns"), want: written},
		{name: "listed as another kind", app: with("{httpRoute: r}"), docs: route(input.KindGRPCRoute, "ns"), want: written},
	})
}

func TestANeighbourAffectsOnlyItsOwnRollouts(t *testing.T) {
	id, theirs := input.ID{Namespace: "ns", Name: "app"}, input.ID{Namespace: "other", Name: "vs"}
	ours := app{config: "{}", status: promoted}.doc()
	common := append(routerDocs(), service("odd", "selector: {app: app}, ports: [{port: 80, targetPort: nope}]"))
	for name, backend := range map[string]traffic.Backend{
		"a port that the Service lacks": {Service: input.ID{Namespace: "ns", Name: "root"}, Port: 81, Weight: 1},
		"a port that the pods lack":     to("odd", 1),
	} {
		p := plannedWithMesh(
			t,
			append(
				common,
				ours,
				as(input.KindVirtualService, theirs, "", traffic.BaseRoute{Backends: []traffic.Backend{backend}}),
			)...)
		state := p.State(id)
		equal(t, name+" holds the steps", slices.ContainsFunc(state.Problems, report.IsError), false)
		equal(t, name+" is told", len(state.Problems)+len(state.Notes), 1)
		equal(t, name+": the internal name", served(p, "mesh", "app.ns"), "> v1")

		apply(t, p, routedBy("istio: {virtualService: {name: vs.other}}", "", promoted).doc())
		equal(
			t,
			name+" holds a Rollout that lists the object",
			slices.ContainsFunc(p.State(id).Problems, report.IsError),
			true,
		)
	}

	squatter := doc{
		input.KindRollout,
		strings.Replace(
			app{name: "squatter", config: "{gateway: mesh, hosts: [app.ns.svc]}"}.doc().yaml,
			"namespace: ns",
			"namespace: other",
			1,
		),
	}
	p := plannedWithMesh(t, append(common, ours, ruleTo(to("root", 1)), squatter)...)
	equal(t, "an internal name that its Rollout does not use", codes(p.Problems()), "InternalNameNotServed HostTaken")

	rule := func(backends ...traffic.Backend) []doc {
		return []doc{as(input.KindVirtualService, theirs, "", traffic.BaseRoute{Name: "h", Backends: backends})}
	}
	own := traffic.Backend{Service: input.ID{Namespace: "other", Name: "web"}, Port: 80, Weight: 1}
	web := doc{input.KindService, "{metadata: {name: web, namespace: other}, spec: {ports: [{port: 80}]}}"}
	lists := routedBy("istio: {virtualService: {name: vs.other}}", "", promoted)
	runCases(t, append(common, web), []ruleCase{
		{name: "a managed name hides no rule that leads elsewhere", app: lists, docs: rule(own), want: "> service/other/web"},
		{name: "nor one that it shares", app: lists, docs: rule(own, to("stable", 1)), want: "> service/other/web=1 v1=1"},
		{
			name: "nor one of an object that is not listed",
			app:  app{config: "{}", status: promoted},
			docs: rule(to("root", 1)),
			want: "> v1",
		},
		{name: "but does hide the router's own", app: lists, docs: rule(to("canary", 1)), want: ""},
	})
}

func TestARefusedRuleSaysHowMuchItTakes(t *testing.T) {
	bad := func(match traffic.Match) traffic.BaseRoute {
		return traffic.BaseRoute{Match: match, Policy: traffic.Policy{RewriteHost: "a\nb"}}
	}
	good := traffic.BaseRoute{Backends: []traffic.Backend{to("legacy", 1)}}
	for want, rules := range map[string][]traffic.BaseRoute{
		"; on host a.test, every request answers 500 ahead of other rules":                       {bad(traffic.Match{}), good},
		`; on host a.test, every request with path prefix "/a" answers 500 ahead of other rules`: {bad(traffic.Match{Path: traffic.Text{Op: traffic.Prefix, Value: "/a"}}), good},
		"holds a control character": {good, bad(traffic.Match{})},
	} {
		problems := planned(t, append(routerDocs(), routes(rules...))...).Problems()
		if len(problems) != 1 || !strings.HasSuffix(problems[0].Cause, want) {
			t.Errorf("Problems %v, want one that ends in %q", problems, want)
		}
	}
}
