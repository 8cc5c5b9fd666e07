package rollout

import (
	"cmp"
	"fmt"
	"slices"
)

// refusal is what one object's rules that answer 500 keep from the rules after them, on some hosts.
type refusal struct {
	hosts []string
	// requests describes their matches, by the rule's field.
	requests map[string][]string
}

// noteRefusals finds the rules of a host that answer 500 ahead of one that works.
func (b *binder) noteRefusals(host hostSpec) {
	refused := func(r *rule) bool { return r.policy.Respond != nil && r.policy.Respond.Status == 500 }
	last := len(host.rules) - 1
	for last >= 0 && refused(host.rules[last]) {
		last--
	}
	bySource := map[Ref]*refusal{}
	for _, r := range host.rules[:last+1] {
		if !refused(r) {
			continue
		}
		if bySource[r.source] == nil {
			bySource[r.source] = &refusal{hosts: host.names, requests: map[string][]string{}}
		}
		requests := bySource[r.source].requests
		requests[r.field] = append(requests[r.field], requestsOf(r.match))
	}
	for source, r := range bySource {
		b.refusals.Add(source, r)
	}
}

const everyRequest = "every request"

func requestsOf(m Match) string {
	if m.TakesAll() {
		return everyRequest
	}
	return everyRequest + " with " + m.Describe()
}

// refusalTexts words one object's refusals for its Problems, each text once.
type refusalTexts struct {
	all   []*refusal
	texts map[string]string
	// hosts words those of the last refusals that were asked for. The next rule mostly has the same.
	last  []*refusal
	hosts string
}

func (b *binder) refusalsByField(object Ref) *refusalTexts {
	return &refusalTexts{all: b.refusals.Get(object), texts: map[string]string{}}
}

// describe takes a rule's field, or none for the whole object.
func (t *refusalTexts) describe(field string) string {
	if text, known := t.texts[field]; known {
		return text
	}
	var found []*refusal
	var matches []string
	for _, r := range t.all {
		if requests := r.requestsAt(field); len(requests) > 0 {
			found = append(found, r)
			matches = append(matches, requests...)
		}
	}
	text := ""
	if len(found) > 0 {
		text = fmt.Sprintf("; on host %s, %s answers 500 ahead of other rules", t.hostsOf(found), widestOf(matches))
	}
	t.texts[field] = text
	return text
}

func (r *refusal) requestsAt(field string) []string {
	if field != "" {
		return r.requests[field]
	}
	var all []string
	for _, requests := range r.requests {
		all = append(all, requests...)
	}
	return all
}

func (t *refusalTexts) hostsOf(refusals []*refusal) string {
	if !slices.Equal(refusals, t.last) {
		var hosts []string
		for _, r := range refusals {
			hosts = append(hosts, r.hosts...)
		}
		t.last = refusals
		t.hosts = firstOf(sortedSet(hosts), "hosts")
	}
	return t.hosts
}

// widestOf takes the shortest description for that of the widest match.
func widestOf(matches []string) string {
	matches = sortedSet(matches)
	slices.SortFunc(matches, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	if matches[0] == everyRequest {
		return everyRequest
	}
	return firstOf(matches, "matches")
}

func firstOf(items []string, noun string) string {
	if len(items) == 1 {
		return items[0]
	}
	return fmt.Sprintf("%s (one of %d %s)", items[0], len(items), noun)
}
