package rollout

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const (
	codeGatewayWithheld input.Code = "GatewayWithheld"

	unreadFix = "mend the Problem KindUnreadable"
)

// withholdUnread is the stage that withholds a gateway while something that it needs cannot be read. Its config
// would lack that part, and so delete it from the proxies.
func (b *binder) withholdUnread(gateway string) {
	for _, ref := range b.needsOf(gateway) {
		if !b.objects.Unread(ref) {
			continue
		}
		what := ref.String()
		if ref.Name == "" {
			what = "objects of kind " + string(ref.Kind)
		}
		if ref.Name == "" && ref.Kind != input.KindEndpointSlice {
			b.unreadKinds.Add(struct{}{}, ref.Kind)
		}
		b.read.Withhold.Add(gateway, struct{}{})
		cause := fmt.Sprintf("gateway %s needs %s, which cannot be read, so its proxies keep the routes that they have",
			gateway, what)
		b.report(input.Problem{Code: codeGatewayWithheld, Severity: input.Error, Cause: cause, Fix: unreadFix})
	}
}

func (b *binder) needsOf(gateway string) []input.Ref {
	declared := b.read.Gateways.Get(gateway)
	if len(declared) == 0 {
		return nil
	}
	needs := b.read.Needs(gateway)
	for _, d := range declared {
		needs = append(needs, d.Needs...)
	}
	if b.mesh.Is(gateway) {
		needs = append(needs, catalog.MeshNeeds...)
	}
	if b.usesSlices.Has(gateway) {
		needs = append(needs, input.Ref{Kind: input.KindEndpointSlice})
	}
	return needs
}

// noteUnreadGateways is the stage for the gateways that are not even known to exist.
func (b *binder) noteUnreadGateways() {
	for _, kind := range catalog.GatewayKinds {
		if b.objects.Unread(input.Ref{Kind: kind}) {
			b.unreadKinds.Add(struct{}{}, kind)
		}
	}
}

// checkUnread holds a Rollout with a Service while some routes are unknown. They may lead to it, and their proxies
// would miss its steps.
func (b *binder) checkUnread(p *catalog.Profile, problems *report.List) {
	kinds := b.unreadKinds.Get(struct{}{})
	if len(kinds) == 0 || !b.objects.HasService(p) {
		return
	}
	cause := fmt.Sprintf(
		"objects of kind %s cannot be read, so a gateway that can follow no step may lead to this Rollout's Services",
		slices.Min(kinds))
	problems.Fail(codeGatewayWithheld, "", cause, unreadFix)
}
