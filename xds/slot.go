package xds

import (
	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc/mem"
)

// clusterNameField is that of a ClusterLoadAssignment.
const clusterNameField = 1

// slot gives a resource's Key a small id, so that a proxy's state can be bit sets and slices.
type slot struct {
	Key
	id      uint
	current *entry
	// neededBy counts the current entries that need this slot.
	neededBy int
	// family is that of endpoints that are its member or its retiree.
	family string
}

// entry is one version of a resource, or its absence. It never changes, so proxies share it.
type entry struct {
	slot    *slot
	version uint64
	// seq is gateway.seq as it was when the entry was made. It orders entries, as a version is only a hash.
	seq   uint64
	needs []*slot
	// secrets and reword are the Resource's. See secrets.go.
	secrets []string
	reword  func(uint64) []byte
	// delta and sotw hold the resource as a field of each kind of response.
	delta, sotw mem.Buffer
	// empty marks endpoints with no address of their own, and lent those of them that have a successor's.
	empty, lent bool
	// alias marks endpoints that stand for others under their old name.
	alias bool
	// copies and unreported are the Resource's.
	copies, unreported bool
	// absent says that the resource was dropped, or has never existed.
	absent bool
	// inherited marks a stand-in for what a proxy got on an earlier stream. Its content and needs are unknown.
	inherited bool
}

// slotIndex holds a gateway's slots of one type.
type slotIndex struct {
	byName  map[string]*slot
	slots   []*slot // by id; nil where the id is free
	freeIDs []uint
}

func (e *entry) sameVersion(other *entry) bool { return e.version == other.version }

// isRemoval reports whether e is sent as the removal of a resource.
func (e *entry) isRemoval() bool { return e.absent && e.slot.Type.wildcard() }

// hasContent is false for an absent resource and for empty endpoints.
func (e *entry) hasContent() bool { return !e.absent && !e.empty }

func (s *slot) setCurrent(e *entry) {
	for _, need := range s.current.needs {
		need.neededBy--
	}
	for _, need := range e.needs {
		need.neededBy++
	}
	s.current = e
}

func (g *gateway) find(key Key) *slot { return g.index[key.Type].byName[key.Name] }

// findOrAdd gives a new slot an absent entry: proxies may subscribe to resources that do not exist.
func (g *gateway) findOrAdd(key Key) *slot {
	if s := g.find(key); s != nil {
		return s
	}
	s := g.index[key.Type].add(key)
	s.current = g.newAbsence(s)
	return s
}

// findOrAddName is findOrAdd for a name that points into a request. It copies the name only for a new slot.
func (g *gateway) findOrAddName(t Type, name []byte) *slot {
	if s := g.index[t].byName[string(name)]; s != nil {
		return s
	}
	return g.findOrAdd(Key{t, string(name)})
}

func (x *slotIndex) add(key Key) *slot {
	s := &slot{Key: key}
	if last := len(x.freeIDs) - 1; last >= 0 {
		s.id = x.freeIDs[last]
		x.freeIDs = x.freeIDs[:last]
		x.slots[s.id] = s
	} else {
		s.id = uint(len(x.slots))
		x.slots = append(x.slots, s)
	}
	x.byName[key.Name] = s
	return s
}

func (x *slotIndex) remove(s *slot) {
	delete(x.byName, s.Name)
	x.slots[s.id] = nil
	x.freeIDs = append(x.freeIDs, s.id)
}

func (g *gateway) newEntry(s *slot, r Resource) *entry {
	e := &entry{slot: s, version: r.Version, seq: g.seq, empty: r.Empty, copies: r.Copies, unreported: r.Unreported}
	e.delta, e.sotw = encodeResource(r)
	e.secrets = r.Secrets
	e.reword = r.Reword
	for _, key := range r.Needs {
		e.needs = append(e.needs, g.findOrAdd(key))
	}
	return e
}

// newAbsence makes the entry of a slot with no resource. Absent endpoints can still be sent, as an empty
// list: a cluster that stayed warming for want of them would hold up every other cluster of its proxy.
func (g *gateway) newAbsence(s *slot) *entry {
	g.newlyAbsent++
	if s.Type != Endpoints {
		return &entry{slot: s, seq: g.seq, absent: true}
	}
	b := appendField(nil, clusterNameField, s.Name)
	e := g.newEntry(s, Resource{Key: s.Key, Version: xxhash.Sum64(b), Bytes: b, Empty: true})
	e.absent = true
	return e
}

// freeUnusedSlots lets ids be reused, so that churn does not grow the proxies' state.
// It visits every slot, so it does nothing until enough have become absent.
func (g *gateway) freeUnusedSlots() {
	threshold := 16 + len(g.index[Cluster].byName)/8
	if g.newlyAbsent < threshold {
		return
	}
	g.newlyAbsent = 0
	for t := range g.index {
		index := &g.index[t]
		for _, s := range index.slots {
			if s != nil && !g.usesSlot(s) {
				index.remove(s)
			}
		}
	}
}

func (g *gateway) usesSlot(s *slot) bool {
	if !s.current.absent || s.neededBy != 0 || g.isRetired(s) {
		return true
	}
	for p := range g.proxies {
		sub := &p.subs[s.Type]
		if sub.mayHave(s.id) || sub.subscribed.Test(s.id) || sub.inFlight.Test(s.id) {
			return true
		}
	}
	return false
}
