package settings

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"
)

// clusterFields are where Envoy's config names a cluster that it will call.
var clusterFields = []protoreflect.FullName{
	"envoy.config.core.v3.GrpcService.EnvoyGrpc.cluster_name",
	"envoy.config.core.v3.HttpUri.cluster",
	"envoy.config.trace.v3.DatadogConfig.collector_cluster",
	"envoy.config.trace.v3.ZipkinConfig.collector_cluster",
}

// message reads Envoy's own config into m, and reports whether it was sound. protojson would
// lose the lines, refuse YAML that Envoy takes, and validate nothing inside an Any.
func (n node) message(m protoreflect.Message) bool {
	before := n.d.faults
	packed, isAny := m.Interface().(*anypb.Any)
	switch {
	case isAny:
		n.pack(packed)
	case m.Descriptor().ParentFile().Package() == "google.protobuf":
		n.wellKnown(m)
	default:
		for key, value := range n.entries() {
			value.setField(m, key)
		}
	}
	// Validate only if the inner messages have passed. A failure is then this message's own, and gets its line.
	if v, ok := m.Interface().(interface{ Validate() error }); ok && n.d.faults == before {
		if err := v.Validate(); err != nil {
			n.fail("", "%v", err)
		}
	}
	return n.d.faults == before
}

// pack reads a map with "@type" into an Any.
func (n node) pack(into *anypb.Any) {
	if !n.is(yaml.MappingNode, `a map with "@type"`) {
		return
	}
	var url node
	rest := n.child(&yaml.Node{Kind: yaml.MappingNode, Line: n.Line}, "")
	for key, value := range n.entries() {
		if key.Value == "@type" {
			url = value
		} else {
			rest.Content = append(rest.Content, key.Node, value.Node)
		}
	}
	if url.Node == nil {
		n.fail("", `"@type" is missing`)
		return
	}
	t, err := protoregistry.GlobalTypes.FindMessageByURL(url.Value)
	if err != nil {
		n.d.report(codeUnknownType, url.Line, url.field, fmt.Sprintf("%q is not a type that rollout-xds knows", url.Value),
			"check its spelling, or wrap it in an xds.type.v3.TypedStruct, which leaves the check to Envoy")
		return
	}
	m := t.New()
	if t.Descriptor().ParentFile().Package() == "google.protobuf" && len(rest.Content) == 2 {
		rest = n.child(rest.Content[1], ".value")
	}
	if rest.message(m) {
		if err := anypb.MarshalFrom(into, m.Interface(), proto.MarshalOptions{Deterministic: true}); err != nil {
			n.fail("", "%v", err)
		}
	}
}

// wellKnown reads a duration, a wrapped scalar or a Struct.
func (n node) wellKnown(m protoreflect.Message) {
	name := m.Descriptor().Name()
	if wrapped := m.Descriptor().Fields().ByName("value"); wrapped != nil {
		m.Set(wrapped, n.value(wrapped, m.NewField(wrapped)))
		return
	}
	if widest(n.Node) > maxFreeKeys {
		n.fail("split it", "a map in a %s has more keys than the limit of %d", name, maxFreeKeys)
		return
	}
	var value any
	err := n.Decode(&value)
	raw, jsonErr := json.Marshal(value)
	if err != nil || jsonErr != nil || protojson.Unmarshal(raw, m.Interface()) != nil {
		hints := map[protoreflect.Name]string{"Duration": "write seconds, as in 0.25s"}
		n.fail(hints[name], "expected a %s", name)
	}
}

// setField reads n into the field of m that key names.
func (n node) setField(m protoreflect.Message, key node) {
	fields := m.Descriptor().Fields()
	fd := fields.ByName(protoreflect.Name(key.Value))
	if fd == nil {
		fd = fields.ByJSONName(key.Value)
	}
	switch {
	case fd == nil:
		known := make([]string, fields.Len())
		for i := range known {
			known[i] = string(fields.Get(i).Name())
		}
		key.unknown(known)
	case m.Has(fd):
		key.fail("keep one", "the field is set twice")
	case fd.ContainingOneof() != nil && m.WhichOneof(fd.ContainingOneof()) != nil:
		key.fail("keep one", "%s is set too", m.WhichOneof(fd.ContainingOneof()).Name())
	case fd.IsMap():
		entries := m.Mutable(fd).Map()
		for k, v := range n.entries() {
			mapKey := k.value(fd.MapKey(), fd.MapKey().Default()).MapKey()
			entries.Set(mapKey, v.value(fd.MapValue(), entries.NewValue()))
		}
	case fd.IsList():
		list := m.Mutable(fd).List()
		for _, item := range n.oneOrMany() {
			list.Append(item.value(fd, list.NewElement()))
		}
	default:
		m.Set(fd, n.value(fd, m.NewField(fd)))
		if slices.Contains(clusterFields, fd.FullName()) {
			n.d.clusterRefs = append(n.d.clusterRefs, n)
		}
	}
}

// value reads one value of the same type as zero.
func (n node) value(fd protoreflect.FieldDescriptor, zero protoreflect.Value) protoreflect.Value {
	switch zero := zero.Interface().(type) {
	case protoreflect.Message:
		n.message(zero)
	case protoreflect.EnumNumber:
		return protoreflect.ValueOfEnum(n.enum(fd.Enum().Values()))
	case string:
		text, _ := n.text()
		return protoreflect.ValueOfString(text)
	case []byte:
		text, _ := n.text()
		data, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			n.fail("", "expected base64")
		}
		return protoreflect.ValueOfBytes(data)
	case bool:
		return protoreflect.ValueOf(scalar[bool](n))
	case int32:
		return protoreflect.ValueOf(scalar[int32](n))
	case int64:
		return protoreflect.ValueOf(scalar[int64](n))
	case uint32:
		return protoreflect.ValueOf(scalar[uint32](n))
	case uint64:
		return protoreflect.ValueOf(scalar[uint64](n))
	case float32:
		return protoreflect.ValueOf(scalar[float32](n))
	case float64:
		return protoreflect.ValueOf(scalar[float64](n))
	}
	return zero
}

// enum takes a name in any case, or a number, as Envoy does.
func (n node) enum(values protoreflect.EnumValueDescriptors) protoreflect.EnumNumber {
	var known []string
	for i := range values.Len() {
		v := values.Get(i)
		if strings.EqualFold(string(v.Name()), n.Value) || fmt.Sprint(v.Number()) == n.Value {
			return v.Number()
		}
		known = append(known, string(v.Name()))
	}
	fix := n.d.didYouMean(n.Value, known, "use one of "+strings.Join(known, ", "))
	n.fail(fix, "unknown value %q", n.Value)
	return 0
}
