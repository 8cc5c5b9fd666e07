package istio

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/flow"
)

// subsetNames knows the subsets that are defined or used in each namespace.
type subsetNames struct {
	known *flow.Index[inNamespace, struct{}]
	all   *flow.Index[string, string]
	// own marks the namespaces whose own objects have a destination or a subset there.
	own *flow.Index[string, struct{}]
}

func newSubsetNames(g *flow.Graph) subsetNames {
	return subsetNames{flow.NewIndex[inNamespace, struct{}](g), flow.NewIndex[string, string](g), flow.NewIndex[string, struct{}](g)}
}

func (s subsetNames) addDestinations(vs *virtualServiceDoc) {
	seen := map[inNamespace]bool{}
	for _, rule := range vs.spec.Http {
		for _, d := range rule.Route {
			id, _ := serviceID(fullHost(d.Destination.GetHost(), vs.Namespace))
			if subset := (inNamespace{id.Namespace, d.Destination.GetSubset()}); !seen[subset] {
				seen[subset] = true
				s.add(subset, vs.Namespace)
			}
		}
	}
}

func (s subsetNames) addRule(rule *destinationDoc) {
	for _, subset := range rule.spec.Subsets {
		s.add(inNamespace{rule.Namespace, subset.Name}, rule.Namespace)
	}
}

func (s subsetNames) add(subset inNamespace, from string) {
	if subset.name != "" {
		s.known.Add(subset, struct{}{})
		s.all.Add(subset.namespace, subset.name)
	}
	if subset.namespace == from {
		s.own.Add(from, struct{}{})
	}
}

func (s subsetNames) in(namespace string) []string {
	names := s.all.Get(namespace)
	slices.Sort(names)
	return slices.Compact(names)
}
