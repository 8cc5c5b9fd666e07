package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/explain"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// hiddenRoute is a route, and an earlier one of its host that takes all of its requests.
type hiddenRoute struct {
	route traffic.Route
	by    traffic.Route
}

// checkHiddenRules finds the rules that lead to a Rollout or have a policy, and that no request reaches on any host.
func (c *checker) checkHiddenRules() []input.Problem {
	var hidden []hiddenRoute
	// The routes of one rule share its name.
	reachedRules := map[string]bool{}
	reachedRollouts := map[input.ID]bool{}
	for _, routes := range c.sim.hostRoutes() {
		for i, route := range routes {
			if route.Rollout.Name == "" && !route.Policy.Protects() {
				continue
			}
			hides := func(earlier traffic.Route) bool { return covers(earlier.Match, route.Match) }
			if j := slices.IndexFunc(routes[:i], hides); j >= 0 {
				hidden = append(hidden, hiddenRoute{route: route, by: routes[j]})
				continue
			}
			reachedRules[route.Name] = true
			reachedRollouts[route.Rollout] = true
		}
	}
	var problems []input.Problem
	reported := map[string]bool{}
	for _, h := range hidden {
		rule := h.route.Name
		if reachedRules[rule] || reported[rule] {
			continue
		}
		reported[rule] = true
		problems = append(problems, h.problem(reachedRollouts[h.route.Rollout]))
	}
	return problems
}

// problem is only a warning if requests reach the Rollout by another rule, which is as well protected.
func (h hiddenRoute) problem(rolloutIsReached bool) input.Problem {
	fix := h.fix()
	field := ruleField(h.route.Name)
	cause := fmt.Sprintf("%s comes first and takes every request that %s would", h.by.Name, h.route.Name)
	if h.isBypassed() {
		return newError(h.route.Source, HiddenRule, field, cause+", without its policies", fix)
	}
	if rolloutIsReached || h.route.Rollout.Name == "" {
		return newWarning(h.route.Source, HiddenRule, field, cause, fix)
	}
	cause += ", so no request reaches Rollout " + h.route.Rollout.String()
	return newError(h.route.Source, HiddenRule, field, cause, fix)
}

// isBypassed reports whether requests reach a backend with less protection than the hidden rule asks for.
func (h hiddenRoute) isBypassed() bool {
	asked := h.route.Policy
	given := h.by.Policy
	isLacking := func(name string) bool { return !slices.Contains(given.Named, name) }
	lacksAuth := asked.Auth != nil && given.Auth == nil
	return len(h.by.Split) > 0 && (lacksAuth || slices.ContainsFunc(asked.Named, isLacking))
}

func (h hiddenRoute) fix() string {
	regexOverOther := h.by.Match.Path.Op == traffic.Regex && h.route.Match.Path.Op != traffic.Regex
	if regexOverOther && h.by.Source.Kind == input.KindHTTPRoute {
		return "narrow the regex or make it a PathPrefix, as it goes before any prefix whatever their order"
	}
	return "change their order, or narrow the first"
}

// ruleField finds the field of a rule that has no name: its route's name then ends in one such as "/rules[2]".
func ruleField(routeName string) string {
	last := routeName[strings.LastIndex(routeName, "/")+1:]
	if !strings.HasSuffix(last, "]") {
		return ""
	}
	return "spec." + last
}

// covers reports whether every request that matches narrow matches wide too. In doubt it says no.
func covers(wide, narrow traffic.Match) bool {
	return coversPath(wide, narrow) &&
		coversConditions(wide.Headers, narrow.Headers) &&
		coversConditions(wide.Query, narrow.Query)
}

func coversPath(wide, narrow traffic.Match) bool {
	// A prefix that ignores case is only compared as text, even if it is "/".
	caselessPrefix := wide.Path.Op == traffic.Prefix && wide.Path.IgnoreCase
	if wide.AnyPath() && !caselessPrefix {
		return true
	}
	if wide.Path.Op == traffic.Regex && acceptsAllFrom(wide.Path.Value, "/") {
		return true
	}
	return coversText(wide.Path, narrow.Path)
}

// coversConditions reports whether each of the wide conditions follows from one of the narrow ones.
func coversConditions(wide, narrow []traffic.Condition) bool {
	for _, w := range wide {
		if !slices.ContainsFunc(narrow, func(n traffic.Condition) bool { return coversCondition(w, n) }) {
			return false
		}
	}
	return true
}

func coversCondition(wide, narrow traffic.Condition) bool {
	if wide.Invert || narrow.Invert {
		return wide == narrow
	}
	return wide.Name == narrow.Name && coversText(wide.Text, narrow.Text)
}

// coversText reports whether wide accepts every string that narrow does. In doubt it says no.
func coversText(wide, narrow traffic.Text) bool {
	switch {
	case wide == narrow || explain.AcceptsAll(wide):
		return true
	case explain.AcceptsAll(narrow) || narrow.Op == traffic.Regex:
		return false
	case narrow.IgnoreCase && !wide.IgnoreCase:
		return false
	case narrow.Op == traffic.Exact || wide.Op == traffic.Prefix:
		return explain.Accepts(wide, narrow.Value)
	case wide.Op == traffic.Regex:
		return !narrow.IgnoreCase && regexCovers(wide, narrow)
	case wide.Op == traffic.Segment:
		// The segment /a covers the prefix /a/b, but not the prefix /a, which takes /ab too.
		staysInSegment := narrow.Op == traffic.Segment || len(narrow.Value) > len(wide.Value)
		return staysInSegment && explain.Accepts(wide, narrow.Value)
	}
	return false
}
