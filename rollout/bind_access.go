package rollout

import (
	"net/http"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/cost"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	codeUnknownPolicy      input.Code = "UnknownPolicy"
	codePolicyUnusable     input.Code = "PolicyUnusable"
	codePoliciesNotApplied input.Code = "PoliciesNotApplied"
)

// withPolicies returns the rule itself if the gateway can give it the named policies that it chose. Otherwise the
// rule answers 500: it keeps its requests, which must not fall to a later rule.
func (b *binder) withPolicies(gateway string, r *rule) *rule {
	fault := b.objects.CheckPolicies(gateway, r.source.Namespace, r.policy.Named)
	if fault == nil {
		return r
	}
	p := input.Problem{
		Code:     codePolicyUnusable,
		Severity: input.Error,
		Object:   r.source,
		Field:    r.field,
		Cause:    fault.Cause + ", so the rule answers 500",
		Fix:      fault.Fix,
	}
	if fault.Unknown {
		p.Code = codeUnknownPolicy
	}
	if r.source.Kind == input.KindRollout {
		p.Field = b.objects.Profile(r.source.ID).Config.Field("policies")
	}
	b.report(p)

	refused := *r
	refused.refuse()
	return &refused
}

// refuse makes the rule answer 500, and reach no Service.
func (r *rule) refuse() {
	r.policy = readers.Respond(http.StatusInternalServerError)
	r.onOwnHost = nil
	r.backends = nil
	r.mirrors = nil
	r.authServers = nil
}

// withoutManaged leaves out the rules that Argo's routers wrote, as the same are derived from the steps. A derived
// route has only its base route's protection. So a rule that asks for any other stays, and answers 500.
func (b *binder) withoutManaged(given []readers.Rule, problems *report.List) []readers.Rule {
	isManaged := make([]bool, len(given))
	ofBaseRoutes := map[protectedPath]bool{}
	for i := range given {
		isManaged[i] = b.objects.IsManaged(&given[i].BaseRoute)
		if !isManaged[i] && given[i].Protected {
			ofBaseRoutes[protectedPathOf(&given[i])] = true
		}
	}
	kept := make([]readers.Rule, 0, len(given))
	for i, r := range given {
		if isManaged[i] {
			if !r.Protected || ofBaseRoutes[protectedPathOf(&r)] {
				continue
			}
			problems.Fail(codePolicyUnusable, r.Field,
				"it is named after a managed route, which cannot have protection of its own, so the rule answers 500",
				"rename the rule, or delete it if Argo wrote it")
			r.Policy = readers.Respond(http.StatusInternalServerError)
			r.OnOwnHost = nil
			r.AuthServer = nil
		}
		kept = append(kept, r)
	}
	return kept
}

// protectedPath is equal for a rule and for the copy that Argo's Gateway API plugin makes of it.
type protectedPath struct {
	path       traffic.Text
	policies   string
	authServer input.ID
}

func protectedPathOf(r *readers.Rule) protectedPath {
	p := protectedPath{path: r.Match.Path, policies: strings.Join(r.Policy.Named, ",")}
	if r.AuthServer != nil {
		p.authServer = r.AuthServer.Service
	}
	return p
}

// standInsFor answers 500 on the paths of the protected rules, so that their requests do not fall to another object's
// open rule. That must fit what each table is allowed, so with more or costlier paths it answers 500 on all.
func standInsFor(rules []*rule) []*rule {
	var standIns []*rule
	fits := true
	for _, r := range rules {
		if !r.protected {
			continue
		}
		match := traffic.Match{Path: r.match.Path}
		i := slices.IndexFunc(standIns, func(s *rule) bool { return !fits || s.match.Path == match.Path })
		if i >= 0 {
			standIns[i].rank = higherRank(standIns[i].rank, r.rank)
			continue
		}
		standIn := &rule{name: r.name, source: r.source, field: r.field, match: match, rank: r.rank}
		standIn.refuse()
		standIns = append(standIns, standIn)
		fits = len(standIns) <= routesPerTable && cost.Match(match) == 1
	}
	if fits {
		return standIns
	}
	all := standIns[0]
	all.match = traffic.Match{}
	for _, s := range standIns {
		all.rank = higherRank(all.rank, s.rank)
	}
	return []*rule{all}
}

func higherRank(x, y readers.Rank) readers.Rank {
	if slices.Compare(x[:], y[:]) < 0 {
		return y
	}
	return x
}

// checkPoliciesApply reports policies that no rule gets. It is an error, as the Rollout's owner thinks it protected.
func (b *binding) checkPoliciesApply(problems *report.List) {
	c := &b.profile.Config
	if len(c.Policies) > 0 && !b.hasConfigRule {
		problems.Fail(codePoliciesNotApplied, c.Field("policies"),
			"protects hosts and internal names, and this Rollout is served only through route objects",
			"choose the policies in those objects, and remove them here")
	}
}

// protections names what a request must pass, for a State.
func (r *rule) protections() []string {
	if r.policy.Auth == nil {
		return r.policy.Named
	}
	return append(slices.Clip(r.policy.Named), "ExternalAuth")
}
