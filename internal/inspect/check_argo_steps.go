package inspect

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/argo"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func (a *argoChecker) checkCanarySteps() {
	for i, step := range a.rollout.Steps() {
		a.checkStep(jsonfield.Index(stepsField, i), step, a.extra.Strategy.Canary.Steps[i])
	}
}

func (a *argoChecker) checkStep(field string, step input.Step, extra argoStep) {
	if reflect.ValueOf(step).IsZero() {
		a.problems = append(a.problems, newError(a.rollout.Ref, EmptyStep, field,
			"this step has no field that Argo knows",
			"check its spelling and indentation; an endless pause is pause: {}"))
	}
	if kinds := exclusiveKinds(step); len(kinds) > 1 {
		a.refuse(field, "it has "+strings.Join(kinds, " and "), "give each a step of its own")
	}
	if step.SetWeight != nil {
		a.checkWeight(field+".setWeight", *step.SetWeight)
	}
	if duration := extra.Pause.Duration; duration != nil && !isDuration(string(*duration)) {
		cause := fmt.Sprintf("%q is not a duration such as 30s or 10m", *duration)
		a.refuseAs(input.CodeInvalidStep, field+".pause.duration", cause, "correct the step")
	}
	if step.SetCanaryScale != nil && a.rollout.Spec.Strategy.Canary.TrafficRouting == nil {
		a.refuse(field+".setCanaryScale", "it needs trafficRouting", namePluginFix)
	}
	if step.SetHeaderRoute != nil {
		a.checkHeaderRoute(field+".setHeaderRoute", step.SetHeaderRoute)
	}
	if step.SetMirrorRoute != nil {
		a.checkMirrorRoute(field+".setMirrorRoute", step.SetMirrorRoute)
	}
	if step.Experiment == nil {
		return
	}
	for i, template := range step.Experiment.Templates {
		if template.Weight != nil {
			a.needRouter(jsonfield.Index(field+".experiment.templates", i)+".weight", "alb", "istio", "plugins", "smi")
		}
	}
}

// exclusiveKinds lists the fields of a step that Argo allows only one of. Its other fields may be combined.
func exclusiveKinds(step input.Step) []string {
	var kinds []string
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

func (a *argoChecker) checkWeight(field string, weight int32) {
	maxWeight := ptr.Deref(a.rollout.Routing().MaxTrafficWeight, 100)
	if weight < 0 || weight > maxWeight {
		cause := fmt.Sprintf("%d is not between 0 and %d", weight, maxWeight)
		a.refuseAs(input.CodeInvalidStep, field, cause, "correct the step")
	}
}

// isDuration accepts what is not negative in whole seconds, as Argo does.
func isDuration(text string) bool {
	d, err := valid.ParsePause(text)
	return err == nil && d > -time.Second
}

func (a *argoChecker) checkHeaderRoute(field string, route *input.SetHeaderRoute) {
	a.needRouter(field, "alb", "apisix", "istio", "plugins")
	a.needManagedRoute(field, route.Name)
	for i, match := range route.Match {
		matchField := jsonfield.Index(field+".match", i)
		if a.rollout.Routing().ALB != nil && match.HeaderValue.Exact == "" {
			a.refuse(matchField, "trafficRouting.alb takes only exact values", "use exact, or remove alb")
		} else {
			a.checkStringMatch(matchField, &match.HeaderValue)
		}
	}
}

func (a *argoChecker) checkMirrorRoute(field string, route *input.SetMirrorRoute) {
	a.needRouter(field, "istio", "plugins")
	a.needManagedRoute(field, route.Name)
	// Argo does not look at a mirror's headers.
	for i, match := range route.Match {
		matchField := jsonfield.Index(field+".match", i)
		a.checkStringMatch(matchField, match.Method)
		a.checkStringMatch(matchField, match.Path)
	}
}

// needManagedRoute refuses a route that trafficRouting does not list.
func (a *argoChecker) needManagedRoute(field, name string) {
	if a.rollout.Spec.Strategy.Canary.TrafficRouting != nil && !a.isManagedRoute(name) {
		cause := fmt.Sprintf("%q is not in trafficRouting.managedRoutes", name)
		a.refuseAs(input.CodeUnlistedRoute, field+".name", cause, "add it there")
	}
}

func (a *argoChecker) isManagedRoute(name string) bool {
	return slices.Contains(a.rollout.Routing().ManagedRoutes, input.Named{Name: name})
}

func (a *argoChecker) checkStringMatch(field string, match *input.StringMatch) {
	if match == nil {
		return
	}
	if _, err := argo.TextOf(*match); err != nil {
		const cause = "a value does not have exactly one of exact, prefix and regex"
		a.refuseAs(input.CodeInvalidStep, field, cause, "correct the match")
	}
}
