package istio

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// As in Istio, a port has servers for plain HTTP, or servers with TLS, or one TCP server. The oldest decides.

// takePort reports whether a server can have its port.
func (b *gatewayBuilder) takePort(at listenerKey, kind serverKind) bool {
	older := b.listeners[at.port]
	if kind == tcpServer {
		// Even a refused TCP server keeps its connections from a newer one.
		whole := hostKey{listenerKey: at}
		isFirst := b.kinds[whole] != tcpServer
		b.kinds[whole] = tcpServer
		return isFirst && older == nil
	}
	return older == nil || (!older.TCP && kind.goesBySNI() == older.HasSNI())
}

// withoutTakenHosts leaves each SNI name to an older server of another kind that has it.
func (b *gatewayBuilder) withoutTakenHosts(problems *readers.Collector, hosts []*serverHost) []*serverHost {
	return slices.DeleteFunc(hosts, func(s *serverHost) bool {
		older, taken := b.kinds[s.hostKey]
		if !taken || older == s.kind {
			return false
		}
		cause := fmt.Sprintf("an older server has %s on this port, with another protocol or mode, and keeps it", s.host)
		problems.Fail(IstioServerConflict, s.field+".hosts", cause, "take the host from one of them")
		return true
	})
}

// closeIfRefused gives a refused host a forwarder with no rule, so that no wider server gets its connections.
// One for HTTPS needs that only under a server that forwards: a wider one for HTTPS answers 500.
func (b *gatewayBuilder) closeIfRefused(listener *traffic.Listener, s *serverHost) {
	_, hasChain := b.tlsServers[s.hostKey]
	if hasChain || !listener.HasSNI() || (!b.unforwarded[s.hostKey] && !b.kindAt(s.hostKey).forwards()) {
		return
	}
	closed := traffic.TLSServer{Name: s.host}
	b.tlsServers[s.hostKey] = closed
	listener.Forwarded = append(listener.Forwarded, closed)
}

// kindAt is that of the narrowest working server with TLS that covers a host.
func (b *gatewayBuilder) kindAt(at hostKey) serverKind {
	for pattern := range hostname.Widening(at.host) {
		if kind, found := b.kinds[hostKey{at.listenerKey, pattern}]; found {
			return kind
		}
	}
	return refusedServer
}
