package limit

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// MaxDepth counts levels of maps and lists. The deepest CRDs in common use have about 40.
const MaxDepth = 100

// Error names the limit that a text is past. Line is 0 where no one line is at fault.
type Error struct {
	Line  int
	Cause string
}

func (e *Error) Error() string { return e.Cause }

// TooDeep is the Error for nesting past MaxDepth.
func TooDeep(line int) *Error {
	return &Error{line, fmt.Sprintf("the document is nested deeper than the limit of %d levels", MaxDepth)}
}

// Room is how much aliases and %TAG directives may still add to a text. The YAML libraries bound only the
// share of values that come from aliases, and so let a long string be repeated without end.
type Room struct {
	Bytes, Values int
	// Limit says how much there was at first, for the Error.
	Limit string
}

// Check subtracts from the room what expanding a document would add, without expanding it. A syntax
// error is returned as the library gives it, and any other is an *Error.
func (r *Room) Check(text []byte) error {
	if err := r.CheckTags(text); err != nil {
		return err
	}
	if !hasName(text, '&') || !hasName(text, '*') {
		return nil
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return err
	}
	return r.CheckTree(&document)
}

// hasName reports whether sign, & or *, is anywhere followed by what could be an anchor's name.
// The host *.example.com is no alias.
func hasName(text []byte, sign byte) bool {
	for {
		_, rest, found := bytes.Cut(text, []byte{sign})
		if !found || len(rest) == 0 {
			return false
		}
		if bytes.IndexByte([]byte(". \n\"'"), rest[0]) < 0 {
			return true
		}
		text = rest
	}
}

// CheckTags subtracts what %TAG directives would add. It must come before any parsing, as the parser
// itself copies a directive's prefix into each tag.
func (r *Room) CheckTags(text []byte) error {
	// In UTF-16, which the parser reads too, a zero stands beside each ASCII letter.
	wide := bytes.IndexByte(text, 0) >= 0
	if wide {
		text = bytes.ReplaceAll(text, []byte{0}, nil)
	}
	if !bytes.Contains(text, []byte("%TAG")) {
		return nil
	}
	tags := bytes.Count(text, []byte("!"))
	for line := range bytes.Lines(text) {
		r.Bytes -= tags * len(tagDirective(line, wide))
	}
	if r.Bytes < 0 {
		return &Error{Cause: "YAML %TAG directives expand past the limit of " + r.Limit}
	}
	return nil
}

// tagDirective returns what follows the first %TAG that starts a line and has a blank after it. For the
// parser a line also starts after a carriage return, a byte order mark or one of Unicode's line breaks.
// In UTF-16 some of those look like ASCII, so there any place counts.
func tagDirective(line []byte, wide bool) []byte {
	for at := 0; ; {
		before, rest, _ := bytes.Cut(line[at:], []byte("%TAG"))
		if len(rest) == 0 {
			return nil
		}
		at += len(before)
		starts := wide || at == 0 || line[at-1] == '\r' || line[at-1] >= utf8.RuneSelf
		if starts && (rest[0] == ' ' || rest[0] == '\t') {
			return rest
		}
		at += len("%TAG")
	}
}

// CheckTree measures a parsed document's depth and its aliases, and stops at the limit.
func (r *Room) CheckTree(document *yaml.Node) error {
	return r.walk(document, -1, nil)
}

// walk visits n as if its aliases were expanded. alias is the outermost one that led here, or nil.
func (r *Room) walk(n *yaml.Node, depth int, alias *yaml.Node) error {
	if n.Alias != nil {
		if alias == nil {
			alias = n
		}
		n = n.Alias
	}
	if depth > MaxDepth {
		return TooDeep(n.Line)
	}
	if alias != nil {
		r.Bytes -= 1 + len(n.Value)
		r.Values--
		if r.Bytes < 0 || r.Values < 0 {
			return &Error{alias.Line, "YAML aliases expand past the limit of " + r.Limit}
		}
	}
	for _, child := range n.Content {
		if alias != nil && child == alias {
			cause := fmt.Sprintf("anchor %.100q contains itself, and so nests past the limit of %d levels",
				alias.Value, MaxDepth)
			return &Error{alias.Line, cause}
		}
		if err := r.walk(child, depth+1, alias); err != nil {
			return err
		}
	}
	return nil
}

// DeepJSON reports whether valid JSON is nested past MaxDepth.
func DeepJSON(raw []byte) bool {
	depth := 0
	quoted := false
	for i := 0; i < len(raw) && depth <= MaxDepth; i++ {
		switch c := raw[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted: // A bracket in a string does not count.
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > MaxDepth
}

// Marks counts the punctuation that can start a value in UTF-8 YAML or JSON. Parsing costs far more
// for each value than for each byte, and a text has at most about two values for each mark.
func Marks(text []byte) int {
	marks := 0
	comment := false
	for i, c := range text {
		switch c {
		case '#':
			comment = comment || i == 0 || text[i-1] == ' ' || text[i-1] == '\n'
		// A quote may end a string that only looked like a comment. The last three bytes end Unicode's line breaks.
		case '\n', '\r', '"', '\'', 0x85, 0xa8, 0xa9:
			comment = false
		case ',', ':', '[', '{', '?':
			if !comment {
				marks++
			}
		case '-':
			endsWord := i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~'
			if !comment && endsWord {
				marks++
			}
		}
	}
	return marks
}
