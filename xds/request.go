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
	// buffer owns the memory of raw, into which node and nonce point.
	buffer mem.Buffer
	raw    []byte

	node, nonce []byte
	// typ is valid only if knownType is set.
	typ       Type
	knownType bool
	// hasVersion says that the proxy reports a version, and so holds resources of this type.
	hasVersion bool
	nack       bool
	reason     string
	// nameCount is the number of names subscribed to, and namesHash a hash of them that ignores their order.
	nameCount int
	namesHash uint64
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
	f := r.fields
	versionCount := 0
	ok := scanFields(raw, func(number protowire.Number, value []byte) bool {
		switch number {
		case f.node:
			r.node = value
		case f.nonce:
			r.nonce = value
		case f.typeURL:
			r.typ, r.knownType = typeOf(value)
		case f.version:
			r.hasVersion = len(value) > 0
		case f.versions:
			r.hasVersion = true
			versionCount++
		case f.subscribe:
			r.nameCount++
			r.namesHash += xxhash.Sum64(value)
		case f.errorDetail:
			r.nack = true
			r.reason = parseReason(value)
		}
		return true
	})
	if !ok {
		return errMalformed
	}
	if max(r.nameCount, versionCount) > maxNames {
		return fmt.Errorf("more than %d names in one request, which is the limit", maxNames)
	}
	return nil
}

// parseReason returns the message of a google.rpc.Status, cut to maxReason bytes.
func parseReason(status []byte) string {
	_, message := firstTwoFields(status)
	message = message[:min(len(message), maxReason)]
	return strings.TrimSpace(strings.ToValidUTF8(string(message), ""))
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
			name, version := firstTwoFields(mapEntry)
			if !yield(name, version) {
				return
			}
		}
	}
}

// repeated yields each value of a repeated field.
func (r *request) repeated(want protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		scanFields(r.raw, func(number protowire.Number, value []byte) bool {
			if number != want {
				return true
			}
			return yield(value)
		})
	}
}
