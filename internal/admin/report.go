// Package admin is the admin API and its client.
//
// Replicas share no state, so each knows only its own proxies. A question about all proxies goes
// to every replica, and the answers are merged by node id: the client does that for the plugin,
// and a replica does it for people and pages when it has peers.
package admin

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/rollout"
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
	Replicas []Replica         `json:"replicas"`
	Rollouts []Rollout         `json:"rollouts"`
	Problems []rollout.Problem `json:"problems"`
	Proxies  []xds.ProxyState  `json:"proxies"`
	// ProxySets are what BehindSets refer to.
	ProxySets []ProxySet `json:"proxySets,omitempty"`
}

// Rollout is what is served for a Rollout, and how far the proxies are with it.
type Rollout struct {
	rollout.State
	// Proxies counts those connected for the Rollout's gateways.
	Proxies int `json:"proxies"`
	// Behind have not acknowledged this state. In a report of all Rollouts the list may be cut, and
	// BehindSets then gives for each stream the set of proxies that it stands for.
	Behind     []gate.Stream `json:"behind,omitempty"`
	BehindSets []int         `json:"behindSets,omitempty"`
	// BehindCount counts them all, and BehindConnected those that are not lost.
	BehindCount     int `json:"behindCount,omitempty"`
	BehindConnected int `json:"behindConnected,omitempty"`
	// Held lists what would keep a step from ending, pods aside. Hold is set while a step is kept from it.
	Held []string `json:"held,omitempty"`
	Hold *Hold    `json:"hold,omitempty"`
	// Notice is passed on, so that a report can be merged again.
	Notice gate.Notice `json:"notice,omitzero"`
}

// Hold says what is waiting, and why.
type Hold struct {
	What    string        `json:"what"`
	Reasons []gate.Reason `json:"reasons"`
}

// sighting is a Rollout in one report.
type sighting struct {
	source *source
	*Rollout
}

// merge joins reports. Merging a report twice changes nothing, so peers may overlap.
func merge(reports []Report) Report {
	all := Report{Replicas: []Replica{}, Rollouts: []Rollout{}, Problems: []rollout.Problem{}}
	seen := map[rollout.Problem]bool{}
	addProblems := func(problems []rollout.Problem) {
		for _, p := range problems {
			if !seen[p] {
				seen[p] = true
				all.Problems = append(all.Problems, p)
			}
		}
	}
	for i := range reports {
		report := &reports[i]
		for _, replica := range report.Replicas {
			if !slices.ContainsFunc(all.Replicas, replica.same) {
				all.Replicas = append(all.Replicas, replica)
			}
		}
		addProblems(withoutWarnings(report.Problems))
		all.Proxies = append(all.Proxies, report.Proxies...)
	}
	fleet := gate.NewFleet(all.Proxies)
	all.Proxies = fleet.Proxies

	sightings := sight(reports, fleet)
	blame := blamer{fleet, map[blamed]gate.Reason{}}
	var lags [][]lag
	for _, id := range slices.SortedFunc(maps.Keys(sightings), rollout.ID.Compare) {
		r, behind, warnings := judge(sightings[id], blame)
		all.Rollouts = append(all.Rollouts, r)
		lags = append(lags, behind)
		addProblems(warnings)
	}
	all.listBehind(lags)
	return all
}

func sight(reports []Report, fleet gate.Fleet) map[rollout.ID][]sighting {
	sightings := map[rollout.ID][]sighting{}
	for i := range reports {
		from := newSource(&reports[i], fleet)
		for j := range from.Rollouts {
			r := &from.Rollouts[j]
			sightings[r.ID] = append(sightings[r.ID], sighting{from, r})
		}
	}
	return sightings
}

func withoutWarnings(problems []rollout.Problem) []rollout.Problem {
	return slices.DeleteFunc(slices.Clone(problems), gate.IsWarning)
}

// judge puts the latest version of a Rollout to the gate.
func judge(sightings []sighting, blame blamer) (Rollout, []lag, []rollout.Problem) {
	latest := slices.MaxFunc(sightings, func(a, b sighting) int { return CompareVersions(a.ResourceVersion, b.ResourceVersion) })
	out := Rollout{State: latest.State}
	facts := gate.Facts{Fleet: blame.fleet, Now: time.Now()}
	var lags []lag
	for _, s := range sightings {
		if s.ResourceVersion == latest.ResourceVersion {
			facts.Replicas = append(facts.Replicas, gate.Replica{Rollout: &s.State, Lagging: len(s.Behind) > 0})
			lags = append(lags, s.source.lags(s.Rollout)...)
		} else {
			for _, at := range latest.Served {
				lags = append(lags, s.source.stale(at.Gateway))
			}
		}
		if s.Notice.At.After(out.Notice.At) {
			out.Notice = s.Notice
		}
	}
	var what string
	if out.Next != nil {
		what = gate.StageOf(&out.State).String()
	}
	if out.Notice.What != what {
		out.Notice = gate.Notice{}
	}
	facts.Notice = out.Notice
	lags = disjoint(lags)
	facts.Blamed = blame.reasons(lags)

	verdict := gate.Judge(facts)
	out.Proxies = verdict.Connected
	out.Problems = append(withoutWarnings(out.Problems), verdict.Warnings...)
	for _, reason := range verdict.Reasons {
		if reason.Type != gate.NoReadyPod && !reason.Type.ArgoWaits() {
			out.Held = append(out.Held, reason.Cause)
		}
	}
	// The plugin's word counts too: it holds a scale-down when in doubt.
	waits := gate.Waits(&out.State) || facts.Now.Before(out.Notice.Deadline)
	if waits && len(verdict.Reasons) > 0 {
		out.Hold = &Hold{What: what, Reasons: verdict.Reasons}
	}
	return out, lags, verdict.Warnings
}

func (r Replica) same(other Replica) bool {
	return r.ID == other.ID && (r.ID != "" || r.Address == other.Address)
}

// Only cuts the report down to one Rollout, its Problems and the proxies of its gateways. Its Behind is whole.
func (r Report) Only(one Rollout) Report {
	one.Behind = r.wholeList(one)
	one.BehindSets = nil
	r.ProxySets = nil
	r.Rollouts = []Rollout{one}
	r.Problems = append([]rollout.Problem{}, one.Problems...)
	r.Proxies = slices.DeleteFunc(slices.Clone(r.Proxies), func(p xds.ProxyState) bool {
		return !gate.ServedOn(&one.State, p.Gateway)
	})
	return r
}

// CompareVersions compares two resourceVersions of one resource, which are decimal numbers of any length.
func CompareVersions(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }

func validVersion(version string) bool {
	_, err := strconv.ParseUint(version, 10, 64)
	return version == "" || err == nil && version[0] != '0'
}
