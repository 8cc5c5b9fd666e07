package main

import (
	"iter"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollout-xds/rollout-xds/xds"
)

// Simulated proxies read and write protobuf by field number. Decoding whole resources would cost
// them many times what it costs the server to send them, and the bench would measure itself.

const numTypes = xds.Table + 1

// protocol holds the field numbers of a request, or 0 where it has no such field.
type protocol struct {
	method                                                          string
	version, node, subscribe, unsubscribe, versions, typeURL, nonce protowire.Number
}

const adsService = "/envoy.service.discovery.v3.AggregatedDiscoveryService/"

var (
	sotw = &protocol{
		method:    adsService + "StreamAggregatedResources",
		version:   1,
		node:      2,
		subscribe: 3,
		typeURL:   4,
		nonce:     5,
	}
	delta = &protocol{
		method:      adsService + "DeltaAggregatedResources",
		node:        1,
		typeURL:     2,
		subscribe:   3,
		unsubscribe: 4,
		versions:    5,
		nonce:       6,
	}
)

// response is a DiscoveryResponse or a DeltaDiscoveryResponse. It points into the received bytes.
type response struct {
	typ                xds.Type
	version, nonce     string
	resources, removed [][]byte
}

func parseResponse(raw []byte) (r response) {
	for number, value := range fields(raw) {
		switch number {
		case 1:
			r.version = string(value)
		case 2:
			r.resources = append(r.resources, value)
		case 4:
			for t := range numTypes {
				if string(value) == t.URL() {
					r.typ = t
				}
			}
		case 5:
			r.nonce = string(value)
		case 6:
			r.removed = append(r.removed, value)
		}
	}
	return r
}

// fields yields the length-delimited fields of a message.
func fields(b []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for len(b) > 0 {
			number, kind, n := protowire.ConsumeField(b)
			if n < 0 {
				return
			}
			if kind == protowire.BytesType {
				value, _ := protowire.ConsumeBytes(b[protowire.SizeTag(number):])
				if !yield(number, value) {
					return
				}
			}
			b = b[n:]
		}
	}
}

func field(message []byte, want protowire.Number) []byte {
	for number, value := range fields(message) {
		if number == want {
			return value
		}
	}
	return nil
}

func appendField[T string | []byte](b []byte, number protowire.Number, value T) []byte {
	b = protowire.AppendTag(b, number, protowire.BytesType)
	return append(protowire.AppendVarint(b, uint64(len(value))), value...)
}

// gRPC's own pool hands out a megabyte for anything over 32 KiB.
var pool = mem.NewTieredBufferPool(4<<10, 32<<10, 64<<10, 128<<10, 256<<10, 512<<10, 1<<20)

// rawCodec sends a []byte or a mem.BufferSlice as it is, and receives into a *mem.Buffer, which the caller frees.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	if pieces, ok := v.(mem.BufferSlice); ok {
		return pieces, nil
	}
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*mem.Buffer) = data.MaterializeToBuffer(pool)
	return nil
}
