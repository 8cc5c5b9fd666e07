package settings

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/rollout-xds/rollout-xds/internal/limit"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const (
	maxSize = 1 << 20
	// maxAliasBytes and maxAliasValues bound what aliases add.
	maxAliasBytes  = 16 << 20
	maxAliasValues = 400_000
	// maxFreeKeys bounds a map in a Struct. The YAML library decodes those, and compares every two keys.
	maxFreeKeys = 2000

	maxProblems = 50
)

// decodeWithinLimits reads a stream's next document, and expands nothing.
func decodeWithinLimits(text string, stream *yaml.Decoder, document *yaml.Node) error {
	room := limit.Room{
		Bytes:  maxAliasBytes,
		Values: maxAliasValues,
		Limit:  fmt.Sprintf("%d MiB or %d values", maxAliasBytes>>20, maxAliasValues),
	}
	if err := room.CheckTags([]byte(text)); err != nil {
		return err
	}
	if err := stream.Decode(document); err != nil {
		return err
	}
	if err := room.CheckTree(document); err != nil {
		return err
	}
	return checkNodes(document)
}

// checkNodes finds the errors that decoding the document would, and words them as the library does. The library's
// own search for repeated keys is quadratic, in time and in messages.
func checkNodes(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode && n.Style&yaml.TaggedStyle != 0 {
		return n.Decode(new(any))
	}
	if n.Kind == yaml.MappingNode {
		if err := checkKeys(n); err != nil {
			return err
		}
	}
	for _, child := range n.Content {
		if err := checkNodes(child); err != nil {
			return err
		}
	}
	return nil
}

func checkKeys(mapping *yaml.Node) error {
	type writtenKey struct {
		kind  yaml.Kind
		value string
	}
	lines := map[writtenKey]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := pair[0]
		if target(key).Kind != yaml.ScalarNode {
			return fmt.Errorf("yaml: line %d: a map or a list cannot be a key", key.Line)
		}
		written := writtenKey{key.Kind, key.Value}
		if first, repeated := lines[written]; repeated {
			return fmt.Errorf("yaml: line %d: mapping key %q already defined at line %d", key.Line, key.Value, first)
		}
		lines[written] = key.Line
	}
	return nil
}

// target is the node that an alias stands for, or else the node itself.
func target(n *yaml.Node) *yaml.Node {
	if n.Alias != nil {
		return n.Alias
	}
	return n
}

// widest is the number of keys of the largest map in a value.
func widest(n *yaml.Node) int {
	n = target(n)
	keys := 0
	if n.Kind == yaml.MappingNode {
		keys = len(n.Content) / 2
	}
	for _, child := range n.Content {
		keys = max(keys, widest(child))
	}
	return keys
}

// withRest ends a list of Problems with the number of those that it lacks.
func withRest(listed []input.Problem, total int) []input.Problem {
	if total == len(listed) {
		return listed
	}
	last := listed[len(listed)-1]
	return append(listed, input.Problem{
		Code:     last.Code,
		Severity: last.Severity,
		File:     last.File,
		Cause:    fmt.Sprintf("%d more Problems are not listed, past the limit of %d", total-len(listed), maxProblems),
		Fix:      "mend the listed ones first",
	})
}
