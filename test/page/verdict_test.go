//go:build system

package page

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// intercept stands in front of a replica, and answers one path itself. It returns its URL.
func intercept(t *testing.T, replica *lab.Replica, path string, answer http.HandlerFunc) string {
	t.Helper()
	target, err := url.Parse(replica.URL)
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(target))
	mux.Handle(path, answer)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// The verdicts are made up: a real guard would be slow to reach one with every part.
func TestPageShowsEachPartOfAVerdict(t *testing.T) {
	const markup = "/<b>cart</b>"
	f := lab.StartFiles(t, lab.FilesOptions{})
	f.Write("cart.yaml", lab.Rollout{Name: "cart", Steps: weightSteps, Status: atWeight(33)}.YAML(),
		lab.StartBackend(t, "v1").Pod("default", "cart", "a"), lab.StartBackend(t, "v2").Pod("default", "cart", "b"))
	f.Client("cart.default.test").Await(lab.Split{"v1": 67, "v2": 33})
	var report admin.Report
	f.Replica.JSON(t, "/v1/rollouts", &report)

	var served atomic.Pointer[admin.Report]
	judge := func(v guard.Verdict) {
		judged := report
		judged.Rollouts = []admin.Rollout{{State: report.Rollouts[0].State, Verdict: &v}}
		served.Store(&judged)
	}
	judge(guard.Verdict{Result: guard.Undecided, Evidence: "no requests yet"})
	b := open(t, intercept(t, f.Replica, "/v1/rollouts", func(w http.ResponseWriter, _ *http.Request) {
		admin.WriteJSON(w, served.Load())
	}))
	b.show("cart")
	b.awaitText("#guard", "undecided", "o requests yet")
	b.awaitAttention("cart", false)

	canary := guard.Counts{Tries: 4000, Errors: 20, Hangs: 3, ClientErrors: 7}
	stable := guard.Counts{Tries: 12000}
	compared := guard.Compared{Canary: guard.Sample{Tries: 4000, Bad: 23}, Stable: guard.Sample{Tries: 12000}}
	route := guard.Route{Name: "httproute/default/" + strings.Repeat("long", 40), Match: markup}
	judge(guard.Verdict{
		Result: guard.Fail, Evidence: "canary failed on " + markup, ReportsOnly: "the plugin is not named",
		Signals: []guard.SignalVerdict{{Name: "clientErrors", ToFail: 0.996, ToPass: 0.25, Compared: compared}},
		Canary:  guard.Side{Hash: "b", Counts: canary, Copies: guard.Counts{Tries: 50, Errors: 40}},
		Stable:  guard.Side{Hash: "a", Counts: stable, Latency: &guard.Latency{P50: 0.4321, P95: 120.4, P99: 2500}},
		Rescued: 18,
		Routes:  []guard.RouteCounts{{Route: route, Canary: canary, Stable: stable}},
		Pods:    append([]guard.PodCounts{{Pod: "cart-b-1", Canary: true, Counts: canary}}, make([]guard.PodCounts, 10)...),
	})
	b.awaitAttention("cart", true)
	b.awaitText(row("cart"), "guard: fail", "reports only", "18 rescued", markup)
	b.awaitText("#guard", "failed on "+markup, "Reports only: the plugin is not named")
	b.awaitText("#impact", "5 failed requests were not rescued", "rescued 18", "40 of 50 mirror copies failed")
	b.awaitText("#signals", "Client errors", "23 of 4,000", "99%", "25%")
	b.awaitText("#latency [data-role=stable]", "v1", "0.432 ms", "120 ms", "2.5 s")
	b.awaitText("#by-route", markup, "23 of 4,000", "3 hung", "4xx: 7", "0 of 12,000")
	b.awaitText("#by-pod", "cart-b-1 canary", "23 of 4,000", "and 3 more")
	for _, width := range []int64{360, 800, 1280} {
		b.do(chromedp.EmulateViewport(width, 800))
		b.awaitInView()
	}
}
