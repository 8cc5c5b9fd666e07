package istio

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// policy fills in what rule does with the requests that route matches.
func (f *faults) policy(route *rollout.BaseRoute, rule *networking.HTTPRoute, at *place) {
	field, p := route.Field, &route.Policy
	p.Headers, p.RewriteHost = f.headers(rule.Headers, field+".headers")
	p.RewriteHost = cmp.Or(rule.Rewrite.GetAuthority(), p.RewriteHost)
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
		p.Redirect = redirect(rule.Redirect, &route.Match, at)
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

// keepLeadingSlash is for the empty prefix. That is served as the prefix /, whose rewrite would take the slash away.
func keepLeadingSlash(p *rollout.Policy) {
	rewrite := p.RewritePath
	if p.Redirect != nil {
		rewrite = p.Redirect.Path
	}
	if rewrite != nil && rewrite.Prefix.Op != "" {
		rewrite.With += "/"
	}
}

var defaultPorts = map[string]uint32{"http": 80, "https": 443}

func redirect(r *networking.HTTPRedirect, m *rollout.Match, at *place) *rollout.Redirect {
	out := &rollout.Redirect{Status: cmp.Or(r.RedirectCode, http.StatusMovedPermanently), Scheme: r.Scheme, Host: r.Authority, Port: r.GetPort()}
	if r.GetDerivePort() == networking.HTTPRedirect_FROM_REQUEST_PORT {
		out.Port = at.number
	}
	if out.Port == defaultPorts[cmp.Or(r.Scheme, at.scheme())] {
		out.Port = 0
	}
	if host, number, ok := strings.Cut(r.Authority, ":"); ok {
		if n, err := strconv.ParseUint(number, 10, 16); err == nil {
			out.Host = host
			out.Port = cmp.Or(out.Port, uint32(n))
		}
	}
	if r.PrefixRewrite != "" {
		out.Path = replaceMatched(m, r.PrefixRewrite)
	} else if r.Uri != "" {
		out.Path = &rollout.PathRewrite{With: r.Uri}
	}
	return out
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
