package istio

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout"
)

const destinationRuleField = "spec.strategy.canary.trafficRouting.istio.destinationRule"

// checkRollout is the stage that reports the names in a Rollout that lead nowhere.
func (r *reader) checkRollout(id rollout.ID) {
	w := r.Wiring(id)
	if w == nil {
		return
	}
	f := &faults{object: w.Rollout}
	for _, ref := range w.Routes {
		if ref.Object.Kind == rollout.KindVirtualService {
			r.checkVirtualService(f, w, ref, r.virtualServices.One(ref.Object.ID))
		}
	}
	if w.Istio != nil && w.Istio.DestinationRule != nil {
		r.checkDestinationRule(f, w.Istio)
	}
	// Our config names no object, so its subsets are looked for in all that concern the Rollout's namespace.
	// A neighbour's object alone raises no error, as that would hold the Rollout.
	for _, subset := range w.Subsets {
		if r.subsets.own.Has(id.Namespace) && !r.subsets.known.Has(inNamespace{id.Namespace, subset.Name}) {
			f.need(SubsetNotFound, subset.Field, "no VirtualService or DestinationRule has a subset", subset.Name, r.subsets.in(id.Namespace))
		}
	}
	r.Report(f.list...)
}

func (r *reader) checkVirtualService(f *faults, w *rollout.Wiring, ref rollout.RouteReference, vs *virtualServiceDoc) {
	if vs == nil {
		local := rollout.ID{Namespace: w.Rollout.Namespace, Name: ref.Object.Name}
		f.fail(VirtualServiceNotFound, ref.Field+".name", "there is no "+ref.Object.String(), r.suggestObject(rollout.KindVirtualService, local))
		return
	}
	if p := r.leftOut.One(vs.ID); p != nil {
		f.fail(p.Code, ref.Field+".name", vs.String()+" is past a limit, so its rules are left out", p.Fix)
	}
	// Argo looks for the routes only in an object that has HTTP rules.
	if len(vs.spec.Http) == 0 {
		return
	}
	var names []string
	for _, rule := range vs.spec.Http {
		names = append(names, rule.Name)
	}
	for i, name := range ref.Rules {
		f.need(IstioRouteNotFound, index(ref.Field+".routes", i), vs.String()+" has no HTTP route", name, names)
	}
	// A Rollout with a config of ours is told elsewhere if it is served nowhere.
	forMesh := len(vs.spec.Gateways) == 0 || slices.Equal(vs.spec.Gateways, []string{mesh})
	if w.ConfigField == "" && forMesh && r.Mesh.Name == "" {
		f.warn(VirtualServiceNotServed, ref.Field+".name", vs.String()+" is only for the mesh, and there is no mesh gateway", "if it should be served, pass --mesh-gateway or add a Gateway to it")
	}
}

func (r *reader) checkDestinationRule(f *faults, istio *rollout.IstioRouting) {
	id := rollout.ID{Namespace: f.object.Namespace, Name: istio.DestinationRule.Name}
	rule := r.destinationRules.One(id)
	if rule == nil {
		f.warn(DestinationRuleNotFound, destinationRuleField+".name", fmt.Sprintf("there is no DestinationRule %s, without which Argo stops", id), r.suggestObject(rollout.KindDestinationRule, id))
		return
	}
	var names []string
	for _, subset := range rule.spec.Subsets {
		names = append(names, subset.Name)
	}
	f.need(SubsetNotFound, destinationRuleField+".stableSubsetName", rule.String()+" has no subset", istio.DestinationRule.StableSubsetName, names)
	f.need(SubsetNotFound, destinationRuleField+".canarySubsetName", rule.String()+" has no subset", istio.DestinationRule.CanarySubsetName, names)
}

// need reports name unless it is one of those that exist.
func (f *faults) need(code rollout.Code, field, cause, name string, existing []string) {
	if !slices.Contains(existing, name) {
		f.fail(code, field, fmt.Sprintf("%s %q", cause, name), suggest(name, existing, "add it, or correct the name"))
	}
}

// suggestObject offers a name as a Rollout in the namespace of missing would write it.
func (r *reader) suggestObject(kind rollout.Kind, missing rollout.ID) string {
	local := namesOf(r.Names(kind, missing.Namespace))
	var names []string
	for _, id := range r.Names(kind, "") {
		if kind == rollout.KindVirtualService && id.Namespace != missing.Namespace && rollout.Nearest(missing.Name, []string{id.Name}) != "" {
			names = append(names, id.Name+"."+id.Namespace)
		}
	}
	otherwise := "create it, or correct the name"
	if len(names) > 0 {
		otherwise = fmt.Sprintf("did you mean %q?", slices.Min(names))
	} else if len(local) == 1 {
		otherwise = fmt.Sprintf("did you mean %q?", local[0])
	}
	return suggest(missing.Name, local, otherwise)
}
