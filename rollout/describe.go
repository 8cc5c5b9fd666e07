package rollout

import (
	"cmp"
	"fmt"
	"strings"
)

// Describe puts a match into words.
func (m Match) Describe() string {
	var all []string
	if m.Path.Op != "" {
		all = append(all, Condition{Name: "path", Text: m.Path}.Describe())
	}
	for _, c := range m.Headers {
		all = append(all, c.Describe())
	}
	for _, c := range m.Query {
		all = append(all, "query "+c.Describe())
	}
	return cmp.Or(strings.Join(all, " and "), "any request")
}

// Describe puts a condition into words.
func (c Condition) Describe() string {
	what := c.Name
	if c.Invert {
		what += " not"
	}
	if c.Op == Present {
		return what + " present"
	}
	text := fmt.Sprintf("%s %s %q", what, c.Op, c.Value)
	if c.IgnoreCase && c.Op != Regex {
		text += " in any case"
	}
	return text
}

// AnyPath reports whether the match has no test of the path, or one for the prefix "/".
func (m Match) AnyPath() bool {
	if m.Path == (Text{}) {
		return true
	}
	return m.Path.Value == "/" && (m.Path.Op == Prefix || m.Path.Op == Segment)
}

// TakesAll reports whether every request matches. It does not look into a regex.
func (m Match) TakesAll() bool { return m.AnyPath() && len(m.Headers) == 0 && len(m.Query) == 0 }
