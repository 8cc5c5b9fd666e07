package explain

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// mismatch words the first condition of a match that the request fails. It is empty if the request matches.
func (req *parsedRequest) mismatch(m traffic.Match) string {
	if !Accepts(m.Path, req.path) {
		return "needs " + traffic.Condition{Name: "path", Text: m.Path}.Describe()
	}
	for _, c := range m.Headers {
		values := req.headers[strings.ToLower(c.Name)]
		if !headerMatches(c, values) {
			return describeMismatch(c, values...)
		}
	}
	for _, c := range m.Query {
		value, present := req.queryParameter(c.Name)
		c.Name = "query " + c.Name
		if !present {
			return describeMismatch(c)
		}
		if !Accepts(c.Text, value) {
			return describeMismatch(c, value)
		}
	}
	return ""
}

// headerMatches tests the values of one header. A missing header has none.
func headerMatches(c traffic.Condition, values []string) bool {
	// An inverted test of the value takes a missing header for an empty one.
	if len(values) == 0 && c.Invert && !AcceptsAll(c.Text) {
		values = []string{""}
	}
	accepted := slices.ContainsFunc(values, func(value string) bool { return Accepts(c.Text, value) })
	if c.Invert {
		return !accepted
	}
	return accepted
}

func describeMismatch(c traffic.Condition, values ...string) string {
	has := "none"
	if len(values) > 0 {
		var quoted []string
		for _, value := range values {
			quoted = append(quoted, strconv.Quote(value))
		}
		has = strings.Join(quoted, " and ")
	}
	return "needs " + c.Describe() + ", and the request has " + has
}

// Accepts tests a string as Envoy does.
func Accepts(test traffic.Text, s string) bool {
	if test.IgnoreCase && test.Op != traffic.Regex {
		test.Value = strings.ToLower(test.Value)
		s = strings.ToLower(s)
	}
	switch test.Op {
	case traffic.Exact:
		return s == test.Value
	case traffic.Prefix:
		return strings.HasPrefix(s, test.Value)
	case traffic.Segment:
		return test.Value == "/" || s == test.Value || strings.HasPrefix(s, test.Value+"/")
	case traffic.Regex:
		return matchesWhole(test.Value, s)
	}
	return true
}

// AcceptsAll reports whether a test accepts every string. The only such regex that it knows is ".*".
func AcceptsAll(test traffic.Text) bool {
	if test.Op == traffic.Regex {
		return test.Value == ".*"
	}
	return test.Op == "" || test.Op == traffic.Present
}

// matchesWhole reports whether a regex matches all of a string, as Envoy's must.
func matchesWhole(pattern, s string) bool {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return false
	}
	re.Longest()
	s = bytesAsRunes(s)
	return slices.Equal(re.FindStringIndex(s), []int{0, len(s)})
}

// bytesAsRunes makes each byte a character, as it is to Envoy's regexes.
func bytesAsRunes(s string) string {
	runes := make([]rune, len(s))
	for i := range len(s) {
		runes[i] = rune(s[i])
	}
	return string(runes)
}
