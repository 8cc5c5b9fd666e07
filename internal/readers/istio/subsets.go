package istio

import (
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/flow"
)

// subsetNames knows the subsets that a DestinationRule defines or a VirtualService uses, in each namespace.
type subsetNames struct {
	// known answers for one name, so that a job which asks is not run again when another name changes.
	known       *flow.Index[inNamespace, struct{}]
	byNamespace *flow.Index[string, string]
	// usesIstio marks each namespace whose own objects have a destination or a subset in it.
	usesIstio *flow.Index[string, struct{}]
}

func newSubsetNames(g *flow.Graph) subsetNames {
	return subsetNames{
		known:       flow.NewIndex[inNamespace, struct{}](g),
		byNamespace: flow.NewIndex[string, string](g),
		usesIstio:   flow.NewIndex[string, struct{}](g),
	}
}

func (s subsetNames) addDestinations(vs *virtualServiceDoc) {
	seen := map[inNamespace]bool{}
	add := func(d *networking.Destination) {
		id := ServiceOfHost(d.GetHost(), vs.Namespace)
		subset := inNamespace{id.Namespace, d.GetSubset()}
		if !seen[subset] {
			seen[subset] = true
			s.add(subset, vs.Namespace)
		}
	}
	for _, rule := range vs.spec.Http {
		for _, d := range rule.Route {
			add(d.Destination)
		}
	}
	for _, rule := range slices.Concat(vs.tcp, vs.tls) {
		for _, d := range rule.route {
			add(d.Destination)
		}
	}
}

func (s subsetNames) addRule(rule *destinationRuleDoc) {
	for _, subset := range rule.spec.Subsets {
		s.add(inNamespace{rule.Namespace, subset.Name}, rule.Namespace)
	}
}

// add takes a subset, which may have no name, and the namespace of the object that has it.
func (s subsetNames) add(subset inNamespace, from string) {
	if subset.name != "" {
		s.known.Add(subset, struct{}{})
		s.byNamespace.Add(subset.namespace, subset.name)
	}
	if subset.namespace == from {
		s.usesIstio.Add(from, struct{}{})
	}
}

// isMissing is false in a namespace that has no such objects of its own. Otherwise an object in another
// namespace could raise an error there, and so hold its Rollouts.
func (s subsetNames) isMissing(subset inNamespace) bool {
	return s.usesIstio.Has(subset.namespace) && !s.known.Has(subset)
}

func (s subsetNames) in(namespace string) []string {
	names := s.byNamespace.Get(namespace)
	slices.Sort(names)
	return slices.Compact(names)
}
