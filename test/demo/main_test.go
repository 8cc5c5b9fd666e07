package main

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestDemoPrintsWhatEachStepDoes(t *testing.T) {
	var out strings.Builder
	d := start(t, &out)
	d.walk()
	t.Log(out.String())

	yellow := regexp.MustCompile(`yellow (\d+)`)
	for _, want := range []struct {
		step string
		// These are the shares that yellow answers, and the share that it is sent a copy of.
		plain, testers, copied float64
	}{
		{"before the update", 0, 0, 0},
		{"1 setHeaderRoute", 0, 1, 0},
		{"2 setMirrorRoute 50%", 0, 1, 0.5},
		{"4 setMirrorRoute off", 0, 1, 0},
		{"5 setWeight 25", 0.25, 1, 0},
		{"8 setWeight 75", 0.75, 1, 0},
		{"promoted", 1, 1, 0},
	} {
		line := regexp.MustCompile(`(?m)^` + want.step + `  .*`).FindString(out.String())
		cells := regexp.MustCompile(` {2,}`).Split(line, -1)
		if len(cells) != 5 || cells[4] != "0" {
			t.Fatalf("%s: got the row %q", want.step, cells)
		}
		for cell, share := range map[int]float64{1: want.plain, 2: want.testers, 3: want.copied} {
			if m := yellow.FindStringSubmatch(cells[cell]); m != nil {
				cells[cell] = m[1]
			}
			if n, _ := strconv.Atoi(cells[cell]); !lab.Plausible(n, requests, share) {
				t.Errorf("column %d of %q should be a share of %g", cell, line, share)
			}
		}
	}

	out.Reset()
	d.releaseBroken()
	t.Log(out.String())
	expectRescuedAndStopped(t, d, out.String())

	d.keep()
	d.client.Await(lab.Split{"yellow": 75, "purple": 25})
}

func expectRescuedAndStopped(t *testing.T, d *demo, out string) {
	t.Helper()
	number := func(pattern string) int {
		t.Helper()
		m := regexp.MustCompile(pattern).FindStringSubmatch(out)
		if m == nil {
			t.Fatalf("the output lacks %s", pattern)
		}
		n, _ := strconv.Atoi(m[1])
		return n
	}
	reached := len(d.pods[broken].Received())
	evidence := number(`fail: canary failed (\d+) of \d+ requests on /, stable 0 of \d+\n`)
	rescued := number(`Rescued by stable +(\d+) `)
	if min(evidence, rescued) == 0 || max(evidence, rescued) > reached {
		t.Errorf("%d requests reached the broken pod; the evidence has %d, and %d were rescued", reached, evidence, rescued)
	}
	if number(`Failed for clients +(\d+)\n`) != 0 || number(`Requests sent +(\d+)\n`) <= reached {
		t.Error("the demo does not end with its zero")
	}
	// The rescue would hide a canary that still got requests.
	d.client.Expect(lab.All("yellow"))
	if more := len(d.pods[broken].Received()) - reached; more > 0 {
		t.Errorf("%d requests reached the broken pod after the abort", more)
	}
}
