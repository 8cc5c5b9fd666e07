package rollout

import (
	"maps"
	"slices"
	"strings"
)

// labelSet is a set of labels in a form that can be compared and hashed. The empty one selects every pod.
type labelSet string

// labelSets is a list of labelSet, in the same form.
type labelSets string

// No label holds a control character.
const (
	labelEnd = "\x00"
	setEnd   = "\x01"
)

func newLabelSet(labels map[string]string) labelSet {
	var text strings.Builder
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		text.WriteString(label + "=" + labels[label] + labelEnd)
	}
	return labelSet(text.String())
}

func (set labelSet) String() string {
	return strings.ReplaceAll(strings.TrimSuffix(string(set), labelEnd), labelEnd, ",")
}

func (set labelSet) selects(have map[string]string) bool {
	for entry := range strings.SplitSeq(string(set), labelEnd) {
		label, want, _ := strings.Cut(entry, "=")
		if got, ok := have[label]; entry != "" && (!ok || got != want) {
			return false
		}
	}
	return true
}

func (sets labelSets) or(set labelSet) labelSets { return sets + labelSets(set) + setEnd }

func (sets labelSets) anySelects(have map[string]string) bool {
	for set := range strings.SplitSeq(string(sets), setEnd) {
		if set != "" && labelSet(set).selects(have) {
			return true
		}
	}
	return false
}
