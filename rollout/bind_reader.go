package rollout

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Reader turns the objects of one route API into base routes. It is run again in full at each change.
// Only one goroutine at a time calls it.
//
// It is for programs that embed the Planner. This module's own readers are of the kind in Options.Staged.
type Reader func(*Objects) Reading

// Objects is what a Reader may see: nothing that changes with a step or a pod. It must not be modified.
type Objects struct {
	// Rollouts are there for their trafficRouting. A Reader is not run again when a step or a status changes.
	Rollouts  map[input.ID]*input.Rollout
	Services  map[input.ID]*input.Service
	Secrets   map[input.ID]*input.Secret
	Documents map[input.Kind]map[input.ID]*input.Document
}

// Reading is what a Reader found.
type Reading struct {
	Gateways []traffic.Gateway
	// Routes of one gateway, port and host are tried in this order.
	Routes   []traffic.BaseRoute
	Problems []input.Problem
	// Advice says how objects that were passed over could be served. A Rollout that nothing serves is told.
	Advice string
	// Credentials are those that the backends' policies and the gateways name.
	Credentials []traffic.Credential
}

func (b *binder) allReaders() []readers.Reader {
	var all []readers.Reader
	for i, read := range b.options.Readers {
		all = append(all, b.staged(read, i))
	}
	return append(all, b.options.Staged...)
}

// staged makes a plain Reader one job, which looks at everything.
func (b *binder) staged(read Reader, index int) readers.Reader {
	return func(s *readers.Stages) {
		routes := flow.NewIndex[struct{}, []traffic.BaseRoute](s.Graph)
		flow.Once(s.Graph, func() {
			services, secrets, documents := s.All()
			r := read(&Objects{Rollouts: b.rollouts, Services: services, Secrets: secrets, Documents: documents})
			// The Reader may use its slices again.
			routes.Add(struct{}{}, slices.Clone(r.Routes))
			for _, g := range r.Gateways {
				s.AddGateway(g)
			}
			for _, c := range r.Credentials {
				s.AddCredential(c)
			}
			s.Report(r.Problems...)
			if r.Advice != "" {
				s.Advise(r.Advice)
			}
		})
		// Placing needs the listeners, which come from the gateways above, so it is a job of its own.
		flow.Once(s.Graph, func() { placeRoutes(s, index, routes.One(struct{}{})) })
	}
}

// placeRoutes makes a tier of each run of one object's routes on a host. Equal runs become one rule set, so that
// their hosts can share a table.
func placeRoutes(s *readers.Stages, reader int, routes []traffic.BaseRoute) {
	ruleSets := map[input.Ref][][]readers.Rule{}
	for _, host := range groupByHost(routes) {
		var tiers []readers.Tier
		for _, run := range host.runs {
			source := run[0].Source
			known := ruleSets[source]
			i := slices.IndexFunc(known, func(other []readers.Rule) bool { return reflect.DeepEqual(other, run) })
			isNew := i < 0
			if isNew {
				i = len(known)
				ruleSets[source] = append(known, run)
			}
			id := readers.RulesID{Source: source, Variant: fmt.Sprintf("reader %d.%d", reader, i)}
			if isNew {
				s.AddRules(id, run)
			}
			tiers = append(tiers, readers.Tier{Rules: []readers.RulesID{id}})
		}
		s.Place(host.Gateway, host.Port, host.Host, tiers...)
	}
}

// hostRuns holds a host's rules, cut wherever their object changes.
type hostRuns struct {
	readers.ListenerHost
	runs [][]readers.Rule
}

// groupByHost keeps the hosts in the order in which they first appear.
func groupByHost(routes []traffic.BaseRoute) []*hostRuns {
	var hosts []*hostRuns
	byHost := map[readers.ListenerHost]*hostRuns{}
	for _, route := range routes {
		key := listenerHost(route.Gateway, route.Port, route.Host)
		if byHost[key] == nil {
			byHost[key] = &hostRuns{ListenerHost: key}
			hosts = append(hosts, byHost[key])
		}
		route.Gateway = ""
		route.Port = 0
		route.Host = ""
		byHost[key].add(readers.Rule{BaseRoute: route})
	}
	return hosts
}

func (h *hostRuns) add(r readers.Rule) {
	last := len(h.runs) - 1
	if last >= 0 && h.runs[last][0].Source == r.Source {
		h.runs[last] = append(h.runs[last], r)
	} else {
		h.runs = append(h.runs, []readers.Rule{r})
	}
}
