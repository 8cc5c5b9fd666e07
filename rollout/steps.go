package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/limit"
)

// Each match of a managed route is a route before every base route, on every host.
const (
	// maxMatches and maxManagedWeight bound all managed routes at one step.
	maxMatches       = 64
	maxManagedWeight = 512
)

// stepFolder applies a Rollout's header and mirror steps, one after the other.
type stepFolder struct {
	// order and listed have the names in managedRoutes.
	order  []string
	listed map[string]bool
	// slots are the routes in effect, and matches and weight their sums.
	slots           map[string]weighedRoute
	matches, weight int
	// rules are the base routes that they go before.
	rules load

	checker                    *matchChecker
	invalid, unlisted, tooMany *series
}

type weighedRoute struct {
	ManagedRoute
	weight int
}

func (w *weighedRoute) add(m Match, c cost) {
	w.Matches = append(w.Matches, m)
	w.weight += c.weight()
}

// managedRoutes folds the steps up to the current one. It checks every step, so that a bad one is
// known long before it is reached. It also reports the lists that Decode has cut.
func managedRoutes(r *Rollout, b *binding, walking bool, rep *report) []ManagedRoute {
	for _, cut := range r.Spec.cuts {
		cut.report(rep)
	}
	// What was not read may narrow a route, or remove it.
	if slices.ContainsFunc(r.Spec.cuts, cut.inSteps) || !slices.ContainsFunc(r.Steps(), Step.setsRoute) {
		return nil
	}
	f := newStepFolder(r.Routing().ManagedRoutes, rep)
	f.rules = b.own
	var routes []ManagedRoute
	for i, step := range r.Steps() {
		if h := step.SetHeaderRoute; h != nil {
			field := fmt.Sprintf("%s[%d].setHeaderRoute", stepsField, i)
			f.fill(field, f.headerRoute(h, field, r.needsAllHeaders(b.config, h, field, rep)))
		}
		if m := step.SetMirrorRoute; m != nil {
			field := fmt.Sprintf("%s[%d].setMirrorRoute", stepsField, i)
			f.fill(field, f.mirrorRoute(m, field))
		}
		if i == min(r.step(), len(r.Steps())-1) && walking {
			routes = f.inEffect()
		}
	}
	f.invalid.end()
	f.unlisted.end()
	f.tooMany.end()
	return routes
}

func (s Step) setsRoute() bool { return s.SetHeaderRoute != nil || s.SetMirrorRoute != nil }

func newStepFolder(listed []Named, rep *report) *stepFolder {
	f := &stepFolder{
		listed: map[string]bool{}, slots: map[string]weighedRoute{}, checker: newMatchChecker(),
		invalid: rep.series(CodeInvalidStep), unlisted: rep.series(CodeUnlistedRoute), tooMany: rep.series(CodeTooManyRoutes),
	}
	for _, m := range listed {
		if !f.listed[m.Name] {
			f.listed[m.Name] = true
			f.order = append(f.order, m.Name)
		}
	}
	return f
}

// fill replaces the route of that name.
func (f *stepFolder) fill(field string, route weighedRoute) {
	f.matches -= len(f.slots[route.Name].Matches)
	f.weight -= f.slots[route.Name].weight
	delete(f.slots, route.Name)
	matches := f.matches + len(route.Matches)
	weight := f.weight + route.weight
	switch {
	case len(route.Name) > maxName:
		if f.invalid.next() {
			f.invalid.fail(field+".name", fmt.Sprintf("has %d bytes, over the limit of %d", len(route.Name), maxName), "shorten it")
		}
	case !f.listed[route.Name]:
		if f.unlisted.next() {
			f.unlisted.fail(field+".name", fmt.Sprintf("%q is not in trafficRouting.managedRoutes, so Argo refuses the Rollout", route.Name),
				f.unlisted.didYouMean(route.Name, f.order, "add it there"))
		}
	case matches > maxMatches:
		if f.tooMany.next() {
			f.tooMany.fail(field+".match", fmt.Sprintf("the managed routes would have %d matches, over the limit of %d", matches, maxMatches),
				"join matches in a regex, or remove an earlier route")
		}
	case weight > maxManagedWeight:
		if f.tooMany.next() {
			f.tooMany.fail(field+".match", fmt.Sprintf("the managed routes would cost a proxy as much as %d plain routes, over the limit of %d", weight, maxManagedWeight),
				"write + or * in place of a long repeat such as {1,1000}, or remove an earlier route")
		}
	case f.rules.managed(load{matches, weight}) > maxManagedRoutes:
		if f.tooMany.next() {
			f.tooMany.fail(field+".match",
				fmt.Sprintf("the managed routes would come to %d routes, over the limit of %d: each of %d matches goes before each of %d base routes, counted in each host's table",
					f.rules.managed(load{matches, weight}), maxManagedRoutes, matches, f.rules.copies),
				"join matches in a regex, or name the rules that follow the steps in routes")
		}
	case len(route.Matches) > 0:
		f.slots[route.Name] = route
		f.matches = matches
		f.weight = weight
	}
}

func (f *stepFolder) inEffect() []ManagedRoute {
	var routes []ManagedRoute
	for _, name := range f.order {
		if route, ok := f.slots[name]; ok {
			routes = append(routes, route.ManagedRoute)
		}
	}
	return routes
}

func (r *Rollout) step() int { return min(max(0, int(r.Status.CurrentStepIndex)), len(r.Steps())) }

// walksSteps is true while an update is under way, and has reached its step by way of the earlier ones.
func (r *Rollout) walksSteps(v view) bool {
	s := &r.Status
	_, invalid := s.invalidSpec()
	return s.StableRS != "" && s.CurrentPodHash != "" && !s.promoted() && !s.Abort && !s.PromoteFull && !invalid && !r.rollsBackInWindow(v)
}

// rollsBackInWindow is true while Argo skips the steps: the canary's ReplicaSet is older than
// stable's, and fewer than rollbackWindow.revisions were made between the two.
func (r *Rollout) rollsBackInWindow(v view) bool {
	if r.Spec.RollbackRevisions <= 0 {
		return false
	}
	sets := ofType[*Workload](v.under(ownedBy(r.Ref)))
	stable := slices.IndexFunc(sets, func(w *Workload) bool { return w.hash() == r.Status.StableRS })
	canary := slices.IndexFunc(sets, func(w *Workload) bool { return w.hash() == r.Status.CurrentPodHash })
	if stable < 0 || canary < 0 || !sets[canary].Created.Before(sets[stable].Created) {
		return false
	}
	var between int32
	for _, set := range sets {
		if set.Created.After(sets[canary].Created) && set.Created.Before(sets[stable].Created) {
			between++
		}
	}
	return between < r.Spec.RollbackRevisions
}

func (r *Rollout) needsAllHeaders(c *config, h *SetHeaderRoute, field string, rep *report) bool {
	_, alias := r.Routing().Plugins[GatewayAPIPlugin]
	if c.headerMatch != "" || !alias {
		return c.headerMatch == "all"
	}
	if len(h.Match) > 1 {
		rep.warn(CodeHeaderMatchUnsaid, field+".match", "all of these must match under the Gateway API plugin's name, but any one would under another",
			"set headerMatch: all in the annotation "+ConfigAnnotation)
	}
	return true
}

func (f *stepFolder) badMatch(field string, i int, err error) {
	if !f.invalid.next() {
		return
	}
	fix := "correct the match; it is left out until then"
	if errors.Is(err, errTooManyRegexes) {
		fix = "use fewer or shorter regexes; this match is left out until then"
	}
	f.invalid.fail(fmt.Sprintf("%s.match[%d]", field, i), err.Error(), fix)
}

func (f *stepFolder) headerRoute(h *SetHeaderRoute, field string, all bool) weighedRoute {
	route := weighedRoute{ManagedRoute: ManagedRoute{Name: h.Name, Kind: HeaderRoute}}
	var conditions []Condition
	sum := routeCost
	for i, m := range h.Match {
		condition, c, err := f.checker.header(m.HeaderName, m.HeaderValue)
		switch {
		case err != nil:
			f.badMatch(field, i, err)
		case all:
			conditions = append(conditions, condition)
			sum += c
		default:
			route.add(Match{Headers: []Condition{condition}}, routeCost+c)
		}
	}
	// Without one of its conditions the route would take more than was asked.
	if len(conditions) > 0 && len(conditions) == len(h.Match) {
		route.add(Match{Headers: conditions}, sum)
	}
	return route
}

func (f *stepFolder) mirrorRoute(m *SetMirrorRoute, field string) weighedRoute {
	route := weighedRoute{ManagedRoute: ManagedRoute{Name: m.Name, Kind: MirrorRoute, Percent: 100}}
	if m.Percentage != nil {
		route.Percent = float64(*m.Percentage)
	}
	if err := validatePercent("mirror", route.Percent); err != nil {
		if f.invalid.next() {
			f.invalid.fail(field+".percentage", err.Error(), "correct it; nothing is mirrored until then")
		}
		return route
	}
	for i, block := range m.Match {
		if match, c, err := f.checker.mirror(block); err != nil {
			f.badMatch(field, i, err)
		} else {
			route.add(match, c)
		}
	}
	return route
}

// maxStepWords bounds each part of a step's description, which holds names of any length.
const maxStepWords = 100

// String describes a step in a few words.
func (s Step) String() string {
	var words []string
	say := func(parts ...string) {
		words = append(words, strings.TrimSpace(limit.Clip(strings.Join(parts, " "), maxStepWords)))
	}
	route := func(kind, name string, matches int) {
		if matches == 0 {
			say("remove route", name)
		} else {
			say(kind, name)
		}
	}
	if s.SetWeight != nil {
		say("setWeight", fmt.Sprint(*s.SetWeight))
	}
	switch c := s.SetCanaryScale; {
	case c == nil:
	case c.Replicas != nil:
		say("setCanaryScale", fmt.Sprintf("replicas %d", *c.Replicas))
	case c.Weight != nil:
		say("setCanaryScale", fmt.Sprintf("weight %d", *c.Weight))
	default:
		say("setCanaryScale matchTrafficWeight")
	}
	if h := s.SetHeaderRoute; h != nil {
		route("setHeaderRoute", h.Name, len(h.Match))
	}
	if m := s.SetMirrorRoute; m != nil {
		route("setMirrorRoute", m.Name, len(m.Match))
	}
	if s.Pause != nil {
		say("pause", string(s.Pause.Duration))
	}
	if s.Experiment != nil {
		say("experiment")
	}
	if s.Analysis != nil {
		say("analysis")
	}
	if s.Plugin != nil {
		say("plugin", s.Plugin.Name)
	}
	return cmp.Or(strings.Join(words, ", "), "nothing")
}
