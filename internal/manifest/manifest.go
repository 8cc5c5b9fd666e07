// Package manifest reads Kubernetes objects from YAML and JSON files, as kubectl does, and
// remembers where each one stood.
package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	kjson "sigs.k8s.io/json"

	"github.com/rollout-xds/rollout-xds/internal/limit"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// FileInvalid is the code of a file that cannot be read or parsed.
const FileInvalid input.Code = "FileInvalid"

// Error is a fault in a file. Line is 0 if it concerns the whole file.
type Error struct {
	File  string
	Line  int
	Cause string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Cause
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Cause)
}

// Problem reports an error from reading or parsing a file.
func Problem(file string, err error) input.Problem {
	e := &Error{File: file, Cause: err.Error()}
	errors.As(err, &e)
	return input.Problem{Code: FileInvalid, Severity: input.Error, File: e.File, Line: e.Line, Cause: e.Cause}
}

// File is a parsed file. It is not safe for concurrent use.
type File struct {
	Name string
	// Objects are in the file's order. Kinds that are not read are left out.
	Objects []input.Object
	// Entries are the objects of every kind, in the file's order. Only Read keeps them.
	Entries []*Entry
	// namespace is that of objects that name none. It is empty where no Entries are kept.
	namespace string
	// places has the last definition of each object, which is the one that kubectl would leave.
	places map[input.Ref]place
}

// offline reports whether the File comes from Read, and so keeps Entries.
func (f *File) offline() bool { return f.namespace != "" }

// Read parses what r holds for the offline commands, and stops reading at the size limit. An object
// that names no namespace is in the one given, or else in "default".
func Read(file string, r io.Reader, namespace string) (*File, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, &Error{File: file, Cause: err.Error()}
	}
	return parse(file, data, cmp.Or(namespace, "default"))
}

// Parse reads a file's objects. One that names no namespace is in "default". Its error is an *Error.
func Parse(file string, data []byte) (*File, error) { return parse(file, data, "") }

func parse(file string, data []byte, namespace string) (*File, error) {
	f := &File{Name: file, namespace: namespace, places: map[input.Ref]place{}}
	documents, err := split(data)
	room := fileRoom()
	for i := 0; err == nil && i < len(documents); i++ {
		err = f.addDocument(documents[i], room)
	}
	if err != nil {
		err.File = file
		err.Cause = limit.Clip(err.Cause, limit.MaxMessage)
		return nil, err
	}
	return f, nil
}

func (f *File) addDocument(d *document, room *limit.Room) *Error {
	raw, err := d.toJSON(room)
	if err == nil && string(raw) != "null" {
		err = f.add(place{document: d}, raw, header{})
	}
	if err != nil {
		// A template fails in many ways, and none of their messages would name the real cause.
		if line := d.templateLine(); line > 0 {
			return &Error{Line: line, Cause: "this looks like an unrendered Helm template; render it first, with helm template"}
		}
	}
	return err
}

// header is what every object has, and a list's items.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Items json.RawMessage `json:"items"`
}

func (h header) group() string {
	if group, _, grouped := strings.Cut(h.APIVersion, "/"); grouped {
		return group
	}
	return ""
}

// add takes one object or list. The items of a typed list, such as a PodList, get their type from it.
func (f *File) add(at place, raw []byte, h header) *Error {
	if raw[0] != '{' {
		return at.errorf("", "expected a Kubernetes object, with apiVersion and kind")
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(raw, &h); err != nil {
		return at.decodeError("", err)
	}
	if f.offline() && isKustomization(h, at) {
		return at.errorf("", "%s", renderFirst("a kustomization", "kustomize build FOLDER"))
	}
	if h.Kind == "" || h.APIVersion == "" {
		return at.errorf("", "the object lacks apiVersion or kind")
	}
	if itemKind, isList := strings.CutSuffix(h.Kind, "List"); isList && h.Items != nil {
		return f.addItems(at, h.Items, header{APIVersion: h.APIVersion, Kind: itemKind})
	}
	return f.addObject(at, raw, h)
}

// addItems takes a list's items. defaults has the type of those that name none.
func (f *File) addItems(at place, raw []byte, defaults header) *Error {
	var items []json.RawMessage
	if json.Unmarshal(raw, &items) != nil {
		return at.errorf("items", "items must be a list")
	}
	for i, item := range items {
		inner := place{at.document, fmt.Sprintf("%sitems[%d].", at.prefix, i)}
		if err := f.add(inner, item, defaults); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) addObject(at place, raw []byte, h header) *Error {
	resource, ok := resourceOf(h)
	if !ok {
		if f.offline() {
			f.addEntry(at, raw, h, nil)
		}
		return at.misspeltKind(h)
	}
	object, err := input.Decode(resource.Kind, raw)
	// Most ConfigMaps are not ours to refuse. If a policy names one that is passed over, that policy has a Problem.
	if resource.Kind == input.KindConfigMap && (err != nil || object == nil) {
		if f.offline() {
			f.addEntry(at, raw, h, nil)
		}
		return nil
	}
	if err != nil {
		return at.decodeError(fmt.Sprintf("%s %q: ", h.Kind, h.Metadata.Name), err)
	}
	if object == nil {
		return nil
	}
	if f.offline() {
		f.addEntry(at, raw, h, object)
	}
	f.Objects = append(f.Objects, object)
	f.places[object.Metadata().Ref] = at
	return nil
}

var (
	resources = input.Resources()
	kindName  = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)
)

// misspeltKind refuses a kind that can only be a mistake: one of ours in the wrong case, or no name at
// all. Any other kind that is not read is skipped in silence.
func (at place) misspeltKind(h header) *Error {
	for _, r := range resources {
		if r.Kind != input.KindConfigMap && r.Group == h.group() && strings.EqualFold(h.Kind, r.APIKind) {
			return at.errorf("kind", "there is no kind %q; %s", h.Kind, spelling.Suggest(r.APIKind))
		}
	}
	if !kindName.MatchString(h.Kind) {
		return at.errorf("kind", "%q is not the name of a kind", h.Kind)
	}
	return nil
}

// resourceOf ignores the version: the fields that are read are the same in all of a kind's.
func resourceOf(h header) (input.Resource, bool) {
	group := h.group()
	i := slices.IndexFunc(resources, func(r input.Resource) bool { return r.Group == group && r.APIKind == h.Kind })
	if i < 0 {
		return input.Resource{}, false
	}
	return resources[i], true
}
