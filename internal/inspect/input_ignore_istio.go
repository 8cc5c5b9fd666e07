package inspect

import (
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// destinationRuleSpec has the fields of a DestinationRule that name credentials.
type destinationRuleSpec struct {
	TrafficPolicy trafficPolicy         `json:"trafficPolicy"`
	Subsets       []destinationRuleSpec `json:"subsets"`
}

type trafficPolicy struct {
	TLS struct {
		CredentialName       string `json:"credentialName"`
		CACertCredentialName string `json:"caCertCredentialName"`
	} `json:"tls"`
	PortLevelSettings []trafficPolicy `json:"portLevelSettings"`
}

func (p trafficPolicy) credentials() []string {
	names := []string{p.TLS.CredentialName, p.TLS.CACertCredentialName}
	for _, entry := range p.PortLevelSettings {
		names = append(names, entry.credentials()...)
	}
	return names
}

// credentialsOfRule lists a DestinationRule's Secrets in the namespace of each gateway, and in its own for the mesh.
func (in *Input) credentialsOfRule(rule input.Ref, istioGateways []istio.Workload) []input.Ref {
	spec := specOf[destinationRuleSpec](in.written[rule])
	names := spec.TrafficPolicy.credentials()
	for _, subset := range spec.Subsets {
		names = append(names, subset.TrafficPolicy.credentials()...)
	}
	var refs []input.Ref
	for _, written := range names {
		if written == "" {
			continue
		}
		refs = append(refs, istio.CredentialObject(written, rule.Namespace, rule.Namespace))
		for _, workload := range istioGateways {
			refs = append(refs, istio.CredentialObject(written, workload.Namespace, rule.Namespace))
		}
	}
	return refs
}
