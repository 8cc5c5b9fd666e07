package xds

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	entryv3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func (r rig) reportTries() accesslogv3.AccessLogService_StreamAccessLogsClient {
	stream, err := accesslogv3.NewAccessLogServiceClient(r.dial("p", "g").conn).StreamAccessLogs(r.ctx)
	if err != nil {
		r.Fatal(err)
	}
	return stream
}

func triesMessage(gateway string, entries ...*entryv3.HTTPAccessLogEntry) *accesslogv3.StreamAccessLogsMessage {
	return &accesslogv3.StreamAccessLogsMessage{
		Identifier: &accesslogv3.StreamAccessLogsMessage_Identifier{Node: &corev3.Node{Id: "p", Cluster: gateway}},
		LogEntries: &accesslogv3.StreamAccessLogsMessage_HttpLogs{
			HttpLogs: &accesslogv3.StreamAccessLogsMessage_HTTPAccessLogEntries{LogEntry: entries},
		},
	}
}

func tryEntry(cluster, tag string) *entryv3.HTTPAccessLogEntry {
	return &entryv3.HTTPAccessLogEntry{
		CommonProperties: &entryv3.AccessLogCommon{
			UpstreamCluster: cluster,
			CustomTags:      map[string]string{tag: "mark", PodTag: "pod"},
			Duration:        durationpb.New(time.Second),
		},
		Request: &entryv3.HTTPRequestProperties{RequestId: "id", Path: "/secret"},
		Response: &entryv3.HTTPResponseProperties{
			ResponseCode:     wrapperspb.UInt32(200),
			ResponseTrailers: map[string]string{"grpc-status": "13"},
		},
	}
}

func TestTriesCountOnlyForTheGatewaysOwnClusters(t *testing.T) {
	reports := make(chan []Try, 2)
	r := startRig(t, Options{Tries: func(tries []Try) { reports <- tries }})
	r.Apply("g", Change{Mode: Served, Put: []Resource{fake(Cluster, "own", "")}})
	r.Apply("other", Change{Mode: Served, Put: []Resource{fake(Cluster, "foreign", "")}})
	stream := r.reportTries()
	try := Try{
		Cluster:    "own",
		Pod:        "pod",
		Mark:       "mark",
		RequestID:  "id",
		Duration:   time.Second,
		Status:     200,
		GRPCStatus: 13,
	}
	copied := try
	copied.Copy = true
	// A later message cannot change gateway.
	for _, gateway := range []string{"g", "other"} {
		_ = stream.Send(triesMessage(gateway,
			tryEntry("foreign", RouteTag), tryEntry("own", RouteTag), tryEntry("own", "unmarked"), tryEntry("own", CopyTag)))
		select {
		case got := <-reports:
			if want := []Try{try, copied}; !slices.Equal(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		case <-r.ctx.Done():
			t.Fatal("no report")
		}
	}
}

func TestBadReportsOfTriesAreRefused(t *testing.T) {
	r := startRig(t, Options{Tries: func(tries []Try) { t.Errorf("counted %+v", tries) }})
	r.Apply("g", Change{Mode: Served, Put: []Resource{fake(Cluster, "own", "")}})
	huge := tryEntry("own", RouteTag)
	huge.Request.Path = strings.Repeat("x", maxTriesMessage)
	for want, message := range map[codes.Code]*accesslogv3.StreamAccessLogsMessage{
		codes.InvalidArgument:   triesMessage("", tryEntry("own", RouteTag)),
		codes.ResourceExhausted: triesMessage("g", huge),
	} {
		stream := r.reportTries()
		_ = stream.Send(message)
		if _, err := stream.CloseAndRecv(); status.Code(err) != want {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

// A push goes out while the reports of its gateway are stuck, and no more of them are read meanwhile.
func TestStuckTriesHoldUpNoPush(t *testing.T) {
	entered := make(chan struct{})
	r := startRig(t, Options{Tries: func([]Try) {
		close(entered) // A second call would panic.
		select {}
	}})
	r.Apply("g", Change{Mode: Served, Put: []Resource{fake(Cluster, "own", "")}})
	stream := r.reportTries()
	go func() {
		for stream.Send(triesMessage("g", tryEntry("own", RouteTag))) == nil {
			continue
		}
	}()
	<-entered
	c := r.dial("q", "g", "table")
	r.putTable("table", "new")
	c.expect("new")
}
