package inspect

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// checker holds what the checks compare: the manifests as they are written, and what a server makes of them.
type checker struct {
	*Input
	sim           *simulation
	istioGateways []istio.Workload
	// routeObjects are all that are written, whether they are served or not.
	routeObjects []routeObject

	// serverProblems are those that a server would report. The checks do not repeat them.
	serverProblems   []input.Problem
	serverProblemsOf map[input.Ref][]input.Problem
	// servedRoutes are the HTTP routes of all gateways, by the object that they come from.
	servedRoutes map[input.Ref][]traffic.Route
	// servedOn names the gateways that have those routes.
	servedOn map[input.Ref][]string
	// forwarders are those of all gateways that have a route, by the object that it comes from.
	forwarders map[input.Ref][]traffic.Forwarder
	ours       map[input.ID]bool

	// namedBy has, for each Service, the Rollouts whose strategy names it.
	namedBy map[input.ID][]*input.Rollout
	// selectedBy caches, for each other Service, the Rollouts whose pods it selects.
	selectedBy map[input.ID][]*input.Rollout
}

// newChecker takes a simulation at Before.
func newChecker(sim *simulation, istioGateways []istio.Workload) *checker {
	c := &checker{
		Input:            sim.in,
		sim:              sim,
		istioGateways:    istioGateways,
		routeObjects:     sim.in.readRouteObjects(),
		serverProblems:   sim.problems(),
		serverProblemsOf: map[input.Ref][]input.Problem{},
		servedRoutes:     map[input.Ref][]traffic.Route{},
		servedOn:         map[input.Ref][]string{},
		forwarders:       sim.forwarders(),
		ours:             map[input.ID]bool{},
		namedBy:          map[input.ID][]*input.Rollout{},
		selectedBy:       map[input.ID][]*input.Rollout{},
	}
	for _, p := range c.serverProblems {
		c.serverProblemsOf[p.Object] = append(c.serverProblemsOf[p.Object], p)
	}
	for _, gateway := range sim.Gateways() {
		for _, table := range sim.Plan(gateway.Name).Tables {
			for _, host := range table.Hosts {
				c.addServed(gateway.Name, host.Routes)
			}
		}
	}
	for _, r := range c.rollouts {
		c.ours[r.ID] = sim.State(r.ID) != nil
		for _, service := range catalog.NamedServices(r) {
			c.namedBy[service.ID] = append(c.namedBy[service.ID], r)
		}
	}
	return c
}

func (c *checker) addServed(gateway string, routes []traffic.Route) {
	for _, route := range routes {
		c.servedRoutes[route.Source] = append(c.servedRoutes[route.Source], route)
		if !slices.Contains(c.servedOn[route.Source], gateway) {
			c.servedOn[route.Source] = append(c.servedOn[route.Source], gateway)
		}
	}
}

// serverReports is true if a server has a Problem of this code for an object.
func (c *checker) serverReports(object input.Ref, code input.Code) bool {
	return slices.ContainsFunc(c.serverProblemsOf[object], func(p input.Problem) bool { return p.Code == code })
}

// isServed reports whether any gateway has a route from an object, for requests or for connections.
func (c *checker) isServed(object input.Ref) bool {
	return c.servesHTTP(object) || c.forwarders[object] != nil
}

func (c *checker) servesHTTP(object input.Ref) bool { return c.servedRoutes[object] != nil }

// isOurs reports whether a Rollout asks to be served, or a served route leads to it.
func (c *checker) isOurs(r *input.Rollout) bool { return c.ours[r.ID] }

// rolloutsBehind lists the Rollouts that name a Service, or else those whose pods it selects.
func (c *checker) rolloutsBehind(id input.ID) []*input.Rollout {
	if named := c.namedBy[id]; named != nil {
		return named
	}
	if selected, cached := c.selectedBy[id]; cached {
		return selected
	}
	service := c.service(id)
	if service == nil {
		return nil
	}
	var selected []*input.Rollout
	for _, r := range c.rollouts {
		if r.Namespace != id.Namespace {
			continue
		}
		template, _ := c.templateOf(r)
		if catalog.SelectsTemplate(service, template.Labels) {
			selected = append(selected, r)
		}
	}
	c.selectedBy[id] = selected
	return selected
}

// fixForMissing words the fix for an object that is not among the manifests. It offers one that may have been meant.
func (c *checker) fixForMissing(missing input.Ref) string {
	var names []string
	for _, e := range c.ofKind(missing.Kind) {
		if e.Name == missing.Name {
			const format = "there is one in the namespace %s: correct the namespace, or pass its file too"
			return fmt.Sprintf(format, e.Namespace)
		}
		if e.Namespace == missing.Namespace {
			names = append(names, e.Name)
		}
	}
	return "pass its file too, or " + spelling.DidYouMean(missing.Name, names, "correct the name")
}
