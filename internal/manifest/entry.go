package manifest

import (
	"cmp"

	kjson "sigs.k8s.io/json"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Entry is an object as it is written, with the fields and the kinds that a server has no use for.
type Entry struct {
	input.Ref
	// Group is empty for the core group.
	Group string
	// Read says that the object is among the File's Objects too.
	Read bool
	File string

	text []byte
	at   place
}

// Decode reads the fields that into has. One of the wrong type is skipped, and gives a *json.UnmarshalTypeError.
func Decode[T any](e *Entry, into *T) error {
	return kjson.UnmarshalCaseSensitivePreserveInts(e.text, into)
}

// Line returns the line of a field, or of the nearest parent that is written.
func (e *Entry) Line(field string) int { return e.at.line(field) }

// TextLine returns the file's line for line n of a field's text. Only a literal block keeps its
// lines apart; any other text is taken to be on the line of its key.
func (e *Entry) TextLine(field string, n int) int {
	if e.at.isLiteral(field) {
		return e.Line(field) + n
	}
	return e.Line(field)
}

// addEntry records an object as it is written, and puts one that names no namespace into the File's.
// object is nil for a kind that is not read.
func (f *File) addEntry(at place, raw []byte, h header, object input.Object) {
	e := &Entry{Group: h.group(), Read: object != nil, File: f.Name, text: raw, at: at}
	var written struct {
		Metadata input.ID `json:"metadata"`
	}
	// Only an object that is not read can have a wrong type here, and it is not ours to refuse.
	_ = Decode(e, &written)
	e.Ref = input.Ref{Kind: input.Kind(h.Kind), ID: written.Metadata}
	e.Namespace = cmp.Or(e.Namespace, f.namespace)
	if object != nil {
		m := object.Metadata()
		if m.Namespace != "" {
			m.Namespace = e.Namespace
		}
		if m.Owner.Name != "" {
			m.Owner.Namespace = m.Namespace
		}
		e.Ref = m.Ref
	}
	f.Entries = append(f.Entries, e)
}
