package admin

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/bits-and-blooms/bitset"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/xds"
)

// If every Rollout listed every proxy that is behind, a report could be as large as Rollouts times proxies. So a
// long Behind list is cut, and each stream left in it stands for a ProxySet of proxies that lack the same.
// The report has each set once. A merge reads the sets, so the cut loses nothing.

// ProxySet is a bitmap over a report's Proxies: the lowest bit of the first byte is the first of them.
type ProxySet []byte

func encodeSet(members *bitset.BitSet) ProxySet {
	set := make(ProxySet, 0, 8*len(members.Words()))
	for _, word := range members.Words() {
		set = binary.LittleEndian.AppendUint64(set, word)
	}
	return set
}

func (s ProxySet) has(i int) bool { return i/8 < len(s) && s[i/8]&(1<<(i%8)) != 0 }

// addCohorts puts a replica's own proxies into its report, a ProxySet for each cohort. The report's Rollouts
// must be those that were surveyed, in that order.
func (r *Report) addCohorts(cohorts []xds.Cohort) {
	for setIndex, cohort := range cohorts {
		start := uint(len(r.Proxies))
		r.Proxies = append(r.Proxies, cohort.Proxies...)
		members := new(bitset.BitSet).FlipRange(start, uint(len(r.Proxies)))
		r.ProxySets = append(r.ProxySets, encodeSet(members))
		for _, lack := range cohort.Lacks {
			sample := xds.ProxyState{
				Connected: cohort.Proxies[0].Connected,
				Behind:    lack.Behind,
				Pending:   lack.Pending,
				Rejected:  lack.Rejected,
			}
			one := &r.Rollouts[lack.Question]
			one.Behind = append(one.Behind, gate.Stream{ProxyState: sample})
			one.BehindSets = append(one.BehindSets, setIndex)
		}
	}
}

// fillBehind sets each Rollout's Behind and its counts. lags[i] are those of Rollouts[i].
func (r *Report) fillBehind(lags [][]lag) {
	r.countBehind(lags)
	limit := r.behindLimit()
	setIndexes := map[string]int{}
	for i := range r.Rollouts {
		one := &r.Rollouts[i]
		streams, lagIndexes := listStreams(lags[i], r.Proxies, limit)
		one.Behind = streams
		if len(streams) == one.BehindCount {
			continue
		}
		// The list is cut, so say which proxies each stream stands for.
		for _, lagIndex := range lagIndexes {
			set := encodeSet(lags[i][lagIndex].members)
			if _, found := setIndexes[string(set)]; !found {
				setIndexes[string(set)] = len(r.ProxySets)
				r.ProxySets = append(r.ProxySets, set)
			}
			one.BehindSets = append(one.BehindSets, setIndexes[string(set)])
		}
	}
}

func (r *Report) countBehind(lags [][]lag) {
	var connected bitset.BitSet
	for i := range r.Proxies {
		connected.SetTo(uint(i), r.Proxies[i].Connected)
	}
	for i := range r.Rollouts {
		for _, l := range lags[i] {
			r.Rollouts[i].BehindCount += int(l.members.Count())
			r.Rollouts[i].BehindConnected += int(l.members.IntersectionCardinality(&connected))
		}
	}
}

// minListed is how many streams even the smallest report has room for.
const minListed = 100

// behindLimit is the length at which to cut each Behind list, so that together they have at most half as many
// entries as there are Rollouts and proxies.
func (r *Report) behindLimit() int {
	room := max(minListed, (len(r.Rollouts)+len(r.Proxies))/2)
	oneMoreIsTooMany := func(length int) bool {
		total := 0
		for i := range r.Rollouts {
			total += min(r.Rollouts[i].BehindCount, length+1)
		}
		return total > room
	}
	return sort.Search(room, oneMoreIsTooMany)
}

// listStreams gives the first member of every lag, and more up to the limit, in the order of the proxies.
// lagIndexes says which lag each stream is from.
func listStreams(lags []lag, proxies []xds.ProxyState, limit int) (streams []gate.Stream, lagIndexes []int) {
	type member struct{ proxyIndex, lagIndex int }
	var members []member
	spare := max(limit-len(lags), 0)
	for lagIndex, l := range lags {
		extra := min(spare, int(l.members.Count())-1)
		spare -= extra
		_, indexes := l.members.NextSetMany(0, make([]uint, 1+extra))
		for _, index := range indexes {
			members = append(members, member{proxyIndex: int(index), lagIndex: lagIndex})
		}
	}
	slices.SortFunc(members, func(a, b member) int { return a.proxyIndex - b.proxyIndex })
	for _, m := range members {
		streams = append(streams, lags[m.lagIndex].streamOf(proxies[m.proxyIndex]))
		lagIndexes = append(lagIndexes, m.lagIndex)
	}
	return streams, lagIndexes
}

// uncutBehind lists all the streams that a Rollout's Behind stands for.
func (r Report) uncutBehind(one Rollout) []gate.Stream {
	if one.BehindSets == nil {
		return one.Behind
	}
	fleet := gate.NewFleet(r.Proxies)
	lags := disjoint(newLagReader(&r, fleet).lags(&one))
	streams, _ := listStreams(lags, fleet.Proxies, len(fleet.Proxies))
	return streams
}
