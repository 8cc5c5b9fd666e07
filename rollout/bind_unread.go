package rollout

import (
	"encoding/json"
	"slices"
)

// KindUnread is the kind of a Document that is named after a kind whose objects the source cannot list.
// That of the Secrets has as its Spec the IDs of those that are known not to exist.
const KindUnread Kind = "Unread"

// Unread reports whether an object, or with no name any of a kind, may exist though it is not among the Objects.
func (o *Objects) Unread(ref Ref) bool {
	doc := o.Document(Ref{KindUnread, ID{Name: string(ref.Kind)}})
	if doc == nil || ref.Kind != KindSecret {
		return doc != nil
	}
	if o.secret(ref.ID) != nil {
		return false
	}
	var missing []ID
	_ = json.Unmarshal(doc.Spec, &missing) // With none, every Secret is in doubt.
	return !slices.Contains(missing, ref.ID)
}

// withholdUnread is the stage that keeps back a gateway whose config would lack something, and so delete it from the proxies.
func (b *binder) withholdUnread(gateway string) {
	declared := b.declared.Get(gateway)
	if len(declared) == 0 {
		return
	}
	var needs []Ref
	for _, d := range declared {
		needs = append(needs, d.Needs...)
	}
	if gateway == b.options.MeshGateway {
		needs = append(needs, Ref{Kind: KindVirtualService}, Ref{Kind: KindDestinationRule})
	}
	if b.usesSlices.Has(gateway) {
		needs = append(needs, Ref{Kind: KindEndpointSlice})
	}
	for _, ref := range needs {
		if !b.objects.Unread(ref) {
			continue
		}
		what := "objects of kind " + string(ref.Kind)
		if ref.Name != "" {
			what = ref.String()
		} else if ref.Kind != KindEndpointSlice {
			b.unreadRoutes.Add(struct{}{}, ref.Kind)
		}
		b.withholding.Add(gateway, struct{}{})
		b.report(Problem{
			Code: codeGatewayWithheld, Severity: Error,
			Cause: "gateway " + gateway + " needs " + what + ", which cannot be read, so its proxies keep the routes that they have",
			Fix:   "mend the Problem KindUnreadable",
		})
	}
}

// noteUnreadGateways covers the gateways that are not even known to exist.
func (b *binder) noteUnreadGateways() {
	for _, kind := range []Kind{KindGatewayClass, KindGateway, KindIstioGateway} {
		if b.objects.Unread(Ref{Kind: kind}) {
			b.unreadRoutes.Add(struct{}{}, kind)
		}
	}
}

// checkUnread holds a Rollout that routes which cannot be read may lead to. Their proxies would miss its steps.
func (b *binder) checkUnread(s *subject, rep *report) {
	kinds := b.unreadRoutes.Get(struct{}{})
	if len(kinds) == 0 || len(s.services) == 0 && !b.objects.owners.exposed.Has(s.ref.ID) {
		return
	}
	rep.fail(codeGatewayWithheld, "", "objects of kind "+string(slices.Min(kinds))+" cannot be read, so a gateway that can follow no step may lead to this Rollout's Services",
		"mend the Problem KindUnreadable")
}
