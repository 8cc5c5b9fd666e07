package admin

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/bits-and-blooms/bitset"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/xds"
)

// When all proxies lack all Rollouts, whole lists would make a report of Rollouts times proxies. So a
// listed stream may stand for a set of proxies that lack the same. Each set is in the report once, and
// a merge works on the sets, so that it loses nothing.

// ProxySet picks from a report's Proxies: the lowest bit of the first byte is the first of them.
type ProxySet []byte

func encodeSet(members *bitset.BitSet) ProxySet {
	set := make(ProxySet, 0, 8*len(members.Words()))
	for _, word := range members.Words() {
		set = binary.LittleEndian.AppendUint64(set, word)
	}
	return set
}

func (s ProxySet) has(i int) bool { return i/8 < len(s) && s[i/8]&(1<<(i%8)) != 0 }

// lag is the proxies that lack a Rollout's state in one way.
type lag struct {
	how *gate.Stream
	// members index the fleet's Proxies. Lags share sets, so none may be changed.
	members *bitset.BitSet
}

func (l lag) isLike(other lag) bool {
	a := l.how
	b := other.how
	if a.StaleReplica != "" || b.StaleReplica != "" {
		return a.StaleReplica == b.StaleReplica
	}
	return a.Connected == b.Connected && a.Behind == b.Behind && slices.Equal(a.Pending, b.Pending) && slices.Equal(a.Rejected, b.Rejected)
}

// rank puts the worse of two reports of one stream first.
func (l lag) rank() int {
	switch {
	case l.how.StaleReplica != "":
		return 2
	case len(l.how.Rejected) == 0:
		return 1
	}
	return 0
}

// describe gives a member's stream. Of a stale replica's proxies, only their overall state is known.
func (l lag) describe(p xds.ProxyState) gate.Stream {
	if l.how.StaleReplica == "" {
		p.Behind = l.how.Behind
		p.Pending = l.how.Pending
		p.Rejected = l.how.Rejected
	}
	return gate.Stream{ProxyState: p, StaleReplica: l.how.StaleReplica}
}

// disjoint joins the lags that are alike, and leaves each proxy in one.
func disjoint(lags []lag) []lag {
	slices.SortStableFunc(lags, func(a, b lag) int { return a.rank() - b.rank() })
	var joined []lag
	var seen bitset.BitSet
	for _, l := range lags {
		if len(lags) > 1 {
			l.members = l.members.Difference(&seen)
			seen.InPlaceUnion(l.members)
		}
		if l.members.None() {
			continue
		}
		if i := slices.IndexFunc(joined, l.isLike); i >= 0 {
			joined[i].members.InPlaceUnion(l.members)
		} else {
			joined = append(joined, l)
		}
	}
	return joined
}

// source reads one report's lags in terms of the merged fleet. Streams that do not speak for their proxy drop out.
type source struct {
	*Report
	fleet    gate.Fleet
	sets     map[int]*bitset.BitSet
	gateways map[string]*bitset.BitSet
}

func newSource(report *Report, fleet gate.Fleet) *source {
	return &source{Report: report, fleet: fleet, sets: map[int]*bitset.BitSet{}, gateways: map[string]*bitset.BitSet{}}
}

func (s *source) pick(wanted func(i int) bool) *bitset.BitSet {
	members := bitset.New(uint(len(s.fleet.Proxies)))
	for i := range s.Proxies {
		if !wanted(i) {
			continue
		}
		if place, speaks := s.fleet.Place(s.Proxies[i]); speaks {
			members.Set(uint(place))
		}
	}
	return members
}

func (s *source) lags(r *Rollout) []lag {
	var lags []lag
	for i := range r.Behind {
		stream := &r.Behind[i]
		if i < len(r.BehindSets) {
			lags = append(lags, lag{stream, s.set(r.BehindSets[i])})
		} else if place, speaks := s.fleet.Place(stream.ProxyState); speaks {
			lags = append(lags, lag{stream, new(bitset.BitSet).Set(uint(place))})
		}
	}
	return lags
}

func (s *source) set(n int) *bitset.BitSet {
	if s.sets[n] == nil {
		s.sets[n] = s.pick(func(i int) bool { return n >= 0 && n < len(s.ProxySets) && s.ProxySets[n].has(i) })
	}
	return s.sets[n]
}

// stale is for a report that has an older version of the Rollout, so that none of its proxies can have this one.
func (s *source) stale(gateway string) lag {
	if s.gateways[gateway] == nil {
		s.gateways[gateway] = s.pick(func(i int) bool { return s.Proxies[i].Gateway == gateway })
	}
	return lag{&gate.Stream{StaleReplica: s.Replicas[0].Address}, s.gateways[gateway]}
}

// blamer words the reasons about lags, once for all the Rollouts that have the same.
type blamer struct {
	fleet gate.Fleet
	known map[blamed]gate.Reason
}

type blamed struct {
	way     gate.Way
	members string
}

func (b blamer) reasons(lags []lag) []gate.Reason {
	var ways []gate.Way
	members := map[gate.Way]*bitset.BitSet{}
	// The order is that of each way's first proxy, as in the plugin's reasons.
	slices.SortFunc(lags, func(x, y lag) int { return first(x.members) - first(y.members) })
	for _, l := range lags {
		way := gate.WayOf(*l.how)
		if members[way] == nil {
			ways = append(ways, way)
			members[way] = l.members
		} else {
			members[way] = members[way].Union(l.members)
		}
	}
	var reasons []gate.Reason
	for _, way := range ways {
		key := blamed{way, string(encodeSet(members[way]))}
		if _, found := b.known[key]; !found {
			streams := make([]gate.Stream, 0, members[way].Count())
			for place := range members[way].EachSet() {
				streams = append(streams, gate.Stream{ProxyState: b.fleet.Proxies[place]})
			}
			b.known[key] = way.Blame(streams)
		}
		reasons = append(reasons, b.known[key])
	}
	return reasons
}

func first(members *bitset.BitSet) int {
	place, _ := members.NextSet(0)
	return int(place)
}

// minListed is how many streams even the smallest report has room for.
const minListed = 100

// listBehind fills in each Rollout's Behind. Together the lists may be half as long as those of
// Rollouts and proxies. Past that the longest are cut, but each keeps a stream of each lag.
func (r *Report) listBehind(lags [][]lag) {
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
	room := max(minListed, (len(r.Rollouts)+len(r.Proxies))/2)
	longest := sort.Search(room, func(length int) bool {
		total := 0
		for i := range r.Rollouts {
			total += min(r.Rollouts[i].BehindCount, length+1)
		}
		return total > room
	})
	numbers := map[string]int{}
	for i := range r.Rollouts {
		one := &r.Rollouts[i]
		var owners []int
		one.Behind, owners = list(lags[i], r.Proxies, longest)
		if len(one.Behind) == one.BehindCount {
			continue
		}
		for _, owner := range owners {
			set := encodeSet(lags[i][owner].members)
			if _, found := numbers[string(set)]; !found {
				numbers[string(set)] = len(r.ProxySets)
				r.ProxySets = append(r.ProxySets, set)
			}
			one.BehindSets = append(one.BehindSets, numbers[string(set)])
		}
	}
}

// list gives the first member of each lag, and more up to the limit, in the order of the proxies. owners index the lags.
func list(lags []lag, proxies []xds.ProxyState, limit int) (streams []gate.Stream, owners []int) {
	type member struct{ place, owner int }
	var members []member
	spare := max(limit-len(lags), 0)
	for owner, l := range lags {
		extra := min(spare, int(l.members.Count())-1)
		spare -= extra
		_, places := l.members.NextSetMany(0, make([]uint, 1+extra))
		for _, place := range places {
			members = append(members, member{int(place), owner})
		}
	}
	slices.SortFunc(members, func(a, b member) int { return a.place - b.place })
	for _, m := range members {
		streams = append(streams, lags[m.owner].describe(proxies[m.place]))
		owners = append(owners, m.owner)
	}
	return streams, owners
}

// wholeList undoes the cut of a Rollout's Behind.
func (r Report) wholeList(one Rollout) []gate.Stream {
	if one.BehindSets == nil {
		return one.Behind
	}
	fleet := gate.NewFleet(r.Proxies)
	streams, _ := list(disjoint(newSource(&r, fleet).lags(&one)), fleet.Proxies, len(fleet.Proxies))
	return streams
}

// addCohorts puts a replica's own proxies into its report, whose Rollouts are those that were surveyed.
func (r *Report) addCohorts(cohorts []xds.Cohort) {
	for n, cohort := range cohorts {
		start := uint(len(r.Proxies))
		r.Proxies = append(r.Proxies, cohort.Proxies...)
		r.ProxySets = append(r.ProxySets, encodeSet(new(bitset.BitSet).FlipRange(start, uint(len(r.Proxies)))))
		for _, lack := range cohort.Lacks {
			how := xds.ProxyState{Connected: cohort.Proxies[0].Connected, Behind: lack.Behind, Pending: lack.Pending, Rejected: lack.Rejected}
			one := &r.Rollouts[lack.Question]
			one.Behind = append(one.Behind, gate.Stream{ProxyState: how})
			one.BehindSets = append(one.BehindSets, n)
		}
	}
}
