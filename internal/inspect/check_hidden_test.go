package inspect

import (
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// A wrong yes would fail a user's CI, so each one is tried on sample paths.
func TestCoversNeverClaimsTooMuch(t *testing.T) {
	tests := []traffic.Text{{}, {Op: traffic.Regex, Value: "/a.*"}}
	for _, op := range []traffic.Op{traffic.Exact, traffic.Prefix, traffic.Segment} {
		for _, value := range []string{"/", "/a", "/A", "/ab", "/a/b"} {
			tests = append(tests, traffic.Text{Op: op, Value: value}, traffic.Text{Op: op, Value: value, IgnoreCase: true})
		}
	}
	covered := 0
	for _, wide := range tests {
		for _, narrow := range tests {
			if !covers(traffic.Match{Path: wide}, traffic.Match{Path: narrow}) {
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
