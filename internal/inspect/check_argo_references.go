package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// managedByAnnotation is how Argo claims a Service for a Rollout.
const managedByAnnotation = "argo-rollouts.argoproj.io/managed-by-rollouts"

const missingForRouterFix = "pass its file too, or remove this router"

// checkServices checks that each Service of the strategy exists, is this Rollout's alone, and selects its pods.
func (a *argoChecker) checkServices() {
	template, templateIsKnown := a.templateOf(a.rollout)
	for _, named := range catalog.NamedServices(a.rollout) {
		service := a.service(named.ID)
		if service == nil {
			ref := input.Ref{Kind: input.KindService, ID: named.ID}
			a.refuseMissing(named.Field, ref, a.fixForMissing(ref))
			continue
		}
		if owner := a.ownerOf(service); owner != a.rollout.Name {
			cause := fmt.Sprintf("%s belongs to Rollout %s", service.Ref, owner)
			a.refuse(named.Field, cause, "give each Rollout Services of its own")
		}
		if templateIsKnown {
			a.checkSelector(named.Field, service, template)
		}
	}
}

// ownerOf names the Rollout that has claimed a Service, or else the one that would be first to.
func (a *argoChecker) ownerOf(service *input.Service) string {
	byCreation := func(x, y *input.Rollout) int { return x.Created.Compare(y.Created) }
	oldest := slices.MinFunc(a.namedBy[service.ID], byCreation)
	return cmp.Or(service.Annotations[managedByAnnotation], oldest.Name)
}

// checkSelector tests one label at a time, so as to name each that the template lacks.
func (a *argoChecker) checkSelector(field string, service *input.Service, template input.Template) {
	for _, key := range slices.Sorted(maps.Keys(service.Selector)) {
		label := labels.Set{key: service.Selector[key]}
		if !catalog.HasLabels(template.Labels, label) {
			cause := fmt.Sprintf("%s selects %s, which the pod template does not have", service.Ref, label)
			a.refuse(field, cause, "correct the selector, or add the label")
		}
	}
}

// checkIngresses checks the Ingresses that the routers nginx and alb name.
func (a *argoChecker) checkIngresses() {
	const (
		nginxField = routingField + ".nginx"
		albField   = routingField + ".alb"
	)
	nginx := a.extra.Strategy.Canary.TrafficRouting.Nginx
	alb := a.extra.Strategy.Canary.TrafficRouting.ALB
	stableService := a.rollout.Spec.Strategy.Canary.StableService
	if nginx != nil {
		names := a.ingressNames(nginxField, "stableIngress and stableIngresses", nginx.Ingress, nginx.Ingresses)
		// With both routers Argo fetches only alb's.
		if alb == nil {
			a.needIngresses(nginxField, names, stableService)
		}
	}
	if alb != nil {
		names := a.ingressNames(albField, "ingress and ingresses", alb.Ingress, alb.Ingresses)
		a.needIngresses(albField, names, cmp.Or(alb.RootService, stableService))
	}
}

// ingressNames reads a router's two fields, of which one has a name and the other a list. Only one may be set.
func (a *argoChecker) ingressNames(field, alternatives, one string, many []string) []string {
	if !a.needExactlyOne(field, alternatives, one != "", len(many) > 0) {
		return nil
	}
	if one != "" {
		return []string{one}
	}
	return many
}

// needIngresses asks that each Ingress exists, and leads to a Service.
// It leaves alone a Rollout that is served by its Ingress and not by us.
func (a *argoChecker) needIngresses(field string, names []string, service string) {
	if !a.isOurs(a.rollout) {
		return
	}
	for _, name := range names {
		ref := refTo(kindIngress, a.rollout.Namespace, name)
		ingress := a.findOther(ref, ingressGroups...)
		if ingress == nil {
			a.refuseMissing(field, ref, missingForRouterFix)
			continue
		}
		if service != "" && !slices.Contains(specOf[ingressSpec](ingress).ruleServices(), service) {
			cause := fmt.Sprintf("no rule of %s leads to Service %s", ref, service)
			a.refuse(field, cause, "add one, or remove this router")
		}
	}
}

// checkMappings checks the Mappings that the router ambassador names.
func (a *argoChecker) checkMappings() {
	const field = routingField + ".ambassador.mappings"
	type mappingSpec struct {
		Weight int64 `json:"weight"`
	}
	ambassador := a.extra.Strategy.Canary.TrafficRouting.Ambassador
	if ambassador == nil {
		return
	}
	if len(ambassador.Mappings) == 0 {
		a.refuse(field, "it is empty", "name a Mapping, or remove this router")
	}
	for i, name := range ambassador.Mappings {
		ref := refTo("Mapping", a.rollout.Namespace, name)
		mapping := cmp.Or(
			a.findOther(ref, "getambassador.io"),
			a.findOther(refTo("AmbassadorMapping", ref.Namespace, name), "x.getambassador.io"),
		)
		if mapping == nil {
			a.refuseMissing(jsonfield.Index(field, i), ref, missingForRouterFix)
		} else if specOf[mappingSpec](mapping).Weight != 0 {
			a.refuse(jsonfield.Index(field, i), ref.String()+" has a weight", "remove that")
		}
	}
}
