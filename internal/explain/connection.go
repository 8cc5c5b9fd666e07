package explain

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Connection is what a listener does with a connection in which it reads no request.
// With neither a Forwarder nor HTTP, no server has the SNI name, and the connection is closed.
type Connection struct {
	// Forwarder names the one that takes it. If the Answer has no Destinations, that closes it.
	Forwarder string `json:"forwarder,omitempty"`
	// TLS is "passthrough" or "terminated", for the forwarder of an SNI name.
	TLS string `json:"tls,omitempty"`
	// HTTP says that the listener would read requests, of which a tcp:// or tls:// URL says nothing.
	HTTP bool `json:"http,omitempty"`
}

// OnlyForwarded reports whether a Rollout gets connections and no requests. No header or mirror route, guard or
// rescue can then act.
func OnlyForwarded(served []traffic.Placement) bool {
	isHost := func(name string) bool { return !traffic.IsForwarder(name) }
	hasHost := func(at traffic.Placement) bool { return slices.ContainsFunc(at.Hosts, isHost) }
	return len(served) > 0 && !slices.ContainsFunc(served, hasHost)
}

// IsConnection reports whether the URL is tcp:// or tls://.
func (r Request) IsConnection() bool {
	u, ok := parseURL(r.URL)
	return ok && (u.Scheme == "tcp" || u.Scheme == "tls")
}

// finishConnection is the end of parse, for a connection.
func (r Request) finishConnection(req *parsedRequest, u *url.URL) error {
	hasPath := strings.TrimSuffix(u.Path, "/") != "" || u.RawQuery != ""
	switch {
	case hasPath || len(r.Headers) > 0 || cmp.Or(r.Method, http.MethodGet) != http.MethodGet:
		return errors.New("a connection has no path, method or header; for a request, use http:// or https://")
	case req.port == 0 && (!req.tls || u.Port() != ""):
		return fmt.Errorf("%q needs a port from 1 to 65535, as in tcp://db.example.com:5432", r.URL)
	case !req.tls:
		req.sni = ""
	}
	return nil
}

// findConnection reports whether the listener would read no request of the client's. It then also sets host, unless
// the URL has nothing to do with this listener.
func (c *candidate) findConnection() bool {
	l := c.listener
	// Envoy gives a connection to the most specific name, whether that is forwarded or not.
	c.server = serverFor(slices.Concat(l.TLS, l.Forwarded), c.req.sni)
	isForwarded := slices.ContainsFunc(l.Forwarded, func(s traffic.TLSServer) bool { return s.Name == c.server.Name })
	onItsPort := l.Port == cmp.Or(c.req.port, c.req.defaultPort())
	isMeant := onItsPort
	switch {
	case l.TCP:
		c.connection = &Connection{Forwarder: traffic.ForwarderName(l.Port, "")}
	case isForwarded:
		c.connection = &Connection{Forwarder: traffic.ForwarderName(l.Port, c.server.Name), TLS: "passthrough"}
		if len(c.server.Secrets) > 0 {
			c.connection.TLS = "terminated"
		}
		// A balancer in front may change the port, but not the name.
		isMeant = onItsPort || (c.req.tls && (c.server.Name != hostname.Any || c.forwarderRoute() != nil))
	case !l.ServesHTTP():
		c.connection = &Connection{}
	case c.req.isConnection:
		c.connection = &Connection{HTTP: len(l.TLS) == 0 || c.server.Name != ""}
	default:
		return false
	}
	if isMeant {
		c.host = cmp.Or(c.server.Name, hostname.Any)
	}
	return true
}

func (c candidate) forwarderRoute() *traffic.Route {
	for _, f := range c.plan.Forwarders {
		if f.Name == c.connection.Forwarder {
			return f.Route
		}
	}
	return nil
}

func (c candidate) followConnection(server Server) (Answer, []string) {
	a := Answer{Gateway: c.gateway.Name, Port: c.listener.Port, Host: c.host, Connection: c.connection}
	a.Route = c.forwarderRoute()
	if a.Route != nil && a.Route.Policy.Respond == nil {
		a.addDestinations(server, c.plan)
	}
	var notes []string
	if !c.listener.TCP && !c.connection.HTTP {
		notes = c.handshakeNotes(c.server)
	}
	if c.connection.Forwarder != "" && !c.req.isConnection {
		notes = append(notes, c.port()+" forwards the whole connection, so its path, method and headers play no part")
	}
	if c.connection.TLS != "" && !c.req.isConnection && !c.req.tls {
		notes = append(notes, c.port()+" takes only TLS, so this is the answer for https://")
	}
	return a, notes
}

// unservedNotes are for a URL that no listener takes. hosts are the names that are served for HTTP.
func unservedNotes(server Server, req *parsedRequest, hosts []string) []string {
	if !req.isConnection {
		return []string{unknownHostNote(req.host, hosts)}
	}
	var names []string
	for _, gateway := range server.Gateways() {
		for _, f := range server.Plan(gateway.Name).Forwarders {
			names = append(names, f.Name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	const most = 8
	switch {
	case len(names) == 0:
		return []string{"no gateway serves a TCP or TLS listener"}
	case len(names) > most:
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return []string{"the gateways forward " + strings.Join(names, ", ") + "; these ports include any --port-offset"}
}
