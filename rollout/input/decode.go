package input

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/limit"
	"github.com/rollout-xds/rollout-xds/internal/valid"
)

// FieldError says which field of an object is wrong.
type FieldError struct {
	// Field is a path such as spec.ports[0].port.
	Field string
	Cause string
}

func (e *FieldError) Error() string { return (*jsonfield.Error)(e).Error() }

func badField(field, format, value string) error {
	return &FieldError{Field: field, Cause: fmt.Sprintf(format, value)}
}

// Decode cuts one object's JSON down to its slim form. It returns nil and no error for an object
// that is of no use, such as a Secret with no certificate or a pod that has finished: treat it as
// deleted. An object with no namespace is put in "default". A wrong field gives a *FieldError.
func Decode(kind Kind, data []byte) (Object, error) {
	object, err := decodeKind(kind, data)
	if wrongType, ok := errors.AsType[*jsonfield.Error](err); ok {
		err = (*FieldError)(wrongType)
	}
	if bad, ok := errors.AsType[*FieldError](err); ok {
		bad.Field = limit.Clip(bad.Field, limit.MaxField)
		bad.Cause = limit.Clip(bad.Cause, limit.MaxMessage)
	}
	return object, err
}

func decodeKind(kind Kind, data []byte) (Object, error) {
	switch kind {
	case KindRollout:
		return decodeRollout(data)
	case KindReplicaSet, KindDeployment:
		return decode(kind, data, slimWorkload)
	case KindPod:
		return decode(kind, data, slimPod)
	case KindService:
		return decode(kind, data, slimService)
	case KindEndpointSlice:
		return decode(kind, data, slimSlice)
	case KindSecret:
		return decode(kind, data, slimSecret)
	case KindConfigMap:
		return decode(kind, data, slimConfigMap)
	default:
		return decode(kind, data, slimDocument)
	}
}

type wireDocument struct {
	wire[json.RawMessage, json.RawMessage]
	APIVersion string `json:"apiVersion"`
}

func slimDocument(m Meta, in *wireDocument) (Object, error) {
	return &Document{Meta: m, APIVersion: in.APIVersion, Spec: in.Spec, Status: in.Status}, nil
}

// wireObject is a pointer to a T that embeds wireHead.
type wireObject[T any] interface {
	*T
	meta(Kind) (Meta, error)
}

// decode reads the JSON into a wire type, which has the API's own shape, and has slim cut that down.
func decode[T any, P wireObject[T]](kind Kind, data []byte, slim func(Meta, P) (Object, error)) (Object, error) {
	in := new(T)
	if err := jsonfield.Unmarshal(data, in); err != nil {
		return nil, err
	}
	m, err := P(in).meta(kind)
	if err != nil {
		return nil, err
	}
	return slim(m, in)
}

type wire[Spec, Status any] struct {
	wireHead
	Spec   Spec   `json:"spec"`
	Status Status `json:"status"`
}

type wireHead struct {
	Metadata wireMeta `json:"metadata"`
}

type wireMeta struct {
	ID
	UID             string            `json:"uid"`
	ResourceVersion string            `json:"resourceVersion"`
	Generation      int64             `json:"generation"`
	Created         time.Time         `json:"creationTimestamp"`
	Deleted         string            `json:"deletionTimestamp"`
	Labels          map[string]string `json:"labels"`
	Annotations     map[string]string `json:"annotations"`
	Owners          []struct {
		Kind       Kind   `json:"kind"`
		Name       string `json:"name"`
		Controller bool   `json:"controller"`
	} `json:"ownerReferences"`
}

func (h *wireHead) meta(kind Kind) (Meta, error) {
	w := &h.Metadata
	m := Meta{
		Ref:             Ref{kind, ID{Name: w.Name}},
		UID:             w.UID,
		ResourceVersion: w.ResourceVersion,
		Generation:      w.Generation,
		Created:         w.Created.UTC(),
		Labels:          w.Labels,
		Annotations:     keptAnnotations(kind, w.Annotations),
		Terminating:     w.Deleted != "",
	}
	if kind.namespaced() {
		m.Namespace = cmp.Or(w.Namespace, "default")
	}
	for _, owner := range w.Owners {
		// A file written by hand often leaves the flag out.
		if owner.Controller || m.Owner.Name == "" {
			m.Owner = Ref{owner.Kind, ID{m.Namespace, owner.Name}}
		}
	}
	return m, checkName(m.Ref)
}

func checkName(ref Ref) error {
	if ref.Name == "" {
		return &FieldError{"metadata.name", "is missing"}
	}
	// Only these names become part of a cluster's name. No API server has checked a file's.
	if ref.Kind != KindRollout && ref.Kind != KindService {
		return nil
	}
	const cause = "%q may hold only lower-case letters, digits, '-' and '.'"
	if !valid.IsDNSName(ref.Name) {
		return badField("metadata.name", cause, ref.Name)
	}
	if !valid.IsDNSName(ref.Namespace) {
		return badField("metadata.namespace", cause, ref.Namespace)
	}
	return nil
}

// keptAnnotations keeps ours, and Argo's on all but the pods, which are many.
func keptAnnotations(kind Kind, all map[string]string) map[string]string {
	var kept map[string]string
	for key, value := range all {
		domain, _, _ := strings.Cut(key, "/")
		isArgos := strings.HasSuffix(domain, ".argoproj.io") || key == ScaleDownAnnotation
		// The second is the group of our ExtensionRefs, and so an easy slip.
		isOurs := domain == "rollout-xds" || domain == "rollout-xds.io"
		if isOurs || (isArgos && kind != KindPod) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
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
	return jsonv2.Unmarshal(data, (*string)(s), jsonfield.Lenient)
}
