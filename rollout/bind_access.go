package rollout

import (
	"net/http"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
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
