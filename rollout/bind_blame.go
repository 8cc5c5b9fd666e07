package rollout

import (
	"fmt"
	"slices"
	"strings"
)

// fieldTies holds the Rollouts that are backends of the rule at a field.
type fieldTies struct {
	field string
	ties  []tie
}

// blame is what one object's Problems mean for one Rollout.
type blame struct {
	problems []Problem
	notes    []string
}

// blame is the stage that hands an object's Problems to the Rollouts that they touch. An error holds
// their steps, so that of a neighbour's object is only noted.
func (b *binder) blame(object Ref) {
	problems := b.problems.Get(object)
	if len(problems) == 0 {
		b.out.problems[object] = nil
		return
	}
	ties, refusals := b.tiesByField(object), b.refusalsByField(object)
	blames := map[ID]blame{}
	for i := range problems {
		p := &problems[i]
		field := ruleOf(*p, ties)
		if isError(*p) {
			p.Cause += refusals.describe(field)
		}
		for _, t := range ties[field] {
			blames[t.rollout] = blames[t.rollout].with(*p, t.trusted)
		}
	}
	for id, found := range blames {
		b.blames.Add(id, blame{sortProblems(found.problems), sortedSet(found.notes)})
	}
	b.out.problems[object] = sortProblems(problems)
}

func (b blame) with(p Problem, trusted bool) blame {
	if trusted || !isError(p) {
		b.problems = append(b.problems, p)
	} else {
		b.notes = append(b.notes, fmt.Sprintf("%s leads here and has the error %s, which holds no step, as it is in another namespace", p.Object, p.Code))
	}
	return b
}

// tiesByField has the ties of the whole object under no field.
func (b *binder) tiesByField(object Ref) map[string][]tie {
	if object.Kind == KindRollout && b.objects.subject(object.ID) != nil {
		return map[string][]tie{"": {{object.ID, true}}}
	}
	type tieAt struct {
		field string
		tie
	}
	byField, seen := map[string][]tie{}, map[tieAt]bool{}
	for _, rule := range b.ties.Get(object) {
		byField[rule.field] = slices.Clip(byField[rule.field])
		for _, t := range rule.ties {
			for _, at := range []tieAt{{rule.field, t}, {"", t}} {
				if !seen[at] {
					seen[at] = true
					byField[at.field] = append(byField[at.field], t)
				}
			}
		}
	}
	return byField
}

// ruleOf gives the rule that a Problem says it is in, else the rule around its field, else none.
func ruleOf(p Problem, rules map[string][]tie) string {
	if p.Rule != "" && p.Object.Kind != KindRollout {
		return p.Rule
	}
	for field := p.Field; field != ""; field = field[:max(0, strings.LastIndexAny(field, ".["))] {
		if _, isRule := rules[field]; isRule {
			return field
		}
	}
	return ""
}
