package rollout

import (
	"cmp"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// Istio's injector gives each pod with a sidecar this label.
const (
	sidecarLabel = "security.istio.io/tlsMode"
	sidecarValue = "istio"
)

func accountOrDefault(name string) string { return cmp.Or(name, "default") }

// withIdentity is for an endpoint of a cluster with Istio's mutual TLS.
func withIdentity(e traffic.Endpoint, pod *input.Pod) traffic.Endpoint {
	e.Account = accountOrDefault(pod.ServiceAccount)
	e.Sidecar = pod.Labels[sidecarLabel] == sidecarValue
	return e
}

// withAccounts names the identities that a cluster's pods may have. Envoy can check only those that are in the cluster,
// so a new one makes a new cluster.
func (id policyID) withAccounts(accounts func() []string) policyID {
	tls := id.tls()
	if !tls.IsIstio() || tls.Names != "" {
		return id
	}
	tls.Accounts = traffic.NewNames(accounts()...)
	return id.withTLS(tls)
}

// accounts includes the template's, so that the cluster stays the same from before the first pod until after the last.
func (rev *revision) accounts() []string {
	accounts := []string{rev.account}
	for _, pod := range rev.pods {
		accounts = append(accounts, accountOrDefault(pod.ServiceAccount))
	}
	return accounts
}

func accountsOf(lists ...[]traffic.Endpoint) func() []string {
	return func() []string {
		var accounts []string
		for _, endpoints := range lists {
			for _, e := range endpoints {
				accounts = append(accounts, e.Account)
			}
		}
		return accounts
	}
}
