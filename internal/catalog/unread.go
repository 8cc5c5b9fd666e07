package catalog

import (
	"encoding/json"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Unread reports whether an object may exist though it is not here, because its kind cannot be listed.
// A Ref with no name asks that of the whole kind.
func (o *Objects) Unread(ref input.Ref) bool {
	marker := o.unreadMarker(ref.Kind)
	if marker == nil || o.isDenied(ref.Kind) {
		return false
	}
	if ref.Kind != input.KindSecret {
		return true
	}
	if o.Secret(ref.ID) != nil {
		return false
	}
	var knownMissing []input.ID
	_ = json.Unmarshal(marker.Spec, &knownMissing) // With no list, every Secret is in doubt.
	return !slices.Contains(knownMissing, ref.ID)
}

func (o *Objects) unreadMarker(kind input.Kind) *input.Document {
	return o.Document(input.Ref{Kind: input.KindUnread, ID: input.ID{Name: string(kind)}})
}

// isDenied is known only of ConfigMaps. A denied kind is not Unread: the operator has turned it off.
func (o *Objects) isDenied(kind input.Kind) bool {
	marker := o.unreadMarker(kind)
	return marker != nil && string(marker.Spec) == input.UnreadDenied
}

// GatewayKinds declare gateways. While one is unread, some gateways are not even known to exist.
var GatewayKinds = []input.Kind{input.KindGatewayClass, input.KindGateway, input.KindIstioGateway}

// MeshNeeds are the Needs of the built-in gateway that serves internal names.
var MeshNeeds = []input.Ref{
	{Kind: input.KindHTTPRoute},
	{Kind: input.KindGRPCRoute},
	{Kind: input.KindVirtualService},
	{Kind: input.KindDestinationRule},
}
