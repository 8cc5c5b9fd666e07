package catalog

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// rolloutIndexes finds Rollouts by what leads to them.
type rolloutIndexes struct {
	byPodLabel *flow.Index[podLabel, *Profile]
	// naming holds, by Service, the Rollouts whose strategy names it.
	naming *flow.Index[input.ID, *Profile]
	// selected holds, by Service, the Rollouts whose template it selects. A Service that one names has none.
	selected *flow.Index[input.ID, *Profile]
	// isSelected marks each Rollout that is among the selected.
	isSelected *flow.Index[input.ID, struct{}]
	// aliases holds, by Rollout, the ExternalName Services that select it, and that it does not name.
	aliases *flow.Index[input.ID, input.ID]
	// listing holds, by route object, the Rollouts that list it by name.
	listing *flow.Index[input.Ref, *Profile]
}

type podLabel struct{ namespace, name, value string }

func (o *Objects) indexRollouts() {
	g := o.graph
	o.rollouts = rolloutIndexes{
		byPodLabel: flow.NewIndex[podLabel, *Profile](g),
		naming:     flow.NewIndex[input.ID, *Profile](g),
		selected:   flow.NewIndex[input.ID, *Profile](g),
		isSelected: flow.NewIndex[input.ID, struct{}](g),
		aliases:    flow.NewIndex[input.ID, input.ID](g),
		listing:    flow.NewIndex[input.Ref, *Profile](g),
	}
	flow.Each(g, o.indexRollout, o.Changes(input.KindRollout))
	flow.Each(g, o.followSelector, o.Changes(input.KindService), o.rollouts.naming)
}

// indexRollout is the stage that files a Rollout under its labels, its Services and its route objects.
func (o *Objects) indexRollout(id input.ID) {
	p := o.Profile(id)
	if p == nil {
		return
	}
	for name, value := range p.PodLabels {
		o.rollouts.byPodLabel.Add(podLabel{id.Namespace, name, value}, p)
	}
	for name := range p.Services {
		o.rollouts.naming.Add(input.ID{Namespace: id.Namespace, Name: name}, p)
	}
	listed := map[input.Ref]bool{}
	for _, ref := range p.Routes {
		if !listed[ref.Object] {
			listed[ref.Object] = true
			o.rollouts.listing.Add(ref.Object, p)
		}
	}
}

// followSelector is the stage that finds the Rollouts whose pods a Service selects, if none names it.
func (o *Objects) followSelector(id input.ID) {
	service := o.Service(id)
	if service == nil || o.leadsOutside(service) || o.rollouts.naming.Len(id) > 0 {
		return
	}
	label, ok := o.rarestLabel(service)
	if !ok {
		return
	}
	candidates := o.rollouts.byPodLabel.Get(label)
	found := slices.DeleteFunc(candidates, func(p *Profile) bool { return !SelectsTemplate(service, p.PodLabels) })
	slices.SortFunc(found, oldestFirst)
	for _, p := range found {
		o.rollouts.selected.Add(id, p)
		o.rollouts.isSelected.Add(p.Ref.ID, struct{}{})
		if service.ExternalName {
			o.rollouts.aliases.Add(p.Ref.ID, id)
		}
	}
}

// leadsOutside is true of an ExternalName Service, unless it may be an alias.
func (o *Objects) leadsOutside(service *input.Service) bool {
	mayBeAlias := o.Mesh.Exists() && HasAliasForm(service)
	return service.ExternalName && !mayBeAlias
}

// HasAliasForm is true of a Service that is an alias if there is a mesh gateway, and a Rollout behind it.
func HasAliasForm(service *input.Service) bool {
	return service.NamesService && len(service.Selector) > 0
}

// Aliases lists the Services that send a Rollout's callers to the mesh gateway. Such a Service is an ExternalName
// for another Service, and has kept its selector. It still means the Rollout's pods: its external name is not followed.
// One that selects other Rollouts too is listed for each.
func (o *Objects) Aliases(p *Profile) []input.ID {
	if !o.Mesh.Exists() {
		return nil
	}
	aliases := o.rollouts.aliases.Get(p.Ref.ID)
	for name := range p.Services {
		id := input.ID{Namespace: p.Ref.Namespace, Name: name}
		service := o.Service(id)
		if service != nil && service.ExternalName && !o.leadsOutside(service) && o.LeadsTo(id, p) {
			aliases = append(aliases, id)
		}
	}
	slices.SortFunc(aliases, input.ID.Compare)
	return aliases
}

// rarestLabel picks the label of a selector that the fewest Rollouts have. Any other would give the same result.
func (o *Objects) rarestLabel(service *input.Service) (rarest podLabel, ok bool) {
	fewest := 0
	for name, value := range service.Selector {
		if name == input.HashLabel {
			continue
		}
		label := podLabel{service.Namespace, name, value}
		if n := o.rollouts.byPodLabel.Guess(label); !ok || n < fewest {
			rarest = label
			fewest = n
			ok = true
		}
	}
	return rarest, ok
}

// NamedBy gives the oldest Rollout whose strategy names a Service, or nil.
func (o *Objects) NamedBy(service input.ID) *Profile {
	if naming := o.rollouts.naming.Get(service); len(naming) > 0 {
		return slices.MinFunc(naming, oldestFirst)
	}
	return nil
}

// Behind gives the Rollout that names a Service, else those whose template it selects, oldest first.
// The slice is the caller's.
func (o *Objects) Behind(service input.ID) []*Profile {
	if p := o.NamedBy(service); p != nil {
		return []*Profile{p}
	}
	return o.rollouts.selected.Get(service)
}

// LeadsTo reports whether a Rollout is behind a Service.
func (o *Objects) LeadsTo(service input.ID, p *Profile) bool {
	return slices.Contains(o.Behind(service), p)
}

// HasService reports whether a Rollout names a Service, or is selected by one.
func (o *Objects) HasService(p *Profile) bool {
	return len(p.Services) > 0 || o.rollouts.isSelected.Has(p.Ref.ID)
}
