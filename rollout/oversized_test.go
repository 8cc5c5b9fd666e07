package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// bigApp builds a Rollout in the middle of an update. Its fields are JSON, as YAML of this size is slow to convert.
type bigApp struct {
	annotation, config, plugins, managed, routing, steps string
	spec, labels, containers, arms, status               string
	step                                                 int
}

func (a bigApp) json() []byte {
	annotations := "{}"
	if a.annotation != "" {
		annotations = asJSON(map[string]string{ConfigAnnotation: a.annotation})
	}
	return fmt.Appendf(
		nil,
		`{"metadata": {"name": "app", "namespace": "ns", "annotations": %s}, "spec": {%s
		"template": {"metadata": {"labels": {%s "app": "app"}}, "spec": {"containers": [%s]}},
		"strategy": {"canary": {"trafficRouting": {%s "managedRoutes": [%s], "plugins": {%s "rollout-xds/envoy": %s}}, "steps": [%s]}}},
		"status": {%s "stableRS": "v1", "currentPodHash": "v2", "currentStepIndex": %d,
			"canary": {"weights": {"stable": {"weight": 100, "podTemplateHash": "v1"}, "additional": [%s]}}}}`,
		annotations,
		a.spec,
		a.labels,
		cmp.Or(a.containers, `{"name": "main", "ports": [{"name": "http", "containerPort": 8080}]}`),
		a.routing,
		cmp.Or(a.managed, `{"name": "h"}, {"name": "m"}`),
		a.plugins,
		cmp.Or(a.config, `{"hosts": ["a.test"]}`),
		a.steps,
		a.status,
		a.step,
		a.arms,
	)
}

func (a bigApp) object(t testing.TB) *input.Rollout {
	t.Helper()
	object, err := input.Decode(input.KindRollout, a.json())
	if err != nil {
		t.Fatal(err)
	}
	return object.(*input.Rollout)
}

func (a bigApp) planned(t testing.TB) *Planner {
	t.Helper()
	p := planned(t, pods("v1", "v2")...)
	p.Put(a.object(t))
	p.Flush()
	return p
}

// many joins n copies of an item with commas. Each has its number in place of @.
func many(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "@", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

func setHeader(name, matches string) string {
	return `{"setHeaderRoute": {"name": "` + name + `", "match": [` + matches + `]}}`
}

func setMirror(matches string) string {
	return `{"setMirrorRoute": {"name": "m", "match": [` + matches + `]}}`
}

func regexMatch(pattern string) string {
	return `{"headerName": "x", "headerValue": {"regex": ` + asJSON(pattern) + `}}`
}

const exactMatch = `{"headerName": "x", "headerValue": {"exact": "@"}}`

var worstApps = sync.OnceValue(worstRollouts)

// worstRollouts are as large as the API server allows, or else just within a limit of ours.
func worstRollouts() map[string]bigApp {
	repeat := strings.Repeat
	long := repeat("a", 240)
	return map[string]bigApp{
		"plain":              {steps: setHeader("h", regexMatch("a.*"))},
		"aliases":            {annotation: "a: &a " + repeat("x", 20_000) + "\nhosts: [" + many(1900, "*a") + "]"},
		"aliases within":     {annotation: "a: &a [" + many(900, "{}") + "]\nb: [*a, *a]"},
		"dense annotation":   {annotation: "hosts: [" + many(130_000, "1") + "]"},
		"deep annotation":    {annotation: "a: " + repeat("[", 9000) + repeat("]", 9000)},
		"comments":           {annotation: repeat("# one, two: three - and so on\n", 8500) + "port: http"},
		"comments and alias": {annotation: repeat("# one, two: three - and so on\n", 8500) + "port: &a http\ngateway: *a"},
		"long number":        {annotation: "port: " + repeat("1", 250_000)},
		"tag prefix":         {annotation: "%TAG ! " + repeat("x", 100_000) + "\n---\nroutes: [" + many(1900, "!a b") + "]"},
		"fields":             {config: "{" + many(6000, `"`+long+`@": 1`) + "}"},
		"fields within":      {annotation: "{" + many(990, `minProxy@: 1`) + "}"},
		"bad hosts":          {config: `{"hosts": [` + many(300_000, `"_"`) + "]}"},
		"bad hosts within":   {config: `{"hosts": [` + many(1000, `"`+long+`@_"`) + "]}"},
		"routes":             {config: `{"hosts": ["a.test"], "routes": [` + many(1000, `"`+long+`@"`) + "]}"},
		"minProxies":         {config: `{"hosts": ["a.test"], "minProxies": {` + many(990, `"`+long+`@": 1`) + "}}"},
		"plugins":            {plugins: many(100_000, `"p@": {}`) + ","},
		"plugin's routes": {
			plugins: `"` + input.GatewayAPIPlugin + `": {"httpRoutes": [` + many(80_000, `{"name":"r@"}`) + "]},",
		},
		"managed routes":  {managed: many(20_000, `{"name":"r@"}`)},
		"unlisted routes": {managed: many(100, `{"name":"`+long+`@"}`), steps: many(100, setHeader("@"+long, ""))},
		"unlisted within": {managed: many(1000, `{"name":"`+long+`@"}`), steps: many(1000, setHeader("@"+long, ""))},
		"steps":           {steps: many(500_000, "{}"), step: 400_000},
		"steps within": {
			steps: many(1000, setHeader("h", strings.Replace(exactMatch, "@", repeat("v", 1400), 1))),
			step:  999,
		},
		"matches":             {steps: setMirror(many(500_000, "{}"))},
		"bad matches within":  {steps: setHeader("h", many(1000, `{"headerName": "`+repeat(" ", 1400)+`"}`))},
		"regex programs":      {steps: setHeader("h", many(64, regexMatch("@"+repeat("[a-z]{1000}", 16))))},
		"regex text":          {steps: many(5, setHeader("h", many(64, regexMatch("@"+repeat("a?", 2040)))))},
		"regex case folding":  {steps: setHeader("h", many(64, regexMatch("(?i)@"+repeat(`\w`, 2040))))},
		"regex small folding": {steps: many(1000, setHeader("h", regexMatch("(?i)@"+repeat(`[\0-\377]`, 10))))},
		"regex Unicode":       {steps: setHeader("h", regexMatch("(?i)"+repeat(`[B-\x{1e942}]`, 300)))},
		"regex paths":         {steps: setMirror(many(64, `{"path": {"regex": "@`+repeat("[a]$", 1000)+`"}}`))},
		"regex path repeated": {steps: many(300, setMirror(`{"path": {"regex": "`+repeat("[a]$", 1000)+`"}}`))},
		"arms":                {arms: many(10_000, `{"weight": 1, "podTemplateHash": "h@"}`)},
		"experiments": {
			steps: `{"experiment": {"templates": [` + many(50_000, `{"name":"t@","specRef":"a"}`) + "]}}",
		},
		"labels": {labels: many(100_000, `"l@": ""`) + ","},
		"ports":  {containers: `{"ports": [` + many(60_000, `{"containerPort":1}`) + "]}"},
		"selector key": {
			spec: `"selector": {"matchExpressions": [{"key": "` + repeat("k", 1<<20) + `", "operator": "In", "values": [` +
				many(1000, `"-@"`) + "]}]},",
		},
		"selector": {status: `"selector": "` + many(150_000, "l@=a") + `",`},
	}
}

// BenchmarkWorstRollout times the watch's part, a Rollout's first Flush, and the Flush after a status write.
func BenchmarkWorstRollout(b *testing.B) {
	apps := worstRollouts()
	for _, name := range slices.Sorted(maps.Keys(apps)) {
		a := apps[name]
		b.Run(name+"/decode", func(b *testing.B) {
			data := a.json()
			for b.Loop() {
				if _, err := input.Decode(input.KindRollout, data); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(name+"/arrive", func(b *testing.B) {
			r := a.object(b)
			for b.Loop() {
				valid.ForgetRegexes()
				p := NewPlanner(testOptions())
				p.Put(r)
				p.Flush()
			}
		})
		b.Run(name+"/again", func(b *testing.B) {
			p := a.planned(b)
			r := a.object(b)
			for b.Loop() {
				p.Put(r)
				p.Flush()
			}
		})
	}
}

func TestWorstRolloutsAreRefusedOrServed(t *testing.T) {
	t.Parallel()
	const base = "> v1"
	// The first Problem holds the words.
	for name, want := range map[string]struct{ routes, problem string }{
		"plain":               {"x=a.* > v2 | > v1", ""},
		"aliases":             {"", "YAML aliases expand past the limit of 128 KiB or 2000 values"},
		"aliases within":      {base, "no such field"},
		"dense annotation":    {"", "keys and values, over the limit of 2000"},
		"deep annotation":     {"", "keys and values, over the limit of 2000"},
		"comments":            {base, ""},
		"tag prefix":          {"", "%TAG directives expand past the limit"},
		"fields":              {"", "over the limit of 256 KiB"},
		"fields within":       {base, "no such field"},
		"bad hosts":           {"", "over the limit of 256 KiB"},
		"bad hosts within":    {"", "is not a host name"},
		"routes":              {base, "no rule named"},
		"minProxies":          {base, "not served on a gateway of that name"},
		"plugins":             {base, "Argo asks"},
		"plugin's routes":     {base, "Argo asks"},
		"managed routes":      {base, "more managed routes and route objects than the limit of 1000"},
		"unlisted within":     {base, "is not in trafficRouting.managedRoutes"},
		"steps":               {base, "more steps than the limit of 1000"},
		"matches":             {base, "more matches in its steps than the limit of 1000"},
		"bad matches within":  {base, "needs exactly one"},
		"regex programs":      {base, "plain routes, over the limit of 512"},
		"regex case folding":  {base, "over the limit of 32 KiB"},
		"regex Unicode":       {base, "over the limit of 32 KiB"},
		"arms":                {base, "more weighted experiment arms than the limit of 100"},
		"experiments":         {base, "more experiment templates than the limit of 1000"},
		"ports":               {base, "more container ports than the limit of 5000"},
		"labels":              {base, "more labels in its spec than the limit of 1000"},
		"selector":            {base, ""},
		"selector key":        {base, ""},
		"regex small folding": {"x=(?i)0" + strings.Repeat(`[\0-\377]`, 10) + " > v2 | > v1", "over the limit of 32 KiB"},
	} {
		p := worstApps()[name].planned(t)
		equal(t, name, served(p, "default", "a.test"), want.routes)
		problems := p.State(input.ID{Namespace: "ns", Name: "app"}).Problems
		if text := fmt.Sprint(
			problems[:min(1, len(problems))],
		); !strings.Contains(text, want.problem) ||
			(want.problem == "") != (len(problems) == 0) {
			t.Errorf("%s: got %.2000s, want %q", name, text, want.problem)
		}
		if size := len(asJSON(problems)); size > 64<<10 {
			t.Errorf("%s: the Problems have %d bytes", name, size)
		}
	}
}

type cut struct{ field, cause string }

func cuts(r *input.Rollout) []cut {
	var all []cut
	problems, _ := r.Truncated()
	for _, p := range problems {
		all = append(all, cut{p.Field, p.Cause})
	}
	return all
}

func TestListsAreReadUpToTheirLimit(t *testing.T) {
	r := bigApp{
		steps:   many(1000, setHeader("h", exactMatch)),
		managed: `{"name": "h"},` + many(999, `{"name": "r@"}`),
	}.object(
		t,
	)
	equal(t, "cuts", cuts(r), nil)

	r = bigApp{steps: many(3, setHeader("h", many(600, exactMatch)))}.object(t)
	equal(
		t,
		"cuts",
		cuts(r),
		[]cut{{stepsField + "[1].setHeaderRoute.match", "the Rollout has more matches in its steps than the limit of 1000"}},
	)
	for i, want := range []int{600, 400, 1} {
		equal(t, "matches", len(r.Steps()[i].SetHeaderRoute.Match), want)
	}

	r = worstApps()["plugin's routes"].object(t)
	profile := worstApps()["plugin's routes"].planned(t).bindings[r.ID].profile
	equal(t, "references", len(profile.Routes), 1000)
	equal(t, "field", cuts(r)[0].field, config.RoutingField+".plugins."+input.GatewayAPIPlugin+".httpRoutes")
}

func TestManagedRoutesHaveABudget(t *testing.T) {
	large := regexMatch("@" + strings.Repeat("[a-z]{1000}", 16))
	for name, tc := range map[string]struct {
		app      bigApp
		routes   int
		problems string
	}{
		"64 usual regexes":       {bigApp{steps: setHeader("h", many(64, regexMatch(`(?i)user-@-[a-z0-9]{1,63}@example\.com`)))}, 65, ""},
		"64 longest values":      {bigApp{steps: setHeader("h", many(64, strings.Replace(exactMatch, "@", strings.Repeat("v", 4096), 1)))}, 65, ""},
		"3 largest regexes":      {bigApp{steps: setHeader("h", many(3, large))}, 4, ""},
		"5 largest regexes":      {bigApp{steps: setHeader("h", many(5, large))}, 1, "TooManyRoutes"},
		"a route frees its part": {bigApp{steps: many(5, setHeader("h", large)), step: 4}, 2, ""},
		"long optional repeats":  {bigApp{steps: setHeader("h", regexMatch(strings.Repeat("[a-z]{0,1000}", 16)))}, 1, "TooManyRoutes"},
		"a path counts twice":    {bigApp{steps: setMirror(many(3, `{"path": {"regex": "@`+strings.Repeat("[a-z]{1000}", 16)+`"}}`))}, 1, "TooManyRoutes"},
		"a long name":            {bigApp{managed: `{"name": "` + strings.Repeat("h", 254) + `"}`, steps: setHeader(strings.Repeat("h", 254), exactMatch)}, 1, "InvalidStep"},
	} {
		p := tc.app.planned(t)
		equal(t, name, len(routesOf(p, "default", "a.test")), tc.routes)
		equal(t, name, codes(p.Problems()), tc.problems)
	}
}
