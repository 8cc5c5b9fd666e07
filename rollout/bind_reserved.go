package rollout

import (
	"net/http"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// reservedRules answer 404.
var reservedRules = readers.RulesID{Variant: "reserved"}

func (b *binder) addReservedRules() {
	notFound := &rule{name: "not-found", policy: readers.Respond(http.StatusNotFound)}
	b.addRuleSet(reservedRules, []*rule{notFound}, ruleSetSummary{})
}

// reserveInternalNames is the stage that keeps a name which is not served from another namespace's wildcard.
// Only a Rollout's names and an ExternalName Service can have callers that come to the mesh gateway.
func (b *binder) reserveInternalNames(id input.ID) {
	service := b.objects.Service(id)
	isRollout := b.objects.Profile(id) != nil
	exists := isRollout || service != nil
	if !exists || !b.mesh.Exists() || !b.meshWildcards.Has(struct{}{}) {
		return
	}
	if !isRollout && !service.NamesService && len(b.objects.Behind(id)) == 0 {
		return
	}
	notFound := []claim{{readers.Claim{Rules: reservedRules}, b.summaries.One(reservedRules)}}
	for _, l := range b.mesh.Listeners {
		for _, host := range b.mesh.Names(id) {
			at := listenerHost(b.mesh.Name, l.Port, host)
			if b.mesh.Parse(host) == id && hostname.Valid(host) && b.fallsToStranger(at) {
				b.addHost(at, notFound)
			}
		}
	}
}

// fallsToStranger reports whether a host's requests go to a wildcard of a namespace that could not claim that host.
func (b *binder) fallsToStranger(at readers.ListenerHost) bool {
	pattern, claims := b.meshClaimsFor(at)
	if pattern == at.Host || len(claims) == 0 {
		return false
	}
	owners := b.ownersOf(at, claims).namespaces
	return slices.ContainsFunc(claims, func(c claim) bool { return !slices.Contains(owners, c.source().Namespace) })
}

// meshClaimsFor gives the claims on a host, or else those on the narrowest wildcard that covers it.
func (b *binder) meshClaimsFor(at readers.ListenerHost) (pattern string, claims []claim) {
	for pattern := range hostname.Widening(at.Host) {
		if claims := b.meshClaims.Get(listenerHost(at.Gateway, at.Port, pattern)); len(claims) > 0 {
			return pattern, claims
		}
	}
	return "", nil
}

// rulesOfEmptied is for hosts whose rules are all over a limit. An internal name stays, or a wildcard would get it.
func (b *binder) rulesOfEmptied(gateway string, group hostGroup) []*rule {
	for _, host := range group.hosts {
		if _, isInternal := b.internalName(listenerHost(gateway, group.port, host)); isInternal {
			return b.ruleSets.One(reservedRules)
		}
	}
	return nil
}
