package xds

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"google.golang.org/protobuf/types/known/durationpb"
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
	localities := []*endpointv3.UpstreamLocalityStats{
		{TotalSuccessfulRequests: 5, TotalErrorRequests: 1},
		{TotalSuccessfulRequests: 2},
	}
	// The first request counts too, and a later one cannot change gateway.
	for _, gateway := range []string{"g", "other"} {
		err := stream.Send(
			&loadv3.LoadStatsRequest{Node: &corev3.Node{Id: "p", Cluster: gateway}, ClusterStats: []*endpointv3.ClusterStats{
				{ClusterName: "idle"},
				{ClusterName: "busy", UpstreamLocalityStats: localities, TotalDroppedRequests: 3},
				{ClusterName: "foreign", UpstreamLocalityStats: localities},
			}},
		)
		if err != nil {
			t.Fatal(err)
		}
		select {
		case got := <-reports:
			if want := []Load{{Cluster: "busy", Success: 7, Errors: 4}}; !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		case <-r.ctx.Done():
			t.Fatal("no report")
		}
	}
}

// periods notes the responses on a load stream.
type periods struct {
	loadv3.LoadReportingService_StreamLoadStatsServer
	started []time.Duration
}

func (p *periods) Send(response *loadv3.LoadStatsResponse) error {
	p.started = append(p.started, response.GetLoadReportingInterval().AsDuration())
	return nil
}

func TestNewClustersCannotPutOffLoadReportsForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Server
		stream, n := &periods{}, node{"g", "p"}
		s.reporters.Store(n, &reporter{stream: stream})
		for range 100 {
			s.clustersChanged(n)
			time.Sleep(maxLoadDelay / 10)
		}
		if len(stream.started) != 10 {
			t.Errorf(
				"%d periods were started with no report in between, want the 10 that fit in %v",
				len(stream.started),
				maxLoadDelay,
			)
		}
	})
}

func TestALongPeriodIsCutShortAndCountsAsBefore(t *testing.T) {
	for name, event := range map[string]func(*Server){
		"an update":     func(s *Server) { s.PaceReports(func(gateway string) bool { return gateway == "g" }) },
		"a new cluster": func(s *Server) { s.clustersChanged(node{"g", "p"}) },
	} {
		synctest.Test(t, func(t *testing.T) {
			var got []Load
			s := &Server{options: Options{Load: func(loads []Load) { got = loads }}, gateways: map[string]*gateway{}}
			s.Apply("g", Change{Mode: Served, Put: []Resource{fake(Cluster, "old", ""), fake(Cluster, "new", "")}})
			stream := &periods{}
			r := &reporter{stream: stream}
			s.reporters.Store(node{"g", "p"}, r)
			report := func(clusters ...*endpointv3.ClusterStats) {
				loadReports{s}.count("g", clusters, r.reported(func() time.Duration { return s.periodOf("g") }))
			}
			stats := func(cluster string, period time.Duration) *endpointv3.ClusterStats {
				return &endpointv3.ClusterStats{
					ClusterName:          cluster,
					TotalDroppedRequests: 1,
					LoadReportInterval:   durationpb.New(period),
				}
			}

			s.PaceReports(func(gateway string) bool { return gateway == "other" })
			report()
			time.Sleep(5 * time.Second)
			event(s)
			time.Sleep(time.Second)
			s.PaceReports(func(string) bool { return false })
			report(stats("old", 6*time.Second), stats("new", time.Second))
			report()

			if want := []time.Duration{longPeriod, shortPeriod, longPeriod}; !slices.Equal(stream.started, want) {
				t.Errorf("%s: the periods are %v, want %v", name, stream.started, want)
			}
			want := []Load{
				{Cluster: "old", Errors: 1, Period: 5 * time.Second, Age: time.Second},
				{Cluster: "new", Errors: 1, Period: time.Second},
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s: got %v, want %v", name, got, want)
			}
		})
	}
}
