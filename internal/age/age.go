// Package age settles which of two objects wins what both ask for: the older one, as in Istio and the Gateway API.
package age

import (
	"cmp"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Age is an object, and when it was created.
type Age struct {
	input.Ref
	Created time.Time
}

// Of gives an object's Age.
func Of(meta *input.Meta) Age { return Age{meta.Ref, meta.Created} }

// OldestFirst orders by creation time, then by namespace, name and kind.
func OldestFirst(a, b Age) int {
	return cmp.Or(a.Created.Compare(b.Created), report.CompareRefs(a.Ref, b.Ref))
}
