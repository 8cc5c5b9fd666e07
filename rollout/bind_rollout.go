package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// binding is what bind tells derive about a Rollout.
type binding struct {
	profile *catalog.Profile
	// gateways are those on which it is served, by name.
	gateways map[string]*gatewayUse
	// problems are its own, and those of the rules that lead to it.
	problems []input.Problem
	notes    []string
	// isForwarded says that a forwarder follows the steps. takesRequests says that a trusted HTTP rule does, other than
	// the internal names that every Rollout has by default.
	isForwarded, takesRequests bool
	// These count the HTTP rules that follow the steps, on all gateways.
	trustedRules, neighbourRules routeCount
	hasConfigRule                bool
	// policies are those of the trusted rules that follow the steps.
	policies []string
}

// gatewayUse is what the rules of one gateway ask of one Rollout.
type gatewayUse struct {
	hosts, tables []string
	// lanes holds true for one that a trusted rule takes.
	lanes    map[laneID]bool
	withheld bool
}

// isFollowed reports whether any served rule follows the steps.
func (b *binding) isFollowed() bool {
	return b.trustedRules.routes > 0 || b.neighbourRules.routes > 0 || b.isForwarded
}

// isOnlyForwarded says that the steps move connections, and no requests.
func (b *binding) isOnlyForwarded() bool { return b.isForwarded && !b.takesRequests }

// isRefused says that no rule follows the steps, and that an error gives the cause.
func (b *binding) isRefused() bool { return !b.isFollowed() && report.HasError(b.problems) }

// bindRollout is the stage that gathers a Rollout's binding. It has none unless it has our config, or a rule or
// a Problem names it.
func (b *binder) bindRollout(id input.ID) {
	b.result.bindings[id] = nil
	p := b.objects.Profile(id)
	ruleNames := sortedSet(b.ruleNames.Get(id))
	assigned := b.rolloutProblems.Get(id)
	if p == nil {
		return
	}
	asksToBeServed := p.Config.Exists() || b.read.PassedOver.Has(id)
	if !asksToBeServed && len(ruleNames) == 0 && len(assigned) == 0 {
		return
	}

	bound := &binding{profile: p, gateways: map[string]*gatewayUse{}}
	problems := report.List{Object: p.Ref, Problems: slices.Clone(p.Problems)}
	for _, a := range assigned {
		problems.Problems = append(problems.Problems, a.problems...)
		bound.notes = append(bound.notes, a.notes...)
	}
	uses := b.hostUses.Get(id)
	for _, use := range uses {
		bound.add(use)
	}
	for gateway, use := range bound.gateways {
		use.hosts = sortedSet(use.hosts)
		use.tables = sortedSet(use.tables)
		use.withheld = b.withheld.Has(gateway)
		use.checkWithheld(gateway, &problems)
	}

	b.checkUnread(p, &problems)
	if len(bound.gateways) == 0 && asksToBeServed {
		// When nothing at all is served, the cause is rarely a rule's name.
		b.reportNotServed(p, &problems)
	} else {
		bound.checkRuleNames(ruleNames, &problems)
		bound.checkMinProxies(&problems)
		bound.checkGuardedRules(uses, &problems)
		bound.checkRescuedRules(uses, &problems)
		bound.checkTimeout(&problems)
		bound.checkPoliciesApply(&problems)
		b.checkInternalNames(bound, &problems)
	}
	bound.policies = sortedSet(bound.policies)
	bound.notes = sortedSet(bound.notes)
	bound.problems = report.Sort(problems.Problems)
	b.result.bindings[id] = bound
}

func (b *binding) add(host *hostUse) {
	use := b.gateways[host.table.gateway]
	if use == nil {
		use = &gatewayUse{lanes: map[laneID]bool{}}
		b.gateways[host.table.gateway] = use
	}
	use.hosts = append(use.hosts, host.hosts...)
	use.tables = append(use.tables, host.table.name)
	for _, lane := range host.lanes {
		use.lanes[lane.id] = use.lanes[lane.id] || lane.trusted
	}
	for _, r := range host.following {
		b.policies = append(b.policies, r.protections()...)
		b.takesRequests = b.takesRequests || !r.isDefaultName
	}
	b.isForwarded = b.isForwarded || host.isForwarded
	b.hasConfigRule = b.hasConfigRule || host.hasConfigRule
	b.trustedRules.add(host.trustedRules)
	b.neighbourRules.add(host.neighbourRules)
}

// checkWithheld holds the Rollout, unless only neighbours' rules lead to it on the gateway.
func (u *gatewayUse) checkWithheld(gateway string, problems *report.List) {
	if !u.withheld {
		return
	}
	for _, trusted := range u.lanes {
		if trusted {
			cause := "gateway " + gateway + " is withheld, so its proxies keep their old routes and can follow no step"
			problems.Fail(codeGatewayWithheld, "", cause, "mend that gateway's Problem")
			return
		}
	}
}

// reportNotServed says nothing if another error already gives the cause.
func (b *binder) reportNotServed(p *catalog.Profile, problems *report.List) {
	if report.HasError(problems.Problems) {
		return
	}
	const cause = "no gateway serves this Rollout"
	if reasons := b.read.PassedOver.Get(p.Ref.ID); len(reasons) > 0 {
		first := slices.MinFunc(reasons, func(x, y readers.PassedOver) int { return cmp.Compare(x.Cause, y.Cause) })
		problems.Fail(input.CodeNotServed, cmp.Or(p.Config.Root, config.RoutingField), cause+": "+first.Cause, first.Fix)
		return
	}
	ways := []string{"set hosts", "make it the backend of a route object"}
	ways = append(ways, sortedSet(b.read.Advice.Get(struct{}{}))...)
	if !b.mesh.Exists() {
		ways = append(ways, "serve internal names with --mesh-gateway")
	} else if !p.Config.HasInternalNames(b.mesh.Name, false) {
		ways = append(ways, "set internal: true")
	}
	problems.Fail(input.CodeNotServed, p.Config.Root, cause, strings.Join(ways, ", or "))
}

// checkRuleNames tests the config's routes against the names of the rules that lead to the Rollout, which are sorted.
func (b *binding) checkRuleNames(names []string, problems *report.List) {
	c := &b.profile.Config
	unknown := problems.Series(input.CodeUnknownRule)
	defer unknown.End()
	for i, name := range c.Routes {
		if _, found := slices.BinarySearch(names, name); found || !unknown.Next() {
			continue
		}
		field := jsonfield.Index(c.Field("routes"), i)
		cause := fmt.Sprintf("no rule named %q has this Rollout as a backend", name)
		unknown.Fail(field, cause, unknown.DidYouMean(name, names, "give a rule that name, or remove it here"))
	}
}

// checkMinProxies reports a gateway in minProxies that would otherwise insist on nothing.
func (b *binding) checkMinProxies(problems *report.List) {
	c := &b.profile.Config
	if len(c.MinByGateway) == 0 {
		return
	}
	served := slices.Sorted(maps.Keys(b.gateways))
	unknown := problems.Series(input.CodeUnknownGateway)
	defer unknown.End()
	for _, gateway := range slices.Sorted(maps.Keys(c.MinByGateway)) {
		if c.MinByGateway[gateway] > 0 && b.gateways[gateway] == nil && unknown.Next() {
			fix := unknown.DidYouMean(gateway, served, "it is served on "+strings.Join(served, ", "))
			unknown.Fail(c.Field("minProxies")+"."+gateway, "this Rollout is not served on a gateway of that name", fix)
		}
	}
}
