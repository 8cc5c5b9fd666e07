package traffic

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
