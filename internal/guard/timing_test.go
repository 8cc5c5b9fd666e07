package guard

import (
	"strconv"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// The tests here are about tries that end long after they began, and about those that end together.

func TestACanaryThatHangsNeverPasses(t *testing.T) {
	for name, c := range map[string]struct {
		perSecond float64
		routes    int
		hangs     func(moment) bool
		giveUp    time.Duration
	}{
		"on half, in heavy traffic": {1000, 1, func(m moment) bool { return m.IntN(2) == 0 }, time.Hour},
		"on 3%":                     {100, 1, func(m moment) bool { return m.IntN(33) == 0 }, time.Hour},
		"on 3%, in heavy traffic":   {1000, 1, func(m moment) bool { return m.IntN(33) == 0 }, time.Hour},
		"on 3%, and clients go":     {100, 1, func(m moment) bool { return m.IntN(33) == 0 }, 2 * time.Second},
		"on one route of ten":       {100, 10, func(m moment) bool { return m.route == 0 }, time.Hour},
	} {
		r := release{
			perSecond: c.perSecond, weights: []float64{0.25}, step: 5 * time.Minute, routes: c.routes,
			warmup: config.DefaultGuard().Warmup, untilPass: true,
		}
		r.answer = func(m moment) answer {
			if m.canary && c.hangs(m) {
				return answer{latency: c.giveUp}
			}
			return m.healthy(0.001)
		}
		for seed := range uint64(5) {
			if verdict, at := r.run(seed); verdict.Result != Fail {
				t.Errorf("%s, seed %d, after %s: %s, %s", name, seed, at, verdict.Result, verdict.Evidence)
			}
		}
	}
}

// A copy has no client to give up on it, so it ends later than its original, and in another way.
func TestAHangOfBothFailsNoMirrorStep(t *testing.T) {
	r := newRig(traffic.SideBySide)
	mirror := Mark{Route: Route{Match: "/", Mirror: true}, Timeout: 3 * time.Second}
	send := func(n int, original, copied Try) {
		original.Mark, copied.Mark, copied.Copy = mirror, mirror, true
		for range n {
			r.send(false, original)
			r.send(true, copied)
			r.tick()
		}
	}
	send(40, ok, ok)
	send(40, Try{Duration: 900 * time.Millisecond}, ok)
	send(40, ok, Try{Duration: 3 * time.Second})
	r.expect(t, Undecided, "")
}

func TestALongPollWhoseCopiesAreCutFailsNoMirrorStep(t *testing.T) {
	r := newRig(traffic.SideBySide)
	mirror := Mark{Route: Route{Match: "/", Mirror: true}}
	r.slices(1, Try{Mark: mirror, Status: 200, Copy: true}, Try{Mark: mirror, Status: 200})
	r.now = r.now.Add(time.Minute)
	cut := Try{Mark: mirror, Copy: true, Duration: traffic.CopyTimeout}
	answered := Try{Mark: mirror, Status: 200, Complete: true, Duration: 40 * time.Second, FirstByte: 40 * time.Second}
	r.slices(100, cut, answered)
	r.expect(t, Undecided, "")
}

func TestStreamsThatEndWithTheirPodAreOneError(t *testing.T) {
	r := newRig(traffic.SideBySide)
	r.slices(40, ok, ok)
	streams := func(try Try) {
		for i := range 40 {
			try.RequestID = "stream" + strconv.Itoa(i)
			r.send(true, try)
			if try.Waiting {
				try.RequestID += "stable"
				r.send(false, try)
				try.RequestID += "2"
				r.send(false, try)
				try.RequestID += "3"
				r.send(false, try)
			}
		}
		r.slices(1, ok, ok)
	}
	streams(Try{Waiting: true, Status: 101})
	streams(Try{Status: 101, Broken: true, Duration: 1500 * time.Millisecond})
	if v := r.verdict(); v.Result == Fail || v.Signals[errorSignal].Canary.Bad != 1 || v.Canary.Errors != 40 {
		t.Errorf("got %+v", v)
	}
}

func TestARetryInheritsNoRequestInFlight(t *testing.T) {
	r := newRig(traffic.SideBySide)
	r.slices(20, ok, ok)
	r.slices(20, Try{Broken: true, Duration: time.Minute}, ok)
	if v := r.verdict(); v.Signals[errorSignal].Canary.Bad > 0 {
		t.Errorf("got %+v", v)
	}
}

func TestBlueGreenComparesWithAQuietActiveRevision(t *testing.T) {
	r := newRig(traffic.Apart)
	for i := range 2000 {
		try := ok
		if i%5 == 0 {
			try = failed
		}
		r.send(true, try)
		if i%4 == 0 {
			r.send(false, try)
		}
		r.tick()
		if v := r.verdict(); v.Result != Undecided {
			t.Fatalf("got %s, %s", v.Result, v.Evidence)
		}
	}
}

func TestAClientThatCancelsAtOnceShowsNothing(t *testing.T) {
	r := newRig(traffic.SideBySide)
	r.slices(20, ok, ok)
	r.slices(50, Try{Duration: time.Millisecond}, ok)
	r.expect(t, Undecided, "")
}
