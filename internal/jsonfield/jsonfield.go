// Package jsonfield decodes JSON, and words a wrong type for the user: which field, and what it must be.
// It also writes the paths by which Problems name a field.
package jsonfield

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Error is a field whose value has the wrong type.
type Error struct {
	// Field is a path such as spec.ports[0].port. It is empty for the whole value.
	Field string
	Cause string
}

func (e *Error) Error() string {
	if e.Field == "" {
		return e.Cause
	}
	return e.Field + ": " + e.Cause
}

// Lenient takes what the API server takes.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Unmarshal is case-sensitive like the API server, and turns a wrong type into an *Error.
func Unmarshal[T any](data []byte, into *T, options ...json.Options) error {
	err := json.Unmarshal(data, into, Lenient, json.JoinOptions(options...))
	if bad, ok := errors.AsType[*json.SemanticError](err); ok {
		return &Error{Field: Path(bad.JSONPointer), Cause: cause(bad)}
	}
	return err
}

func cause(bad *json.SemanticError) string {
	want := describeType(bad.GoType)
	got := kindNames[bad.JSONKind]
	hasFormat := bad.GoType == reflect.TypeFor[[]byte]() || bad.GoType == reflect.TypeFor[time.Time]()
	isScalar := bad.JSONKind != '{' && bad.JSONKind != '['
	switch {
	case hasFormat || got == "":
		return "must be " + want
	case bad.JSONKind == '0' && len(bad.JSONValue) > 0:
		return fmt.Sprintf("must be %s within range, not %s", want, bad.JSONValue)
	case want == "a string" && isScalar:
		return fmt.Sprintf("must be %s, not %s; put it in quotes", want, got)
	}
	return fmt.Sprintf("must be %s, not %s", want, got)
}

// Index gives the field of a list's item, such as spec.rules[2].
func Index(list string, i int) string { return list + "[" + strconv.Itoa(i) + "]" }

// Path writes a JSON pointer as Kubernetes writes a field.
func Path(pointer jsontext.Pointer) string {
	var path strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.ParseUint(token, 10, 16); err == nil {
			path.WriteString("[" + token + "]")
		} else {
			path.WriteString("." + token)
		}
	}
	return strings.TrimPrefix(path.String(), ".")
}

func describeType(t reflect.Type) string {
	switch t {
	case nil:
		return "of another type"
	case reflect.TypeFor[[]byte]():
		return "base64"
	case reflect.TypeFor[time.Time]():
		return "a time such as 2006-01-02T15:04:05Z"
	}
	// Package input imports this one, so its type is known by name.
	if t.Name() == "IntOrString" {
		return "a whole number or a string"
	}
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	default:
		return "a whole number"
	}
}

var kindNames = map[jsontext.Kind]string{
	'"': "a string",
	'0': "a number",
	't': "a boolean",
	'f': "a boolean",
	'{': "an object",
	'[': "a list",
}
