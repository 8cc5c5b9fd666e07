package rollout

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/flow"
)

// owners finds the Rollouts behind a Service or a route object.
type owners struct {
	byLabel *flow.Index[label, *subject]
	// naming holds the Rollouts whose strategy names a Service, and selected those whose template it selects.
	naming, selected *flow.Index[ID, *subject]
	// exposed marks the Rollouts that are among the selected.
	exposed *flow.Index[ID, struct{}]
	// listing holds the Rollouts that give an object to one of Argo's routers by name.
	listing *flow.Index[Ref, *subject]
}

type label struct{ namespace, name, value string }

func (o *Objects) indexOwners() {
	g := o.graph
	o.owners = owners{
		byLabel: flow.NewIndex[label, *subject](g), naming: flow.NewIndex[ID, *subject](g),
		selected: flow.NewIndex[ID, *subject](g), exposed: flow.NewIndex[ID, struct{}](g), listing: flow.NewIndex[Ref, *subject](g),
	}
	flow.Each(g, o.fileRollout, o.Changes(KindRollout))
	flow.Each(g, o.followSelector, o.Changes(KindService), o.owners.naming)
}

func (o *Objects) fileRollout(id ID) {
	s := o.subject(id)
	if s == nil {
		return
	}
	for name, value := range s.labels {
		o.owners.byLabel.Add(label{id.Namespace, name, value}, s)
	}
	for name := range s.services {
		o.owners.naming.Add(ID{id.Namespace, name}, s)
	}
	listed := map[Ref]bool{}
	for _, ref := range s.Routes {
		if !listed[ref.Object] {
			listed[ref.Object] = true
			o.owners.listing.Add(ref.Object, s)
		}
	}
}

func (o *Objects) followSelector(id ID) {
	service := o.Service(id)
	if service == nil || service.ExternalName || o.owners.naming.Len(id) > 0 {
		return
	}
	// Any one label would do; the rarest is cheapest.
	var rarest label
	for name, value := range service.Selector {
		l := label{id.Namespace, name, value}
		if name != HashLabel && (rarest == label{} || o.owners.byLabel.Guess(l) < o.owners.byLabel.Guess(rarest)) {
			rarest = l
		}
	}
	if rarest == (label{}) {
		return
	}
	found := slices.DeleteFunc(o.owners.byLabel.Get(rarest), func(s *subject) bool { return !fits(service.Selector, s.labels) })
	slices.SortFunc(found, oldestFirst)
	for _, s := range found {
		o.owners.selected.Add(id, s)
		o.owners.exposed.Add(s.ref.ID, struct{}{})
	}
}

// namedBy gives the oldest Rollout whose strategy names a Service, or nil.
func (o *Objects) namedBy(id ID) *subject {
	if naming := o.owners.naming.Get(id); len(naming) > 0 {
		return slices.MinFunc(naming, oldestFirst)
	}
	return nil
}

// selectedBy gives the Rollout that names a Service, else those whose template it selects, oldest first.
func (o *Objects) selectedBy(id ID) []*subject {
	if s := o.namedBy(id); s != nil {
		return []*subject{s}
	}
	return o.owners.selected.Get(id)
}
