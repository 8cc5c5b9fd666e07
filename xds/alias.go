package xds

import (
	"slices"

	"github.com/cespare/xxhash/v2"
)

// A withheld gateway's proxies keep their routes, and so the names that their clusters had. If a cluster is renamed
// meanwhile, they would miss its pods' ends and its abort. So endpoints that are gone, and that a proxy still asks for,
// become an alias of the current ones with the same pods.

// updateAliases returns the slots that have changed. It visits every slot, but only while the gateway is withheld.
func (g *gateway) updateAliases() (changed []*slot) {
	withheld := g.mode == Withheld && g.podsOf != nil
	if !withheld && !g.hasAliases {
		return nil
	}
	g.hasAliases = false
	var sources map[string]*Resource
	for _, s := range g.index[Endpoints].slots {
		if s == nil || !s.current.absent && !s.current.alias {
			continue
		}
		var source *Resource
		if withheld && g.isSubscribed(s) {
			if sources == nil {
				sources = g.membersByPods()
			}
			source = sources[g.podsOf(s.Name)]
		}
		if g.setAlias(s, source) {
			changed = append(changed, s)
		}
	}
	return changed
}

func (g *gateway) isSubscribed(s *slot) bool {
	for p := range g.proxies {
		if p.subs[s.Type].subscribed.Test(s.id) {
			return true
		}
	}
	return false
}

// membersByPods takes the first by name where several have the same pods, so that the choice does not flap.
func (g *gateway) membersByPods() map[string]*Resource {
	byPods := map[string]*Resource{}
	for _, f := range g.families {
		for _, member := range f.members {
			pods := member.Lineage.Lines[0]
			if first := byPods[pods]; first == nil || member.Name < first.Name {
				byPods[pods] = member
			}
		}
	}
	return byPods
}

// setAlias ends an alias if source is nil. It reports whether the slot has changed.
func (g *gateway) setAlias(s *slot, source *Resource) bool {
	if source == nil {
		wasAlias := s.current.alias
		if wasAlias {
			s.setCurrent(g.newAbsence(s))
		}
		return wasAlias
	}
	g.hasAliases = true
	r := renamed(source, s.Key)
	if s.current.alias && s.current.version == r.Version {
		return false
	}
	e := g.newEntry(s, r)
	e.alias = true
	s.setCurrent(e)
	return true
}

// renamed gives the addresses of some endpoints under another name.
func renamed(endpoints *Resource, key Key) Resource {
	// Of a field that is given twice, protobuf keeps the last.
	b := appendField(slices.Clone(endpoints.Bytes), clusterNameField, key.Name)
	return Resource{Key: key, Version: xxhash.Sum64(b), Bytes: b}
}
