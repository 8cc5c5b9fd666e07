package rollout

import (
	"cmp"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

type boundGateway struct {
	traffic.Gateway
	certificates []traffic.Certificate
}

func (b *binder) declareBuiltIn() {
	for _, g := range b.options.Gateways {
		b.read.Gateways.Add(g.Name, readers.Declaration{Gateway: g, Reader: readers.BuiltIn})
	}
}

// builtIn is nil if no built-in gateway has the name.
func (b *binder) builtIn(name string) *traffic.Gateway {
	for i := range b.options.Gateways {
		if b.options.Gateways[i].Name == name {
			return &b.options.Gateways[i]
		}
	}
	return nil
}

// chooseGateway is the stage that gives a name to the first gateway that asks for it.
func (b *binder) chooseGateway(name string) {
	declared := b.read.Gateways.Get(name)
	if len(declared) == 0 {
		b.result.gateways[name] = nil
		return
	}
	slices.SortStableFunc(declared, func(x, y readers.Declaration) int { return cmp.Compare(x.Reader, y.Reader) })
	first := declared[0]
	for _, other := range declared[1:] {
		b.report(input.Problem{
			Code:     input.CodeGatewayNameTaken,
			Severity: input.Error,
			Object:   cmp.Or(first.Source, other.Source),
			Cause:    "two gateways have the name " + name + ", and only one is served",
			Fix:      "rename one of them",
		})
	}

	g := &boundGateway{Gateway: first.Gateway}
	g.Needs = append(slices.Clip(g.Needs), b.read.Needs(name)...)
	if g.Withheld || b.read.Withhold.Len(name) > 0 {
		g.Withheld = true
		b.withheld.Add(name, struct{}{})
	}
	if g.ClientCredential != "" {
		b.clientCredentials.Add(name, g.ClientCredential)
	}
	servesHTTP := slices.ContainsFunc(g.Listeners, traffic.Listener.ServesHTTP)
	g.Listeners = slices.Clone(g.Listeners)
	for i, l := range g.Listeners {
		at := readers.ListenerID{Gateway: name, Port: l.Port}
		b.read.Forwarding.Add(at, first.Reader)
		if l.ServesHTTP() {
			b.read.Listeners.Add(at, first.Reader)
		}
		// Each listener has a wildcard table, even with no host in it: a proxy's /ready goes by their scopes. But only
		// an HTTP listener makes Envoy ask for any.
		if servesHTTP {
			b.tableHosts.Add(tableID{name, tableName(l.Port, hostname.Any)}, hostGroup{port: l.Port})
		}
		g.certificates = append(g.certificates, b.certificatesOf(l)...)
		b.noteTLSServers(name, l)
		g.Listeners[i] = b.withForwarders(name, l)
	}
	b.result.gateways[name] = g
}

func (b *binder) certificatesOf(l traffic.Listener) []traffic.Certificate {
	var certificates []traffic.Certificate
	for _, server := range slices.Concat(l.TLS, l.Forwarded) {
		for _, id := range server.Secrets {
			if secret := b.objects.Secret(id); secret != nil && len(secret.Chain) > 0 {
				certificates = append(certificates, traffic.Certificate{Secret: id, Chain: secret.Chain, Key: secret.Key})
			}
		}
	}
	return certificates
}
