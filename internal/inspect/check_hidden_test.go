package inspect

import (
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// A wrong yes would fail a user's CI, so each one is tried on sample paths.
func TestCoversNeverClaimsTooMuch(t *testing.T) {
	tests := []rollout.Text{{}, {Op: rollout.Regex, Value: "/a.*"}}
	for _, op := range []rollout.Op{rollout.Exact, rollout.Prefix, rollout.Segment} {
		for _, value := range []string{"/", "/a", "/A", "/ab", "/a/b"} {
			tests = append(tests, rollout.Text{Op: op, Value: value}, rollout.Text{Op: op, Value: value, IgnoreCase: true})
		}
	}
	covered := 0
	for _, wide := range tests {
		for _, narrow := range tests {
			if !covers(rollout.Match{Path: wide}, rollout.Match{Path: narrow}) {
				continue
			}
			covered++
			for _, path := range []string{"/", "/a", "/A", "/a/", "/ab", "/abc", "/a/b", "/A/B", "/a/bc", "/a/b/c", "/b"} {
				if explain.Accepts(narrow, path) && !explain.Accepts(wide, path) {
					t.Errorf("%+v does not cover %+v: %s", wide, narrow, path)
				}
			}
		}
	}
	if covered < 5*len(tests) {
		t.Errorf("only %d pairs are covered", covered)
	}
}
