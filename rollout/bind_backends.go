package rollout

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// resolvedBackend is a backend as it is written, with what it stands for.
type resolvedBackend struct {
	traffic.Backend
	fault catalog.BackendFault
	// rollout is nil for a backend that is not one Rollout's. It and side are set even if the backend is unusable.
	rollout *catalog.Profile
	side    catalog.Side
	// A usable backend has pods if it is a Rollout's, and else a service.
	pods    backendPods
	service serviceBackend
}

func (r resolvedBackend) usable() bool { return !r.Invalid && r.fault == 0 }

// onSide makes it a share of its rule. The side counts only for a Rollout's backend.
func (r resolvedBackend) onSide(side catalog.Side) ruleBackend {
	headers := headerEdits(r.Backend)
	backend := ruleBackend{weight: r.Weight, headers: headers, canaryHeaders: headers}
	switch {
	case !r.usable():
	case r.rollout != nil:
		backend.rollout = r.rollout.Ref.ID
		backend.lane = oneBackendLane(side, r.pods)
	default:
		backend.setService(r.service)
	}
	return backend
}

// withoutSteps is onSide where the steps do not apply. A backend for all of a Rollout's pods then means stable.
func (r resolvedBackend) withoutSteps() ruleBackend {
	if r.side == catalog.BothSides {
		return r.onSide(catalog.StableSide)
	}
	return r.onSide(r.side)
}

func headerEdits(backend traffic.Backend) *traffic.Headers {
	if sameHeaders(&backend.Headers, &traffic.Headers{}) {
		return nil
	}
	return new(backend.Headers)
}

// ruleResolver resolves the backends of one rule.
type ruleResolver struct {
	*binder
	route    *traffic.BaseRoute
	problems *report.List
	// behind are the Rollouts that the backends so far lead to.
	behind []*catalog.Profile
	// onlyAsks is set for the authorisation server, to which the rule is no way in.
	onlyAsks bool
	// forwards is that of the rule.
	forwards bool
}

// resolveBackends gives a rule its backends, its mirrors and its Rollouts.
func (b *binder) resolveBackends(route *traffic.BaseRoute, r *rule, problems *report.List) {
	resolver := ruleResolver{binder: b, route: route, problems: problems, forwards: r.forwards}
	var backends []resolvedBackend
	isArm := b.objects.Arms(route)
	for _, backend := range route.Backends {
		if !isArm(backend) {
			backends = append(backends, resolver.resolve(backend))
		}
	}
	for _, written := range route.Mirrors {
		written.Policy.Copies = true
		mirror := resolver.resolve(written.Backend).withoutSteps()
		mirror.percent = written.Percent
		if mirror.percent > 0 {
			r.mirrors = append(r.mirrors, mirror)
		}
	}
	if route.AuthServer != nil && route.Policy.Auth != nil {
		resolver.onlyAsks = true
		r.authServers = []ruleBackend{resolver.resolve(*route.AuthServer).withoutSteps()}
	}
	for _, p := range resolver.behind {
		r.rollouts = append(r.rollouts, rolloutOfRule{p.Ref.ID, b.objects.Trusts(p, route.Source)})
		b.ruleNames.Add(p.Ref.ID, route.Name)
	}
	b.ruleRollouts.Add(route.Source, ruleRollouts{route.Field, r.rollouts})

	r.backends = resolver.shareOut(backends)
	r.backends = slices.DeleteFunc(r.backends, func(backend ruleBackend) bool { return backend.weight == 0 })
	if len(r.backends) == 0 && len(route.Backends) > 0 {
		r.backends = []ruleBackend{{weight: 1}} // All weights are zero, so the rule answers 500.
	}
	// Sticky users keep their place only if the canary comes first.
	slices.SortStableFunc(r.backends, func(x, y ruleBackend) int { return trueFirst(x.followsSteps(), y.followsSteps()) })
}

func (rr *ruleResolver) resolve(backend traffic.Backend) resolvedBackend {
	r := resolvedBackend{Backend: backend, rollout: rr.rolloutOf(backend)}
	service := rr.objects.Service(backend.Service)
	if r.rollout != nil {
		r.side = r.rollout.SideOf(backend, service)
		rr.noteRollout(r.rollout, r.side)
	}
	port, fault := rr.objects.Resolve(backend)
	r.fault = fault
	switch {
	case backend.Invalid:
		// Its reader has reported why.
	case fault != 0:
		cause, fix := describeFault(fault, backend)
		rr.problems.Fail(input.CodeUnusableBackend, rr.route.Field, fmt.Sprintf("Service %s %s", backend.Service, cause), fix)
	case r.rollout != nil:
		backend.Policy = rr.policyOf(backend, r.rollout, service, port)
		r.pods = podsOf(r.rollout, backend, service, port)
	default:
		backend.Policy = rr.policyOf(backend, nil, service, port)
		r.service = newServiceBackend(backend, service, port)
	}
	if rr.forwards && r.usable() {
		r.pods = r.pods.overTCP()
		r.service = r.service.overTCP()
	}
	return r
}

// rolloutOf is nil unless the backend leads to exactly one.
func (rr *ruleResolver) rolloutOf(backend traffic.Backend) *catalog.Profile {
	found := rr.objects.RolloutsOf(backend)
	if len(found) == 1 {
		return found[0]
	}
	if len(found) > 1 {
		cause := fmt.Sprintf("Service %s selects the pods of Rollouts %s and %s, so it follows the steps of neither",
			backend.Service, found[0].Ref.Name, found[1].Ref.Name)
		rr.problems.Warn(input.CodeSharedService, rr.route.Field, cause, "narrow its selector to one Rollout")
	}
	return nil
}

func (rr *ruleResolver) noteRollout(p *catalog.Profile, side catalog.Side) {
	if !slices.Contains(rr.behind, p) {
		rr.behind = append(rr.behind, p)
	}
	// A trusted rule ends the Rollout's internal names. An experiment's Service comes and goes, so it must not.
	// Nor must a forwarder, which may be for another port than the one that callers use.
	if side != catalog.PinnedSide && !rr.onlyAsks && !rr.forwards && rr.objects.Trusts(p, rr.route.Source) {
		rr.hasTrustedRule.Add(p.Ref.ID, struct{}{})
	}
}

func describeFault(fault catalog.BackendFault, backend traffic.Backend) (cause, fix string) {
	switch fault {
	case catalog.NoSuchService:
		return "does not exist", "create it, or correct the name"
	case catalog.ExternalService:
		return "is of type ExternalName, which is never followed", catalog.ExternalServiceFix
	case catalog.SubsetOfAlias:
		cause = fmt.Sprintf("is an ExternalName, and so has no endpoints for the subset %q", backend.Subset)
		return cause, "use a Service with endpoints, or a subset that is a revision or all of a Rollout's pods"
	case catalog.NoSuchPort:
		return fmt.Sprintf("has no TCP port %d", backend.Port), "use one of its ports"
	}
	cause = fmt.Sprintf("has no subset %q", backend.Subset)
	return cause, "define it, under a name of lower-case letters, digits and dashes"
}

// podsOf says which of a Rollout's pods a usable backend leads to, and which other endpoints.
func podsOf(p *catalog.Profile, backend traffic.Backend, service *input.Service, port input.ServicePort) backendPods {
	pods := backendPods{filter: podFilter{
		port:     port.Target,
		protocol: backendProtocol(backend, port),
		labels:   labelsToTest(p, backend, service),
		family:   service.Family,
		policy:   newPolicyID(backend.Policy),
	}}
	// A subset with a hash holds nothing but a Rollout's pods. An alias keeps the EndpointSlices that it had when it
	// became one, and nothing updates them.
	if backend.Labels[input.HashLabel] == "" && !service.ExternalName {
		pods.foreign = newServiceBackend(backend, service, port)
	}
	return pods
}

// labelsToTest are those of a backend's labels that tell some pods of a revision from others.
func labelsToTest(p *catalog.Profile, backend traffic.Backend, service *input.Service) labelSet {
	wanted := maps.Clone(service.Selector)
	if p.Config.ArgoSubsets && len(backend.Labels) > 0 {
		// Argo adds only the hash to the subsets that it switches, so their other labels still count.
		wanted = maps.Clone(backend.Labels)
		delete(wanted, input.HashLabel)
		maps.Copy(wanted, service.Selector)
	}
	side := p.SideOf(backend, service)
	namesRole := side != catalog.BothSides && side != catalog.PinnedSide
	maps.DeleteFunc(wanted, func(label, value string) bool {
		if label == input.HashLabel {
			return side != catalog.PinnedSide
		}
		// The labels of a role add nothing to a backend that stands for it, and Argo sets them late.
		if namesRole && slices.Contains(p.RoleLabels, label) {
			return true
		}
		have, onEveryPod := p.MatchLabels[label]
		return onEveryPod && have == value
	})
	return newLabelSet(wanted)
}
