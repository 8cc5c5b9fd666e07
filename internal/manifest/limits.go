package manifest

import (
	"bytes"
	"fmt"

	yamlnode "go.yaml.in/yaml/v3"
)

// The limits on a file.
const (
	// MaxSize is in bytes.
	MaxSize = 32 << 20
	// maxDepth counts levels of maps and lists. The deepest CRDs in common use have about 40.
	maxDepth = 100
	// maxAliasGrowth bounds what aliases add to a document, as a multiple of its size.
	maxAliasGrowth = 20
)

func errTooLarge() *Error {
	return &Error{Cause: fmt.Sprintf("the file is larger than the limit of %d MiB; split it", MaxSize>>20)}
}

func errTooDeep(line int) *Error {
	return &Error{Line: line, Cause: fmt.Sprintf("the document is nested deeper than the limit of %d levels", maxDepth)}
}

// tooDeep takes valid JSON.
func tooDeep(raw []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(raw) && depth <= maxDepth; i++ {
		switch c := raw[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > maxDepth
}

// checkAliases measures what expanding the aliases would make, and stops at the limit.
func (d *document) checkAliases() *Error {
	if !bytes.ContainsRune(d.text, '&') || !bytes.ContainsRune(d.text, '*') {
		return nil
	}
	root, err := d.tree()
	if err != nil {
		return d.syntaxError(err)
	}
	room := min(maxAliasGrowth*len(d.text), MaxSize)
	// aliasLine is that of the outermost alias being expanded, or 0.
	var walk func(n *yamlnode.Node, depth, aliasLine int) *Error
	walk = func(n *yamlnode.Node, depth, aliasLine int) *Error {
		if n.Alias != nil {
			if aliasLine == 0 {
				aliasLine = n.Line
			}
			n = n.Alias
		}
		if depth > maxDepth {
			return errTooDeep(d.offset + n.Line)
		}
		if aliasLine > 0 {
			if room -= 1 + len(n.Value); room < 0 {
				return &Error{Line: d.offset + aliasLine, Cause: fmt.Sprintf(
					"YAML aliases expand past the limit of %d times the document's size, or %d MiB", maxAliasGrowth, MaxSize>>20)}
			}
		}
		for _, child := range n.Content {
			if err := walk(child, depth+1, aliasLine); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(root, 0, 0)
}
