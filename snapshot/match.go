package snapshot

import (
	"regexp"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func routeMatch(m traffic.Match) *routev3.RouteMatch {
	out := &routev3.RouteMatch{}
	path := m.Path
	switch {
	case path.Op == traffic.Exact:
		out.PathSpecifier = &routev3.RouteMatch_Path{Path: path.Value}
	case path.Op == traffic.Regex:
		out.PathSpecifier = &routev3.RouteMatch_SafeRegex{SafeRegex: regex(path.Value)}
	case path.Op == traffic.Segment && path.Value != "/":
		out.PathSpecifier = &routev3.RouteMatch_PathSeparatedPrefix{PathSeparatedPrefix: path.Value}
	default:
		out.PathSpecifier = &routev3.RouteMatch_Prefix{Prefix: path.Value}
	}
	if path.IgnoreCase {
		out.CaseSensitive = wrapperspb.Bool(false)
	}
	for _, c := range m.Headers {
		out.Headers = append(out.Headers, headerMatcher(c))
	}
	for _, c := range m.Query {
		out.QueryParameters = append(out.QueryParameters, queryMatcher(c))
	}
	return out
}

func headerMatcher(c traffic.Condition) *routev3.HeaderMatcher {
	m := &routev3.HeaderMatcher{Name: c.Name, InvertMatch: c.Invert}
	if matchesAll(c.Text) {
		m.HeaderMatchSpecifier = &routev3.HeaderMatcher_PresentMatch{PresentMatch: true}
		return m
	}
	m.HeaderMatchSpecifier = &routev3.HeaderMatcher_StringMatch{StringMatch: stringMatcher(c.Text)}
	// Otherwise a missing header fails the test even when that is inverted.
	m.TreatMissingHeaderAsEmpty = c.Invert
	return m
}

func queryMatcher(c traffic.Condition) *routev3.QueryParameterMatcher {
	m := &routev3.QueryParameterMatcher{Name: c.Name}
	if matchesAll(c.Text) {
		m.QueryParameterMatchSpecifier = &routev3.QueryParameterMatcher_PresentMatch{PresentMatch: true}
	} else {
		m.QueryParameterMatchSpecifier = &routev3.QueryParameterMatcher_StringMatch{StringMatch: stringMatcher(c.Text)}
	}
	return m
}

// matchesAll reports whether any value passes t. That includes the empty prefix, which Envoy would reject.
func matchesAll(t traffic.Text) bool {
	switch t.Op {
	case traffic.Present:
		return true
	case traffic.Prefix:
		return t.Value == ""
	case traffic.Regex:
		return t.Value == ".*"
	}
	return false
}

func stringMatcher(t traffic.Text) *matcherv3.StringMatcher {
	pattern := t.Value
	switch {
	case matchesAll(t):
		pattern = ".*"
	case t.Op == traffic.Exact:
		return &matcherv3.StringMatcher{
			MatchPattern: &matcherv3.StringMatcher_Exact{Exact: t.Value},
			IgnoreCase:   t.IgnoreCase,
		}
	case t.Op == traffic.Prefix:
		return &matcherv3.StringMatcher{
			MatchPattern: &matcherv3.StringMatcher_Prefix{Prefix: t.Value},
			IgnoreCase:   t.IgnoreCase,
		}
	case t.Op == traffic.Segment:
		// The text may be :path, which includes the query.
		pattern = prefixPattern(t) + `([/?].*)?`
	}
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: regex(pattern)}}
}

// prefixPattern matches what a Prefix or Segment test consumes. A segment's last slash is not part of that.
func prefixPattern(t traffic.Text) string {
	if t.Op == traffic.Segment {
		t.Value = strings.TrimSuffix(t.Value, "/")
	}
	if t.IgnoreCase {
		return "(?i)^" + regexp.QuoteMeta(t.Value)
	}
	return "^" + regexp.QuoteMeta(t.Value)
}

func regex(pattern string) *matcherv3.RegexMatcher { return &matcherv3.RegexMatcher{Regex: pattern} }
