package catalog

import "github.com/rollout-xds/rollout-xds/rollout/input"

// HasCRL reports whether a list of revoked certificates comes with the CAs of a ConfigMap or a Secret.
func (o *Objects) HasCRL(ref input.Ref) bool {
	o.Changes(ref.Kind).Read(ref.ID)
	if configMap := o.configMaps[ref.ID]; configMap != nil && ref.Kind == input.KindConfigMap {
		return configMap.HasCRL
	}
	secret := o.secrets[ref.ID]
	return secret != nil && ref.Kind == input.KindSecret && secret.HasCRL
}
