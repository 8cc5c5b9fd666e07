package gatewayapi

import (
	"cmp"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"strings"

	"sigs.k8s.io/json"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// decoded is as much of a value as could be read, and what is wrong with the rest.
type decoded[T any] struct {
	value  T
	faults []*fault
}

func decodeSpec[T any](doc *rollout.Document) decoded[T] { return decode[T]("spec", doc.Spec) }

func decode[T any](field string, data []byte) (d decoded[T]) {
	if len(data) == 0 {
		return d
	}
	unknown, err := json.UnmarshalStrict(data, &d.value, json.DisallowUnknownFields)
	if e, ok := errors.AsType[*stdjson.UnmarshalTypeError](err); ok {
		// Its path has no list indexes, so it is of use only in the cause.
		err = fmt.Errorf("%s cannot be a JSON %s", cmp.Or(e.Field, "this"), e.Value)
	}
	if err != nil {
		d.faults = append(d.faults, faultf(field, "correct the value's type", "%v", err))
	}
	for _, err := range unknown {
		at := field
		if e, ok := errors.AsType[json.FieldError](err); ok {
			at += "." + e.FieldPath()
		}
		d.faults = append(d.faults, faultf(at, "correct its name or remove it", "this field is not in Gateway API v1.6"))
	}
	return d
}

// within reports whether the fault lies in that field or below it.
func (f *fault) within(field string) bool {
	return f.field == field || strings.HasPrefix(f.field, field+".")
}

// or applies the API server's default, which manifests read from files lack.
func or[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}
