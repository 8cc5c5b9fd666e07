package config

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

type safeguards struct {
	Timeout time.Duration
	Guard   *traffic.Guard
	Rescue  *traffic.Rescue
}

// readSafeguards also gives the Problems, one on a line.
func readSafeguards(annotation, plugin string) (safeguards, string) {
	var routing input.TrafficRouting
	if plugin != "" {
		routing.Plugins = map[string]json.RawMessage{input.PluginName: json.RawMessage(plugin)}
	}
	var problems report.List
	c := Read(&annotation, routing, &problems)
	var lines []string
	for _, p := range problems.Problems {
		field := strings.TrimPrefix(p.Field, annotationField+".")
		lines = append(lines, fmt.Sprintf("%s %s: %s; %s", p.Severity, field, p.Cause, p.Fix))
	}
	return safeguards{c.Timeout, c.Guard, c.Rescue}, strings.Join(lines, "\n")
}

func guardWith(change func(*traffic.Guard)) safeguards {
	g := DefaultGuard()
	change(&g)
	return safeguards{Guard: &g}
}

func rescueOf(after time.Duration, methods ...string) safeguards {
	return safeguards{Rescue: &traffic.Rescue{Methods: methods, After: after}}
}

var (
	plainGuard  = guardWith(func(*traffic.Guard) {})
	plainRescue = rescueOf(0, "GET", "HEAD", "OPTIONS")
)

func TestGoodSafeguards(t *testing.T) {
	for text, want := range map[string]safeguards{
		"{}":                            {},
		"{guard: false, rescue: false}": {},
		"timeout: 0":                    {},
		"timeout: 1ms":                  {Timeout: time.Millisecond},
		"timeout: 1m30s":                {Timeout: 90 * time.Second},
		"timeout: 24h":                  {Timeout: 24 * time.Hour},

		"guard: {}":                  plainGuard,
		"guard: true":                plainGuard,
		"guard: {sample: null}":      plainGuard,
		"guard: {reportOnly: true}":  guardWith(func(g *traffic.Guard) { g.ReportOnly = true }),
		"guard: {warmup: 0}":         guardWith(func(g *traffic.Guard) { g.Warmup = 0 }),
		"guard: {sample: 0.25}":      guardWith(func(g *traffic.Guard) { g.Sample = 0.25 }),
		"guard: {sample: 25%}":       guardWith(func(g *traffic.Guard) { g.Sample = 0.25 }),
		"guard: {sample: 0.01%}":     guardWith(func(g *traffic.Guard) { g.Sample = 0.0001 }),
		"guard: {maxErrors: 50%}":    guardWith(func(g *traffic.Guard) { g.MaxErrors = 0.5 }),
		"guard: {errors: {plus: 0}}": guardWith(func(g *traffic.Guard) { g.Errors.Plus = 0 }),
		"guard: {clientErrors: {ratio: 100, plus: 50%}}": guardWith(func(g *traffic.Guard) {
			g.ClientErrors = traffic.Margin{Ratio: 100, Plus: 0.5}
		}),
		"guard: {latency: {ratio: 1, plus: 250ms}}": guardWith(func(g *traffic.Guard) {
			g.Latency = traffic.Margin{Ratio: 1, Plus: 0.25}
		}),

		"rescue: {}":   plainRescue,
		"rescue: true": plainRescue,
		"rescue: {methods: [get, POST, GET], after: 2s}": rescueOf(2*time.Second, "GET", "POST"),
	} {
		got, problems := readSafeguards(text, "")
		if diff := cmp.Diff(want, got); diff != "" || problems != "" {
			t.Errorf("%s: %s (-want +got):\n%s", text, problems, diff)
		}
	}
}

func TestBadSafeguards(t *testing.T) {
	for _, c := range []struct {
		text string
		// want is what stays in effect, and problem is the start of the only Problem.
		want    safeguards
		problem string
	}{
		{"timeout: 30", safeguards{}, "error timeout: 30 is not a duration with a unit; write it as in timeout: 30s"},
		{"timeout: -1s", safeguards{}, `error timeout: "-1s" is not from 0s to 24h`},
		{"timeout: 25h", safeguards{}, `error timeout: "25h" is not from 0s to 24h`},
		{"timeout: 10us", safeguards{}, `error timeout: "10us" is under 1ms`},
		{"timeout: [1s]", safeguards{}, `error timeout: ["1s"] is not a duration`},

		{"guard:", safeguards{}, "warning guard: has no value, and so is off; write guard: {}"},
		{"guard: 1", safeguards{}, "error guard: "},
		{"guard: [a]", safeguards{}, "error guard: "},
		{"guardd: {}", plainGuard, `error guardd: there is no such field; did you mean "guard"`},
		{
			"guard: {threshold: 1}", plainGuard,
			"error guard.threshold: there is no such field; the fields are reportOnly",
		},
		{"guard: {reportOnly: 1}", plainGuard, "error guard.reportOnly: "},
		{
			"guard: {warmup: soon}", plainGuard,
			`error guard.warmup: "soon" is not a duration with a unit; write a value such`,
		},
		{"guard: {sample: 0}", plainGuard, "error guard.sample: 0 is under the least share, 0.01%"},
		{"guard: {sample: 10}", plainGuard, "error guard.sample: 10 is not a share from 0 to 1, or from 0% to 100%"},
		{"guard: {sample: NaN}", plainGuard, `error guard.sample: "NaN" is not a share`},
		{"guard: {maxErrors: 101%}", plainGuard, `error guard.maxErrors: "101%" is not a share`},
		{"guard: {maxErrors: 0}", plainGuard, "error guard.maxErrors: 0 is under the least share"},
		{"guard: {errors: 2}", plainGuard, "error guard.errors: "},
		{"guard: {errors: {ratio: 0.5}}", plainGuard, "error guard.errors.ratio: 0.5 is not from 1 to 100"},
		{"guard: {errors: {ratio: twice}}", plainGuard, "error guard.errors.ratio: "},
		{"guard: {clientErrors: {plus: -1%}}", plainGuard, `error guard.clientErrors.plus: "-1%" is not a share`},
		{"guard: {latency: {plus: 10}}", plainGuard, "error guard.latency.plus: 10 is not a duration with a unit"},
		{"guard: {latency: {p99: 1s}}", plainGuard, "error guard.latency.p99: there is no such field"},

		{"rescue:", safeguards{}, "warning rescue: has no value, and so is off"},
		{"rescue: GET", safeguards{}, "error rescue: "},
		{"rescue: {after: 2}", plainRescue, "error rescue.after: 2 is not a duration with a unit"},
		{"rescue: {method: [HEAD]}", rescueOf(0, "HEAD"), "error rescue.method: there is no such field; did you mean"},
		{"rescue: {methods: []}", safeguards{}, "error rescue.methods: names no method"},
		{"rescue: {methods: GET}", safeguards{}, "error rescue.methods: "},
		{"rescue: {methods: [GET, 1]}", safeguards{}, "error rescue.methods"},
		{"rescue: {methods: [CONNECT]}", safeguards{}, `error rescue.methods: "CONNECT" is none of GET, HEAD`},
		{`rescue: {methods: [".*"]}`, safeguards{}, `error rescue.methods: ".*" is none of`},
	} {
		got, problems := readSafeguards(c.text, "")
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.text, diff)
		}
		if !strings.HasPrefix(problems, c.problem) || strings.Contains(problems, "\n") {
			t.Errorf("%s: got %q, want %q", c.text, problems, c.problem)
		}
	}
}

func TestThePluginsSafeguardsReplaceTheAnnotations(t *testing.T) {
	got, problems := readSafeguards("{guard: {reportOnly: true}, rescue: {}}", `{"guard": {}, "rescue": false}`)
	if diff := cmp.Diff(plainGuard, got); diff != "" || problems != "" {
		t.Errorf("%s (-want +got):\n%s", problems, diff)
	}
}
