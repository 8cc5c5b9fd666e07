package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// omission is the warning for an object that is passed over, and the flag that would serve it, if any.
type omission struct {
	rollout.Problem
	flag string
}

// passedOver gives the server's Problems, and warns of all that no gateway serves. A Gateway's warning stands for its routes too.
func (v *survey) passedOver() (problems []rollout.Problem) {
	flags := map[rollout.Ref]string{}
	omit := func(passed []omission) {
		for _, o := range passed {
			flags[o.Object] = o.flag
			problems = append(problems, o.Problem)
		}
	}
	omit(v.passedGateways())
	for _, route := range v.routes {
		omit(v.passedRoute(route))
	}
	leads := v.leads(flags)
	return slices.Concat(v.sharpened(leads), problems, v.unreadKinds(), v.passedRollouts(leads))
}

// sharpened gives the server's Problems with the very flag that helps, where the server can only guess.
func (v *survey) sharpened(leads map[rollout.ID]lead) (problems []rollout.Problem) {
	for _, p := range v.said {
		if p.Code == istio.VirtualServiceNotServed && p.Object.Kind == rollout.KindRollout && strings.Contains(p.Fix, "--mesh-gateway") {
			continue // The VirtualService has a warning of its own.
		}
		if l := leads[p.Object.ID]; p.Code == rollout.CodeNotServed && l.flag != "" {
			p.Fix = l.fix()
		}
		problems = append(problems, p)
	}
	return problems
}

func (v *survey) passedRoute(route routeObject) (passed []omission) {
	if route.Kind == rollout.KindVirtualService {
		return v.passedVirtualService(route)
	}
	omit := func(field, cause, fix string) {
		passed = append(passed, omission{Problem: warningAt(route.Entry, RouteNotServed, field, cause, fix)})
	}
	if len(route.parents) == 0 {
		omit("spec.parentRefs", "it has no parent, so it is not checked", "name a Gateway")
	}
	for _, p := range route.parents {
		switch {
		case p.Kind == rollout.KindGateway && v.objects[p.Ref] == nil:
			omit(p.field, fmt.Sprintf("%s is not among the manifests, so the route is not checked there", p.Ref), v.missingFix(p.Ref))
		case p.Kind != rollout.KindGateway && v.served[route.Ref] == nil:
			omit(p.field, fmt.Sprintf("a route whose parent is a %s is not served yet, so it is not checked", p.Kind), "give it a Gateway as a parent")
		}
	}
	return passed
}

// passedVirtualService leaves a missing Gateway to the reader, which reports it.
func (v *survey) passedVirtualService(route routeObject) []omission {
	switch {
	case v.served[route.Ref] != nil || v.hasSaid(route.Ref, istio.VirtualServiceNotServed) || v.hasSaid(route.Ref, istio.UnsupportedIstioField):
		return nil
	case route.unservable != "":
		return []omission{{Problem: warningAt(route.Entry, istio.VirtualServiceNotServed, "", route.unservable, "keep that traffic on Istio")}}
	case !route.onlyForMesh() || v.options.MeshGateway != "":
		return nil
	}
	flag := v.meshFlag()
	cause := "it is only for the mesh, and there is no mesh gateway, so it is not checked"
	return []omission{{warningAt(route.Entry, istio.VirtualServiceNotServed, route.parents[0].field, cause, "to serve it, pass "+flag), flag}}
}

func (v *survey) meshFlag() string {
	if len(v.options.Gateways) == 0 {
		return "--gateway mesh=0.0.0.0:10000 --mesh-gateway mesh"
	}
	return "--mesh-gateway " + v.options.Gateways[0].Name
}

// missingFix offers the object that may have been meant.
func (in *Input) missingFix(missing rollout.Ref) string {
	var names []string
	for _, e := range in.ofKind(missing.Kind) {
		if e.Name == missing.Name {
			return fmt.Sprintf("there is one in the namespace %s: correct the namespace, or pass its file too", e.Namespace)
		}
		if e.Namespace == missing.Namespace {
			names = append(names, e.Name)
		}
	}
	if near := rollout.Nearest(missing.Name, names); near != "" {
		return fmt.Sprintf("pass its file too, or did you mean %q?", near)
	}
	return "pass its file too, or correct the name"
}

// lead is a route object that leads to a Rollout and is not served, and the flag that would serve it, if any.
type lead struct {
	route rollout.Ref
	flag  string
}

func (l lead) fix() string {
	if l.flag == "" {
		return fmt.Sprintf("see why %s is not served", l.route)
	}
	return fmt.Sprintf("to serve the %s that leads to it, pass %s", l.route.Kind, l.flag)
}

func (v *survey) leads(flags map[rollout.Ref]string) map[rollout.ID]lead {
	leads := map[rollout.ID]lead{}
	for _, route := range v.routes {
		if v.served[route.Ref] != nil {
			continue
		}
		for _, b := range route.backends {
			for _, r := range v.behind(b.service) {
				if leads[r.ID].flag == "" {
					leads[r.ID] = lead{route.Ref, v.flagFor(route, flags)}
				}
			}
		}
	}
	return leads
}

func (v *survey) passedRollouts(leads map[rollout.ID]lead) (problems []rollout.Problem) {
	for _, r := range v.rollouts {
		if v.ours(r) {
			continue
		}
		fix := "give it hosts in the annotation " + rollout.ConfigAnnotation + ", or make it the backend of an HTTPRoute or a VirtualService"
		if l, ok := leads[r.ID]; ok {
			fix = l.fix()
		}
		problems = append(problems, rollout.Problem{Code: RolloutNotServed, Severity: rollout.Warning, Object: r.Ref, Fix: fix,
			Cause: "it does not name the plugin " + rollout.PluginName + ", and no served route leads to it, so its traffic is not checked"})
	}
	return problems
}

func (v *survey) flagFor(route routeObject, flags map[rollout.Ref]string) string {
	if route.unservable != "" {
		return ""
	}
	for _, p := range route.parents {
		if flag := flags[p.Ref]; flag != "" {
			return flag
		}
	}
	if route.onlyForMesh() && v.options.MeshGateway == "" {
		return v.meshFlag()
	}
	return ""
}

// nothingServed lets our own chart pass: its settings are what there is to check.
func (v *survey) nothingServed() []rollout.Problem {
	onlyChart := len(v.chartConfigs()) > 0 && len(v.rollouts)+len(v.routes) == 0
	if !v.hasPaths || onlyChart || len(v.served) > 0 {
		return nil
	}
	return []rollout.Problem{{Code: NothingServed, Severity: rollout.Warning,
		Cause: "no route is served, so no traffic was checked", Fix: "pass the Rollouts together with their Gateways, routes and Services"}}
}
