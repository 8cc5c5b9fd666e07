package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

const (
	forwardedProto = "x-forwarded-proto"
	forwardedFor   = "x-forwarded-for"
	requestID      = "x-request-id"
)

var (
	proxyOnlyHeaders = []string{
		requestID, "x-rollout-id", "x-rollout-mirror", "x-rollout-scope", valid.GuardHeader, "x-forwarded-client-cert",
	}
	hopByHopHeaders = []string{"keep-alive", "proxy-connection", "transfer-encoding"}
	// inlineHeaders are those for which Envoy keeps a single value.
	inlineHeaders = strings.Fields(`
		accept accept-encoding access-control-request-headers access-control-request-method authorization
		cache-control content-encoding content-type grpc-timeout if-match if-modified-since if-none-match
		if-range if-unmodified-since origin pragma referer user-agent via x-client-trace-id x-forwarded-for
		x-forwarded-host x-forwarded-port x-forwarded-proto x-request-id`)
)

// WhyDropped says why a client's header never reaches the routes, or is empty if it does. The name must be
// in lower case. An end-to-end test compares this with the listener that package snapshot builds.
func WhyDropped(name string, settings snapshot.Settings) string {
	switch {
	case strings.Contains(name, "_") && settings.UnderscoreHeaders != snapshot.Keep:
		return "its name has an underscore"
	case name == requestID && settings.KeepRequestID:
		return ""
	case strings.HasPrefix(name, "x-envoy-") || slices.Contains(proxyOnlyHeaders, name):
		return "only a proxy may write it"
	case slices.Contains(hopByHopHeaders, name):
		return "it is for one hop only"
	}
	return ""
}

// IsRefused reports whether a header is not just dropped, but gets its whole request refused.
func IsRefused(name string, settings snapshot.Settings) bool {
	return settings.UnderscoreHeaders == snapshot.Reject && strings.Contains(name, "_")
}

// separator is what Envoy puts between the values of a repeated header, or empty if it keeps them apart.
// Envoy joins cookies only over HTTP/2. That is where clients split them, so it is the protocol assumed.
func separator(name string) string {
	switch {
	case name == "cookie":
		return "; "
	case slices.Contains(inlineHeaders, name):
		return ","
	}
	return ""
}

// withForwardingHeaders gives a copy of the request, with the X-Forwarded headers and the scheme that one
// listener's routes see. The notes say what became of the client's own.
func (req *parsedRequest) withForwardingHeaders(
	gateway string, listener traffic.Listener, settings snapshot.Settings,
) (*parsedRequest, []string) {
	forwarded := *req
	forwarded.headers = maps.Clone(req.headers)
	var notes []string
	for _, name := range []string{forwardedProto, forwardedFor, requestID} {
		_, sent := req.headers[name]
		keptFromAll := name == requestID && settings.KeepRequestID && len(settings.TrustedRanges) == 0
		if !sent || settings.TrustedHops > 0 || keptFromAll {
			continue
		}
		if len(settings.TrustedRanges) > 0 {
			const format = "gateway %s keeps %s only from a peer in its trustedRanges %v, as is assumed here"
			notes = append(notes, fmt.Sprintf(format, gateway, name, settings.TrustedRanges))
			continue
		}
		delete(forwarded.headers, name)
		const format = "the proxy overwrites %s, as the settings of gateway %s have no trustedHops or trustedRanges"
		notes = append(notes, fmt.Sprintf(format, name, gateway))
	}
	forwarded.setScheme(listener)
	return &forwarded, notes
}

// setScheme writes :scheme, and X-Forwarded-Proto if the request has none.
func (req *parsedRequest) setScheme(listener traffic.Listener) {
	scheme := "http"
	if len(listener.TLS) > 0 {
		scheme = "https"
	}
	if req.headers[forwardedProto] == nil {
		req.headers[forwardedProto] = []string{scheme}
	}
	// An HTTP/1 request has no scheme of its own, so Envoy takes a valid one from the header.
	claimed := strings.ToLower(req.headers[forwardedProto][0])
	if claimed == "http" || claimed == "https" {
		scheme = claimed
	}
	req.headers[":scheme"] = []string{scheme}
}
