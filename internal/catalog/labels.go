package catalog

import (
	"cmp"
	"maps"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// hasLabels reports whether have holds every wanted label. It ignores the hash, which only tells revisions apart.
func hasLabels(have, wanted map[string]string) bool {
	for label, value := range wanted {
		if label == input.HashLabel {
			continue
		}
		if got, ok := have[label]; !ok || got != value {
			return false
		}
	}
	return true
}

var operators = map[string]selection.Operator{
	"In":     selection.In,
	"NotIn":  selection.NotIn,
	"Exists": selection.Exists,
}

// labelSelector compiles a selector in a Rollout. As hasLabels does, it ignores a hash among the matchLabels.
func labelSelector(s input.Selector) labels.Selector {
	wanted := maps.Clone(s.MatchLabels)
	delete(wanted, input.HashLabel)
	var expressions []labels.Requirement
	for _, e := range s.MatchExpressions {
		// An error is about a label's syntax, which is for Argo to refuse. The Requirement works all the same.
		requirement, _ := labels.NewRequirement(e.Key, cmp.Or(operators[e.Operator], selection.DoesNotExist), e.Values)
		expressions = append(expressions, *requirement)
	}
	return labels.SelectorFromValidatedSet(wanted).Add(expressions...)
}
