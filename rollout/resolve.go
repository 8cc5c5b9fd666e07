package rollout

import (
	"cmp"
	"maps"
	"slices"
)

// BackendFault is why a backend cannot be served. Each Reader reports it in its own API's words.
type BackendFault uint8

// The faults of a backend. Zero is none.
const (
	NoSuchService BackendFault = iota + 1
	ExternalService
	NoSuchPort
	NoSuchSubset
)

// Resolve finds the Service port that a backend names.
func (o *Objects) Resolve(backend Backend) (ServicePort, BackendFault) {
	service := o.Service(backend.Service)
	if service == nil {
		return ServicePort{}, NoSuchService
	}
	if service.ExternalName {
		return ServicePort{}, ExternalService
	}
	i := slices.IndexFunc(service.Ports, func(p ServicePort) bool { return p.Number == backend.Port })
	if i < 0 {
		return ServicePort{}, NoSuchPort
	}
	// A subset that stands for a revision needs no definition.
	undefined := backend.Subset != "" && backend.Labels == nil && len(o.ownersOf(backend)) != 1
	if undefined || backend.Subset != "" && !isDNSName(backend.Subset) {
		return service.Ports[i], NoSuchSubset
	}
	return service.Ports[i], 0
}

// ownersOf gives the Rollouts that a backend may belong to. It belongs to one only if there is just one.
func (o *Objects) ownersOf(backend Backend) []*subject {
	if backend.Subset == "" {
		return o.selectedBy(backend.Service)
	}
	return slices.DeleteFunc(slices.Clone(o.selectedBy(backend.Service)), func(s *subject) bool {
		everyPod := backend.Labels != nil && backend.Labels[HashLabel] == "" && fits(backend.Labels, s.selector)
		return s.subsetSide(backend) == bothSides && !everyPod
	})
}

// subsetSide is bothSides for a subset that does not stand for a revision.
func (s *subject) subsetSide(backend Backend) side {
	// A subset that only happens to have a default name still means its own labels.
	if backend.Subset == "" || s.config.defaultSubsets && !fits(backend.Labels, s.selector) {
		return bothSides
	}
	switch backend.Subset {
	case s.config.stableSubset:
		return stableSide
	case s.config.canarySubset:
		return canarySide
	}
	return bothSides
}

// sideOf says which of the Rollout's revisions a backend stands for. The Service may be nil.
func (s *subject) sideOf(backend Backend, service *Service) side {
	named, isNamed := s.services[backend.Service.Name]
	if !isNamed && service != nil && service.Selector[HashLabel] != "" {
		return pinnedSide
	}
	return cmp.Or(s.subsetSide(backend), named)
}

// reachOf says which of the Rollout's pods a resolved backend leads to, and which other endpoints.
func (s *subject) reachOf(backend Backend, service *Service, sp ServicePort) reach {
	side := s.sideOf(backend, service)
	wanted := maps.Clone(service.Selector)
	if s.config.argoSubsets && len(backend.Labels) > 0 {
		// Argo adds only the hash to the subsets that it switches, so their other labels still count.
		wanted = maps.Clone(backend.Labels)
		delete(wanted, HashLabel)
		maps.Copy(wanted, service.Selector)
	}
	maps.DeleteFunc(wanted, func(label, value string) bool {
		if label == HashLabel {
			return side != pinnedSide
		}
		// Where the backend names a role, the labels of that role add nothing, and they lag.
		if side != bothSides && side != pinnedSide && slices.Contains(s.roleLabels, label) {
			return true
		}
		have, onEveryPod := s.selector[label]
		return onEveryPod && have == value
	})
	r := reach{pods: podFilter{port{sp.Target, backend.protocol(sp)}, newLabelSet(wanted), service.Family}}
	// A subset with a hash holds nothing but a Rollout's pods.
	if backend.Labels[HashLabel] == "" {
		r.foreign = newUpstream(backend, service, sp)
	}
	return r
}
