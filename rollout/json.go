package rollout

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

// FieldError says which field of an object is wrong.
type FieldError struct {
	// Field is a path such as spec.ports[0].port.
	Field string
	Cause string
}

func (e *FieldError) Error() string {
	if e.Field == "" {
		return e.Cause
	}
	return e.Field + ": " + e.Cause
}

var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// unmarshal is case-sensitive like the API server, and turns a wrong type into a *FieldError.
func unmarshal[T any](data []byte, into *T, options ...json.Options) error {
	err := json.Unmarshal(data, into, lenient, json.JoinOptions(options...))
	bad, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	want, got := describeType(bad.GoType), describeJSON(bad.JSONKind)
	cause := fmt.Sprintf("must be %s, not %s", want, got)
	switch {
	case bad.GoType == reflect.TypeFor[[]byte]() || bad.GoType == reflect.TypeFor[time.Time]() || got == "":
		cause = "must be " + want
	case bad.JSONKind == '0' && len(bad.JSONValue) > 0:
		cause = fmt.Sprintf("must be %s within range, not %s", want, bad.JSONValue)
	case want == "a string" && bad.JSONKind != '{' && bad.JSONKind != '[':
		cause += "; put it in quotes"
	}
	return &FieldError{fieldPath(bad.JSONPointer), cause}
}

func fieldPath(pointer jsontext.Pointer) string {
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
	case reflect.TypeFor[IntOrString]():
		return "a whole number or a string"
	case reflect.TypeFor[[]byte]():
		return "base64"
	case reflect.TypeFor[time.Time]():
		return "a time such as 2006-01-02T15:04:05Z"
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

func describeJSON(kind jsontext.Kind) string {
	return map[jsontext.Kind]string{'"': "a string", '0': "a number", 't': "a boolean", 'f': "a boolean", '{': "an object", '[': "a list"}[kind]
}

// IntOrString is a field that may be written either way, as text.
type IntOrString string

// UnmarshalJSON takes a whole number or a string.
func (s *IntOrString) UnmarshalJSON(data []byte) error {
	if _, err := strconv.ParseInt(string(data), 10, 32); err == nil {
		*s = IntOrString(data)
		return nil
	}
	if data[0] != '"' && data[0] != 'n' {
		return errors.New("neither a whole number nor a string")
	}
	return json.Unmarshal(data, (*string)(s), lenient)
}

// injectAnnotation says whether a pod gets a sidecar, which may demand mutual TLS.
const injectAnnotation = "sidecar.istio.io/inject"

// UnmarshalJSONFrom reads a Kubernetes pod template.
func (t *Template) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var in struct {
		Metadata struct {
			Labels      map[string]string `json:"labels"`
			Annotations struct {
				Inject jsontext.Value `json:"sidecar.istio.io/inject"`
			} `json:"annotations"`
		} `json:"metadata"`
		Spec podSpec `json:"spec"`
	}
	err := json.UnmarshalDecode(dec, &in)
	*t = Template{Labels: in.Metadata.Labels, Containers: in.Spec.containers()}
	if value := in.Metadata.Annotations.Inject; value != nil {
		t.Annotations = map[string]string{injectAnnotation: strings.Trim(string(value), `"`)}
	}
	return err
}

// UnmarshalJSONFrom reads trafficRouting.istio.
func (r *IstioRouting) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	type fields IstioRouting
	type subsets = struct {
		Name             string `json:"name"`
		CanarySubsetName string `json:"canarySubsetName"`
		StableSubsetName string `json:"stableSubsetName"`
	}
	var in struct {
		fields
		DestinationRule *struct {
			subsets
			Additional []string `json:"additionalSubsetNames"`
		} `json:"destinationRule"`
	}
	err := json.UnmarshalDecode(dec, &in)
	*r = IstioRouting(in.fields)
	if rule := in.DestinationRule; rule != nil {
		r.DestinationRule = &rule.subsets
		r.AdditionalSubsets = rule.Additional
	}
	return err
}
