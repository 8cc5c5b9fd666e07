package rollout

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/cost"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const stepsField = "spec.strategy.canary.steps"

// These bound all managed routes at one step. Each of their matches is a route before every base route, on every host.
const (
	maxMatches     = 64
	maxManagedCost = 512
)

func setsRoute(s input.Step) bool { return s.SetHeaderRoute != nil || s.SetMirrorRoute != nil }

// managedRoutes gives the header and mirror routes that the steps so far have set. It checks every step, so that
// a bad one is known long before it is reached.
func (d *deriver) managedRoutes() []traffic.ManagedRoute {
	r := d.rollout
	truncated, inSteps := r.Truncated()
	d.problems.Problems = append(d.problems.Problems, truncated...)
	if inSteps || !slices.ContainsFunc(r.Steps(), setsRoute) {
		return nil
	}
	takingSteps := r.isTakingSteps(d.view)
	current := min(r.stepIndex(), len(r.Steps())-1)
	w := newStepWalker(r.Routing().ManagedRoutes, d.binding.trustedRules, &d.problems)
	defer w.end()

	var routes []traffic.ManagedRoute
	for i, step := range r.Steps() {
		if h := step.SetHeaderRoute; h != nil {
			field := fmt.Sprintf("%s[%d].setHeaderRoute", stepsField, i)
			w.set(field, w.headerRoute(h, field, d.needsAllHeaders(h, field)))
		}
		if m := step.SetMirrorRoute; m != nil {
			field := fmt.Sprintf("%s[%d].setMirrorRoute", stepsField, i)
			w.set(field, w.mirrorRoute(m, field))
		}
		if i == current && takingSteps {
			routes = w.inOrder()
		}
	}
	return routes
}

// needsAllHeaders reports whether a request must meet all of a header step's matches, or any one.
func (d *deriver) needsAllHeaders(h *input.SetHeaderRoute, field string) bool {
	if headerMatch := d.binding.profile.Config.HeaderMatch; headerMatch != "" {
		return headerMatch == "all"
	}
	if _, named := d.rollout.Routing().Plugins[input.GatewayAPIPlugin]; !named {
		return false
	}
	if len(h.Match) > 1 {
		d.problems.Warn(input.CodeHeaderMatchUnsaid, field+".match",
			"all of these must match under the Gateway API plugin's name, but any one would under another",
			"set headerMatch: all in the annotation "+input.ConfigAnnotation)
	}
	return true
}

// stepWalker applies a Rollout's header and mirror steps, one after the other.
type stepWalker struct {
	// order and listed have the names in managedRoutes.
	order  []string
	listed map[string]bool
	// baseRoutes are those that the managed routes go before.
	baseRoutes routeCount
	// routes are those in effect at the last step applied, and matches is their sum.
	routes  map[string]stepRoute
	matches routeCount

	checker                    *matchChecker
	invalid, unlisted, tooMany *report.Series
}

// stepRoute is a managed route, and the cost of its matches.
type stepRoute struct {
	traffic.ManagedRoute
	cost int
}

func (r *stepRoute) add(m traffic.Match, size cost.Bytes) {
	r.Matches = append(r.Matches, m)
	r.cost += size.Routes()
}

func newStepWalker(listed []input.Named, baseRoutes routeCount, problems *report.List) *stepWalker {
	w := &stepWalker{
		listed:     map[string]bool{},
		baseRoutes: baseRoutes,
		routes:     map[string]stepRoute{},
		checker:    newMatchChecker(),
		invalid:    problems.Series(input.CodeInvalidStep),
		unlisted:   problems.Series(input.CodeUnlistedRoute),
		tooMany:    problems.Series(input.CodeTooManyRoutes),
	}
	for _, m := range listed {
		if !w.listed[m.Name] {
			w.listed[m.Name] = true
			w.order = append(w.order, m.Name)
		}
	}
	return w
}

func (w *stepWalker) end() {
	w.invalid.End()
	w.unlisted.End()
	w.tooMany.End()
}

// set replaces the route of that name. The old one goes even if the new one is refused, or has no match.
func (w *stepWalker) set(field string, route stepRoute) {
	old := w.routes[route.Name]
	w.matches.routes -= len(old.Matches)
	w.matches.cost -= old.cost
	delete(w.routes, route.Name)

	withRoute := w.matches
	withRoute.add(routeCount{routes: len(route.Matches), cost: route.cost})
	if w.checkName(field+".name", route.Name) && w.checkLimits(field+".match", withRoute) && len(route.Matches) > 0 {
		w.routes[route.Name] = route
		w.matches = withRoute
	}
}

func (w *stepWalker) checkName(field, name string) bool {
	if len(name) > valid.MaxName {
		if w.invalid.Next() {
			w.invalid.Fail(field, fmt.Sprintf("has %d bytes, over the limit of %d", len(name), valid.MaxName), "shorten it")
		}
		return false
	}
	if !w.listed[name] && w.unlisted.Next() {
		cause := fmt.Sprintf("%q is not in trafficRouting.managedRoutes, so Argo refuses the Rollout", name)
		w.unlisted.Fail(field, cause, w.unlisted.DidYouMean(name, w.order, "add it there"))
	}
	return w.listed[name]
}

func (w *stepWalker) checkLimits(field string, matches routeCount) bool {
	var cause, fix string
	switch total := managedCost(w.baseRoutes, matches); {
	case matches.routes > maxMatches:
		cause = fmt.Sprintf("would have %d matches, over the limit of %d", matches.routes, maxMatches)
		fix = "join matches in a regex, or remove an earlier route"
	case matches.cost > maxManagedCost:
		cause = fmt.Sprintf("would cost a proxy as much as %d plain routes, over the limit of %d",
			matches.cost, maxManagedCost)
		fix = "write + or * in place of a long repeat such as {1,1000}, or remove an earlier route"
	case total > maxManagedRoutes:
		cause = fmt.Sprintf("would come to %d routes, over the limit of %d: "+
			"each of %d matches goes before each of %d base routes, counted in each host's table",
			total, maxManagedRoutes, matches.routes, w.baseRoutes.routes)
		fix = "join matches in a regex, or name the rules that follow the steps in routes"
	default:
		return true
	}
	if w.tooMany.Next() {
		w.tooMany.Fail(field, "the managed routes "+cause, fix)
	}
	return false
}

// inOrder gives the routes in effect, in the order of managedRoutes.
func (w *stepWalker) inOrder() []traffic.ManagedRoute {
	var routes []traffic.ManagedRoute
	for _, name := range w.order {
		if route, ok := w.routes[name]; ok {
			routes = append(routes, route.ManagedRoute)
		}
	}
	return routes
}

func (w *stepWalker) failMatch(field string, i int, err error) {
	if !w.invalid.Next() {
		return
	}
	fix := "correct the match; it is left out until then"
	if errors.Is(err, errTooManyRegexes) {
		fix = "use fewer or shorter regexes; this match is left out until then"
	}
	w.invalid.Fail(fmt.Sprintf("%s.match[%d]", field, i), err.Error(), fix)
}

func (w *stepWalker) headerRoute(h *input.SetHeaderRoute, field string, needsAll bool) stepRoute {
	route := stepRoute{ManagedRoute: traffic.ManagedRoute{Name: h.Name, Kind: traffic.HeaderRoute}}
	var all []traffic.Condition
	sizeOfAll := cost.Route
	for i, m := range h.Match {
		condition, size, err := w.checker.header(m.HeaderName, m.HeaderValue)
		switch {
		case err != nil:
			w.failMatch(field, i, err)
		case needsAll:
			all = append(all, condition)
			sizeOfAll += size
		default:
			route.add(traffic.Match{Headers: []traffic.Condition{condition}}, cost.Route+size)
		}
	}
	// Without one of its conditions the route would take more than was asked.
	if len(all) > 0 && len(all) == len(h.Match) {
		route.add(traffic.Match{Headers: all}, sizeOfAll)
	}
	return route
}

func (w *stepWalker) mirrorRoute(m *input.SetMirrorRoute, field string) stepRoute {
	percent := float64(ptr.Deref(m.Percentage, 100))
	route := stepRoute{ManagedRoute: traffic.ManagedRoute{Name: m.Name, Kind: traffic.MirrorRoute, Percent: percent}}
	if err := valid.CheckPercent("mirror", percent); err != nil {
		if w.invalid.Next() {
			w.invalid.Fail(field+".percentage", err.Error(), "correct it; nothing is mirrored until then")
		}
		return route
	}
	for i, block := range m.Match {
		match, size, err := w.checker.mirror(block.Method, block.Path, block.Headers)
		if err != nil {
			w.failMatch(field, i, err)
			continue
		}
		route.add(match, size)
	}
	return route
}
