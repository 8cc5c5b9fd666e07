package istio

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// readPolicy fills in route.Policy: all that a rule does with a request, but for choosing its backend.
func readPolicy(problems *readers.Collector, route *traffic.BaseRoute, rule *networking.HTTPRoute, at *virtualHost) {
	field := route.Field
	p := &route.Policy
	edits, editedHost := readHeaders(problems, rule.Headers, field+".headers")
	p.Headers = edits
	p.RewriteHost = cmp.Or(rule.Rewrite.GetAuthority(), editedHost)
	p.RewritePath = readPathRewrite(problems, route, rule.Rewrite)
	p.Timeout = rule.Timeout.AsDuration()
	p.NoIdleTimeout = rule.Timeout != nil && p.Timeout == 0
	p.TryTimeout = rule.Retries.GetPerTryTimeout().AsDuration()
	p.Retry = readRetry(problems, rule.Retries, field+".retries")
	p.CORS = readCORS(rule.CorsPolicy)
	p.Fault = readFaultInjection(problems, rule.Fault, field+".fault")

	switch {
	case countActions(rule) != 1:
		// A rule with a delegate has no action either, but that is already reported as unsupported.
		if !problems.Failed(field) {
			const cause = "a rule needs exactly one of route, redirect and directResponse"
			problems.Fail(InvalidIstioField, field, cause, seeReference)
		}
	case rule.Redirect != nil:
		p.Redirect = readRedirect(rule.Redirect, &route.Match, at)
	case rule.DirectResponse != nil:
		body := rule.DirectResponse.Body
		p.Respond = &traffic.Response{Status: rule.DirectResponse.Status, Body: body.GetString_() + string(body.GetBytes())}
	}
}

func countActions(rule *networking.HTTPRoute) int {
	count := 0
	for _, given := range []bool{len(rule.Route) > 0, rule.Redirect != nil, rule.DirectResponse != nil} {
		if given {
			count++
		}
	}
	return count
}

func readPathRewrite(
	problems *readers.Collector, route *traffic.BaseRoute, spec *networking.HTTPRewrite,
) *traffic.PathRewrite {
	if regex := spec.GetUriRegexRewrite(); regex != nil {
		if regex.Match == "" {
			field := route.Field + ".rewrite.uriRegexRewrite"
			problems.Fail(InvalidIstioField, field, "it has no match", "give the pattern to replace")
		}
		return &traffic.PathRewrite{Pattern: regex.Match, With: regex.Rewrite}
	}
	if uri := spec.GetUri(); uri != "" {
		return replaceMatched(&route.Match, uri)
	}
	return nil
}

// replaceMatched replaces what the path test matched: a prefix, or else the whole path.
// If m does not test the path, it is given the prefix "/".
func replaceMatched(m *traffic.Match, with string) *traffic.PathRewrite {
	if m.Path.Op == "" {
		m.Path = traffic.Text{Op: traffic.Prefix, Value: "/"}
	}
	if m.Path.Op == traffic.Prefix {
		return &traffic.PathRewrite{Prefix: m.Path, With: with}
	}
	return &traffic.PathRewrite{With: with}
}

// keepLeadingSlash is for the empty prefix. That is served as the prefix "/", whose rewrite would take the slash away.
func keepLeadingSlash(p *traffic.Policy) {
	rewrite := p.RewritePath
	if p.Redirect != nil {
		rewrite = p.Redirect.Path
	}
	if rewrite != nil && rewrite.Prefix.Op != "" {
		rewrite.With += "/"
	}
}

func readRedirect(spec *networking.HTTPRedirect, m *traffic.Match, at *virtualHost) *traffic.Redirect {
	redirect := &traffic.Redirect{
		Status: cmp.Or(spec.RedirectCode, http.StatusMovedPermanently),
		Scheme: spec.Scheme,
		Host:   spec.Authority,
		Port:   spec.GetPort(),
	}
	if spec.GetDerivePort() == networking.HTTPRedirect_FROM_REQUEST_PORT {
		redirect.Port = at.writtenPort
	}
	if redirect.Port == readers.DefaultPort(cmp.Or(spec.Scheme, at.scheme())) {
		redirect.Port = 0
	}
	if host, digits, ok := strings.Cut(spec.Authority, ":"); ok {
		if port, err := strconv.ParseUint(digits, 10, 16); err == nil {
			redirect.Host = host
			redirect.Port = cmp.Or(redirect.Port, uint32(port))
		}
	}
	if spec.PrefixRewrite != "" {
		redirect.Path = replaceMatched(m, spec.PrefixRewrite)
	} else if spec.Uri != "" {
		redirect.Path = &traffic.PathRewrite{With: spec.Uri}
	}
	return redirect
}

// defaultRetryOn is Istio's default for retryOn.
const defaultRetryOn = "connect-failure,refused-stream,unavailable,cancelled"

func readRetry(problems *readers.Collector, spec *networking.HTTPRetry, field string) *traffic.Retry {
	if spec == nil {
		return nil
	}
	if spec.Attempts <= 0 {
		return &traffic.Retry{}
	}
	if spec.RetryIgnorePreviousHosts != nil && !spec.RetryIgnorePreviousHosts.Value {
		warnIgnored(problems, field+".retryIgnorePreviousHosts")
	}
	retry := &traffic.Retry{Attempts: uint32(spec.Attempts), Backoff: spec.Backoff.AsDuration()}
	isSeparator := func(c rune) bool { return c == ',' || c == ' ' }
	for condition := range strings.FieldsFuncSeq(cmp.Or(spec.RetryOn, defaultRetryOn), isSeparator) {
		if code, err := strconv.ParseUint(condition, 10, 16); err == nil {
			retry.Codes = append(retry.Codes, uint32(code))
			condition = "retriable-status-codes"
		}
		if !slices.Contains(retry.On, condition) {
			retry.On = append(retry.On, condition)
		}
	}
	return retry
}

func readCORS(spec *networking.CorsPolicy) *traffic.CORS {
	if spec == nil {
		return nil
	}
	cors := &traffic.CORS{
		Methods:          spec.AllowMethods,
		Headers:          spec.AllowHeaders,
		Expose:           spec.ExposeHeaders,
		MaxAge:           spec.MaxAge.AsDuration(),
		Credentials:      spec.AllowCredentials.GetValue(),
		ForwardUnmatched: spec.UnmatchedPreflights != networking.CorsPolicy_IGNORE,
	}
	origins := spec.AllowOrigins
	if len(origins) == 0 {
		for _, origin := range spec.AllowOrigin { //nolint:staticcheck // Deprecated, but Istio still reads it.
			origins = append(origins, &networking.StringMatch{MatchType: &networking.StringMatch_Exact{Exact: origin}})
		}
	}
	for _, origin := range origins {
		test := readText(origin)
		if test.Value == "*" || origin.GetRegex() == "*" {
			cors.Origins = append(cors.Origins, traffic.Text{Op: traffic.Regex, Value: ".*"})
		} else if test.Op != traffic.Present { // An empty test must not let every origin in.
			cors.Origins = append(cors.Origins, test)
		}
	}
	return cors
}

func readFaultInjection(problems *readers.Collector, spec *networking.HTTPFaultInjection, field string) *traffic.Fault {
	if spec.GetDelay() == nil && spec.GetAbort() == nil {
		return nil
	}
	oldPercent := float64(spec.Delay.GetPercent()) //nolint:staticcheck // Deprecated, but Istio still reads it.
	fault := &traffic.Fault{
		Delay:        spec.Delay.GetFixedDelay().AsDuration(),
		DelayPercent: cmp.Or(spec.Delay.GetPercentage().GetValue(), oldPercent),
		Status:       uint32(spec.Abort.GetHttpStatus()),
		AbortPercent: spec.Abort.GetPercentage().GetValue(),
	}
	if name := spec.Abort.GetGrpcStatus(); name != "" {
		quoted := strconv.Quote(name)
		var code codes.Code
		if code.UnmarshalJSON([]byte(quoted)) != nil {
			cause := quoted + " is not a gRPC status"
			problems.Fail(InvalidIstioField, field+".abort.grpcStatus", cause, "use a name such as UNAVAILABLE")
		}
		fault.GRPCStatus = uint32(code)
	}
	return fault
}
