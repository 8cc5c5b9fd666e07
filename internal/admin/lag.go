package admin

import (
	"slices"

	"github.com/bits-and-blooms/bitset"

	"github.com/rollout-xds/rollout-xds/internal/gate"
	"github.com/rollout-xds/rollout-xds/xds"
)

// lag is a set of proxies that lack the same part of a Rollout's state. A merge works on these sets and not on
// single proxies, so that it does not cost Rollouts times proxies.
type lag struct {
	// sample says what each of them lacks.
	sample *gate.Stream
	// members are indexes into the fleet's Proxies. Lags share sets, so none may be changed.
	members *bitset.BitSet
}

func (l lag) lacksTheSame(other lag) bool {
	a := l.sample
	b := other.sample
	if a.StaleReplica != "" || b.StaleReplica != "" {
		return a.StaleReplica == b.StaleReplica
	}
	return a.Connected == b.Connected &&
		a.Behind == b.Behind &&
		slices.Equal(a.Pending, b.Pending) &&
		slices.Equal(a.Rejected, b.Rejected)
}

// rank decides which lag keeps a proxy that is in several: the lowest, which is the worst news.
func (l lag) rank() int {
	switch {
	case l.sample.StaleReplica != "":
		return 2
	case len(l.sample.Rejected) == 0:
		return 1
	}
	return 0
}

// streamOf describes a member with what it lacks of the Rollout. A stale replica cannot say, so its
// proxies keep their overall state.
func (l lag) streamOf(p xds.ProxyState) gate.Stream {
	if l.sample.StaleReplica == "" {
		p.Behind = l.sample.Behind
		p.Pending = l.sample.Pending
		p.Rejected = l.sample.Rejected
	}
	return gate.Stream{ProxyState: p, StaleReplica: l.sample.StaleReplica}
}

func (l lag) firstMember() int {
	index, _ := l.members.NextSet(0)
	return int(index)
}

// disjoint joins the lags that lack the same, and leaves each proxy in only one.
func disjoint(lags []lag) []lag {
	slices.SortStableFunc(lags, func(a, b lag) int { return a.rank() - b.rank() })
	var joined []lag
	var seen bitset.BitSet
	for _, l := range lags {
		if len(lags) > 1 {
			// Difference makes a copy, so the union below changes no shared set.
			l.members = l.members.Difference(&seen)
			seen.InPlaceUnion(l.members)
		}
		if l.members.None() {
			continue
		}
		if i := slices.IndexFunc(joined, l.lacksTheSame); i >= 0 {
			joined[i].members.InPlaceUnion(l.members)
		} else {
			joined = append(joined, l)
		}
	}
	return joined
}

// lagReader turns one report's Behind lists into lags over the merged fleet. Streams that are not in the
// fleet drop out.
type lagReader struct {
	report *Report
	fleet  gate.Fleet
	// These cache the members of each of the report's ProxySets, and of each gateway.
	sets     map[int]*bitset.BitSet
	gateways map[string]*bitset.BitSet
}

func newLagReader(report *Report, fleet gate.Fleet) *lagReader {
	return &lagReader{
		report:   report,
		fleet:    fleet,
		sets:     map[int]*bitset.BitSet{},
		gateways: map[string]*bitset.BitSet{},
	}
}

// lags gives one for each stream that is listed as behind on a Rollout of the report.
func (lr *lagReader) lags(r *Rollout) []lag {
	var lags []lag
	for i := range r.Behind {
		stream := &r.Behind[i]
		if i < len(r.BehindSets) {
			lags = append(lags, lag{sample: stream, members: lr.membersOfSet(r.BehindSets[i])})
		} else if index, inFleet := lr.fleet.Index(stream.ProxyState); inFleet {
			lags = append(lags, lag{sample: stream, members: new(bitset.BitSet).Set(uint(index))})
		}
	}
	return lags
}

// staleLag has all the report's proxies of a gateway. It is for a report with an older version of the Rollout,
// none of whose proxies can have the latest.
func (lr *lagReader) staleLag(gateway string) lag {
	if lr.gateways[gateway] == nil {
		lr.gateways[gateway] = lr.members(func(i int) bool { return lr.report.Proxies[i].Gateway == gateway })
	}
	sample := &gate.Stream{StaleReplica: lr.report.Replicas[0].Address}
	return lag{sample: sample, members: lr.gateways[gateway]}
}

func (lr *lagReader) membersOfSet(n int) *bitset.BitSet {
	if lr.sets[n] == nil {
		exists := n >= 0 && n < len(lr.report.ProxySets)
		lr.sets[n] = lr.members(func(i int) bool { return exists && lr.report.ProxySets[n].has(i) })
	}
	return lr.sets[n]
}

// members picks from the report's Proxies by index, and returns their indexes in the fleet.
func (lr *lagReader) members(wanted func(i int) bool) *bitset.BitSet {
	members := bitset.New(uint(len(lr.fleet.Proxies)))
	for i := range lr.report.Proxies {
		if !wanted(i) {
			continue
		}
		if index, inFleet := lr.fleet.Index(lr.report.Proxies[i]); inFleet {
			members.Set(uint(index))
		}
	}
	return members
}

// reasonCache words the reasons about lags, once for all the Rollouts that have the same.
type reasonCache struct {
	fleet gate.Fleet
	known map[reasonKey]gate.Reason
}

type reasonKey struct {
	symptom gate.Symptom
	members string
}

// reasons gives one for each Symptom, in the order of its first proxy, as gate.Judge does for the plugin.
func (c reasonCache) reasons(lags []lag) []gate.Reason {
	slices.SortFunc(lags, func(a, b lag) int { return a.firstMember() - b.firstMember() })
	var symptoms []gate.Symptom
	members := map[gate.Symptom]*bitset.BitSet{}
	for _, l := range lags {
		symptom := gate.SymptomOf(*l.sample)
		if members[symptom] == nil {
			symptoms = append(symptoms, symptom)
			members[symptom] = l.members
		} else {
			members[symptom] = members[symptom].Union(l.members)
		}
	}
	var reasons []gate.Reason
	for _, symptom := range symptoms {
		reasons = append(reasons, c.reason(symptom, members[symptom]))
	}
	return reasons
}

func (c reasonCache) reason(symptom gate.Symptom, members *bitset.BitSet) gate.Reason {
	key := reasonKey{symptom: symptom, members: string(encodeSet(members))}
	if reason, found := c.known[key]; found {
		return reason
	}
	streams := make([]gate.Stream, 0, members.Count())
	for index := range members.EachSet() {
		streams = append(streams, gate.Stream{ProxyState: c.fleet.Proxies[index]})
	}
	reason := symptom.Reason(streams)
	c.known[key] = reason
	return reason
}
