package gatewayapi

import (
	"bytes"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// addStatusStages tells the writer what each object's status should be, whenever that or the stored one changes.
func (r *reader) addStatusStages() {
	// A status made from part of the objects would tell other controllers that live routes are gone.
	needs := append([]rollout.Ref{{Kind: rollout.KindGatewayClass}, {Kind: rollout.KindGateway}, {Kind: rollout.KindNamespace}}, routeNeeds...)
	flow.Once(r.Graph, func() {
		if slices.ContainsFunc(needs, r.Unread) {
			r.partial.Add(struct{}{}, struct{}{})
		}
	})
	r.eachStatus(rollout.KindGatewayClass, func(doc *rollout.Document) wanted {
		if class := r.classes.One(doc.Name); class.ours {
			return classStatus(class.refused)
		}
		return nil
	})
	r.eachStatus(rollout.KindGateway, func(doc *rollout.Document) wanted {
		if g := r.gateways.One(doc.ID); g != nil && g.ours {
			return r.gatewayStatus(g)
		}
		return nil
	})
	for _, kind := range routeKinds {
		r.eachStatus(kind, r.routeOutcome)
	}
}

func (r *reader) eachStatus(kind rollout.Kind, want func(*rollout.Document) wanted) {
	flow.Each(r.Graph, func(id rollout.ID) {
		ref := rollout.Ref{Kind: kind, ID: id}
		s := status{doc: r.Document(ref)}
		if s.doc != nil && !r.partial.Has(struct{}{}) {
			s.want = want(s.doc)
		}
		r.Status.staged[ref] = s
	}, r.Versions(kind), r.Changes(kind))
}

// routeOutcome corrects a route's status for what was decided after it was attached.
func (r *reader) routeOutcome(doc *rollout.Document) wanted {
	parents := r.parents.One(doc.Ref)
	// A route that has left our Gateways still has entries to remove.
	if len(parents) == 0 && !bytes.Contains(doc.Status, []byte(`"`+ControllerName+`"`)) {
		return nil
	}
	p := r.TooLarge(doc.Ref)
	if p == nil {
		return parents
	}
	refused := condition(accepted, because(gw.RouteReasonUnsupportedValue, &fault{field: p.Field, cause: p.Cause, fix: p.Fix}))
	parents = slices.Clone(parents)
	for i := range parents {
		parents[i].Conditions = slices.Clone(parents[i].Conditions)
		*meta.FindStatusCondition(parents[i].Conditions, accepted) = refused
	}
	return parents
}
