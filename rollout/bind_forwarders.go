package rollout

import (
	"cmp"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// To bind and derive, a forwarder is a table with one host and at most one rule. Only its name tells it apart.

// withForwarders gives a listener its forwarders' tables, and a TLS server for each name that only a route has.
func (b *binder) withForwarders(gateway string, l traffic.Listener) traffic.Listener {
	if !l.TCP && len(l.Forwarded) == 0 {
		return l
	}
	at := readers.ListenerID{Gateway: gateway, Port: l.Port}
	claims := b.forwardClaims(at)
	if l.TCP {
		b.addForwarder(at, traffic.TLSServer{}, claims[""])
		return l
	}
	declared := map[string]traffic.TLSServer{}
	for _, server := range l.Forwarded {
		declared[server.Name] = server
	}
	// Envoy would reject the listener if two of its servers had one name.
	for _, server := range l.TLS {
		delete(claims, server.Name)
	}
	l.Forwarded = slices.Clone(l.Forwarded)
	for name := range claims {
		if server, found := narrowestServer(declared, name); found && server.Name != name {
			server.Name = name
			l.Forwarded = append(l.Forwarded, server)
		}
	}
	slices.SortFunc(l.Forwarded, func(x, y traffic.TLSServer) int { return cmp.Compare(x.Name, y.Name) })
	for _, server := range l.Forwarded {
		b.addForwarder(at, server, claims[server.Name])
		b.useClientCA(gateway, server)
	}
	return l
}

// forwardClaims has one claim for each SNI name that a rule asks for, unless its object is over a limit.
func (b *binder) forwardClaims(at readers.ListenerID) map[string][]admittedClaim {
	claims := map[string][]admittedClaim{}
	for _, f := range b.read.Forwards.Get(at) {
		summary := b.summaries.One(f.Rules)
		if summary == nil {
			continue
		}
		c := admittedClaim{rules: f.Rules, cost: summary.cost}
		b.ruleCopies.Add(f.Rules.Source, ruleSetCopies{claim: c, listener: at, copies: 1, isForwarder: true})
		if !b.isOverLimit(c) {
			claims[f.SNI] = []admittedClaim{c}
		}
	}
	return claims
}

func narrowestServer(servers map[string]traffic.TLSServer, name string) (traffic.TLSServer, bool) {
	for pattern := range hostname.Widening(name) {
		if server, found := servers[pattern]; found {
			return server, true
		}
	}
	return traffic.TLSServer{}, false
}

func (b *binder) addForwarder(at readers.ListenerID, server traffic.TLSServer, claims []admittedClaim) {
	id := tableID{at.Gateway, server.Filter(at.Port)}
	b.tableHosts.Add(id, hostGroup{port: at.Port, hosts: []string{server.Name}, claims: claims})
}

// buildForwarder is buildTable for a forwarder. It exists even with no rule, as its listener waits for it.
func (b *binder) buildForwarder(id tableID, group hostGroup) *boundTable {
	rules := b.rulesOf(group, b.tlsOf(id.gateway))
	sni := group.hosts[0]
	host := boundHost{names: []string{traffic.ForwarderName(group.port, sni)}, rules: rules[:min(len(rules), 1)]}
	b.noteRolloutUses(id, host)
	b.noteServiceUses(id, host)
	return &boundTable{port: group.port, hosts: []boundHost{host}, sni: sni}
}
