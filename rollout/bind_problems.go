package rollout

import (
	"fmt"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// ruleRollouts holds the Rollouts behind the rule at a field.
type ruleRollouts struct {
	field    string
	rollouts []rolloutOfRule
}

// rolloutProblems is what one object's Problems mean for one Rollout.
type rolloutProblems struct {
	problems []input.Problem
	notes    []string
}

// assignProblems is the stage that hands an object's Problems to the Rollouts that they touch.
func (b *binder) assignProblems(object input.Ref) {
	problems := append(b.read.Problems.Get(object), b.problems.Get(object)...)
	if len(problems) == 0 {
		b.result.problems[object] = nil
		return
	}
	byField := b.rolloutsByField(object)
	shadows := b.shadowsOf(object)
	byRollout := map[input.ID]rolloutProblems{}
	for i := range problems {
		p := &problems[i]
		field := ruleOf(*p, byField)
		if report.IsError(*p) {
			p.Cause += shadows.describe(field)
		}
		for _, rollout := range byField[field] {
			byRollout[rollout.id] = byRollout[rollout.id].with(*p, rollout.trusted)
		}
	}
	for id, found := range byRollout {
		b.rolloutProblems.Add(id, rolloutProblems{report.Sort(found.problems), sortedSet(found.notes)})
	}
	b.result.problems[object] = report.Sort(problems)
}

// with turns the error of a neighbour's rule into a note, as an error would hold the steps.
func (r rolloutProblems) with(p input.Problem, trusted bool) rolloutProblems {
	if trusted || !report.IsError(p) {
		r.problems = append(r.problems, p)
		return r
	}
	r.notes = append(r.notes, fmt.Sprintf(
		"%s leads here and has the error %s, which holds no step, as it is in another namespace", p.Object, p.Code))
	return r
}

// rolloutsByField has an entry for each of an object's rules. Under "" it has the Rollouts of them all.
func (b *binder) rolloutsByField(object input.Ref) map[string][]rolloutOfRule {
	if object.Kind == input.KindRollout && b.objects.Profile(object.ID) != nil {
		return map[string][]rolloutOfRule{"": {{id: object.ID, trusted: true}}}
	}
	type entry struct {
		field   string
		rollout rolloutOfRule
	}
	byField := map[string][]rolloutOfRule{}
	seen := map[entry]bool{}
	add := func(e entry) {
		if !seen[e] {
			seen[e] = true
			byField[e.field] = append(byField[e.field], e.rollout)
		}
	}
	for _, r := range b.ruleRollouts.Get(object) {
		// A rule with no Rollout needs its entry too, or its Problems would count as the whole object's.
		if _, known := byField[r.field]; !known {
			byField[r.field] = nil
		}
		for _, rollout := range r.rollouts {
			add(entry{r.field, rollout})
			add(entry{"", rollout})
		}
	}
	return byField
}

// ruleOf gives the field of the rule that a Problem says it is in, else that of the rule around its field, else "".
func ruleOf(p input.Problem, rules map[string][]rolloutOfRule) string {
	if p.Rule != "" && p.Object.Kind != input.KindRollout {
		return p.Rule
	}
	for field := p.Field; field != ""; field = parentField(field) {
		if _, isRule := rules[field]; isRule {
			return field
		}
	}
	return ""
}

// parentField takes the last ".name" or "[index]" off a field.
func parentField(field string) string {
	end := strings.LastIndexAny(field, ".[")
	return field[:max(0, end)]
}
