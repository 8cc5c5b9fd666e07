package inspect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/snapshot"
)

// headerUse is a header that routing depends on, and the field that names it.
type headerUse struct {
	field string
	name  string
}

// checkHeaders warns of each served match and sticky that depends on a header that the proxy drops.
func (c *checker) checkHeaders() []input.Problem {
	const (
		matchEffect  = "this match never sees it"
		stickyEffect = "no user stays on one side"
	)
	var problems []input.Problem
	stickyHeaders := c.stickyHeaders()
	for _, r := range c.rollouts {
		if !c.isOurs(r) || explain.OnlyForwarded(c.sim.State(r.ID).Served) {
			continue
		}
		sticky := headerUse{field: configField(r, "sticky"), name: stickyHeaders[r.ID]}
		problems = append(problems, c.warnOfDropped(r.Ref, matchEffect, stepHeaders(r)...)...)
		problems = append(problems, c.warnOfDropped(r.Ref, stickyEffect, sticky)...)
	}
	problems = append(problems, c.checkHashedHeaders()...)
	for _, route := range c.routeObjects {
		if c.servesHTTP(route.Ref) {
			problems = append(problems, c.warnOfDropped(route.Ref, matchEffect, route.headers...)...)
		}
	}
	return problems
}

// checkHashedHeaders reports on the Rollout or the Service whose pods are chosen by a header that the proxy drops.
func (c *checker) checkHashedHeaders() (problems []input.Problem) {
	for _, gateway := range c.sim.Gateways() {
		for _, e := range c.sim.Plan(gateway.Name).Endpoints {
			if e.Policy == nil {
				continue
			}
			cause, fix := describeDrop(e.Policy.Balancer.Key.Header, c.settings.Gateway(gateway.Name))
			parts, _ := e.Cluster.Parts()
			p := newWarning(parts.Owner, DroppedHeader, "", cause+", so no request keeps to one pod by its hash", fix)
			if cause != "" && !slices.Contains(problems, p) {
				problems = append(problems, p)
			}
		}
	}
	return problems
}

// warnOfDropped warns once of each use, if any gateway that serves the object drops the header.
func (c *checker) warnOfDropped(object input.Ref, effect string, uses ...headerUse) []input.Problem {
	var problems []input.Problem
	for _, use := range uses {
		name := strings.ToLower(use.name)
		// The proxy writes these two itself, so a route can test them.
		writtenByProxy := name == "x-envoy-external-address" || name == "x-envoy-internal"
		isTokenClaim := strings.HasPrefix(name, "@")
		if writtenByProxy || isTokenClaim {
			continue
		}
		for _, settings := range c.settingsFor(object) {
			if cause, fix := describeDrop(name, settings); cause != "" {
				problems = append(problems, newWarning(object, DroppedHeader, use.field, cause+", so "+effect, fix))
				break
			}
		}
	}
	return problems
}

// describeDrop gives no cause for a header that reaches the routes.
func describeDrop(name string, settings snapshot.Settings) (cause, fix string) {
	reason := explain.WhyDropped(name, settings)
	if reason == "" {
		return "", ""
	}
	cause = fmt.Sprintf("the proxy drops a client's %s before it routes, as %s", name, reason)
	if explain.IsRefused(name, settings) {
		cause = fmt.Sprintf("the proxy refuses a request with %s, as %s", name, reason)
	}
	if dashed := strings.ReplaceAll(name, "_", "-"); explain.WhyDropped(dashed, settings) == "" {
		return cause, "use " + dashed + ", here and in the clients"
	}
	return cause, "use another header"
}

// settingsFor gives the settings of each gateway that serves a route object or a Rollout, or else the defaults.
func (c *checker) settingsFor(object input.Ref) []snapshot.Settings {
	gateways := slices.Clone(c.servedOn[object])
	if state := c.sim.State(object.ID); state != nil && object.Kind == input.KindRollout {
		for _, place := range state.Served {
			gateways = append(gateways, place.Gateway)
		}
	}
	if len(gateways) == 0 {
		return []snapshot.Settings{{}}
	}
	var all []snapshot.Settings
	for _, name := range gateways {
		all = append(all, c.settings.Gateway(name))
	}
	return all
}

// stickyHeaders gives the header of each served Rollout that is sticky by one.
func (c *checker) stickyHeaders() map[input.ID]string {
	headers := map[input.ID]string{}
	for _, routes := range c.servedRoutes {
		for _, route := range routes {
			if route.Sticky.Header != "" {
				headers[route.Rollout] = route.Sticky.Header
			}
		}
	}
	return headers
}

// stepHeaders lists the headers that a Rollout's header and mirror routes test.
func stepHeaders(r *input.Rollout) []headerUse {
	var uses []headerUse
	for i, step := range r.Steps() {
		stepField := jsonfield.Index(stepsField, i)
		if route := step.SetHeaderRoute; route != nil {
			for j, match := range route.Match {
				matchField := jsonfield.Index(stepField+".setHeaderRoute.match", j)
				uses = append(uses, headerUse{matchField + ".headerName", match.HeaderName})
			}
		}
		if route := step.SetMirrorRoute; route != nil {
			for j, match := range route.Match {
				matchField := jsonfield.Index(stepField+".setMirrorRoute.match", j)
				uses = append(uses, headerKeys(matchField+".headers", match.Headers)...)
			}
		}
	}
	return uses
}

// headerKeys lists the headers of a field that maps their names to tests.
func headerKeys[Test any](field string, tests map[string]Test) []headerUse {
	var uses []headerUse
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		uses = append(uses, headerUse{field + "." + name, name})
	}
	return uses
}

// configField is where a Rollout sets a key of our config.
func configField(r *input.Rollout, key string) string { return configOf(r).Field(key) }

func configOf(r *input.Rollout) *config.Config {
	annotation := r.Annotations[input.ConfigAnnotation]
	return new(config.Read(&annotation, r.Routing(), &report.List{}))
}
