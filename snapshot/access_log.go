package snapshot

import (
	"maps"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// hashFormat is Envoy's format string for the pod template hash of the cluster that answered.
const hashFormat = "%CLUSTER_METADATA(" + Reserved + ":hash)%"

// commonLogFields are those of a request and of a forwarded connection.
var commonLogFields = map[string]string{
	"time":        "%START_TIME%",
	"client":      "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
	"duration_ms": "%DURATION%",
	"flags":       "%RESPONSE_FLAGS%",
	"upstream":    "%UPSTREAM_HOST%",
	"namespace":   "%CLUSTER_METADATA(" + Reserved + ":namespace)%",
	"rollout":     "%CLUSTER_METADATA(" + Reserved + ":rollout)%",
	"hash":        hashFormat,
	"pod":         "%UPSTREAM_METADATA(" + Reserved + ":pod)%",
	"version":     "%UPSTREAM_METADATA(" + Reserved + ":version)%",
}

var requestLogFields = map[string]string{
	"request_id": "%REQ(x-request-id)%",
	"method":     "%REQ(:method)%",
	"host":       "%REQ(x-envoy-original-host?:authority)%",
	// Before any rewrite, and without the query, which may hold secrets.
	"path":    "%PATH(NQ:ORIG_OR_PATH)%",
	"status":  "%RESPONSE_CODE%",
	"details": "%RESPONSE_CODE_DETAILS%",
	"route":   "%ROUTE_NAME%",
}

func connectionLogFields(r traffic.Route) map[string]string {
	return map[string]string{
		"host":           "%REQUESTED_SERVER_NAME%",
		"bytes_received": "%BYTES_RECEIVED%",
		"bytes_sent":     "%BYTES_SENT%",
		"route":          literal(r.Name),
	}
}

func (b *builder) accessLog(own map[string]string, s Settings) []*accesslogv3.AccessLog {
	if s.NoAccessLog {
		return nil
	}
	formats := maps.Clone(commonLogFields)
	maps.Copy(formats, own)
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
