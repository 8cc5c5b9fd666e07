// Package snapshot turns a Plan into Envoy resources, and writes the bootstrap that makes a proxy
// ask for them. It is pure: equal input gives equal bytes, on every replica and after a restart.
//
// A request passes a listener (listener.go), which picks the host's route table by its scope
// (scope.go). The table (table.go) tests it against each route (match.go), applies that route's
// policy (policy.go) and sends it to a cluster (cluster.go). A step changes only a table.
package snapshot

import (
	"errors"
	"fmt"
	"unicode/utf8"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Reserved starts the name of every filter and helper cluster of ours. An operator's may not.
const Reserved = "rollout-xds"

// Resources encodes a Plan, or a part of one. What cannot be encoded is left out, and the error
// names each such resource.
func Resources(plan rollout.Plan, s Settings) ([]xds.Resource, error) {
	var all batch
	for _, c := range plan.Certificates {
		all.add(secret(c))
	}
	for _, c := range plan.Clusters {
		all.add(Cluster(c))
	}
	for _, e := range plan.Endpoints {
		all.add(endpoints(e))
	}
	for _, l := range plan.Listeners {
		all.add(listener(l, s))
	}
	for _, sc := range plan.Scopes {
		all.add(scope(sc))
	}
	for _, t := range plan.Tables {
		all.add(table(t, s))
	}
	return all.resources, all.err
}

// Keys names what Resources would return.
func Keys(plan rollout.Plan) []xds.Key {
	var keys []xds.Key
	for _, c := range plan.Certificates {
		keys = append(keys, xds.Key{Type: xds.Secret, Name: c.Secret.String()})
	}
	for _, c := range plan.Clusters {
		keys = append(keys, xds.Key{Type: xds.Cluster, Name: string(c)})
	}
	for _, e := range plan.Endpoints {
		keys = append(keys, xds.Key{Type: xds.Endpoints, Name: string(e.Cluster)})
	}
	for _, l := range plan.Listeners {
		keys = append(keys, xds.Key{Type: xds.Listener, Name: listenerName(l.Port)})
	}
	for _, s := range plan.Scopes {
		keys = append(keys, xds.Key{Type: xds.Scope, Name: scopeName(s.Port, s.Host)})
	}
	for _, t := range plan.Tables {
		keys = append(keys, xds.Key{Type: xds.Table, Name: t.Name})
	}
	return keys
}

// Extra encodes the operator's own clusters, which the gateway's listeners need.
func Extra(s Settings) ([]xds.Resource, error) {
	var all batch
	for _, c := range s.Clusters {
		all.add(new(builder).finish(xds.Cluster, c.GetName(), c))
	}
	return all.resources, all.err
}

type batch struct {
	resources []xds.Resource
	err       error
}

func (b *batch) add(r xds.Resource, err error) {
	if err != nil {
		b.err = errors.Join(b.err, err)
		return
	}
	b.resources = append(b.resources, r)
}

type message interface {
	proto.Message
	Validate() error
}

// builder gathers the needs and faults of one resource, so that its parts can be plain expressions.
type builder struct {
	needs []xds.Key
	err   error
}

// pack nests m. It validates m too, as the outer message's validator does not look inside an Any.
func (b *builder) pack(m message) *anypb.Any {
	packed := new(anypb.Any)
	b.err = errors.Join(b.err, m.Validate(), anypb.MarshalFrom(packed, m, proto.MarshalOptions{Deterministic: true}))
	return packed
}

func (b *builder) extension(name string, m message) *corev3.TypedExtensionConfig {
	return &corev3.TypedExtensionConfig{Name: name, TypedConfig: b.pack(m)}
}

func (b *builder) finish(t xds.Type, name string, m message) (xds.Resource, error) {
	key := xds.Key{Type: t, Name: name}
	if err := errors.Join(b.err, m.Validate()); err != nil {
		return xds.Resource{}, fmt.Errorf("%s: %w", key, err)
	}
	return xds.Encode(key, m, b.needs...)
}

// constant packs a message that depends on no input.
func constant(m message) *anypb.Any {
	var b builder
	packed := b.pack(m)
	if b.err != nil {
		panic(b.err)
	}
	return packed
}

// overADS waits for ever: a proxy that started without its config would report ready and answer 404.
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

// inline keeps text readable in a config dump. A protobuf string holds nothing but UTF-8.
func inline(s string) *corev3.DataSource {
	if !utf8.ValidString(s) {
		return &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: []byte(s)}}
	}
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: s}}
}
