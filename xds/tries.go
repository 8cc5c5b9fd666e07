package xds

import (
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
)

// Limits on reports of tries. docs/limits.md lists them.
const (
	// triesBytesPerSecond is what a replica reads from all proxies together, so that a flood leaves CPU for pushes.
	triesBytesPerSecond = 8 << 20
	// maxTriesMessage is far over the size at which a proxy sends what it has.
	maxTriesMessage = 1 << 20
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
	// Complete says that the whole response came. Broken says that the connection or the stream
	// failed, or that the time of this try ran out.
	Complete, Broken bool
}

// tryReports is Envoy's access log service. A proxy opens a stream for each worker, once that has an entry to send.
type tryReports struct{ *Server }

func (t tryReports) StreamAccessLogs(stream accesslogv3.AccessLogService_StreamAccessLogsServer) error {
	report, err := receiveTries(stream)
	connectionOf(stream.Context()).ticket.leave()
	if err != nil {
		return err
	}
	from := report.from
	if err := t.admit(stream.Context(), from); err != nil {
		return err
	}
	for err == nil {
		t.count(from.gateway, report.tries)
		// While this waits, flow control stops the proxy, which then drops entries. Streams take turns.
		if err := t.triesBudget.WaitN(stream.Context(), report.cost); err != nil {
			return err
		}
		report, err = receiveTries(stream)
	}
	if errors.Is(err, io.EOF) {
		return stream.SendAndClose(&accesslogv3.StreamAccessLogsResponse{})
	}
	return err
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

// triesReport is one StreamAccessLogsMessage.
type triesReport struct {
	// from is set only in a stream's first message.
	from  node
	tries []Try
	// cost is in bytes, and at most maxTriesMessage.
	cost int
}

func receiveTries(stream grpc.ServerStream) (report triesReport, err error) {
	var message mem.Buffer
	if err := stream.RecvMsg(&message); err != nil {
		return report, err
	}
	defer message.Free()
	if message.Len() > maxTriesMessage {
		return report, status.Errorf(codes.ResourceExhausted, "a report is over the limit of %d bytes", maxTriesMessage)
	}
	identifier, httpLogs := firstTwoFields(message.ReadOnlyData())
	nodeMessage, _ := firstTwoFields(identifier)
	report.from = parseNode(nodeMessage)
	entries := 0
	scanFields(httpLogs, func(_ protowire.Number, entry []byte) bool {
		if try, ok := parseTry(entry); ok {
			report.tries = append(report.tries, try)
		}
		entries++
		return entries < maxEntries
	})
	report.cost = max(message.Len(), max(entries, 1)*leastEntryBytes)
	return report, nil
}

// parseTry reads an HTTPAccessLogEntry. Of the request it takes only the id: the rest is the client's own text.
func parseTry(entry []byte) (Try, bool) {
	const (
		commonField   = 1
		requestField  = 3
		responseField = 4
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
			requestID = requestIDOf(raw)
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
		RequestID:  requestID,
		Waiting:    common.GetAccessLogType() == entryv3.AccessLogType_UpstreamPeriodic,
		Duration:   max(common.GetDuration().AsDuration(), 0),
		Status:     response.GetResponseCode().GetValue(),
		GRPCStatus: grpcStatus(&response),
		FirstByte:  common.GetTimeToFirstUpstreamRxByte().AsDuration(),
		Complete:   common.GetTimeToLastUpstreamRxByte() != nil,
		Broken:     isBroken(common.GetResponseFlags()),
	}
	if try.Mark == "" {
		try.Mark = tags[CopyTag]
		try.Copy = true
	}
	return try, wellFormed && try.Mark != "" && len(try.Pod) <= maxNodeBytes
}

func requestIDOf(request []byte) (id string) {
	const requestIDField = 9 // of HTTPRequestProperties
	scanFields(request, func(field protowire.Number, raw []byte) bool {
		if field == requestIDField {
			id = string(raw)
		}
		return true
	})
	return id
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
	return f.GetUpstreamRequestTimeout() || f.GetUpstreamRemoteReset() || f.GetUpstreamConnectionFailure() ||
		f.GetUpstreamConnectionTermination() || f.GetUpstreamProtocolError()
}
