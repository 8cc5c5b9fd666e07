package guard

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// answer is what a simulated pod does with a request.
type answer struct {
	status  uint32 // 0 if it never answers
	latency time.Duration
}

// moment is what an answer may depend on.
type moment struct {
	*rand.Rand
	at     time.Duration
	route  int
	canary bool
}

// healthy answers in about 20 ms, and fails this share of its requests.
func (m moment) healthy(errors float64) answer {
	a := answer{status: 200, latency: time.Duration(20e6 * math.Exp(0.5*m.NormFloat64()))}
	if m.Float64() < errors {
		a.status = 500
	}
	return a
}

func (a answer) slower(times float64) answer {
	a.latency = time.Duration(float64(a.latency) * times)
	return a
}

// release sends random requests through the real Recorders of two replicas, and the real Judge.
type release struct {
	answer    func(moment) answer
	perSecond float64
	weights   []float64
	step      time.Duration
	routes    int
	warmup    time.Duration
	// untilPass ends a step at a pass.
	untilPass bool
}

// report is a Try on its way to a replica.
type report struct {
	at      time.Duration
	replica int
	try     *Try
}

type reports []report

func (r reports) Len() int           { return len(r) }
func (r reports) Less(i, j int) bool { return r[i].at < r[j].at }
func (r reports) Swap(i, j int)      { r[i], r[j] = r[j], r[i] }
func (r *reports) Push(x any)        { *r = append(*r, x.(report)) }
func (r *reports) Pop() any {
	last := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return last
}

// run returns the last verdict, and its time.
func (r release) run(seed uint64) (*Verdict, time.Duration) {
	random := rand.New(rand.NewPCG(seed, 1))
	start := time.Unix(1_800_000_000+random.Int64N(periodSeconds), 0)
	var (
		recorders [2]*Recorder
		pending   reports
		now, next time.Duration
		verdict   *Verdict
		requests  int
	)
	for step, weight := range r.weights {
		g := config.DefaultGuard()
		g.Warmup = r.warmup
		g.Trial = &traffic.Trial{
			ID: strconv.Itoa(step), Canary: "new", Kind: traffic.SideBySide, Steps: len(r.weights), Routes: r.routes,
		}
		for i := range recorders {
			recorders[i] = NewRecorder(g, recorders[i])
		}
		trials := []string{g.Trial.ID}
		for end := now + r.step; now < end; {
			now += SliceEvery
			for ; next < now; next += time.Duration(random.ExpFloat64() / r.perSecond * 1e9) {
				m := moment{Rand: random, at: next, route: random.IntN(r.routes), canary: random.Float64() < weight}
				requests++
				try := Try{Canary: m.canary, RequestID: strconv.Itoa(requests), Pod: strconv.FormatBool(m.canary)}
				try.Mark = Mark{Trials: trials, Route: Route{Match: "/" + strconv.Itoa(m.route)}}
				pending.send(try, r.answer(m), next, random.IntN(len(recorders)))
			}
			for len(pending) > 0 && pending[0].at < now {
				due := heap.Pop(&pending).(report)
				recorders[due.replica].Record(*due.try, start.Add(due.at))
			}
			var tallies []Tally
			for _, recorder := range recorders {
				recorder.CloseSlices(start.Add(now))
				tallies = append(tallies, recorder.Tally())
			}
			verdict = Judge(&g, false, tallies)
			if verdict.Result == Fail {
				return verdict, now
			}
			if verdict.Result == Pass && r.untilPass {
				break
			}
		}
	}
	return verdict, now
}

// send queues the reports that Envoy would make of a try.
func (r *reports) send(try Try, a answer, at time.Duration, replica int) {
	waiting := try
	waiting.Waiting = true
	for waited := WaitingEvery; waited < a.latency && waited <= WaitingUntil; waited += WaitingEvery {
		heap.Push(r, report{at + waited, replica, &waiting})
	}
	try.Status = a.status
	try.Duration = a.latency
	try.Complete = a.status != 0
	heap.Push(r, report{at + a.latency, replica, &try})
}

// In each of these the canary is within its margins.
var healthyWorlds = map[string]func(moment) answer{
	"both fail 0.1%": func(m moment) answer { return m.healthy(0.001) },
	"both fail 2%":   func(m moment) answer { return m.healthy(0.02) },
	"at the very margin": func(m moment) answer {
		if m.canary {
			return m.healthy(1.5*0.1 + 0.001).slower(1.5)
		}
		return m.healthy(0.1)
	},
	"outages of both": func(m moment) answer {
		if m.at%(7*time.Second) < 2100*time.Millisecond {
			return answer{status: 503, latency: time.Millisecond}
		}
		return m.healthy(0.001)
	},
	"both hang now and then": func(m moment) answer {
		if m.at%(9*time.Second) > 6*time.Second {
			return answer{latency: 3 * time.Second}
		}
		return m.healthy(0.001)
	},
	"both slow down": func(m moment) answer { return m.healthy(0.001).slower(1 + 4*m.at.Seconds()) },
	"a slow start": func(m moment) answer {
		if m.canary && m.at < 4*time.Second {
			return m.healthy(0.001).slower(100)
		}
		return m.healthy(0.001)
	},
	"20% slower": func(m moment) answer {
		if m.canary {
			return m.healthy(0.001).slower(1.2)
		}
		return m.healthy(0.001)
	},
	"one route is broken in both": func(m moment) answer { return m.healthy(float64(m.route % 2)) },
	"many 404s, and clients that give up": func(m moment) answer {
		a := m.healthy(0.001)
		a.status = []uint32{404, 404, 0, a.status, a.status, a.status, a.status, a.status}[m.IntN(8)]
		return a
	},
}

func TestAtMostOneInAHundredHealthyReleasesFails(t *testing.T) {
	const each = 100
	failed := 0
	for name, world := range healthyWorlds {
		for seed := range uint64(each) {
			r := release{
				answer: world, perSecond: 60, weights: []float64{0.05, 0.25, 0.5}, step: 10 * time.Second,
				routes: 1 + int(seed%2), warmup: 5 * time.Second,
			}
			if verdict, at := r.run(seed); verdict.Result == Fail {
				t.Logf("%s, seed %d, after %s: %s", name, seed, at, verdict.Evidence)
				failed++
			}
		}
	}
	releases := each * len(healthyWorlds)
	t.Logf("%d of %d healthy releases failed", failed, releases)
	if releases < 1000 || failed > releases/100 {
		t.Errorf("%d of %d healthy releases failed", failed, releases)
	}
}

// With -v this prints the table in docs/guard.md.
func TestEachCanaryGetsItsVerdict(t *testing.T) {
	canaryIs := func(bad func(moment) answer) func(moment) answer {
		return func(m moment) answer {
			if m.canary {
				return bad(m)
			}
			return m.healthy(0.001)
		}
	}
	gives := func(status uint32) func(moment) answer {
		return canaryIs(func(moment) answer { return answer{status, time.Millisecond} })
	}
	slower := func(times float64) func(moment) answer {
		return canaryIs(func(m moment) answer { return m.healthy(0.001).slower(times) })
	}
	hangs := func(share float64) func(moment) answer {
		return canaryIs(func(m moment) answer {
			if m.Float64() < share {
				return answer{latency: time.Hour}
			}
			return m.healthy(0.001)
		})
	}
	for _, c := range []struct {
		name      string
		answer    func(moment) answer
		perSecond float64
		routes    int
		want      Result
		within    time.Duration
	}{
		{"healthy", slower(1), 100, 1, Pass, time.Minute},
		{"both fail 2%", healthyWorlds["both fail 2%"], 100, 1, Pass, time.Minute},
		{"all 500", gives(500), 100, 1, Fail, time.Second},
		{"all 500, one request a second", gives(500), 1, 1, Fail, time.Minute},
		{"all 404", gives(404), 100, 1, Fail, time.Second},
		{"3% errors", canaryIs(func(m moment) answer { return m.healthy(0.03) }), 100, 1, Fail, 30 * time.Second},
		{"one route of ten", canaryIs(func(m moment) answer { return m.healthy(float64(m.route / 9)) }), 100, 10, Fail, 10 * time.Second},
		{"10 times slower", slower(10), 100, 1, Fail, 35 * time.Second},
		{"twice as slow", slower(2), 100, 1, Fail, time.Minute},
		{"hangs on half", hangs(0.5), 100, 1, Fail, 35 * time.Second},
		{"always hangs", hangs(1), 100, 1, Fail, 35 * time.Second},
	} {
		r := release{
			answer: c.answer, perSecond: c.perSecond, weights: []float64{0.25}, step: 10 * time.Minute,
			routes: c.routes, warmup: config.DefaultGuard().Warmup, untilPass: true,
		}
		const runs = 21
		var times []time.Duration
		var tries []uint64
		for seed := range uint64(runs) {
			verdict, at := r.run(seed)
			if verdict.Result != c.want {
				t.Errorf("%s, seed %d: got %s, %s", c.name, seed, verdict.Result, verdict.Evidence)
			}
			times = append(times, at)
			tries = append(tries, verdict.Canary.Tries)
		}
		slices.Sort(times)
		slices.Sort(tries)
		t.Logf("%-30s %s after %s and %d of the canary's requests", c.name, c.want, times[runs/2], tries[runs/2])
		if times[runs/2] > c.within {
			t.Errorf("%s takes %s of simulated time, want at most %s", c.name, times[runs/2], c.within)
		}
	}
}

func TestLongHealthHidesNoLaterFault(t *testing.T) {
	const healthyFor = 20 * time.Minute
	r := release{perSecond: 40, weights: []float64{0.25}, step: time.Hour, routes: 1}
	r.answer = func(m moment) answer {
		if m.canary && m.at > healthyFor {
			return m.healthy(0.3)
		}
		return m.healthy(0.05)
	}
	verdict, at := r.run(1)
	if verdict.Result != Fail || at < healthyFor || at > healthyFor+time.Minute {
		t.Errorf("after %s: %s, %s", at, verdict.Result, verdict.Evidence)
	}
}
