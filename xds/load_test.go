package xds

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
)

func TestLoadReportsCountTheGatewaysOwnBusyClusters(t *testing.T) {
	reports := make(chan []Load, 2)
	r := startRig(t, Options{Load: func(loads []Load) { reports <- loads }})
	r.Apply("g", Change{Mode: Served, Put: []Resource{fake(Cluster, "busy", ""), fake(Cluster, "idle", "")}})
	r.Apply("other", Change{Mode: Served, Put: []Resource{fake(Cluster, "foreign", "")}})
	stream, err := loadv3.NewLoadReportingServiceClient(r.dial("p", "g").conn).StreamLoadStats(r.ctx)
	if err != nil {
		t.Fatal(err)
	}
	localities := []*endpointv3.UpstreamLocalityStats{{TotalSuccessfulRequests: 5, TotalErrorRequests: 1}, {TotalSuccessfulRequests: 2}}
	// The first request counts too, and a later one cannot change gateway.
	for _, gateway := range []string{"g", "other"} {
		err := stream.Send(&loadv3.LoadStatsRequest{Node: &corev3.Node{Id: "p", Cluster: gateway}, ClusterStats: []*endpointv3.ClusterStats{
			{ClusterName: "idle"},
			{ClusterName: "busy", UpstreamLocalityStats: localities, TotalDroppedRequests: 3},
			{ClusterName: "foreign", UpstreamLocalityStats: localities},
		}})
		if err != nil {
			t.Fatal(err)
		}
		select {
		case got := <-reports:
			if want := []Load{{"busy", 7, 4}}; !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		case <-r.ctx.Done():
			t.Fatal("no report")
		}
	}
}

// periods counts the responses on a load stream.
type periods struct {
	loadv3.LoadReportingService_StreamLoadStatsServer
	started int
}

func (p *periods) Send(*loadv3.LoadStatsResponse) error { p.started++; return nil }

func TestNewClustersCannotPutOffLoadReportsForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Server
		stream, n := &periods{}, node{"g", "p"}
		r := &reporter{stream: stream}
		r.reported.Store(new(time.Now()))
		s.reporters.Store(n, r)
		for range 100 {
			s.clustersChanged(n)
			time.Sleep(maxLoadDelay / 10)
		}
		if stream.started != 10 {
			t.Errorf("%d periods were started with no report in between, want the 10 that fit in %v", stream.started, maxLoadDelay)
		}
	})
}
