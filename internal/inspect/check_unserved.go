package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// unserved is the warning for an object that is not served, and the flag that would serve it, if any.
type unserved struct {
	warning input.Problem
	flag    string
}

// checkServed gives the server's own Problems, and warns of each object that no gateway serves.
// A Gateway's warning stands for its routes too.
func (c *checker) checkServed() []input.Problem {
	found := slices.Concat(c.unservedGateways(), c.unservedListenerSets(), c.unservedIstioGateways())
	for _, route := range c.routeObjects {
		if route.Kind == input.KindVirtualService {
			found = append(found, c.unservedVirtualService(route)...)
		} else {
			found = append(found, c.unservedGatewayRoute(route)...)
		}
	}
	var warnings []input.Problem
	flags := map[input.Ref]string{}
	for _, u := range found {
		warnings = append(warnings, u.warning)
		flags[u.warning.Object] = u.flag
	}
	routesTo := c.unservedRoutesByRollout(flags)
	return slices.Concat(
		c.serverProblemsWithFlags(routesTo),
		warnings,
		c.unreadKinds(),
		c.missingListedRoutes(),
		c.unservedRollouts(routesTo),
	)
}

const meshForwardsNothing = "a mesh gateway serves only HTTP and gRPC"

// unservedGatewayRoute warns of each parent on which a Gateway API route is not checked.
func (c *checker) unservedGatewayRoute(route routeObject) []unserved {
	var found []unserved
	warn := func(field, cause, fix string) {
		found = append(found, unserved{warning: warningAt(route.Entry, RouteNotServed, field, cause, fix)})
	}
	if len(route.parents) == 0 {
		warn("spec.parentRefs", "it has no parent, so it is not checked", "name a Gateway")
	}
	for _, p := range route.parents {
		hasListeners := p.Kind == input.KindGateway || p.Kind == input.KindListenerSet
		switch {
		case hasListeners && c.objects[p.Ref] == nil:
			cause := fmt.Sprintf("%s is not among the manifests, so the route is not checked there", p.Ref)
			warn(p.field, cause, c.fixForMissing(p.Ref))
		case !hasListeners && forwards(route.Kind):
			cause := fmt.Sprintf("this parent is a %s, and %s, so the route is not served there", p.Kind, meshForwardsNothing)
			warn(p.field, cause, "give it a Gateway as a parent")
		case p.Kind == input.KindService && c.options.MeshGateway == "":
			const cause = "this parent is a Service, and there is no mesh gateway, so the route is not checked there"
			warn(p.field, cause, "to serve it, pass "+c.meshFlag())
		case !hasListeners && !c.isServed(route.Ref) && !c.serverReports(route.Ref, gatewayapi.RouteNotAttached):
			cause := fmt.Sprintf("the route is not served for this %s, so it is not checked", p.Kind)
			warn(p.field, cause, `give it a Gateway as a parent, or a Service of the group ""`)
		}
	}
	return found
}

// unservedVirtualService gives at most one warning. It leaves a missing Gateway to the reader, which reports it.
func (c *checker) unservedVirtualService(route routeObject) []unserved {
	const code = istio.VirtualServiceNotServed
	alreadyReported := c.serverReports(route.Ref, code) || c.serverReports(route.Ref, istio.UnsupportedIstioField)
	if c.isServed(route.Ref) || alreadyReported {
		return nil
	}
	if route.unservable != "" {
		return []unserved{{warning: warningAt(route.Entry, code, "", route.unservable, "keep that traffic on Istio")}}
	}
	if !c.lacksMeshGateway(route) {
		return nil
	}
	flag := c.meshFlag()
	warning := warningAt(route.Entry, code, route.parents[0].field,
		"it is only for the mesh, and there is no mesh gateway, so it is not checked",
		"to serve it, pass "+flag)
	return []unserved{{warning, flag}}
}

func (c *checker) lacksMeshGateway(route routeObject) bool {
	return route.isOnlyForMesh() && c.options.MeshGateway == ""
}

// meshFlag is what to pass to get a mesh gateway.
func (c *checker) meshFlag() string {
	if len(c.options.Gateways) == 0 {
		return "--gateway mesh=0.0.0.0:10000 --mesh-gateway mesh"
	}
	return "--mesh-gateway " + c.options.Gateways[0].Name
}

// unservedRoute is a route object that leads to a Rollout and is not served, and the flag that would serve it, if any.
type unservedRoute struct {
	route input.Ref
	flag  string
}

// fix is for the Problem of the Rollout that the route leads to.
func (u unservedRoute) fix() string {
	if u.flag == "" {
		return fmt.Sprintf("see why %s is not served", u.route)
	}
	return fmt.Sprintf("to serve the %s that leads to it, pass %s", u.route.Kind, u.flag)
}

// unservedRoutesByRollout picks one such route for each Rollout that has any, and prefers one that a flag would serve.
// flags has the flag of each Gateway that is not served.
func (c *checker) unservedRoutesByRollout(flags map[input.Ref]string) map[input.ID]unservedRoute {
	routesTo := map[input.ID]unservedRoute{}
	for _, route := range c.routeObjects {
		if c.isServed(route.Ref) {
			continue
		}
		candidate := unservedRoute{route.Ref, c.flagToServe(route, flags)}
		for _, b := range route.backends {
			for _, r := range c.rolloutsBehind(b.service) {
				if routesTo[r.ID].flag == "" {
					routesTo[r.ID] = candidate
				}
			}
		}
	}
	return routesTo
}

func (c *checker) flagToServe(route routeObject, flags map[input.Ref]string) string {
	if route.unservable != "" {
		return ""
	}
	for _, p := range route.parents {
		if flag := flags[c.gatewayOf(p.Ref)]; flag != "" {
			return flag
		}
	}
	if c.lacksMeshGateway(route) {
		return c.meshFlag()
	}
	return ""
}

// serverProblemsWithFlags gives the server's Problems. Where a server can only guess which flag would serve
// a Rollout, it puts in the exact one.
func (c *checker) serverProblemsWithFlags(routesTo map[input.ID]unservedRoute) []input.Problem {
	var problems []input.Problem
	for _, p := range c.serverProblems {
		aboutRolloutsVirtualService := p.Code == istio.VirtualServiceNotServed && p.Object.Kind == input.KindRollout
		if aboutRolloutsVirtualService && strings.Contains(p.Fix, "--mesh-gateway") {
			continue // The VirtualService has a warning of its own.
		}
		if route := routesTo[p.Object.ID]; p.Code == input.CodeNotServed && route.flag != "" {
			p.Fix = route.fix()
		}
		problems = append(problems, p)
	}
	return problems
}

// unservedRollouts warns of each Rollout that is not ours.
func (c *checker) unservedRollouts(routesTo map[input.ID]unservedRoute) []input.Problem {
	const cause = "it does not name the plugin " + input.PluginName +
		", and no served route leads to it, so its traffic is not checked"
	const fixWithoutRoute = "give it hosts in the annotation " + input.ConfigAnnotation +
		", or make it the backend of an HTTPRoute or a VirtualService"
	var problems []input.Problem
	for _, r := range c.rollouts {
		if c.isOurs(r) {
			continue
		}
		fix := fixWithoutRoute
		if route, ok := routesTo[r.ID]; ok {
			fix = route.fix()
		}
		problems = append(problems, newWarning(r.Ref, RolloutNotServed, "", cause, fix))
	}
	return problems
}

// checkAnythingServed warns if no traffic was checked at all.
func (c *checker) checkAnythingServed() []input.Problem {
	// Our own chart has no traffic: its settings are what there is to check.
	onlyChart := len(c.chartConfigs()) > 0 && len(c.rollouts) == 0 && len(c.routeObjects) == 0
	if !c.hasPaths || onlyChart || len(c.servedRoutes) > 0 || len(c.forwarders) > 0 {
		return nil
	}
	return []input.Problem{newWarning(input.Ref{}, NothingServed, "",
		"no route is served, so no traffic was checked",
		"pass the Rollouts together with their Gateways, routes and Services")}
}
