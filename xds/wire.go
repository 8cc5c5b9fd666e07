package xds

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// codec lets gRPC carry our own request and response types, and raw buffers. It leaves other messages to protobuf.
type codec struct{ encoding.CodecV2 }

// requestPool has the sizes that gRPC's own lacks: that one hands out a megabyte for anything over 32 KiB.
var requestPool = mem.NewTieredBufferPool(4<<10, 16<<10, 32<<10, 64<<10, 128<<10, 256<<10, 512<<10, 1<<20)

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

// appendField appends a length-delimited field: a string, bytes or a nested message.
func appendField[T string | []byte](b []byte, number protowire.Number, value T) []byte {
	b = protowire.AppendTag(b, number, protowire.BytesType)
	b = protowire.AppendVarint(b, uint64(len(value)))
	return append(b, value...)
}

// scanFields visits the length-delimited fields of a message, until visit returns false.
// It reports whether it came to the end, which it does not in a malformed message.
func scanFields(b []byte, visit func(protowire.Number, []byte) bool) bool {
	for len(b) > 0 {
		number, kind, n := protowire.ConsumeTag(b)
		if n < 0 {
			return false
		}
		b = b[n:]
		if kind == protowire.BytesType {
			var value []byte
			value, n = protowire.ConsumeBytes(b)
			if n >= 0 && !visit(number, value) {
				return false
			}
		} else {
			n = protowire.ConsumeFieldValue(number, kind, b)
		}
		if n < 0 {
			return false
		}
		b = b[n:]
	}
	return true
}

// firstTwoFields returns the length-delimited fields numbered 1 and 2.
func firstTwoFields(message []byte) (first, second []byte) {
	scanFields(message, func(number protowire.Number, value []byte) bool {
		switch number {
		case 1:
			first = value
		case 2:
			second = value
		}
		return true
	})
	return first, second
}

// fieldOf returns one length-delimited field, or nil.
func fieldOf(message []byte, wanted protowire.Number) (found []byte) {
	scanFields(message, func(number protowire.Number, value []byte) bool {
		if number == wanted {
			found = value
		}
		return true
	})
	return found
}

// parseNode reads Envoy's Node message, whose cluster names the gateway.
func parseNode(message []byte) node {
	id, cluster := firstTwoFields(message)
	return node{gateway: string(cluster), id: string(id)}
}
