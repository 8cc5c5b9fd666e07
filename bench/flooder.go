package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	entryv3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/test/lab"
	"github.com/rollout-xds/rollout-xds/xds"
)

// FloodOptions shape a process of proxies that report tries as fast as the server takes them.
type FloodOptions struct {
	Server  string
	Proxies int
	// ReportBytes is the most that one report has.
	ReportBytes int
	Trial       string
	Clusters    []traffic.Cluster
}

// unique16 stands for 16 hex digits that are new in each entry.
const unique16 = "UNIQUEUNIQUEUNIQ"

// runFlood returns when the server ends a stream.
func runFlood(o FloodOptions) error {
	models, err := o.modelEntries()
	if err != nil {
		return err
	}
	failure := make(chan error)
	for i := range o.Proxies {
		go func() { failure <- o.flood(fmt.Sprint("flood-", i), models) }()
	}
	return <-failure
}

// modelEntries has a success, a failure and a try that still waits, as the server remembers each in its own way.
func (o FloodOptions) modelEntries() (models [][]byte, err error) {
	mark := guard.Mark{Trials: []string{o.Trial}, Route: guard.Route{Name: unique16, Match: "/" + unique16}}
	for _, cluster := range o.Clusters {
		for _, status := range []uint32{http.StatusOK, http.StatusInternalServerError, 0} {
			common := &entryv3.AccessLogCommon{
				UpstreamCluster: string(cluster),
				CustomTags:      map[string]string{xds.RouteTag: mark.Encode(1), xds.PodTag: "pod-" + unique16},
				AccessLogType:   entryv3.AccessLogType_UpstreamPeriodic,
			}
			if status != 0 {
				common.AccessLogType = entryv3.AccessLogType_UpstreamEnd
				common.Duration = durationpb.New(5 * time.Millisecond)
				common.TimeToFirstUpstreamRxByte = common.Duration
				common.TimeToLastUpstreamRxByte = common.Duration
			}
			model, err := proto.Marshal(&entryv3.HTTPAccessLogEntry{
				CommonProperties: common,
				Request:          &entryv3.HTTPRequestProperties{RequestId: unique16 + unique16, Path: "/cart/items?page=2"},
				Response:         &entryv3.HTTPResponseProperties{ResponseCode: wrapperspb.UInt32(status)},
			})
			if err != nil {
				return nil, err
			}
			models = append(models, model)
		}
	}
	return models, nil
}

func (o FloodOptions) flood(id string, models [][]byte) error {
	conn, err := connection(o.Server)
	if err != nil {
		return err
	}
	defer conn.Close()
	method := accesslogv3.AccessLogService_StreamAccessLogs_FullMethodName
	stream, err := conn.NewStream(context.Background(), &grpc.StreamDesc{ClientStreams: true}, method)
	node := appendField(appendField(nil, 1, id), 2, lab.DefaultGateway)
	identifier := appendField(nil, 1, appendField(nil, 1, node))
	for err == nil {
		err = stream.SendMsg(appendField(identifier, 2, o.entries(models)))
		identifier = nil // Only the first report has it.
	}
	return fmt.Errorf("the stream of %s has ended: %w", id, err)
}

func (o FloodOptions) entries(models [][]byte) []byte {
	// This leaves room for the last entry and the identifier.
	const room = 1 << 10
	entries := make([]byte, 0, o.ReportBytes)
	for len(entries) < o.ReportBytes-room {
		model := models[rand.N(len(models))]
		entries = appendField(entries, 1, bytes.ReplaceAll(model, []byte(unique16), fmt.Appendf(nil, "%016x", rand.Uint64())))
	}
	return entries
}
