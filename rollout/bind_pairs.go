package rollout

import (
	"fmt"
	"slices"
	"unique"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// routerWeight is the sum of the weights that Argo's own routers write.
const routerWeight = 100

const codeBackendRemoved input.Code = "BackendRemoved"

// shareOut turns the rule's written backends into its shares:
//
//   - A Rollout's stable and canary backends are joined into one, which follows the steps.
//   - With no such pair, a backend for all of its pods follows the steps.
//   - Any other backend keeps its written weight.
func (rr *ruleResolver) shareOut(backends []resolvedBackend) []ruleBackend {
	var joined []ruleBackend
	var unpaired []*catalog.Profile
	for _, p := range rr.behind {
		if !rr.objects.Follows(p, rr.route) {
			continue
		}
		pair, found := findPair(p, backends)
		if !found {
			unpaired = append(unpaired, p)
			continue
		}
		both, others := rr.join(p, pair, backends)
		joined = append(joined, both)
		backends = others
	}
	var shares []ruleBackend
	for _, backend := range backends {
		if slices.Contains(unpaired, backend.rollout) {
			shares = append(shares, backend.onSide(backend.side))
		} else {
			shares = append(shares, backend.withoutSteps())
		}
	}
	return append(shares, joined...)
}

// backendPair is a rule's stable and canary backend, or its pong and ping.
type backendPair struct{ stable, canary resolvedBackend }

func findPair(p *catalog.Profile, backends []resolvedBackend) (backendPair, bool) {
	find := func(side catalog.Side) int {
		return slices.IndexFunc(backends, func(b resolvedBackend) bool { return b.rollout == p && b.side == side })
	}
	stable := find(catalog.StableSide)
	canary := find(catalog.CanarySide)
	if stable < 0 || canary < 0 {
		stable = find(catalog.PongSide)
		canary = find(catalog.PingSide)
	}
	if stable < 0 || canary < 0 || p.BlueGreen {
		return backendPair{}, false
	}
	pair := backendPair{backends[stable], backends[canary]}
	return pair, pair.stable.usable() || pair.canary.usable()
}

// podsBeside is what one backend of a pair leads to. If its Service is missing, the other's port and labels do, as
// endpoints come from the pods. Any other fault makes that revision's share answer 500.
func (r resolvedBackend) podsBeside(other resolvedBackend) backendPods {
	if r.usable() {
		return r.pods
	}
	filter := other.pods.filter
	// The other's plain text does not do for a backend that asks for TLS.
	if asksForTLS(r.Policy.TLS) && !asksForTLS(filter.policy.tls()) {
		filter.policy = filter.policy.withTLS(r.Policy.TLS)
	}
	return backendPods{filter: filter, broken: r.fault != catalog.NoSuchService}
}

// join makes the backend that follows the steps, and returns the others that stay beside it.
func (rr *ruleResolver) join(
	p *catalog.Profile, pair backendPair, backends []resolvedBackend,
) (both ruleBackend, others []resolvedBackend) {
	spec := laneSpec{
		side:     catalog.BothSides,
		stable:   pair.stable.podsBeside(pair.canary),
		canary:   pair.canary.podsBeside(pair.stable),
		pingPong: pair.canary.side == catalog.PingSide,
	}
	rr.shareTLS(&spec, pair)
	both = ruleBackend{
		rollout:       p.Ref.ID,
		headers:       headerEdits(pair.stable.Backend),
		canaryHeaders: headerEdits(pair.canary.Backend),
	}
	if spec.pingPong {
		both.canaryHeaders = both.headers
	}
	ref := rr.objects.Reference(p, rr.route)
	editedByRouter := ref != nil && ref.Covers(rr.route)
	removesOthers := editedByRouter && ref.RemovesOthers

	for _, backend := range backends {
		switch {
		case removesOthers && slices.Contains(ref.KeptSubsets, backend.Subset):
			spec.reserved += backend.Weight
			others = append(others, backend)
		case backend.rollout == p && backend.side != catalog.PinnedSide:
			both.weight += backend.Weight
		case !removesOthers:
			others = append(others, backend)
		case backend.Weight > 0:
			rr.warnRemoved(p, backend)
		}
	}
	for _, other := range others {
		if other.Service == pair.stable.Service && len(other.Labels) > 0 {
			spec.excluded = spec.excluded.with(newLabelSet(other.Labels))
		}
	}
	if editedByRouter {
		// The written weights are those of some past step.
		both.weight = routerWeight
		both.divertsAll = true
	} else if len(others) == 0 {
		both.weight = 1
	}
	both.lane = unique.Make(spec)
	return both, others
}

func (rr *ruleResolver) warnRemoved(p *catalog.Profile, backend resolvedBackend) {
	cause := fmt.Sprintf(
		"Argo's router removes the backend %s from this rule, as it is no revision of %s, so it gets no request",
		backend.Service, p.Ref)
	fix := "make it a subset that additionalSubsetNames lists, or give it a rule of its own"
	rr.problems.Warn(codeBackendRemoved, rr.route.Field, cause, fix)
}
