package inspect

import (
	"path"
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
		written := s.TLS.CACertCredentialName
		if rest, ok := strings.CutPrefix(written, "configmap://"); ok {
			namespace, name, _ := strings.Cut(rest, "/")
			refs = append(refs, refTo(input.KindConfigMap, namespace, strings.TrimSuffix(name, "-cacert")))
		} else if written != "" {
			for _, workload := range istioGateways {
				refs = append(refs, refTo(input.KindSecret, workload.Namespace, path.Base(written)))
			}
		}
	}
	return refs
}
