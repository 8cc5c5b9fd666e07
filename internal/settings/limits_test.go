package settings

import (
	"fmt"
	"strings"
	"testing"
)

func numbered(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

// worstFiles gives, for each, the words of its last Problem.
func worstFiles() map[string]struct{ text, want string } {
	const gateway = "gateways:\n  default:\n    "
	long := strings.Repeat("x", 20_000)
	return map[string]struct{ text, want string }{
		"long aliases": {
			gateway + "trustedRanges: [&a " + long + strings.Repeat(",*a", 2000) + "]",
			"aliases expand past the limit of 16 MiB",
		},
		"wide aliases": {
			"a: &a [" + strings.Repeat("1,", 1000) + "]\nb: [" + strings.Repeat("*a,", 1000) + "]",
			"or 400000 values",
		},
		"tag prefix": {
			"%TAG ! " + long + "\n---\na: [" + strings.Repeat("!a b,", 2000) + "]",
			"%TAG directives expand past the limit",
		},
		"deep":           {"a: " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "limit of 100 levels"},
		"repeated keys":  {"{" + strings.Repeat("a,", 2000) + "}", "already defined"},
		"list as a key":  {gateway + "accessLog: {fields: {[a]: b}}", "cannot be a key"},
		"wrong tag":      {gateway + "revisionHeader: !!int a", "cannot decode"},
		"unknown fields": {numbered(20_000, "f%d: 1\n"), "19950 more Problems are not listed, past the limit of 50"},
		"long key":       {"gateways:\n  ? " + long + "\n  : {" + numbered(2000, "f%d: 1,") + "}", "1950 more Problems"},
		"wide Struct": {
			gateway + "clusters: {name: a, metadata: {filter_metadata: {a: {" + numbered(2001, "k%d: 1,") + "}}}}",
			"more keys than the limit of 2000",
		},
		"many hosts": {gateway + "hostOwners:\n" + numbered(20_000, "      h%d.test: a\n"), ""},
		"shared block": {
			"gateways:\n  a: &a {accessLog: {fields: {" + numbered(50, "k%d: v,") + "}}}\n" + numbered(500, "  g%d: {<<: *a}\n"),
			"",
		},
	}
}

func TestWorstFilesAreRefusedOrRead(t *testing.T) {
	t.Parallel()
	for name, tc := range worstFiles() {
		file, problems := content{path: "f", text: tc.text}.parse(BuiltIn{})
		last := fmt.Sprint(problems[max(0, len(problems)-1):])
		if (file != nil) != (tc.want == "") || !strings.Contains(last, tc.want) {
			t.Errorf("%s: got %.500s, want %q", name, last, tc.want)
		}
		if size := len(fmt.Sprint(problems)); size > 64<<10 {
			t.Errorf("%s: the Problems have %d bytes", name, size)
		}
		if unused := file.Unused(nil); len(unused) > 51 {
			t.Errorf("%s: %d warnings", name, len(unused))
		}
	}
}

func BenchmarkWorstFile(b *testing.B) {
	for name, tc := range worstFiles() {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				content{path: "f", text: tc.text}.parse(BuiltIn{})
			}
		})
	}
}
