package inspect

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/client-go/util/cert"

	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// Ignoring gives an Input whose results leave out the Problems with these codes. A check counts them, and so takes them itself.
func (in *Input) Ignoring(o CheckOptions) *Input {
	s, _ := in.at(Before) // It fails only for a step.
	ignored := slices.DeleteFunc(s.problems(), func(p rollout.Problem) bool { return !slices.Contains(o.Ignore, p.Code) })
	with := *cmp.Or(in.withStandInSecrets(ignored, o.IstioGateways), in)
	with.ignore = o.Ignore
	return &with
}

// withStandInSecrets makes up the TLS Secrets that the ignored Problems miss. It is nil if they miss none.
func (in *Input) withStandInSecrets(ignored []rollout.Problem, workloads []istio.Workload) *Input {
	var missing []rollout.Ref
	for _, p := range ignored {
		switch p.Code {
		case gatewayapi.CertificateRefInvalid:
			for _, l := range specOf[gatewaySpec](in.written[p.Object]).Listeners {
				for _, ref := range l.TLS.CertificateRefs {
					missing = append(missing, refTo(rollout.KindSecret, cmp.Or(ref.Namespace, p.Object.Namespace), ref.Name))
				}
			}
		case istio.CredentialNotFound:
			for _, name := range specOf[istioGatewaySpec](in.written[p.Object]).credentials() {
				for _, w := range workloads {
					missing = append(missing, refTo(rollout.KindSecret, w.Namespace, name))
				}
			}
		}
	}
	if len(missing) == 0 {
		return nil
	}
	chain, key, err := cert.GenerateSelfSignedCertKey("stand-in.invalid", nil, nil)
	if err != nil {
		return nil
	}
	with := *in
	with.objects = maps.Clone(in.objects)
	for _, ref := range missing {
		with.objects[ref] = &rollout.Secret{Meta: rollout.Meta{Ref: ref}, Chain: chain, Key: key}
	}
	return &with
}
