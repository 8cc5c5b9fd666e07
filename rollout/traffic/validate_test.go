package traffic

import (
	"math"
	"strings"
	"testing"
)

func TestValidateRegex(t *testing.T) {
	for pattern, want := range map[string]string{
		`^v\d+(\.\d+){0,2}$`: "", `(?i)[^a]\xff`: "", `\\p`: "", `\Q\p\E`: "", `[0-9a-f]{64}`: "",
		"": "empty", "(": "missing closing )", `(?=a)`: "not a valid RE2", `(a)\1`: "not a valid RE2", "a\nb": "control character",
		"é": "Unicode", `\x{100}`: "Unicode", `\pL`: "Unicode", `\400`: "Unicode", `(?P<a>x)(?P<a>y)`: "twice", `\w{999}`: "",
		strings.Repeat(`\w{999}`, 20): "too large",
	} {
		if err := validateRegex(pattern); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", pattern, err, want)
		}
	}
}

func setting(value string) Policy {
	return Policy{Headers: Headers{Response: HeaderEdits{Set: []Header{{"a", value}}}}}
}

func TestLongBodiesAndHeaderValuesAreValid(t *testing.T) {
	policy := setting(strings.Repeat("a", 16384))
	policy.Respond = &Response{200, strings.Repeat("\xff", 1<<20)}
	if err := (BaseRoute{Host: "a.test", Policy: policy}).Validate(); err != nil {
		t.Error(err)
	}
}

func TestValidateRoute(t *testing.T) {
	header := func(name string, op Op) Match { return Match{Headers: []Condition{{Name: name, Text: Text{Op: op}}}} }
	for want, r := range map[string]BaseRoute{
		"not a valid host":        {Host: "*.a.test:80"},
		"start with a slash":      {Match: Match{Path: Text{Op: Exact, Value: "a"}}},
		"'?'":                     {Match: Match{Path: Text{Op: Segment, Value: "/a?b"}}},
		"ends with a slash":       {Match: Match{Path: Text{Op: Segment, Value: "/a/"}}},
		"not a valid header name": {Match: header("a b", Exact)},
		"prefix is empty":         {Match: header("a", Prefix)},
		"query parameter's name":  {Match: Match{Query: []Condition{{}}}},
		"Host header":             {Policy: Policy{Headers: Headers{Request: HeaderEdits{Remove: []string{"Host"}}}}},
		"control character":       {Backends: []Backend{{Headers: Headers{Response: HeaderEdits{Set: []Header{{"a", "b\r\n"}}}}}}},
		"not a group":             {Policy: Policy{RewritePath: &PathRewrite{Pattern: "(a)", With: `\2`}}},
		"redirect status":         {Policy: Policy{Redirect: &Redirect{Status: 200}}},
		"response body":           {Policy: Policy{Respond: &Response{200, strings.Repeat("a", 1<<20+1)}}},
		"limit of 16384":          {Policy: setting(strings.Repeat("a", 16385))},
		"counts twice":            {Policy: setting(strings.Repeat("%", 8193))},
		"negative":                {Policy: Policy{Timeout: -1}},
		"CORS origin":             {Policy: Policy{CORS: &CORS{Origins: []Text{{Op: Regex, Value: "("}}}}},
		"add up":                  {Backends: []Backend{{Weight: math.MaxUint32}, {Weight: 1}}},
		"mirror percentage":       {Mirrors: []MirrorBackend{{Percent: math.NaN()}}},
	} {
		if r.Host == "" {
			r.Host = "a.test:80"
		}
		if err := r.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
