package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	yamlnode "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/internal/limit"
)

// document is one YAML document or JSON value of a file.
type document struct {
	text   []byte
	offset int // lines before it
	isJSON bool
	root   *yamlnode.Node
}

// split cuts a file into its documents.
func split(data []byte) ([]*document, *Error) {
	if len(data) > MaxSize {
		return nil, errTooLarge()
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, &Error{Cause: err.Error()}
	}
	// YAML takes a lone CR for a line end too, and would read only the first of several documents.
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	if documents, ok := splitJSON(data); ok {
		return documents, nil
	}
	return splitYAML(data)
}

// splitJSON takes a run of JSON objects. Anything else is tried as YAML, which reports lines.
func splitJSON(data []byte) (documents []*document, ok bool) {
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	lines := 0 // in data[:counted]
	counted := 0
	for {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		start := int(decoder.InputOffset()) - len(raw)
		lines += bytes.Count(data[counted:start], []byte("\n"))
		counted = start
		documents = append(documents, &document{text: raw, offset: lines, isJSON: true})
	}
}

// splitYAML cuts at each line that starts with ---, as kubectl does.
func splitYAML(data []byte) ([]*document, *Error) {
	var documents []*document
	// The document so far is data[start:end], and has offset lines before it.
	var start, end, offset int
	number := 0
	cut := func() {
		if text := data[start:end]; len(bytes.TrimSpace(text)) > 0 {
			documents = append(documents, &document{text: text, offset: offset})
		}
	}
	for line := range bytes.Lines(data) {
		number++
		if rest, ok := bytes.CutPrefix(line, []byte("---")); ok {
			rest = bytes.TrimSpace(rest)
			if len(rest) > 0 && rest[0] != '#' {
				return nil, &Error{Line: number, Cause: "only a comment may follow the document separator ---"}
			}
			cut()
			start = end + len(line)
			offset = number
		}
		end += len(line)
	}
	cut()
	return documents, nil
}

// toJSON converts with kubectl's own library, so YAML 1.1 applies: yes is true, and 010 is 8.
func (d *document) toJSON(room *limit.Room) ([]byte, *Error) {
	raw := d.text
	if !d.isJSON {
		if err := d.checkAliases(room); err != nil {
			return nil, err
		}
		var err error
		raw, err = yaml.YAMLToJSON(d.text)
		if err != nil {
			return nil, d.syntaxError(err)
		}
	}
	if limit.DeepJSON(raw) {
		return nil, errTooDeep(d.offset + 1)
	}
	return raw, nil
}

// tree parses the document again, with positions and with its aliases left unexpanded.
func (d *document) tree() (*yamlnode.Node, error) {
	if d.root == nil {
		var top yamlnode.Node
		if err := yamlnode.Unmarshal(d.text, &top); err != nil {
			return nil, err
		}
		d.root = &top
		if len(top.Content) > 0 {
			d.root = top.Content[0]
		}
	}
	return d.root, nil
}

var yamlPosition = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func (d *document) syntaxError(err error) *Error {
	line := 1
	cause := err.Error()
	if m := yamlPosition.FindStringSubmatch(cause); m != nil {
		cause = cause[len(m[0]):]
		if n, err := strconv.Atoi(m[1]); err == nil {
			line = n
		}
	}
	switch {
	case strings.Contains(cause, "exceeded max depth"):
		return errTooDeep(d.offset + line)
	case strings.HasPrefix(cause, "did not find expected key"), strings.HasPrefix(cause, "did not find expected '-'"):
		line++ // the library counts from 0 for these
	}
	return &Error{Line: d.offset + line, Cause: "invalid YAML: " + cause}
}

// helmAction finds a Helm action that is not inside a quoted string. Argo's own {{args.x}} does not match.
var helmAction = regexp.MustCompile(`(?m)^[^"'#\n]*\{\{(?:-|\s*(?:[.$]|/\*|(?:` + helmKeywords + `)\s))`)

const helmKeywords = "if|range|with|include|template|define|toYaml|tpl|required|default|printf"

// templateLine returns the line of the document's first Helm action, or 0.
func (d *document) templateLine() int {
	found := helmAction.FindIndex(d.text)
	if found == nil {
		return 0
	}
	return d.offset + 1 + bytes.Count(d.text[:found[0]], []byte("\n"))
}
