package inspect

import (
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// proxyService is what a check needs of a Service that our Helm chart may have made for a gateway.
type proxyService struct {
	Metadata struct {
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
	Spec struct {
		Type                  string   `json:"type"`
		ExternalIPs           []string `json:"externalIPs"`
		ExternalTrafficPolicy string   `json:"externalTrafficPolicy"`
	} `json:"spec"`
}

// gateway is empty for any other Service.
func (s proxyService) gateway(namespace string) string {
	labels := s.Metadata.Labels
	name, ok := strings.CutPrefix(labels["rollout-xds/proxy"], labels["app.kubernetes.io/instance"]+"-gateway-")
	switch {
	case !ok:
		return ""
	case labels["gateway.networking.k8s.io/gateway-name"] != "":
		return namespace + "/" + name
	}
	return name
}

// hidesPeers reports whether kube-proxy gives connections from outside the address of a node.
func (s proxyService) hidesPeers() bool {
	external := s.Spec.Type == "LoadBalancer" || s.Spec.Type == "NodePort" || len(s.Spec.ExternalIPs) > 0
	return external && s.Spec.ExternalTrafficPolicy != "Local"
}

// checkTrustedRanges warns of each gateway that would judge a node's address, and not its peer's.
func (in *Input) checkTrustedRanges() []input.Problem {
	var problems []input.Problem
	for _, e := range in.ofKind(input.KindService) {
		var service proxyService
		_ = manifest.Decode(e, &service) // A field of the wrong type stays zero.
		gateway := service.gateway(e.Namespace)
		settings := in.settings.Gateway(gateway)
		// A PROXY header carries the peer's address past the node.
		if len(settings.TrustedRanges) == 0 || settings.ProxyProtocol || !service.hidesPeers() {
			continue
		}
		problems = append(problems, newWarning(e.Ref, PeerAddressHidden, "spec.externalTrafficPolicy",
			"gateway "+gateway+" has trustedRanges, but its proxies see a node's address in place of the peer's; "+
				"if the ranges hold that, any client can forge x-forwarded-for",
			"set the gateway's service.externalTrafficPolicy to Local in the chart's values"))
	}
	return problems
}
