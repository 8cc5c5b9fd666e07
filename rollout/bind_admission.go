package rollout

import (
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// tlsPort is a listener with TLS.
type tlsPort struct{ isolated, checksDiffer bool }

// tlsServer is as much of a TLSServer as a table needs. The zero value is no server.
type tlsServer struct{ name, check string }

// noteTLSServers indexes each server by itself, so that one more wakes only the jobs of the hosts that it covers.
func (b *binder) noteTLSServers(gateway string, l traffic.Listener) {
	if len(l.TLS) == 0 {
		return
	}
	checksDiffer := slices.ContainsFunc(l.TLS, func(s traffic.TLSServer) bool { return s.Clients != l.TLS[0].Clients })
	b.tlsPorts.Add(readers.ListenerID{Gateway: gateway, Port: l.Port}, tlsPort{l.Isolated, checksDiffer})
	for _, server := range l.TLS {
		b.tlsServers.Add(listenerHost(gateway, l.Port, server.Name), tlsServer{server.Name, server.Clients.ID()})
		b.useClientCA(gateway, server)
	}
}

func (b *binder) useClientCA(gateway string, server traffic.TLSServer) {
	if server.Clients.CA != "" {
		b.usedCredentials.Add(credentialID{gateway, server.Clients.CA}, struct{}{})
	}
}

// serverOf finds the most specific TLS server that covers a host.
func (b *binder) serverOf(at readers.ListenerID, host string) tlsServer {
	for pattern := range hostname.Widening(host) {
		if server := b.tlsServers.One(readers.ListenerHost{ListenerID: at, Host: pattern}); server.name != "" {
			return server
		}
	}
	return tlsServer{}
}

// appendAdmission adds what hosts must have in common to share their routes: the check, and any wildcard
// server. Those with a server of their own may share, or a route on many listeners would be copied for each.
func (b *binder) appendAdmission(text []byte, at readers.ListenerHost) []byte {
	if !b.tlsPorts.Has(at.ListenerID) {
		return text
	}
	server := b.serverOf(at.ListenerID, at.Host)
	text = append(text, server.check...)
	if !b.tlsPorts.One(at.ListenerID).isolated {
		return text
	}
	// The server "*" adds nothing, so its tables keep the names that earlier releases gave them.
	if suffix, isWildcard := strings.CutPrefix(server.name, "*"); isWildcard {
		return append(text, suffix...)
	}
	return append(text, " own"...)
}

// admissionOf is for hosts that share their routes. It is nil on a listener without TLS.
func (b *binder) admissionOf(at readers.ListenerID, hosts []string) *traffic.Admission {
	if !b.tlsPorts.Has(at) {
		return nil
	}
	admission := &traffic.Admission{Check: b.serverOf(at, hosts[0]).check}
	port := b.tlsPorts.One(at)
	admission.PlainHost = port.checksDiffer && hostname.IsWildcard(hosts[0])
	if port.isolated {
		for _, host := range hosts {
			admission.Servers = append(admission.Servers, b.serverOf(at, host).name)
		}
	}
	return admission
}

// admissionOfOthers is for the hosts with no routes. It is nil if they belong to no server, and so always get 404.
func (b *binder) admissionOfOthers(at readers.ListenerID) *traffic.Admission {
	if !b.tlsPorts.Has(at) || b.serverOf(at, hostname.Any).name == "" {
		return nil
	}
	return b.admissionOf(at, []string{hostname.Any})
}
