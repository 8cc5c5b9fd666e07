package snapshot

import (
	"cmp"
	"net/http"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// These decide how much of a body a proxy holds. docs/limits.md adds them up.
const (
	// bufferLimit is for each connection, and is from Envoy's guide for edge proxies.
	bufferLimit = 32 << 10
	// retriedBodyLimit is the longest request body that is kept for a retry.
	retriedBodyLimit = 1 << 20

	// A client may be far away, and can send one window in a round trip. A pod is near.
	clientWindow = 512 << 10
	podWindow    = 64 << 10

	clientStreams = 100
	podStreams    = 1024
	// maxPodStreams keeps a connection's window under HTTP/2's limit of 2 GiB.
	maxPodStreams = 10_000
)

// http2Options gives a connection more window than all of its streams can hold unread, so that no stalled stream stops
// another. It takes over twice as much, as Envoy hands window back only once half of it has been read.
func http2Options(streams, streamWindow uint32) *corev3.Http2ProtocolOptions {
	return &corev3.Http2ProtocolOptions{
		MaxConcurrentStreams:        wrapperspb.UInt32(streams),
		InitialStreamWindowSize:     wrapperspb.UInt32(streamWindow),
		InitialConnectionWindowSize: wrapperspb.UInt32(3 * streams * streamWindow),
	}
}

// podHTTP2Options takes a Pool's MaxStreams. Past the result's limit, Envoy opens another connection.
func podHTTP2Options(maxStreams uint32) *corev3.Http2ProtocolOptions {
	return http2Options(min(cmp.Or(maxStreams, podStreams), maxPodStreams), podWindow)
}

// localReplies answers 503 where a body outgrows retriedBodyLimit between two tries. Envoy's 507 would tell the client
// that its body is at fault, and not the pod. A 507 that a rule or a filter asks for stays.
func (b *builder) localReplies() *hcmv3.LocalReplyConfig {
	is507 := &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_StatusCodeFilter{
		StatusCodeFilter: &accesslogv3.StatusCodeFilter{Comparison: &accesslogv3.ComparisonFilter{
			Value: &corev3.RuntimeUInt32{DefaultValue: http.StatusInsufficientStorage, RuntimeKey: Reserved + ".overflow"},
		}},
	}}
	return &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
		Filter:     allOf(is507, b.cel(`response.code_details == 'request_payload_exceeded_retry_buffer_limit'`)),
		StatusCode: wrapperspb.UInt32(http.StatusServiceUnavailable),
		Body:       inline("the backend failed, and the request's body is too long to send again"),
	}}}
}
