package xds

import (
	"strconv"

	"google.golang.org/grpc/mem"
)

// response is a DiscoveryResponse or a DeltaDiscoveryResponse. Protobuf fields may be joined in any
// order, so it is the buffers of its entries, which all proxies share, followed by a few bytes of its own.
type response mem.BufferSlice

// Field numbers.
const (
	// Of both kinds of response, which agree on the fields that both have.
	responseVersion  = 1
	responseResource = 2
	responseType     = 4
	responseNonce    = 5
	responseRemoved  = 6

	// Of the Resource message, in which a delta response wraps each Any.
	resourceVersion = 1
	resourceBody    = 2
	resourceName    = 3

	// Of an Any.
	anyType  = 1
	anyValue = 2
)

// encodeResource returns r as a field of each kind of response. The two share their memory: sotw is
// the tail of delta, because resourceBody and responseResource are the same number.
func encodeResource(r Resource) (delta, sotw mem.Buffer) {
	packed := appendField(nil, anyType, r.Type.URL())
	packed = appendField(packed, anyValue, r.Bytes)
	body := appendField(nil, resourceBody, packed)

	wrapper := appendField(nil, resourceName, r.Name)
	wrapper = appendField(wrapper, resourceVersion, strconv.FormatUint(r.Version, 16))
	wrapper = append(wrapper, body...)

	field := appendField(nil, responseResource, wrapper)
	return mem.SliceBuffer(field), mem.SliceBuffer(field[len(field)-len(body):])
}

func encodeResponse(t Type, entries []*entry, nonce string, delta bool) response {
	out := make(response, 0, len(entries)+1)
	tail := make([]byte, 0, 128)
	for _, e := range entries {
		switch {
		case !delta:
			out = append(out, e.sotw)
		case e.isRemoval():
			tail = appendField(tail, responseRemoved, e.slot.Name)
		default:
			out = append(out, e.delta)
		}
	}
	if !delta {
		tail = appendField(tail, responseVersion, strconv.FormatUint(setVersion(entries), 16))
	}
	tail = appendField(tail, responseType, t.URL())
	tail = appendField(tail, responseNonce, nonce)
	return append(out, mem.SliceBuffer(tail))
}

// setVersion is the version_info of a state-of-the-world response with these entries.
func setVersion(entries []*entry) (sum uint64) {
	for _, e := range entries {
		sum += e.version
	}
	return sum
}
