package snapshot

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	delayv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/fault/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	previousv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const defaultAttempts = 2

var (
	// neverSent are the failures after which any request may safely be sent again.
	neverSent = []string{"connect-failure", "refused-stream", "reset-before-request"}
	// otherHost sends a retry to an endpoint that has not been tried.
	otherHost = []*routev3.RetryPolicy_RetryHostPredicate{{
		Name: "envoy.retry_host_predicates.previous_hosts",
		ConfigType: &routev3.RetryPolicy_RetryHostPredicate_TypedConfig{
			TypedConfig: constant(&previousv3.PreviousHostsPredicate{}),
		},
	}}
	redirectCodes = map[uint32]routev3.RedirectAction_RedirectResponseCode{
		http.StatusMovedPermanently:  routev3.RedirectAction_MOVED_PERMANENTLY,
		http.StatusFound:             routev3.RedirectAction_FOUND,
		http.StatusSeeOther:          routev3.RedirectAction_SEE_OTHER,
		http.StatusTemporaryRedirect: routev3.RedirectAction_TEMPORARY_REDIRECT,
		http.StatusPermanentRedirect: routev3.RedirectAction_PERMANENT_REDIRECT,
	}
)

func retryPolicy(p traffic.Policy) *routev3.RetryPolicy {
	r := ptr.Deref(p.Retry, traffic.Retry{Attempts: defaultAttempts})
	if len(r.On) == 0 {
		r.On = neverSent
	}
	if len(r.Codes) > 0 && !slices.Contains(r.On, "retriable-status-codes") {
		r.On = append(slices.Clip(r.On), "retriable-status-codes")
	}
	out := &routev3.RetryPolicy{
		RetryOn:                       strings.Join(r.On, ","),
		NumRetries:                    wrapperspb.UInt32(r.Attempts),
		RetriableStatusCodes:          r.Codes,
		RetryHostPredicate:            otherHost,
		HostSelectionRetryMaxAttempts: 5,
	}
	if p.TryTimeout > 0 {
		out.PerTryTimeout = durationpb.New(p.TryTimeout)
	}
	if r.Backoff > 0 {
		out.RetryBackOff = &routev3.RetryPolicy_RetryBackOff{BaseInterval: durationpb.New(r.Backoff)}
	}
	return out
}

// sameRetries compares all that retryPolicy reads.
func sameRetries(a, b traffic.Policy) bool {
	if a.TryTimeout != b.TryTimeout {
		return false
	}
	return a.Retry == b.Retry || reflect.DeepEqual(a.Retry, b.Retry)
}

// rewrite always uses a regex: Envoy's prefix_rewrite replaces what the route matched, and a
// managed route may match more than its base route does.
func rewrite(r *traffic.PathRewrite) *matcherv3.RegexMatchAndSubstitute {
	if r == nil {
		return nil
	}
	// By default the whole path is replaced, and With is plain text.
	pattern := "^.*$"
	with := strings.ReplaceAll(r.With, `\`, `\\`)
	switch {
	case r.Pattern != "":
		pattern = r.Pattern
		with = r.With
	case r.Prefix.Op == traffic.Segment:
		pattern = prefixPattern(r.Prefix)
		with = strings.TrimRight(with, "/")
	case r.Prefix.Op != "":
		pattern = prefixPattern(r.Prefix)
	}
	if with == "" && r.Pattern == "" {
		// What is left must start with exactly one slash.
		pattern += "/?"
		with = "/"
	}
	return &matcherv3.RegexMatchAndSubstitute{Pattern: regex(pattern), Substitution: with}
}

func (b *builder) redirect(r traffic.Redirect) *routev3.RedirectAction {
	code, ok := redirectCodes[r.Status]
	if !ok {
		b.err = errors.Join(b.err, fmt.Errorf("%d is not the status of a redirect", r.Status))
	}
	a := &routev3.RedirectAction{ResponseCode: code, HostRedirect: r.Host, PortRedirect: r.Port}
	if r.Scheme != "" {
		a.SchemeRewriteSpecifier = &routev3.RedirectAction_SchemeRedirect{SchemeRedirect: r.Scheme}
	}
	if r.Path == nil {
		return a
	}
	replacesWholePath := r.Path.Pattern == "" && r.Path.Prefix.Op == ""
	if replacesWholePath && r.Path.With != "" {
		// Unlike a regex, this may bring a query of its own.
		a.PathRewriteSpecifier = &routev3.RedirectAction_PathRedirect{PathRedirect: r.Path.With}
	} else {
		a.PathRewriteSpecifier = &routev3.RedirectAction_RegexRewrite{RegexRewrite: rewrite(r.Path)}
	}
	return a
}

// literal keeps Envoy from reading a user's text as a format string.
func literal(s string) string { return strings.ReplaceAll(s, "%", "%%") }

func setHeader(name, format string) *corev3.HeaderValueOption {
	return &corev3.HeaderValueOption{
		Header:       &corev3.HeaderValue{Key: name, Value: format},
		AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
	}
}

// writeMutation and removeMutation are header edits in the form that filters and mirrors take.
func writeMutation(header *corev3.HeaderValueOption) *mutationv3.HeaderMutation {
	return &mutationv3.HeaderMutation{Action: &mutationv3.HeaderMutation_Append{Append: header}}
}

func removeMutation(name string) *mutationv3.HeaderMutation {
	return &mutationv3.HeaderMutation{Action: &mutationv3.HeaderMutation_Remove{Remove: name}}
}

func addHeaders(e traffic.HeaderEdits) []*corev3.HeaderValueOption {
	var out []*corev3.HeaderValueOption
	for i, h := range slices.Concat(e.Set, e.Add) {
		option := setHeader(h.Name, literal(h.Value))
		option.KeepEmptyValue = h.Value == ""
		if i >= len(e.Set) {
			option.AppendAction = corev3.HeaderValueOption_APPEND_IF_EXISTS_OR_ADD
		}
		out = append(out, option)
	}
	return out
}

// filterConfig is a route's config for the listener's CORS and fault filters.
func (b *builder) filterConfig(p traffic.Policy) map[string]*anypb.Any {
	var config map[string]*anypb.Any // Most routes have none, and so need no map.
	add := func(filter string, m message) {
		if config == nil {
			config = map[string]*anypb.Any{}
		}
		config[filter] = b.pack(m)
	}
	if p.CORS != nil {
		add(corsFilter, cors(*p.CORS))
	}
	if p.Fault != nil {
		add(faultFilter, fault(*p.Fault))
	}
	return config
}

func cors(c traffic.CORS) *corsv3.CorsPolicy {
	out := &corsv3.CorsPolicy{
		AllowMethods:                 strings.Join(c.Methods, ","),
		AllowHeaders:                 strings.Join(c.Headers, ","),
		ExposeHeaders:                strings.Join(c.Expose, ","),
		AllowCredentials:             wrapperspb.Bool(c.Credentials),
		ForwardNotMatchingPreflights: wrapperspb.Bool(c.ForwardUnmatched),
	}
	for _, origin := range c.Origins {
		out.AllowOriginStringMatch = append(out.AllowOriginStringMatch, stringMatcher(origin))
	}
	if c.MaxAge > 0 {
		out.MaxAge = strconv.Itoa(int(c.MaxAge.Seconds()))
	}
	return out
}

func fault(f traffic.Fault) *faultv3.HTTPFault {
	out := &faultv3.HTTPFault{}
	if f.Delay > 0 {
		out.Delay = &delayv3.FaultDelay{
			FaultDelaySecifier: &delayv3.FaultDelay_FixedDelay{FixedDelay: durationpb.New(f.Delay)},
			Percentage:         fraction(f.DelayPercent),
		}
	}
	if f.AbortPercent > 0 {
		out.Abort = &faultv3.FaultAbort{
			ErrorType:  &faultv3.FaultAbort_GrpcStatus{GrpcStatus: f.GRPCStatus},
			Percentage: fraction(f.AbortPercent),
		}
		if f.Status != 0 {
			out.Abort.ErrorType = &faultv3.FaultAbort_HttpStatus{HttpStatus: f.Status}
		}
	}
	return out
}

func fraction(percent float64) *typev3.FractionalPercent {
	percent = min(max(percent, 0), 100)
	return &typev3.FractionalPercent{
		Numerator:   uint32(math.Round(percent * 10_000)),
		Denominator: typev3.FractionalPercent_MILLION,
	}
}
