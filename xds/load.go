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
	// They are taken to be from a time of this length, which ended Age ago. Envoy does not say when they were.
	Period, Age time.Duration
}

// node identifies a proxy across its ADS and load streams.
type node struct{ gateway, id string }

// loadReports is Envoy's load reporting service.
type loadReports struct{ *Server }

func (l loadReports) StreamLoadStats(stream loadv3.LoadReportingService_StreamLoadStatsServer) error {
	n, clusters, err := receiveReport(stream)
	linkOf(stream.Context()).pass.leave()
	if err != nil {
		return err
	}
	if err := l.admit(stream.Context(), n.id, n.gateway); err != nil {
		return err
	}
	r := &reporter{stream: stream}
	l.reporters.Store(n, r)
	defer l.reporters.CompareAndDelete(n, r)
	defer r.end()
	period := func() time.Duration { return l.periodOf(n.gateway) }
	// After a reconnect, the first request holds what was counted in between.
	for err == nil {
		l.count(n.gateway, clusters, r.reported(period))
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
	const nodeField, clusterStats, localityStats protowire.Number = 1, 2, 2
	var report mem.Buffer
	if err := stream.RecvMsg(&report); err != nil {
		return from, nil, err
	}
	defer report.Free()
	scan(report.ReadOnlyData(), func(field protowire.Number, raw []byte) bool {
		if field == nodeField {
			id, gateway := pair(raw)
			from = node{string(gateway), string(id)}
		}
		if field == clusterStats && !scan(raw, func(inner protowire.Number, _ []byte) bool { return inner != localityStats }) {
			cluster := &endpointv3.ClusterStats{}
			clusters = append(clusters, cluster)
			err = proto.Unmarshal(raw, cluster)
		}
		return err == nil
	})
	return from, clusters, err
}

// count keeps the gateway's own clusters, so that a proxy cannot sway the analysis of a Rollout that it does not serve.
func (l loadReports) count(gateway string, clusters []*endpointv3.ClusterStats, sinceHurry time.Duration) {
	if len(clusters) == 0 || l.options.Load == nil {
		return
	}
	g := l.known(gateway)
	if g == nil {
		return
	}
	var loads []Load
	for _, cluster := range clusters {
		load := Load{Cluster: cluster.GetClusterName(), Errors: cluster.GetTotalDroppedRequests(), Period: cluster.GetLoadReportInterval().AsDuration()}
		// A long period that an update has cut short counts as before it, so that no old request is laid to the update.
		if load.Period > sinceHurry+shortPeriod/2 {
			load.Period -= sinceHurry
			load.Age = sinceHurry
		}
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
