package xds

import (
	"errors"
	"io"
	"time"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Load counts the requests that one proxy finished on one cluster since its last report.
type Load struct {
	Cluster         string
	Success, Errors uint64
	// The requests are taken to fall in a span of length Period, which ended Age ago.
	// Envoy does not say when each was.
	Period, Age time.Duration
}

// loadReports is Envoy's load reporting service.
type loadReports struct{ *Server }

func (l loadReports) StreamLoadStats(stream loadv3.LoadReportingService_StreamLoadStatsServer) error {
	from, clusters, err := receiveReport(stream)
	connectionOf(stream.Context()).ticket.leave()
	if err != nil {
		return err
	}
	if err := l.admit(stream.Context(), from); err != nil {
		return err
	}
	r := &reporter{stream: stream}
	l.reporters.Store(from, r)
	defer l.reporters.CompareAndDelete(from, r)
	defer r.end()
	period := func() time.Duration { return l.periodOf(from.gateway) }
	// The first request counts too: after a reconnect, it holds what Envoy counted in between.
	for err == nil {
		sinceShortened := r.reported(period)
		l.count(from.gateway, clusters, sinceShortened)
		_, clusters, err = receiveReport(stream)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// receiveReport decodes only the clusters that had requests. Each report has the whole node and all
// of a gateway's clusters, and most of those are idle.
func receiveReport(stream grpc.ServerStream) (from node, clusters []*endpointv3.ClusterStats, err error) {
	const (
		nodeField         = 1 // of a LoadStatsRequest
		clusterStatsField = 2
	)
	var report mem.Buffer
	if err := stream.RecvMsg(&report); err != nil {
		return from, nil, err
	}
	defer report.Free()
	scanFields(report.ReadOnlyData(), func(field protowire.Number, raw []byte) bool {
		switch {
		case field == nodeField:
			from = parseNode(raw)
		case field == clusterStatsField && !isIdle(raw):
			cluster := &endpointv3.ClusterStats{}
			clusters = append(clusters, cluster)
			err = proto.Unmarshal(raw, cluster)
		}
		return err == nil
	})
	return from, clusters, err
}

// isIdle reports whether a ClusterStats message is well formed and has no upstream_locality_stats.
func isIdle(clusterStats []byte) bool {
	const localityStatsField = 2
	return scanFields(clusterStats, func(field protowire.Number, _ []byte) bool { return field != localityStatsField })
}

// count passes a report on to Options.Load. It keeps only the gateway's own clusters, so that a proxy
// cannot sway the analysis of a Rollout that it does not serve.
func (l loadReports) count(gateway string, clusters []*endpointv3.ClusterStats, sinceShortened time.Duration) {
	if len(clusters) == 0 || l.options.Load == nil {
		return
	}
	g := l.findGateway(gateway)
	if g == nil {
		return
	}
	var loads []Load
	for _, cluster := range clusters {
		load := loadOf(cluster, sinceShortened)
		if load.Success+load.Errors > 0 && g.hasCluster(load.Cluster) {
			loads = append(loads, load)
		}
	}
	if len(loads) > 0 {
		l.options.Load(loads)
	}
}

func loadOf(cluster *endpointv3.ClusterStats, sinceShortened time.Duration) Load {
	load := Load{
		Cluster: cluster.GetClusterName(),
		Errors:  cluster.GetTotalDroppedRequests(),
		Period:  cluster.GetLoadReportInterval().AsDuration(),
	}
	// If an update cut a long period short, date the counts before the update, so that it is blamed for no old request.
	if load.Period > sinceShortened+shortPeriod/2 {
		load.Period -= sinceShortened
		load.Age = sinceShortened
	}
	for _, locality := range cluster.GetUpstreamLocalityStats() {
		load.Success += locality.GetTotalSuccessfulRequests()
		load.Errors += locality.GetTotalErrorRequests()
	}
	return load
}

func (g *gateway) hasCluster(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.find(Key{Cluster, name})
	return s != nil && !s.current.absent
}
