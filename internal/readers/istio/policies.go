package istio

import (
	"fmt"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	policiesField = config.PoliciesField
	policiesForm  = "write it as in: rate-limit, admin=staff-only"

	// maxChoices bounds the entries of the annotation.
	maxChoices = 1000
)

// policyChoice is what a VirtualService's annotation asks for: POLICY for all of its rules, and RULE=POLICY for some.
type policyChoice struct {
	// byRule has those for all rules under "".
	byRule map[string][]string
	// problems are errors. It is then unknown which rule was meant to be protected, so all are refused.
	problems readers.Problems
}

func readPolicyChoice(meta *input.Meta, rules []*networking.HTTPRoute) policyChoice {
	choice := policyChoice{byRule: map[string][]string{}}
	fail := func(field, cause, fix string) policyChoice {
		problems := newCollector(meta.Ref)
		problems.Fail(InvalidIstioField, field, cause+", so every rule answers 500", fix)
		return policyChoice{problems: problems.List}
	}
	for _, field := range config.PolicyFields(meta) {
		if field != policiesField {
			return fail(field, "policies cannot be chosen here", "use the annotation "+config.PoliciesAnnotation)
		}
	}
	isSeparator := func(c rune) bool { return c == ',' || c == '\n' }
	entries := strings.FieldsFunc(meta.Annotations[config.PoliciesAnnotation], isSeparator)
	if len(entries) > maxChoices {
		return fail(policiesField, fmt.Sprintf("it has more entries than the limit of %d", maxChoices), "split the object")
	}
	for _, entry := range entries {
		entry = strings.TrimSpace(entry)
		rule, policy := splitChoice(entry)
		isNamed := func(r *networking.HTTPRoute) bool { return r.GetName() == rule }
		switch {
		case entry == "":
			continue
		case !valid.IsDNSName(policy) || strings.HasPrefix(entry, "="):
			return fail(policiesField, fmt.Sprintf("%q is neither POLICY nor RULE=POLICY", entry), policiesForm)
		case rule != "" && !slices.ContainsFunc(rules, isNamed):
			return fail(policiesField, fmt.Sprintf("no rule is named %q", rule), "give a rule that name, or correct it here")
		}
		choice.byRule[rule] = append(choice.byRule[rule], policy)
	}
	return choice
}

// splitChoice cuts at the last "=", which a rule's name may have and a policy's may not.
func splitChoice(entry string) (rule, policy string) {
	i := strings.LastIndex(entry, "=")
	return strings.TrimSpace(entry[:max(i, 0)]), strings.TrimSpace(entry[i+1:])
}

// of is sorted.
func (c policyChoice) of(rule string) []string {
	names := slices.Concat(c.byRule[""], c.byRule[rule])
	slices.Sort(names)
	return slices.Compact(names)
}

// isMade is true even of a choice that cannot be read.
func (c policyChoice) isMade() bool { return len(c.byRule) > 0 || len(c.problems) > 0 }

// covers reports whether a rule may be meant to have a policy.
func (c policyChoice) covers(rule string) bool {
	return len(c.byRule[""]) > 0 || len(c.byRule[rule]) > 0 || len(c.problems) > 0
}

// checkPolicyChoice refuses every rule if the choice cannot be followed.
func (job *virtualServiceJob) checkPolicyChoice() {
	choice := job.vs.policies
	if len(choice.problems) > 0 {
		job.refusesAll = true
		job.inUse.Add(choice.problems...)
	}
	for _, rule := range job.vs.spec.Http {
		if rule.Name == "" || len(choice.byRule[rule.Name]) == 0 || !job.isManaged(rule) {
			continue
		}
		job.refusesAll = true
		cause := fmt.Sprintf("%q is a managed route, which cannot have policies of its own, so every rule answers 500",
			rule.Name)
		job.inUse.Fail(InvalidIstioField, policiesField, cause, "choose them for the rules that it goes before")
	}
}

// refuseEverything stands in for rules that are past a limit. Their requests must not fall to another object's.
func (job *virtualServiceJob) refuseEverything(*virtualHost) []readers.Rule {
	route := traffic.BaseRoute{Source: job.vs.Ref, Field: "spec.http", Policy: refusal()}
	return []readers.Rule{{BaseRoute: route, Protected: true}}
}
