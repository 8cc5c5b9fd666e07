package guard

import (
	"fmt"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

var signalWords = [numSignals]string{"errors", "client errors", "median latency", "tail latency", "hangs"}

// fault gives the evidence of the signal that failed, from where it is plainest.
func (j *judgement) fault(s signal) string {
	whole := j.whole[s].toFail()
	route := j.worstRoute(s)
	onOneRoute := route != nil && route.Evidence[s].toFail() > max(0.8*whole, 0)
	var text string
	switch {
	case onOneRoute:
		text = j.counts(s, route)
	case j.Recent[s].toFail() > whole+1:
		text = "in the last two minutes, " + describe(s, j.Recent[s].Compared, "requests")
	default:
		text = j.counts(s, nil)
	}
	if s == medianSignal || s == tailSignal {
		text += j.slowness(s)
	}
	return text
}

// counts is about one route, or with nil about all.
func (j *judgement) counts(s signal, route *RouteTally) string {
	if route == nil {
		return describe(s, j.whole[s].Compared, "requests")
	}
	what := "requests on " + route.Match
	if route.Mirror && j.Canary.Tries == 0 {
		what = "mirrored " + what
	}
	return describe(s, route.Evidence[s].Compared, what)
}

func describe(s signal, c Compared, what string) string {
	verb := "was slow to answer"
	switch s {
	case errorSignal:
		verb = "failed"
	case clientErrorSignal:
		verb = "gave a 4xx to"
	case hangSignal:
		verb = "hung on"
	}
	text := fmt.Sprintf("canary %s %d of %d %s", verb, c.Canary.Bad, c.Canary.Tries, what)
	if c.Stable.Tries > 0 {
		text += fmt.Sprintf(", stable %d of %d", c.Stable.Bad, c.Stable.Tries)
	}
	return text
}

// slowness says how slow, as far as it is known.
func (j *judgement) slowness(s signal) string {
	canary := j.Canary.Latency.latency()
	stable := j.Stable.Latency.latency()
	var text string
	switch {
	case canary == nil || stable == nil:
	case s == medianSignal && canary.P50 > stable.P50:
		text = fmt.Sprintf("; the median is %s against %s", Milliseconds(canary.P50), Milliseconds(stable.P50))
	case canary.P95 > stable.P95:
		text = fmt.Sprintf("; p95 is %s against %s", Milliseconds(canary.P95), Milliseconds(stable.P95))
	}
	if hangs := j.Canary.Hangs + j.Canary.Copies.Hangs; hangs > 0 {
		text += fmt.Sprintf("; %d hung", hangs)
	}
	return text
}

// Milliseconds writes a latency with no more digits than are known.
func Milliseconds(ms float64) string {
	if ms < 10 {
		return fmt.Sprintf("%.1f ms", ms)
	}
	return fmt.Sprintf("%.0f ms", ms)
}

func (j *judgement) waitingFor(unproven []signal) string {
	var words []string
	for _, s := range unproven {
		words = append(words, signalWords[s])
	}
	text := "waiting for more requests, to judge " + strings.Join(words, ", ")
	latencyIsLeftOut := j.trial.Kind == traffic.SideBySide && j.whole[medianSignal].Canary.Tries == 0
	if latencyIsLeftOut && j.Seconds < j.Guard.Warmup.Seconds() {
		text += fmt.Sprintf(" (a pod's latency counts after %s)", j.Guard.Warmup)
	}
	return text + ": " + j.counts(errorSignal, nil)
}

func (j *judgement) health() string {
	text := j.counts(errorSignal, nil)
	canary := j.Canary.Latency.latency()
	stable := j.Stable.Latency.latency()
	if j.trial.Kind == traffic.SideBySide && canary != nil && stable != nil {
		text += fmt.Sprintf("; p95 is %s against %s", Milliseconds(canary.P95), Milliseconds(stable.P95))
	}
	return text
}
