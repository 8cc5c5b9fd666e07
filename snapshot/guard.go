package snapshot

import (
	"fmt"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	entryv3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	celv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/filters/cel/v3"
	grpclogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/grpc/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/type/metadata/v3"
	tracingv3 "github.com/envoyproxy/go-control-plane/envoy/type/tracing/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Every listener has the log of tries, so that turning a guard on drains no connection. It reports only the tries
// that have a guard.Mark. A route has that in its metadata. A mirror's copy has no route, and so has it in a header.
const (
	guardNamespace = Reserved + ".guard"
	markKey        = "mark"
	markHeader     = valid.GuardHeader
	// guardedHeader is added by each route that has a mark, and spares all other tries the cost of CEL.
	// A client that sends it gains nothing, as the mark still decides.
	guardedHeader = "x-rollout-guarded"

	// reportEvery is how long a proxy gathers entries before it sends them.
	reportEvery = 200 * time.Millisecond
)

// sampling gives the CEL that is true of a try, and of a copy, whose random id sorts before its mark.
func sampling(keepsID bool) (isSampled, isSampledCopy string) {
	id := "request.id"
	if keepsID {
		id = `request.headers['` + ownIDHeader + `']`
	}
	const marks = "xds.route_metadata.filter_metadata"
	isSampled = fmt.Sprintf(`'%s' in %s && %s < %[2]s['%[1]s']['%[4]s']`, guardNamespace, marks, id, markKey)
	isSampledCopy = fmt.Sprintf(`%s < request.headers['%s']`, id, markHeader)
	return isSampled, isSampledCopy
}

func markOf(r traffic.Route) string {
	return guard.Mark{
		Trials:  r.Guarded.Trials,
		Route:   guard.Route{Name: r.Name, Match: r.Guarded.Match, Mirror: r.Kind == traffic.MirrorRoute},
		Timeout: r.Policy.Timeout,
	}.Encode(r.Guarded.Sample)
}

// markCopy edits the headers of a copy that the guard judges.
func markCopy(r traffic.Route) []*mutationv3.HeaderMutation {
	mark := writeMutation(setHeader(markHeader, literal(markOf(r))))
	return []*mutationv3.HeaderMutation{markMirror[0], mark}
}

// router reports each marked try when it ends, and now and then while it waits.
func (b *builder) router(keepsID bool) *routerv3.Router {
	log := triesLog()
	if keepsID {
		ownID := &tracingv3.CustomTag_RequestHeader{RequestHeader: &tracingv3.CustomTag_Header{Name: ownIDHeader}}
		log.CommonConfig.CustomTags = append(log.CommonConfig.CustomTags, &tracingv3.CustomTag{Tag: xds.IDTag, Type: ownID})
	}
	return &routerv3.Router{
		UpstreamLog: []*accesslogv3.AccessLog{{
			Name:       guardNamespace,
			Filter:     b.triesFilter(keepsID),
			ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: b.pack(log)},
		}},
		UpstreamLogOptions: &routerv3.Router_UpstreamAccessLogOptions{
			UpstreamLogFlushInterval: durationpb.New(guard.WaitingEvery),
		},
	}
}

func triesLog() *grpclogv3.HttpGrpcAccessLogConfig {
	fromRoute := &tracingv3.CustomTag_Metadata{
		Kind: &metadatav3.MetadataKind{Kind: &metadatav3.MetadataKind_Route_{Route: &metadatav3.MetadataKind_Route{}}},
		MetadataKey: &metadatav3.MetadataKey{Key: guardNamespace, Path: []*metadatav3.MetadataKey_PathSegment{{
			Segment: &metadatav3.MetadataKey_PathSegment_Key{Key: markKey},
		}}},
	}
	fromHeader := &tracingv3.CustomTag_Header{Name: markHeader}
	pod := &tracingv3.CustomTag_Metadata{
		Kind: &metadatav3.MetadataKind{Kind: &metadatav3.MetadataKind_Host_{Host: &metadatav3.MetadataKind_Host{}}},
		MetadataKey: &metadatav3.MetadataKey{Key: Reserved, Path: []*metadatav3.MetadataKey_PathSegment{{
			Segment: &metadatav3.MetadataKey_PathSegment_Key{Key: "pod"},
		}}},
	}
	return &grpclogv3.HttpGrpcAccessLogConfig{
		CommonConfig: &grpclogv3.CommonGrpcAccessLogConfig{
			LogName: guardNamespace,
			GrpcService: &corev3.GrpcService{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{
				EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: xdsCluster},
			}},
			TransportApiVersion: corev3.ApiVersion_V3,
			BufferFlushInterval: durationpb.New(reportEvery),
			BufferSizeBytes:     wrapperspb.UInt32(32 << 10),
			CustomTags: []*tracingv3.CustomTag{
				{Tag: xds.RouteTag, Type: &tracingv3.CustomTag_Metadata_{Metadata: fromRoute}},
				{Tag: xds.CopyTag, Type: &tracingv3.CustomTag_RequestHeader{RequestHeader: fromHeader}},
				{Tag: xds.PodTag, Type: &tracingv3.CustomTag_Metadata_{Metadata: pod}},
			},
		},
		AdditionalResponseHeadersToLog:  []string{"grpc-status"},
		AdditionalResponseTrailersToLog: []string{"grpc-status"},
	}
}

func (b *builder) triesFilter(keepsID bool) *accesslogv3.AccessLogFilter {
	hasEnded := &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_LogTypeFilter{
		LogTypeFilter: &accesslogv3.LogTypeFilter{Types: []entryv3.AccessLogType{entryv3.AccessLogType_UpstreamEnd}},
	}}
	// Without this limit, every open WebSocket would be reported for as long as it lives.
	limit := guard.WaitingUntil + guard.WaitingEvery/2
	isYoung := &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_DurationFilter{
		DurationFilter: &accesslogv3.DurationFilter{Comparison: &accesslogv3.ComparisonFilter{
			Op: accesslogv3.ComparisonFilter_LE,
			Value: &corev3.RuntimeUInt32{
				DefaultValue: uint32(limit.Milliseconds()),
				RuntimeKey:   guardNamespace + ".waiting",
			},
		}},
	}}
	isSampled, isSampledCopy := sampling(keepsID)
	isMarked := anyOf(
		allOf(hasHeader(guardedHeader), b.cel(isSampled)),
		allOf(hasHeader(markHeader), b.cel(isSampledCopy)))
	return allOf(isMarked, anyOf(hasEnded, isYoung))
}

func hasHeader(name string) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_HeaderFilter{
		HeaderFilter: &accesslogv3.HeaderFilter{
			Header: headerMatcher(traffic.Condition{Name: name, Text: traffic.Text{Op: traffic.Present}}),
		},
	}}
}

func (b *builder) cel(expression string) *accesslogv3.AccessLogFilter {
	config := b.pack(&celv3.ExpressionFilter{Expression: expression})
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ExtensionFilter{
		ExtensionFilter: &accesslogv3.ExtensionFilter{
			Name:       "envoy.access_loggers.extension_filters.cel",
			ConfigType: &accesslogv3.ExtensionFilter_TypedConfig{TypedConfig: config},
		},
	}}
}

func allOf(filters ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{
		FilterSpecifier: &accesslogv3.AccessLogFilter_AndFilter{AndFilter: &accesslogv3.AndFilter{Filters: filters}},
	}
}

func anyOf(filters ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{
		FilterSpecifier: &accesslogv3.AccessLogFilter_OrFilter{OrFilter: &accesslogv3.OrFilter{Filters: filters}},
	}
}
