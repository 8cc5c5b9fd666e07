package explain

import (
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// addSafeguards says what the rescue and the guard do for a request that is forwarded.
func (a *Answer) addSafeguards(server Server, plan traffic.Plan, method string) {
	route := a.Route
	if a.Status != 0 {
		return
	}
	if route.Rescue != nil && slices.Contains(route.Rescue.Methods, method) {
		rescuer := newDestination(server, plan, route.Rescue.To, 100)
		a.Rescuer = &rescuer
	}
	state := server.Rollout(route.Rollout)
	if state == nil {
		return
	}
	if state.Rescue != nil && a.Rescuer == nil {
		a.NotRescued = a.whyNotRescued(state, method)
	}
	if state.Guard != nil && route.Guarded == nil {
		a.NotGuarded = a.whyNotGuarded(state)
	}
}

const noCanary = "this route sends nothing to a canary now"

func (a *Answer) whyNotRescued(state *traffic.State, method string) string {
	stableIsReady := func(r traffic.Revision) bool { return r.Role == traffic.Stable && r.Ready > 0 }
	switch {
	case !slices.Contains(state.Rescue.Methods, method):
		return method + " is not in rescue.methods"
	case a.Route.Kind == traffic.HeaderRoute:
		return "a header route's testers should meet the fault"
	case !hasCanary(a.Destinations):
		return noCanary
	case !slices.ContainsFunc(state.Revisions, stableIsReady):
		return "stable has no ready pod"
	}
	return "the rule has no stable backend or another backend too, turns retries off, or edits headers by revision"
}

func (a *Answer) whyNotGuarded(state *traffic.State) string {
	switch {
	case state.Guard.Trial == nil:
		return "no update is under way"
	case a.Route.Kind == traffic.HeaderRoute:
		return "a header route's testers are no random sample"
	case !hasCanary(a.Destinations) && !hasCanary(a.Copies):
		return noCanary
	}
	return "only the Rollout's own rules that follow the steps are compared"
}

func hasCanary(destinations []Destination) bool {
	isNew := func(d Destination) bool { return d.Role == traffic.Canary || d.Role == traffic.Preview }
	return slices.ContainsFunc(destinations, isNew)
}
