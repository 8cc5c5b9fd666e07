package xds

import (
	"errors"
	"io"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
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
	// Hangs counts the requests whose client gave up, or that have had no result for 5 s.
	// A result that comes after that is in Success or Errors as well.
	Hangs uint64
	// The requests are taken to fall in a span of length Period, which ended Age ago.
	// Envoy does not say when each was.
	Period, Age time.Duration
}

// loadReports is Envoy's load reporting service.
type loadReports struct{ *Server }

func (l loadReports) StreamLoadStats(stream loadv3.LoadReportingService_StreamLoadStatsServer) error {
	var from node
	counter := loadCounter{server: l.Server}
	clusters, err := receiveReport(stream, func(message []byte) {
		from = parseNode(message)
		counter.gateway = from.gateway
		counter.seesAllResults = reportsAllResults(message)
	})
	connectionOf(stream.Context()).ticket.leave()
	if err != nil {
		return err
	}
	if err := l.admit(stream.Context(), from); err != nil {
		return err
	}
	r := &reporter{server: l.Server, gateway: from.gateway, stream: stream}
	l.reporters.Store(from, r)
	defer l.reporters.CompareAndDelete(from, r)
	defer r.end()
	// The first request counts too: after a reconnect, it holds what Envoy counted in between.
	for err == nil {
		counter.count(clusters, r.reported())
		clusters, err = receiveReport(stream, func([]byte) {})
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// receiveReport decodes only the clusters that had requests. Each report has the whole node and all
// of a gateway's clusters, and most of those are idle.
func receiveReport(stream grpc.ServerStream, readNode func([]byte)) (clusters []*endpointv3.ClusterStats, err error) {
	const (
		nodeField         = 1 // of a LoadStatsRequest
		clusterStatsField = 2
	)
	var report mem.Buffer
	if err := stream.RecvMsg(&report); err != nil {
		return nil, err
	}
	defer report.Free()
	scanFields(report.ReadOnlyData(), func(field protowire.Number, raw []byte) bool {
		switch {
		case field == nodeField:
			readNode(raw)
		case field == clusterStatsField && !isIdle(raw):
			cluster := &endpointv3.ClusterStats{}
			clusters = append(clusters, cluster)
			err = proto.Unmarshal(raw, cluster)
		}
		return err == nil
	})
	return clusters, err
}

// isIdle reports whether a ClusterStats message is well formed and tells of no request.
func isIdle(clusterStats []byte) bool {
	const (
		localityStatsField = 2
		droppedField       = 3
	)
	for len(clusterStats) > 0 {
		field, _, length := protowire.ConsumeField(clusterStats)
		if length < 0 || field == localityStatsField || field == droppedField {
			return false
		}
		clusterStats = clusterStats[length:]
	}
	return true
}

// reportsAllResults reports whether a Node is Envoy 1.39 or later.
// An older one may call a cluster idle, and drop its results, in a period with no new request.
func reportsAllResults(node []byte) bool {
	const buildVersionField = 8
	var build corev3.BuildVersion
	_ = proto.Unmarshal(fieldOf(node, buildVersionField), &build) // A version that cannot be read counts as old.
	version := build.GetVersion()
	return version.GetMajorNumber() > 1 || version.GetMinorNumber() >= 39
}
