package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	yamlnode "go.yaml.in/yaml/v3"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// place is where an object stands: its document, and within a list a path such as "items[2].".
type place struct {
	document *document
	prefix   string
}

// Line returns the line of an object's field, such as spec.rules[0].filters[1], or of the nearest
// parent that is written there. It is 0 if the file does not hold the object.
func (f *File) Line(ref input.Ref, field string) int {
	at, ok := f.places[ref]
	if !ok {
		return 0
	}
	return at.line(field)
}

func (p place) line(field string) int {
	node, err := p.document.tree()
	if err != nil {
		return p.document.offset + 1
	}
	line := max(node.Line, 1)
	path := strings.TrimPrefix(p.prefix+field, ".")
	for path != "" {
		label, value, rest := descend(node, path)
		if value == nil {
			break
		}
		line = label.Line
		node = value
		path = strings.TrimPrefix(rest, ".")
	}
	return p.document.offset + line
}

// Keys returns the keys that are written in one of an object's mappings, such as spec.strategy.
func (f *File) Keys(ref input.Ref, field string) (keys []string) {
	at, ok := f.places[ref]
	if !ok {
		return nil
	}
	node := at.node(field)
	if node == nil || node.Kind != yamlnode.MappingNode {
		return nil
	}
	for i := 0; i < len(node.Content); i += 2 {
		keys = append(keys, node.Content[i].Value)
	}
	return keys
}

// node returns a field's value, or nil if it is not written.
func (p place) node(field string) *yamlnode.Node {
	node, _ := p.document.tree()
	for path := p.prefix + field; node != nil && path != ""; {
		_, node, path = descend(node, strings.TrimPrefix(path, "."))
	}
	return node
}

func (p place) isLiteral(field string) bool {
	node := p.node(field)
	return node != nil && node.Style&yamlnode.LiteralStyle != 0
}

// descend follows a path's first step, which is a key, [INDEX] or ["KEY"]. label is the node whose line
// names the step: a map's key or a list's item. A key may hold dots, so the longest one that fits is taken.
func descend(n *yamlnode.Node, path string) (label, value *yamlnode.Node, rest string) {
	if n.Alias != nil {
		n = n.Alias
	}
	inner, afterBracket, bracketed := strings.Cut(path[1:], "]")
	bracketed = bracketed && path[0] == '['
	if n.Kind == yamlnode.SequenceNode {
		i, err := strconv.Atoi(inner)
		isIndex := bracketed && err == nil
		if isIndex && i >= 0 && i < len(n.Content) {
			return n.Content[i], n.Content[i], afterBracket
		}
		return nil, nil, ""
	}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key := n.Content[i]
		after, fits := cutKey(path, key.Value)
		if bracketed {
			after = afterBracket
			fits = strings.Trim(inner, `"`) == key.Value
		}
		longest := label == nil || len(after) <= len(rest)
		if fits && longest {
			label = key
			value = n.Content[i+1]
			rest = after
		}
	}
	return label, value, rest
}

// cutKey takes key off the front of path, if a step of the path ends there.
func cutKey(path, key string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, key)
	endsStep := rest == "" || rest[0] == '.' || rest[0] == '['
	return rest, ok && key != "" && endsStep
}

func (p place) errorf(field, format string, args ...any) *Error {
	return &Error{Line: p.line(field), Cause: fmt.Sprintf(format, args...)}
}

// decodeError points at the field if the error names one.
func (p place) decodeError(object string, err error) *Error {
	if field, ok := errors.AsType[*input.FieldError](err); ok {
		return p.errorf(field.Field, "%s%v", object, err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return p.errorf(mismatch.Field, "%s%s cannot be of type %s", object, mismatch.Field, mismatch.Value)
	}
	return p.errorf("", "%s%v", object, err)
}
