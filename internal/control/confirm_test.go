package control

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/xds"
)

func TestACohortLacksWhatCouldNotBeEncoded(t *testing.T) {
	bad := xds.Key{Type: xds.Table, Name: "bad"}
	good := xds.Key{Type: xds.Table, Name: "good"}
	failed := failures{{"edge", bad}: "why", {"other", good}: "not here"}
	cohort := xds.Cohort{Lacks: []xds.Lack{{Question: 7, Behind: 1}}}
	failed.addTo(
		&cohort,
		"edge",
		[]xds.Question{{ID: 5, Keys: []xds.Key{good}}, {ID: 7, Keys: []xds.Key{good, bad}}, {ID: 9, Keys: []xds.Key{bad}}},
	)
	rejected := []xds.Rejection{{Resource: "table bad", Reason: "why"}}
	want := []xds.Lack{{Question: 7, Behind: 1, Rejected: rejected}, {Question: 9, Rejected: rejected}}
	if diff := cmp.Diff(want, cohort.Lacks); diff != "" {
		t.Error(diff)
	}
}
