package istio

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// match translates the conditions of m that are understood. Leaving one out only widens the match.
func (f *faults) match(m *networking.HTTPMatchRequest, field string) rollout.Match {
	understood := func(at string, part rollout.Match) bool {
		if err := part.Validate(); err != nil && !f.failed(at) {
			f.fail(InvalidIstioField, at, err.Error(), "correct it; the rest of the match answers 500 until then")
		}
		return !f.failed(at)
	}
	var out rollout.Match
	if path := text(m.GetUri()); path.Op != rollout.Present && understood(field+".uri", rollout.Match{Path: path}) {
		out.Path = path
		out.Path.IgnoreCase = m.IgnoreUriCase && path.Op != rollout.Regex
	}
	conditions := func(key string, tests map[string]*networking.StringMatch, invert bool) (list []rollout.Condition) {
		for _, name := range slices.Sorted(maps.Keys(tests)) {
			at := field + "." + key + "." + name
			c := rollout.Condition{Name: name, Text: text(tests[name]), Invert: invert}
			part := rollout.Match{Query: []rollout.Condition{c}}
			if key != "queryParams" {
				c.Name = strings.ToLower(name)
				part = rollout.Match{Headers: []rollout.Condition{c}}
				if strings.HasPrefix(c.Name, "@request.auth.claims") {
					f.unsupported(at, "a match on a JWT claim")
				}
			}
			if understood(at, part) {
				list = append(list, c)
			}
		}
		return list
	}
	pseudo := func(name string, test *networking.StringMatch) {
		if c := []rollout.Condition{{Name: ":" + name, Text: text(test)}}; test != nil && understood(field+"."+name, rollout.Match{Headers: c}) {
			out.Headers = append(out.Headers, c...)
		}
	}
	pseudo("method", m.GetMethod())
	pseudo("authority", m.GetAuthority())
	pseudo("scheme", m.GetScheme())
	out.Headers = slices.Concat(out.Headers, conditions("headers", m.GetHeaders(), false), conditions("withoutHeaders", m.GetWithoutHeaders(), true))
	out.Query = conditions("queryParams", m.GetQueryParams(), false)
	return out
}

// text follows Istio in reading an empty test, an empty prefix and the regex * as "present".
func text(m *networking.StringMatch) rollout.Text {
	if exact, ok := m.GetMatchType().(*networking.StringMatch_Exact); ok {
		return rollout.Text{Op: rollout.Exact, Value: exact.Exact}
	}
	if prefix := m.GetPrefix(); prefix != "" {
		return rollout.Text{Op: rollout.Prefix, Value: prefix}
	}
	if regex, ok := m.GetMatchType().(*networking.StringMatch_Regex); ok && regex.Regex != "*" {
		return rollout.Text{Op: rollout.Regex, Value: regex.Regex}
	}
	return rollout.Text{Op: rollout.Present}
}

func catchAll(m rollout.Match) bool {
	anyPath := m.Path.Op == "" || m.Path.Op == rollout.Prefix && m.Path.Value == "/" || m.Path.Op == rollout.Regex && m.Path.Value == ".*"
	return anyPath && len(m.Headers)+len(m.Query) == 0
}

// policy fills in what rule does with the requests that route matches. port is the one that they were sent to.
func (f *faults) policy(route *rollout.BaseRoute, rule *networking.HTTPRoute, port uint32) {
	field, p := route.Field, &route.Policy
	p.Headers, p.RewriteHost = f.headers(rule.Headers, field+".headers")
	p.RewriteHost = cmp.Or(p.RewriteHost, rule.Rewrite.GetAuthority())
	if regex := rule.Rewrite.GetUriRegexRewrite(); regex != nil {
		p.RewritePath = &rollout.PathRewrite{Pattern: regex.Match, With: regex.Rewrite}
		if regex.Match == "" {
			f.fail(InvalidIstioField, field+".rewrite.uriRegexRewrite", "it has no match", "give the pattern to replace")
		}
	} else if uri := rule.Rewrite.GetUri(); uri != "" {
		p.RewritePath = replaceMatched(&route.Match, uri)
	}
	p.Timeout, p.TryTimeout = rule.Timeout.AsDuration(), rule.Retries.GetPerTryTimeout().AsDuration()
	p.Retry = f.retry(rule.Retries, field+".retries")
	p.CORS = cors(rule.CorsPolicy)
	p.Fault = f.fault(rule.Fault, field+".fault")

	switch actions := btoi(len(rule.Route) > 0) + btoi(rule.Redirect != nil) + btoi(rule.DirectResponse != nil); {
	case actions != 1:
		if !f.failed(field) { // A delegate has been reported as what it is.
			f.fail(InvalidIstioField, field, "a rule needs exactly one of route, redirect and directResponse", seeReference)
		}
	case rule.Redirect != nil:
		p.Redirect = redirect(rule.Redirect, &route.Match, port)
	case rule.DirectResponse != nil:
		body := rule.DirectResponse.Body
		p.Respond = &rollout.Response{Status: rule.DirectResponse.Status, Body: body.GetString_() + string(body.GetBytes())}
	}
}

func btoi(b bool) int {
	if b {
		return 1
	}
	return 0
}

// replaceMatched replaces what the path test matched: a prefix, else the whole path. No test means the prefix /.
func replaceMatched(m *rollout.Match, with string) *rollout.PathRewrite {
	if m.Path.Op == "" {
		m.Path = rollout.Text{Op: rollout.Prefix, Value: "/"}
	}
	if m.Path.Op == rollout.Prefix {
		return &rollout.PathRewrite{Prefix: m.Path, With: with}
	}
	return &rollout.PathRewrite{With: with}
}

func redirect(r *networking.HTTPRedirect, m *rollout.Match, port uint32) *rollout.Redirect {
	out := &rollout.Redirect{Status: cmp.Or(r.RedirectCode, http.StatusMovedPermanently), Scheme: r.Scheme, Host: r.Authority, Port: r.GetPort()}
	if r.GetDerivePort() == networking.HTTPRedirect_FROM_REQUEST_PORT {
		out.Port = port
	}
	if host, number, ok := strings.Cut(r.Authority, ":"); ok {
		if n, err := strconv.ParseUint(number, 10, 16); err == nil {
			out.Host, out.Port = host, cmp.Or(out.Port, uint32(n))
		}
	}
	if out.Port == 80 && r.Scheme == "http" || out.Port == 443 && r.Scheme == "https" {
		out.Port = 0
	}
	if r.PrefixRewrite != "" {
		out.Path = replaceMatched(m, r.PrefixRewrite)
	} else if r.Uri != "" {
		out.Path = &rollout.PathRewrite{With: r.Uri}
	}
	return out
}

// Istio hands header values to Envoy as format strings. Ours are literal.
var substitution = regexp.MustCompile(`%[A-Z_]+(\(.*\))?(:\d+)?%`)

// headers also returns the Host that the edits set, which is a rewrite to Envoy.
func (f *faults) headers(h *networking.Headers, field string) (edits rollout.Headers, host string) {
	list := func(key string, values map[string]string) (out []rollout.Header) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if substitution.MatchString(strings.ReplaceAll(values[name], "%%", "")) {
				f.unsupported(field+"."+key+"."+name, "an Envoy %VARIABLE% in a header value")
			}
			header := rollout.Header{Name: strings.ToLower(name), Value: strings.ReplaceAll(values[name], "%%", "%")}
			if strings.HasPrefix(key, "request") && (header.Name == "host" || header.Name == ":authority") {
				host = header.Value
			} else {
				out = append(out, header)
			}
		}
		return out
	}
	side := func(key string, ops *networking.Headers_HeaderOperations) rollout.HeaderEdits {
		return rollout.HeaderEdits{Set: list(key+".set", ops.GetSet()), Add: list(key+".add", ops.GetAdd()), Remove: ops.GetRemove()}
	}
	edits = rollout.Headers{Request: side("request", h.GetRequest()), Response: side("response", h.GetResponse())}
	return edits, host
}

const istioRetryOn = "connect-failure,refused-stream,unavailable,cancelled"

func (f *faults) retry(r *networking.HTTPRetry, field string) *rollout.Retry {
	if r == nil {
		return nil
	}
	if r.Attempts <= 0 {
		return &rollout.Retry{}
	}
	if r.RetryIgnorePreviousHosts != nil && !r.RetryIgnorePreviousHosts.Value {
		f.ignored(field + ".retryIgnorePreviousHosts")
	}
	out := &rollout.Retry{Attempts: uint32(r.Attempts), Backoff: r.Backoff.AsDuration()}
	for word := range strings.FieldsFuncSeq(cmp.Or(r.RetryOn, istioRetryOn), func(c rune) bool { return c == ',' || c == ' ' }) {
		if code, err := strconv.ParseUint(word, 10, 16); err == nil {
			out.Codes = append(out.Codes, uint32(code))
			word = "retriable-status-codes"
		}
		if !slices.Contains(out.On, word) {
			out.On = append(out.On, word)
		}
	}
	return out
}

func cors(c *networking.CorsPolicy) *rollout.CORS {
	if c == nil {
		return nil
	}
	out := &rollout.CORS{
		Methods: c.AllowMethods, Headers: c.AllowHeaders, Expose: c.ExposeHeaders,
		MaxAge: c.MaxAge.AsDuration(), Credentials: c.AllowCredentials.GetValue(),
		ForwardUnmatched: c.UnmatchedPreflights != networking.CorsPolicy_IGNORE,
	}
	origins := c.AllowOrigins
	if len(origins) == 0 {
		for _, origin := range c.AllowOrigin { //nolint:staticcheck // Deprecated, but Istio still reads it.
			origins = append(origins, &networking.StringMatch{MatchType: &networking.StringMatch_Exact{Exact: origin}})
		}
	}
	for _, origin := range origins {
		if t := text(origin); t.Value == "*" || origin.GetRegex() == "*" {
			out.Origins = append(out.Origins, rollout.Text{Op: rollout.Regex, Value: ".*"})
		} else if t.Op != rollout.Present { // An empty test must not let every origin in.
			out.Origins = append(out.Origins, t)
		}
	}
	return out
}

func (f *faults) fault(in *networking.HTTPFaultInjection, field string) *rollout.Fault {
	if in.GetDelay() == nil && in.GetAbort() == nil {
		return nil
	}
	out := &rollout.Fault{
		Delay:        in.Delay.GetFixedDelay().AsDuration(),
		DelayPercent: cmp.Or(in.Delay.GetPercentage().GetValue(), float64(in.Delay.GetPercent())), //nolint:staticcheck // As above.
		Status:       uint32(in.Abort.GetHttpStatus()),
		AbortPercent: in.Abort.GetPercentage().GetValue(),
	}
	if name := in.Abort.GetGrpcStatus(); name != "" {
		var code codes.Code
		if code.UnmarshalJSON([]byte(strconv.Quote(name))) != nil {
			f.fail(InvalidIstioField, field+".abort.grpcStatus", strconv.Quote(name)+" is not a gRPC status", "use a name such as UNAVAILABLE")
		}
		out.GRPCStatus = uint32(code)
	}
	return out
}
