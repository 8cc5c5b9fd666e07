package snapshot

import (
	"maps"
	"net/netip"
	"slices"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/structpb"
)

// Settings are the operator's choices for one gateway. The zero value is the default.
type Settings struct {
	NoAccessLog bool
	// LogFields maps a field of the access log to an Envoy format string. They are laid over the
	// default fields, and an empty one takes its field out.
	LogFields map[string]string
	// RevisionHeader names a response header for the pod template hash that answered.
	RevisionHeader string

	// TrustedHops and TrustedRanges say whose x-forwarded-for is believed. At most one is set.
	TrustedHops   uint32
	TrustedRanges []netip.Prefix
	ProxyProtocol bool

	// Filters run for every request, before any route's action. Clusters are those that they call.
	Filters  []*hcmv3.HttpFilter
	Clusters []*clusterv3.Cluster
	Tracing  *hcmv3.HttpConnectionManager_Tracing
}

const hashFormat = "%CLUSTER_METADATA(" + Reserved + ":hash)%"

var logFields = map[string]string{
	"time":       "%START_TIME%",
	"request_id": "%REQ(x-request-id)%",
	"client":     "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
	"method":     "%REQ(:method)%",
	"host":       "%REQ(x-envoy-original-host?:authority)%",
	// Before any rewrite, and without the query, which may hold secrets.
	"path":        "%PATH(NQ:ORIG_OR_PATH)%",
	"status":      "%RESPONSE_CODE%",
	"duration_ms": "%DURATION%",
	"flags":       "%RESPONSE_FLAGS%",
	"details":     "%RESPONSE_CODE_DETAILS%",
	"route":       "%ROUTE_NAME%",
	"upstream":    "%UPSTREAM_HOST%",
	"namespace":   "%CLUSTER_METADATA(" + Reserved + ":namespace)%",
	"rollout":     "%CLUSTER_METADATA(" + Reserved + ":rollout)%",
	"hash":        hashFormat,
	"pod":         "%UPSTREAM_METADATA(" + Reserved + ":pod)%",
	"version":     "%UPSTREAM_METADATA(" + Reserved + ":version)%",
}

func (b *builder) accessLog(s Settings) []*accesslogv3.AccessLog {
	if s.NoAccessLog {
		return nil
	}
	formats := maps.Clone(logFields)
	maps.Copy(formats, s.LogFields)
	fields := map[string]*structpb.Value{}
	for name, format := range formats {
		if format != "" {
			fields[name] = structpb.NewStringValue(format)
		}
	}
	return []*accesslogv3.AccessLog{{
		Name: "envoy.access_loggers.stdout",
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: b.pack(&streamv3.StdoutAccessLog{
			AccessLogFormat: &streamv3.StdoutAccessLog_LogFormat{LogFormat: &corev3.SubstitutionFormatString{
				Format: &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: &structpb.Struct{Fields: fields}},
			}},
		})},
	}}
}

// metadata holds names and values for logs and scripts, less the empty ones. It is encoded by hand:
// the library sorts maps by reflection, which took most of the time for a cluster's endpoints.
func metadata(namespace string, pairs ...[2]string) *corev3.Metadata {
	field := func(to []byte, number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(slices.Grow(to, len(value)+8), number, protowire.BytesType), value)
	}
	// Metadata and Struct each have a map as field 1. Field 3 of a Value is its string.
	entry := func(to []byte, key string, value []byte) []byte {
		return field(to, 1, field(field(nil, 1, []byte(key)), 2, value))
	}
	var values []byte
	for _, p := range pairs {
		if p[1] != "" {
			values = entry(values, p[0], field(nil, 3, []byte(p[1])))
		}
	}
	m := &corev3.Metadata{}
	m.ProtoReflect().SetUnknown(entry(nil, namespace, values))
	return m
}
