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
	hangSignal
	numSignals
)

var signalNames = [numSignals]string{"errors", "clientErrors", "median", "tail", "hangs"}

// timedSignals go by how long a try takes.
var timedSignals = [...]signal{medianSignal, tailSignal, hangSignal}

func boundariesOf(s signal, g *traffic.Guard) boundaries {
	switch s {
	case errorSignal, hangSignal:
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
	// staleAfter is how long a slice of blue-green waits for its other side, which may be idle for hours.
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

// countTime takes a try that has ended, or has waited so far. Each try counts once for each signal: at its end, or at
// the first report that shows it to be over both limits.
func (c *comparison) countTime(t *Try, waited time.Duration) {
	for _, s := range timedSignals {
		limit := c.limits[s].canary
		isOver := waited > limit
		wasOver := waited-WaitingEvery > limit
		switch {
		case limit == 0:
		case t.Waiting && isOver && !wasOver:
			// A stream that has begun is slow, but no hang.
			c.count(s, t.Canary, s != hangSignal || t.Status == 0)
		case !t.Waiting && !isOver:
			c.countEnded(s, t)
		}
	}
}

func (c *comparison) countEnded(s signal, t *Try) {
	limit := c.limits[s]
	switch {
	case t.outcome() == hung:
		// A client that gives up sooner than an answer is due shows nothing about the pod.
		due := limit.stable
		if s == hangSignal {
			due = c.limits[tailSignal].canary
		}
		if t.Duration > due {
			c.count(s, t.Canary, true)
		}
	case s == hangSignal:
		c.count(s, t.Canary, t.FirstByte > limit.canary)
	case t.Canary:
		c.count(s, true, t.Duration > limit.canary)
	default:
		c.count(s, false, t.Duration > limit.stable)
	}
}

// skipTime is for a try of a pod that is warming up. Stable's tries of that moment have nothing to be compared with.
func (c *comparison) skipTime() {
	for _, s := range timedSignals {
		if c.open[s].Canary.Tries == 0 {
			c.open[s] = slice{}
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
	for s := range numSignals {
		open := &c.open[s]
		if open.opened.IsZero() {
			open.opened = now
		}
		hasCanary := open.Canary.Tries > 0
		// Side by side, thin traffic only keeps a slice open for longer.
		isStale := g.Trial.Kind == traffic.Alone || g.Trial.Kind == traffic.Apart && now.Sub(open.opened) > staleAfter
		switch {
		case hasCanary && open.Stable.Tries > 0:
			closed[s] = sumsOf(open.Compared, boundariesOf(s, g))
		case hasCanary && isStale:
			closed[s] = sumsOf(open.Compared, absolute(g.MaxErrors))
		case !isStale:
			continue
		}
		*open = slice{}
	}
	c.setLimits(g.Latency)
	return closed
}

func (c *comparison) setLimits(margin traffic.Margin) {
	if !c.baselineGrown || c.baseline.count() < minBaseline {
		return
	}
	c.baselineGrown = false
	limitsAt := func(quantile float64) limits {
		stable := c.baseline.quantile(quantile)
		byRatio := time.Duration(float64(stable) * margin.Ratio)
		byPlus := stable + time.Duration(margin.Plus*float64(time.Second))
		return limits{canary: max(byRatio, byPlus), stable: stable}
	}
	c.limits[medianSignal] = limitsAt(0.5)
	c.limits[tailSignal] = limitsAt(0.95)
	// Just under the report at hangAfter, and far out in the tail, where being a little slower makes little difference.
	hang := max(hangAfter-time.Millisecond, 2*c.limits[tailSignal].canary)
	c.limits[hangSignal] = limits{canary: hang, stable: hang}
}
