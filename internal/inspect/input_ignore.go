package inspect

import (
	"cmp"
	"maps"
	"slices"
	"unique"

	"k8s.io/client-go/util/cert"

	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Ignoring gives an Input whose Plan, Render and Explain leave out the Problems that the options ignore.
// Check takes the options itself, because it also lists what it ignored.
func (in *Input) Ignoring(o CheckOptions) *Input {
	ignored := o.ignoredAmong(in.simulateBefore().problems())
	ignoring := *in
	if withSecrets := in.withStandInSecrets(ignored, o.IstioGateways); withSecrets != nil {
		ignoring = *withSecrets
	}
	ignoring.ignore = o.Ignore
	return &ignoring
}

func (o CheckOptions) ignores(p input.Problem) bool { return slices.Contains(o.Ignore, p.Code) }

func (o CheckOptions) ignoredAmong(problems []input.Problem) []input.Problem {
	var ignored []input.Problem
	for _, p := range problems {
		if o.ignores(p) {
			ignored = append(ignored, p)
		}
	}
	return ignored
}

// withStandInSecrets gives a copy of the Input with a made-up TLS Secret or CA for each that an ignored Problem is
// about, or nil if there is none. A listener without its Secret serves nothing, so its routes would go unseen.
func (in *Input) withStandInSecrets(ignored []input.Problem, istioGateways []istio.Workload) *Input {
	var missing []input.Ref
	for _, p := range ignored {
		missing = append(missing, in.secretsOf(p, istioGateways)...)
	}
	if len(missing) == 0 {
		return nil
	}
	chain, key, err := cert.GenerateSelfSignedCertKey("stand-in.invalid", nil, nil)
	if err != nil {
		return nil
	}
	withSecrets := *in
	withSecrets.objects = maps.Clone(in.objects)
	for _, ref := range missing {
		meta := input.Meta{Ref: ref}
		switch ref.Kind {
		case input.KindSecret:
			withSecrets.objects[ref] = &input.Secret{Meta: meta, Chain: chain, Key: key, CA: chain}
		case input.KindConfigMap:
			withSecrets.objects[ref] = &input.ConfigMap{Meta: meta, CA: unique.Make(string(chain))}
		}
	}
	return &withSecrets
}

// secretsOf lists all the Secrets that a Gateway or a ListenerSet names, or the CAs of a policy, if the Problem is that
// one of them cannot be used.
func (in *Input) secretsOf(p input.Problem, istioGateways []istio.Workload) []input.Ref {
	var secrets []input.Ref
	gateway := in.written[p.Object]
	switch p.Code {
	case gatewayapi.CertificateRefInvalid:
		spec := specOf[gatewaySpec](gateway)
		if ref := spec.TLS.Backend.ClientCertificateRef; ref.Name != "" {
			secrets = append(secrets, ref.withDefaults(input.KindSecret, p.Object.Namespace))
		}
		for _, listener := range spec.Listeners {
			for _, ref := range listener.TLS.CertificateRefs {
				namespace := cmp.Or(ref.Namespace, p.Object.Namespace)
				secrets = append(secrets, refTo(input.KindSecret, namespace, ref.Name))
			}
		}
	case gatewayapi.CACertificateRefInvalid:
		if p.Object.Kind == input.KindGateway {
			return specOf[gatewaySpec](gateway).TLS.Frontend.authorities(p.Object.Namespace)
		}
		for _, ref := range specOf[tlsPolicySpec](in.written[p.Object]).Validation.CACertificateRefs {
			secrets = append(secrets, refTo(ref.Kind, p.Object.Namespace, ref.Name))
		}
	case istio.CredentialNotFound:
		if p.Object.Kind == input.KindDestinationRule {
			return in.credentialsOfRule(p.Object, istioGateways)
		}
		secrets = specOf[istioGatewaySpec](gateway).authorities(istioGateways)
		// Istio looks for a credential in the namespace of the gateway's pods.
		for _, name := range specOf[istioGatewaySpec](gateway).credentials() {
			for _, workload := range istioGateways {
				secrets = append(secrets, refTo(input.KindSecret, workload.Namespace, name))
			}
		}
	}
	return secrets
}

// tlsPolicySpec has the field of a BackendTLSPolicy that names its CAs.
type tlsPolicySpec struct {
	Validation struct {
		CACertificateRefs []gatewayReference `json:"caCertificateRefs"`
	} `json:"validation"`
}
