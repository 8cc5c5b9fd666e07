package inspect

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout"
)

const (
	blueGreenField = "spec.strategy.blueGreen"
	canaryField    = "spec.strategy.canary"
	routingField   = canaryField + ".trafficRouting"
	stepsField     = canaryField + ".steps"
)

// argoSpec holds the fields of a Rollout that Argo validates and a server has no use for.
type argoSpec struct {
	RevisionHistoryLimit    *int32 `json:"revisionHistoryLimit"`
	MinReadySeconds         int32  `json:"minReadySeconds"`
	ProgressDeadlineSeconds *int32 `json:"progressDeadlineSeconds"`
	Strategy                struct {
		Canary    argoCanary `json:"canary"`
		BlueGreen struct {
			ScaleDownDelayRevisionLimit *int32        `json:"scaleDownDelayRevisionLimit"`
			AntiAffinity                *antiAffinity `json:"antiAffinity"`
			PrePromotionAnalysis        *analysis     `json:"prePromotionAnalysis"`
			PostPromotionAnalysis       *analysis     `json:"postPromotionAnalysis"`
		} `json:"blueGreen"`
	} `json:"strategy"`
}

type argoCanary struct {
	MaxSurge              *rollout.IntOrString `json:"maxSurge"`
	MaxUnavailable        *rollout.IntOrString `json:"maxUnavailable"`
	ScaleDownDelaySeconds *int32               `json:"scaleDownDelaySeconds"`
	PingPong              *struct{}            `json:"pingPong"`
	AntiAffinity          *antiAffinity        `json:"antiAffinity"`
	Analysis              *analysis            `json:"analysis"`
	Steps                 []argoStep           `json:"steps"`
	TrafficRouting        argoRouting          `json:"trafficRouting"`
}

type antiAffinity struct {
	Preferred *struct {
		Weight int32 `json:"weight"`
	} `json:"preferredDuringSchedulingIgnoredDuringExecution"`
	Required *struct{} `json:"requiredDuringSchedulingIgnoredDuringExecution"`
}

// refusals collects the reasons for which Argo Rollouts 1.10 marks one Rollout InvalidSpec. The API
// server takes such a Rollout, and the controller then leaves it where it stands.
type refusals struct {
	*survey
	r     *rollout.Rollout
	extra argoSpec
	found []rollout.Problem
}

func (v *survey) refusedByArgo() (problems []rollout.Problem) {
	for _, r := range v.rollouts {
		a := &refusals{survey: v, r: r}
		a.strategy()
		problems = append(problems, a.found...)
	}
	return problems
}

func (a *refusals) refuse(field, cause, fix string) { a.refuseAs(InvalidSpec, field, cause, fix) }

func (a *refusals) refuseAs(code rollout.Code, field, cause, fix string) {
	p := rollout.Problem{Code: code, Severity: rollout.Error, Object: a.r.Ref, Field: field, Cause: cause + ", so Argo refuses the Rollout", Fix: fix}
	said := slices.ContainsFunc(a.saidOf[a.r.Ref], func(s rollout.Problem) bool { return s.Severity == rollout.Error && s.Field == field })
	if !said && !slices.Contains(a.found, p) {
		a.found = append(a.found, p)
	}
}

// missing spares a Rollout that is none of ours: its other objects may well be kept elsewhere.
func (a *refusals) missing(field string, object rollout.Ref, fix string) {
	if a.ours(a.r) {
		a.refuse(field, object.String()+" is not among the manifests", fix)
	}
}

func (a *refusals) strategy() {
	var written struct {
		Spec argoSpec `json:"spec"`
	}
	if err := manifest.Decode(a.written[a.r.Ref], &written); err != nil {
		field := "spec.strategy"
		cause := "a value is " + err.Error()
		if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			field = bad.Field
			cause = "it cannot be of type " + bad.Value
		}
		a.refuse(field, cause, "correct the value")
		return
	}
	a.extra = written.Spec
	if deadline := ptr.Deref(a.extra.ProgressDeadlineSeconds, 600); deadline <= a.extra.MinReadySeconds {
		a.refuse("spec.progressDeadlineSeconds", fmt.Sprintf("%d is not above the minReadySeconds of %d", deadline, a.extra.MinReadySeconds), "raise it")
	}
	switch s := a.r.Spec.Strategy; {
	case (s.Canary == nil) == (s.BlueGreen == nil):
		a.refuse("spec.strategy", "it does not have exactly one of canary and blueGreen", "give it one")
		return
	case s.Canary != nil:
		a.canary(s.Canary)
		a.steps()
		a.ingresses()
		a.mappings()
		a.virtualServices()
	default:
		a.blueGreen(s.BlueGreen)
	}
	a.services()
	a.analyses()
}

func (a *refusals) blueGreen(b *rollout.BlueGreenStrategy) {
	extra := a.extra.Strategy.BlueGreen
	if b.ActiveService == b.PreviewService {
		a.refuse(blueGreenField+".activeService", "it is the same as previewService", "give each a Service of its own")
	}
	history := ptr.Deref(a.extra.RevisionHistoryLimit, 10)
	if limit := extra.ScaleDownDelayRevisionLimit; limit != nil && *limit > history {
		a.refuse(blueGreenField+".scaleDownDelayRevisionLimit", fmt.Sprintf("%d is above the revisionHistoryLimit of %d", *limit, history), "lower it")
	}
	a.antiAffinity(blueGreenField, extra.AntiAffinity)
}

func (a *refusals) canary(c *rollout.CanaryStrategy) {
	extra := a.extra.Strategy.Canary
	if isZeroAmount(extra.MaxSurge) && isZeroAmount(extra.MaxUnavailable) {
		a.refuse(canaryField+".maxSurge", "it and maxUnavailable are both 0", "raise one of them")
	}
	if c.StableService != "" && c.StableService == c.CanaryService {
		a.refuse(canaryField+".canaryService", "it is the same as stableService", "give each a Service of its own")
	}
	if router := a.routerThatNeedsServices(); router != "" {
		cause := "trafficRouting." + router + " needs it"
		if c.StableService == "" {
			a.refuse(canaryField+".stableService", cause, "name a Service")
		}
		if c.CanaryService == "" {
			a.refuse(canaryField+".canaryService", cause, "name a Service")
		}
	}
	if extra.PingPong != nil {
		a.pingPong(c)
	}
	delayed := extra.ScaleDownDelaySeconds != nil
	if delayed && c.TrafficRouting == nil {
		a.refuse(canaryField+".scaleDownDelaySeconds", "it needs trafficRouting", namePlugin)
	}
	switch {
	case !c.DynamicStableScale:
	case c.TrafficRouting == nil:
		a.refuse(canaryField+".dynamicStableScale", "it needs trafficRouting", namePlugin)
	case delayed:
		a.refuse(canaryField+".dynamicStableScale", "it cannot be set together with scaleDownDelaySeconds", "remove one of them")
	}
	if a.r.Routing().MaxTrafficWeight != nil {
		a.needRouter(routingField+".maxTrafficWeight", "nginx", "plugins")
	}
	a.antiAffinity(canaryField, extra.AntiAffinity)
}

func (a *refusals) pingPong(c *rollout.CanaryStrategy) {
	const field = canaryField + ".pingPong"
	if c.TrafficRouting != nil {
		a.needRouter(field, "alb", "istio", "plugins")
	}
	if p := c.PingPong; p.PingService == "" || p.PongService == "" || p.PingService == p.PongService {
		a.refuse(field, "pingService and pongService are not two different Services", "give each a Service of its own")
	}
	if alb := a.extra.Strategy.Canary.TrafficRouting.ALB; alb != nil && alb.RootService == "" {
		a.refuse(routingField+".alb.rootService", "pingPong needs it", "name the Service that the Ingress leads to")
	}
}

func (a *refusals) antiAffinity(strategy string, rule *antiAffinity) {
	switch field := strategy + ".antiAffinity"; {
	case rule == nil:
	case (rule.Preferred == nil) == (rule.Required == nil):
		a.refuse(field, "it does not have exactly one of the preferred and the required rule", "give it one")
	case rule.Preferred != nil && (rule.Preferred.Weight < 1 || rule.Preferred.Weight > 100):
		a.refuse(field+".preferredDuringSchedulingIgnoredDuringExecution.weight", fmt.Sprintf("%d is not between 1 and 100", rule.Preferred.Weight), "correct it")
	}
}

var percentage = regexp.MustCompile(`^(\d+)%$`)

// isZeroAmount is true of text that is no number too, as Argo reads that as 0. The defaults are not 0.
func isZeroAmount(amount *rollout.IntOrString) bool {
	if amount == nil {
		return false
	}
	n, _ := strconv.Atoi(percentage.ReplaceAllString(string(*amount), "$1"))
	return n == 0
}

const namePlugin = "name the plugin " + rollout.PluginName + " under trafficRouting.plugins, or remove this"

// firstRouter gives the first of these fields of trafficRouting that is set.
func (a *refusals) firstRouter(routers ...string) string {
	t := a.r.Routing()
	set := map[string]bool{
		"alb": t.ALB != nil, "ambassador": t.Ambassador != nil, "apisix": t.Apisix != nil, "appMesh": t.AppMesh != nil, "istio": t.Istio != nil,
		"nginx": t.Nginx != nil, "plugins": len(t.Plugins) > 0, "smi": t.SMI != nil, "traefik": t.Traefik != nil,
	}
	for _, router := range routers {
		if set[router] {
			return router
		}
	}
	return ""
}

func (a *refusals) needRouter(field string, routers ...string) {
	if a.firstRouter(routers...) == "" {
		a.refuse(field, "it needs one of "+strings.Join(routers, ", ")+" under trafficRouting", namePlugin)
	}
}

func (a *refusals) routerThatNeedsServices() string {
	routers := []string{"ambassador", "apisix", "appMesh", "nginx", "smi", "traefik"}
	if a.extra.Strategy.Canary.PingPong == nil {
		routers = append(routers, "alb")
		if istio := a.r.Routing().Istio; istio != nil && istio.DestinationRule == nil {
			routers = append(routers, "istio")
		}
	}
	return a.firstRouter(routers...)
}
