package xds

import (
	"slices"
	"time"
)

// Envoy chooses a request's cluster at its headers, but a pod only once the filters let it go, and again at each retry.
// That can be minutes later. Keeping the old pods' addresses for so long would be wrong: the pods end, and others
// get their addresses. So a cluster that is dropped or emptied retires: proxies that have it keep it for some time,
// with the addresses of its successor.

const (
	// retirement is as long as Envoy lets a request be quiet by default.
	retirement = 5 * time.Minute
	// maxRetirees bounds those of one family. The oldest go early.
	maxRetirees = 16
)

// Lineage says whose addresses a cluster gets when it retires, and which clusters may get its own.
type Lineage struct {
	// Family holds all clusters that may succeed one another.
	Family string
	// Lines are those that the cluster belongs to, the closest first. Succeeds are those that it takes over.
	Lines, Succeeds []string
}

// family has those of a Lineage.Family's endpoints that have addresses of their own, and those that have retired.
type family struct {
	members map[*slot]*Resource
	// retirees are in the order in which they retired.
	retirees []*retiree
}

// retiree is a cluster that has lost its own addresses.
type retiree struct {
	endpoints *slot
	lines     []string
	// cluster is the entry that it had when it retired.
	cluster *entry
	// own is the entry that the Changes alone would give its endpoints.
	own   *entry
	timer *time.Timer
	// expired says that its time is up.
	expired bool
}

// noteLineages comes before a Change is stored. It retires the members that are about to lose their addresses,
// and adds the families that the Change bears on to g.unsettled.
func (g *gateway) noteLineages(c Change) {
	for _, key := range c.Drop {
		g.leaveFamily(g.find(key))
	}
	for _, r := range c.Put {
		switch {
		case r.Type != Endpoints:
		case r.Empty || r.Lineage == nil:
			g.leaveFamily(g.find(r.Key))
		default:
			g.joinFamily(g.findOrAdd(r.Key), r)
		}
	}
}

func (g *gateway) joinFamily(s *slot, r Resource) {
	name := r.Lineage.Family
	if g.families[name] == nil {
		g.families[name] = &family{members: map[*slot]*Resource{}}
	}
	g.families[name].members[s] = &r
	s.family = name
	g.unsettle(s)
}

// leaveFamily takes any slot, or nil.
func (g *gateway) leaveFamily(s *slot) {
	if s == nil || s.family == "" {
		return
	}
	g.unsettle(s)
	f := g.families[s.family]
	was, isMember := f.members[s]
	if !isMember {
		return
	}
	delete(f.members, s)
	cluster := g.find(Key{Cluster, s.Name})
	// A withheld gateway's routes go on using the cluster, so it cannot retire.
	if cluster == nil || cluster.current.absent || g.mode == Withheld {
		s.family = ""
		return
	}
	r := &retiree{endpoints: s, lines: was.Lineage.Lines, cluster: cluster.current}
	r.timer = time.AfterFunc(retirement, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.expire(r)
	})
	f.retirees = append(f.retirees, r)
	g.retirees[s.Name] = r
}

// unsettle has settleFamilies look at the slot's family, if it has one.
func (g *gateway) unsettle(s *slot) {
	if s.family != "" {
		g.unsettled[s.family] = true
	}
}

// recall has settleFamilies look at the retirees that a new table names.
func (g *gateway) recall(needs []*slot) {
	for _, s := range needs {
		if s.current.lent {
			g.unsettle(s)
		}
	}
}

// settleFamilies comes after a Change is stored. It returns the slots that proxies must look at again.
func (g *gateway) settleFamilies() (changed []*slot) {
	for name := range g.unsettled {
		f := g.families[name]
		var staying []*retiree
		for _, r := range slices.Backward(f.retirees) {
			if !r.endpoints.current.lent {
				r.own = r.endpoints.current
			}
			successor := f.successorOf(r)
			// A current table that names the cluster means its own pods, even if there are none.
			isWanted := r.own.hasContent() || r.endpoints.neededBy > 0
			if isWanted || successor == nil || r.expired || len(staying) == maxRetirees {
				changed = append(changed, g.release(f, r)...)
				continue
			}
			staying = append(staying, r)
			if g.lend(r.endpoints, successor) {
				changed = append(changed, r.endpoints)
			}
		}
		slices.Reverse(staying)
		f.retirees = staying
		if len(f.members)+len(f.retirees) == 0 {
			delete(g.families, name)
		}
	}
	// Clearing would leave each later Change to walk the room that the first one needed.
	if len(g.unsettled) > 0 {
		g.unsettled = map[string]bool{}
	}
	return changed
}

// successorOf may be nil. Of several it takes the first by name, so that the choice does not flap.
func (f *family) successorOf(r *retiree) (successor *Resource) {
	for _, line := range r.lines {
		for _, member := range f.members {
			if slices.Contains(member.Lineage.Succeeds, line) && (successor == nil || member.Name < successor.Name) {
				successor = member
			}
		}
		if successor != nil {
			break
		}
	}
	return successor
}

// lend gives s the addresses of from, and reports whether that is a change. To the push order they count as none.
func (g *gateway) lend(s *slot, from *Resource) bool {
	r := renamed(from, s.Key)
	if s.current.lent && s.current.version == r.Version {
		return false
	}
	r.Empty = true
	e := g.newEntry(s, r)
	e.lent = true
	s.setCurrent(e)
	return true
}

// release ends a retirement, and returns the slots that it held back.
func (g *gateway) release(f *family, r *retiree) []*slot {
	r.timer.Stop()
	s := r.endpoints
	s.setCurrent(r.own)
	delete(g.retirees, s.Name)
	if _, isBack := f.members[s]; !isBack {
		s.family = ""
	}
	if r.own.absent {
		g.newlyAbsent++
	}
	return []*slot{s, r.cluster.slot}
}

// expire ends a retirement whose time is up, unless it has ended already.
func (g *gateway) expire(r *retiree) {
	if g.retirees[r.endpoints.Name] != r {
		return
	}
	r.expired = true
	g.unsettle(r.endpoints)
	g.apply(Change{Mode: g.mode})
}

// isRetired reports whether s is a cluster that proxies keep, even if it has been dropped.
func (g *gateway) isRetired(s *slot) bool { return s.Type == Cluster && g.retirees[s.Name] != nil }
