package rollout

import (
	"cmp"
	"slices"
	"unique"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// gatewayTLS is what one gateway's proxies bring to TLS with the pods. A rule is resolved once for all gateways, and
// meets this only in a table.
type gatewayTLS struct {
	*binder
	gateway string
	// trustDomain is empty if they have no Istio identity.
	trustDomain string
	// client names the gateway's own Credential, if any.
	client string
}

func (b *binder) tlsOf(gateway string) gatewayTLS {
	return gatewayTLS{b, gateway, b.objects.TrustDomain(gateway), b.clientCredentials.One(gateway)}
}

// fitRule returns the rule itself if the gateway changes nothing in it, as is usual.
func (g gatewayTLS) fitRule(r *rule) *rule {
	backends := g.fitBackends(r.backends)
	mirrors := g.fitBackends(r.mirrors)
	authServers := g.fitBackends(r.authServers)
	if slices.Equal(backends, r.backends) && slices.Equal(mirrors, r.mirrors) && slices.Equal(authServers, r.authServers) {
		return r
	}
	fitted := *r
	fitted.backends = backends
	fitted.mirrors = mirrors
	fitted.authServers = authServers
	return &fitted
}

func (g gatewayTLS) fitBackends(backends []ruleBackend) []ruleBackend {
	backends = slices.Clone(backends)
	for i := range backends {
		backend := &backends[i]
		switch {
		case backend.rollout.Name != "":
			spec := backend.lane.Value()
			spec.stable = g.fitPods(spec.stable)
			spec.canary = g.fitPods(spec.canary)
			backend.lane = unique.Make(spec)
		case backend.cluster != "":
			g.fitService(backend)
		}
	}
	return backends
}

func (g gatewayTLS) fitService(backend *ruleBackend) {
	service := backend.service.Value()
	policy, usable := g.fitPolicy(service.policy)
	switch {
	case !usable:
		backend.cluster = ""
	case policy != service.policy:
		service.policy = policy
		backend.setService(service)
	}
}

func (g gatewayTLS) fitPods(pods backendPods) backendPods {
	policy, usable := g.fitPolicy(pods.filter.policy)
	pods.filter.policy = policy
	if !usable {
		return backendPods{filter: pods.filter, broken: true, lacksTLS: true}
	}
	if pods.foreign != (serviceBackend{}) {
		pods.foreign.policy, _ = g.fitPolicy(pods.foreign.policy)
	}
	return pods
}

// fitPolicy leaves a TLS mode that a Plan may have. If the TLS cannot be had, no request may take the policy.
func (g gatewayTLS) fitPolicy(policy policyID) (fitted policyID, usable bool) {
	tls := policy.tls()
	switch tls.Mode {
	case traffic.NoTLS, exemptTLS:
		return policy.withTLS(traffic.BackendTLS{}), true
	case traffic.UnsaidTLS:
		if g.trustDomain == "" {
			return policy, true
		}
		return policy.withTLS(traffic.BackendTLS{Mode: traffic.SidecarTLS, TrustDomain: g.trustDomain}), true
	case traffic.IstioTLS:
		tls.TrustDomain = g.trustDomain
		usable = g.trustDomain != ""
	case traffic.OwnTLS:
		tls.Client = cmp.Or(tls.Client, g.client)
		usable = g.useCredentials(tls.CA, tls.Client)
	}
	if !usable {
		return policy.withTLS(traffic.BackendTLS{}), false
	}
	return policy.withTLS(tls), true
}

// credentialID is a Credential on one gateway.
type credentialID struct{ gateway, name string }

// useCredentials gives them to the gateway, if they all exist. An empty name is none.
func (g gatewayTLS) useCredentials(names ...string) bool {
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	for _, name := range names {
		if !g.read.Credentials.Has(name) {
			return false
		}
	}
	for _, name := range names {
		g.usedCredentials.Add(credentialID{g.gateway, name}, struct{}{})
	}
	return true
}

// bindCredential is the stage that hands on a Credential's content. A rotation wakes no other job of bind's.
func (b *binder) bindCredential(id credentialID) {
	b.result.credentials[id] = nil
	if b.usedCredentials.Len(id) > 0 && b.read.Credentials.Has(id.name) {
		b.result.credentials[id] = new(b.read.Credentials.One(id.name))
	}
}
