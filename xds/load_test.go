package xds

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

func TestLoadReportsCountTheGatewaysOwnBusyClusters(t *testing.T) {
	reports := make(chan []Load, 2)
	r := startRig(t, Options{Load: func(loads []Load) { reports <- loads }})
	r.Apply("g", Change{Mode: Served, Put: []Resource{fake(Cluster, "busy", ""), fake(Cluster, "idle", "")}})
	r.Apply("other", Change{Mode: Served, Put: []Resource{fake(Cluster, "foreign", "")}})
	tcp := fake(Cluster, "tcp", "")
	tcp.Unreported = true
	r.Apply("g", Change{Mode: Served, Put: []Resource{tcp}})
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
				{ClusterName: "tcp", UpstreamLocalityStats: localities},
			}},
		)
		if err != nil {
			t.Fatal(err)
		}
		select {
		case got := <-reports:
			// One of the dropped requests is also a locality's error.
			if want := []Load{{Cluster: "busy", Success: 7, Errors: 3}}; !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		case <-r.ctx.Done():
			t.Fatal("no report")
		}
	}
}

// responses notes what is sent on a load stream.
type responses struct {
	grpc.ServerStream
	mu      sync.Mutex
	periods []time.Duration
	// clusters are those of the last response.
	clusters []string
}

func (r *responses) SendMsg(m any) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var sent loadv3.LoadStatsResponse
	err := proto.Unmarshal(mem.BufferSlice(m.(response)).Materialize(), &sent)
	r.periods = append(r.periods, sent.GetLoadReportingInterval().AsDuration())
	r.clusters = sent.GetClusters()
	return err
}

// loadRig is one load stream of the gateway g. It needs a synctest bubble.
type loadRig struct {
	*Server
	sent     *responses
	reporter *reporter
	counter  loadCounter
	// loads are those of the last report.
	loads []Load
}

func newLoadRig() *loadRig {
	r := &loadRig{sent: &responses{}}
	r.Server = &Server{options: Options{Load: func(loads []Load) { r.loads = loads }}, gateways: map[string]*gateway{}}
	r.reporter = &reporter{server: r.Server, gateway: "g", stream: r.sent}
	r.counter = loadCounter{server: r.Server, gateway: "g"}
	r.reporters.Store(node{"g", "p"}, r.reporter)
	return r
}

func (r *loadRig) addCluster(name string) {
	r.Apply("g", Change{Mode: Served, Put: []Resource{fake(Cluster, name, "")}})
	synctest.Wait()
}

func (r *loadRig) report(clusters ...*endpointv3.ClusterStats) {
	synctest.Wait()
	r.loads = nil
	r.counter.count(clusters, r.reporter.reported())
}

func TestNewClustersAreNamedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newLoadRig()
		r.report() // before the gateway exists
		r.addCluster("a")
		r.addCluster("b")
		r.addCluster("b")
		r.Apply("other", Change{Mode: Served, Put: []Resource{fake(Cluster, "foreign", "")}})
		r.Apply("g", Change{Mode: Served, Drop: []Key{{Cluster, "a"}}, Put: []Resource{fake(Table, "t", "")}})
		r.addCluster("c")
		if want := []string{"b", "c"}; !slices.Equal(r.sent.clusters, want) || len(r.sent.periods) != 4 {
			t.Errorf("response %d names %v, want the fourth to name %v", len(r.sent.periods), r.sent.clusters, want)
		}
	})
}

func TestNewClustersCannotPutOffLoadReportsForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newLoadRig()
		for i := range 4 {
			r.addCluster(fmt.Sprint(i))
			time.Sleep(maxLoadDelay / 2)
		}
		r.report()
		want := []time.Duration{shortPeriod, shortPeriod, hurriedPeriod, hurriedPeriod, shortPeriod}
		if !slices.Equal(r.sent.periods, want) {
			t.Errorf("the periods are %v, want %v", r.sent.periods, want)
		}
	})
}

func TestLongListsOfClustersWaitForTheNextReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newLoadRig()
		for i := range 20 {
			r.addCluster(fmt.Sprintf("%0*d", maxRestartBytes/2, i))
		}
		r.report()
		if len(r.sent.periods) != 3 || len(r.sent.clusters) != 20 {
			t.Errorf("response %d names %d clusters, want the third to name all 20", len(r.sent.periods), len(r.sent.clusters))
		}
	})
}

// stalled is a load stream whose proxy reads nothing.
type stalled struct {
	grpc.ServerStream
	resume chan struct{}
}

func (s stalled) SendMsg(any) error {
	<-s.resume
	return nil
}

func TestStalledLoadStreamsHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newLoadRig()
		stream := stalled{resume: make(chan struct{})}
		defer close(stream.resume)
		for i := range 1000 {
			r.reporters.Store(node{"g", fmt.Sprint(i)}, &reporter{server: r.Server, gateway: "g", stream: stream})
		}
		r.addCluster("a")
		if len(r.sent.clusters) != 1 {
			t.Errorf("the proxy that reads was told of %v", r.sent.clusters)
		}
	})
}

func TestALongPeriodIsCutShortAndCountsAsBefore(t *testing.T) {
	for name, event := range map[string]func(*loadRig){
		"an update":     func(r *loadRig) { r.PaceReports(func(gateway string) bool { return gateway == "g" }) },
		"a new cluster": func(r *loadRig) { r.addCluster("third") },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newLoadRig()
			stats := func(cluster string, period time.Duration) *endpointv3.ClusterStats {
				return &endpointv3.ClusterStats{
					ClusterName:          cluster,
					TotalDroppedRequests: 1,
					LoadReportInterval:   durationpb.New(period),
				}
			}
			r.addCluster("old")
			r.addCluster("new")
			r.sent.periods = nil

			r.PaceReports(func(gateway string) bool { return gateway == "other" })
			r.report()
			time.Sleep(5 * time.Second)
			event(r)
			time.Sleep(time.Second)
			r.PaceReports(func(string) bool { return false })
			r.report(stats("old", 6*time.Second), stats("new", time.Second))
			got := r.loads
			r.report()

			if want := []time.Duration{longPeriod, shortPeriod, longPeriod}; !slices.Equal(r.sent.periods, want) {
				t.Errorf("%s: the periods are %v, want %v", name, r.sent.periods, want)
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
