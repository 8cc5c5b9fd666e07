package snapshot

import (
	"net/http"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// A pod may close an idle connection just as a request goes out on it. Envoy cannot tell that from a pod that died
// with the request half done, so by default only an idempotent request is retried after a reset.
//
// A retry policy that tested the method would end the other methods' retries altogether. There are two ways round it:
//
//   - A second route for the other methods. That costs a request next to nothing, but doubles the routes.
//   - A header that Envoy merges into the policy. That costs a request about 5% more CPU, and the host as much memory
//     as a few routes do.
//
// So a host with up to maxDoubled such routes takes the first, and a larger one the second.
const (
	maxDoubled = 8

	retryOnHeader = "x-envoy-retry-on"
	onReset       = "reset"
)

var (
	// idempotent are the methods that RFC 9110 lets a proxy send again. GET is first, as it is tested most.
	idempotent = []string{
		http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodPut, http.MethodDelete, http.MethodTrace,
	}
	idempotentRetry = &traffic.Retry{Attempts: defaultAttempts, On: append(slices.Clip(neverSent), onReset)}
)

// retriesResets is false for a rule with its own retries, and for a rescued one, whose methods say what may be sent
// twice. It is also false with a time limit for each try, whose end Envoy counts as a reset: a slow pod would get each
// request three times.
func retriesResets(r traffic.Route) bool {
	return forwards(r) && r.Policy.Retry == nil && r.Rescue == nil && r.Policy.TryTimeout == 0
}

// retriesByHeader reports whether a host has too many routes to double.
func retriesByHeader(routes []traffic.Route) bool {
	count := 0
	for _, r := range routes {
		if retriesResets(r) {
			count++
		}
	}
	return count > maxDoubled
}

// doubles reports whether r needs a second route, for the methods that are not idempotent.
func (h hostDefaults) doubles(r traffic.Route) bool { return !h.retriesByHeader && retriesResets(r) }

// forIdempotent gives r the retries of the requests that its second route leaves to it.
func (h hostDefaults) forIdempotent(r traffic.Route) traffic.Route {
	if h.doubles(r) {
		r.Policy.Retry = idempotentRetry
	}
	return r
}

// forOtherMethods narrows r to the methods that are not idempotent. One regex would cost Envoy more than these tests.
func forOtherMethods(r traffic.Route) traffic.Route {
	r.Match.Headers = slices.Clip(r.Match.Headers)
	for _, method := range idempotent {
		r.Match.Headers = append(r.Match.Headers, traffic.Condition{
			Name:   ":method",
			Text:   traffic.Text{Op: traffic.Exact, Value: method},
			Invert: true,
		})
	}
	return r
}

// setRetryHeader names the condition through a virtual cluster, which is Envoy's cheapest test of a request outside
// its routes. All other requests are in the virtual cluster "other", and Envoy ignores a condition of that name.
func setRetryHeader(host *routev3.VirtualHost) {
	// Virtual clusters have statistics under their host's name. With one name, all hosts share them.
	host.Name = Reserved
	host.VirtualClusters = []*routev3.VirtualCluster{{
		Name: onReset,
		Headers: []*routev3.HeaderMatcher{headerMatcher(traffic.Condition{
			Name: ":method",
			Text: traffic.Text{Op: traffic.Regex, Value: strings.Join(idempotent, "|")},
		})},
	}}
	host.RequestHeadersToAdd = append(host.RequestHeadersToAdd, retryHeader("%VIRTUAL_CLUSTER_NAME%"))
}

// retryHeader yields to an earlier one, and a route's edits come before its host's.
func retryHeader(format string) *corev3.HeaderValueOption {
	option := setHeader(retryOnHeader, format)
	option.AppendAction = corev3.HeaderValueOption_ADD_IF_ABSENT
	return option
}
