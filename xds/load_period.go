package xds

import (
	"sync"
	"sync/atomic"
	"time"

	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

// The period is Envoy's load_reporting_interval. Envoy repeats its node, with some 60 KB of extensions, in
// each load report, so the period is long unless someone needs fresh counts. Each response that we send
// makes Envoy start a new period, keeping the counts so far.
const (
	shortPeriod = time.Second
	longPeriod  = 6 * time.Second
	// maxLoadDelay is for how long new clusters may put off a report. After that they start a hurried period.
	maxLoadDelay  = 3 * shortPeriod
	hurriedPeriod = 100 * time.Millisecond
	// maxRestartBytes bounds what new clusters cost between two reports, as each response names all clusters.
	maxRestartBytes = 256 << 10
)

// PaceReports says which gateways' counts must be fresh. The proxies of other gateways report less often.
// Until the first call, all are fresh. It waits for no proxy.
func (s *Server) PaceReports(fresh func(gateway string) bool) {
	s.needsFreshLoad.Store(&fresh)
	go s.updateReporters(fresh)
}

// updateReporters tells the proxies of some gateways of new clusters, or of a shorter period.
// Each gets one goroutine, so that one that has stopped reading holds up no other.
func (s *Server) updateReporters(wanted func(gateway string) bool) {
	for _, value := range s.reporters.Range {
		r := value.(*reporter)
		if wanted(r.gateway) && r.updateDue.CompareAndSwap(false, true) {
			go r.update()
		}
	}
}

func (s *Server) periodOf(gateway string) time.Duration {
	fresh := s.needsFreshLoad.Load()
	if fresh == nil || (*fresh)(gateway) {
		return shortPeriod
	}
	return longPeriod
}

// reporter is the sending side of a load stream. It asks the server under its mutex, so
// that a change takes effect either in reported or in update.
type reporter struct {
	server  *Server
	gateway string
	// updateDue says that a call of update is waiting for the mutex.
	updateDue atomic.Bool

	mu     sync.Mutex
	stream grpc.ServerStream // nil once it has ended
	// period and listVersion are the last that were sent.
	period      time.Duration
	listVersion uint64
	restarts    restarts
}

// restarts describes the periods that were cut short since the last report. Its times are zero if none was.
type restarts struct {
	first time.Time
	// ofLongPeriod is when a long period was cut short.
	ofLongPeriod time.Time
	bytes        int
}

// reported notes that a report has come, and sets the next period. It returns how long ago a long
// period was cut short, or 0.
func (r *reporter) reported() (sinceShortened time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.restarts.ofLongPeriod.IsZero() {
		sinceShortened = time.Since(r.restarts.ofLongPeriod)
	}
	r.restarts = restarts{}
	period := r.server.periodOf(r.gateway)
	list := r.server.clustersToReport(r.gateway)
	if period != r.period || list.version != r.listVersion {
		r.send(period, list)
	}
	return sinceShortened
}

// update starts a short period, if there is news that should not wait for the next report.
func (r *reporter) update() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.updateDue.Store(false)
	if r.restarts.bytes >= maxRestartBytes {
		return
	}
	list := r.server.clustersToReport(r.gateway)
	tooSlow := r.period > r.server.periodOf(r.gateway)
	if list.version == r.listVersion && !tooSlow {
		return
	}
	if r.restarts.first.IsZero() {
		r.restarts.first = time.Now()
	}
	if r.period == longPeriod {
		r.restarts.ofLongPeriod = time.Now()
	}
	r.restarts.bytes += len(list.encoded)
	period := shortPeriod
	if time.Since(r.restarts.first) >= maxLoadDelay {
		period = hurriedPeriod
	}
	r.send(period, list)
}

func (r *reporter) send(period time.Duration, list clusterList) {
	r.period = period
	r.listVersion = list.version
	if r.stream == nil {
		return
	}
	// A duration always encodes, and a broken stream fails its next Recv too.
	interval, _ := proto.Marshal(&loadv3.LoadStatsResponse{LoadReportingInterval: durationpb.New(period)})
	_ = r.stream.SendMsg(response{list.encoded, mem.SliceBuffer(interval)})
}

func (r *reporter) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stream = nil
}
