package inspect

import (
	"cmp"
	"maps"
	"slices"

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

// withStandInSecrets gives a copy of the Input with a made-up TLS Secret for each that an ignored Problem is about,
// or nil if there is no such Secret. A listener without its Secret serves nothing, so its routes would go unseen.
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
		withSecrets.objects[ref] = &input.Secret{Meta: input.Meta{Ref: ref}, Chain: chain, Key: key}
	}
	return &withSecrets
}

// secretsOf lists all the Secrets that a Gateway names, if the Problem is that one of them cannot be used.
func (in *Input) secretsOf(p input.Problem, istioGateways []istio.Workload) []input.Ref {
	var secrets []input.Ref
	gateway := in.written[p.Object]
	switch p.Code {
	case gatewayapi.CertificateRefInvalid:
		for _, listener := range specOf[gatewaySpec](gateway).Listeners {
			for _, ref := range listener.TLS.CertificateRefs {
				namespace := cmp.Or(ref.Namespace, p.Object.Namespace)
				secrets = append(secrets, refTo(input.KindSecret, namespace, ref.Name))
			}
		}
	case istio.CredentialNotFound:
		// Istio looks for a credential in the namespace of the gateway's pods.
		for _, name := range specOf[istioGatewaySpec](gateway).credentials() {
			for _, workload := range istioGateways {
				secrets = append(secrets, refTo(input.KindSecret, workload.Namespace, name))
			}
		}
	}
	return secrets
}
