package inspect

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// Argo's defaults.
const (
	defaultProgressDeadlineSeconds = 600
	defaultRevisionHistoryLimit    = 10
)

// argoChecker collects the reasons for which Argo Rollouts 1.10 marks one Rollout InvalidSpec. The API
// server takes such a Rollout, and Argo's controller then leaves it where it stands.
type argoChecker struct {
	*checker
	rollout *input.Rollout
	// extra has the fields of the Rollout that a input.Rollout lacks.
	extra    argoSpec
	problems []input.Problem
}

// checkArgo finds what Argo would refuse in any Rollout, ours or not.
func (c *checker) checkArgo() []input.Problem {
	var problems []input.Problem
	for _, r := range c.rollouts {
		a := &argoChecker{checker: c, rollout: r}
		a.checkRollout()
		problems = append(problems, a.problems...)
	}
	return problems
}

func (a *argoChecker) checkRollout() {
	if !a.decodeExtra() {
		return
	}
	deadline := ptr.Deref(a.extra.ProgressDeadlineSeconds, defaultProgressDeadlineSeconds)
	if deadline <= a.extra.MinReadySeconds {
		cause := fmt.Sprintf("%d is not above the minReadySeconds of %d", deadline, a.extra.MinReadySeconds)
		a.refuse("spec.progressDeadlineSeconds", cause, "raise it")
	}
	canary := a.rollout.Spec.Strategy.Canary
	blueGreen := a.rollout.Spec.Strategy.BlueGreen
	if !a.needExactlyOne("spec.strategy", "canary and blueGreen", canary != nil, blueGreen != nil) {
		return
	}
	if canary != nil {
		a.checkCanary(canary)
		a.checkCanarySteps()
		a.checkIngresses()
		a.checkMappings()
		a.checkVirtualServices()
	} else {
		a.checkBlueGreen(blueGreen)
	}
	a.checkServices()
	a.checkAnalyses()
}

// decodeExtra reports whether it succeeded.
func (a *argoChecker) decodeExtra() bool {
	var object struct {
		Spec argoSpec `json:"spec"`
	}
	err := manifest.Decode(a.written[a.rollout.Ref], &object)
	if err == nil {
		a.extra = object.Spec
		return true
	}
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		a.refuse(wrongType.Field, "it cannot be of type "+wrongType.Value, "correct the value")
	} else {
		a.refuse("spec.strategy", "a value is "+err.Error(), "correct the value")
	}
	return false
}

// refuse records one reason.
func (a *argoChecker) refuse(field, cause, fix string) { a.refuseAs(InvalidSpec, field, cause, fix) }

// refuseAs records a reason that has a code of its own. It adds none to a field on which the server has an error.
func (a *argoChecker) refuseAs(code input.Code, field, cause, fix string) {
	isErrorOnField := func(p input.Problem) bool { return report.IsError(p) && p.Field == field }
	if slices.ContainsFunc(a.serverProblemsOf[a.rollout.Ref], isErrorOnField) {
		return
	}
	a.problems = appendNew(a.problems, newError(a.rollout.Ref, code, field, cause+", so Argo refuses the Rollout", fix))
}

// refuseMissing spares a Rollout that is not ours: its other objects may well be kept elsewhere.
func (a *argoChecker) refuseMissing(field string, object input.Ref, fix string) {
	if a.isOurs(a.rollout) {
		a.refuse(field, object.String()+" is not among the manifests", fix)
	}
}

// needExactlyOne refuses a field that has both of two alternatives, or neither. It reports whether the field is right.
func (a *argoChecker) needExactlyOne(field, alternatives string, hasFirst, hasSecond bool) bool {
	if hasFirst == hasSecond {
		a.refuse(field, "it does not have exactly one of "+alternatives, "give it one")
		return false
	}
	return true
}

// namePluginFix is for a field that needs a router which the Rollout does not name.
const namePluginFix = "name the plugin " + input.PluginName + " under trafficRouting.plugins, or remove this"

// needRouter refuses a field unless trafficRouting has one of these routers.
func (a *argoChecker) needRouter(field string, routers ...string) {
	if a.firstRouter(routers...) == "" {
		a.refuse(field, "it needs one of "+strings.Join(routers, ", ")+" under trafficRouting", namePluginFix)
	}
}

// firstRouter gives the first of these fields of trafficRouting that is set, if any is.
func (a *argoChecker) firstRouter(routers ...string) string {
	routing := a.rollout.Routing()
	isSet := map[string]bool{
		"alb":        routing.ALB != nil,
		"ambassador": routing.Ambassador != nil,
		"apisix":     routing.Apisix != nil,
		"appMesh":    routing.AppMesh != nil,
		"istio":      routing.Istio != nil,
		"nginx":      routing.Nginx != nil,
		"plugins":    len(routing.Plugins) > 0,
		"smi":        routing.SMI != nil,
		"traefik":    routing.Traefik != nil,
	}
	for _, router := range routers {
		if isSet[router] {
			return router
		}
	}
	return ""
}
