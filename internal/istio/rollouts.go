package istio

import (
	"fmt"
	"maps"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/rollout"
)

const destinationRuleField = "spec.strategy.canary.trafficRouting.istio.destinationRule"

// checkRollouts reports the names in Rollouts that lead nowhere.
func (r *reading) checkRollouts(services cache[*networking.VirtualService], rules cache[*networking.DestinationRule]) (out []rollout.Problem) {
	subsets, ownSubsets := subsetNames(services, rules)
	for _, w := range r.Wirings() {
		f := &faults{object: w.Rollout}
		for _, ref := range w.Routes {
			if ref.Object.Kind == rollout.KindVirtualService {
				r.checkVirtualService(f, w, ref, services[r.Documents[ref.Object.Kind][ref.Object.ID]])
			}
		}
		if istio := r.Rollouts[w.Rollout.ID].Routing().Istio; istio != nil && istio.DestinationRule != nil {
			r.checkDestinationRule(f, istio, rules)
		}
		// Our config names no object, so its subsets are looked for in all that concern the Rollout's namespace.
		// A neighbour's object alone raises no error, as that would hold the Rollout.
		for _, subset := range w.Subsets {
			if known := subsets[w.Rollout.Namespace]; ownSubsets[w.Rollout.Namespace] && !known[subset.Name] {
				f.need(SubsetNotFound, subset.Field, "no VirtualService or DestinationRule has a subset", subset.Name, slices.Sorted(maps.Keys(known)))
			}
		}
		out = append(out, f.list...)
	}
	return out
}

// subsetNames also gives the namespaces whose own objects have a destination or a subset there.
func subsetNames(services cache[*networking.VirtualService], rules cache[*networking.DestinationRule]) (subsets nameSets, own map[string]bool) {
	subsets = nameSets{}
	own = map[string]bool{}
	for _, vs := range services {
		for _, rule := range vs.spec.Http {
			for _, d := range rule.Route {
				id, _ := serviceID(fullHost(d.Destination.GetHost(), vs.Namespace))
				subsets.add(id.Namespace, d.Destination.GetSubset())
				own[id.Namespace] = own[id.Namespace] || id.Namespace == vs.Namespace
			}
		}
	}
	for _, rule := range rules {
		for _, subset := range rule.spec.Subsets {
			subsets.add(rule.Namespace, subset.Name)
			own[rule.Namespace] = true
		}
	}
	return subsets, own
}

func (r *reading) checkVirtualService(f *faults, w *rollout.Wiring, ref rollout.RouteReference, vs *virtualServiceDoc) {
	if vs == nil {
		local := rollout.ID{Namespace: w.Rollout.Namespace, Name: ref.Object.Name}
		f.fail(VirtualServiceNotFound, ref.Field+".name", "there is no "+ref.Object.String(), r.suggestObject(rollout.KindVirtualService, local))
		return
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

func (r *reading) checkDestinationRule(f *faults, istio *rollout.IstioRouting, rules cache[*networking.DestinationRule]) {
	id := rollout.ID{Namespace: f.object.Namespace, Name: istio.DestinationRule.Name}
	rule := rules[r.Documents[rollout.KindDestinationRule][id]]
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
func (r *reading) suggestObject(kind rollout.Kind, missing rollout.ID) string {
	var local, names []string
	for id := range r.Documents[kind] {
		if id.Namespace == missing.Namespace {
			local = append(local, id.Name)
		} else if kind == rollout.KindVirtualService && rollout.Nearest(missing.Name, []string{id.Name}) != "" {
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

// nameSets holds a set of names for each namespace.
type nameSets map[string]map[string]bool

func (s nameSets) add(namespace, name string) {
	if s[namespace] == nil {
		s[namespace] = map[string]bool{}
	}
	s[namespace][name] = true
}
