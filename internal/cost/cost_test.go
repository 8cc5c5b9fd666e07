package cost

import (
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestCosts(t *testing.T) {
	regex := func(pattern string) traffic.Match {
		return traffic.Match{Path: traffic.Text{Op: traffic.Regex, Value: pattern}}
	}
	setting := func(value string) traffic.Policy {
		edits := traffic.HeaderEdits{Set: []traffic.Header{{Name: "a", Value: value}}}
		return traffic.Policy{Headers: traffic.Headers{Response: edits}}
	}
	header := traffic.Condition{Name: "x-a", Text: traffic.Text{Op: traffic.Exact, Value: "1"}}
	for name, tc := range map[string]struct{ got, want int }{
		"plain match":      {Match(traffic.Match{Path: traffic.Text{Op: traffic.Prefix, Value: "/api"}, Headers: []traffic.Condition{header}}), 1},
		"usual regex":      {Match(regex(`/v\d+/.*`)), 1},
		"100 conditions":   {Match(traffic.Match{Query: slices.Repeat([]traffic.Condition{header}, 100)}), 11},
		"large program":    {Match(regex(strings.Repeat("[a-z]{1000}", 16))), 126},
		"optional repeats": {Match(regex(strings.Repeat("[a-z]{0,1000}", 16))), 7939},
		"plain policy":     {Policy(traffic.Policy{RewriteHost: "a.test"}), 0},
		"body":             {Policy(traffic.Policy{Respond: &traffic.Response{Body: strings.Repeat("a", 1<<20)}}), 1024},
		"header value":     {Policy(setting(strings.Repeat("a", 16384))), 16},
	} {
		if tc.got != tc.want {
			t.Errorf("%s: got %d, want %d", name, tc.got, tc.want)
		}
	}
}
