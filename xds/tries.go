package xds

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	entryv3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// The custom tags that a listener's upstream log must give its entries.
const (
	// RouteTag has the mark of a try's route, and CopyTag that of a mirror's copy.
	RouteTag = "route"
	CopyTag  = "copy"
	PodTag   = "pod"
	// IDTag stands in for the request's id, on a listener that keeps a peer's.
	IDTag = "id"
)

// Limits on reports of tries. docs/limits.md lists them.
const (
	// triesBytesPerSecond is what a replica reads from all proxies together, so that a flood leaves CPU for pushes.
	triesBytesPerSecond = 8 << 20
	// maxTriesMessage has room for what a proxy gathers, its node, and one more entry with the longest headers.
	maxTriesMessage = 256 << 10
	// leastEntryBytes is what an entry counts as, however short it is. A real one is longer.
	leastEntryBytes = 256
	maxEntries      = maxTriesMessage / leastEntryBytes
)

// Try is one attempt of a proxy to get an answer from a pod. It has nothing that the client sent.
type Try struct {
	Cluster, Pod string
	// Mark is the route's, and Copy says that a mirror sent this.
	Mark string
	Copy bool
	// RequestID is the same for all tries of a request. An entry does not say which of them it is about.
	RequestID string

	// Waiting says that the try has not ended. It then has no Duration.
	Waiting  bool
	Duration time.Duration
	// Status and FirstByte are 0 without response headers. GRPCStatus is 0 for OK, and without one.
	Status, GRPCStatus uint32
	FirstByte          time.Duration
	// Complete says that the whole response came, Broken that the connection or the stream failed, and
	// TimedOut that the time for this one try ran out.
	Complete, Broken, TimedOut bool
}

// tryReports is Envoy's access log service. A proxy opens a stream for each worker, once that has an entry to send.
type tryReports struct{ *Server }

func (t tryReports) StreamAccessLogs(stream accesslogv3.AccessLogService_StreamAccessLogsServer) error {
	ctx := stream.Context()
	report, err := receiveTries(stream)
	connectionOf(ctx).ticket.leave()
	if err != nil {
		return err
	}
	identifier, _ := firstTwoFields(report.ReadOnlyData())
	nodeMessage, _ := firstTwoFields(identifier)
	from := parseNode(nodeMessage)
	if err := t.admit(ctx, from); err != nil {
		report.Free()
		return err
	}
	for err == nil {
		if err := t.take(ctx, from.gateway, report); err != nil {
			return err
		}
		report, err = receiveTries(stream)
	}
	if errors.Is(err, io.EOF) {
		return stream.SendAndClose(&accesslogv3.StreamAccessLogsResponse{})
	}
	return err
}

// receiveTries returns a StreamAccessLogsMessage, which the caller must free.
func receiveTries(stream grpc.ServerStream) (mem.Buffer, error) {
	var report mem.Buffer
	if err := stream.RecvMsg(&report); err != nil {
		return nil, err
	}
	if report.Len() > maxTriesMessage {
		report.Free()
		return nil, status.Errorf(codes.ResourceExhausted, "a report is over the limit of %d bytes", maxTriesMessage)
	}
	return report, nil
}

// take waits for a report's turn, and only then decodes it. Meanwhile flow control makes the proxy drop entries.
func (t tryReports) take(ctx context.Context, gateway string, report mem.Buffer) error {
	defer report.Free()
	_, httpLogs := firstTwoFields(report.ReadOnlyData())
	var entries [][]byte
	scanFields(httpLogs, func(_ protowire.Number, entry []byte) bool {
		entries = append(entries, entry)
		return len(entries) < maxEntries
	})
	cost := max(report.Len(), max(len(entries), 1)*leastEntryBytes)
	if err := t.triesBudget.WaitN(ctx, cost); err != nil {
		return err
	}
	tries := make([]Try, 0, len(entries))
	for _, entry := range entries {
		if try, ok := parseTry(entry); ok {
			tries = append(tries, try)
		}
	}
	t.count(gateway, tries)
	return nil
}

// count passes on the tries of the gateway's own clusters, so that a proxy can abort only the Rollouts it serves.
func (t tryReports) count(gateway string, tries []Try) {
	g := t.findGateway(gateway)
	if g == nil || t.options.Tries == nil {
		return
	}
	// Pushes need the gateway's mutex, so it is taken once for each cluster, and not for each try.
	served := map[string]bool{}
	own := tries[:0]
	for _, try := range tries {
		if _, asked := served[try.Cluster]; !asked {
			served[try.Cluster] = g.hasCluster(try.Cluster)
		}
		if served[try.Cluster] {
			own = append(own, try)
		}
	}
	if len(own) > 0 {
		t.options.Tries(own)
	}
}

// parseTry reads an HTTPAccessLogEntry. Of the request it takes only the id: the rest is the client's own text.
func parseTry(entry []byte) (Try, bool) {
	const (
		commonField   = 1
		requestField  = 3
		responseField = 4

		requestIDField = 9 // of the request
	)
	var common entryv3.AccessLogCommon
	var response entryv3.HTTPResponseProperties
	var requestID string
	var err error
	wellFormed := scanFields(entry, func(field protowire.Number, raw []byte) bool {
		switch field {
		case commonField:
			err = proto.Unmarshal(raw, &common)
		case requestField:
			requestID = string(fieldOf(raw, requestIDField))
		case responseField:
			err = proto.Unmarshal(raw, &response)
		}
		return err == nil
	})
	tags := common.GetCustomTags()
	try := Try{
		Cluster:    common.GetUpstreamCluster(),
		Pod:        tags[PodTag],
		Mark:       tags[RouteTag],
		RequestID:  cmp.Or(tags[IDTag], requestID),
		Waiting:    common.GetAccessLogType() == entryv3.AccessLogType_UpstreamPeriodic,
		Duration:   max(common.GetDuration().AsDuration(), 0),
		Status:     response.GetResponseCode().GetValue(),
		GRPCStatus: grpcStatus(&response),
		FirstByte:  common.GetTimeToFirstUpstreamRxByte().AsDuration(),
		Complete:   common.GetTimeToLastUpstreamRxByte() != nil,
		Broken:     isBroken(common.GetResponseFlags()),
		TimedOut:   common.GetResponseFlags().GetUpstreamRequestTimeout(),
	}
	if try.Mark == "" {
		try.Mark = tags[CopyTag]
		try.Copy = true
	}
	// A copy that was over its cluster's limit says nothing about a pod.
	wasDropped := try.Copy && common.GetResponseFlags().GetUpstreamOverflow()
	return try, wellFormed && !wasDropped && try.Mark != "" && len(try.Pod) <= maxNodeBytes
}

func grpcStatus(response *entryv3.HTTPResponseProperties) uint32 {
	text, ok := response.GetResponseTrailers()["grpc-status"]
	if !ok {
		text = response.GetResponseHeaders()["grpc-status"]
	}
	code, _ := strconv.ParseUint(text, 10, 32)
	return uint32(code)
}

func isBroken(f *entryv3.ResponseFlags) bool {
	return f.GetUpstreamRemoteReset() || f.GetUpstreamConnectionFailure() ||
		f.GetUpstreamConnectionTermination() || f.GetUpstreamProtocolError()
}
