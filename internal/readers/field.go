package readers

import (
	"slices"
	"strings"
)

// Within reports whether field is outer or a part of it.
// An outer that ends in "[", such as "spec.http[", stands for a list's items, and not for the list itself.
func Within(field, outer string) bool {
	rest, ok := strings.CutPrefix(field, outer)
	if !ok {
		return false
	}
	return rest == "" || rest[0] == '.' || rest[0] == '[' || strings.HasSuffix(outer, "[")
}

func withinExcept(field, outer string, except []string) bool {
	return Within(field, outer) && !slices.ContainsFunc(except, func(e string) bool { return Within(field, e) })
}
