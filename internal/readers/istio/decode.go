package istio

import (
	"cmp"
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

	"github.com/rollout-xds/rollout-xds/rollout"
)

// honoured lists the fields of each message that are read. A leading ~ marks one that only tunes
// Istio's proxy, and is passed over with a warning; ~* marks all the rest so. Any other field fails closed,
// so a newer Istio API cannot add one that is silently lost. A message that is not listed is taken whole.
var honoured = map[protoreflect.Name]string{
	"VirtualService":       "hosts gateways http exportTo",
	"HTTPRoute":            "name match route redirect directResponse rewrite timeout retries fault mirror mirrors mirrorPercent mirrorPercentage corsPolicy headers",
	"HTTPMatchRequest":     "name uri scheme method authority headers port gateways queryParams ignoreUriCase withoutHeaders sourceLabels sourceNamespace ~statPrefix",
	"StringMatch":          "exact prefix regex",
	"HTTPRouteDestination": "destination weight headers",
	"Destination":          "host subset port",
	"HTTPRedirect":         "uri authority port derivePort scheme redirectCode prefixRewrite",
	"HTTPRewrite":          "uri authority uriRegexRewrite",
	"HTTPRetry":            "attempts perTryTimeout retryOn retryIgnorePreviousHosts backoff ~retryRemoteLocalities",
	"CorsPolicy":           "allowOrigin allowOrigins allowMethods allowHeaders exposeHeaders maxAge allowCredentials unmatchedPreflights",
	"HTTPFaultInjection":   "delay abort",
	"Delay":                "percent fixedDelay percentage",
	"Abort":                "httpStatus grpcStatus percentage",

	"DestinationRule":        "host trafficPolicy subsets exportTo workloadSelector",
	"Subset":                 "name labels trafficPolicy",
	"TrafficPolicy":          "tls connectionPool portLevelSettings ~loadBalancer ~outlierDetection ~retryBudget",
	"PortTrafficPolicy":      "port tls connectionPool ~loadBalancer ~outlierDetection",
	"ConnectionPoolSettings": "http ~*",
	"HTTPSettings":           "h2UpgradePolicy useClientProtocol ~*",

	"Gateway":           "servers selector",
	"Server":            "port hosts tls name",
	"ServerTLSSettings": "httpsRedirect mode credentialName credentialNames minProtocolVersion maxProtocolVersion",
}

// decoded is an object's spec, less the fields that its faults name.
type decoded[T proto.Message] struct {
	rollout.Ref
	created time.Time
	spec    T
	faults
	size
}

// decode is nil for an object that does not exist.
func decode[T proto.Message](r *reader, ref rollout.Ref, limit limiter) *decoded[T] {
	doc := r.Document(ref)
	if doc == nil {
		return nil
	}
	var zero T
	message := zero.ProtoReflect().New()
	d := &decoded[T]{Ref: ref, created: doc.Created, spec: message.Interface().(T), faults: faults{object: ref}}
	spec := doc.Spec
	if limit != nil {
		spec, d.size = limit(ref, spec)
	}
	d.message(message, spec, "spec")
	d.seen = nil
	for _, p := range d.list {
		r.undecoded.Add(ref, p)
	}
	return d
}

// age is when an object was made, and its name.
type age struct {
	created time.Time
	id      rollout.ID
}

func (d *decoded[T]) age() age { return age{d.created, d.ID} }

// oldestFirst is the order in which Istio merges objects.
func oldestFirst[T proto.Message](docs []*decoded[T]) []*decoded[T] {
	slices.SortFunc(docs, func(a, b *decoded[T]) int { return byAge(a.age(), b.age()) })
	return docs
}

// byAge breaks ties as Istio does. They are common, as a timestamp counts whole seconds.
func byAge(a, b age) int {
	return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.id.Name, b.id.Name), cmp.Compare(a.id.Namespace, b.id.Namespace))
}

// message decodes field by field. protojson would stop at the first fault without giving its path,
// and does not know durations such as 5m, which Istio takes.
func (f *faults) message(m protoreflect.Message, raw json.RawMessage, path string) {
	var values map[string]json.RawMessage
	if len(raw) > 0 && json.Unmarshal(raw, &values) != nil {
		f.fail(InvalidIstioField, path, "this is not a mapping", seeReference)
		return
	}
	fields := m.Descriptor().Fields()
	list, listed := honoured[m.Descriptor().Name()]
	allowed := strings.Fields(list)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value, at := values[key], path+"."+key
		field := fields.ByJSONName(key)
		if field == nil {
			field = fields.ByTextName(key)
		}
		switch {
		case field == nil:
			names := make([]string, fields.Len())
			for i := range names {
				names[i] = fields.Get(i).JSONName()
			}
			f.fail(UnknownIstioField, at, "there is no such field", suggest(key, names, "remove it"))
		case string(value) == "null":
		case !listed || slices.Contains(allowed, field.JSONName()):
			if err := f.field(m, field, value, at); err != nil {
				f.fail(InvalidIstioField, at, fmt.Sprintf("%.80s is not valid here: %v", value, err), seeReference)
			}
		case slices.Contains([]string{"{}", "[]", `""`}, string(value)):
		case slices.Contains(allowed, "~"+field.JSONName()) || slices.Contains(allowed, "~*"):
			f.ignored(at)
		default:
			f.unsupported(at, "this field")
		}
	}
}

func (f *faults) field(m protoreflect.Message, field protoreflect.FieldDescriptor, raw json.RawMessage, path string) error {
	if oneof := field.ContainingOneof(); oneof != nil && m.WhichOneof(oneof) != nil {
		return fmt.Errorf("%s is set too", m.WhichOneof(oneof).JSONName())
	}
	element := field.Message()
	if field.IsMap() {
		element = field.MapValue().Message()
	}
	switch {
	case element != nil && element.FullName() == "google.protobuf.Duration":
		var text string
		_ = json.Unmarshal(raw, &text) // What is not a string is no duration either.
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 {
			return errors.New("a duration looks like 1.5s")
		}
		m.Set(field, protoreflect.ValueOfMessage(durationpb.New(d).ProtoReflect()))
	case element == nil || element.ParentFile().Package() == "google.protobuf":
		one := m.New().Interface()
		if protojson.Unmarshal(fmt.Appendf(nil, "{%q:%s}", field.JSONName(), raw), one) != nil {
			return errors.New("the type or the value is wrong")
		}
		proto.Merge(m.Interface(), one)
	case field.IsList():
		var items []json.RawMessage
		if json.Unmarshal(raw, &items) != nil {
			return errors.New("a list is needed")
		}
		for i, item := range items {
			f.message(m.Mutable(field).List().AppendMutable().Message(), item, index(path, i))
		}
	case field.IsMap():
		var items map[string]json.RawMessage
		if json.Unmarshal(raw, &items) != nil {
			return errors.New("a mapping is needed")
		}
		for _, key := range slices.Sorted(maps.Keys(items)) {
			f.message(m.Mutable(field).Map().Mutable(protoreflect.ValueOfString(key).MapKey()).Message(), items[key], path+"."+key)
		}
	default:
		f.message(m.Mutable(field).Message(), raw, path)
	}
	return nil
}
