package rollout

import (
	"regexp"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// narrow gives the matches that between them take the requests that fit both the rule and a step's match.
func (r *rule) narrow(step traffic.Match) []traffic.Match {
	m := r.match
	m.Headers = slices.Concat(m.Headers, step.Headers)
	if step.Path == (traffic.Text{}) {
		return []traffic.Match{m}
	}
	if m.AnyPath() && r.policy.RewritePath == nil {
		m.Path = step.Path
		return []traffic.Match{m}
	}
	// A route has room for only one path test, and the rule's must stay. So the step's becomes a test of a header.
	var matches []traffic.Match
	for _, alternative := range pathConditions(step.Path) {
		narrowed := m
		narrowed.Headers = slices.Concat(m.Headers, alternative)
		matches = append(matches, narrowed)
	}
	return matches
}

// pathConditions turns a path test into tests of the header :path, which holds the query string too.
// A request must meet all conditions of any one alternative.
func pathConditions(path traffic.Text) (alternatives [][]traffic.Condition) {
	test := func(op traffic.Op, value string) traffic.Condition {
		return traffic.Condition{Name: ":path", Text: traffic.Text{Op: op, Value: value}}
	}
	switch path.Op {
	case traffic.Prefix:
		return [][]traffic.Condition{{test(traffic.Prefix, path.Value)}}
	case traffic.Exact:
		return [][]traffic.Condition{{test(traffic.Regex, regexp.QuoteMeta(path.Value)+`(?:\?.*)?`)}}
	}
	withoutQuery := []traffic.Condition{test(traffic.Regex, `[^?]*`), test(traffic.Regex, path.Value)}
	withQuery := []traffic.Condition{test(traffic.Regex, "(?:"+withoutEndAnchors(path.Value)+`)\?.*`)}
	return [][]traffic.Condition{withoutQuery, withQuery}
}

// regexTokens finds each "$" of a regex, and whatever may hold one that is no anchor: a quote, an escape or a class.
var regexTokens = regexp.MustCompile(`\\Q.*?\\E|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\$`)

func withoutEndAnchors(pattern string) string {
	return regexTokens.ReplaceAllStringFunc(pattern, func(token string) string {
		if token == "$" || token == `\z` {
			return "(?:)"
		}
		return token
	})
}
