package main

import (
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// reportsCase counts what a real Envoy with no requests sends to serve, during an update and outside one.
func (b *bench) reportsCase() {
	w := b.world("reports", 1)
	b.progress("reports: one Envoy")
	r := b.envoyRig(w)
	r.nextReport()
	updating, short := r.upstreamRate()
	r.app.deleteRevision(r.app.promote())
	// The periods are short until serve has seen the end of the update.
	r.nextReport()
	calm, interval := r.upstreamRate()
	for tries := 0; tries < 5 && interval < 2*short; tries++ {
		calm, interval = r.upstreamRate()
	}
	b.record("reports", size{1, 1}, ours,
		figure{"in an update", updating, "B/s"},
		figure{"outside one", calm, "B/s"},
		millis("between its reports", interval))
	b.atMost("what an idle Envoy sends outside an update against in one", calm/updating, 0.2, "x")
	r.stop()
}

// upstreamRate is called just after a load report, and measures until the next. It counts all bytes
// on both connections.
func (r *envoyRig) upstreamRate() (bytesPerSecond float64, interval time.Duration) {
	sent := func() int { return r.envoy.Stat(r.app.t, "cluster.rollout-xds.", "upstream_cx_tx_bytes_total") }
	before := sent()
	start := time.Now()
	r.nextReport()
	interval = time.Since(start)
	return float64(sent()-before) / interval.Seconds(), interval
}

func (r *envoyRig) nextReport() {
	// Envoy counts its reports as responses.
	reports := func() int { return r.envoy.Stat(r.app.t, "load_reporter.responses") }
	before := reports()
	// lab.Until would look too seldom to time a second.
	for start := time.Now(); reports() == before; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > lab.Patience {
			r.app.t.Fatalf("Envoy sends no load report")
		}
	}
}
