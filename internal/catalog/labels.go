package catalog

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// HasLabels reports whether have holds every wanted label. It ignores the hash, which only tells revisions apart.
func HasLabels(have, wanted map[string]string) bool {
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

// SelectsTemplate reports whether a Service selects a Rollout's pods. The hash alone does not say whose they are.
func SelectsTemplate(service *input.Service, podLabels map[string]string) bool {
	for label := range service.Selector {
		if label != input.HashLabel {
			return HasLabels(podLabels, service.Selector)
		}
	}
	return false
}

// Selects reports whether labels pass a selector that a Rollout holds. As HasLabels does, it ignores the hash.
//
// No API server has validated such a selector, so it is not made a labels.Selector: that words an error for each bad
// value, with the key in it, and a long key would take gigabytes.
func Selects(s input.Selector, have map[string]string) bool {
	for _, expression := range s.MatchExpressions {
		if !meets(expression, have) {
			return false
		}
	}
	return HasLabels(have, s.MatchLabels)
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
