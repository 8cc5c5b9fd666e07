package inspect

import (
	"fmt"
	"regexp"
	"strconv"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const ownServiceFix = "give each a Service of its own"

func (a *argoChecker) checkBlueGreen(blueGreen *input.BlueGreenStrategy) {
	extra := a.extra.Strategy.BlueGreen
	if blueGreen.ActiveService == blueGreen.PreviewService {
		a.refuse(blueGreenField+".activeService", "it is the same as previewService", ownServiceFix)
	}
	history := ptr.Deref(a.extra.RevisionHistoryLimit, defaultRevisionHistoryLimit)
	if limit := extra.ScaleDownDelayRevisionLimit; limit != nil && *limit > history {
		cause := fmt.Sprintf("%d is above the revisionHistoryLimit of %d", *limit, history)
		a.refuse(blueGreenField+".scaleDownDelayRevisionLimit", cause, "lower it")
	}
	a.checkAntiAffinity(blueGreenField+".antiAffinity", extra.AntiAffinity)
}

func (a *argoChecker) checkCanary(canary *input.CanaryStrategy) {
	extra := a.extra.Strategy.Canary
	if isZeroAmount(extra.MaxSurge) && isZeroAmount(extra.MaxUnavailable) {
		a.refuse(canaryField+".maxSurge", "it and maxUnavailable are both 0", "raise one of them")
	}
	a.checkCanaryServiceNames(canary)
	if extra.PingPong != nil {
		a.checkPingPong(canary)
	}
	a.checkScaling(canary)
	if a.rollout.Routing().MaxTrafficWeight != nil {
		a.needRouter(routingField+".maxTrafficWeight", "nginx", "plugins")
	}
	a.checkAntiAffinity(canaryField+".antiAffinity", extra.AntiAffinity)
}

var percentage = regexp.MustCompile(`^(\d+)%$`)

// isZeroAmount reads maxSurge or maxUnavailable as Argo does: text that is no number is 0, and the default is not.
func isZeroAmount(amount *input.IntOrString) bool {
	if amount == nil {
		return false
	}
	n, _ := strconv.Atoi(percentage.ReplaceAllString(string(*amount), "$1"))
	return n == 0
}

func (a *argoChecker) checkCanaryServiceNames(canary *input.CanaryStrategy) {
	if canary.StableService != "" && canary.StableService == canary.CanaryService {
		a.refuse(canaryField+".canaryService", "it is the same as stableService", ownServiceFix)
	}
	router := a.routerThatNeedsServices()
	if router == "" {
		return
	}
	cause := "trafficRouting." + router + " needs it"
	if canary.StableService == "" {
		a.refuse(canaryField+".stableService", cause, "name a Service")
	}
	if canary.CanaryService == "" {
		a.refuse(canaryField+".canaryService", cause, "name a Service")
	}
}

// routerThatNeedsServices names a router of the Rollout that needs stableService and canaryService, if it has one.
func (a *argoChecker) routerThatNeedsServices() string {
	routers := []string{"ambassador", "apisix", "appMesh", "nginx", "smi", "traefik"}
	// ALB and Istio can use pingPong's Services instead, and Istio can use subsets.
	if a.extra.Strategy.Canary.PingPong == nil {
		routers = append(routers, "alb")
		if istio := a.rollout.Routing().Istio; istio != nil && istio.DestinationRule == nil {
			routers = append(routers, "istio")
		}
	}
	return a.firstRouter(routers...)
}

func (a *argoChecker) checkPingPong(canary *input.CanaryStrategy) {
	const field = canaryField + ".pingPong"
	if canary.TrafficRouting != nil {
		a.needRouter(field, "alb", "istio", "plugins")
	}
	ping := canary.PingPong.PingService
	pong := canary.PingPong.PongService
	if ping == "" || pong == "" || ping == pong {
		a.refuse(field, "pingService and pongService are not two different Services", ownServiceFix)
	}
	if alb := a.extra.Strategy.Canary.TrafficRouting.ALB; alb != nil && alb.RootService == "" {
		a.refuse(routingField+".alb.rootService", "pingPong needs it", "name the Service that the Ingress leads to")
	}
}

// checkScaling checks the two ways to scale the stable revision down. Each needs trafficRouting.
func (a *argoChecker) checkScaling(canary *input.CanaryStrategy) {
	const dynamicField = canaryField + ".dynamicStableScale"
	hasDelay := a.extra.Strategy.Canary.ScaleDownDelaySeconds != nil
	hasRouting := canary.TrafficRouting != nil
	if hasDelay && !hasRouting {
		a.refuse(canaryField+".scaleDownDelaySeconds", "it needs trafficRouting", namePluginFix)
	}
	if !canary.DynamicStableScale {
		return
	}
	if !hasRouting {
		a.refuse(dynamicField, "it needs trafficRouting", namePluginFix)
	} else if hasDelay {
		a.refuse(dynamicField, "it cannot be set together with scaleDownDelaySeconds", "remove one of them")
	}
}

func (a *argoChecker) checkAntiAffinity(field string, rule *antiAffinity) {
	if rule == nil {
		return
	}
	isPreferred := rule.Preferred != nil
	isRequired := rule.Required != nil
	if !a.needExactlyOne(field, "the preferred and the required rule", isPreferred, isRequired) || isRequired {
		return
	}
	if weight := rule.Preferred.Weight; weight < 1 || weight > 100 {
		weightField := field + ".preferredDuringSchedulingIgnoredDuringExecution.weight"
		a.refuse(weightField, fmt.Sprintf("%d is not between 1 and 100", weight), "correct it")
	}
}
