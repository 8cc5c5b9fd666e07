package admin

import (
	"net/http"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/xds"
)

// Replica is one `serve` process, or an address at which none answered.
type Replica struct {
	// ID changes with each start.
	ID      string `json:"id,omitempty"`
	Address string `json:"address,omitempty"`
	// Ready is false before the first sync and while cut off from the API server.
	Ready bool `json:"ready"`
	// ServingSeconds is the time since the replica last began to take proxies.
	ServingSeconds float64 `json:"servingSeconds,omitempty"`
	// Error says why there was no answer.
	Error string `json:"error,omitempty"`
}

// Report is what one or more replicas know.
type Report struct {
	Replicas []Replica        `json:"replicas"`
	Rollouts []Rollout        `json:"rollouts"`
	Problems []input.Problem  `json:"problems"`
	Proxies  []xds.ProxyState `json:"proxies"`
	// ProxySets are what BehindSets refer to.
	ProxySets []ProxySet `json:"proxySets,omitempty"`
}

// Rollout is what is served for a Rollout, and how far the proxies are with it.
type Rollout struct {
	traffic.State
	// Proxies counts those connected for the Rollout's gateways.
	Proxies int `json:"proxies"`
	// Behind have not acknowledged this state. In a report of all Rollouts the list may be cut, and
	// BehindSets then gives for each stream the set of proxies that it stands for.
	Behind     []gate.Stream `json:"behind,omitempty"`
	BehindSets []int         `json:"behindSets,omitempty"`
	// BehindCount counts them all, and BehindConnected those that are not lost.
	BehindCount     int `json:"behindCount,omitempty"`
	BehindConnected int `json:"behindConnected,omitempty"`
	// Held lists the causes, other than pods, that would keep a step from ending, whether or not one is waiting to.
	Held []string `json:"held,omitempty"`
	// Hold is set only while one is waiting.
	Hold *Hold `json:"hold,omitempty"`
	// Notice is passed on, so that a report can be merged again.
	Notice gate.Notice `json:"notice,omitzero"`
	// Verdict is the guard's, during an update and after an abort.
	Verdict *guard.Verdict `json:"verdict,omitempty"`
	// Tallies are by replica. They are passed on only to those who merge the report again.
	Tallies map[string]guard.Tally `json:"tallies,omitempty"`
}

// Hold says what is waiting, and why.
type Hold struct {
	What    string        `json:"what"`
	Reasons []gate.Reason `json:"reasons"`
}

// ProxyList is the answer of /v1/proxies.
type ProxyList struct {
	Replicas []Replica        `json:"replicas"`
	Proxies  []xds.ProxyState `json:"proxies"`
	// ShortOfPods are the Rollouts for whose pods Argo waits. Argo does not call the plugin about them.
	ShortOfPods []*traffic.State `json:"shortOfPods,omitempty"`
}

func (s *Server) rollouts(w http.ResponseWriter, r *http.Request) {
	WriteJSON(w, s.report(r, s.loop.Rollouts(), s.loop.Problems()))
}

func (s *Server) rollout(w http.ResponseWriter, r *http.Request) {
	id := RolloutID(r)
	var states []*traffic.State
	if state := s.loop.Rollout(id); state != nil {
		states = append(states, state)
	}
	report := s.report(r, states, nil)
	switch {
	case len(report.Rollouts) > 0:
		WriteJSON(w, report.Only(report.Rollouts[0]))
	case !s.loop.Ready():
		WriteError(w, http.StatusServiceUnavailable, notInSync)
	default:
		WriteNotServed(w, id)
	}
}

func (s *Server) proxies(w http.ResponseWriter, r *http.Request) {
	report := s.report(r, nil, nil)
	list := ProxyList{Replicas: report.Replicas, Proxies: report.Proxies}
	if r.URL.Query().Get(shortParam) == "true" && s.loop.Ready() {
		list.ShortOfPods = s.loop.RolloutsWhere(func(state *traffic.State) bool {
			return gate.StableIsShort(state) || gate.CanaryIsShort(state)
		})
	}
	WriteJSON(w, list)
}

// report merges this replica's view of some Rollouts with its peers' answers to the same request.
func (s *Server) report(r *http.Request, states []*traffic.State, problems []input.Problem) Report {
	own := Report{Replicas: []Replica{s.self(r)}, Problems: problems}
	for _, state := range states {
		rollout := Rollout{State: *state, Notice: s.notices.of(state.ID)}
		if tally := s.tallyOf(state); tally != nil {
			rollout.Tallies = map[string]guard.Tally{s.id: *tally}
		}
		s.warnIfUnread(&rollout)
		own.Rollouts = append(own.Rollouts, rollout)
	}
	own.addCohorts(s.loop.Survey(states))
	peers := reportsOf(FromPeers[Report](s, r))
	merged := merge(append([]Report{own}, peers...))
	if query := r.URL.Query(); query.Get(localParam) == "true" || query.Get(talliesParam) == "true" {
		return merged
	}
	return merged.withoutTallies()
}

// reportsOf gives a report for each reply. That of a failure only names the silent replica.
func reportsOf(replies []Reply[Report]) []Report {
	var reports []Report
	for _, reply := range replies {
		if reply.Err != nil {
			reply.Value = Report{Replicas: []Replica{{Address: reply.Address, Error: reply.Err.Error()}}}
		}
		if len(reply.Value.Replicas) == 0 {
			reply.Value.Replicas = []Replica{{ID: reply.Replica, Address: reply.Address}}
		}
		reports = append(reports, reply.Value)
	}
	return reports
}

// Only cuts the report down to one Rollout, its Problems and the proxies of its gateways. Its Behind is not cut.
func (r Report) Only(one Rollout) Report {
	one.Behind = r.uncutBehind(one)
	one.BehindSets = nil
	r.ProxySets = nil
	r.Rollouts = []Rollout{one}
	r.Problems = append([]input.Problem{}, one.Problems...)
	r.Proxies = slices.DeleteFunc(slices.Clone(r.Proxies), func(p xds.ProxyState) bool {
		return !gate.ServedOn(&one.State, p.Gateway)
	})
	return r
}

// Behind picks the proxies that may lack what their replica was asked about.
func Behind(proxies []xds.ProxyState) []xds.ProxyState {
	return slices.DeleteFunc(slices.Clone(proxies), func(p xds.ProxyState) bool { return !gate.Lacks(p) })
}
