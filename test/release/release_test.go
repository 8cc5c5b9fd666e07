// Package release checks that what the first release offered still works: the names that scripts and
// dashboards use, and the files that users keep. Additions pass, and no wording is compared.
//
// A failure means that an upgrade would break someone. Mend the product: testdata is never rewritten.
// No internal package is imported, so moving code needs no change here.
package release

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stored is absolute, as each process runs in a folder of its own.
func stored(name string) string {
	return filepath.Join(lab.Root(), "test", "release", "testdata", name)
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// golden returns a file's lines, less comments and blank ones.
func golden(t *testing.T, name string) []string {
	t.Helper()
	var lines []string
	for line := range strings.Lines(read(t, stored("golden/"+name+".txt"))) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		t.Fatalf("the golden %s is empty", name)
	}
	return lines
}

// lost names the lines of a golden that today's product does not have.
func lost(t *testing.T, name string, today []string) error {
	t.Helper()
	gone := slices.DeleteFunc(golden(t, name), func(line string) bool { return slices.Contains(today, line) })
	if len(gone) > 0 {
		return fmt.Errorf("released in golden/%s.txt, but gone:\n%s", name, strings.Join(gone, "\n"))
	}
	return nil
}

// leaf is a string, number or boolean in a document. Its path has no indexes: rollouts[].split[].weight.
type leaf struct{ path, kind, value string }

func leaves(t *testing.T, path string, data json.RawMessage) []leaf {
	t.Helper()
	var all []leaf
	text := strings.TrimSpace(string(data))
	switch {
	case strings.HasPrefix(text, "{"):
		var object map[string]json.RawMessage
		must(t, json.Unmarshal(data, &object))
		for key, value := range object {
			all = append(all, leaves(t, strings.TrimPrefix(path+"."+key, "."), value)...)
		}
	case strings.HasPrefix(text, "["):
		var items []json.RawMessage
		must(t, json.Unmarshal(data, &items))
		for _, item := range items {
			all = append(all, leaves(t, path+"[]", item)...)
		}
	case text == "null":
	case text == "true" || text == "false":
		all = append(all, leaf{path, "boolean", text})
	case strings.HasPrefix(text, `"`):
		var value string
		must(t, json.Unmarshal(data, &value))
		all = append(all, leaf{path, "string", value})
	default:
		var value json.Number
		must(t, json.Unmarshal(data, &value))
		all = append(all, leaf{path, "number", value.String()})
	}
	return all
}

// fields lists each "PATH KIND" that any of the JSON documents has.
func fields(t *testing.T, documents ...string) []string {
	t.Helper()
	var all []string
	for _, document := range documents {
		for _, l := range leaves(t, "", []byte(document)) {
			all = append(all, l.path+" "+l.kind)
		}
	}
	return all
}

// has looks for "PATH=VALUE". The path may be just the end of one, so what surrounds a value is free to change.
func has(all []leaf, fact string) bool {
	path, value, _ := strings.Cut(fact, "=")
	return slices.ContainsFunc(all, func(l leaf) bool {
		return l.value == value && strings.HasSuffix("."+l.path, "."+path)
	})
}

// expect asserts facts of a JSON document. One that starts with "!" must not hold.
func expect(t *testing.T, document string, facts ...string) {
	t.Helper()
	all := leaves(t, "", []byte(document))
	for _, fact := range facts {
		positive, negated := strings.CutPrefix(fact, "!")
		if has(all, positive) == negated {
			t.Errorf("want %s in:\n%.3000s", fact, strings.Join(strings.Fields(document), " "))
		}
	}
}
