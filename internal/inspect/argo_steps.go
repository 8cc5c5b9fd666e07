package inspect

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollout-xds/rollout-xds/rollout"
)

type argoStep struct {
	Pause struct {
		Duration *rollout.IntOrString `json:"duration"`
	} `json:"pause"`
	Analysis   *analysis `json:"analysis"`
	Experiment struct {
		Analyses  []analysis `json:"analyses"`
		Templates []struct {
			Replicas *int32 `json:"replicas"`
		} `json:"templates"`
	} `json:"experiment"`
}

func (a *refusals) steps() {
	most := int32(100)
	if limit := a.r.Routing().MaxTrafficWeight; limit != nil {
		most = *limit
	}
	for i, step := range a.r.Steps() {
		at := index(stepsField, i)
		if reflect.ValueOf(step).IsZero() {
			a.found = append(a.found, rollout.Problem{Code: EmptyStep, Severity: rollout.Error, Object: a.r.Ref, Field: at,
				Cause: "this step has no field that Argo knows", Fix: "check its spelling and indentation; an endless pause is pause: {}"})
		}
		if kinds := exclusiveKinds(step); len(kinds) > 1 {
			a.refuse(at, "it has "+strings.Join(kinds, " and "), "give each a step of its own")
		}
		if w := step.SetWeight; w != nil && (*w < 0 || *w > most) {
			a.refuseAs(rollout.CodeInvalidStep, at+".setWeight", fmt.Sprintf("%d is not between 0 and %d", *w, most), "correct the step")
		}
		if d := a.extra.Strategy.Canary.Steps[i].Pause.Duration; d != nil && !isDuration(string(*d)) {
			a.refuseAs(rollout.CodeInvalidStep, at+".pause.duration", fmt.Sprintf("%q is not a duration such as 30s or 10m", *d), "correct the step")
		}
		if step.SetCanaryScale != nil && a.r.Spec.Strategy.Canary.TrafficRouting == nil {
			a.refuse(at+".setCanaryScale", "it needs trafficRouting", namePlugin)
		}
		if step.SetHeaderRoute != nil {
			a.headerRoute(at+".setHeaderRoute", step.SetHeaderRoute)
		}
		if step.SetMirrorRoute != nil {
			a.mirrorRoute(at+".setMirrorRoute", step.SetMirrorRoute)
		}
		if step.Experiment == nil {
			continue
		}
		for j, template := range step.Experiment.Templates {
			if template.Weight != nil {
				a.needRouter(index(at+".experiment.templates", j)+".weight", "alb", "istio", "plugins", "smi")
			}
		}
	}
}

// exclusiveKinds lists those of a step's fields that cannot share it. The others can.
func exclusiveKinds(step rollout.Step) (kinds []string) {
	if step.SetWeight != nil {
		kinds = append(kinds, "setWeight")
	}
	if step.Pause != nil {
		kinds = append(kinds, "pause")
	}
	if step.Experiment != nil {
		kinds = append(kinds, "experiment")
	}
	if step.Analysis != nil {
		kinds = append(kinds, "analysis")
	}
	return kinds
}

// isDuration counts in whole seconds, as Argo does.
func isDuration(text string) bool {
	if seconds, err := strconv.ParseInt(text, 10, 32); err == nil {
		return seconds >= 0
	}
	d, err := time.ParseDuration(text)
	return err == nil && d > -time.Second
}

func (a *refusals) headerRoute(field string, route *rollout.SetHeaderRoute) {
	a.needRouter(field, "alb", "apisix", "istio", "plugins")
	a.needListed(field, route.Name)
	for i, match := range route.Match {
		at := index(field+".match", i)
		if a.r.Routing().ALB != nil && match.HeaderValue.Exact == "" {
			a.refuse(at, "trafficRouting.alb takes only exact values", "use exact, or remove alb")
		} else {
			a.needOneTest(at, &match.HeaderValue)
		}
	}
}

func (a *refusals) mirrorRoute(field string, route *rollout.SetMirrorRoute) {
	a.needRouter(field, "istio", "plugins")
	a.needListed(field, route.Name)
	// Argo does not look at a mirror's headers.
	for i, match := range route.Match {
		a.needOneTest(index(field+".match", i), match.Method)
		a.needOneTest(index(field+".match", i), match.Path)
	}
}

func (a *refusals) needListed(field, name string) {
	if t := a.r.Spec.Strategy.Canary.TrafficRouting; t != nil && !slices.Contains(t.ManagedRoutes, rollout.Named{Name: name}) {
		a.refuseAs(rollout.CodeUnlistedRoute, field+".name", fmt.Sprintf("%q is not in trafficRouting.managedRoutes", name), "add it there")
	}
}

func (a *refusals) needOneTest(field string, match *rollout.StringMatch) {
	if match == nil {
		return
	}
	tests := slices.DeleteFunc([]string{match.Exact, match.Prefix, match.Regex}, func(value string) bool { return value == "" })
	if len(tests) != 1 {
		a.refuseAs(rollout.CodeInvalidStep, field, "a value does not have exactly one of exact, prefix and regex", "correct the match")
	}
}
