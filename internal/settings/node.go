package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rollout-xds/rollout-xds/internal/limit"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// decoder collects the Problems of one file.
type decoder struct {
	path     string
	problems []input.Problem
	// faults counts all Problems, including those past maxProblems, which are not listed.
	faults int
	// clusterRefs are the fields of the current gateway that name a cluster to call.
	clusterRefs []node
}

func (d *decoder) report(code input.Code, line int, field, cause, fix string) {
	d.faults++
	if d.full() {
		return
	}
	d.problems = append(d.problems, input.Problem{
		Code:     code,
		Severity: input.Error,
		File:     d.path,
		Line:     line,
		Field:    field,
		Cause:    limit.Clip(cause, limit.MaxMessage),
		Fix:      limit.Clip(fix, limit.MaxMessage),
	})
}

func (d *decoder) full() bool { return len(d.problems) == maxProblems }

// didYouMean is spelling.DidYouMean, but skips the search for a Problem that will only be counted.
func (d *decoder) didYouMean(name string, known []string, otherwise string) string {
	if d.full() {
		return otherwise
	}
	return spelling.DidYouMean(name, known, otherwise)
}

var yamlError = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s+)?(?:line (\d+): )?(.*)`)

// document parses the file's one YAML document.
func (d *decoder) document(text string) (root node, ok bool) {
	var first, second yaml.Node
	stream := yaml.NewDecoder(strings.NewReader(text))
	err := decodeWithinLimits(text, stream, &first)
	past, isPast := errors.AsType[*limit.Error](err)
	onlyNull := err == nil && first.Content[0].Tag == "!!null"
	switch {
	case isPast:
		d.report(codeInvalid, past.Line, "", past.Cause, "write it with fewer aliases and levels")
	case errors.Is(err, io.EOF) || onlyNull:
		d.report(codeInvalid, 0, "", "the file is empty", `to ask for the defaults, write "gateways: {}"`)
	case err != nil:
		line := 1
		cause := err.Error()
		if m := yamlError.FindStringSubmatch(cause); m != nil {
			line, _ = strconv.Atoi(m[1])
			cause = m[2]
		}
		d.report(codeInvalid, line, "", "invalid YAML: "+cause, "")
	case !errors.Is(stream.Decode(&second), io.EOF):
		d.report(codeInvalid, second.Line, "", "the file has a second YAML document", "put all gateways in one")
	default:
		return node{Node: first.Content[0], d: d}, true
	}
	return node{}, false
}

// node is a YAML value that knows its place, and reports its own faults.
type node struct {
	*yaml.Node
	field string
	d     *decoder
}

func (n node) child(value *yaml.Node, field string) node {
	field = limit.Clip(field, limit.MaxField)
	path := limit.Clip(n.field+field, limit.MaxField)
	return node{Node: target(value), field: strings.TrimPrefix(path, "."), d: n.d}
}

func (n node) fail(fix, format string, args ...any) {
	n.d.report(codeInvalid, n.Line, n.field, fmt.Sprintf(format, args...), fix)
}

// is reports a fault unless n is of the given kind. A key with no value is a fault too: that is how
// a block that lost its indentation looks.
func (n node) is(kind yaml.Kind, what string) bool {
	ok := n.Kind == kind && n.Tag != "!!null"
	if !ok {
		n.fail("", "expected %s", what)
	}
	return ok
}

// entries yields a map's keys and values. Its own keys win over those merged in with <<.
func (n node) entries() iter.Seq2[node, node] {
	return func(yield func(node, node) bool) {
		seen := map[string]bool{}
		for queue := []node{n}; len(queue) > 0; queue = queue[1:] {
			if !queue[0].is(yaml.MappingNode, "a map") {
				continue
			}
			for pair := range slices.Chunk(queue[0].Content, 2) {
				field := "." + pair[0].Value
				key := n.child(pair[0], field)
				value := n.child(pair[1], field)
				if key.Tag == "!!merge" {
					queue = append(queue, value.oneOrMany()...)
				} else if !seen[key.Value] && !yield(key, value) {
					return
				}
				seen[key.Value] = true
			}
		}
	}
}

// fields hands each value of a map to the function of its key.
func (n node) fields(known map[string]func(node)) {
	for key, value := range n.entries() {
		if read := known[key.Value]; read != nil {
			read(value)
		} else {
			key.unknown(slices.Sorted(maps.Keys(known)))
		}
	}
}

func (n node) unknown(known []string) {
	fix := n.d.didYouMean(n.Value, known, "the fields here are "+strings.Join(known, ", "))
	n.fail(fix, "unknown field")
}

// oneOrMany takes a single value for a list of one, as Envoy does.
func (n node) oneOrMany() []node {
	if n.Kind != yaml.SequenceNode {
		return []node{n}
	}
	items := make([]node, len(n.Content))
	for i, item := range n.Content {
		items[i] = n.child(item, fmt.Sprintf("[%d]", i))
	}
	return items
}

func (n node) text() (string, bool) { return n.Value, n.is(yaml.ScalarNode, "text") }

// scalar reads a number or a boolean, quoted or not.
func scalar[T bool | int32 | int64 | uint32 | uint64 | float32 | float64](n node) T {
	var value T
	isScalar := n.Kind == yaml.ScalarNode && n.Tag != "!!null"
	if !isScalar || json.Unmarshal([]byte(strings.ToLower(n.Value)), &value) != nil {
		n.fail("", "expected a value of type %T", value)
	}
	return value
}
