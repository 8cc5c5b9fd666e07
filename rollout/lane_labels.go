package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
)

// labelSet is a set of labels as text, so that a laneSpec can be compared. The empty one selects every pod.
type labelSet string

// labelSets is a list of labelSet, in the same form.
type labelSets string

// No label holds a control character.
const (
	labelEnd = "\x00"
	setEnd   = "\x01"
)

func newLabelSet(wanted map[string]string) labelSet {
	var text strings.Builder
	for _, label := range slices.Sorted(maps.Keys(wanted)) {
		text.WriteString(label + "=" + wanted[label] + labelEnd)
	}
	return labelSet(text.String())
}

func (set labelSet) String() string {
	return strings.ReplaceAll(strings.TrimSuffix(string(set), labelEnd), labelEnd, ",")
}

func (set labelSet) selects(have map[string]string) bool {
	for entry := range strings.SplitSeq(string(set), labelEnd) {
		if entry == "" {
			continue
		}
		label, want, _ := strings.Cut(entry, "=")
		if got, ok := have[label]; !ok || got != want {
			return false
		}
	}
	return true
}

func (sets labelSets) with(set labelSet) labelSets { return sets + labelSets(set) + setEnd }

func (sets labelSets) anySelects(have map[string]string) bool {
	for set := range strings.SplitSeq(string(sets), setEnd) {
		if set != "" && labelSet(set).selects(have) {
			return true
		}
	}
	return false
}

// variant makes the last part of a cluster's name from a text that tells its endpoints from those of its siblings.
func variant(text string) string {
	if text == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}
