package xds

import (
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// request is a DiscoveryRequest or a DeltaDiscoveryRequest, read in place: one may list every
// resource of a gateway, and when all proxies reconnect, copies of those names would be most of our memory.
type request struct {
	fields *requestFields
	buffer mem.Buffer
	raw    []byte

	node, nonce []byte
	// typ is valid if known.
	typ   Type
	known bool
	// resumed says that the proxy holds resources of this type.
	resumed bool
	nack    bool
	reason  string
	// count is the number of names subscribed to, and names a hash of them in any order.
	count int
	names uint64
}

// requestFields holds the field numbers of one of the two messages; 0 where it has no such field.
type requestFields struct {
	version, node, subscribe, unsubscribe, versions, typeURL, nonce, errorDetail protowire.Number
}

var (
	sotwFields  = requestFields{version: 1, node: 2, subscribe: 3, typeURL: 4, nonce: 5, errorDetail: 6}
	deltaFields = requestFields{node: 1, typeURL: 2, subscribe: 3, unsubscribe: 4, versions: 5, nonce: 6, errorDetail: 7}
)

var errMalformed = errors.New("the request is not valid protobuf")

func (r *request) parse(raw []byte) error {
	*r = request{fields: r.fields, buffer: r.buffer, raw: raw}
	f, versions := r.fields, 0
	ok := scan(raw, func(number protowire.Number, value []byte) bool {
		switch number {
		case f.node:
			r.node = value
		case f.nonce:
			r.nonce = value
		case f.typeURL:
			r.typ, r.known = typeOf(value)
		case f.version:
			r.resumed = len(value) > 0
		case f.versions:
			r.resumed = true
			versions++
		case f.subscribe:
			r.count++
			r.names += xxhash.Sum64(value)
		case f.errorDetail:
			_, message := pair(value)
			r.nack, r.reason = true, strings.TrimSpace(strings.ToValidUTF8(string(message[:min(len(message), maxReason)]), ""))
		}
		return true
	})
	if !ok {
		return errMalformed
	}
	if max(r.count, versions) > maxNames {
		return fmt.Errorf("more than %d names in one request, which is the limit", maxNames)
	}
	return nil
}

// release gives back the bytes that the request points into.
func (r *request) release() {
	if r.buffer != nil {
		r.buffer.Free()
	}
	*r = request{fields: r.fields}
}

func typeOf(url []byte) (Type, bool) {
	for t := range numTypes {
		if string(url) == t.URL() {
			return t, true
		}
	}
	return 0, false
}

func (r *request) subscribed() iter.Seq[[]byte]   { return r.repeated(r.fields.subscribe) }
func (r *request) unsubscribed() iter.Seq[[]byte] { return r.repeated(r.fields.unsubscribe) }

// versions yields the name and version of what a delta proxy already holds.
func (r *request) versions() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, version []byte) bool) {
		for mapEntry := range r.repeated(r.fields.versions) {
			if !yield(pair(mapEntry)) {
				return
			}
		}
	}
}

func (r *request) repeated(want protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		scan(r.raw, func(number protowire.Number, value []byte) bool { return number != want || yield(value) })
	}
}

// pair returns fields 1 and 2: a map entry's key and value, a Node's id and cluster, or a Status's message.
func pair(message []byte) (first, second []byte) {
	scan(message, func(number protowire.Number, value []byte) bool {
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

// scan visits the length-delimited fields of a message, and reports whether it came to the end.
func scan(b []byte, visit func(protowire.Number, []byte) bool) bool {
	for len(b) > 0 {
		number, kind, n := protowire.ConsumeTag(b)
		if n < 0 {
			return false
		}
		b = b[n:]
		if kind == protowire.BytesType {
			var value []byte
			if value, n = protowire.ConsumeBytes(b); n >= 0 && !visit(number, value) {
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
