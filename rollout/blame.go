package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// place is a rule of a route object or, with no field, the whole object.
type place struct {
	object Ref
	field  string
}

// tie notes the Rollouts that are backends of a rule.
func (b *binder) tie(route *BaseRoute, subjects []*subject) {
	for _, at := range []place{{route.Source, route.Field}, {route.Source, ""}} {
		tied := b.ties[at]
		for _, s := range subjects {
			if len(tied) == 0 || tied[len(tied)-1] != s {
				tied = append(tied, s)
			}
		}
		b.ties[at] = tied
	}
}

// placeOf gives the rule that a Problem says it is in, else the rule around its field, else the whole object.
func (b *binder) placeOf(p Problem) place {
	if p.Rule != "" {
		return place{p.Object, p.Rule}
	}
	for field := p.Field; field != ""; field = field[:max(0, strings.LastIndexAny(field, ".["))] {
		if _, isRule := b.ties[place{p.Object, field}]; isRule {
			return place{p.Object, field}
		}
	}
	return place{object: p.Object}
}

// blame hands each Problem to the Rollouts that it touches. An error holds their steps, so that of
// a neighbour's object is only noted.
func (b *binder) blame() {
	for i := range b.problems {
		p := &b.problems[i]
		at := b.placeOf(*p)
		if isError(*p) {
			p.Cause += b.refusals[at].describe()
		}
		touched := b.ties[at]
		if s := b.subjects[p.Object.ID]; s != nil && p.Object.Kind == KindRollout {
			touched = []*subject{s}
		}
		for _, s := range touched {
			bound := b.binding(s)
			if !isError(*p) || b.objects.trusts(s, p.Object) {
				bound.problems = append(bound.problems, *p)
			} else {
				bound.notes = append(bound.notes, fmt.Sprintf("%s leads here and has the error %s, which holds no step, as it is in another namespace", p.Object, p.Code))
			}
		}
	}
}

// refusal is what a rule that answers 500 keeps from the rules after it.
type refusal struct {
	hosts, matches []string
}

// noteRefusals finds the rules of a host that answer 500 ahead of one that works.
func (b *binder) noteRefusals(host string, claims []claim) {
	refused := func(c claim) bool { return c.policy.Respond != nil && c.policy.Respond.Status == 500 }
	last := len(claims) - 1
	for last >= 0 && refused(claims[last]) {
		last--
	}
	for _, c := range claims[:last+1] {
		if !refused(c) {
			continue
		}
		for _, at := range []place{{c.source, c.field}, {c.source, ""}} {
			r := b.refusals[at]
			r.hosts = append(r.hosts, host)
			r.matches = append(r.matches, requestsOf(c.match))
			b.refusals[at] = r
		}
	}
}

const everyRequest = "every request"

func requestsOf(m Match) string {
	if m.anyPath() && len(m.Headers)+len(m.Query) == 0 {
		return everyRequest
	}
	return everyRequest + " with " + m.Describe()
}

func (r refusal) describe() string {
	if len(r.hosts) == 0 {
		return ""
	}
	// The shortest description is that of the widest match.
	matches := slices.SortedFunc(slices.Values(sortedSet(slices.Clone(r.matches))), func(a, b string) int {
		return cmp.Or(len(a)-len(b), cmp.Compare(a, b))
	})
	if matches[0] == everyRequest {
		matches = matches[:1]
	}
	hosts := sortedSet(slices.Clone(r.hosts))
	return fmt.Sprintf("; on host %s, %s answers 500 ahead of other rules", firstOf(hosts, "hosts"), firstOf(matches, "matches"))
}

func firstOf(items []string, noun string) string {
	if len(items) == 1 {
		return items[0]
	}
	return fmt.Sprintf("%s (one of %d %s)", items[0], len(items), noun)
}
