package telemetry

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const defaultWindow = 30 * time.Second

// Traffic is the answer of /v1/traffic.
type Traffic struct {
	// Revisions leaves out those that never had a request.
	Revisions []Series `json:"revisions"`
	// Unanswered lists the replicas whose counts are missing, each with the cause.
	Unanswered []string `json:"unanswered,omitempty"`
}

// Series is a revision's requests in a window: a Count for each step, oldest first.
type Series struct {
	input.ID
	Group  string  `json:"group"`
	Counts []Count `json:"counts"`
}

// span is what is asked of the histories.
type span struct {
	// only is zero for all Rollouts.
	only input.ID
	// window is a multiple of step, and both are seconds.
	window, step int64
}

func parseSpan(query url.Values) (span, error) {
	window, err := parseSeconds(query, "window", int64(defaultWindow/time.Second))
	if err != nil {
		return span{}, err
	}
	step, err := parseSeconds(query, "step", window)
	if err != nil {
		return span{}, err
	}
	s := span{window: window, step: step}
	s.only.Namespace, s.only.Name, _ = strings.Cut(query.Get("rollout"), "/")
	namesRollout := s.only.Namespace != "" && s.only.Name != ""
	switch {
	case query.Has("rollout") && !namesRollout:
		return s, fmt.Errorf("rollout %q is not NAMESPACE/NAME", query.Get("rollout"))
	case s.window%s.step != 0:
		return s, fmt.Errorf("the window of %ds is not a multiple of the step of %ds", s.window, s.step)
	case s.step != s.window && !query.Has("rollout"):
		return s, fmt.Errorf("a step of %ds needs rollout=NAMESPACE/NAME", s.step)
	}
	return s, nil
}

func parseSeconds(query url.Values, name string, otherwise int64) (int64, error) {
	if !query.Has(name) {
		return otherwise, nil
	}
	d, err := time.ParseDuration(query.Get(name))
	if err != nil || d < time.Second || d > maxWindow || d%time.Second != 0 {
		return 0, fmt.Errorf("%s %q is not a duration in whole seconds from 1s to %.0fm, such as 30s",
			name, query.Get(name), maxWindow.Minutes())
	}
	return int64(d / time.Second), nil
}

// series reads this replica's histories. The second that is still being filled is left out, so
// that a window always holds as many load reports as it has seconds, once they are fresh.
func (m *Meter) series(s span) []Series {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	var all []Series
	for id, t := range m.tallies {
		if s.only != (input.ID{}) && s.only != id.rollout {
			continue
		}
		if _, ok := m.live(id); !ok {
			continue
		}
		series := Series{ID: id.rollout, Group: id.group}
		for first := now - s.window; first < now; first += s.step {
			series.Counts = append(series.Counts, t.recent.sum(first, first+s.step))
		}
		all = append(all, series)
	}
	return all
}

// traffic adds up the counts of all replicas, unless r is itself a replica's question.
func (a api) traffic(r *http.Request, s span) Traffic {
	var sum Traffic
	a.noteRead()
	all := a.series(s)
	for _, reply := range admin.FromPeers[Traffic](a.server, r) {
		if reply.Err != nil {
			sum.Unanswered = append(sum.Unanswered, fmt.Sprintf("%s: %v", reply.Address, reply.Err))
		}
		all = append(all, reply.Value.Revisions...)
	}
	sum.Revisions = sumByRevision(all, s.window/s.step)
	return sum
}

// sumByRevision adds up the Series of each revision, into one with this many steps. It sorts all.
func sumByRevision(all []Series, steps int64) []Series {
	compare := func(x, y Series) int { return cmp.Or(x.Compare(y.ID), cmp.Compare(x.Group, y.Group)) }
	slices.SortFunc(all, compare)
	sums := []Series{}
	for i, series := range all {
		if i == 0 || compare(all[i-1], series) != 0 {
			sums = append(sums, Series{ID: series.ID, Group: series.Group, Counts: make([]Count, steps)})
		}
		counts := sums[len(sums)-1].Counts
		for j := range min(len(counts), len(series.Counts)) {
			counts[j].add(series.Counts[j])
		}
	}
	return sums
}

func (a api) serveTraffic(w http.ResponseWriter, r *http.Request) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		admin.WriteError(w, http.StatusBadRequest, err.Error())
		return
	}
	s, err := parseSpan(query)
	if err != nil {
		admin.WriteError(w, http.StatusBadRequest, err.Error())
		return
	}
	admin.WriteJSON(w, a.traffic(r, s))
}
