package catalog

import (
	"bytes"
	"errors"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// ClientAuthority is Authority for the CAs of a gateway's clients. It refuses them if a list of revoked certificates
// comes with them: that is not sent to the proxies, which would let those clients in.
func (o *Objects) ClientAuthority(ref input.Ref) ([]byte, error) {
	if o.HasCRL(ref) {
		return nil, errRevocations
	}
	return o.Authority(ref)
}

// IstioClientAuthority is ClientAuthority, but prefers a Secret's cacert to its ca.crt, as Istio does. The latter may
// then be the issuer of the server's own certificate.
func (o *Objects) IstioClientAuthority(ref input.Ref) ([]byte, error) {
	if ref.Kind != input.KindSecret {
		return o.ClientAuthority(ref)
	}
	secret := o.Secret(ref.ID)
	switch {
	case secret == nil || len(secret.IstioCA) == 0:
		return o.ClientAuthority(ref)
	case secret.HasCRL || bytes.Contains(secret.IstioCA, []byte(crlStart)):
		return nil, errRevocations
	}
	return cleanBundle(secret.IstioCA)
}

var errRevocations = errors.New("has a list of revoked certificates, which is not supported")
