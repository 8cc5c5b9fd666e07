package main

import (
	"fmt"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// routing is how requests reach a Rollout.
type routing int

const (
	// ownHost and sharedHost are in the Rollout's config. On the shared host each has a path.
	ownHost routing = iota
	sharedHost
	// httpRoute is an HTTPRoute with a host of its own, and argoHTTPRoute one that Argo's Gateway API plugin writes too.
	httpRoute
	argoHTTPRoute
	// hostlessRoute is an HTTPRoute with a path and no hostnames.
	hostlessRoute
	// virtualService has a DestinationRule, and Argo's Istio router writes both.
	virtualService
)

// The names of a world's two Gateway objects.
const (
	publicGateway = "public"
	istioGateway  = "istio"
)

func (r routing) usesHTTPRoute() bool {
	return r == httpRoute || r == argoHTTPRoute || r == hostlessRoute
}

// strategy is the fields of a Rollout's canary strategy, but for its steps.
func (r routing) strategy(name string) string {
	services := fmt.Sprintf(`"stableService": "%[1]s", "canaryService": "%[1]s-canary", `, name)
	plugin := func(plugin, config string) string {
		return fmt.Sprintf(`"trafficRouting": {"plugins": {%q: {%s}}}`, plugin, config)
	}
	switch r {
	case ownHost:
		return plugin(input.PluginName, fmt.Sprintf(`"hosts": [%q]`, hostOf(name)))
	case sharedHost:
		return plugin(input.PluginName, fmt.Sprintf(`"hosts": [%q], "pathPrefix": "/%s"`, hostOf("shared"), name))
	case argoHTTPRoute:
		return services + plugin(lab.GatewayAPIPluginName, fmt.Sprintf(`"httpRoute": %q`, name))
	case virtualService:
		return fmt.Sprintf(`"trafficRouting": {"istio": {"virtualService": {"name": %[1]q},
			"destinationRule": {"name": %[1]q, "stableSubsetName": "stable", "canarySubsetName": "canary"}}}`, name)
	default:
		return services + plugin(input.PluginName, "")
	}
}

// gateway is the one whose proxies serve the Rollout.
func (a *app) gateway() string {
	switch {
	case a.routing.usesHTTPRoute():
		return a.namespace + "/" + publicGateway
	case a.routing == virtualService:
		return a.namespace + "/" + istioGateway
	default:
		return lab.DefaultGateway
	}
}

// createRoutes writes the Services and route objects of a Rollout that has revisions.
func (a *app) createRoutes() {
	switch {
	case a.routing.usesHTTPRoute():
		a.createService(a.name, a.name)
		a.createService(a.name+"-canary", a.name)
		a.create(httpRouteKind, a.name, a.httpRouteSpec(a.name, usualRule))
	case a.routing == virtualService:
		a.createService(a.name, a.name)
		a.create(destinationRuleKind, a.name, a.destinationRuleSpec(a.canary.hash))
		a.create(virtualServiceKind, a.name, a.virtualServiceSpec(a.name, usualRule))
	}
}

// createService makes a headless one, which spares the API server an address.
func (w *world) createService(name, app string) {
	w.create(serviceKind, name, fmt.Sprintf(`"spec": {"clusterIP": "None", "selector": {"app": %q},
		"ports": [{"name": "http", "port": 80, "targetPort": "http"}]}`, app))
}

// rule is what can differ in the one rule of a route object.
type rule struct{ timeoutSeconds, canaryWeight int }

var usualRule = rule{timeoutSeconds: 30}

// httpRouteSpec leads the host of a name to the Rollout.
func (a *app) httpRouteSpec(name string, r rule) string {
	hosts := fmt.Sprintf("[%q]", hostOf(name))
	path := "/"
	if a.routing == hostlessRoute {
		hosts = "[]"
		path += name
	}
	return fmt.Sprintf(`"spec": {"parentRefs": [{"name": %q}], "hostnames": %s, "rules": [{
		"matches": [{"path": {"type": "PathPrefix", "value": %q}}], "timeouts": {"request": "%ds"},
		"backendRefs": [{"name": "%[5]s", "port": 80, "weight": %[6]d},
			{"name": "%[5]s-canary", "port": 80, "weight": %[7]d}]}]}`,
		publicGateway, hosts, path, r.timeoutSeconds, a.name, 100-r.canaryWeight, r.canaryWeight)
}

// virtualServiceSpec leads the host of a name to the Rollout.
func (a *app) virtualServiceSpec(name string, r rule) string {
	return fmt.Sprintf(`"spec": {"gateways": [%q], "hosts": [%q], `+
		`"http": [{"name": "primary", "timeout": "%ds", "route": %s}]}`,
		istioGateway, hostOf(name), r.timeoutSeconds, a.destinations(r.canaryWeight))
}

func (a *app) destinations(canaryWeight int) string {
	return fmt.Sprintf(`[{"destination": {"host": %[1]q, "subset": "stable"}, "weight": %[2]d}, `+
		`{"destination": {"host": %[1]q, "subset": "canary"}, "weight": %[3]d}]`,
		a.name, 100-canaryWeight, canaryWeight)
}

func (a *app) destinationRuleSpec(canaryHash string) string {
	return fmt.Sprintf(`"spec": {"host": %q, "subsets": [`+
		`{"name": "stable", "labels": {%[2]q: %[3]q}}, {"name": "canary", "labels": {%[2]q: %[4]q}}]}`,
		a.name, input.HashLabel, a.stable.hash, canaryHash)
}

// setHosts replaces the hosts in the Rollout's config with those of the names.
func (a *app) setHosts(names ...string) {
	hosts := list(len(names), func(i int) string { return fmt.Sprintf("%q", hostOf(names[i])) })
	a.patch(rolloutKind, a.name, trafficRouting(pluginConfig(`"hosts": `+hosts)))
}

// trafficRouting is the patch of a Rollout that merges fields into its trafficRouting.
func trafficRouting(fields string) string {
	return `"spec": {"strategy": {"canary": {"trafficRouting": {` + fields + `}}}}`
}

func pluginConfig(fields string) string {
	return fmt.Sprintf(`"plugins": {%q: {%s}}`, input.PluginName, fields)
}
