package xds

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Load counts the requests that one proxy finished on one cluster since its last report.
type Load struct {
	Cluster         string
	Success, Errors uint64
}

const (
	loadInterval = time.Second
	// Each response starts Envoy's period anew, so there is none once a report is this long in coming.
	maxLoadDelay = 3 * loadInterval
)

// node identifies a proxy across its ADS and load streams.
type node struct{ gateway, id string }

// reporter is the sending side of a load stream.
type reporter struct {
	reported atomic.Pointer[time.Time]

	mu     sync.Mutex
	stream loadv3.LoadReportingService_StreamLoadStatsServer // nil once it has ended
}

func (r *reporter) startPeriod() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stream != nil {
		// A broken stream fails its next Recv too.
		_ = r.stream.Send(&loadv3.LoadStatsResponse{SendAllClusters: true, LoadReportingInterval: durationpb.New(loadInterval)})
	}
}

func (r *reporter) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stream = nil
}

// clustersChanged starts a new load period, as Envoy discards a new cluster's counts until then.
// Called before the ACK is booked, it reaches the proxy ahead of any route to that cluster.
func (s *Server) clustersChanged(n node) {
	if found, ok := s.reporters.Load(n); ok {
		if r := found.(*reporter); time.Since(*r.reported.Load()) < maxLoadDelay {
			r.startPeriod()
		}
	}
}

// loadReports is Envoy's load reporting service.
type loadReports struct{ *Server }

func (l loadReports) StreamLoadStats(stream loadv3.LoadReportingService_StreamLoadStatsServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	n := node{first.GetNode().GetCluster(), first.GetNode().GetId()}
	if err := l.admit(stream.Context(), n.id, n.gateway); err != nil {
		return err
	}
	r := &reporter{stream: stream}
	r.reported.Store(new(time.Now()))
	l.reporters.Store(n, r)
	defer l.reporters.CompareAndDelete(n, r)
	defer r.end()
	r.startPeriod()
	// After a reconnect, the first request holds what was counted in between.
	for clusters := first.GetClusterStats(); err == nil; clusters, err = receiveBusy(stream) {
		r.reported.Store(new(time.Now()))
		l.count(n.gateway, clusters)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// receiveBusy decodes only the clusters that had requests. Each report lists all of a gateway's
// clusters, every second, and most are idle.
func receiveBusy(stream grpc.ServerStream) (clusters []*endpointv3.ClusterStats, err error) {
	const clusterStats, localityStats protowire.Number = 2, 2
	var report mem.Buffer
	if err := stream.RecvMsg(&report); err != nil {
		return nil, err
	}
	defer report.Free()
	scan(report.ReadOnlyData(), func(field protowire.Number, raw []byte) bool {
		if field == clusterStats && !scan(raw, func(inner protowire.Number, _ []byte) bool { return inner != localityStats }) {
			cluster := &endpointv3.ClusterStats{}
			clusters, err = append(clusters, cluster), proto.Unmarshal(raw, cluster)
		}
		return err == nil
	})
	return clusters, err
}

// count keeps the gateway's own clusters, so that a proxy cannot sway the analysis of a Rollout that it does not serve.
func (l loadReports) count(gateway string, clusters []*endpointv3.ClusterStats) {
	if len(clusters) == 0 || l.options.Load == nil {
		return
	}
	g := l.known(gateway)
	if g == nil {
		return
	}
	var loads []Load
	for _, cluster := range clusters {
		load := Load{Cluster: cluster.GetClusterName(), Errors: cluster.GetTotalDroppedRequests()}
		for _, locality := range cluster.GetUpstreamLocalityStats() {
			load.Success += locality.GetTotalSuccessfulRequests()
			load.Errors += locality.GetTotalErrorRequests()
		}
		if load.Success+load.Errors > 0 && g.serves(load.Cluster) {
			loads = append(loads, load)
		}
	}
	if len(loads) > 0 {
		l.options.Load(loads)
	}
}

func (g *gateway) serves(cluster string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.find(Key{Cluster, cluster})
	return s != nil && !s.current.gone
}
