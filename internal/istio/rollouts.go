package istio

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"
	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// users is what the Rollouts say about Istio's objects.
type users struct {
	all []*user
	// writers are the Rollouts for which Argo writes to a VirtualService.
	writers map[rollout.ID][]*user
	// subsets holds the names that stand for a revision, by namespace. They need no DestinationRule.
	subsets map[rollout.ID]bool
}

type user struct {
	*rollout.Rollout
	faults
	// configField is where our own config is, if the Rollout has any.
	configField string
	config      struct {
		Subsets struct{ Stable, Canary string }
	}
}

const (
	routingField = "spec.strategy.canary.trafficRouting"
	istioField   = routingField + ".istio"
)

func findUsers(objects *rollout.Objects) users {
	all := users{writers: map[rollout.ID][]*user{}, subsets: map[rollout.ID]bool{}}
	for _, r := range objects.Rollouts {
		istio := r.Routing().Istio
		if istio == nil && len(objects.Documents[rollout.KindVirtualService]) == 0 {
			continue
		}
		u := &user{Rollout: r, faults: faults{object: r.Ref}}
		// A config that does not parse is reported where the Rollout is bound.
		if raw, ok := r.Routing().Plugins[rollout.PluginName]; ok {
			u.configField, _ = routingField+".plugins."+rollout.PluginName, json.Unmarshal(raw, &u.config)
		} else if text, ok := r.Annotations[rollout.ConfigAnnotation]; ok {
			u.configField, _ = "metadata.annotations."+rollout.ConfigAnnotation, yaml.Unmarshal([]byte(text), &u.config)
		}
		names := []string{u.config.Subsets.Stable, u.config.Subsets.Canary}
		if istio != nil && istio.DestinationRule != nil {
			names = append(names, istio.DestinationRule.StableSubsetName, istio.DestinationRule.CanarySubsetName)
		}
		if u.configField != "" && strings.Join(names, "") == "" {
			names = []string{"stable", "canary"}
		}
		for _, name := range names {
			all.subsets[rollout.ID{Namespace: r.Namespace, Name: name}] = true
		}
		for _, ref := range u.virtualServices() {
			all.writers[ref.id] = append(all.writers[ref.id], u)
		}
		all.all = append(all.all, u)
	}
	slices.SortFunc(all.all, func(a, b *user) int { return a.Compare(b.ID) })
	return all
}

type reference struct {
	id     rollout.ID
	routes []string
	field  string
}

func (u *user) virtualServices() (out []reference) {
	istio := u.Routing().Istio
	if istio == nil {
		return nil
	}
	add := func(vs rollout.IstioVirtualService, field string) {
		id := rollout.ID{Namespace: u.Namespace, Name: strings.TrimSuffix(vs.Name, ".cluster.local")}
		if dot := strings.LastIndex(id.Name, "."); dot >= 0 {
			id = rollout.ID{Namespace: id.Name[dot+1:], Name: id.Name[:dot]}
		}
		out = append(out, reference{id, vs.Routes, field})
	}
	if istio.VirtualService != nil {
		add(*istio.VirtualService, istioField+".virtualService")
	}
	for i, vs := range istio.VirtualServices {
		add(vs, index(istioField+".virtualServices", i))
	}
	return out
}

// manages reports whether Argo wrote this rule for a step. We derive our own from the step.
func (all users) manages(vs rollout.ID, rule string) bool {
	return rule != "" && slices.ContainsFunc(all.writers[vs], func(u *user) bool {
		return slices.Contains(u.Routing().ManagedRoutes, rollout.Named{Name: rule})
	})
}

// isArm reports whether Argo wrote this destination for an experiment. Its weight is in the Rollout's
// status too, and its Service or subset may go before the destination does.
func (all users) isArm(vs rollout.ID, d *networking.Destination) bool {
	for _, u := range all.writers[vs] {
		for _, step := range u.Steps() {
			if step.Experiment == nil {
				continue
			}
			for _, template := range step.Experiment.Templates {
				for _, name := range []string{d.GetHost(), d.GetSubset()} {
					// Argo names an arm ROLLOUT-HASH-REVISION-STEP-TEMPLATE.
					middle, ok := strings.CutPrefix(name, u.Name+"-")
					if middle, ends := strings.CutSuffix(middle, "-"+template.Name); ok && ends && strings.Count(middle, "-") >= 2 {
						return true
					}
				}
			}
		}
	}
	return false
}

// checkRollouts reports the names in Rollouts that lead nowhere.
func (r *reading) checkRollouts(services cache[*networking.VirtualService], rules cache[*networking.DestinationRule]) (out []rollout.Problem) {
	// Our config names no object, so its subsets are looked for in all that concern the Rollout's namespace.
	subsets := nameSets{}
	for _, vs := range services {
		for _, rule := range vs.spec.Http {
			for _, d := range rule.Route {
				id, _ := serviceID(fullHost(d.Destination.GetHost(), vs.Namespace))
				subsets.add(id.Namespace, d.Destination.GetSubset())
			}
		}
	}
	for _, rule := range rules {
		for _, subset := range rule.spec.Subsets {
			subsets.add(rule.Namespace, subset.Name)
		}
	}

	for _, u := range r.users.all {
		for _, ref := range u.virtualServices() {
			r.checkVirtualService(u, ref, services[r.Documents[rollout.KindVirtualService][ref.id]])
		}
		if istio := u.Routing().Istio; istio != nil && istio.DestinationRule != nil {
			const field = istioField + ".destinationRule"
			id := rollout.ID{Namespace: u.Namespace, Name: istio.DestinationRule.Name}
			if rule := rules[r.Documents[rollout.KindDestinationRule][id]]; rule == nil {
				u.warn(DestinationRuleNotFound, field+".name", fmt.Sprintf("there is no DestinationRule %s, without which Argo stops", id), r.suggestObject(rollout.KindDestinationRule, id))
			} else {
				var names []string
				for _, subset := range rule.spec.Subsets {
					names = append(names, subset.Name)
				}
				u.need(SubsetNotFound, field+".stableSubsetName", rule.String()+" has no subset", istio.DestinationRule.StableSubsetName, names)
				u.need(SubsetNotFound, field+".canarySubsetName", rule.String()+" has no subset", istio.DestinationRule.CanarySubsetName, names)
			}
		}
		for _, subset := range [][2]string{{"stable", u.config.Subsets.Stable}, {"canary", u.config.Subsets.Canary}} {
			if known := subsets[u.Namespace]; known != nil && subset[1] != "" && !known[subset[1]] {
				u.need(SubsetNotFound, u.configField+".subsets."+subset[0], "no VirtualService or DestinationRule has a subset", subset[1], slices.Sorted(maps.Keys(known)))
			}
		}
		out = append(out, u.list...)
	}
	return out
}

func (r *reading) checkVirtualService(u *user, ref reference, vs *virtualServiceDoc) {
	if vs == nil {
		u.fail(VirtualServiceNotFound, ref.field+".name", fmt.Sprintf("there is no VirtualService %s", ref.id), r.suggestObject(rollout.KindVirtualService, rollout.ID{Namespace: u.Namespace, Name: ref.id.Name}))
		return
	}
	var names []string
	for _, rule := range vs.spec.Http {
		names = append(names, rule.Name)
	}
	for i, name := range ref.routes {
		u.need(IstioRouteNotFound, index(ref.field+".routes", i), vs.String()+" has no HTTP route", name, names)
	}
	// A Rollout with a config of ours is told elsewhere if it is served nowhere.
	forMesh := len(vs.spec.Gateways) == 0 || slices.Equal(vs.spec.Gateways, []string{mesh})
	if u.configField == "" && forMesh && r.Mesh.Name == "" {
		u.warn(VirtualServiceNotServed, ref.field+".name", vs.String()+" is only for the mesh, and there is no mesh gateway", "if it should be served, pass --mesh-gateway or add a Gateway to it")
	}
}

// need reports name unless it is one of those that exist.
func (u *user) need(code rollout.Code, field, cause, name string, existing []string) {
	if !slices.Contains(existing, name) {
		u.fail(code, field, fmt.Sprintf("%s %q", cause, name), suggest(name, existing, "add it, or correct the name"))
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
