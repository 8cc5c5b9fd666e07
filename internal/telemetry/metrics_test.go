package telemetry

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

func TestCountsKeepTheRoleTheyWereReportedUnder(t *testing.T) {
	r := newReplica(t, admin.Options{})
	r.report("h1", 80, 0)
	r.report("h2", 18, 2)
	r.reportHangs("h2", 3)
	r.serve(revision(1, ""), revision(2, traffic.Stable))
	r.report("h2", 5, 0)
	r.report("h2", 5, 0)
	r.expectSeries("requests_total",
		`{hash="h1",result="error",revision="1",role="",version="v1"} 0`,
		`{hash="h1",result="error",revision="1",role="stable",version="v1"} 0`,
		`{hash="h1",result="success",revision="1",role="",version="v1"} 0`,
		`{hash="h1",result="success",revision="1",role="stable",version="v1"} 80`,
		`{hash="h2",result="error",revision="2",role="canary",version="v2"} 2`,
		`{hash="h2",result="error",revision="2",role="stable",version="v2"} 0`,
		`{hash="h2",result="success",revision="2",role="canary",version="v2"} 18`,
		`{hash="h2",result="success",revision="2",role="stable",version="v2"} 10`)
	r.expectSeries("hangs_total",
		`{hash="h1",revision="1",role="",version="v1"} 0`,
		`{hash="h1",revision="1",role="stable",version="v1"} 0`,
		`{hash="h2",revision="2",role="canary",version="v2"} 3`,
		`{hash="h2",revision="2",role="stable",version="v2"} 0`)

	// A role that returns carries on from its old count, and a revision that goes takes its series along.
	r.serve(revision(1, traffic.Stable))
	r.report("h1", 1, 0)
	r.expectSeries("requests_total",
		`{hash="h1",result="error",revision="1",role="stable",version="v1"} 0`,
		`{hash="h1",result="success",revision="1",role="stable",version="v1"} 81`)

	r.states[0].UID = "made again"
	r.expectSeries("requests_total",
		`{hash="h1",result="error",revision="1",role="stable",version="v1"} 0`,
		`{hash="h1",result="success",revision="1",role="stable",version="v1"} 0`)
}

func TestMemoryIsBoundedWithoutScrapes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, admin.Options{})
		for n := 2; n < 200; n++ {
			stable := revision(1, traffic.Stable)
			stable.Number = fmt.Sprint(1000 + n) // as after each rollback
			r.serve(stable, revision(n, traffic.Canary))
			r.report("h1", 1, 0)
			r.report(fmt.Sprint("h", n), 1, 0)
			r.report("unknown", 1, 0)
			r.Load([]xds.Load{{Cluster: "service/shop/cart/h1/http/h1", Success: 1}, {Cluster: "other", Success: 1}})
			time.Sleep(time.Minute)
		}
		if totals := r.tallies[revisionID{cart, "first", "h1"}].totals; len(r.tallies) != 2 || len(totals) != 11 {
			t.Errorf(
				"%d revisions are kept, want 2; and %d label sets of the stable one, want the 11 of the last 10 minutes",
				len(r.tallies),
				len(totals),
			)
		}
	})
}

// busy has something to say in every metric.
func busy(t *testing.T) *replica {
	r := newReplica(t, admin.Options{})
	arm := revision(2, traffic.Experiment)
	arm.Group, arm.Version = "h2+a", "\"\n\xff"
	state := r.serve(revision(1, traffic.Stable), revision(2, traffic.Canary), arm)
	state.Asked = []traffic.Share{{Group: "h2", Weight: 250}, {Group: "h1", Weight: 750}}
	state.Split = []traffic.Share{{Group: "h1", Weight: 1000}}
	state.Served = []traffic.Placement{{Gateway: "empty"}, {Gateway: "edge"}}
	r.proxies = []xds.ProxyState{
		{Gateway: "edge", Connected: true, CertificateExpiry: time.Unix(300, 0)},
		{Gateway: "edge", Connected: true, Behind: 2, CertificateExpiry: time.Unix(200, 0)},
		{Gateway: "edge", Connected: true, Behind: 1, Rejected: []xds.Rejection{{}}},
		{Gateway: "edge", Behind: 1, CertificateExpiry: time.Unix(100, 0)},
	}
	r.CertificateExpiry = func() time.Time { return time.Unix(400, 0) }
	problem := input.Problem{Code: "Bad", Severity: input.Error, Object: input.Ref{Kind: input.KindRollout, ID: cart}}
	r.problems = []input.Problem{problem, problem, {Code: "Odd", Severity: input.Warning}}
	r.Settled(3 * time.Millisecond)
	return r
}

func TestGauges(t *testing.T) {
	r := busy(t)
	const odd = `version="\"\n` + "\uFFFD" + `"`
	r.expectSeries("revision_info",
		`{hash="h1",image_tag="v1",revision="1",role="stable",version="v1"} 1`,
		`{hash="h2",image_tag="v2",revision="2",role="canary",version="v2"} 1`,
		`{hash="h2+a",image_tag="v2",revision="2",role="experiment",`+odd+`} 1`)
	r.expectSeries("split_ratio",
		`{hash="h1",revision="1",role="stable",version="v1"} 1`,
		`{hash="h2",revision="2",role="canary",version="v2"} 0`,
		`{hash="h2+a",revision="2",role="experiment",`+odd+`} 0`)
	r.expectSeries("split_asked_ratio",
		`{hash="h1",revision="1",role="stable",version="v1"} 0.75`,
		`{hash="h2",revision="2",role="canary",version="v2"} 0.25`,
		`{hash="h2+a",revision="2",role="experiment",`+odd+`} 0`)
	r.expectSeries("proxies_",
		`behind{gateway="edge"} 2`, `behind{gateway="empty"} 0`,
		`connected{gateway="edge"} 3`, `connected{gateway="empty"} 0`,
		`rejecting{gateway="edge"} 1`, `rejecting{gateway="empty"} 0`)
	r.expectSeries("problems",
		`{code="Bad",kind="Rollout",name="cart",severity="error"} 2`,
		`{code="Odd",kind="",name="",namespace="",severity="warning"} 1`)
	r.expectSeries("event_to_ack_seconds_sum", " 0.003")
	r.expectSeries("certificate_expiry_timestamp_seconds", " 400")
	r.expectSeries("proxy_certificate_expiry_timestamp_seconds", `{gateway="edge"} 200`)
	r.expectSeries("ready", " 1")
	r.cutOff = true
	r.expectSeries("ready", " 0")
}

var update = flag.Bool("update", false, "rewrite the list in docs/metrics.md")

func TestManualListsTheMetrics(t *testing.T) {
	const path, marker = "../../docs/metrics.md", "<!-- generated: go test ./internal/telemetry -run Manual -update -->\n"
	r, registry := busy(t), prometheus.NewRegistry()
	r.startTrial("a")
	r.failCanary("a", 1)
	registry.MustRegister(r.settled, collector{Meter: r.Meter}, verdictCollector{r.server})
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	table := "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
	for _, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		table += fmt.Sprintf(
			"| `%s` | %s | %s | %s |\n",
			family.GetName(),
			strings.ToLower(family.GetType().String()),
			strings.Join(labels, ", "),
			family.GetHelp(),
		)
	}
	manual, err := os.ReadFile(path)
	before, rest, found := strings.Cut(string(manual), marker)
	if !found {
		t.Fatalf("%s has no line %s: %v", path, marker, err)
	}
	listed, after, _ := strings.Cut(rest, "\n\n")
	if *update {
		if err := os.WriteFile(path, []byte(before+marker+table+"\n"+after), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if listed+"\n" != table {
		t.Errorf("%s is out of date; run this test with -update to get:\n%s", path, table)
	}
}
