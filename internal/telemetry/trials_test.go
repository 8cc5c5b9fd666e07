package telemetry

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// startTrial guards the Rollout, with h2 as its canary.
func (r *replica) startTrial(id string) {
	g := config.DefaultGuard()
	g.Trial = &traffic.Trial{ID: id, Canary: "h2", Stable: "h1", Kind: traffic.SideBySide, Steps: 1, Routes: 1}
	r.states[0].Guard = &g
	r.states[0].Aborted = false
}

// failCanary reports n slices of a trial, in each of which the canary fails one request of five.
func (r *replica) failCanary(trial string, n int) {
	mark := guard.Mark{Trials: []string{trial}, Route: guard.Route{Match: "/"}}.Encode(1)
	for range n {
		for i, hash := range []string{"h2", "h1", "h1", "h1", "h2+arm"} {
			r.requests++
			try := xds.Try{
				Cluster: "rollout/shop/cart/" + hash + "/http/h1", Mark: mark, RequestID: strconv.Itoa(r.requests),
				Status: 200, Duration: 5 * time.Millisecond,
			}
			if i == 0 {
				try.Status = 500
			}
			r.trials.Record([]xds.Try{try})
		}
		r.trials.closeSlices(time.Now())
	}
}

func (r *replica) expectVerdict(result guard.Result, evidence string) Analysis {
	r.t.Helper()
	got := decode[Analysis](r, "/v1/rollouts/shop/cart/analysis")
	if got.Verdict != result || !strings.HasPrefix(got.Evidence, evidence) {
		r.t.Errorf("got %+v, want %s: %s", got, result, evidence)
	}
	return got
}

func TestEvidenceLastsAsLongAsItsTrial(t *testing.T) {
	const (
		failed  = "canary failed 20 of 20 requests on /, stable 0 of 60"
		waiting = "waiting for traffic"
	)
	r := newReplica(t, admin.Options{})
	r.failCanary("a", 20)
	r.expectVerdict(guard.Undecided, "the Rollout has no guard")

	r.startTrial("a")
	r.failCanary("a", 20)
	if got := r.expectVerdict(guard.Fail, failed); got.Stable.Latency.P50 != 5.38 || got.Canary.Latency != nil {
		t.Errorf("got the latencies %v and %v", got.Stable.Latency, got.Canary.Latency)
	}
	r.expectSeries("guard_verdict",
		`{hash="h2",verdict="fail"} 1`, `{hash="h2",verdict="pass"} 0`, `{hash="h2",verdict="undecided"} 0`)

	// Tries that began before the step count for nothing.
	r.startTrial("b")
	r.failCanary("a", 20)
	r.expectVerdict(guard.Undecided, waiting)

	r.failCanary("b", 20)
	r.states[0].Aborted = true
	r.states[0].Guard = new(config.DefaultGuard())
	r.failCanary("b", 20)
	r.expectVerdict(guard.Fail, failed)
	r.startTrial("b")
	r.expectVerdict(guard.Undecided, waiting)

	r.failCanary("b", 20)
	r.cutOff = true
	r.trials.closeSlices(time.Now())
	r.cutOff = false
	r.expectVerdict(guard.Undecided, waiting)

	r.failCanary("b", 20)
	r.states[0].Guard = new(config.DefaultGuard())
	r.trials.closeSlices(time.Now())
	if len(r.trials.recorders) > 0 {
		t.Error("a Recorder outlives its update")
	}
	r.expectVerdict(guard.Undecided, "no update is under way")
}
