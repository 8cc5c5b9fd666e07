package snapshot

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	earlyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/early_header_mutation/header_mutation/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// A filter chain labels each request with what it knows of the connection, and the table of the request's host
// judges the labels. So a chain knows of no other, and stays as it is when servers come and go.
//
// The labels are headers, as a route cannot test that filter state differs from a value. A client cannot write
// them: every listener first drops all of x-envoy-*, as those of earlier releases did.
const (
	// serverLabel is SERVER/AUTHORITY: and sniLabel is SNI/AUTHORITY:. The colon ends a host with or without a port.
	serverLabel = labelPrefix + "server"
	sniLabel    = labelPrefix + "sni"
	// checkLabel is the ID of the ClientCheck.
	checkLabel = labelPrefix + "check"

	labelPrefix = "x-envoy-rollout-"
)

// plainHost is a name or an address, and perhaps a port. Envoy has dropped one trailing dot by then.
const plainHost = `(?i)([-\w]+(\.[-\w]+)*|\[[0-9a-f:.]+\])(:\d*)?`

var connectionLabels = []string{serverLabel, sniLabel, checkLabel}

// labelRequests makes the connection manager that of one server.
func (b *builder) labelRequests(m *hcmv3.HttpConnectionManager, server traffic.TLSServer, isolated bool) {
	var headers []*corev3.HeaderValueOption
	if isolated {
		headers = append(headers,
			setHeader(serverLabel, literal(server.Name)+"/%REQ(:authority)%:"),
			setHeader(sniLabel, "%REQUESTED_SERVER_NAME%/%REQ(:authority)%:"))
	}
	if id := server.Clients.ID(); id != "" {
		headers = append(headers, setHeader(checkLabel, id))
	}
	b.setEarlyHeaders(m, "labels", headers...)
}

// setEarlyHeaders sets headers before a route is chosen, and after the client's x-envoy-* are dropped.
func (b *builder) setEarlyHeaders(m *hcmv3.HttpConnectionManager, name string, headers ...*corev3.HeaderValueOption) {
	if len(headers) == 0 {
		return
	}
	config := &earlyv3.HeaderMutation{}
	for _, header := range headers {
		config.Mutations = append(config.Mutations, writeMutation(header))
	}
	m.EarlyHeaderMutationExtensions = append(m.EarlyHeaderMutationExtensions, b.extension(Reserved+"."+name, config))
}

// labelsToRemove keeps the labels from the pods.
func labelsToRemove(t traffic.Table) []string {
	if slices.ContainsFunc(t.Hosts, func(h traffic.Host) bool { return h.Admission != nil }) {
		return connectionLabels
	}
	return nil
}

// anyLabel keeps them from an authorisation server, which is asked before a table removes them.
func anyLabel() *matcherv3.ListStringMatcher {
	label := stringMatcher(traffic.Text{Op: traffic.Prefix, Value: labelPrefix})
	return &matcherv3.ListStringMatcher{Patterns: []*matcherv3.StringMatcher{label}}
}

// misdirectedRoutes go ahead of a host's own, and answer 421 on the connections that it does not admit.
func misdirectedRoutes(names []string, a *traffic.Admission) []*routev3.Route {
	if a == nil {
		return nil
	}
	otherCheck := hasLabel(checkLabel)
	if a.Check != "" {
		otherCheck = headerMatcher(traffic.Condition{
			Name:   checkLabel,
			Text:   traffic.Text{Op: traffic.Exact, Value: a.Check},
			Invert: true,
		})
	}
	routes := []*routev3.Route{misdirected(otherCheck)}
	if a.PlainHost {
		text := traffic.Text{Op: traffic.Regex, Value: plainHost}
		routes = append(routes, misdirected(headerMatcher(traffic.Condition{Name: ":authority", Text: text, Invert: true})))
	}
	if len(a.Servers) == 0 {
		return routes
	}
	server := a.Servers[0]
	isOneServer := !slices.ContainsFunc(a.Servers, func(other string) bool { return other != server })
	isOneName := len(names) == 1 && !hostname.IsWildcard(names[0])
	if isOneServer && hostname.IsWildcard(server) && !isOneName {
		return append(routes, outsideWildcard(server)...)
	}
	return append(routes, outsideOwnServer(names, a.Servers))
}

// A connection stays on the chain that it was opened on, even when a more specific server is added for its SNI name.
// Nothing would close it, so the next two go by the SNI name as well. Both pass a connection with no label, which is
// from a listener of an earlier release.

// outsideOwnServer is for exact hosts. It passes a request whose SNI name is its host, or led to its host's server.
func outsideOwnServer(names, servers []string) *routev3.Route {
	conditions := []*routev3.HeaderMatcher{hasLabel(serverLabel)}
	for i, name := range names {
		conditions = append(conditions, lacksPrefix(sniLabel, name+"/"+name+":"))
		if hostname.IsWildcard(servers[i]) {
			conditions = append(conditions, lacksPrefix(serverLabel, servers[i]+"/"+name+":"))
		}
	}
	// A host that leaves or joins a shared table uses it for a moment without being one of its names.
	if len(names) > 1 {
		conditions = append(conditions, asksForOneOf(names))
	}
	return misdirected(conditions...)
}

func asksForOneOf(hosts []string) *routev3.HeaderMatcher {
	var quoted []string
	for _, host := range hosts {
		quoted = append(quoted, regexp.QuoteMeta(host))
	}
	text := traffic.Text{Op: traffic.Regex, Value: "(?i)(?:" + strings.Join(quoted, "|") + ")(?::.*)?"}
	return headerMatcher(traffic.Condition{Name: ":authority", Text: text})
}

// outsideWildcard passes a connection to the server, or to a wider one with an SNI name that fits this one.
func outsideWildcard(server string) []*routev3.Route {
	notAsWide := []*routev3.HeaderMatcher{hasLabel(serverLabel)}
	for pattern := range hostname.Widening(server) {
		notAsWide = append(notAsWide, lacksPrefix(serverLabel, pattern+"/"))
	}
	routes := []*routev3.Route{misdirected(notAsWide...)}
	if server == hostname.Any {
		return routes
	}
	otherSNI := &routev3.HeaderMatcher{
		Name:        sniLabel,
		InvertMatch: true,
		HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: &matcherv3.StringMatcher{
			MatchPattern: &matcherv3.StringMatcher_Contains{Contains: strings.TrimPrefix(server, "*") + "/"},
			IgnoreCase:   true,
		}},
	}
	return append(routes, misdirected(hasLabel(serverLabel), lacksPrefix(serverLabel, server+"/"), otherSNI))
}

func misdirected(conditions ...*routev3.HeaderMatcher) *routev3.Route {
	match := routeMatch(traffic.Match{})
	match.Headers = conditions
	return &routev3.Route{
		Name:   "misdirected",
		Match:  match,
		Action: respond(traffic.Response{Status: http.StatusMisdirectedRequest}),
	}
}

func hasLabel(name string) *routev3.HeaderMatcher {
	return headerMatcher(traffic.Condition{Name: name, Text: traffic.Text{Op: traffic.Present}})
}

func lacksPrefix(name, prefix string) *routev3.HeaderMatcher {
	text := traffic.Text{Op: traffic.Prefix, Value: prefix, IgnoreCase: true}
	return headerMatcher(traffic.Condition{Name: name, Text: text, Invert: true})
}
