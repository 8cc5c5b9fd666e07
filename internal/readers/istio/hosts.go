package istio

import (
	"cmp"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// wish is what is wanted on a host: a server's own answer, or else a VirtualService's rules.
type wish struct {
	server *server

	rules rollout.RulesID
	rank  rank
	age   age
}

// serveHost is the stage that puts all that is wanted on one host in Istio's order.
func (r *reader) serveHost(at hostKey) {
	wishes := r.wishes.Get(at)
	if len(wishes) == 0 {
		return
	}
	redirect := redirectOf(wishes)
	wishes = slices.DeleteFunc(wishes, func(w wish) bool { return w.server != nil })
	slices.SortFunc(wishes, func(a, b wish) int {
		return cmp.Or(cmp.Compare(a.rank.server, b.rank.server), cmp.Compare(a.rank.export, b.rank.export), byAge(a.age, b.age))
	})
	var rules []rollout.RulesID
	for _, w := range wishes {
		rules = append(rules, w.rules)
	}
	r.Place(at.gateway, at.port, at.host, rollout.Tier{Rules: r.refusalAt(at)}, rollout.Tier{Rules: redirect}, rollout.Tier{Rules: rules})
}
