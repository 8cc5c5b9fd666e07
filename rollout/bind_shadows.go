package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// A broken rule answers 500, and so takes requests that a later rule would have served. Its Problem says how many.

// shadow is what one object's rules that answer 500 take from the rules after them, on some hosts.
type shadow struct {
	hosts []string
	// requests describes their matches, by the rule's field.
	requests map[string][]string
}

func (r *rule) answers500() bool { return r.policy.Respond != nil && r.policy.Respond.Status == 500 }

// noteShadows finds the rules of a host that answer 500 ahead of one that works.
func (b *binder) noteShadows(host boundHost) {
	lastWorking := len(host.rules) - 1
	for lastWorking >= 0 && host.rules[lastWorking].answers500() {
		lastWorking--
	}
	bySource := map[input.Ref]*shadow{}
	for _, r := range host.rules[:lastWorking+1] {
		if !r.answers500() {
			continue
		}
		if bySource[r.source] == nil {
			bySource[r.source] = &shadow{hosts: host.names, requests: map[string][]string{}}
		}
		requests := bySource[r.source].requests
		requests[r.field] = append(requests[r.field], describeRequests(r.match))
	}
	for source, s := range bySource {
		b.shadows.Add(source, s)
	}
}

const everyRequest = "every request"

func describeRequests(m traffic.Match) string {
	if m.TakesAll() {
		return everyRequest
	}
	return everyRequest + " with " + m.Describe()
}

// shadowTexts words one object's shadows for its Problems. An object may have thousands of both, so it keeps
// what it has worded.
type shadowTexts struct {
	all     []*shadow
	byField map[string]string
	// lastHosts words the hosts of lastShadows. The next rule mostly has the same.
	lastShadows []*shadow
	lastHosts   string
}

func (b *binder) shadowsOf(object input.Ref) *shadowTexts {
	return &shadowTexts{all: b.shadows.Get(object), byField: map[string]string{}}
}

// describe gives the words to add to a cause. It takes a rule's field, or "" for the whole object.
func (t *shadowTexts) describe(field string) string {
	if text, known := t.byField[field]; known {
		return text
	}
	var found []*shadow
	var requests []string
	for _, s := range t.all {
		if own := s.requestsAt(field); len(own) > 0 {
			found = append(found, s)
			requests = append(requests, own...)
		}
	}
	text := ""
	if len(found) > 0 {
		text = fmt.Sprintf("; on host %s, %s answers 500 ahead of other rules", t.hostsOf(found), widestOf(requests))
	}
	t.byField[field] = text
	return text
}

func (s *shadow) requestsAt(field string) []string {
	if field != "" {
		return s.requests[field]
	}
	var all []string
	for _, requests := range s.requests {
		all = append(all, requests...)
	}
	return all
}

func (t *shadowTexts) hostsOf(shadows []*shadow) string {
	if !slices.Equal(shadows, t.lastShadows) {
		var hosts []string
		for _, s := range shadows {
			hosts = append(hosts, s.hosts...)
		}
		t.lastShadows = shadows
		t.lastHosts = firstOf(sortedSet(hosts), "hosts")
	}
	return t.lastHosts
}

// widestOf takes the shortest description for that of the widest match.
func widestOf(requests []string) string {
	requests = sortedSet(requests)
	slices.SortFunc(requests, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	if requests[0] == everyRequest {
		return everyRequest
	}
	return firstOf(requests, "matches")
}

func firstOf(items []string, noun string) string {
	if len(items) == 1 {
		return items[0]
	}
	return fmt.Sprintf("%s (one of %d %s)", items[0], len(items), noun)
}
