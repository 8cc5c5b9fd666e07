package inspect

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// checkSteps finds the header and mirror routes that a Rollout's steps set, and that can never act.
func checkSteps(r *input.Rollout, walk Walk) []input.Problem {
	var problems []input.Problem
	steps := r.Steps()
	for i, step := range steps {
		for _, route := range routesSetBy(step, jsonfield.Index(stepsField, i)) {
			// A route lasts until another step names it.
			end := i + 1
			for end < len(steps) && !namesRoute(steps[end], route.name) {
				end++
			}
			stepRows := walk.Rows[1:] // The first row is Before.
			problems = append(problems, route.check(r.Ref, stepRows[i:end])...)
		}
	}
	return problems
}

// stepRoute is a managed route that a step sets, and the field that does.
type stepRoute struct {
	field string
	name  string
}

// routesSetBy leaves out a route with no match, as that removes the route.
// If a step gives one name to both kinds of route, the mirror route wins.
func routesSetBy(step input.Step, stepField string) []stepRoute {
	var routes []stepRoute
	header := step.SetHeaderRoute
	mirror := step.SetMirrorRoute
	if header != nil && len(header.Match) > 0 {
		replaced := mirror != nil && mirror.Name == header.Name
		if !replaced {
			routes = append(routes, stepRoute{stepField + ".setHeaderRoute", header.Name})
		}
	}
	if mirror != nil && len(mirror.Match) > 0 {
		routes = append(routes, stepRoute{stepField + ".setMirrorRoute", mirror.Name})
	}
	return routes
}

func namesRoute(step input.Step, name string) bool {
	asHeaderRoute := step.SetHeaderRoute != nil && step.SetHeaderRoute.Name == name
	asMirrorRoute := step.SetMirrorRoute != nil && step.SetMirrorRoute.Name == name
	return asHeaderRoute || asMirrorRoute
}

// check takes the rows of the steps for which the route lasts.
func (r stepRoute) check(object input.Ref, rows []Row) []input.Problem {
	if r.indexIn(rows[0]) < 0 {
		return nil // The Planner left the route out, and says why.
	}
	var liveRows []Row
	for _, row := range rows {
		if r.in(row).Live {
			liveRows = append(liveRows, row)
		}
	}
	if len(liveRows) == 0 {
		cause := fmt.Sprintf("the canary has no pod for as long as route %q is set, so it never acts", r.name)
		const fix = "put setCanaryScale: {replicas: 1} before it"
		return []input.Problem{newError(object, NoCanaryPods, r.field, cause, fix)}
	}
	var problems []input.Problem
	first := liveRows[0]
	for _, match := range r.in(first).Matches {
		isReached := func(row Row) bool { return r.hiddenBy(row, match) == "" }
		if slices.ContainsFunc(liveRows, isReached) {
			continue
		}
		cause := fmt.Sprintf("route %q comes first and takes every request with %s",
			r.hiddenBy(first, match), match.Describe())
		const fix = "change their order in managedRoutes, or narrow the first"
		problems = append(problems, newError(object, HiddenMatch, r.field+".match", cause, fix))
	}
	return problems
}

func (r stepRoute) indexIn(row Row) int {
	return slices.IndexFunc(row.Managed, func(m traffic.ManagedRoute) bool { return m.Name == r.name })
}

func (r stepRoute) in(row Row) traffic.ManagedRoute { return row.Managed[r.indexIn(row)] }

// hiddenBy names an earlier managed route that takes every request of one of this route's matches, if there is one.
func (r stepRoute) hiddenBy(row Row, match traffic.Match) string {
	for _, earlier := range row.Managed[:r.indexIn(row)] {
		if slices.ContainsFunc(earlier.Matches, func(m traffic.Match) bool { return covers(m, match) }) {
			return earlier.Name
		}
	}
	return ""
}
