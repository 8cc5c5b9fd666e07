package explain

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// serverFor finds the most specific TLS server for a name. It is the zero value if there is none.
func serverFor(servers []traffic.TLSServer, name string) traffic.TLSServer {
	for pattern := range hostname.Widening(name) {
		if i := slices.IndexFunc(servers, func(s traffic.TLSServer) bool { return s.Name == pattern }); i >= 0 {
			return servers[i]
		}
	}
	return traffic.TLSServer{}
}

// servers gives the TLS servers that the request's SNI name and its host belong to.
func (c candidate) servers() (bySNI, byHost traffic.TLSServer) {
	return serverFor(c.listener.TLS, c.req.sni), serverFor(c.listener.TLS, c.req.host)
}

// isMisdirected reports whether the request's host does not take it on a connection with its SNI name.
func (c candidate) isMisdirected() bool {
	bySNI, byHost := c.servers()
	if bySNI.Name == "" || byHost.Name == "" {
		return false
	}
	return bySNI.Clients != byHost.Clients || (c.listener.Isolated && bySNI.Name != byHost.Name)
}

// tlsNotes say what stands between the client and the routes.
func (c candidate) tlsNotes() []string {
	if len(c.listener.TLS) == 0 {
		return nil
	}
	bySNI, byHost := c.servers()
	notes := c.handshakeNotes(bySNI)
	if c.isMisdirected() {
		const format = "on %s, the URL leads to the TLS server for %s, but the Host belongs to the one for %s"
		notes = append(notes, fmt.Sprintf(format, c.port(), bySNI.Name, byHost.Name))
	}
	return notes
}

// handshakeNotes take the server that the SNI name belongs to.
func (c candidate) handshakeNotes(server traffic.TLSServer) []string {
	switch {
	case server.Name == "" && c.req.sni == "":
		return []string{c.port() + " closes a connection with no SNI name, as is one to an IP address"}
	case server.Name == "":
		return []string{fmt.Sprintf("%s closes a connection with the SNI name %q", c.port(), c.req.sni)}
	case server.Clients != traffic.ClientCheck{}:
		return []string{fmt.Sprintf("for %s, %s %s", server.Name, c.port(), server.Clients.Describe())}
	}
	return nil
}

func (c candidate) port() string {
	return fmt.Sprintf("port %d of gateway %s", c.listener.Port, c.gateway.Name)
}
