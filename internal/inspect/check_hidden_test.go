package inspect

import (
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// A wrong yes would fail a user's CI, so each one is tried on sample paths.
func TestCoversNeverClaimsTooMuch(t *testing.T) {
	tests := []traffic.Text{{}}
	for _, pattern := range []string{
		"/a.*", "(?i)/.*", "(?i)/a(/|$)(.*).*", "/a$.*", "/a/$.*", `/a\b.*`, "/a|/b.*", "/a.?", "/a[^b]*", `/a\.*`, "/a/.*",
	} {
		tests = append(tests, traffic.Text{Op: traffic.Regex, Value: pattern})
	}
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

func TestARegexWithAnOpenEndCoversPrefixes(t *testing.T) {
	for pattern, narrow := range map[string]traffic.Text{
		"(?i)/.*":             {Op: traffic.Segment, Value: "/admin"},
		"(?i)/api(/|$)(.*).*": {Op: traffic.Segment, Value: "/api"},
		"/api/(.*)":           {Op: traffic.Prefix, Value: "/api/v"},
		"/.*":                 {Op: traffic.Regex, Value: "/a+"},
		"/(.*)":               {},
	} {
		wide := traffic.Text{Op: traffic.Regex, Value: pattern}
		if !covers(traffic.Match{Path: wide}, traffic.Match{Path: narrow}) {
			t.Errorf("%s does not cover %+v", pattern, narrow)
		}
	}
}
