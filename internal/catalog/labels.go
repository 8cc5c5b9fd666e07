package catalog

import (
	"slices"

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

// Selects reports whether labels pass a selector that a Rollout holds. As hasLabels does, it ignores the hash.
//
// No API server has validated such a selector, so it is not made a labels.Selector: that words an error for each bad
// value, with the key in it, and a long key would take gigabytes.
func Selects(s input.Selector, have map[string]string) bool {
	for _, expression := range s.MatchExpressions {
		if !meets(expression, have) {
			return false
		}
	}
	return hasLabels(have, s.MatchLabels)
}

func meets(expression input.Requirement, have map[string]string) bool {
	value, exists := have[expression.Key]
	switch expression.Operator {
	case "In":
		return exists && slices.Contains(expression.Values, value)
	case "NotIn":
		return !exists || !slices.Contains(expression.Values, value)
	case "Exists":
		return exists
	}
	return !exists
}
