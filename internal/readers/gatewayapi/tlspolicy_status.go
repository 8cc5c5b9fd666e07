package gatewayapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// maxAncestors is the CRD's limit, for the entries of all controllers together.
const maxAncestors = 16

// chooseAncestors gives our own Gateways the places that are free in a policy's status. One that is already listed
// keeps its place, so that a further Gateway takes no traffic from it. Then the oldest go first.
func (r *reader) chooseAncestors(p *tlsPolicy, notAttached map[input.ID]*fault) {
	var gateways []*gateway
	for id := range notAttached {
		if g := r.gateways.One(id); g != nil && g.ours {
			gateways = append(gateways, g)
		}
	}
	if len(gateways) == 0 {
		return
	}
	stored := r.storedAncestors(p.Ref)
	rank := func(g *gateway) int {
		if indexOfParent(stored, ancestorEntry(g.ID)) >= 0 {
			return 0
		}
		return 1
	}
	slices.SortFunc(gateways, func(a, b *gateway) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), age.OldestFirst(a.Age, b.Age))
	})
	room := maxAncestors
	for _, entry := range stored {
		if entry.ControllerName != ControllerName {
			room--
		}
	}
	var status policyStatus
	for i, g := range gateways {
		if i >= room {
			r.crowdedOut.Add(policyOnGateway{p.ID, g.ID}, struct{}{})
			continue
		}
		entry := ancestorEntry(g.ID)
		entry.Conditions = []metav1.Condition{
			condition(accepted, cmp.Or(notAttached[g.ID], p.refused)),
			condition(resolvedRefs, p.unresolved()),
		}
		status = append(status, entry)
	}
	r.policyStatuses.Add(p.ID, status)
}

// policyOnGateway is a BackendTLSPolicy, and a Gateway that leads to one of its targets.
type policyOnGateway struct{ policy, gateway input.ID }

func (r *reader) storedAncestors(policy input.Ref) []gw.RouteParentStatus {
	r.Versions(policy.Kind).Read(policy.ID)
	var stored gw.PolicyStatus
	if doc := r.Document(policy); doc != nil {
		_ = json.Unmarshal(doc.Status, &stored) // Only a file can have a status that does not decode.
	}
	return asParents(stored.Ancestors)
}

// ancestorEntry spells out the group and the kind, as the API server would add them.
func ancestorEntry(gateway input.ID) gw.RouteParentStatus {
	return gw.RouteParentStatus{ControllerName: ControllerName, ParentRef: gw.ParentReference{
		Group:     new(gw.Group(gw.GroupName)),
		Kind:      new(gw.Kind(input.KindGateway)),
		Namespace: new(gw.Namespace(gateway.Namespace)),
		Name:      gw.ObjectName(gateway.Name),
	}}
}

func (r *reader) wantedForTLSPolicy(doc *input.Document) wantedStatus {
	ancestors := r.policyStatuses.One(doc.ID)
	// A policy that our Gateways no longer use still has entries to remove.
	if len(ancestors) == 0 && !bytes.Contains(doc.Status, []byte(`"`+ControllerName+`"`)) {
		return nil
	}
	// Some of its ancestors may lead to it only through a ListenerSet.
	if r.setsUnknown.Has(struct{}{}) {
		return nil
	}
	// A CA that this replica cannot see may well be valid.
	if p := r.tlsPolicies.One(doc.ID); p != nil && slices.ContainsFunc(p.needs, r.Unread) {
		return nil
	}
	return ancestors
}
