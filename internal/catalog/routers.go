package catalog

import (
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Reference finds where a Rollout lists a rule's object for one of Argo's routers. It is nil if it does not.
// Of several entries for one object, it is the one that covers the rule.
func (o *Objects) Reference(p *Profile, route *traffic.BaseRoute) *RouteReference {
	var found *RouteReference
	for i := range p.Routes {
		ref := &p.Routes[i]
		if !o.refersTo(ref, route.Source) {
			continue
		}
		if ref.Covers(route) {
			return ref
		}
		found = ref
	}
	return found
}

func (o *Objects) refersTo(ref *RouteReference, object input.Ref) bool {
	if ref.Object != allOf(object.Kind, object.Namespace) {
		return ref.Object == object
	}
	doc := o.Document(object)
	return doc != nil && Selects(ref.selector, doc.Labels)
}

// Lists reports whether a Rollout lists a route object for one of Argo's routers.
func (o *Objects) Lists(p *Profile, object input.Ref) bool {
	return o.Reference(p, &traffic.BaseRoute{Source: object}) != nil
}

// Trusts reports whether a route object is a Rollout's own: in its namespace, or listed by it. Only such an object
// may hold the Rollout's steps, or take the place of its internal names.
func (o *Objects) Trusts(p *Profile, object input.Ref) bool {
	return object.Namespace == p.Ref.Namespace || o.Lists(p, object)
}

// Follows reports whether a rule may follow a Rollout's steps.
func (o *Objects) Follows(p *Profile, route *traffic.BaseRoute) bool {
	ref := o.Reference(p, route)
	switch {
	case ref == nil && slices.Contains(p.listedKinds, route.Source.Kind):
		return false
	case len(p.Config.Routes) > 0 && route.IstioKey == "": // A tcp or tls rule can have no name to list.
		return slices.Contains(p.Config.Routes, route.Name)
	}
	return ref == nil || ref.Covers(route)
}

// editors are the Rollouts whose routers may have edited a rule: those that list its object by name, and those
// that its backends lead to.
func (o *Objects) editors(route *traffic.BaseRoute) []*Profile {
	found := o.rollouts.listing.Get(route.Source)
	for _, backend := range route.Backends {
		found = append(found, o.Behind(backend.Service)...)
	}
	return found
}

// intendedService is the Service that a Rollout's router meant by a backend. Argo writes a bare name even into
// an object of another namespace, where that name then finds nothing.
func (o *Objects) intendedService(p *Profile, route *traffic.BaseRoute, backend traffic.Backend) input.ID {
	if backend.Service.Namespace == route.Source.Namespace && o.Service(backend.Service) == nil {
		return input.ID{Namespace: p.Ref.Namespace, Name: backend.Service.Name}
	}
	return backend.Service
}

// IsManaged reports whether one of Argo's routers wrote a rule for a header or mirror step. Such a
// rule is not served, as the same is derived from the step. Of the backends only the Services are read.
func (o *Objects) IsManaged(route *traffic.BaseRoute) bool {
	if route.Name == "" {
		return false
	}
	return slices.ContainsFunc(o.editors(route), func(p *Profile) bool { return o.manages(p, route) })
}

func (o *Objects) manages(p *Profile, route *traffic.BaseRoute) bool {
	if !p.namesManagedRoute(route) {
		return false
	}
	if route.Source.Namespace == p.Ref.Namespace {
		return true
	}
	// A Rollout must not hide another namespace's rules by naming them, so every backend must be its own.
	if !o.Lists(p, route.Source) || len(route.Backends) == 0 {
		return false
	}
	for _, backend := range route.Backends {
		if !o.LeadsTo(o.intendedService(p, route, backend), p) {
			return false
		}
	}
	return true
}

func (p *Profile) namesManagedRoute(route *traffic.BaseRoute) bool {
	toCanary := len(route.Backends) == 1 && p.Services[route.Backends[0].Service.Name] == CanarySide
	for _, managed := range p.Routing.ManagedRoutes {
		if route.Name == managed.Name {
			return true
		}
		// The Gateway API plugin writes one rule for each base rule, and numbers all but the first.
		number, hasPrefix := strings.CutPrefix(route.Name, managed.Name+"-")
		if toCanary && hasPrefix && valid.IsNumber(number) {
			return true
		}
	}
	return false
}

// Arms returns a test for the backends that one of Argo's routers added to a rule for an experiment. Such a
// backend is not served: its weight is in the Rollout's status too, and its Service may go before it does.
// Of the backends only the Services and subsets are read.
func (o *Objects) Arms(route *traffic.BaseRoute) func(traffic.Backend) bool {
	var editors []*Profile
	for _, p := range o.editors(route) {
		if len(p.Arms) > 0 && !slices.Contains(editors, p) {
			editors = append(editors, p)
		}
	}
	return func(backend traffic.Backend) bool {
		return slices.ContainsFunc(editors, func(p *Profile) bool { return o.isArmOf(p, route, backend) })
	}
}

func (o *Objects) isArmOf(p *Profile, route *traffic.BaseRoute, backend traffic.Backend) bool {
	if o.intendedService(p, route, backend).Namespace != p.Ref.Namespace || !p.namesArm(backend) {
		return false
	}
	if !o.Lists(p, route.Source) || !o.Follows(p, route) {
		return false
	}
	// With none of the Rollout's own backends beside it, it is the user's route to the experiment.
	return slices.ContainsFunc(route.Backends, func(other traffic.Backend) bool {
		return !p.namesArm(other) && o.LeadsTo(other.Service, p)
	})
}

func (p *Profile) namesArm(backend traffic.Backend) bool {
	for _, arm := range p.Arms {
		if p.isArmName(arm, backend.Service.Name) || p.isArmName(arm, backend.Subset) {
			return true
		}
	}
	return false
}

func (p *Profile) isArmName(arm Arm, name string) bool {
	if name != "" && name == arm.Service {
		return true
	}
	// Unless the step names its Service, Argo calls an arm ROLLOUT-HASH-REVISION-STEP-TEMPLATE.
	middle, starts := strings.CutPrefix(name, p.Ref.Name+"-")
	middle, ends := strings.CutSuffix(middle, "-"+arm.Template)
	return starts && ends && strings.Count(middle, "-") >= 2
}
