package manifest

import (
	"strings"
	"testing"
)

func TestExpansionIsBoundedForTheWholeFile(t *testing.T) {
	t.Parallel()
	// Aliases add 19 times its size.
	text := []byte("a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 19) + "]\n")
	room := fileRoom()
	accepted := 0
	for accepted < 100 && (&document{text: text}).checkAliases(room) == nil {
		accepted++
	}
	if accepted != 17 {
		t.Errorf("%d documents were accepted, of which 17 add 32 MiB", accepted)
	}
}

func TestTagPrefixesAreBounded(t *testing.T) {
	// The file is not split at a separator that follows a Unicode line break.
	text := "%TAG ! " + strings.Repeat("x", 2000) + "\u0085--- {a: [" + strings.Repeat("!a b,", 2000) + "]}"
	if _, err := Parse(
		"f",
		[]byte(text),
	); err == nil ||
		!strings.Contains(err.Error(), "%TAG directives expand past the limit") {
		t.Errorf("got %v", err)
	}
}

func TestACauseIsBounded(t *testing.T) {
	_, err := Parse("f", []byte("apiVersion: v1\nkind: "+strings.Repeat("_", 100_000)))
	if err == nil || len(err.Error()) > 1100 || !strings.HasSuffix(err.Error(), "is not the name of a kind") {
		t.Errorf("got %.2000v", err)
	}
}
