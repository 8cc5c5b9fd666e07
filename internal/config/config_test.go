package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/spelling"
)

func many(n int, item string) string { return strings.Join(slices.Repeat([]string{item}, n), ",") }

func TestAnnotationExpansion(t *testing.T) {
	laughs := "a0: &a0 {x: 1}\n"
	merges := laughs
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, many(9, fmt.Sprint("*a", i-1)))
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [%s]}\n", i, many(9, fmt.Sprint("*a", i-1)))
	}
	for text, want := range map[string]string{
		"hosts: [&h a.test]\nroutes: [*h]":              `{"hosts":["a.test"],"routes":["a.test"]}`,
		"<<: &m {port: http}\nsubsets: {<<: *m} # R&D":  `{"port":"http","subsets":{"port":"http"}}`,
		`hosts: ["*.a.test"] # R&D`:                     `{"hosts":["*.a.test"]}`,
		"%TAG !y! tag:yaml.org,2002:\n---\na: !y!str 1": `{"a":"1"}`,
		laughs:       "aliases expand past the limit",
		merges:       "aliases expand past the limit",
		"a: &a [*a]": "contains itself",
		"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200):              "limit of 100 levels",
		"a: \"b\n # \"\nc: [" + many(3000, "1") + "]":                            "over the limit of 2000",
		"[\"b\n # \", " + many(3000, "1") + "]":                                  "over the limit of 2000",
		"# a\u2028b: [" + many(3000, "1") + "]":                                  "over the limit of 2000",
		"a:\n" + strings.Repeat("- b\n", 3000):                                   "over the limit of 2000",
		"port: http\n" + strings.Repeat("# one, two: [three] - {four}?\n", 1000): `{"port":"http"}`,
	} {
		data, err := annotationJSON([]byte(text))
		if got := fmt.Sprint(string(data), " ", err); !strings.Contains(got, want) {
			t.Errorf("%.100q: got %.200s, want %s", text, got, want)
		}
	}
}

func TestNearest(t *testing.T) {
	for name, want := range map[string]string{"prot": "port", "PathPrefix": "pathPrefix", "path": "pathPrefix", "retries": "", "": ""} {
		if got := spelling.Nearest(name, fieldNames); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}
