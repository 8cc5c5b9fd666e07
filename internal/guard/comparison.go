package guard

import (
	"time"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

type signal int

const (
	errorSignal signal = iota
	clientErrorSignal
	medianSignal
	tailSignal
	numSignals
)

var signalNames = [numSignals]string{"errors", "clientErrors", "median", "tail"}

// latencySignals gives each the percentile of stable that it goes by.
var latencySignals = [...]struct {
	signal
	quantile float64
}{{medianSignal, 0.5}, {tailSignal, 0.95}}

func boundariesOf(s signal, g *traffic.Guard) boundaries {
	switch s {
	case errorSignal:
		return boundaries{g.Errors, traffic.Margin{Ratio: g.Errors.Ratio * 4 / 3, Plus: g.Errors.Plus + 0.009}}
	case clientErrorSignal:
		return boundaries{g.ClientErrors, traffic.Margin{Ratio: g.ClientErrors.Ratio, Plus: g.ClientErrors.Plus + 0.03}}
	case medianSignal:
		// The margin for latency is in the canary's limit.
		return boundaries{traffic.Margin{Ratio: 1}, traffic.Margin{Ratio: 1.2, Plus: 0.05}}
	}
	return boundaries{traffic.Margin{Ratio: 1.5}, traffic.Margin{Ratio: 2, Plus: 0.02}}
}

const (
	// minBaseline is how many of stable's tries it takes to know its latency.
	minBaseline = 20
	// staleAfter is how long the active revision's tries wait for one of a preview, which may be idle for hours.
	staleAfter = 5 * time.Second
)

// comparison compares the revisions on requests of one kind.
type comparison struct {
	open [numSignals]slice
	// baseline has stable's latency. limits come from it as it was before the open slices, and are zero until it is known.
	baseline      Histogram
	baselineGrown bool
	limits        [numSignals]limits
}

type slice struct {
	Compared
	opened time.Time
}

// limits are the latencies over which a try is bad.
type limits struct{ canary, stable time.Duration }

func (c *comparison) count(s signal, canary, bad bool) {
	sample := &c.open[s].Stable
	if canary {
		sample = &c.open[s].Canary
	}
	sample.Tries++
	if bad {
		sample.Bad++
	}
}

// countLatency takes a try that has ended, or has waited so far. Each try counts once: at its end, or at the first
// report that shows it to be over both limits.
func (c *comparison) countLatency(t *Try, waited time.Duration) {
	for _, l := range latencySignals {
		limit := c.limits[l.signal]
		own := limit.stable
		if t.Canary {
			own = limit.canary
		}
		isOver := waited > limit.canary
		wasOver := waited-WaitingEvery > limit.canary
		switch {
		case own == 0:
		case t.Waiting && isOver && !wasOver:
			c.count(l.signal, t.Canary, true)
		case !t.Waiting && !isOver:
			c.count(l.signal, t.Canary, t.Duration > own || t.outcome() == hung)
		}
	}
}

// skipLatency is for a try of a pod that is warming up. Stable's tries of that moment have nothing to be compared with.
func (c *comparison) skipLatency() {
	for _, l := range latencySignals {
		if c.open[l.signal].Canary.Tries == 0 {
			c.open[l.signal] = slice{}
		}
	}
}

func (c *comparison) observeStable(d time.Duration) {
	if c.baseline == nil {
		c.baseline = Histogram{}
	}
	c.baseline.observe(d)
	c.baselineGrown = true
}

// closeSlices returns the evidence of those that have enough tries. Whether a slice closes must never depend on how
// its tries went, or the test would not hold.
func (c *comparison) closeSlices(g *traffic.Guard, now time.Time) (closed [numSignals]Sums) {
	sideBySide := g.Trial.Kind == traffic.SideBySide
	for s := range numSignals {
		open := &c.open[s]
		canary := open.Canary.Tries
		stable := open.Stable.Tries
		switch {
		case canary > 0 && stable > 0:
			closed[s] = sumsOf(open.Compared, boundariesOf(s, g))
			*open = slice{}
		case sideBySide:
			// Thin traffic: the slice stays open.
		case canary > 0:
			closed[s] = sumsOf(open.Compared, absolute(g.MaxErrors))
			*open = slice{}
		case open.opened.IsZero():
			open.opened = now
		case now.Sub(open.opened) > staleAfter:
			*open = slice{}
		}
	}
	c.setLimits(g.Latency)
	return closed
}

func (c *comparison) setLimits(margin traffic.Margin) {
	if !c.baselineGrown || c.baseline.count() < minBaseline {
		return
	}
	c.baselineGrown = false
	for _, l := range latencySignals {
		stable := c.baseline.quantile(l.quantile)
		byRatio := time.Duration(float64(stable) * margin.Ratio)
		byPlus := stable + time.Duration(margin.Plus*float64(time.Second))
		c.limits[l.signal] = limits{canary: max(byRatio, byPlus), stable: stable}
	}
}
