package inspect

import (
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// frontendSpec has the fields of a Gateway's tls.frontend that name CAs. Each entry has the form of a BackendTLSPolicy.
type frontendSpec struct {
	Default tlsPolicySpec `json:"default"`
	PerPort []struct {
		TLS tlsPolicySpec `json:"tls"`
	} `json:"perPort"`
}

func (f frontendSpec) authorities(namespace string) []input.Ref {
	written := f.Default.Validation.CACertificateRefs
	for _, entry := range f.PerPort {
		written = append(written, entry.TLS.Validation.CACertificateRefs...)
	}
	var refs []input.Ref
	for _, ref := range written {
		refs = append(refs, ref.withDefaults(input.KindConfigMap, namespace))
	}
	return refs
}

// authorities lists what the servers name as their caCertCredentialName.
func (g istioGatewaySpec) authorities(istioGateways []istio.Workload) []input.Ref {
	var refs []input.Ref
	for _, s := range g.Servers {
		if s.TLS.CACertCredentialName == "" {
			continue
		}
		for _, workload := range istioGateways {
			ref := istio.CredentialObject(s.TLS.CACertCredentialName, workload.Namespace, "")
			if ref.Kind == input.KindConfigMap {
				ref.Name = strings.TrimSuffix(ref.Name, "-cacert")
			}
			refs = append(refs, ref)
		}
	}
	return refs
}
