package inspect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

// dropped says why a client's header never reaches the routes, or is empty if it does. The name is
// in lower case. An end-to-end test holds this to the listener that package snapshot builds.
func dropped(name string) string {
	switch {
	case strings.Contains(name, "_"):
		return "its name has an underscore"
	case strings.HasPrefix(name, "x-envoy-"),
		slices.Contains([]string{"x-request-id", "x-rollout-mirror", "x-rollout-scope", "x-forwarded-client-cert"}, name):
		return "only a proxy may write it"
	case slices.Contains([]string{"keep-alive", "proxy-connection", "transfer-encoding"}, name):
		return "it is for one hop only"
	}
	return ""
}

// inlineHeaders are those for which Envoy keeps a single value.
var inlineHeaders = strings.Fields(`accept accept-encoding access-control-request-headers access-control-request-method
	authorization cache-control content-encoding content-type grpc-timeout if-match if-modified-since if-none-match
	if-range if-unmodified-since origin pragma referer user-agent via x-client-trace-id x-forwarded-for x-forwarded-host
	x-forwarded-port x-forwarded-proto`)

// joiner is what Envoy puts between the values of a repeated header, or empty if it keeps them apart.
// Clients split their cookies over HTTP/2, so that is the protocol assumed for those.
func joiner(name string) string {
	switch {
	case name == "cookie":
		return "; "
	case slices.Contains(inlineHeaders, name):
		return ","
	}
	return ""
}

// forwardedBy gives the request with the forwarding headers that a listener's routes see.
func (q *request) forwardedBy(gateway string, l rollout.Listener, s snapshot.Settings) (*request, []string) {
	const proto, chain = "x-forwarded-proto", "x-forwarded-for"
	seen := *q
	seen.headers = maps.Clone(q.headers)
	var notes []string
	for _, name := range []string{proto, chain} {
		switch _, sent := q.headers[name]; {
		case !sent || s.TrustedHops > 0:
		case len(s.TrustedRanges) > 0:
			notes = append(notes, fmt.Sprintf("gateway %s keeps %s only from a peer in its trustedRanges %v, as is assumed here", gateway, name, s.TrustedRanges))
		default:
			delete(seen.headers, name)
			notes = append(notes, fmt.Sprintf("the proxy overwrites %s, as the settings of gateway %s have no trustedHops or trustedRanges", name, gateway))
		}
	}
	scheme := "http"
	if len(l.TLS) > 0 {
		scheme = "https"
	}
	if seen.headers[proto] == nil {
		seen.headers[proto] = []string{scheme}
	}
	// An HTTP/1 request has no scheme of its own, so Envoy takes a valid one from the header.
	if claimed := strings.ToLower(seen.headers[proto][0]); claimed == "http" || claimed == "https" {
		scheme = claimed
	}
	seen.headers[":scheme"] = []string{scheme}
	return &seen, notes
}
