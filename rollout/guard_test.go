package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	withBoth    = "{hosts: [a.test], guard: {}, rescue: {}}"
	bothOnRules = "{guard: {}, rescue: {}}"
	waitAt25    = "{setWeight: 25}, {pause: {}}"
	ownServices = "stableService: stable, canaryService: canary"
)

var (
	appID     = input.ID{Namespace: "ns", Name: "app"}
	atQuarter = updating + weights(25, 75)
)

// safeguarded fills in a Rollout that has both, and is at 25%.
func safeguarded(a app) app {
	a.config = cmp.Or(a.config, withBoth)
	a.steps = cmp.Or(a.steps, waitAt25)
	a.status = cmp.Or(a.status, atQuarter)
	return a
}

func annotated(config, strategy, status string) app {
	return app{meta: "annotations: {rollout-xds/config: '" + config + "'}", strategy: strategy, status: status}
}

func blueGreenWith(config, more, active string) app {
	return annotated(config, "{blueGreen: {activeService: stable, previewService: canary, "+more+"}}",
		updating+", blueGreen: {previewSelector: v2, activeSelector: "+active+"}")
}

func trialOf(t *testing.T, a app, docs ...doc) *traffic.Trial {
	t.Helper()
	if docs == nil {
		docs = pods("v1", "v2")
	}
	return planned(t, append(docs, safeguarded(a).doc())...).State(appID).Guard.Trial
}

func TestTheKindOfATrial(t *testing.T) {
	const hosted = "{hosts: [a.test], guard: {}}"
	for name, c := range map[string]struct {
		app  app
		want string
	}{
		"no update":    {app{status: promoted}, "none"},
		"first deploy": {app{status: "currentPodHash: v1"}, "none"},
		"aborted":      {app{status: atQuarter + ", abort: true"}, "none"},
		"a weight":     {app{}, "sideBySide rollout-xds/envoy"},
		"a mirror":     {app{steps: mirrorStep, status: updating}, "sideBySide rollout-xds/envoy"},
		"only testers": {app{steps: headerStep, status: updating}, "idle rollout-xds/envoy"},
		"full weight": {
			app{status: updating + weights(100, 0)},
			"alone at full weight there is nothing to compare with",
		},
		"promote full": {app{status: atQuarter + ", promoteFull: true"}, "sideBySide Argo is skipping the steps"},
		"told to":      {app{config: "{hosts: [a.test], guard: {reportOnly: true}}"}, "sideBySide reportOnly is set"},
		"split by pods": {
			annotated(hosted, "{canary: {}}", updating),
			"sideBySide the Rollout does not name the plugin",
		},
		"a preview": {blueGreenWith(hosted, "", "v1"), "apart blue-green has no plugin to abort it"},
		"switched":  {blueGreenWith(hosted, "", "v2"), "alone blue-green has no plugin to abort it"},
	} {
		got := "none"
		if trial := trialOf(t, c.app); trial != nil {
			got = fmt.Sprint(trial.Kind, " ", trial.Plugin, trial.ReportsOnly)
			equal(t, name+": hashes", trial.Canary+" "+trial.Stable, "v2 v1")
		}
		equal(t, name, got, c.want)
	}

	trial := trialOf(t, app{
		config: "{hosts: [a.test], guard: {}, sticky: {header: u}}",
		steps:  waitAt25 + ", " + headerStep + ", " + mirrorStep + ", {setWeight: 50}",
	})
	equal(t, "steps, routes and sticky", fmt.Sprint(trial.Steps, trial.Routes, trial.Sticky), "3 1 true")
}

func TestWhatStartsANewTrial(t *testing.T) {
	first := trialOf(t, app{}).ID
	for name, c := range map[string]struct {
		app   app
		docs  []doc
		isNew bool
	}{
		"the pause after the weight": {app: app{status: atQuarter + ", currentStepIndex: 1"}},
		"another pod":                {docs: pods("v1", "v2", "v2")},
		"no ready canary":            {docs: pods("v1")},
		"a header route":             {app: app{steps: headerStep}},
		"reportOnly":                 {app: app{config: "{hosts: [a.test], guard: {reportOnly: true}}"}},
		"another host":               {app: app{config: "{hosts: [a.test, b.test], guard: {}}"}},

		"another weight":   {app: app{status: updating + weights(50, 50)}, isNew: true},
		"another canary":   {app: app{status: strings.ReplaceAll(atQuarter, "v2", "v3")}, isNew: true},
		"another stable":   {app: app{status: strings.ReplaceAll(atQuarter, "v1", "v0")}, isNew: true},
		"a mirror":         {app: app{steps: mirrorStep}, isNew: true},
		"another margin":   {app: app{config: "{hosts: [a.test], guard: {errors: {ratio: 3}}}"}, isNew: true},
		"a new same-named": {app: app{meta: "uid: other"}, isNew: true},
	} {
		equal(t, name, trialOf(t, c.app, c.docs...).ID != first, c.isNew)
	}
	equal(t, "a mirror's trial on two replicas", trialOf(t, app{steps: mirrorStep}), trialOf(t, app{steps: mirrorStep}))
}

// safeguardsOf gives a.test's routes as in "base guarded rescue:v1". A star is one more trial.
func safeguardsOf(p *Planner) string {
	var lines []string
	for _, r := range routesOf(p, "default", "a.test") {
		line := string(r.Kind)
		if r.Guarded != nil {
			line += " guarded" + strings.Repeat("*", len(r.Guarded.Trials)-1)
		}
		if slices.ContainsFunc(r.Mirrors, func(m traffic.Mirror) bool { return m.Guarded }) {
			line += " copies"
		}
		if r.Rescue != nil {
			line += " rescue:" + short(r.Rescue.To)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, " | ")
}

type safeguardCase struct {
	name string
	app  app
	docs []doc
	// without leaves out the pod of this revision.
	without string
	want    string
	// problems has, for each Problem, its code and a part of its cause.
	problems []string
}

func runSafeguardCases(t *testing.T, cases []safeguardCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			docs := slices.DeleteFunc(routerDocs(), func(d doc) bool {
				return c.without != "" && strings.Contains(d.yaml, "img:"+c.without)
			})
			p := planned(t, slices.Concat(docs, c.docs, []doc{safeguarded(c.app).doc()})...)
			equal(t, "routes", safeguardsOf(p), c.want)
			checkWhole(t, p)
			problems := p.Problems()
			if len(problems) != len(c.problems) {
				t.Fatalf("got the Problems %v, want %q", problems, c.problems)
			}
			for _, want := range c.problems {
				code, cause, _ := strings.Cut(want, " ")
				fits := func(p input.Problem) bool { return string(p.Code) == code && strings.Contains(p.Cause, cause) }
				if !slices.ContainsFunc(problems, fits) {
					t.Errorf("got the Problems %v, want %q", problems, want)
				}
			}
		})
	}
}

const fullySafe = "base guarded rescue:v1"

func TestSafeguardsThroughAnUpdate(t *testing.T) {
	const arms = ", canary: {weights: {canary: {weight: %d, podTemplateHash: v2}, " +
		"stable: {weight: 50, podTemplateHash: v1}, " +
		"additional: [{weight: 10, podTemplateHash: v2, serviceName: app-x-a}]}}"
	arm := []doc{pod{name: "arm", hash: "v2", owner: "app-x-a"}.doc()}
	runSafeguardCases(t, []safeguardCase{
		{name: "a weight", want: fullySafe},
		{name: "neither", app: app{config: "{hosts: [a.test]}"}, want: "base"},
		{name: "only a guard", app: app{config: "{hosts: [a.test], guard: {}}"}, want: "base guarded"},
		{name: "only a rescue", app: app{config: "{hosts: [a.test], rescue: {}}"}, want: "base rescue:v1"},
		{name: "no update", app: app{status: promoted}, want: "base"},
		{name: "no weight yet", app: app{status: updating}, want: "base"},
		{name: "aborted", app: app{status: atQuarter + ", abort: true"}, want: "base"},
		{
			name: "aborted, while stable grows back",
			app:  app{status: atQuarter + ", abort: true", canary: "dynamicStableScale: true"}, want: "base rescue:v1",
		},
		{name: "full weight", app: app{status: updating + weights(100, 0)}, want: fullySafe},
		{name: "no ready canary", without: "v2", want: "base"},
		{
			name: "no ready stable", without: "v1", want: "base guarded",
			problems: []string{"CannotGuard no ready pod to compare with", "CannotRescue no ready pod to answer"},
		},
		{name: "testers", app: app{steps: headerStep + ", " + waitAt25}, want: "header | " + fullySafe},
		{
			name: "a mirror", app: app{steps: mirrorStep + ", " + waitAt25, status: updating},
			want: "mirror guarded copies | base",
		},
		{
			name: "a mirror beside a weight", app: app{steps: mirrorStep + ", " + waitAt25},
			want: "mirror guarded copies rescue:v1 | " + fullySafe,
		},
		{name: "an experiment", app: app{status: updating + fmt.Sprintf(arms, 0)}, docs: arm, want: "base"},
		{
			name: "an experiment beside a weight",
			app:  app{status: updating + fmt.Sprintf(arms, 40)},
			docs: arm,
			want: fullySafe,
		},
	})
}

func TestSafeguardsOfRules(t *testing.T) {
	routed := app{config: bothOnRules, canary: ownServices}
	pair := []traffic.Backend{to("stable", 1), to("canary", 0)}
	rule := func(r traffic.BaseRoute) []doc {
		r.Backends = pair
		return []doc{routes(r)}
	}
	edited := func(b traffic.Backend, value string) traffic.Backend {
		b.Headers.Request.Set = []traffic.Header{{Name: "x", Value: value}}
		return b
	}
	method := func(name string) traffic.BaseRoute {
		is := traffic.Condition{Name: ":method", Text: traffic.Text{Op: traffic.Exact, Value: name}}
		return traffic.BaseRoute{Match: traffic.Match{Headers: []traffic.Condition{is}}, Backends: pair}
	}
	grpcRoute := []doc{as(input.KindGRPCRoute, appID, "", traffic.BaseRoute{Backends: pair})}
	withWeb := func(config, steps string) []doc {
		web := safeguarded(app{name: "web", config: config, steps: steps})
		return []doc{
			web.doc(), service("web", "selector: {app: web}"), ruleTo(to("root", 1), to("web", 1)),
			pod{app: "web", hash: "v1"}.doc(), pod{app: "web", hash: "v2"}.doc(),
		}
	}
	invalid := to("canary", 0)
	invalid.Invalid = true
	noneFollows := []string{"StepsUnfollowed ", "CannotGuard nothing to compare", "CannotRescue no split to rescue"}
	// With no rule of its own, a Rollout would otherwise get internal names.
	offTheMesh := app{config: "{guard: {}, rescue: {}, gateway: default}", canary: ownServices}
	const shared = "CannotRescue shares its requests with another backend"
	runSafeguardCases(t, []safeguardCase{
		{name: "a joined pair", app: routed, docs: rule(traffic.BaseRoute{}), want: fullySafe},
		{name: "a Service of all pods", app: routed, docs: []doc{ruleTo(to("root", 1))}, want: fullySafe},
		{
			name: "subsets", app: routed, want: fullySafe,
			docs: []doc{ruleTo(subsetOf("root", "stable", 1, nil), subsetOf("root", "canary", 0, nil))},
		},
		{
			name: "pingPong",
			app:  app{config: bothOnRules, canary: "pingPong: {pingService: stable, pongService: canary}"},
			docs: rule(traffic.BaseRoute{}), want: fullySafe,
		},
		{
			name: "foreign endpoints", app: routed, want: fullySafe,
			docs: []doc{ruleTo(to("root", 1)), slice("s", "root", "{addresses: [10.9.9.9]}")},
		},
		{
			name: "a rule for one revision", app: routed, docs: []doc{ruleTo(to("canary", 1))}, want: "base",
			problems: noneFollows,
		},
		{
			name: "no request id", app: routed, want: fullySafe,
			docs: rule(traffic.BaseRoute{Policy: traffic.Policy{
				Headers: traffic.Headers{Request: traffic.HeaderEdits{Remove: []string{"X-Request-ID"}}},
			}}),
			problems: []string{"CannotGuard sets or removes x-request-id"},
		},
		{
			name: "a neighbour's rule",
			app:  offTheMesh,
			want: "base rescue:v1",
			docs: []doc{
				as(input.KindVirtualService, input.ID{Namespace: "other", Name: "r"},
					"", traffic.BaseRoute{Backends: pair}),
			},
			problems: []string{"CannotGuard no rule of the Rollout's own"},
		},
		{
			name: "another backend", app: routed, docs: []doc{ruleTo(to("root", 1), to("legacy", 1))},
			want: "base guarded", problems: []string{shared},
		},
		{
			name: "another with no weight", app: routed, docs: []doc{ruleTo(to("root", 1), to("legacy", 0))},
			want: fullySafe,
		},
		{
			name: "all weight on another", app: routed,
			docs: []doc{ruleTo(to("stable", 0), to("canary", 0), to("legacy", 1))},
			want: "base", problems: noneFollows,
		},
		{
			name:     "two guarded Rollouts",
			app:      routed,
			docs:     withWeb("{guard: {}}", ""),
			want:     "base guarded*",
			problems: []string{shared},
		},
		{
			name: "an unguarded Rollout's mirror", app: routed, docs: withWeb("{}", mirrorStep),
			want: "mirror guarded | base guarded", problems: []string{shared},
		},
		{
			name: "a share that must answer 500", app: routed, docs: []doc{ruleTo(to("stable", 1), invalid)},
			want: "base",
		},
		{
			name: "the same edits",
			app:  routed,
			docs: []doc{ruleTo(edited(pair[0], "a"), edited(pair[1], "a"))},
			want: fullySafe,
		},
		{
			name: "different edits", app: routed, docs: []doc{ruleTo(edited(pair[0], "a"), edited(pair[1], "b"))},
			want: "base guarded", problems: []string{"CannotRescue edits headers differently"},
		},
		{
			name: "no retries", app: routed,
			docs: rule(traffic.BaseRoute{Policy: traffic.Policy{Retry: &traffic.Retry{}}}),
			want: "base guarded", problems: []string{"CannotRescue turns retries off"},
		},
		{
			name: "a timeout before after", app: app{config: "{hosts: [a.test], timeout: 2s, rescue: {after: 2s}}"},
			want: "base rescue:v1", problems: []string{"CannotRescue times out at 2s"},
		},
		{
			name: "a rule for writes",
			app:  routed,
			docs: []doc{routes(method("POST"), method("GET"))},
			want: "base guarded | " + fullySafe,
		},
		{
			name: "only gRPC", app: routed, docs: grpcRoute, want: "base guarded",
			problems: []string{"CannotRescue takes GET or HEAD or OPTIONS"},
		},
		{
			name: "gRPC with POST", app: app{config: "{rescue: {methods: [POST]}}", canary: ownServices},
			docs: grpcRoute, want: "base rescue:v1",
		},
		{
			name: "a timeout that no rule gets", app: app{config: "{timeout: 1s}", canary: ownServices},
			docs: rule(traffic.BaseRoute{}), want: "base",
			problems: []string{"TimeoutUnused only through route objects"},
		},
	})
}

func TestSafeguardsThatCannotAct(t *testing.T) {
	const (
		noTime    = "CannotGuard no step waits"
		noWeight  = "CannotRescue no step gives the canary a weight"
		noPreview = "CannotGuard leads to its preview"
		reports   = "{hosts: [a.test], guard: {reportOnly: true}}"
		byPods    = "{canary: {steps: [" + waitAt25 + "]}}"
	)
	steps := func(steps string) app { return app{steps: steps, status: promoted} }
	preview := []doc{
		routes(
			traffic.BaseRoute{
				Match:    traffic.Match{Path: traffic.Text{Op: traffic.Exact, Value: "/new"}},
				Backends: []traffic.Backend{to("canary", 1)},
			},
			traffic.BaseRoute{Backends: []traffic.Backend{to("stable", 1)}},
		),
	}
	neighbour := as(input.KindVirtualService, input.ID{Namespace: "other", Name: "r"}, "",
		traffic.BaseRoute{Backends: []traffic.Backend{to("stable", 1)}})
	runSafeguardCases(t, []safeguardCase{
		{name: "no steps", app: steps(" "), want: "base", problems: []string{noTime, noWeight}},
		{name: "no pause", app: steps("{setWeight: 25}, {setWeight: 50}"), want: "base", problems: []string{noTime}},
		{
			name: "pauses at 0 and 100", app: steps("{pause: {}}, {setWeight: 100}, {pause: {}}"),
			want: "base", problems: []string{noTime},
		},
		{
			name: "pauses within the warmup", want: "base", problems: []string{"CannotGuard the pauses end after 25s"},
			app: steps("{setWeight: 5}, {pause: {duration: 10}}, {setWeight: 25}, {pause: {duration: 15s}}"),
		},
		{name: "a longer pause", app: steps("{setWeight: 25}, {pause: {duration: 1m}}"), want: "base"},
		{name: "an analysis", app: steps("{setWeight: 25}, {analysis: {}}"), want: "base"},
		{
			name: "only testers", app: steps(headerStep + ", {pause: {}}"), want: "base",
			problems: []string{noTime, noWeight},
		},
		{name: "only a mirror", app: steps(mirrorStep + ", {pause: {}}"), want: "base", problems: []string{noWeight}},
		{
			name: "a mirror of nothing", app: steps(strings.Replace(mirrorStep, "35", "0", 1) + ", {pause: {}}"),
			want: "base", problems: []string{noTime, noWeight},
		},
		{
			name: "no plugin", app: annotated(withBoth, byPods, updating), want: fullySafe,
			problems: []string{"CannotGuard does not name the plugin"},
		},
		{name: "no plugin, and only reports", app: annotated(reports, byPods, updating), want: "base guarded"},
		{
			name: "blue-green", app: blueGreenWith(bothOnRules, "", "v1"), docs: preview,
			want:     "base guarded | base guarded",
			problems: []string{"CannotGuard cannot abort a blue-green", "CannotRescue blue-green has no canary"},
		},
		{
			name: "blue-green that only reports", app: blueGreenWith("{guard: {reportOnly: true}}", "", "v1"),
			docs: preview, want: "base guarded | base guarded",
		},
		{
			name:     "no rule for the preview",
			app:      blueGreenWith(reports, "", "v1"),
			want:     "base guarded",
			problems: []string{noPreview},
		},
		{
			name: "judged after the switch",
			app:  blueGreenWith(reports, "postPromotionAnalysis: {}", "v1"),
			want: "base guarded",
		},
		{
			name: "blue-green with only a neighbour's rule", docs: []doc{neighbour}, want: "base",
			app:      blueGreenWith("{guard: {reportOnly: true}, gateway: default}", "postPromotionAnalysis: {}", "v1"),
			problems: []string{"CannotGuard only rules of other namespaces"},
		},
	})
}

func TestSafeguardsChangeNoTableOutsideAnUpdate(t *testing.T) {
	for _, status := range []string{promoted, updating, atQuarter + ", abort: true"} {
		tables := func(config string) []traffic.Table {
			rollout := safeguarded(app{config: config, status: status})
			return planned(t, append(pods("v1", "v2"), rollout.doc())...).Plan("default").Tables
		}
		equal(t, status, tables(withBoth), tables("{hosts: [a.test]}"))
	}
}

func TestAConfigsTimeoutIsOnEachOfItsRoutes(t *testing.T) {
	for gateway, c := range map[string]struct{ config, host string }{
		"default": {"{hosts: [a.test], internal: false, timeout: 3s}", "a.test"},
		"mesh":    {"{timeout: 3s}", "app.ns.svc"},
	} {
		p := plannedWithMesh(t, append(pods("v1", "v2"), safeguarded(app{config: c.config, steps: headerStep}).doc())...)
		var timeouts []time.Duration
		for _, r := range routesOf(p, gateway, c.host) {
			timeouts = append(timeouts, r.Policy.Timeout)
		}
		equal(t, gateway, timeouts, []time.Duration{3 * time.Second, 3 * time.Second})
		equal(t, "Problems", codes(p.Problems()), "")
	}
}
