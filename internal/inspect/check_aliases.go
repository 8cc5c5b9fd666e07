package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// checkAliases compares each alias with the mesh gateway's Service, if a rendered chart has that.
// A server cannot: it does not know the Service in front of its proxies.
func (c *checker) checkAliases() []input.Problem {
	gateway := c.meshService()
	if gateway == nil {
		return nil
	}
	var problems []input.Problem
	for _, e := range c.ofKind(input.KindService) {
		alias := c.service(e.ID)
		if alias != nil && catalog.HasAliasForm(alias) && len(c.rolloutsBehind(e.ID)) > 0 {
			problems = append(problems, checkAlias(e, alias, gateway)...)
		}
	}
	return problems
}

// meshService is nil if the manifests have none.
func (c *checker) meshService() *input.Service {
	if c.options.MeshGateway == "" {
		return nil
	}
	for _, e := range c.ofKind(input.KindService) {
		var service proxyService
		_ = manifest.Decode(e, &service) // A field of the wrong type stays zero.
		if service.gateway(e.Namespace) == c.options.MeshGateway {
			return c.service(e.ID)
		}
	}
	return nil
}

func checkAlias(e *manifest.Entry, alias, gateway *input.Service) []input.Problem {
	written := specOf[struct {
		ExternalName string `json:"externalName"`
	}](e).ExternalName
	// helm template does not know the namespace unless it is told, so only the name counts.
	if !strings.HasPrefix(written, gateway.Name+".") {
		cause := fmt.Sprintf("%q is not the mesh gateway's Service, so callers do not come there", written)
		fix := fmt.Sprintf("write %s.NAMESPACE%s, with the chart's namespace", gateway.Name, mesh.FullSuffix)
		return []input.Problem{warningAt(e, AliasUnreachable, "spec.externalName", cause, fix)}
	}
	var problems []input.Problem
	for _, port := range alias.Ports {
		if !slices.ContainsFunc(gateway.Ports, func(p input.ServicePort) bool { return p.Number == port.Number }) {
			cause := fmt.Sprintf("the mesh gateway's Service has no port %d, so callers cannot connect", port.Number)
			const fix = "add it to the gateway's ports in the chart's values"
			problems = append(problems, warningAt(e, AliasUnreachable, "spec.ports", cause, fix))
		}
	}
	return problems
}
