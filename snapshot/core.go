package snapshot

import (
	"slices"
	"unicode/utf8"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/durationpb"
)

// overADS has no initial fetch timeout: a proxy that started without its config would report ready and answer 404.
var overADS = &corev3.ConfigSource{
	ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
	ResourceApiVersion:    corev3.ApiVersion_V3,
	InitialFetchTimeout:   durationpb.New(0),
}

func address(host string, port uint32) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address:       host,
		PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: port},
	}}}
}

// inline prefers a string, which stays readable in a config dump. But a protobuf string must be UTF-8.
func inline(s string) *corev3.DataSource {
	if !utf8.ValidString(s) {
		return &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: []byte(s)}}
	}
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: s}}
}

// label is one value in Envoy's metadata.
type label struct{ name, value string }

// metadata holds labels for logs and scripts, less the empty ones. It is encoded by hand:
// the library sorts maps by reflection, which took most of the time for a cluster's endpoints.
func metadata(namespace string, labels ...label) *corev3.Metadata {
	const (
		mapField    = 1 // of Metadata, and of Struct
		keyField    = 1 // of a map's entry
		valueField  = 2
		stringField = 3 // of a Value
	)
	appendField := func(to []byte, number protowire.Number, value []byte) []byte {
		to = slices.Grow(to, len(value)+8)
		to = protowire.AppendTag(to, number, protowire.BytesType)
		return protowire.AppendBytes(to, value)
	}
	appendEntry := func(to []byte, key string, value []byte) []byte {
		entry := appendField(nil, keyField, []byte(key))
		entry = appendField(entry, valueField, value)
		return appendField(to, mapField, entry)
	}
	var fields []byte
	for _, l := range labels {
		if l.value != "" {
			value := appendField(nil, stringField, []byte(l.value))
			fields = appendEntry(fields, l.name, value)
		}
	}
	m := &corev3.Metadata{}
	m.ProtoReflect().SetUnknown(appendEntry(nil, namespace, fields))
	return m
}

// joinMetadata joins two results of metadata. The first may be nil.
func joinMetadata(a, b *corev3.Metadata) *corev3.Metadata {
	if a == nil {
		return b
	}
	m := &corev3.Metadata{}
	m.ProtoReflect().SetUnknown(slices.Concat(a.ProtoReflect().GetUnknown(), b.ProtoReflect().GetUnknown()))
	return m
}
