package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxMatches bounds the matches of all managed routes at one step. Each is a route before every base route.
const maxMatches = 64

// managedRoutes folds the steps up to the current one. It checks every step, so that a bad one is
// known long before it is reached.
func managedRoutes(r *Rollout, c *config, walking bool, rep *report) []ManagedRoute {
	var order []string
	for _, m := range r.Routing().ManagedRoutes {
		if !slices.Contains(order, m.Name) {
			order = append(order, m.Name)
		}
	}
	slots := map[string]ManagedRoute{}
	fill := func(field string, route ManagedRoute) {
		delete(slots, route.Name)
		total := len(route.Matches)
		for _, other := range slots {
			total += len(other.Matches)
		}
		switch {
		case !slices.Contains(order, route.Name):
			rep.fail(CodeUnlistedRoute, field+".name", fmt.Sprintf("%q is not in trafficRouting.managedRoutes, so Argo refuses the Rollout", route.Name),
				didYouMean(route.Name, order, "add it there"))
		case total > maxMatches:
			rep.fail(CodeTooManyRoutes, field+".match", fmt.Sprintf("the managed routes would have %d matches, over the limit of %d", total, maxMatches),
				"join matches in a regex, or remove an earlier route")
		case len(route.Matches) > 0:
			slots[route.Name] = route
		}
	}
	var routes []ManagedRoute
	for i, step := range r.Steps() {
		if h := step.SetHeaderRoute; h != nil {
			field := fmt.Sprintf("spec.strategy.canary.steps[%d].setHeaderRoute", i)
			fill(field, h.route(field, r.needsAllHeaders(c, h, field, rep), rep))
		}
		if m := step.SetMirrorRoute; m != nil {
			field := fmt.Sprintf("spec.strategy.canary.steps[%d].setMirrorRoute", i)
			fill(field, m.route(field, rep))
		}
		if i == min(r.step(), len(r.Steps())-1) && walking {
			for _, name := range order {
				if route, ok := slots[name]; ok {
					routes = append(routes, route)
				}
			}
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

const matchFix = "correct the match; it is left out until then"

func (h *SetHeaderRoute) route(field string, all bool, rep *report) ManagedRoute {
	route := ManagedRoute{Name: h.Name, Kind: HeaderRoute}
	var conditions []Condition
	for i, m := range h.Match {
		if c, err := m.HeaderValue.header(m.HeaderName); err != nil {
			rep.fail(CodeInvalidStep, fmt.Sprintf("%s.match[%d]", field, i), err.Error(), matchFix)
		} else {
			conditions = append(conditions, c)
		}
	}
	if !all {
		for _, c := range conditions {
			route.Matches = append(route.Matches, Match{Headers: []Condition{c}})
		}
	} else if len(conditions) == len(h.Match) && len(conditions) > 0 {
		// Without one of its conditions the route would take more than was asked.
		route.Matches = []Match{{Headers: conditions}}
	}
	return route
}

func (m *SetMirrorRoute) route(field string, rep *report) ManagedRoute {
	route := ManagedRoute{Name: m.Name, Kind: MirrorRoute, Percent: 100}
	if m.Percentage != nil {
		route.Percent = float64(*m.Percentage)
	}
	if err := validatePercent("mirror", route.Percent); err != nil {
		rep.fail(CodeInvalidStep, field+".percentage", err.Error(), "correct it; nothing is mirrored until then")
		return route
	}
	for i, block := range m.Match {
		var match Match
		var errs []error
		add := func(name string, value StringMatch) {
			c, err := value.header(name)
			match.Headers, errs = append(match.Headers, c), append(errs, err)
		}
		if block.Method != nil {
			add(":method", *block.Method)
		}
		for _, name := range slices.Sorted(maps.Keys(block.Headers)) {
			add(name, block.Headers[name])
		}
		if block.Path != nil {
			path, err := block.Path.text()
			if match.Path = path; err != nil {
				err = fmt.Errorf("path: %w", err)
			} else if err = (Match{Path: path}).Validate(); err == nil {
				err = Match{Headers: slices.Concat(pathConditions(path)...)}.Validate()
			}
			errs = append(errs, err)
		}
		if err := cmp.Or(errs...); err != nil {
			rep.fail(CodeInvalidStep, fmt.Sprintf("%s.match[%d]", field, i), err.Error(), matchFix)
		} else {
			route.Matches = append(route.Matches, match)
		}
	}
	return route
}

func (s StringMatch) text() (Text, error) {
	set := slices.DeleteFunc([]Text{{Op: Exact, Value: s.Exact}, {Op: Prefix, Value: s.Prefix}, {Op: Regex, Value: s.Regex}},
		func(t Text) bool { return t.Value == "" })
	if len(set) != 1 {
		return Text{}, errors.New("needs exactly one of exact, prefix and regex")
	}
	return set[0], nil
}

func (s StringMatch) header(name string) (Condition, error) {
	text, err := s.text()
	if err != nil {
		return Condition{}, fmt.Errorf("header %q %w", name, err)
	}
	c := Condition{Name: strings.ToLower(name), Text: text}
	if c.Name == "host" {
		c.Name = ":authority"
	}
	return c, Match{Headers: []Condition{c}}.Validate()
}

// String describes a step in a few words.
func (s Step) String() string {
	var words []string
	say := func(parts ...string) { words = append(words, strings.TrimSpace(strings.Join(parts, " "))) }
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
