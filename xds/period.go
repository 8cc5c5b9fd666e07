package xds

import (
	"sync"
	"time"

	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Envoy repeats its node, with some 60 KB of extensions, in each load report. So the period is long
// unless someone needs fresh counts. A response starts a new period and keeps the counts so far.
const (
	shortPeriod = time.Second
	longPeriod  = 6 * time.Second
	// maxLoadDelay is for how long new clusters may keep putting off a report.
	maxLoadDelay = 3 * shortPeriod
)

// PaceReports says whose counts must be fresh. The proxies of other gateways report less often. Until
// the first call, all are fresh. It waits for no proxy.
func (s *Server) PaceReports(fresh func(gateway string) bool) {
	s.fresh.Store(&fresh)
	go s.hurry(fresh)
}

// hurry tells several proxies at a time, so that one that has stopped reading holds up no other.
func (s *Server) hurry(fresh func(gateway string) bool) {
	var group errgroup.Group
	group.SetLimit(64)
	for key, value := range s.reporters.Range {
		if fresh(key.(node).gateway) {
			group.Go(func() error { value.(*reporter).hurry(); return nil })
		}
	}
	_ = group.Wait()
}

func (s *Server) periodOf(gateway string) time.Duration {
	if fresh := s.fresh.Load(); fresh != nil && !(*fresh)(gateway) {
		return longPeriod
	}
	return shortPeriod
}

// clustersChanged starts a new load period, as Envoy discards a new cluster's counts until then.
// Called before the ACK is booked, it reaches the proxy ahead of any route to that cluster.
func (s *Server) clustersChanged(n node) {
	if found, ok := s.reporters.Load(n); ok {
		found.(*reporter).restart()
	}
}

// reporter is the sending side of a load stream.
type reporter struct {
	mu     sync.Mutex
	stream loadv3.LoadReportingService_StreamLoadStatsServer // nil once it has ended
	// period is the last that was sent.
	period time.Duration
	// Since the last report, putOff is when a period was first cut short, and hurried when a long one was.
	putOff, hurried time.Time
}

// reported sets the next period. It returns how long ago a long one was cut short, if it was.
func (r *reporter) reported(period func() time.Duration) (sinceHurry time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.hurried.IsZero() {
		sinceHurry = time.Since(r.hurried)
	}
	r.putOff = time.Time{}
	r.hurried = time.Time{}
	// Asking under the mutex means that a change of pace is seen here or by hurry.
	if next := period(); next != r.period {
		r.send(next)
	}
	return sinceHurry
}

func (r *reporter) hurry() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.period == longPeriod {
		r.cutShort()
	}
}

func (r *reporter) restart() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.putOff.IsZero() || time.Since(r.putOff) < maxLoadDelay {
		r.cutShort()
	}
}

func (r *reporter) cutShort() {
	if r.putOff.IsZero() {
		r.putOff = time.Now()
	}
	if r.period == longPeriod {
		r.hurried = time.Now()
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
