package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// managedBy is the annotation with which Argo claims a Service for a Rollout.
const managedBy = "argo-rollouts.argoproj.io/managed-by-rollouts"

type argoRouting struct {
	Nginx *struct {
		Ingress   string   `json:"stableIngress"`
		Ingresses []string `json:"stableIngresses"`
	} `json:"nginx"`
	ALB *struct {
		Ingress     string   `json:"ingress"`
		Ingresses   []string `json:"ingresses"`
		RootService string   `json:"rootService"`
	} `json:"alb"`
	Ambassador *struct {
		Mappings []string `json:"mappings"`
	} `json:"ambassador"`
	Istio struct {
		VirtualService  *virtualServiceUse  `json:"virtualService"`
		VirtualServices []virtualServiceUse `json:"virtualServices"`
	} `json:"istio"`
}

func (a *refusals) services() {
	template, known := a.templateOf(a.r)
	for _, named := range servicesOf(a.r) {
		ref := rollout.Ref{Kind: rollout.KindService, ID: named.id}
		service := a.service(named.id)
		if service == nil {
			a.missing(named.field, ref, a.missingFix(ref))
			continue
		}
		if owner := a.ownerOf(service); owner != a.r.Name {
			a.refuse(named.field, fmt.Sprintf("%s belongs to Rollout %s", ref, owner), "give each Rollout Services of its own")
		}
		for _, key := range slices.Sorted(maps.Keys(service.Selector)) {
			label := map[string]string{key: service.Selector[key]}
			if known && !fits(label, template.Labels) {
				a.refuse(named.field, fmt.Sprintf("%s selects %s, which the pod template does not have", ref, labelText(label)), "correct the selector, or add the label")
			}
		}
	}
}

// ownerOf names the Rollout that has claimed a Service, or else the one that would be first to.
func (a *refusals) ownerOf(service *rollout.Service) string {
	oldest := slices.MinFunc(a.namedBy[service.ID], func(x, y *rollout.Rollout) int { return x.Created.Compare(y.Created) })
	return cmp.Or(service.Annotations[managedBy], oldest.Name)
}

func (a *refusals) ingresses() {
	t := a.extra.Strategy.Canary.TrafficRouting
	stable := a.r.Spec.Strategy.Canary.StableService
	if t.Nginx != nil {
		names := a.oneOrMany(routingField+".nginx", "stableIngress", t.Nginx.Ingress, t.Nginx.Ingresses)
		// With both routers Argo fetches only alb's.
		if t.ALB == nil {
			a.needIngresses(routingField+".nginx", names, stable)
		}
	}
	if t.ALB != nil {
		names := a.oneOrMany(routingField+".alb", "ingress", t.ALB.Ingress, t.ALB.Ingresses)
		a.needIngresses(routingField+".alb", names, cmp.Or(t.ALB.RootService, stable))
	}
}

func (a *refusals) oneOrMany(field, key, one string, many []string) []string {
	if (one == "") == (len(many) == 0) {
		a.refuse(field, fmt.Sprintf("it does not have exactly one of %s and %[1]ses", key), "give it one")
		return nil
	}
	if one != "" {
		return []string{one}
	}
	return many
}

// needIngresses leaves alone a Rollout that is served by its Ingress and not by us.
func (a *refusals) needIngresses(field string, names []string, service string) {
	if !a.ours(a.r) {
		return
	}
	for _, name := range names {
		ref := refTo(kindIngress, a.r.Namespace, name)
		if e := a.other(ref, ingressGroups...); e == nil {
			a.missing(field, ref, "pass its file too, or remove this router")
		} else if service != "" && !slices.Contains(specOf[ingressSpec](e).ruleServices(), service) {
			a.refuse(field, fmt.Sprintf("no rule of %s leads to Service %s", ref, service), "add one, or remove this router")
		}
	}
}

func (a *refusals) mappings() {
	const field = routingField + ".ambassador.mappings"
	type spec struct {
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
		ref := refTo("Mapping", a.r.Namespace, name)
		e := cmp.Or(a.other(ref, "getambassador.io"), a.other(refTo("AmbassadorMapping", ref.Namespace, name), "x.getambassador.io"))
		if e == nil {
			a.missing(index(field, i), ref, "pass its file too, or remove this router")
		} else if specOf[spec](e).Weight != 0 {
			a.refuse(index(field, i), ref.String()+" has a weight", "remove that")
		}
	}
}
