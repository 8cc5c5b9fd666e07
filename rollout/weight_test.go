package rollout

import (
	"slices"
	"strings"
	"testing"
)

func TestWeights(t *testing.T) {
	regex := func(pattern string) Match { return Match{Path: Text{Op: Regex, Value: pattern}} }
	header := Condition{Name: "x-a", Text: Text{Op: Exact, Value: "1"}}
	for name, tc := range map[string]struct{ got, want int }{
		"plain match":      {Match{Path: Text{Op: Prefix, Value: "/api"}, Headers: []Condition{header}}.weight(), 1},
		"usual regex":      {regex(`/v\d+/.*`).weight(), 1},
		"100 conditions":   {Match{Query: slices.Repeat([]Condition{header}, 100)}.weight(), 11},
		"large program":    {regex(strings.Repeat("[a-z]{1000}", 16)).weight(), 126},
		"optional repeats": {regex(strings.Repeat("[a-z]{0,1000}", 16)).weight(), 7939},
		"plain policy":     {Policy{RewriteHost: "a.test"}.weight(), 0},
		"body":             {Policy{Respond: &Response{Body: strings.Repeat("a", 1<<20)}}.weight(), 1024},
		"header value":     {setting(strings.Repeat("a", 16384)).weight(), 16},
	} {
		equal(t, name, tc.got, tc.want)
	}
}
