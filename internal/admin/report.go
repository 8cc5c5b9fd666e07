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
}

// Rollout is what is served for a Rollout, and how far the proxies are with it.
type Rollout struct {
	rollout.State
	// Proxies counts those connected for the Rollout's gateways.
	Proxies int `json:"proxies"`
	// Behind have not acknowledged this state.
	Behind []gate.Stream `json:"behind,omitempty"`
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
	report *Report
	*Rollout
}

// merge joins reports. Merging a report twice changes nothing, so peers may overlap.
func merge(reports []Report) Report {
	all := Report{Replicas: []Replica{}, Rollouts: []Rollout{}, Problems: []rollout.Problem{}}
	sightings := map[rollout.ID][]sighting{}
	var problems []rollout.Problem
	for i := range reports {
		report := &reports[i]
		for _, replica := range report.Replicas {
			if !slices.ContainsFunc(all.Replicas, replica.same) {
				all.Replicas = append(all.Replicas, replica)
			}
		}
		for j := range report.Rollouts {
			r := &report.Rollouts[j]
			sightings[r.ID] = append(sightings[r.ID], sighting{report, r})
		}
		problems = append(problems, withoutWarnings(report.Problems)...)
		all.Proxies = append(all.Proxies, report.Proxies...)
	}
	fleet := gate.NewFleet(all.Proxies)
	all.Proxies = fleet.Proxies

	for _, id := range slices.SortedFunc(maps.Keys(sightings), rollout.ID.Compare) {
		r, warnings := judge(sightings[id], fleet)
		all.Rollouts = append(all.Rollouts, r)
		problems = append(problems, warnings...)
	}
	seen := map[rollout.Problem]bool{}
	for _, p := range problems {
		if !seen[p] {
			seen[p] = true
			all.Problems = append(all.Problems, p)
		}
	}
	return all
}

func withoutWarnings(problems []rollout.Problem) []rollout.Problem {
	return slices.DeleteFunc(slices.Clone(problems), gate.IsWarning)
}

// judge puts the latest version of a Rollout to the gate.
func judge(sightings []sighting, fleet gate.Fleet) (Rollout, []rollout.Problem) {
	latest := slices.MaxFunc(sightings, func(a, b sighting) int { return CompareVersions(a.ResourceVersion, b.ResourceVersion) })
	out := Rollout{State: latest.State}
	facts := gate.Facts{Fleet: fleet, Now: time.Now()}
	for _, s := range sightings {
		replica := gate.Replica{Rollout: &s.State, Streams: s.Behind}
		if s.ResourceVersion != latest.ResourceVersion {
			replica = gate.Replica{Address: s.report.Replicas[0].Address, Streams: gate.Streams(s.report.Proxies)}
		}
		facts.Replicas = append(facts.Replicas, replica)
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

	verdict := gate.Judge(facts)
	out.Proxies, out.Behind = verdict.Connected, verdict.Behind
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
	return out, verdict.Warnings
}

func (r Replica) same(other Replica) bool {
	return r.ID == other.ID && (r.ID != "" || r.Address == other.Address)
}

// Only cuts the report down to one Rollout, its Problems and the proxies of its gateways.
func (r Report) Only(one Rollout) Report {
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
