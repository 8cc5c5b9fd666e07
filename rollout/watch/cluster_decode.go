package watch

import (
	"encoding/json"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// item is one decoded object.
type item struct {
	ref             input.Ref
	resourceVersion string
	object          input.Object // nil if it is of no use, or if err is set
	err             error
}

func decodeItem(kind input.Kind, raw []byte) *item {
	object, err := input.Decode(kind, raw)
	if err == nil && object != nil {
		meta := object.Metadata()
		return &item{ref: meta.Ref, resourceVersion: meta.ResourceVersion, object: object}
	}
	i := identify(kind, raw)
	i.err = err
	return i
}

// identify reads only an object's name and resourceVersion, which the API server has checked.
func identify(kind input.Kind, raw []byte) *item {
	var head struct {
		Metadata struct {
			input.ID
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(raw, &head)
	return &item{ref: input.Ref{Kind: kind, ID: head.Metadata.ID}, resourceVersion: head.Metadata.ResourceVersion}
}

// page is a part of a list.
type page struct {
	metav1.ListMeta
	Items []*item
}

// readList decodes a page an object at a time, so no more than one is held at full size.
func readList(body io.Reader, decode func(raw []byte) *item) (*page, error) {
	list := &page{}
	decoder := json.NewDecoder(body)
	var raw json.RawMessage
	readItems := func() error {
		bracket, err := decoder.Token()
		if err != nil || bracket == nil { // "items" may be null.
			return err
		}
		for decoder.More() {
			if err := decoder.Decode(&raw); err != nil {
				return err
			}
			list.Items = append(list.Items, decode(raw))
		}
		_, err = decoder.Token() // ]
		return err
	}
	_, err := decoder.Token() // {
	for err == nil && decoder.More() {
		var key json.Token
		key, err = decoder.Token()
		switch key {
		case "items":
			err = readItems()
		case "metadata":
			err = decoder.Decode(&list.ListMeta)
		case nil: // err is set, and ends the loop.
		default:
			err = decoder.Decode(&raw)
		}
	}
	if err == nil {
		// Insist on the closing brace: a list that was cut short would delete the objects that it lacks.
		_, err = decoder.Token()
	}
	if err != nil {
		return nil, fmt.Errorf("reading the list: %w", err)
	}
	return list, nil
}

// readEvent decodes the next event of a watch. One of type ERROR becomes the error.
func readEvent(decoder *json.Decoder, kind input.Kind) (kwatch.EventType, *item, error) {
	var event struct {
		Type   kwatch.EventType `json:"type"`
		Object json.RawMessage  `json:"object"`
	}
	if err := decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	switch event.Type {
	case kwatch.Added, kwatch.Modified:
		return event.Type, decodeItem(kind, event.Object), nil
	case kwatch.Bookmark, kwatch.Deleted:
		return event.Type, identify(kind, event.Object), nil
	case kwatch.Error:
		failure := &apierrors.StatusError{}
		if err := json.Unmarshal(event.Object, &failure.ErrStatus); err != nil {
			return "", nil, err
		}
		return "", nil, failure
	default:
		return "", nil, fmt.Errorf("a watch event has the type %q", event.Type)
	}
}
