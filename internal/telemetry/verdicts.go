package telemetry

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

var (
	guardVerdict = describe("guard_verdict",
		"1 for the guard's verdict on the canary: pass, fail or undecided. After an abort, it is the last.",
		"namespace", "rollout", "hash", "verdict")
	guardEvidence = describe("guard_evidence_ratio",
		"How far a signal's evidence has come towards a fail or a pass, from 0 to 1.",
		"namespace", "rollout", "hash", "signal", "towards")
	guardTries = describe("guard_tries",
		"First tries since the split changed, copies included, by result: success, error, client_error or hang.",
		"namespace", "rollout", "hash", "role", "result")
	guardLatency = describe("guard_latency_seconds",
		"Percentiles 50, 95 and 99 of the time to answer, since the split changed.",
		"namespace", "rollout", "hash", "role", "percentile")
	guardRescued = describe("guard_rescued_requests",
		"Requests that the canary failed and stable answered, since the split changed.",
		"namespace", "rollout", "hash")
)

// verdictCollector gives the verdicts of all replicas' evidence, so each replica has the same series.
// It asks the peers only while a guarded Rollout is in an update, or aborted.
type verdictCollector struct{ server *admin.Server }

// Describe sends nothing, as the series vary.
func (verdictCollector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c verdictCollector) Collect(ch chan<- prometheus.Metric) {
	out := scrape(ch)
	for _, judged := range c.server.Verdicts(context.Background(), input.ID{}) {
		canary := func(more ...string) []string {
			return append([]string{judged.Namespace, judged.Name, judged.Canary.Hash}, more...)
		}
		for _, result := range []guard.Result{guard.Pass, guard.Fail, guard.Undecided} {
			out.gauge(guardVerdict, oneIf(judged.Result == result), canary(string(result))...)
		}
		for _, signal := range judged.Signals {
			out.gauge(guardEvidence, signal.ToFail, canary(signal.Name, string(guard.Fail))...)
			out.gauge(guardEvidence, signal.ToPass, canary(signal.Name, string(guard.Pass))...)
		}
		out.gauge(guardRescued, float64(judged.Rescued), canary()...)
		out.side(judged, traffic.Canary, judged.Canary)
		out.side(judged, traffic.Stable, judged.Stable)
	}
}

func (s scrape) side(judged admin.Judged, role traffic.Role, side guard.Side) {
	values := func(last string) []string {
		return []string{judged.Namespace, judged.Name, side.Hash, string(role), last}
	}
	all := side.WithCopies()
	s.gauge(guardTries, float64(all.Tries-all.Errors-all.ClientErrors-all.Hangs), values("success")...)
	s.gauge(guardTries, float64(all.Errors), values("error")...)
	s.gauge(guardTries, float64(all.ClientErrors), values("client_error")...)
	s.gauge(guardTries, float64(all.Hangs), values("hang")...)
	if l := side.Latency; l != nil {
		s.gauge(guardLatency, l.P50/1000, values("50")...)
		s.gauge(guardLatency, l.P95/1000, values("95")...)
		s.gauge(guardLatency, l.P99/1000, values("99")...)
	}
}

// verdictOn starts to judge a Rollout, so that a silent peer is waited for only once. The result may be nil.
func (a api) verdictOn(ctx context.Context, state *traffic.State) <-chan *guard.Verdict {
	result := make(chan *guard.Verdict, 1)
	if state.Guard == nil {
		close(result)
		return result
	}
	go func() {
		defer close(result)
		if judged := a.server.Verdicts(ctx, state.ID); len(judged) > 0 {
			result <- judged[0].Verdict
		}
	}()
	return result
}

// addVerdict says undecided where there is no verdict, so that an analysis waits and shows why.
func (a *Analysis) addVerdict(state *traffic.State, verdict *guard.Verdict) {
	a.Verdict = guard.Undecided
	switch {
	case state.Guard == nil:
		a.Evidence = "the Rollout has no guard; add guard: {} to its config"
	case verdict == nil:
		a.Evidence = "no update is under way"
	default:
		a.Verdict = verdict.Result
		a.Evidence = verdict.Evidence
		a.Canary.Latency = latencyOf(a.Canary.Hash, verdict)
		a.Stable.Latency = latencyOf(a.Stable.Hash, verdict)
	}
}

// latencyOf goes by the hash: after blue-green's switch, the guard's canary is the active revision.
func latencyOf(hash string, verdict *guard.Verdict) *guard.Latency {
	sides := []guard.Side{verdict.Canary, verdict.Stable}
	if i := slices.IndexFunc(sides, func(side guard.Side) bool { return side.Hash == hash }); i >= 0 {
		return sides[i].Latency
	}
	return nil
}
