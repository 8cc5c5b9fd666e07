package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestMain(m *testing.M) {
	playRole()
	os.Exit(m.Run())
}

// Each case must run and report. Nothing here depends on how fast it is.
func TestEveryCaseRunsAtATinySize(t *testing.T) {
	t.Parallel()
	tiny := size{3, 3}
	r := run(t, options{
		Cases:    slices.DeleteFunc(slices.Clone(allCases), func(name string) bool { return name == "broken" }),
		Sizes:    []size{tiny},
		Size:     tiny,
		Hosts:    []int{2, 3},
		Routed:   []int{10, 11},
		Hostile:  2,
		Samples:  1,
		Protocol: "delta",
		Duration: time.Millisecond,
		Soak:     time.Second,
		Pods:     3,
		Rate:     50,
	})
	var table strings.Builder
	folder := t.TempDir()
	if err := r.write(&table, folder); err != nil {
		t.Fatal(err)
	}
	t.Log(&table)

	var saved report
	data, _ := os.ReadFile(filepath.Join(folder, "results.json"))
	if err := json.Unmarshal(data, &saved); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"start", "step", "reconnect", "restart", "growth", "bytes", "storm", "stalled", "envoy", "load", "pods", "soak",
		"request", "edits", "abort", "first", "noise", "shapes", "hostile", "hostile to Envoy", "flood", "flood memory", "guard"} {
		if !slices.ContainsFunc(saved.Rows, func(r row) bool { return r.Case == name }) {
			t.Errorf("no row for %s", name)
		}
	}
	// These are counts, the same on any machine.
	for _, name := range []string{"listeners, clusters and routes sent after a restart", "sent to a proxy for a step", "resources sent for a pod",
		"sent to proxies for writes that change no route", "peak memory with", "peak memory of a restart with",
		"entries that Envoy sends for a Rollout that is unguarded", "entries that Envoy sends for a Rollout that is guarded"} {
		if i := slices.IndexFunc(
			saved.Targets,
			func(t target) bool { return strings.HasPrefix(t.Name, name) },
		); i < 0 ||
			!saved.Targets[i].Met {
			t.Errorf("the target for %s is missing or missed", name)
		}
	}
	if chart, _ := os.ReadFile(filepath.Join(folder, "step.svg")); !strings.Contains(string(chart), "baseline") {
		t.Errorf("the chart has no baseline: %.200s", chart)
	}
}

// The template waits for 30 s, so this case runs beside the others.
func TestTheBrokenCaseCountsWhatClientsSee(t *testing.T) {
	t.Parallel()
	b := &bench{options: options{Samples: 1}, report: &report{}, t: t, began: time.Now()}
	b.brokenCase()
	failed := func(r row) float64 { return r.Figures[len(r.Figures)-1].Value }
	if len(b.Rows) != 2 || failed(b.Rows[0]) != 0 || failed(b.Rows[1]) == 0 {
		t.Errorf("want failed requests only with the template, got %+v", b.Rows)
	}
}

func TestAServerThatPassesTheCapOrDiesMissesItsTargets(t *testing.T) {
	for want, run := range map[string]func(*lab.Process) *watchdog{
		"over the cap": func(p *lab.Process) *watchdog { return startWatchdog(p, 0) },
		"died": func(p *lab.Process) *watchdog {
			p.Kill()
			return startWatchdog(p, memoryCap)
		},
	} {
		self, err := os.Executable()
		check(t, err)
		// A fleet with no orders stays up, and holds some MiB.
		p := lab.StartProcess(
			t,
			lab.Command{
				Name: "fleet",
				Path: self,
				Env:  []string{roleVariable + `={"Fleet": {"Control": "` + lab.IP(t) + `:28001"}}`},
			},
		)
		dog := run(p)
		p.Wait()
		var r report
		r.atMostIf(dog.end(nil), "a figure", 1, 2, "x")
		if got := r.Targets[0]; got.Met || !strings.Contains(got.Name, want) {
			t.Errorf("%s: got %+v", want, got)
		}
	}
}

func TestSizesAreChecked(t *testing.T) {
	if got, err := parseSize("1000x100"); err != nil || got != (size{1000, 100}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"", "10", "0x5", "5x-1", "10x10x10"} {
		if _, err := parseSize(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
