package rollout

import (
	"slices"
	"strings"
)

// Argo's own routers edit the objects that a Rollout lists. This file tells their edits from the user's.

// reference finds where a Rollout gives a rule's object to one of Argo's routers. It is nil if it does
// not. Of several entries for one object, it is the one that covers the rule.
func (o *Objects) reference(s *subject, object Ref, rule string) (found *RouteReference) {
	for i := range s.Routes {
		ref := &s.Routes[i]
		if !o.refersTo(ref, object) {
			continue
		}
		if ref.covers(rule) {
			return ref
		}
		found = ref
	}
	return found
}

func (o *Objects) refersTo(ref *RouteReference, object Ref) bool {
	if ref.Object != (Ref{object.Kind, ID{Namespace: object.Namespace}}) {
		return ref.Object == object
	}
	doc := o.Document(object)
	return doc != nil && ref.selector.admits(doc.Labels)
}

func (o *Objects) lists(s *subject, object Ref) bool { return o.reference(s, object, "") != nil }

// meant is the Service that a router meant by a backend. Argo writes a bare name, even into an
// object of another namespace, where it then leads nowhere.
func (o *Objects) meant(s *subject, route *BaseRoute, backend Backend) ID {
	if backend.Service.Namespace == route.Source.Namespace && o.Service(backend.Service) == nil {
		return ID{s.ref.Namespace, backend.Service.Name}
	}
	return backend.Service
}

// trusts reports whether a route object may hold a Rollout's steps, or take the place of its internal names.
func (o *Objects) trusts(s *subject, object Ref) bool {
	return object.Namespace == s.ref.Namespace || o.lists(s, object)
}

// follows reports whether a rule may follow a Rollout's steps.
func (o *Objects) follows(s *subject, route *BaseRoute) bool {
	ref := o.reference(s, route.Source, route.Name)
	switch {
	case ref == nil && slices.Contains(s.listedKinds, route.Source.Kind):
		return false
	case len(s.config.routes) > 0:
		return slices.Contains(s.config.routes, route.Name)
	}
	return ref == nil || ref.covers(route.Name)
}

// editors are the Rollouts that list a rule's object by name, or that its backends lead to.
func (o *Objects) editors(route *BaseRoute) []*subject {
	found := o.owners.listing.Get(route.Source)
	for _, backend := range route.Backends {
		found = append(found, o.selectedBy(backend.Service)...)
	}
	return found
}

// IsManaged reports whether one of Argo's routers wrote a rule for a header or mirror step. Such a
// rule is not served, as the same is derived from the step. Of the backends only the Services are read.
func (o *Objects) IsManaged(route *BaseRoute) bool {
	return route.Name != "" && slices.ContainsFunc(o.editors(route), func(s *subject) bool {
		if !s.namesManagedRoute(route) {
			return false
		}
		if route.Source.Namespace == s.ref.Namespace {
			return true
		}
		// A Rollout must not hide another namespace's rules by naming them.
		leadsElsewhere := func(b Backend) bool { return !slices.Contains(o.selectedBy(o.meant(s, route, b)), s) }
		return o.lists(s, route.Source) && len(route.Backends) > 0 && !slices.ContainsFunc(route.Backends, leadsElsewhere)
	})
}

func (s *subject) namesManagedRoute(route *BaseRoute) bool {
	toCanary := len(route.Backends) == 1 && s.services[route.Backends[0].Service.Name] == canarySide
	return slices.ContainsFunc(s.routing.ManagedRoutes, func(m Named) bool {
		// The Gateway API plugin writes one rule for each base rule, and numbers all but the first.
		n, numbered := strings.CutPrefix(route.Name, m.Name+"-")
		return route.Name == m.Name || numbered && isNumber(n) && toCanary
	})
}

// Arms gives the test of whether one of Argo's routers added a backend to a rule for an experiment. Such a
// backend is not served: its weight is in the Rollout's status too, and its Service may go before it does.
// Of the backends only the Services and subsets are read.
func (o *Objects) Arms(route *BaseRoute) func(Backend) bool {
	var editors []*subject
	for _, s := range o.editors(route) {
		if len(s.arms) > 0 && !slices.Contains(editors, s) {
			editors = append(editors, s)
		}
	}
	return func(backend Backend) bool { return o.isArm(editors, route, backend) }
}

func (o *Objects) isArm(editors []*subject, route *BaseRoute, backend Backend) bool {
	return slices.ContainsFunc(editors, func(s *subject) bool {
		inReach := o.meant(s, route, backend).Namespace == s.ref.Namespace
		if !inReach || !s.namesArm(backend) || !o.lists(s, route.Source) || !o.follows(s, route) {
			return false
		}
		// With none of the Rollout's own backends beside it, it is the user's route to the experiment.
		return slices.ContainsFunc(route.Backends, func(other Backend) bool {
			return !s.namesArm(other) && slices.Contains(o.selectedBy(other.Service), s)
		})
	})
}

func (s *subject) namesArm(backend Backend) bool {
	for _, arm := range s.arms {
		for _, name := range []string{backend.Service.Name, backend.Subset} {
			// Unless the step names its Service, Argo calls an arm ROLLOUT-HASH-REVISION-STEP-TEMPLATE.
			middle, starts := strings.CutPrefix(name, s.ref.Name+"-")
			middle, ends := strings.CutSuffix(middle, "-"+arm.template)
			if name != "" && name == arm.service || starts && ends && strings.Count(middle, "-") >= 2 {
				return true
			}
		}
	}
	return false
}
