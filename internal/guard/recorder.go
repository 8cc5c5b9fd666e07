package guard

import (
	"slices"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// SliceEvery is how often to call Recorder.CloseSlices.
const SliceEvery = 250 * time.Millisecond

// reportDelay is longer than it takes from a try's start to its first report.
const reportDelay = 2 * WaitingEvery

// otherRoutes stands for all past maxRoutes.
var otherRoutes = Route{Match: "other routes"}

// Recorder counts the tries of one trial that reach one replica. It is not safe for concurrent use.
type Recorder struct {
	// tally lacks the routes and the pods.
	tally  Tally
	routes map[Route]*routeRecord
	pods   map[string]*PodCounts
	// pooled compares the tries of all routes, where the revisions do not share those.
	pooled comparison

	// firstTry is when the first report came, and firstCompared when the canary's first try counted for every signal.
	firstTry, firstCompared time.Time
	// lastCut is when a long try of the canary last counted as an error for being cut.
	lastCut time.Time
	// coldUntil says when each canary pod has warmed up. It lasts from one trial of an update to the next.
	coldUntil map[string]time.Time
	failed    failedRequests
	waiting   waitingTries
}

type routeRecord struct {
	RouteTally
	comparison
}

// NewRecorder starts on g.Trial. before is the Recorder of the Rollout's last trial, or nil.
func NewRecorder(g traffic.Guard, before *Recorder) *Recorder {
	r := &Recorder{
		tally:     newTally(g),
		routes:    map[Route]*routeRecord{},
		pods:      map[string]*PodCounts{},
		coldUntil: map[string]time.Time{},
		waiting:   waitingTries{},
	}
	if before != nil && !before.tally.Ended && before.tally.Guard.Trial.Canary == g.Trial.Canary {
		r.coldUntil = before.coldUntil
	}
	return r
}

// Records reports whether it is still recording this trial.
func (r *Recorder) Records(trial *traffic.Trial) bool {
	return !r.tally.Ended && trial.ID == r.tally.Guard.Trial.ID
}

// End keeps the Tally as it is, for an update that was aborted.
func (r *Recorder) End() {
	r.tally.Ended = true
	r.failed = failedRequests{}
	r.waiting = nil
}

// Record counts a try, if it began in this trial.
func (r *Recorder) Record(t Try, now time.Time) {
	if r.tally.Ended || !slices.Contains(t.Trials, r.tally.Guard.Trial.ID) {
		return
	}
	if r.firstTry.IsZero() {
		r.firstTry = now
	}
	// After a retry, a trial has the ID of the one that was aborted, whose requests may still be ending.
	if now.Add(-t.Duration).Before(r.firstTry.Add(-reportDelay)) {
		return
	}
	key := keyOf(&t)
	if r.noteRetry(&t, key) {
		return
	}
	waited, ok := r.waiting.note(&t, key, now)
	if !ok || t.isExpiredCopy() {
		return
	}
	route := r.route(t.Route)
	if !t.Waiting && t.outcome() == answered {
		r.tally.side(t.Canary).Latency.observe(t.Duration)
	}
	how, shown := shownOutcome(&t, waited)
	if shown {
		r.show(&t, route, how)
	}
	if r.tally.Guard.Trial.Kind == traffic.SideBySide {
		r.compare(&t, &route.comparison, waited, now)
	} else if shown {
		// Latency is not judged here, so a hang must count as an error.
		r.pooled.count(errorSignal, t.Canary, how == serverError || how == hung)
		r.noteCompared(&t, now)
	}
}

// noteRetry reports whether a try follows one that went wrong. Those are no random sample, and are not compared.
func (r *Recorder) noteRetry(t *Try, key requestKey) bool {
	awaitsRescue, isRetry := r.failed.get(key)
	if t.Waiting {
		return isRetry
	}
	how := t.outcome()
	switch {
	case !isRetry && how != answered && !t.Copy:
		r.failed.set(key, t.Canary && how == serverError)
	case awaitsRescue && !t.Canary && how != serverError && how != hung:
		r.failed.set(key, false)
		r.tally.Rescued++
	}
	return isRetry
}

// shownOutcome is true of one report of each try: its end, or the one by which it has become a hang.
func shownOutcome(t *Try, waited time.Duration) (outcome, bool) {
	if t.Waiting {
		return hung, waited == hangAfter && t.Status == 0
	}
	wasHang := waited >= hangAfter && (t.Status == 0 || t.FirstByte >= hangAfter)
	return t.outcome(), !wasHang
}

func (r *Recorder) show(t *Try, route *routeRecord, how outcome) {
	side := r.tally.side(t.Canary)
	if t.Copy {
		side.Copies.count(how)
	} else {
		side.count(how)
	}
	if t.Canary {
		route.Canary.count(how)
	} else {
		route.Stable.count(how)
	}
	if r.pods[t.Pod] == nil && len(r.pods) < maxPods {
		r.pods[t.Pod] = &PodCounts{Pod: t.Pod, Canary: t.Canary}
	}
	if pod := r.pods[t.Pod]; pod != nil {
		pod.count(how)
	}
}

func (r *Recorder) compare(t *Try, c *comparison, waited time.Duration, now time.Time) {
	isCold := t.Canary && r.isCold(t.Pod, now.Add(-max(t.Duration, waited)))
	if !t.Waiting {
		r.compareOutcome(t, c, waited, now)
		switch how := t.outcome(); {
		case how == serverError || how == clientError:
			return // A quick refusal would flatter the latency.
		case how == answered && !t.Canary:
			c.observeStable(t.Duration)
		}
	}
	isFirstReport := waited == 0 || t.Waiting && waited == WaitingEvery
	switch {
	case !isCold:
		c.countTime(t, waited)
		if c.limits[hangSignal].canary > 0 {
			r.noteCompared(t, now)
		}
	case isFirstReport:
		c.skipTime()
	}
}

func (r *Recorder) compareOutcome(t *Try, c *comparison, waited time.Duration, now time.Time) {
	how := t.outcome()
	switch {
	case how == hung && t.Route.Mirror:
		// Where its original's client gives up, a copy goes on, and may end as an error.
		c.count(errorSignal, t.Canary, true)
		return
	case how == hung:
		return
	case t.Canary && waited > 0 && t.isCut():
		// A pod that leaves cuts all of its streams and long polls at once. That is one event, and not many.
		if now.Sub(r.lastCut) < time.Second {
			return
		}
		r.lastCut = now
	}
	c.count(errorSignal, t.Canary, how == serverError)
	c.count(clientErrorSignal, t.Canary, how == clientError)
}

func (r *Recorder) noteCompared(t *Try, now time.Time) {
	if t.Canary && r.firstCompared.IsZero() {
		r.firstCompared = now
	}
}

// isCold counts a pod's warm-up from its first try, as a pod that is ready and idle does not get warm.
func (r *Recorder) isCold(pod string, began time.Time) bool {
	until, known := r.coldUntil[pod]
	if !known && len(r.coldUntil) < maxPods {
		until = began.Add(r.tally.Guard.Warmup)
		r.coldUntil[pod] = until
		known = true
	}
	return r.tally.Guard.Warmup > 0 && (!known || began.Before(until))
}

func (r *Recorder) route(route Route) *routeRecord {
	if r.routes[route] == nil && len(r.routes) >= maxRoutes {
		route = otherRoutes
	}
	if r.routes[route] == nil {
		r.routes[route] = &routeRecord{RouteTally: RouteTally{RouteCounts: RouteCounts{Route: route}}}
	}
	return r.routes[route]
}

// CloseSlices turns the tries so far into evidence.
func (r *Recorder) CloseSlices(now time.Time) {
	if r.tally.Ended || r.firstTry.IsZero() {
		return
	}
	t := &r.tally
	t.Seconds = now.Sub(r.firstTry).Seconds()
	if period := now.Unix() / periodSeconds; period != t.Period {
		t.Period = period
		t.Recent = Evidence{}
	}
	take := func(c *comparison, into *Evidence) {
		closed := Evidence(c.closeSlices(&t.Guard, now))
		into.add(&closed)
		t.Recent.add(&closed)
	}
	take(&r.pooled, &t.Pooled)
	untilHang := hangAfter
	for _, route := range r.routes {
		take(&route.comparison, &route.Evidence)
		untilHang = max(untilHang, min(route.limits[hangSignal].canary, WaitingUntil))
	}
	t.Settled = !r.firstCompared.IsZero() && now.Sub(r.firstCompared) >= 2*untilHang
	r.waiting.forgetSilent(now)
}

// Tally returns a copy of what has been counted.
func (r *Recorder) Tally() Tally {
	own := r.tally
	for _, route := range r.routes {
		own.Routes = append(own.Routes, route.RouteTally)
	}
	for _, pod := range r.pods {
		own.Pods = append(own.Pods, *pod)
	}
	// Adding copies the histograms, and cuts the list of pods.
	sum := newTally(own.Guard)
	sum.Ended = own.Ended
	sum.add(&own)
	return sum
}
