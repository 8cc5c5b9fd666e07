package xds

import (
	"sync"
	"time"

	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"
)

// The period is Envoy's load_reporting_interval. Envoy repeats its node, with some 60 KB of extensions, in
// each load report, so the period is long unless someone needs fresh counts. Each response that we send
// makes Envoy start a new period, keeping the counts so far.
const (
	shortPeriod = time.Second
	longPeriod  = 6 * time.Second
	// maxLoadDelay is for how long new clusters may keep restarting the period, and so putting off a report.
	maxLoadDelay = 3 * shortPeriod
)

// PaceReports says which gateways' counts must be fresh. The proxies of other gateways report less often.
// Until the first call, all are fresh. It waits for no proxy.
func (s *Server) PaceReports(fresh func(gateway string) bool) {
	s.needsFreshLoad.Store(&fresh)
	go s.shortenPeriods(fresh)
}

// shortenPeriods tells several proxies at a time, so that one that has stopped reading holds up no other.
func (s *Server) shortenPeriods(fresh func(gateway string) bool) {
	var group errgroup.Group
	group.SetLimit(64)
	for n, r := range s.reporters.Range {
		if !fresh(n.(node).gateway) {
			continue
		}
		group.Go(func() error {
			r.(*reporter).shortenPeriod()
			return nil
		})
	}
	_ = group.Wait()
}

func (s *Server) periodOf(gateway string) time.Duration {
	fresh := s.needsFreshLoad.Load()
	if fresh == nil || (*fresh)(gateway) {
		return shortPeriod
	}
	return longPeriod
}

// clustersChanged starts a new period, as Envoy discards a new cluster's counts until then. Call it before
// the CDS ACK is recorded, so that the new period reaches the proxy ahead of any route to that cluster.
func (s *Server) clustersChanged(n node) {
	if r, ok := s.reporters.Load(n); ok {
		r.(*reporter).restartPeriod()
	}
}

// reporter is the sending side of a load stream.
type reporter struct {
	mu     sync.Mutex
	stream loadv3.LoadReportingService_StreamLoadStatsServer // nil once it has ended
	// period is the last that was sent.
	period time.Duration
	// firstRestart is when a period was first cut short since the last report. It is zero if none was.
	firstRestart time.Time
	// shortened is when a long period was cut short since the last report. It is zero if none was.
	shortened time.Time
}

// reported notes that a report has come, and sets the next period. It returns how long ago a long
// period was cut short, or 0.
func (r *reporter) reported(nextPeriod func() time.Duration) (sinceShortened time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.shortened.IsZero() {
		sinceShortened = time.Since(r.shortened)
	}
	r.firstRestart = time.Time{}
	r.shortened = time.Time{}
	// Asking under the mutex means that a call of PaceReports takes effect either here or in shortenPeriod.
	if next := nextPeriod(); next != r.period {
		r.send(next)
	}
	return sinceShortened
}

func (r *reporter) shortenPeriod() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.period == longPeriod {
		r.startShortPeriod()
	}
}

func (r *reporter) restartPeriod() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.firstRestart.IsZero() || time.Since(r.firstRestart) < maxLoadDelay {
		r.startShortPeriod()
	}
}

func (r *reporter) startShortPeriod() {
	if r.firstRestart.IsZero() {
		r.firstRestart = time.Now()
	}
	if r.period == longPeriod {
		r.shortened = time.Now()
	}
	r.send(shortPeriod)
}

func (r *reporter) send(period time.Duration) {
	r.period = period
	if r.stream != nil {
		// A broken stream fails its next Recv too.
		_ = r.stream.Send(&loadv3.LoadStatsResponse{SendAllClusters: true, LoadReportingInterval: durationpb.New(period)})
	}
}

func (r *reporter) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stream = nil
}
