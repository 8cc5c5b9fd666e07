package istio

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// supportedFields lists the fields of each message that are read. Any other field fails closed, so a newer
// Istio API cannot add one that is silently lost. A message that is not listed is taken whole.
//
// A leading ~ marks a field that only tunes Istio's proxy, and is ignored with a warning. ~* marks all the rest so.
var supportedFields = map[protoreflect.Name]string{
	"VirtualService": "hosts gateways http tcp tls exportTo",
	"HTTPRoute": "name match route redirect directResponse rewrite timeout retries fault corsPolicy headers " +
		"mirror mirrors mirrorPercent mirrorPercentage",
	"HTTPMatchRequest": "name uri ignoreUriCase scheme method authority headers withoutHeaders queryParams " +
		"port gateways sourceLabels sourceNamespace ~statPrefix",
	"StringMatch":          "exact prefix regex",
	"HTTPRouteDestination": "destination weight headers",
	"Destination":          "host subset port",
	"HTTPRedirect":         "uri authority port derivePort scheme redirectCode prefixRewrite",
	"HTTPRewrite":          "uri authority uriRegexRewrite",
	"HTTPRetry":            "attempts perTryTimeout retryOn retryIgnorePreviousHosts backoff ~retryRemoteLocalities",
	"CorsPolicy": "allowOrigin allowOrigins allowMethods allowHeaders allowCredentials " +
		"exposeHeaders maxAge unmatchedPreflights",
	"HTTPFaultInjection": "delay abort",
	"Delay":              "percent fixedDelay percentage",
	"Abort":              "httpStatus grpcStatus percentage",

	"TCPRoute":           "match route",
	"TLSRoute":           "match route",
	"L4MatchAttributes":  "port gateways",
	"TLSMatchAttributes": "port gateways sniHosts",
	"RouteDestination":   "destination weight",

	"DestinationRule":   "host trafficPolicy subsets exportTo workloadSelector",
	"Subset":            "name labels trafficPolicy",
	"TrafficPolicy":     "tls connectionPool loadBalancer outlierDetection portLevelSettings ~retryBudget",
	"PortTrafficPolicy": "port tls connectionPool loadBalancer outlierDetection",
	"ClientTLSSettings": "mode credentialName caCertCredentialName caCertificates clientCertificate privateKey " +
		"sni subjectAltNames insecureSkipVerify caCrl",
	"ConnectionPoolSettings": "tcp http ~*",
	"TCPSettings":            "maxConnections connectTimeout tcpKeepalive maxConnectionDuration idleTimeout ~*",
	"TcpKeepalive":           "probes time interval ~*",
	"HTTPSettings": "h2UpgradePolicy useClientProtocol http1MaxPendingRequests http2MaxRequests maxRetries " +
		"maxRequestsPerConnection maxConcurrentStreams idleTimeout ~*",
	"OutlierDetection": "consecutiveErrors consecutive5xxErrors consecutiveGatewayErrors consecutiveLocalOriginFailures " +
		"splitExternalLocalOriginErrors interval baseEjectionTime maxEjectionPercent minHealthPercent ~*",
	"LoadBalancerSettings": "simple consistentHash warmup warmupDurationSecs localityLbSetting ~*",
	"WarmupConfiguration":  "duration minimumPercent aggression ~*",
	"ConsistentHashLB": "httpHeaderName httpCookie httpQueryParameterName useSourceIp " +
		"ringHash maglev minimumRingSize ~*",
	"HTTPCookie": "name path ttl attributes ~*",

	"Gateway": "servers selector",
	"Server":  "port hosts tls name",
	"ServerTLSSettings": "httpsRedirect mode credentialName credentialNames minProtocolVersion maxProtocolVersion " +
		"caCertCredentialName subjectAltNames verifyCertificateSpki verifyCertificateHash insecureSkipVerify",
}

// decoded is as much of an object's spec as could be read, and what is wrong with the rest.
type decoded[T proto.Message] struct {
	age.Age
	spec     T
	problems readers.Problems
	size
	// These are only a VirtualService's.
	policies policyChoice
	tcp, tls []forwardRule
}

// decode reads a Document as the message T. limit may be nil.
func decode[T proto.Message](r *reader, doc *input.Document, limit limiter) *decoded[T] {
	var zero T
	message := zero.ProtoReflect().New()
	d := &decoded[T]{Age: age.Of(&doc.Meta), spec: message.Interface().(T)}
	spec := doc.Spec
	if limit != nil {
		spec, d.size = limit(doc.Ref, spec)
	}
	problems := newCollector(doc.Ref)
	decodeMessage(problems, message, spec, "spec")
	d.problems = problems.List
	for _, p := range d.problems {
		r.decodeProblems.Add(doc.Ref, p)
	}
	return d
}

// decodeMessage goes field by field. protojson would stop at the first fault without giving its path,
// and does not know durations such as 5m, which Istio takes.
func decodeMessage(problems *readers.Collector, m protoreflect.Message, raw json.RawMessage, path string) {
	var values map[string]json.RawMessage
	if len(raw) > 0 && json.Unmarshal(raw, &values) != nil {
		problems.Fail(InvalidIstioField, path, "this is not a mapping", seeReference)
		return
	}
	fields := m.Descriptor().Fields()
	list, listed := supportedFields[m.Descriptor().Name()]
	supported := strings.Fields(list)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		at := path + "." + key
		field := fields.ByJSONName(key)
		if field == nil {
			field = fields.ByTextName(key)
		}
		switch {
		case field == nil:
			fix := spelling.DidYouMean(key, jsonNames(fields), "remove it")
			problems.Fail(UnknownIstioField, at, "there is no such field", fix)
		case string(value) == "null":
			// The same as leaving the field out.
		case !listed || slices.Contains(supported, field.JSONName()):
			if err := decodeField(problems, m, field, value, at); err != nil {
				problems.Fail(InvalidIstioField, at, fmt.Sprintf("%.80s is not valid here: %v", value, err), seeReference)
			}
		case slices.Contains([]string{"{}", "[]", `""`}, string(value)):
			// The field is not supported, but it asks for nothing.
		case slices.Contains(supported, "~"+field.JSONName()) || slices.Contains(supported, "~*"):
			warnIgnored(problems, at)
		default:
			failUnsupported(problems, at, "this field")
		}
	}
}

func jsonNames(fields protoreflect.FieldDescriptors) []string {
	names := make([]string, fields.Len())
	for i := range names {
		names[i] = fields.Get(i).JSONName()
	}
	return names
}

// decodeField sets one field of m. It returns what is wrong with the value as a whole, and collects
// the Problems of the messages inside it.
func decodeField(
	problems *readers.Collector, m protoreflect.Message, field protoreflect.FieldDescriptor,
	raw json.RawMessage, path string,
) error {
	if oneof := field.ContainingOneof(); oneof != nil && m.WhichOneof(oneof) != nil {
		return fmt.Errorf("%s is set too", m.WhichOneof(oneof).JSONName())
	}
	element := field.Message()
	if field.IsMap() {
		element = field.MapValue().Message()
	}
	switch {
	case element != nil && element.FullName() == "google.protobuf.Duration":
		return decodeDuration(m, field, raw)
	case element == nil || element.ParentFile().Package() == "google.protobuf":
		return decodeScalar(m, field, raw)
	case field.IsList():
		var items []json.RawMessage
		if json.Unmarshal(raw, &items) != nil {
			return errors.New("a list is needed")
		}
		for i, item := range items {
			into := m.Mutable(field).List().AppendMutable()
			decodeMessage(problems, into.Message(), item, jsonfield.Index(path, i))
		}
	case field.IsMap():
		var items map[string]json.RawMessage
		if json.Unmarshal(raw, &items) != nil {
			return errors.New("a mapping is needed")
		}
		for _, key := range slices.Sorted(maps.Keys(items)) {
			into := m.Mutable(field).Map().Mutable(protoreflect.ValueOfString(key).MapKey())
			decodeMessage(problems, into.Message(), items[key], path+"."+key)
		}
	default:
		decodeMessage(problems, m.Mutable(field).Message(), raw, path)
	}
	return nil
}

func decodeDuration(m protoreflect.Message, field protoreflect.FieldDescriptor, raw json.RawMessage) error {
	var text string
	_ = json.Unmarshal(raw, &text) // What is not a string is no duration either.
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return errors.New("a duration looks like 1.5s")
	}
	m.Set(field, protoreflect.ValueOfMessage(durationpb.New(d).ProtoReflect()))
	return nil
}

// decodeScalar leaves scalars, their lists and maps, and wrappers to protojson, as a message with only that field.
func decodeScalar(m protoreflect.Message, field protoreflect.FieldDescriptor, raw json.RawMessage) error {
	one := m.New().Interface()
	if protojson.Unmarshal(fmt.Appendf(nil, "{%q:%s}", field.JSONName(), raw), one) != nil {
		return errors.New(whyNotScalar(field))
	}
	proto.Merge(m.Interface(), one)
	return nil
}

func whyNotScalar(field protoreflect.FieldDescriptor) string {
	if field.Enum() == nil {
		return "the type or the value is wrong"
	}
	var names []string
	for i := range field.Enum().Values().Len() {
		names = append(names, string(field.Enum().Values().Get(i).Name()))
	}
	return "the values are " + strings.Join(names, ", ")
}
