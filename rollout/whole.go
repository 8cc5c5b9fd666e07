package rollout

import (
	"reflect"
	"slices"
	"strconv"

	"github.com/rollout-xds/rollout-xds/internal/flow"
)

// staged makes a Reader one job, which looks at everything.
func (read Reader) staged(s *Stages) {
	routes := flow.NewIndex[struct{}, []BaseRoute](s.Graph)
	flow.Once(s.Graph, func() {
		s.anyChange.Read(struct{}{})
		r := read(s.Objects)
		// The Reader may use its slices again.
		routes.Add(struct{}{}, slices.Clone(r.Routes))
		for _, g := range r.Gateways {
			s.AddGateway(g)
		}
		s.Report(r.Problems...)
		if r.Advice != "" {
			s.Advise(r.Advice)
		}
	})
	flow.Once(s.Graph, func() { s.placeAll(routes.One(struct{}{})) })
}

// placeAll makes a tier of each run of one object's routes on a host. Equal runs become the same rules, so that hosts can share a table.
func (s *Stages) placeAll(routes []BaseRoute) {
	var sites []site
	runs := map[site][][]Rule{}
	for _, route := range routes {
		at := site{route.Gateway, route.Port, route.Host}
		own := runs[at]
		if len(own) == 0 {
			sites = append(sites, at)
		}
		if len(own) == 0 || own[len(own)-1][0].Source != route.Source {
			own = append(own, nil)
		}
		own[len(own)-1] = append(own[len(own)-1], Rule{BaseRoute: site{}.put(route)})
		runs[at] = own
	}
	distinct := map[Ref][][]Rule{}
	for _, at := range sites {
		var tiers []Tier
		for _, run := range runs[at] {
			source := run[0].Source
			i := slices.IndexFunc(distinct[source], func(other []Rule) bool { return reflect.DeepEqual(other, run) })
			isNew := i < 0
			if isNew {
				i = len(distinct[source])
				distinct[source] = append(distinct[source], run)
			}
			id := RulesID{source, "reader " + strconv.Itoa(s.reader) + "." + strconv.Itoa(i)}
			if isNew {
				s.AddRules(id, run)
			}
			tiers = append(tiers, Tier{Rules: []RulesID{id}})
		}
		s.Place(at.gateway, at.port, at.host, tiers...)
	}
}

func (at site) put(route BaseRoute) BaseRoute {
	route.Gateway = at.gateway
	route.Port = at.port
	route.Host = at.host
	return route
}
