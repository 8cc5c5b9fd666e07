package explain

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// serverFor finds the most specific TLS server for a name. It is the zero value if there is none.
func serverFor(listener traffic.Listener, name string) traffic.TLSServer {
	for pattern := range hostname.Widening(name) {
		if i := slices.IndexFunc(listener.TLS, func(s traffic.TLSServer) bool { return s.Name == pattern }); i >= 0 {
			return listener.TLS[i]
		}
	}
	return traffic.TLSServer{}
}

// servers gives the TLS servers that the request's SNI name and its host belong to.
func (c candidate) servers() (bySNI, byHost traffic.TLSServer) {
	return serverFor(c.listener, c.req.sni), serverFor(c.listener, c.req.host)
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
	port := fmt.Sprintf("port %d of gateway %s", c.listener.Port, c.gateway.Name)
	var notes []string
	switch {
	case bySNI.Name == "" && c.req.sni == "":
		notes = append(notes, port+" closes a connection with no SNI name, as is one to an IP address")
	case bySNI.Name == "":
		notes = append(notes, fmt.Sprintf("%s closes a connection with the SNI name %q", port, c.req.sni))
	case bySNI.Clients != traffic.ClientCheck{}:
		notes = append(notes, fmt.Sprintf("for %s, %s %s", bySNI.Name, port, bySNI.Clients.Describe()))
	}
	if c.isMisdirected() {
		const format = "on %s, the URL leads to the TLS server for %s, but the Host belongs to the one for %s"
		notes = append(notes, fmt.Sprintf(format, port, bySNI.Name, byHost.Name))
	}
	return notes
}
