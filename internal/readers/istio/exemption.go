package istio

import (
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// isExempt reports whether pods with a sidecar get plain text, even from a gateway with an identity.
func (c *peerCheck) isExempt(pods readers.Pods) bool {
	if c.disablesTLSFor(pods.Source, pods.Service, pods.Port) {
		return true
	}
	if !c.policies.exist() {
		return false
	}
	template := withSubsetLabels(pods.Template, pods.Subset)
	modes := c.policies.modesOf(pods.Namespace, template.Labels)
	return modes.onPort(portNumber(template, pods.Target)).mode == disabled
}

// disablesTLSFor is false for a VirtualService, whose backends carry what their own DestinationRules say.
func (c *peerCheck) disablesTLSFor(source input.Ref, service input.ID, port int32) bool {
	return source.Kind != input.KindVirtualService && service.Name != "" && c.disablesTLS(service, port)
}

// needExemptions is the stage that keeps a gateway from sending mutual TLS to exempt pods while it cannot know them.
func (c *peerCheck) needExemptions(gateway traffic.Gateway) {
	if c.TrustDomain(gateway.Name) != "" {
		c.Need(gateway.Name, input.Ref{Kind: input.KindPeerAuthentication})
		c.Need(gateway.Name, input.Ref{Kind: input.KindDestinationRule})
	}
}
