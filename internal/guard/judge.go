package guard

import (
	"math"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	// failAt, times the number of trials, keeps the chance that a healthy update ever fails within 1%.
	failAt = 100
	// passAt keeps the chance that a signal past its margin passes within 5%.
	passAt = 20
	// recentWeight is that of each period's evidence. So a step of a day adds 0.7% to the chance of a wrong fail, at most.
	recentWeight = 0.001
)

// Judge gives the verdict on a Rollout, from the Tallies of any number of replicas. It leaves out those of another
// trial. It is nil for a Rollout that is not guarded or not in an update, or of whose aborted update nothing is known.
func Judge(g *traffic.Guard, aborted bool, tallies []Tally) *Verdict {
	if g != nil && g.Trial == nil && aborted {
		g = lastGuard(tallies)
	}
	if g == nil || g.Trial == nil {
		return nil
	}
	sum := newTally(*g)
	for i := range tallies {
		t := &tallies[i]
		// After a retry, a trial has the ID of one that was aborted.
		if t.Guard.Trial != nil && t.Guard.Trial.ID == g.Trial.ID && (aborted || !t.Ended) {
			sum.add(t)
		}
	}
	verdict := newJudgement(&sum).verdict()
	if aborted {
		verdict.ReportsOnly = "" // Whoever aborted it, nothing is left to act on.
	}
	return verdict
}

// lastGuard is that of the trial in which the update was aborted.
func lastGuard(tallies []Tally) *traffic.Guard {
	var last *Tally
	for i := range tallies {
		if t := &tallies[i]; t.Ended && (last == nil || t.tries() > last.tries()) {
			last = t
		}
	}
	if last == nil {
		return nil
	}
	return &last.Guard
}

// judgement applies the rule to the sum of all Tallies.
type judgement struct {
	*Tally
	trial *traffic.Trial
	// signals are those that are judged, and whole is their evidence over all routes.
	signals []signal
	whole   Evidence
}

func newJudgement(t *Tally) *judgement {
	j := &judgement{Tally: t, trial: t.Guard.Trial, whole: t.Pooled}
	switch {
	case j.trial.Kind == traffic.Apart || j.trial.Kind == traffic.Alone:
		j.signals = []signal{errorSignal}
	case j.trial.Sticky:
		// One outsider, who stays on the canary, could abort any update with requests for a wrong path.
		j.signals = []signal{errorSignal, medianSignal, tailSignal, hangSignal}
	default:
		j.signals = []signal{errorSignal, clientErrorSignal, medianSignal, tailSignal, hangSignal}
	}
	for i := range t.Routes {
		j.whole.add(&t.Routes[i].Evidence)
	}
	return j
}

func (j *judgement) verdict() *Verdict {
	v := &Verdict{
		Result:      Undecided,
		ReportsOnly: j.trial.ReportsOnly,
		Canary:      j.Canary.shown(j.trial.Canary),
		Stable:      j.Stable.shown(j.trial.Stable),
		Rescued:     j.Rescued,
		Routes:      []RouteCounts{},
		Pods:        append([]PodCounts{}, j.Pods...),
	}
	for _, route := range j.Routes {
		v.Routes = append(v.Routes, route.RouteCounts)
	}
	needed := math.Log(failAt * float64(max(j.trial.Steps, 1)))
	toFail := math.Inf(-1)
	worst := j.signals[0]
	most := math.Inf(-1)
	for _, s := range j.signals {
		own := j.toFail(s)
		toFail = logSum(toFail, own)
		if own > most {
			worst = s
			most = own
		}
		v.Signals = append(v.Signals, SignalVerdict{
			Name:     signalNames[s],
			ToFail:   progress(own, needed),
			ToPass:   progress(j.whole[s].toPass(), math.Log(passAt)),
			Compared: j.whole[s].Compared,
		})
	}
	if toFail >= needed {
		v.Result = Fail
		v.Evidence = j.fault(worst)
		return v
	}
	if v.Evidence = j.whyUndecided(); v.Evidence == "" {
		v.Result = Pass
		v.Evidence = j.health()
	}
	return v
}

// toFail is the logarithm of a signal's part in the mean of all evidence. Half of that mean is the whole Rollout's,
// and half the routes', so that one broken route is not lost among good ones.
func (j *judgement) toFail(s signal) float64 {
	sum := j.whole[s].toFail()
	if j.trial.Kind == traffic.SideBySide {
		sum -= math.Ln2
		routes := float64(max(j.trial.Routes, len(j.Routes)))
		for i := range j.Routes {
			sum = logSum(sum, j.Routes[i].Evidence[s].toFail()-math.Log(2*routes))
		}
	}
	sum = logSum(sum, j.Recent[s].toFail()+math.Log(recentWeight))
	return sum - math.Log(float64(len(j.signals)))
}

// worstRoute has the most evidence against the canary. It is nil if there is no route.
func (j *judgement) worstRoute(s signal) *RouteTally {
	var worst *RouteTally
	for i := range j.Routes {
		if route := &j.Routes[i]; worst == nil || route.Evidence[s].toFail() > worst.Evidence[s].toFail() {
			worst = route
		}
	}
	return worst
}

// whyUndecided is empty for a canary that passes.
func (j *judgement) whyUndecided() string {
	errors := j.whole[errorSignal].Canary
	unproven := slices.DeleteFunc(slices.Clone(j.signals), func(s signal) bool {
		return j.whole[s].toPass() >= math.Log(passAt)
	})
	switch {
	case j.trial.Kind == traffic.Idle:
		return "no step gives the canary a share of the requests, or copies of them"
	case j.Canary.Tries+j.Canary.Copies.Tries == 0:
		return "waiting for traffic: the canary has had no request at this split"
	case j.trial.Kind == traffic.SideBySide && j.Stable.Tries == 0:
		return "waiting for traffic: stable has had no request at this split"
	case float64(errors.Bad) > j.Guard.MaxErrors*float64(errors.Tries):
		// A canary that is as broken as stable would pass the comparison.
		return "too many errors to pass (maxErrors), and not clearly more than stable: " + j.counts(errorSignal, nil)
	case len(unproven) > 0:
		return j.waitingFor(unproven)
	case !j.Settled:
		return "waiting some seconds, for any hang to show: " + j.counts(errorSignal, nil)
	}
	for _, s := range j.signals {
		if route := j.worstRoute(s); route != nil && route.Evidence[s].toFail() >= math.Log(passAt) {
			return "in doubt: " + j.counts(s, route)
		}
		if j.whole[s].toFail() >= math.Log(passAt) {
			return "in doubt: " + j.counts(s, nil)
		}
	}
	return ""
}

func progress(evidence, needed float64) float64 {
	return math.Floor(1000*min(max(evidence/needed, 0), 1)) / 1000
}

func (s *SideTally) shown(hash string) Side {
	return Side{Hash: hash, Counts: s.Counts, Copies: s.Copies, Latency: s.Latency.latency()}
}
