package gatewayapi

import (
	"cmp"
	stdjson "encoding/json"
	"errors"
	"fmt"

	"sigs.k8s.io/json"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func decodeSpec[T any](doc *input.Document) (T, []*fault) { return decode[T]("spec", doc.Spec) }

// decode returns as much of the value at a field as could be read, and what is wrong with the rest.
//
// It applies no defaults, and manifests read from files lack the API server's. So give the CRD's default
// wherever an optional field is read, with ptr.Deref.
func decode[T any](field string, data []byte) (value T, faults []*fault) {
	if len(data) == 0 {
		return value, nil
	}
	unknownFields, err := json.UnmarshalStrict(data, &value, json.DisallowUnknownFields)
	if e, ok := errors.AsType[*stdjson.UnmarshalTypeError](err); ok {
		// Its path has no list indexes, so it is of use only in the cause.
		err = fmt.Errorf("%s cannot be a JSON %s", cmp.Or(e.Field, "this"), e.Value)
	}
	if err != nil {
		faults = append(faults, newFault(field, err.Error(), "correct the value's type"))
	}
	for _, unknown := range unknownFields {
		at := field
		if e, ok := errors.AsType[json.FieldError](unknown); ok {
			at += "." + e.FieldPath()
		}
		faults = append(faults, newFault(at, "this field is not in Gateway API v1.6", "correct its name or remove it"))
	}
	return value, faults
}
