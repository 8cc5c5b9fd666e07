package rollout

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const deleted = "deletionTimestamp: 2026-01-01T00:00:00Z"

// deploymentPod is a pod with no hash, at 10.1.0.N.
func deploymentPod(n int, labels string) doc {
	return doc{
		input.KindPod,
		fmt.Sprintf(
			`{metadata: {name: d%d, namespace: ns, labels: {app: app, %s}}, status: {podIP: 10.1.0.%[1]d}}`,
			n,
			labels,
		),
	}
}

// listed is a slice's entries for Deployment pods.
func listed(conditions string, pods ...int) string {
	var entries []string
	for _, n := range pods {
		entries = append(
			entries,
			fmt.Sprintf("{addresses: [10.1.0.%d], targetRef: {kind: Pod, name: d%[1]d}, conditions: {%s}}", n, conditions),
		)
	}
	return strings.Join(entries, ", ")
}

func ruleTo(backends ...traffic.Backend) doc { return routes(traffic.BaseRoute{Backends: backends}) }

func subsetOf(serviceName, name string, weight uint32, labels map[string]string) traffic.Backend {
	b := to(serviceName, weight)
	b.Subset = name
	b.Labels = labels
	return b
}

// addresses lists the endpoints of each destination of a.test's last route.
func addresses(p *Planner) string {
	var words []string
	all := routesOf(p, "default", "a.test")
	for _, d := range all[len(all)-1].Split {
		for _, e := range p.Plan("default").Endpoints {
			for _, ready := range e.Ready {
				if e.Cluster == d.Cluster {
					words = append(words, ready.Pod+"@"+ready.IP)
				}
			}
		}
	}
	return strings.Join(words, " ")
}

func TestForeignEndpointsKeepTheirShare(t *testing.T) {
	first := app{config: "{}", status: promoted}
	named := app{config: "{}", canary: "stableService: stable, canaryService: canary", status: updating + weights(20, 80)}
	three := listed("", 1, 2, 3)
	common := []doc{
		deploymentPod(1, "track: legacy"),
		deploymentPod(2, ""),
		deploymentPod(3, ""),
		service(
			"root",
			"selector: {app: app}",
		),
		service("stable", "selector: {app: app}"),
		service("canary", "selector: {app: app}"),
	}
	root := func(endpoints string, more ...doc) []doc {
		return append(more, slice("root", "root", endpoints), ruleTo(to("root", 1)))
	}
	pair := append(
		pods("v1", "v2"),
		slice("stable", "stable", three),
		slice("canary", "canary", three),
		ruleTo(to("stable", 100), to("canary", 0)),
	)
	subsets := func(labels map[string]string, more ...traffic.Backend) []doc {
		backends := append(more, subsetOf("root", "stable", 1, labels), subsetOf("root", "canary", 0, labels))
		return append(pods("v1"), slice("root", "root", three), ruleTo(backends...))
	}
	runCases(t, common, []ruleCase{
		{name: "before Argo has seen it", app: app{config: "{}"}, docs: root(three), want: "> svc:root*"},
		{name: "no ready pod", app: first, docs: root(three, pod{name: "unready", hash: "v1"}.doc()), want: "> svc:root*"},
		{name: "one ready pod", app: first, docs: root(three, pods("v1")...), want: "> v1=10000 svc:root*=30000"},
		{
			name: "workloadRef",
			app: app{
				config:   "{}",
				template: "{}",
				spec:     "selector: {matchLabels: {app: app}}, workloadRef: {kind: Deployment, name: d}",
				status:   promoted,
			},
			docs: root(three),
			want: "> svc:root*",
		},
		{
			name: "an endpoint that names no pod",
			app:  first,
			docs: root("{addresses: [10.9.0.1]}", pods("v1")...),
			want: "> v1=10000 svc:root*=10000",
		},
		{name: "a pod that is not seen", app: first, docs: root(listed("", 9), pods("v1")...), want: "> v1"},
		{name: "one that is not ready", app: first, docs: root(listed("ready: false", 1), pods("v1")...), want: "> v1"},
		{name: "its own and another Rollout's pods", app: first, want: "> v1", docs: root(
			"{addresses: [10.0.0.1], targetRef: {kind: Pod, name: app-v1-0}}, {addresses: [10.0.0.2], targetRef: {kind: Pod, name: other-v7-0}}",
			pod{hash: "v1"}.doc(),
			pod{app: "other", hash: "v7"}.doc(),
		)},
		{name: "counted once for both Services", app: named, docs: pair, want: "> v2=4000 v1=16000 svc:stable*=30000"},
		{
			name: "only revisions with weight count",
			app:  app{config: "{}", canary: named.canary, status: updating, steps: headerStep},
			docs: pair,
			want: "x-a=a > v2 | > v1=10000 svc:stable*=30000",
		},
		{
			name: "subsets with no hash",
			app:  first,
			docs: subsets(map[string]string{}),
			want: "> v1=10000 svc:root/stable*=30000",
		},
		{name: "subsets that Argo has pinned", app: first, docs: subsets(map[string]string{HashLabel: "v1"}), want: "> v1"},
		{
			name: "not those that the rule reaches by another subset",
			app:  first,
			want: "> v1=33333 svc:root/stable*=66667 svc:root/legacy*=100000",
			docs: subsets(map[string]string{}, subsetOf("root", "legacy", 1, map[string]string{"track": "legacy"})),
		},
	})

	p := plannedWithMesh(t, slices.Concat(common, pair, []doc{named.doc()})...)
	equal(t, "endpoints", strings.Count(addresses(p), "@10.1."), 3)
	equal(
		t,
		"notes",
		p.State(input.ID{Namespace: "ns", Name: "app"}).Notes,
		[]string{
			"Service ns/stable has ready endpoints that are not this Rollout's pods (3); they keep their share, by count",
		},
	)

	for _, config := range []string{"{}", "{port: http}", "{port: 8080}"} {
		p = plannedWithMesh(
			t,
			append(
				pods("v1"),
				app{config: config, status: promoted}.doc(),
				service("app", "selector: {app: app}"),
				deploymentPod(1, ""),
				slice("app", "app", listed("", 1)),
			)...)
		equal(t, "an internal name with "+config, served(p, "mesh", "app.ns"), "> v1=10000 svc:app*=10000")
	}
}

func TestAServiceMeansWhatItSelects(t *testing.T) {
	template := "{metadata: {labels: {app: app, zone: eu}}, spec: {containers: [{name: main, ports: [{name: http, containerPort: 8080}]}]}}"
	a := app{config: "{}", template: template, status: updating + weights(20, 80)}
	named := a
	named.canary = "stableService: stable, canaryService: canary, stableMetadata: {labels: {role: stable}}, canaryMetadata: {labels: {role: canary}}"
	in := func(hash string) doc { return pod{name: hash + "-eu", hash: hash, labels: "zone: eu"}.doc() }
	selecting := func(labels string, more ...doc) []doc {
		return append(more, service("s", "selector: {app: app, "+labels+"}"), ruleTo(to("s", 1)))
	}
	both := func(stable, canary string) []doc {
		return []doc{service("stable", stable), service("canary", canary), ruleTo(to("stable", 50), to("canary", 50))}
	}
	arm := []doc{
		replicaSet("app-x-a", kindExperiment, "app-x", "v3", "", "app: app"),
		pod{name: "arm", hash: "v3", owner: "app-x-a"}.doc(),
	}
	const all, split = "selector: {app: app}", "> v2=20 v1=80"
	runCases(t, pods("v1", "v2"), []ruleCase{
		{name: "a label on both revisions", app: a, docs: selecting("zone: eu", in("v1"), in("v2")), want: "> v2*=20 v1*=80"},
		{name: "a label that stable lacks", app: a, docs: selecting("zone: eu", in("v2")), want: "> v2*"},
		{name: "a label that the canary's pods have lost", app: a, docs: selecting("zone: eu", in("v1")), want: "> v1*"},
		{
			name: "a label that only the preview has",
			docs: selecting("zone: eu", in("v2")),
			want: "> v2*",
			app: app{
				template: template,
				strategy: "{blueGreen: {activeService: active}}",
				status:   "blueGreen: {activeSelector: v1, previewSelector: v2}",
			},
		},
		{name: "an experiment's hash", app: a, docs: selecting(input.HashLabel+": v3", arm...), want: "> v3+app-x-a*"},
		{name: "a revision's hash", app: a, docs: selecting(input.HashLabel + ": v2"), want: "> v2*"},
		{name: "a hash with no pod never falls to stable", app: a, docs: selecting(input.HashLabel + ": v9"), want: ">"},
		{name: "a hash of pods that are not the Rollout's", app: a, want: "> svc:s*", docs: selecting(
			input.HashLabel+": v9",
			pod{
				name:  "alone",
				hash:  "v9",
				owner: "alone",
			}.doc(),
			slice("s", "s", "{addresses: [10.0.0.9], targetRef: {kind: Pod, name: alone}}"),
		)},
		{
			name: "an experiment with no router shares by pods",
			app:  app{strategy: "{canary: {}}", status: updating},
			docs: selecting("", arm...),
			want: "> v2=1 v3+app-x-a=1 v1=1",
		},
		{name: "one with a router gets only its weight", app: a, docs: selecting("", arm...), want: split},
		{
			name: "labels of a role lag, and add nothing",
			app:  named,
			docs: both("selector: {app: app, role: stable}", "selector: {app: app, role: canary}"),
			want: split,
		},
		{
			name: "each Service has its own port",
			app:  named,
			docs: both(all, all+", ports: [{port: 80, targetPort: 81}]"),
			want: "> v2/81/h1=20 v1=80",
		},
		{
			name:     "neither Service",
			app:      named,
			docs:     both(all, all)[2:],
			want:     "> 500",
			problems: "UnusableBackend UnusableBackend",
		},
		{
			name:     "the canary Service is deleted",
			app:      named,
			docs:     slices.Delete(both(all, all), 1, 2),
			want:     split,
			problems: "UnusableBackend",
		},
		{
			name:     "the stable Service is deleted",
			app:      named,
			docs:     both(all, all)[1:],
			want:     split,
			problems: "UnusableBackend",
		},
		{
			name: "a canary that may not be reached",
			app:  named,
			want: "> 500=20 v1=80",
			docs: append(
				both(all, all),
				ruleTo(
					to("stable", 100),
					traffic.Backend{Service: input.ID{Namespace: "ns", Name: "canary"}, Port: 80, Invalid: true},
				),
			),
		},
	})

	p := planned(
		t,
		slices.Concat(
			pods("v1"),
			selecting("zone: eu", in("v1")),
			[]doc{app{config: "{}", template: template, status: promoted}.doc()},
		)...)
	equal(t, "only the pod with the label", strings.Split(addresses(p), "@")[0], "v1-eu")
	equal(t, "pods", strings.Count(addresses(p), "@"), 1)
}

func TestTerminatingPodsAreTheLastResort(t *testing.T) {
	ending := pod{name: "ending", hash: "v1", meta: deleted}.doc()
	plain := func(endpoints string) []doc {
		return []doc{
			deploymentPod(1, ""),
			deploymentPod(2, ""),
			service("s", "selector: {app: app}"),
			slice("s", "s", endpoints),
			ruleTo(to("s", 1)),
		}
	}
	routed := app{config: "{}", status: promoted}.doc()
	const draining = "ready: false, serving: true, terminating: true"
	for name, tc := range map[string]struct {
		docs []doc
		want string
	}{
		"the only pod":             {[]doc{app{status: promoted}.doc(), ending, pod{name: "unready", hash: "v1"}.doc()}, "ending"},
		"not once it is unready":   {[]doc{app{status: promoted}.doc(), pod{name: "unready", hash: "v1", meta: deleted}.doc()}, ""},
		"not beside a ready one":   {[]doc{app{status: promoted}.doc(), ending, pod{name: "new", hash: "v1"}.doc()}, "new"},
		"nor beside the canary":    {[]doc{app{status: updating}.doc(), ending, pod{name: "canary", hash: "v2"}.doc()}, "canary"},
		"nor beside a Deployment":  {append(plain(listed("", 1)), routed, ending), "d1"},
		"a Deployment's, beside":   {append(plain(listed(draining, 1)), routed), "d1"},
		"a plain Service's":        {plain(listed(draining, 1)), "d1"},
		"if it has no ready one":   {plain(listed(draining, 1) + ", " + listed("", 2)), "d2"},
		"and only while it serves": {plain(listed("ready: false, serving: false, terminating: true", 1)), ""},
		"rather than a preview": {[]doc{ending, pod{name: "preview", hash: "v2"}.doc(), app{meta: `annotations: {rollout-xds/config: "hosts: [a.test]"}`,
			strategy: "{blueGreen: {}}", status: "blueGreen: {activeSelector: v1, previewSelector: v2}"}.doc()}, "ending"},
	} {
		got := addresses(planned(t, tc.docs...))
		if pod, _, _ := strings.Cut(got, "@"); pod != tc.want || strings.Contains(got, " ") {
			t.Errorf("%s: the endpoints are %q, want %q", name, got, tc.want)
		}
	}
}

func TestADualStackPodIsReachedOnItsServicesFamily(t *testing.T) {
	dual := pod{name: "p", hash: "v1"}.doc()
	dual.yaml = dual.yaml[:strings.Index(dual.yaml, "podIP:")] + `podIP: 10.0.0.1, podIPs: [{ip: 10.0.0.1}, {ip: "fd00::1"}], conditions: [{type: Ready, status: "True"}]}}`
	const entry = `{addresses: [%q], targetRef: {kind: Pod, name: p}}`
	for spec, want := range map[string]string{
		"ipFamilies: [IPv6]":       "p@fd00::1",
		"ipFamilies: [IPv6, IPv4]": "p@fd00::1",
		`clusterIP: "fd01::1"`:     "p@fd00::1",
		"ipFamilies: [IPv4, IPv6]": "p@10.0.0.1",
		"type: ClusterIP":          "p@10.0.0.1",
	} {
		s := service("app", "selector: {app: app}, "+spec)
		both := []doc{
			dual,
			s,
			slice("four", "app", fmt.Sprintf(entry, "10.0.0.1")),
			slice("six", "app", fmt.Sprintf(entry, "fd00::1")),
			ruleTo(to("app", 1)),
		}
		equal(t, spec+" alone", addresses(planned(t, both...)), want)
		equal(
			t,
			spec+" of a Rollout",
			addresses(planned(t, append(both, app{config: "{}", status: promoted}.doc())...)),
			want,
		)
		equal(t, spec+" beside hosts", addresses(planned(t, dual, s, app{status: promoted}.doc())), want)
	}
}

func TestSubsetsOfOneNameDoNotShareACluster(t *testing.T) {
	by := func(zone string) traffic.BaseRoute {
		return traffic.BaseRoute{
			Host:     zone + ".test",
			Backends: []traffic.Backend{subsetOf("s", "v", 1, map[string]string{"zone": zone})},
		}
	}
	p := planned(
		t,
		routes(by("a"), by("b")),
		service("s", "selector: {app: app}"),
		slice("s", "s", listed("", 1, 2)),
		deploymentPod(1, "zone: a"),
		deploymentPod(2, "zone: b"),
	)
	equal(t, "clusters", len(p.Plan("default").Clusters), 2)
	equal(t, "a.test", addresses(p), "d1@10.1.0.1")
}

func TestASelectorTakesEffectBeforeBind(t *testing.T) {
	deployment := func(label string) doc {
		return doc{input.KindDeployment, `{metadata: {name: d, namespace: ns}, spec: {template: {metadata: {labels: {app: ` +
			label + `}}, spec: {containers: [{name: main, ports: [{containerPort: 8080}]}]}}}}`}
	}
	byRef := app{template: "{}", spec: "workloadRef: {kind: Deployment, name: d}", status: promoted}
	p := NewPlanner(testOptions())
	apply(t, p, byRef.doc(), deployment("a"),
		pod{app: "a", hash: "v1", owner: "-"}.doc(), pod{app: "b", hash: "v1", owner: "-"}.doc())

	p.Put(deployment("b").object(t))
	p.FlushBound()
	var served []string
	for _, e := range p.Plan("default").Endpoints[0].Ready {
		served = append(served, e.Pod)
	}
	equal(t, "pods", served, []string{"b-v1-0"})
}

func TestAnEditOfSelectorExpressionsNeedsNoBind(t *testing.T) {
	selector := func(value string) string {
		return "selector: {matchLabels: {app: app}, matchExpressions: [{key: tier, operator: NotIn, values: [" + value + "]}]}"
	}
	p := NewPlanner(testOptions())
	apply(t, p, append(pods("v1", "v2"), app{spec: selector("a"), status: promoted}.doc())...)

	p.Put(app{spec: selector("b"), status: updating + weights(20, 80)}.doc().object(t))
	p.FlushBound()
	equal(t, "routes", served(p, "default", "a.test"), "> v2=20 v1=80")
}

// The cluster of foreign endpoints has a hash in its name, which an upgrade must not change.
func TestForeignClusterNamesAreStable(t *testing.T) {
	backend := serviceBackend{
		service:  input.ID{Namespace: "ns", Name: "web"},
		labels:   newLabelSet(map[string]string{"zone": "eu"}),
		portName: "http",
		port:     80,
	}
	equal(t, "variant", foreignVariant("app", []serviceBackend{backend, backend}, laneSpec{}), "8163faf4be5c")
}
