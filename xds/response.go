package xds

import (
	"strconv"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// response is a DiscoveryResponse or a DeltaDiscoveryResponse. Protobuf fields may be joined in any
// order, so it is the bytes that all proxies share, followed by a few of its own.
type response mem.BufferSlice

// Field numbers. The two responses agree on those that both have.
const (
	responseVersion, responseResource, responseType, responseNonce, responseRemoved = 1, 2, 4, 5, 6
	resourceVersion, resourceBody, resourceName                                     = 1, 2, 3
	anyType, anyValue                                                               = 1, 2
)

func appendField[T string | []byte](b []byte, number protowire.Number, value T) []byte {
	b = protowire.AppendTag(b, number, protowire.BytesType)
	return append(protowire.AppendVarint(b, uint64(len(value))), value...)
}

// encodeResource returns r as a field of each kind of response. One is the tail of the other,
// because resourceBody and responseResource are the same number.
func encodeResource(r Resource) (delta, sotw mem.Buffer) {
	body := appendField(nil, resourceBody, appendField(appendField(nil, anyType, r.Type.URL()), anyValue, r.Bytes))
	head := appendField(appendField(nil, resourceName, r.Name), resourceVersion, strconv.FormatUint(r.Version, 16))
	all := appendField(nil, responseResource, append(head, body...))
	return mem.SliceBuffer(all), mem.SliceBuffer(all[len(all)-len(body):])
}

func encodeResponse(t Type, entries []*entry, nonce string, delta bool) response {
	out := make(response, 0, len(entries)+1)
	tail := make([]byte, 0, 128)
	for _, e := range entries {
		switch {
		case !delta:
			out = append(out, e.sotw)
		case e.removal():
			tail = appendField(tail, responseRemoved, e.slot.Name)
		default:
			out = append(out, e.delta)
		}
	}
	if !delta {
		tail = appendField(tail, responseVersion, strconv.FormatUint(setVersion(entries), 16))
	}
	tail = appendField(appendField(tail, responseType, t.URL()), responseNonce, nonce)
	return append(out, mem.SliceBuffer(tail))
}

func setVersion(entries []*entry) (sum uint64) {
	for _, e := range entries {
		sum += e.version
	}
	return sum
}

// requestPool has the sizes that gRPC's own lacks: that one hands out a megabyte for anything over 32 KiB.
var requestPool = mem.NewTieredBufferPool(4<<10, 16<<10, 32<<10, 64<<10, 128<<10, 256<<10, 512<<10, 1<<20)

// codec passes our own requests and responses through, and leaves other messages to protobuf.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if r, ok := v.(response); ok {
		return mem.BufferSlice(r), nil
	}
	return c.CodecV2.Marshal(v)
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	switch r := v.(type) {
	case *request:
		r.buffer = data.MaterializeToBuffer(requestPool)
		return r.parse(r.buffer.ReadOnlyData())
	case *mem.Buffer:
		*r = data.MaterializeToBuffer(requestPool)
		return nil
	}
	return c.CodecV2.Unmarshal(data, v)
}
