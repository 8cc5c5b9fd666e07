package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// bigApp builds a Rollout in the middle of an update. Its fields are JSON, as YAML of this size is slow to convert.
type bigApp struct {
	annotation, config, plugins, managed, routing, steps, labels, containers, arms, status string
	step                                                                                   int
}

func (a bigApp) json() []byte {
	annotations := "{}"
	if a.annotation != "" {
		annotations = asJSON(map[string]string{ConfigAnnotation: a.annotation})
	}
	return fmt.Appendf(nil, `{"metadata": {"name": "app", "namespace": "ns", "annotations": %s}, "spec": {
		"template": {"metadata": {"labels": {%s "app": "app"}}, "spec": {"containers": [%s]}},
		"strategy": {"canary": {"trafficRouting": {%s "managedRoutes": [%s], "plugins": {%s "rollout-xds/envoy": %s}}, "steps": [%s]}}},
		"status": {%s "stableRS": "v1", "currentPodHash": "v2", "currentStepIndex": %d,
			"canary": {"weights": {"stable": {"weight": 100, "podTemplateHash": "v1"}, "additional": [%s]}}}}`,
		annotations, a.labels, cmp.Or(a.containers, `{"name": "main", "ports": [{"name": "http", "containerPort": 8080}]}`),
		a.routing, cmp.Or(a.managed, `{"name": "h"}, {"name": "m"}`), a.plugins, cmp.Or(a.config, `{"hosts": ["a.test"]}`), a.steps,
		a.status, a.step, a.arms)
}

func (a bigApp) object(t testing.TB) *Rollout {
	t.Helper()
	object, err := Decode(KindRollout, a.json())
	if err != nil {
		t.Fatal(err)
	}
	return object.(*Rollout)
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

// worstRollouts are as large as the API server allows, or else just within a limit of ours.
func worstRollouts() map[string]bigApp {
	repeat := strings.Repeat
	long := repeat("a", 240)
	return map[string]bigApp{
		"plain":               {steps: setHeader("h", regexMatch("a.*"))},
		"aliases":             {annotation: "a: &a " + repeat("x", 20_000) + "\nhosts: [" + many(1900, "*a") + "]"},
		"aliases within":      {annotation: "a: &a [" + many(900, "{}") + "]\nb: [*a, *a]"},
		"dense annotation":    {annotation: "hosts: [" + many(130_000, "1") + "]"},
		"deep annotation":     {annotation: "a: " + repeat("[", 9000) + repeat("]", 9000)},
		"comments":            {annotation: repeat("# one, two: three - and so on\n", 8500) + "port: http"},
		"comments and alias":  {annotation: repeat("# one, two: three - and so on\n", 8500) + "port: &a http\ngateway: *a"},
		"long number":         {annotation: "port: " + repeat("1", 250_000)},
		"tag prefix":          {annotation: "%TAG ! " + repeat("x", 100_000) + "\n---\nroutes: [" + many(1900, "!a b") + "]"},
		"fields":              {config: "{" + many(6000, `"`+long+`@": 1`) + "}"},
		"fields within":       {annotation: "{" + many(990, `pathPref@: 1`) + "}"},
		"bad hosts":           {config: `{"hosts": [` + many(300_000, `"_"`) + "]}"},
		"bad hosts within":    {config: `{"hosts": [` + many(1000, `"`+long+`@_"`) + "]}"},
		"routes":              {config: `{"hosts": ["a.test"], "routes": [` + many(1000, `"`+long+`@"`) + "]}"},
		"minProxies":          {config: `{"hosts": ["a.test"], "minProxies": {` + many(990, `"`+long+`@": 1`) + "}}"},
		"plugins":             {plugins: many(100_000, `"p@": {}`) + ","},
		"plugin's routes":     {plugins: `"` + GatewayAPIPlugin + `": {"httpRoutes": [` + many(80_000, `{"name":"r@"}`) + "]},"},
		"managed routes":      {managed: many(20_000, `{"name":"r@"}`)},
		"unlisted routes":     {managed: many(100, `{"name":"`+long+`@"}`), steps: many(100, setHeader("@"+long, ""))},
		"unlisted within":     {managed: many(1000, `{"name":"`+long+`@"}`), steps: many(1000, setHeader("@"+long, ""))},
		"steps":               {steps: many(500_000, "{}"), step: 400_000},
		"steps within":        {steps: many(1000, setHeader("h", strings.Replace(exactMatch, "@", repeat("v", 1400), 1))), step: 999},
		"matches":             {steps: setMirror(many(500_000, "{}"))},
		"bad matches within":  {steps: setHeader("h", many(1000, `{"headerName": "`+repeat(" ", 1400)+`"}`))},
		"regex programs":      {steps: setHeader("h", many(64, regexMatch("@"+repeat("[a-z]{1000}", 16))))},
		"regex text":          {steps: many(5, setHeader("h", many(64, regexMatch("@"+repeat("a?", 2040)))))},
		"regex case folding":  {steps: setHeader("h", many(64, regexMatch("(?i)@"+repeat(`\w`, 2040))))},
		"regex small folding": {steps: many(1000, setHeader("h", regexMatch("(?i)@"+repeat(`[\0-\377]`, 10))))},
		"regex Unicode":       {steps: setHeader("h", regexMatch("(?i)"+repeat(`[B-\x{1e942}]`, 300)))},
		"regex paths":         {steps: setMirror(many(64, `{"path": {"regex": "@`+repeat("[a]$", 1000)+`"}}`))},
		"arms":                {arms: many(10_000, `{"weight": 1, "podTemplateHash": "h@"}`)},
		"experiments":         {steps: `{"experiment": {"templates": [` + many(50_000, `{"name":"t@","specRef":"a"}`) + "]}}"},
		"labels":              {labels: many(100_000, `"l@": ""`) + ","},
		"ports":               {containers: `{"ports": [` + many(60_000, `{"containerPort":1}`) + "]}"},
		"selector":            {status: `"selector": "` + many(150_000, "l@=a") + `",`},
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
				if _, err := Decode(KindRollout, data); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(name+"/arrive", func(b *testing.B) {
			r := a.object(b)
			for b.Loop() {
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
