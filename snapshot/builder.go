package snapshot

import (
	"errors"
	"fmt"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rollout-xds/rollout-xds/xds"
)

// message is any of Envoy's generated types.
type message interface {
	proto.Message
	Validate() error
}

// builder gathers the Needs and errors of one resource, so that the functions that build its parts return no error.
type builder struct {
	needs []xds.Key
	err   error
}

// pack wraps m in an Any. It validates m too, as the outer message's validator does not look inside an Any.
func (b *builder) pack(m message) *anypb.Any {
	packed := new(anypb.Any)
	invalid := m.Validate()
	err := anypb.MarshalFrom(packed, m, proto.MarshalOptions{Deterministic: true})
	b.err = errors.Join(b.err, invalid, err)
	return packed
}

func (b *builder) extension(name string, m message) *corev3.TypedExtensionConfig {
	return &corev3.TypedExtensionConfig{Name: name, TypedConfig: b.pack(m)}
}

// finish validates and encodes the resource, unless one of its parts has failed.
func (b *builder) finish(t xds.Type, name string, m message) (xds.Resource, error) {
	key := xds.Key{Type: t, Name: name}
	if err := errors.Join(b.err, m.Validate()); err != nil {
		return xds.Resource{}, fmt.Errorf("%s: %w", key, err)
	}
	return xds.Encode(key, m, b.needs...)
}

// constant packs a message that depends on no input, so that an error is a bug.
func constant(m message) *anypb.Any {
	var b builder
	packed := b.pack(m)
	if b.err != nil {
		panic(b.err)
	}
	return packed
}
