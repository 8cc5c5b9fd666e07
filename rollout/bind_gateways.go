package rollout

import (
	"cmp"
	"slices"
)

// builtIn stands for a Reader, and goes before any. All Readers may use its gateways.
const builtIn = -1

type declaration struct {
	Gateway
	reader int
}

type servedGateway struct {
	Gateway
	certificates []Certificate
}

func (b *binder) declareBuiltIn() {
	for _, g := range b.options.Gateways {
		b.declared.Add(g.Name, declaration{g, builtIn})
	}
}

func (b *binder) builtIn(name string) *Gateway {
	if i := slices.IndexFunc(b.options.Gateways, func(g Gateway) bool { return g.Name == name }); i >= 0 {
		return &b.options.Gateways[i]
	}
	return nil
}

// chooseGateway is the stage that gives a name to the first gateway that asks for it.
func (b *binder) chooseGateway(name string) {
	declared := b.declared.Get(name)
	if len(declared) == 0 {
		b.out.gateways[name] = nil
		return
	}
	slices.SortStableFunc(declared, func(x, y declaration) int { return x.reader - y.reader })
	first := declared[0]
	for _, other := range declared[1:] {
		b.report(Problem{Code: CodeGatewayNameTaken, Severity: Error, Object: cmp.Or(first.Source, other.Source),
			Cause: "two gateways have the name " + name + ", and only one is served", Fix: "rename one of them"})
	}

	g := &servedGateway{Gateway: first.Gateway}
	g.Withheld = g.Withheld || b.withholding.Len(name) > 0
	if g.Withheld {
		b.withheld.Add(name, struct{}{})
	}
	for _, l := range g.Listeners {
		b.listening.Add(site{gateway: name, port: l.Port}, first.reader)
		b.layouts.Add(tableKey{name, tableName(l.Port, "*")}, layout{port: l.Port})
		g.certificates = append(g.certificates, b.certificatesOf(l)...)
	}
	b.out.gateways[name] = g
}

func (b *binder) certificatesOf(l Listener) (certificates []Certificate) {
	for _, server := range l.TLS {
		for _, id := range server.Secrets {
			if secret := b.objects.secret(id); secret != nil {
				certificates = append(certificates, Certificate{id, secret.Chain, secret.Key})
			}
		}
	}
	return certificates
}
