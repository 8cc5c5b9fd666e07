package xds

import (
	"time"

	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Load counts the requests that one proxy finished on one cluster since its last report.
type Load struct {
	Cluster         string
	Success, Errors uint64
}

const loadInterval = time.Second

// loadReports is Envoy's load reporting service.
type loadReports struct{ *Server }

func (l loadReports) StreamLoadStats(stream loadv3.LoadReportingService_StreamLoadStatsServer) error {
	req, err := stream.Recv()
	if err != nil {
		return err
	}
	gateway := req.GetNode().GetCluster()
	if err := l.admit(stream.Context(), req.GetNode().GetId(), gateway); err != nil {
		return err
	}
	err = stream.Send(&loadv3.LoadStatsResponse{SendAllClusters: true, LoadReportingInterval: durationpb.New(loadInterval)})
	for err == nil {
		if req, err = stream.Recv(); err == nil && l.options.Load != nil {
			l.options.Load(l.loads(gateway, req))
		}
	}
	return err
}

// loads keeps the gateway's own clusters, so that a proxy cannot sway the analysis of a Rollout that it does not serve.
func (l loadReports) loads(gateway string, req *loadv3.LoadStatsRequest) []Load {
	l.mu.Lock()
	g := l.gateways[gateway]
	l.mu.Unlock()
	if g == nil {
		return nil
	}
	var loads []Load
	for _, cluster := range req.GetClusterStats() {
		load := Load{Cluster: cluster.GetClusterName(), Errors: cluster.GetTotalDroppedRequests()}
		for _, locality := range cluster.GetUpstreamLocalityStats() {
			load.Success += locality.GetTotalSuccessfulRequests()
			load.Errors += locality.GetTotalErrorRequests()
		}
		if load.Success+load.Errors > 0 && g.serves(load.Cluster) {
			loads = append(loads, load)
		}
	}
	return loads
}

func (g *gateway) serves(cluster string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.find(Key{Cluster, cluster})
	return s != nil && !s.current.gone
}
