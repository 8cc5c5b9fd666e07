package catalog

import (
	"bytes"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const crlStart = "BEGIN X509 CRL"

// HasCRL reports whether a list of revoked certificates comes with the CAs of a ConfigMap or a Secret: under a key
// of its own, or among the CAs, where Envoy would heed it too.
func (o *Objects) HasCRL(ref input.Ref) bool {
	if bytes.Contains(o.writtenCA(ref), []byte(crlStart)) {
		return true
	}
	if configMap := o.configMaps[ref.ID]; configMap != nil && ref.Kind == input.KindConfigMap {
		return configMap.HasCRL
	}
	secret := o.secrets[ref.ID]
	return secret != nil && ref.Kind == input.KindSecret && secret.HasCRL
}
