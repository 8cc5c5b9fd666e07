package watch

import (
	"encoding/json"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// wantedStandIn returns the stand-in that the kind's state calls for, or nil. Without one, an object
// that cannot be seen would be taken for one that does not exist.
func (k *watchedKind) wantedStandIn() *input.Document {
	unreadable := k.state == failing || k.denied
	if !k.Optional || !unreadable {
		return nil
	}
	unread := input.Meta{Ref: input.Ref{Kind: input.KindUnread, ID: input.ID{Name: string(k.Kind)}}}
	switch {
	case k.FailClosed:
		// An object with no name applies everywhere, so every gateway that a real one might guard fails closed.
		return &input.Document{Meta: input.Meta{Ref: input.Ref{Kind: k.Kind}}, Spec: json.RawMessage("{}")}
	case k.denied && k.Kind == input.KindConfigMap:
		return &input.Document{Meta: unread, Spec: json.RawMessage(input.UnreadDenied)}
	case k.Kind == input.KindListenerSet && !k.everListed:
		// Even if it is denied: a Gateway that allows sets asks for them, and would lose their listeners.
		return &input.Document{Meta: unread}
	case k.denied:
		return nil // The operator has turned the kind off.
	case k.Kind == input.KindSecret:
		missing, _ := json.Marshal(k.missing) // IDs always encode.
		return &input.Document{Meta: unread, Spec: missing}
	case !k.everListed:
		return &input.Document{Meta: unread}
	default:
		return nil // The Sink keeps the objects that it was last given.
	}
}

// updateStandIn adds any change of the stand-in to the batch that changes the kind's state, so that
// the Sink never sees one without the other.
func (k *watchedKind) updateStandIn(batch *Batch) {
	wanted := k.wantedStandIn()
	switch {
	case wanted == nil && k.standIn != nil:
		batch.Delete = append(batch.Delete, k.standIn.Ref)
	case wanted != nil && (k.standIn == nil || !slices.Equal(wanted.Spec, k.standIn.Spec)):
		batch.Put = append(batch.Put, wanted)
	}
	k.standIn = wanted
}
