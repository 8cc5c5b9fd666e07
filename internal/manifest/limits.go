package manifest

import (
	"errors"
	"fmt"

	"github.com/rollout-xds/rollout-xds/internal/limit"
)

// The limits on a file.
const (
	// MaxSize is in bytes.
	MaxSize = 32 << 20
	// maxAliasGrowth bounds what aliases add to a document, as a multiple of its size.
	maxAliasGrowth = 20
	// maxAliasValues bounds the values that aliases add to all documents together, as MaxSize does their bytes.
	maxAliasValues = 4_000_000
)

func errTooLarge() *Error {
	return &Error{Cause: fmt.Sprintf("the file is larger than the limit of %d MiB; split it", MaxSize>>20)}
}

func errTooDeep(line int) *Error {
	return &Error{Line: line, Cause: limit.TooDeep(line).Cause}
}

// fileRoom is what aliases may add to all documents of one file.
func fileRoom() *limit.Room {
	return &limit.Room{
		Bytes:  MaxSize,
		Values: maxAliasValues,
		Limit: fmt.Sprintf("%d times the document's size, or of %d MiB or %d values in a file",
			maxAliasGrowth, MaxSize>>20, maxAliasValues),
	}
}

// checkAliases takes from the file's room what expanding the document would add.
func (d *document) checkAliases(room *limit.Room) *Error {
	// One document may use only its own share of the room, so hide the rest during the check.
	heldBack := max(0, room.Bytes-maxAliasGrowth*len(d.text))
	room.Bytes -= heldBack
	err := room.Check(d.text)
	room.Bytes += heldBack
	if past, ok := errors.AsType[*limit.Error](err); ok {
		return &Error{Line: d.offset + max(1, past.Line), Cause: past.Cause}
	}
	if err != nil {
		return d.syntaxError(err)
	}
	return nil
}
