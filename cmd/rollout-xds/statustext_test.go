package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

func statusText(report admin.Report) string {
	var b strings.Builder
	statusPrinter{out: &b}.report(report)
	return b.String()
}

func TestStatusExplainsAHeldStep(t *testing.T) {
	problem := input.Problem{Code: "Sample", Severity: input.Error, Cause: "bad \x1b[2J\ntext"}
	slow := xds.ProxyState{ID: "b", Gateway: "edge", Connected: true, Behind: 1, Pending: []string{"table 80/shop.test"}}
	state := traffic.State{
		ID: input.ID{
			Namespace: "web",
			Name:      "shop",
		},
		Strategy: "canary",
		Phase:    "Progressing",
		Message:  "more replicas need to be updated",
		Steps:    []string{"setWeight 20", "pause"},
		Served:   []traffic.Placement{{Gateway: "edge", Hosts: []string{"shop.test"}}},
		Asked:    []traffic.Share{{Group: "v2", Weight: 20}, {Group: "v1", Weight: 80}},
		Split:    []traffic.Share{{Group: "v1", Weight: 100}},
		Revisions: []traffic.Revision{
			{Group: "v1", Role: traffic.Stable, Version: "1.0", Pods: 2, Ready: 2}, {Group: "v2", Role: traffic.Canary, Pods: 1},
		},
		Managed: []traffic.ManagedRoute{{Name: "beta", Kind: traffic.HeaderRoute, Matches: []traffic.Match{
			{Headers: []traffic.Condition{{Name: "x-beta", Text: traffic.Text{Op: traffic.Exact, Value: "yes"}}}},
		}}},
		Problems: []input.Problem{problem},
		Notes:    []string{"a note"},
	}
	streams := []xds.ProxyState{slow}
	verdict := gate.Judge(
		gate.Facts{
			Replicas: []gate.Replica{{Rollout: &state, Streams: gate.Streams(streams)}},
			Fleet:    gate.NewFleet(streams),
			NoCanary: true,
		},
	)
	report := admin.Report{
		Replicas: []admin.Replica{{Ready: true}, {Address: "10.0.0.2:18080", Error: "no answer in time"}},
		Rollouts: []admin.Rollout{
			{State: state, Hold: &admin.Hold{What: "Step 0/2 of revision v2", Reasons: verdict.Reasons}},
		},
		Problems: []input.Problem{problem},
		Proxies:  []xds.ProxyState{slow, {ID: "c", Gateway: "egde", Connected: true, Unserved: "no such gateway"}},
	}
	const want = `web/shop  Progressing, step 0/2: setWeight 20
  Argo     more replicas need to be updated
  Hosts    shop.test on gateway edge
  Split      100%  stable     v1  2/2 pods ready  version 1.0  (80% asked for)
               0%  canary     v2  0/1 pods ready  (20% asked for)
  Route    beta: x-beta exact "yes": to the canary, once it has a ready pod
  Note     a note
  Problem  error Sample: bad \x1b[2J\ntext
  Waiting  Step 0/2 of revision v2
  Held     error Sample: bad \x1b[2J\ntext; mend it; no time limit
  Held     no acknowledgement from proxy b; look at the proxy's CPU and network, or delete its pod; no time limit while it is connected

Proxies: 0 of 2 up to date
  b (gateway edge) is behind by 1: table 80/shop.test
  c (gateway egde) gets no config: no such gateway
Replica 10.0.0.2:18080 did not answer, so its proxies are not listed: no answer in time
`
	if diff := cmp.Diff(want, statusText(report)); diff != "" {
		t.Error(diff)
	}
	if err := statusExit(report); !errors.Is(err, errProblems) {
		t.Errorf("an error Problem ends in %v", err)
	}
}

func TestStatusSaysAllUpToDateOnlyWhenItIsSo(t *testing.T) {
	good := xds.ProxyState{ID: "a", Connected: true}
	rejecting := xds.ProxyState{
		ID:        "b",
		Connected: true,
		Rejected:  []xds.Rejection{{Resource: "listener 80", Reason: "address in use"}},
	}
	for want, report := range map[string]admin.Report{
		"1, all up to date":                    {Proxies: []xds.ProxyState{good}},
		"none connected":                       {},
		"rejected listener 80: address in use": {Proxies: []xds.ProxyState{good, rejecting}},
		"has lost its connection":              {Proxies: []xds.ProxyState{good, {ID: "b"}}},
		"is not in sync":                       {Proxies: []xds.ProxyState{good}, Replicas: []admin.Replica{{}}},
	} {
		if got := statusText(
			report,
		); !strings.Contains(got, want) ||
			strings.Contains(got, "all up") != strings.Contains(want, "all up") {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func TestManyHostsFitOnALine(t *testing.T) {
	if got := hostsText(strings.Fields("a b c d e f g h i j")); got != "a, b, c, d, e, f, g, h and 2 more" {
		t.Errorf("got %q", got)
	}
}

func TestStatusClaimsNothingForRequestsOfARolloutThatGetsOnlyConnections(t *testing.T) {
	for host, want := range map[string]bool{"shop.test": true, "tls://db.test:443": false} {
		state := traffic.State{
			Served:  []traffic.Placement{{Gateway: "edge", Hosts: []string{"tcp://*:5432", host}}},
			Managed: []traffic.ManagedRoute{{Name: "beta", Kind: traffic.HeaderRoute}},
			Guard:   &traffic.Guard{},
			Rescue:  &traffic.Rescue{},
		}
		text := statusText(admin.Report{Rollouts: []admin.Rollout{{State: state}}})
		for _, label := range []string{"Route", "Guard", "Rescue"} {
			if strings.Contains(text, label) != want {
				t.Errorf("with %s, want a line for %s: %t, got:\n%s", host, label, want, text)
			}
		}
	}
}
