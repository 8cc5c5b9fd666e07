package guard

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestKnownValuesOfTheSequentialTest(t *testing.T) {
	b := boundaries{fail: traffic.Margin{Ratio: 1.5}, pass: traffic.Margin{Ratio: 2, Plus: 0.005}}
	worse := sumsOf(Compared{Sample{50, 3}, Sample{950, 2}}, b)
	better := sumsOf(Compared{Sample{50, 0}, Sample{950, 1}}, b)
	for _, c := range [][2]float64{
		{worse.Fail[3], 3.1666283897},
		{worse.toFail(), 3.3747461711},
		{better.Pass[2], 0.2568002798},
	} {
		if math.Abs(c[0]-c[1]) > 1e-9 {
			t.Errorf("got %.10f, want %.10f", c[0], c[1])
		}
	}
}

// rig is one replica's Recorder, and its clock.
type rig struct {
	*Recorder
	g        traffic.Guard
	now      time.Time
	requests int
}

func newRig(kind traffic.TrialKind) *rig {
	g := config.DefaultGuard()
	g.Warmup = 0
	g.Trial = &traffic.Trial{ID: "t", Canary: "new", Stable: "old", Kind: kind, Steps: 1, Routes: 1}
	return &rig{Recorder: NewRecorder(g, nil), g: g, now: time.Unix(1_800_000_000, 0)}
}

var (
	ok     = Try{Status: 200, Complete: true, Duration: 5 * time.Millisecond}
	failed = Try{Status: 500, Duration: time.Millisecond}
)

// send fills in what the try lacks, and returns it.
func (r *rig) send(canary bool, try Try) Try {
	r.requests++
	try.Canary = canary
	try.Trials = []string{"t"}
	if try.RequestID == "" {
		try.RequestID = strconv.Itoa(r.requests)
	}
	if try.Route.Match == "" {
		try.Route.Match = "/cart"
	}
	r.Record(try, r.now)
	return try
}

// slices sends, for each of n slices, one try to the canary and three to stable.
func (r *rig) slices(n int, canary, stable Try) {
	for range n {
		r.send(true, canary)
		for range 3 {
			r.send(false, stable)
		}
		r.tick()
	}
}

func (r *rig) tick() {
	r.now = r.now.Add(SliceEvery)
	r.CloseSlices(r.now)
}

func (r *rig) verdict() *Verdict { return Judge(&r.g, false, []Tally{r.Tally()}) }

func (r *rig) expect(t *testing.T, result Result, evidence string) {
	t.Helper()
	if v := r.verdict(); v.Result != result || !strings.HasPrefix(v.Evidence, evidence) {
		t.Errorf("got %s, %q; want %s, %q", v.Result, v.Evidence, result, evidence)
	}
}

func TestTheVerdictSaysWhy(t *testing.T) {
	notFound := Try{Status: 404, Complete: true}
	slow := Try{Status: 200, Complete: true, Duration: 300 * time.Millisecond}
	gaveUp := Try{Duration: time.Millisecond}
	for name, c := range map[string]struct {
		kind           traffic.TrialKind
		sticky         bool
		slices         int
		canary, stable Try
		result         Result
		evidence       string
	}{
		"errors":     {traffic.SideBySide, false, 25, failed, ok, Fail, "canary failed 25 of 25 requests on /cart, stable 0 of 75"},
		"4xx":        {traffic.SideBySide, false, 25, notFound, ok, Fail, "canary gave a 4xx to 25 of 25 requests on /cart"},
		"slow":       {traffic.SideBySide, false, 27, slow, ok, Fail, "canary was slow to answer 20 of 20 requests on /cart, stable 0 of 60; the median is 316 ms against 5.4 ms"},
		"given up":   {traffic.SideBySide, false, 27, gaveUp, ok, Fail, "canary was slow to answer 20 of 20 requests on /cart, stable 0 of 60; 27 hung"},
		"healthy":    {traffic.SideBySide, false, 600, ok, ok, Pass, "canary failed 0 of 600 requests, stable 0 of 1800; p95 is 5.4 ms"},
		"too few":    {traffic.SideBySide, false, 200, ok, ok, Undecided, "waiting for more requests, to judge errors, tail latency: canary failed 0 of 200"},
		"no traffic": {traffic.SideBySide, false, 0, ok, ok, Undecided, "waiting for traffic: the canary has had no request"},
		"no share":   {traffic.Idle, false, 0, ok, ok, Undecided, "no step gives the canary a share"},

		"as broken as stable":  {traffic.SideBySide, false, 600, failed, failed, Undecided, "too many errors to pass"},
		"a fix for stable":     {traffic.Apart, false, 20, ok, failed, Pass, "canary failed 0 of 20 requests, stable 60 of 60"},
		"sticky 4xx":           {traffic.SideBySide, true, 600, notFound, ok, Undecided, "waiting for more requests, to judge median"},
		"a slow preview":       {traffic.Apart, false, 600, slow, ok, Pass, "canary failed 0 of 600"},
		"a broken preview":     {traffic.Apart, false, 25, failed, ok, Fail, "canary failed 25 of 25 requests, stable 0 of 75"},
		"a preview that hangs": {traffic.Apart, false, 25, gaveUp, ok, Fail, "canary failed 25 of 25"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(c.kind)
			r.g.Trial.Sticky = c.sticky
			r.slices(c.slices, c.canary, c.stable)
			r.expect(t, c.result, c.evidence)
		})
	}
}

func TestWithNothingToCompareWithErrorsMeetTheirLimit(t *testing.T) {
	for _, kind := range []traffic.TrialKind{traffic.Alone, traffic.Apart} {
		for every, want := range map[int]Result{5: Fail, 100: Pass} {
			r := newRig(kind)
			for i := 1; i <= 300; i++ {
				try := ok
				if i%every == 0 {
					try = failed
				}
				r.send(true, try)
				r.tick()
			}
			r.expect(t, want, "canary failed")
		}
	}
}

func TestMarginsCanBeSet(t *testing.T) {
	r := newRig(traffic.SideBySide)
	r.g.ClientErrors.Plus = 1
	r.g.Latency.Plus = 1
	r.Recorder = NewRecorder(r.g, nil)
	r.slices(50, Try{Status: 404, Complete: true}, ok)
	r.slices(600, Try{Status: 200, Complete: true, Duration: 900 * time.Millisecond}, ok)
	r.expect(t, Pass, "")
}

func TestQuickAnswersAloneGiveNoPass(t *testing.T) {
	r := newRig(traffic.SideBySide)
	for range 4 {
		for range 1000 {
			r.send(true, ok)
			r.send(false, ok)
		}
		r.tick()
	}
	r.expect(t, Undecided, "waiting a moment for slow requests")
}

func TestASuspectRouteHoldsAPass(t *testing.T) {
	r := newRig(traffic.SideBySide)
	r.slices(2000, ok, ok)
	rare := Mark{Route: Route{Match: "/rare"}}
	r.slices(4, Try{Mark: rare, Status: 500}, Try{Mark: rare, Status: 200, Complete: true})
	r.expect(t, Undecided, "one route is in doubt: canary failed 4 of 4 requests on /rare")
}

func TestHowATryEnded(t *testing.T) {
	timeout := Mark{Timeout: time.Second}
	for _, c := range []struct {
		try  Try
		want outcome
	}{
		{Try{Status: 101}, answered},
		{Try{Status: 302}, answered},
		{Try{Status: 429}, clientError},
		{Try{Status: 503}, serverError},
		{Try{Status: 200, Broken: true}, serverError},
		{Try{Status: 200, GRPCStatus: 5}, clientError},
		{Try{Status: 200, GRPCStatus: 14}, serverError},
		{Try{Status: 200, GRPCStatus: 99}, serverError},
		{Try{Mark: timeout, Duration: 500 * time.Millisecond}, hung},
		{Try{Mark: timeout, Duration: 998 * time.Millisecond}, serverError},
		{Try{Mark: timeout, Duration: time.Second, Status: 200}, serverError},
		{Try{Mark: timeout, Duration: 998 * time.Millisecond, Status: 200, Complete: true}, answered},
	} {
		if got := c.try.outcome(); got != c.want {
			t.Errorf("%+v: got %d, want %d", c.try, got, c.want)
		}
	}
}

func TestOnlyFirstTriesAreCompared(t *testing.T) {
	r := newRig(traffic.SideBySide)
	retry := func(first, second Try, canary bool) {
		second.RequestID = r.send(canary, first).RequestID
		r.send(false, second)
	}
	retry(failed, ok, true)
	retry(failed, failed, true)
	retry(failed, ok, false)
	// A copy has its original's id, and is no retry of it.
	original := r.send(false, failed)
	r.send(true, Try{Status: 500, Copy: true, RequestID: original.RequestID})

	v := r.verdict()
	want := []Counts{{Tries: 2, Errors: 2}, {Tries: 1, Errors: 1}, {Tries: 2, Errors: 2}}
	if diff := cmp.Diff(want, []Counts{v.Canary.Counts, v.Canary.Copies, v.Stable.Counts}); diff != "" || v.Rescued != 1 {
		t.Errorf("%d rescued; %s", v.Rescued, diff)
	}
}

func TestATryThatWaitsCountsOnce(t *testing.T) {
	for _, seconds := range []int{0, 1, 4, 5, 30, 300} {
		r := newRig(traffic.SideBySide)
		r.slices(10, ok, ok)
		before := r.verdict().Signals[tailSignal].Canary
		for second := range seconds {
			if second < int(WaitingUntil/WaitingEvery) {
				r.send(true, Try{Waiting: true, RequestID: "slow"})
			}
			r.now = r.now.Add(time.Second)
			r.CloseSlices(r.now)
		}
		r.send(true, Try{Duration: time.Duration(seconds)*time.Second + 500*time.Millisecond, RequestID: "slow"})
		r.send(false, ok)
		r.tick()
		v := r.verdict()
		if got := v.Signals[tailSignal].Canary; got != (Sample{before.Tries + 1, 1}) ||
			v.Canary.Counts != (Counts{Tries: 11, Hangs: 1}) {
			t.Errorf("after %d s: compared %+v, shown %+v", seconds, got, v.Canary.Counts)
		}
	}
}

func TestWarmupCoversLatencyAndLastsAcrossTrials(t *testing.T) {
	slow := Try{Status: 200, Complete: true, Duration: 300 * time.Millisecond}
	r := newRig(traffic.SideBySide)
	r.g.Warmup = 30 * time.Second
	r.Recorder = NewRecorder(r.g, nil)
	r.slices(110, slow, ok)
	r.expect(
		t,
		Undecided,
		"waiting for more requests, to judge errors, median latency, tail latency (a pod's latency counts after 30s)",
	)
	r.Recorder = NewRecorder(r.g, r.Recorder)
	r.slices(30, slow, ok)
	r.expect(t, Fail, "canary was slow")

	r.End()
	r.Recorder = NewRecorder(r.g, r.Recorder)
	r.slices(30, slow, ok)
	r.expect(t, Undecided, "waiting")
	r.slices(30, failed, ok)
	r.expect(t, Fail, "canary failed")
}

func TestTheTalliesOfReplicasAdd(t *testing.T) {
	one, other := newRig(traffic.SideBySide), newRig(traffic.SideBySide)
	one.slices(5, failed, ok)
	other.slices(5, failed, ok)
	one.expect(t, Undecided, "")
	var sent Tally
	data, err := json.Marshal(other.Tally())
	if err != nil || json.Unmarshal(data, &sent) != nil {
		t.Fatalf("%s: %v", data, err)
	}
	tallies := []Tally{one.Tally(), sent}
	if v := Judge(&one.g, false, tallies); v.Evidence != "canary failed 10 of 10 requests on /cart, stable 0 of 30" {
		t.Errorf("got %+v", v)
	}

	later := one.g
	later.Trial = &traffic.Trial{ID: "later", Kind: traffic.SideBySide, Steps: 1}
	if v := Judge(&later, false, tallies); v.Canary.Tries > 0 {
		t.Errorf("another trial's tries count: %+v", v)
	}
	tallies[0].Ended, tallies[1].Ended = true, true
	if v := Judge(&one.g, false, tallies); v.Canary.Tries > 0 {
		t.Errorf("a retry inherits %+v", v)
	}
	if v := Judge(&traffic.Guard{}, true, tallies); v.Result != Fail {
		t.Errorf("after the abort the verdict is %+v", v)
	}
	if v := Judge(&traffic.Guard{}, false, tallies); v != nil {
		t.Errorf("outside an update the verdict is %+v", v)
	}
}

func TestAFloodIsCountedInBoundedMemory(t *testing.T) {
	r := newRig(traffic.SideBySide)
	const n = 50_000
	for i := range n {
		name := strconv.Itoa(i)
		r.send(true, Try{Mark: Mark{Route: Route{Match: name}}, Pod: name, Status: 500})
		r.send(true, Try{Pod: name, Waiting: true})
	}
	got := []int{len(r.routes), len(r.pods), len(r.coldUntil), len(r.waiting), len(r.failed.older), len(r.Tally().Pods)}
	want := []int{maxRoutes + 1, maxPods, maxPods, maxWaiting, maxFailed, maxListedPods}
	if diff := cmp.Diff(want, got); diff != "" || r.verdict().Canary.Errors != n {
		t.Errorf("%d errors; %s", r.verdict().Canary.Errors, diff)
	}
}

func TestAMarkSurvivesTheProxy(t *testing.T) {
	mark := Mark{
		Trials:  []string{"a", "b"},
		Route:   Route{Name: "httproute/a/b/c d", Match: "/é %REQ(x)%\r\n<b>", Mirror: true},
		Timeout: 1500 * time.Millisecond,
	}
	for sample, bound := range map[float64]string{1: "g ", 0.999999: "g ", 0.25: "4000 ", 0.0001: "0007 "} {
		text := mark.Encode(sample)
		printable := !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
		if diff := cmp.Diff(mark, ParseMark(text)); diff != "" || !printable || !strings.HasPrefix(text, bound) {
			t.Errorf("%q: %s", text, diff)
		}
	}
	for _, text := range []string{"", "g a", "g a base x n m", "g a base 0 %zz m"} {
		if got := ParseMark(text); len(got.Trials) > 0 {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}
