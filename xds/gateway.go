package xds

import (
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// Mode says whether a gateway's proxies are sent anything.
type Mode uint8

const (
	// Unknown gateways serve no new proxy. Those already served still get the removal of their config.
	Unknown Mode = iota
	// Served is the normal mode.
	Served
	// Withheld gateways send only endpoints, so their proxies keep the routes that they hold.
	Withheld
)

// Change is what Apply does to a gateway, all at once.
type Change struct {
	Mode Mode
	Put  []Resource
	Drop []Key
}

// slot is the place of one key. Its id indexes each proxy's state.
type slot struct {
	Key
	id      uint
	current *entry
	// needers counts the current entries that need this slot.
	needers int
}

// entry is one version of a resource, or its absence. It never changes, so proxies share it.
type entry struct {
	slot    *slot
	version uint64
	// seq orders the entries of a gateway, as versions are hashes and have no order.
	seq         uint64
	needs       []*slot
	delta, sotw mem.Buffer
	empty, gone bool
	// foreign stands for what a proxy got on an earlier stream: its content and needs are unknown.
	foreign bool
}

// catalog numbers the resources of one type.
type catalog struct {
	byName map[string]*slot
	slots  []*slot // nil where free
	free   []uint
}

type gateway struct {
	name string

	mu       sync.Mutex
	mode     Mode
	seq      uint64
	catalogs [numTypes]catalog
	// buried counts the slots that have become gone since the last sweep.
	buried  int
	proxies map[*proxy]struct{}
	// streams counts them by node id, and lost holds the ids whose newest stream has ended.
	streams map[string]int
	lost    map[string]*lostProxy
}

func newGateway(name string) *gateway {
	g := &gateway{name: name, proxies: map[*proxy]struct{}{}, streams: map[string]int{}, lost: map[string]*lostProxy{}}
	for t := range g.catalogs {
		g.catalogs[t].byName = map[string]*slot{}
	}
	return g
}

func (g *gateway) apply(c Change) {
	g.mode = c.Mode
	g.seq++
	var changed []*slot
	for _, key := range c.Drop {
		if s := g.find(key); s != nil && !s.current.gone {
			s.set(g.absence(s))
			changed = append(changed, s)
		}
	}
	for _, r := range c.Put {
		if s := g.slot(r.Key); s.current.gone || s.current.version != r.Version {
			s.set(g.entry(s, r))
			changed = append(changed, s)
		}
	}
	for p := range g.proxies {
		for _, s := range changed {
			p.subs[s.Type].dirty.Set(s.id)
			p.noteMove(s)
		}
		p.wakeIfDue()
	}
	g.sweep()
}

func (g *gateway) find(key Key) *slot { return g.catalogs[key.Type].byName[key.Name] }

// slot finds or makes one. Proxies may name resources that do not exist, so those have slots too.
func (g *gateway) slot(key Key) *slot {
	if s := g.find(key); s != nil {
		return s
	}
	c := &g.catalogs[key.Type]
	s := &slot{Key: key, id: uint(len(c.slots))}
	if n := len(c.free); n > 0 {
		s.id, c.free = c.free[n-1], c.free[:n-1]
		c.slots[s.id] = s
	} else {
		c.slots = append(c.slots, s)
	}
	c.byName[key.Name] = s
	s.current = g.absence(s)
	return s
}

// named is slot for a name in a request, which it copies only if it must.
func (g *gateway) named(t Type, name []byte) *slot {
	if s := g.catalogs[t].byName[string(name)]; s != nil {
		return s
	}
	return g.slot(Key{t, string(name)})
}

func (s *slot) set(e *entry) {
	for _, need := range s.current.needs {
		need.needers--
	}
	for _, need := range e.needs {
		need.needers++
	}
	s.current = e
}

func (g *gateway) entry(s *slot, r Resource) *entry {
	e := &entry{slot: s, version: r.Version, seq: g.seq, empty: r.Empty}
	e.delta, e.sotw = encodeResource(r)
	for _, key := range r.Needs {
		e.needs = append(e.needs, g.slot(key))
	}
	return e
}

// absence is the entry of a slot with no resource. Absent endpoints can still be sent, as an empty
// list: a cluster that waits for them would hold up every other cluster of its proxy.
func (g *gateway) absence(s *slot) *entry {
	g.buried++
	if s.Type != Endpoints {
		return &entry{slot: s, seq: g.seq, gone: true}
	}
	const clusterNameField = 1
	b := protowire.AppendString(protowire.AppendTag(nil, clusterNameField, protowire.BytesType), s.Name)
	e := g.entry(s, Resource{Key: s.Key, Version: xxhash.Sum64(b), Bytes: b, Empty: true})
	e.gone = true
	return e
}

// sweep frees the slots that nobody uses any more, so that churn does not grow the proxies' state.
func (g *gateway) sweep() {
	if g.buried < 16+len(g.catalogs[Cluster].byName)/8 {
		return
	}
	g.buried = 0
	for t := range g.catalogs {
		c := &g.catalogs[t]
		for _, s := range c.slots {
			if s != nil && s.current.gone && s.needers == 0 && !g.inUse(s) {
				delete(c.byName, s.Name)
				c.slots[s.id], c.free = nil, append(c.free, s.id)
			}
		}
	}
}

func (g *gateway) inUse(s *slot) bool {
	for p := range g.proxies {
		if sub := &p.subs[s.Type]; sub.mayHold(s.id) || sub.wanted.Test(s.id) || sub.flying.Test(s.id) {
			return true
		}
	}
	return false
}

func (g *gateway) attach(p *proxy) {
	g.proxies[p] = struct{}{}
	g.streams[p.id]++
	delete(g.lost, p.id)
	for t := range numTypes {
		p.subs[t].held = slices.Grow(p.subs[t].held, len(g.catalogs[t].slots))
		if t.wildcard() {
			p.subs[t].dirty.FlipRange(0, uint(len(g.catalogs[t].slots)))
		}
	}
}
