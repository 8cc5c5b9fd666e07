package snapshot

import (
	"maps"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	"google.golang.org/protobuf/types/known/structpb"
)

// hashFormat is Envoy's format string for the pod template hash of the cluster that answered.
const hashFormat = "%CLUSTER_METADATA(" + Reserved + ":hash)%"

var defaultLogFields = map[string]string{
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
	formats := maps.Clone(defaultLogFields)
	maps.Copy(formats, s.LogFields)
	fields := map[string]*structpb.Value{}
	for name, format := range formats {
		if format != "" {
			fields[name] = structpb.NewStringValue(format)
		}
	}
	format := &corev3.SubstitutionFormatString{
		Format: &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: &structpb.Struct{Fields: fields}},
	}
	stdout := &streamv3.StdoutAccessLog{AccessLogFormat: &streamv3.StdoutAccessLog_LogFormat{LogFormat: format}}
	return []*accesslogv3.AccessLog{{
		Name:       "envoy.access_loggers.stdout",
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: b.pack(stdout)},
	}}
}
