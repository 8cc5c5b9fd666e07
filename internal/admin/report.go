// Package admin is the admin API and its client.
//
// Replicas share no state, so each knows only its own proxies. A question about all proxies goes
// to every replica, and the answers are merged by node id: the client does that for the plugin,
// and a replica does it for people and pages when it has peers.
package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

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
	// ServingSeconds is the time since the replica was first ready.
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
	Behind []xds.ProxyState `json:"behind,omitempty"`
	// Held lists what keeps a step from ending.
	Held []string `json:"held,omitempty"`
}

// merge joins reports. Merging a report twice changes nothing, so peers may overlap.
func merge(reports []Report) Report {
	all := Report{Replicas: []Replica{}, Rollouts: []Rollout{}, Problems: []rollout.Problem{}}
	rollouts := map[rollout.ID]Rollout{}
	problems := map[rollout.Problem]bool{}
	for _, report := range reports {
		for _, replica := range report.Replicas {
			if !slices.ContainsFunc(all.Replicas, replica.same) {
				all.Replicas = append(all.Replicas, replica)
			}
		}
		for _, p := range report.Problems {
			if !problems[p] {
				problems[p] = true
				all.Problems = append(all.Problems, p)
			}
		}
		for _, r := range report.Rollouts {
			known, ok := rollouts[r.ID]
			if !ok || !atLeast(known.ResourceVersion, r.ResourceVersion) {
				known.State = r.State
			}
			known.Behind = append(known.Behind, r.Behind...)
			rollouts[r.ID] = known
		}
		all.Proxies = append(all.Proxies, report.Proxies...)
	}
	all.Proxies = MergeProxies(all.Proxies)

	connected := map[ProxyKey]bool{}
	count := map[string]int{}
	for _, p := range all.Proxies {
		if p.Connected && p.Unserved == "" {
			connected[KeyOf(p)] = true
			count[p.Gateway]++
		}
	}
	for _, r := range rollouts {
		r.Behind = slices.DeleteFunc(MergeProxies(r.Behind), func(p xds.ProxyState) bool {
			return !p.Connected && connected[KeyOf(p)]
		})
		for _, placement := range r.Served {
			r.Proxies += count[placement.Gateway]
		}
		r.Held = Holds(&r.State, r.Proxies, r.Behind)
		all.Rollouts = append(all.Rollouts, r)
	}
	slices.SortFunc(all.Rollouts, func(a, b Rollout) int { return a.Compare(b.ID) })
	return all
}

func (r Replica) same(other Replica) bool {
	return r.ID == other.ID && (r.ID != "" || r.Address == other.Address)
}

// Only cuts the report down to one Rollout, its Problems and the proxies of its gateways.
func (r Report) Only(one Rollout) Report {
	r.Rollouts = []Rollout{one}
	r.Problems = append([]rollout.Problem{}, one.Problems...)
	r.Proxies = slices.DeleteFunc(slices.Clone(r.Proxies), func(p xds.ProxyState) bool {
		return !ServedOn(&one.State, p.Gateway)
	})
	return r
}

// ServedOn reports whether the proxies of a gateway carry the Rollout's traffic.
func ServedOn(state *rollout.State, gateway string) bool {
	return slices.ContainsFunc(state.Served, func(p rollout.Placement) bool { return p.Gateway == gateway })
}

// ProxyKey identifies a proxy across replicas.
type ProxyKey struct{ Gateway, ID string }

// KeyOf returns a proxy's key.
func KeyOf(p xds.ProxyState) ProxyKey { return ProxyKey{p.Gateway, p.ID} }

// MergeProxies keeps one entry for each proxy, sorted. A connection wins over a lost one. Of two
// connections the one that is behind wins, as two Envoys may have been given the same node id.
func MergeProxies(proxies []xds.ProxyState) []xds.ProxyState {
	rank := func(p xds.ProxyState) int {
		switch {
		case !p.Connected:
			return 3
		case len(p.Rejected) > 0:
			return 0
		case !p.UpToDate():
			return 1
		}
		return 2
	}
	merged := append([]xds.ProxyState{}, proxies...)
	slices.SortFunc(merged, func(a, b xds.ProxyState) int {
		return cmp.Or(cmp.Compare(a.Gateway, b.Gateway), cmp.Compare(a.ID, b.ID), rank(a)-rank(b), b.Since.Compare(a.Since))
	})
	return slices.CompactFunc(merged, func(a, b xds.ProxyState) bool { return KeyOf(a) == KeyOf(b) })
}

// Holds says why a step may not end, given the number of connected proxies and those that are
// behind. The text has no times or counters, so that one cause always reads the same.
func Holds(state *rollout.State, connected int, behind []xds.ProxyState) []string {
	var reasons []string
	for _, p := range state.Problems {
		if p.Severity == rollout.Error {
			reasons = append(reasons, p.String())
		}
	}
	var silent, lost []string
	var rejections []xds.Rejection
	rejecting := map[xds.Rejection][]string{}
	for _, p := range behind {
		switch {
		case !p.Connected:
			lost = append(lost, p.ID)
		case len(p.Rejected) == 0:
			silent = append(silent, p.ID)
		default:
			first := p.Rejected[0]
			if rejecting[first] == nil {
				rejections = append(rejections, first)
			}
			rejecting[first] = append(rejecting[first], p.ID)
		}
	}
	for _, r := range rejections {
		reasons = append(reasons, fmt.Sprintf("%s rejected %s: %s", NameProxies(rejecting[r]), r.Resource, r.Reason))
	}
	if silent != nil {
		reasons = append(reasons, "no acknowledgement from "+NameProxies(silent))
	}
	if lost != nil {
		reasons = append(reasons, "lost the connection to "+NameProxies(lost))
	}
	if connected < state.MinProxies && len(state.Served) > 0 {
		var gateways []string
		for _, p := range state.Served {
			gateways = append(gateways, p.Gateway)
		}
		have := "no proxy is connected"
		if connected > 0 {
			have = fmt.Sprintf("too few proxies are connected (%d)", connected)
		}
		reasons = append(reasons, fmt.Sprintf("%s for gateway %s, and minProxies is %d", have, strings.Join(gateways, ", "), state.MinProxies))
	}
	return reasons
}

// NameProxies lists a few node ids for a message.
func NameProxies(ids []string) string {
	const few = 5
	switch {
	case len(ids) == 1:
		return "proxy " + ids[0]
	case len(ids) > few:
		return fmt.Sprintf("proxies %s and %d more", strings.Join(ids[:few], ", "), len(ids)-few)
	}
	return "proxies " + strings.Join(ids, ", ")
}

// Unready lists the revisions that should get traffic, but have no ready pod yet.
func Unready(state *rollout.State) []string {
	var groups []string
	for _, asked := range state.Asked {
		if !slices.ContainsFunc(state.Revisions, func(r rollout.Revision) bool { return r.Group == asked.Group && r.Ready > 0 }) {
			groups = append(groups, "revision "+asked.Group)
		}
	}
	for _, route := range state.Managed {
		if !route.Live {
			groups = append(groups, "route "+route.Name)
		}
	}
	return groups
}

// atLeast compares two resourceVersions of one resource, which are decimal numbers of any length.
func atLeast(have, want string) bool {
	return cmp.Or(len(have)-len(want), cmp.Compare(have, want)) >= 0
}

func validVersion(version string) bool {
	_, err := strconv.ParseUint(version, 10, 64)
	return version == "" || err == nil && version[0] != '0'
}
