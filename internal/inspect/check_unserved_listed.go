package inspect

import (
	"cmp"
	"fmt"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// missingListedRoutes warns of each route that the Gateway API plugin's config names, and the manifests lack.
func (c *checker) missingListedRoutes() []input.Problem {
	var problems []input.Problem
	for _, r := range c.rollouts {
		for _, route := range listedRoutes(r) {
			if c.objects[route.Ref] == nil {
				cause := fmt.Sprintf("%s is not among the manifests, so its traffic is not checked", route.Ref)
				problems = append(problems, newWarning(r.Ref, RouteNotServed, route.field, cause, c.fixForMissing(route.Ref)))
			}
		}
	}
	return problems
}

// listedRoute is a route that a Rollout names, and the field that does.
type listedRoute struct {
	field string
	input.Ref
}

func listedRoutes(r *input.Rollout) []listedRoute {
	var config input.GatewayAPIPluginConfig
	if jsonfield.Unmarshal(r.Routing().Plugins[input.GatewayAPIPlugin], &config) != nil {
		return nil
	}
	var routes []listedRoute
	add := func(kind input.Kind, key, one string, many []input.Named) {
		field := routingField + ".plugins." + input.GatewayAPIPlugin + "." + key
		namespace := cmp.Or(config.Namespace, r.Namespace)
		if one != "" {
			routes = append(routes, listedRoute{field, refTo(kind, namespace, one)})
		}
		for i, route := range many {
			if route.Name != "" {
				routes = append(routes, listedRoute{jsonfield.Index(field+"s", i), refTo(kind, namespace, route.Name)})
			}
		}
	}
	add(input.KindHTTPRoute, "httpRoute", config.HTTPRoute, config.HTTPRoutes)
	add(input.KindGRPCRoute, "grpcRoute", config.GRPCRoute, config.GRPCRoutes)
	add(input.KindTCPRoute, "tcpRoute", config.TCPRoute, config.TCPRoutes)
	add(input.KindTLSRoute, "tlsRoute", config.TLSRoute, config.TLSRoutes)
	return routes
}
