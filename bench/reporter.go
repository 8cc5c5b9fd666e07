package main

import (
	"context"
	"math/rand/v2"
	"time"

	loadv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rollout-xds/rollout-xds/xds"
)

// loadRetry is Envoy's fixed wait after a load stream has ended.
const loadRetry = 5 * time.Second

// reportLoad keeps a load stream open until ctx ends. The stream has a connection of its own, as the
// bootstrap allows only one stream on each.
func (p *proxy) reportLoad(ctx context.Context) {
	for ctx.Err() == nil {
		if conn, err := connection(p.fleet.Server); err == nil {
			p.reportOn(ctx, conn)
			_ = conn.Close()
		}
		select {
		case <-ctx.Done():
		case <-time.After(loadRetry):
		}
	}
}

// reportOn serves one load stream. As in Envoy, each response and each report starts a period of the server's length.
func (p *proxy) reportOn(ctx context.Context, conn *grpc.ClientConn) {
	bothWays := &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}
	stream, err := conn.NewStream(ctx, bothWays, loadv3.LoadReportingService_StreamLoadStats_FullMethodName)
	if err != nil || stream.SendMsg(p.withNode(1, nil)) != nil {
		return
	}
	intervals := make(chan time.Duration)
	go readIntervals(stream, intervals)
	var interval time.Duration
	var due <-chan time.Time
	counted := false
	for began := time.Now(); ; due = time.After(interval) {
		select {
		case next, open := <-intervals:
			if !open {
				return
			}
			interval = next
		case <-due:
			_ = stream.SendMsg(p.withNode(1, p.clusterStats(time.Since(began)))) // The next receive reports a broken stream.
			began = time.Now()
			if !counted {
				counted = true
				p.fleet.reporting.Add(1)
				defer p.fleet.reporting.Add(-1)
			}
		}
	}
}

func readIntervals(stream grpc.ClientStream, intervals chan<- time.Duration) {
	defer close(intervals)
	var buffer mem.Buffer
	for stream.RecvMsg(&buffer) == nil {
		var response loadv3.LoadStatsResponse
		err := proto.Unmarshal(buffer.ReadOnlyData(), &response)
		buffer.Free()
		if err != nil {
			return
		}
		intervals <- response.GetLoadReportingInterval().AsDuration()
	}
}

// clusterStats lists every cluster, as Envoy does. One in fifty has had a request.
func (p *proxy) clusterStats(period time.Duration) (report []byte) {
	oneSuccess := []byte{2 << 3, 1}
	seconds := protowire.AppendVarint([]byte{1 << 3}, uint64(period/time.Second))
	p.mu.Lock()
	defer p.mu.Unlock()
	clusters := p.subs[xds.Cluster].held
	report = make([]byte, 0, 80*len(clusters))
	var stats []byte
	for name := range clusters {
		stats = appendField(appendField(stats[:0], 1, name.Value()), 4, seconds)
		if rand.N(50) == 0 {
			stats = appendField(stats, 2, oneSuccess)
		}
		report = appendField(report, 2, stats)
	}
	return report
}
