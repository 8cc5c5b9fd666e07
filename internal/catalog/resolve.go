package catalog

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// BackendFault is why a backend cannot be served. Each reader reports it in its own API's words.
type BackendFault uint8

// The faults of a backend. Zero is none.
const (
	NoSuchService BackendFault = iota + 1
	ExternalService
	NoSuchPort
	NoSuchSubset
	// SubsetOfAlias is a subset that is no Rollout's, and so needs the EndpointSlices that an alias lacks.
	SubsetOfAlias
)

// ExternalServiceFix is the way out of ExternalService, in any API.
const ExternalServiceFix = "use a Service with endpoints; an alias for the mesh gateway must select one Rollout"

// Resolve finds the Service port that a backend names.
func (o *Objects) Resolve(backend traffic.Backend) (input.ServicePort, BackendFault) {
	service := o.Service(backend.Service)
	if service == nil {
		return input.ServicePort{}, NoSuchService
	}
	if o.leadsOutside(service) || (service.ExternalName && !o.isAlias(backend)) {
		return input.ServicePort{}, ExternalService
	}
	i := slices.IndexFunc(service.Ports, func(p input.ServicePort) bool { return p.Number == backend.Port })
	if i < 0 {
		return input.ServicePort{}, NoSuchPort
	}
	port := service.Ports[i]
	if backend.Subset == "" {
		return port, 0
	}
	// A subset that stands for a revision needs no definition.
	defined := backend.Labels != nil || len(o.RolloutsOf(backend)) == 1
	if !defined || !valid.IsDNSName(backend.Subset) {
		return port, NoSuchSubset
	}
	if service.ExternalName && len(o.RolloutsOf(backend)) != 1 {
		return port, SubsetOfAlias
	}
	return port, 0
}

// isAlias is for a backend whose Service may be one. A subset may yet pick one Rollout among several.
func (o *Objects) isAlias(backend traffic.Backend) bool {
	behind := len(o.Behind(backend.Service))
	return behind == 1 || (behind > 1 && backend.Subset != "")
}

// RolloutsOf gives the Rollouts that a backend may belong to. It belongs to one only if there is just one.
func (o *Objects) RolloutsOf(backend traffic.Backend) []*Profile {
	behind := o.Behind(backend.Service)
	if backend.Subset == "" {
		return behind
	}
	// A subset is a Rollout's if it stands for one of its revisions, or selects all of its pods.
	return slices.DeleteFunc(behind, func(p *Profile) bool {
		everyPod := backend.Labels != nil && backend.Labels[input.HashLabel] == "" && p.everyPodHas(backend.Labels)
		return p.subsetSide(backend) == BothSides && !everyPod
	})
}

// SideOf says which of the Rollout's revisions a backend stands for. The Service may be nil.
func (p *Profile) SideOf(backend traffic.Backend, service *input.Service) Side {
	serviceSide, named := p.Services[backend.Service.Name]
	if !named && service != nil && service.Selector[input.HashLabel] != "" {
		return PinnedSide
	}
	if side := p.subsetSide(backend); side != BothSides {
		return side
	}
	return serviceSide
}

// subsetSide is BothSides for a subset that does not stand for a revision.
func (p *Profile) subsetSide(backend traffic.Backend) Side {
	if backend.Subset == "" {
		return BothSides
	}
	// A subset that only happens to have a default name still means its own labels.
	if p.Config.DefaultSubsets && !p.everyPodHas(backend.Labels) {
		return BothSides
	}
	switch backend.Subset {
	case p.Config.StableSubset:
		return StableSide
	case p.Config.CanarySubset:
		return CanarySide
	}
	return BothSides
}

func (p *Profile) everyPodHas(wanted map[string]string) bool {
	return HasLabels(p.MatchLabels, wanted)
}
