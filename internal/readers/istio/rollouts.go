package istio

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const destinationRuleField = "spec.strategy.canary.trafficRouting.istio.destinationRule"

// checkRollout is the stage that reports the Istio objects, routes and subsets that a Rollout names, and that
// do not exist.
func (r *reader) checkRollout(id input.ID) {
	profile := r.Profile(id)
	if profile == nil {
		return
	}
	problems := newCollector(profile.Ref)
	for _, ref := range profile.Routes {
		if ref.Object.Kind == input.KindVirtualService {
			r.checkVirtualService(problems, profile, ref)
		}
	}
	if profile.Routing.Istio != nil && profile.Routing.Istio.DestinationRule != nil {
		r.checkDestinationRule(problems, profile)
	}
	// Our config names no object, so its subsets are looked for in all that concern the Rollout's namespace.
	for _, subset := range profile.Config.Subsets {
		if r.subsets.isMissing(inNamespace{id.Namespace, subset.Name}) {
			const cause = "no VirtualService or DestinationRule has a subset"
			checkName(problems, SubsetNotFound, subset.Field, cause, subset.Name, r.subsets.in(id.Namespace))
		}
	}
	r.Report(problems.List...)
}

func (r *reader) checkVirtualService(
	problems *readers.Collector,
	profile *catalog.Profile,
	ref catalog.RouteReference,
) {
	vs := r.virtualServices.One(ref.Object.ID)
	if vs == nil {
		fix := r.suggestObject(input.KindVirtualService, input.ID{Namespace: profile.Ref.Namespace, Name: ref.Object.Name})
		problems.Fail(VirtualServiceNotFound, ref.Field+".name", "there is no "+ref.Object.String(), fix)
		return
	}
	if p := r.pastLimit.One(vs.ID); p != nil {
		problems.Fail(p.Code, ref.Field+".name", vs.String()+" is past a limit, so its rules are left out", p.Fix)
	}
	if vs.forwardsPastLimit == nil && vs.pastLimit == nil {
		checkKeys(problems, ref.Field+".tcpRoutes", ref.TCPKeys, vs.tcp, "no tcp rule of "+vs.String())
		checkKeys(problems, ref.Field+".tlsRoutes", ref.TLSKeys, vs.tls, "no tls rule of "+vs.String())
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
		field := jsonfield.Index(ref.Field+".routes", i)
		checkName(problems, IstioRouteNotFound, field, vs.String()+" has no HTTP route", name, names)
	}
	// If a Rollout has a config of ours, the Planner reports that nothing serves it.
	onlyForMesh := len(vs.spec.Gateways) == 0 || slices.Equal(vs.spec.Gateways, []string{meshName})
	if !profile.Config.Exists() && onlyForMesh && !r.Mesh.Exists() {
		cause := vs.String() + " is only for the mesh, and there is no mesh gateway"
		const fix = "if it should be served, pass --mesh-gateway or add a Gateway to it"
		problems.Warn(VirtualServiceNotServed, ref.Field+".name", cause, fix)
	}
}

// checkKeys reports each entry of tcpRoutes or tlsRoutes that selects no rule.
func checkKeys(problems *readers.Collector, field string, keys []string, rules []forwardRule, noRule string) {
	severity := input.Error
	if len(rules) == 0 {
		severity = input.Warning // Argo then does not look, and goes on.
	}
	for i, key := range keys {
		if !slices.ContainsFunc(rules, func(rule forwardRule) bool { return rule.key == key }) {
			const fix = "give the port that all of the rule's matches have, and for a tls rule all of their sniHosts"
			at := jsonfield.Index(field, i)
			problems.Add(problems.New(severity, IstioRouteNotFound, at, noRule+" matches exactly this", fix))
		}
	}
}

func (r *reader) checkDestinationRule(problems *readers.Collector, profile *catalog.Profile) {
	ref := profile.Routing.Istio.DestinationRule
	id := input.ID{Namespace: profile.Ref.Namespace, Name: ref.Name}
	rule := r.destinationRules.One(id)
	if rule == nil {
		cause := fmt.Sprintf("there is no DestinationRule %s, without which Argo stops", id)
		fix := r.suggestObject(input.KindDestinationRule, id)
		problems.Warn(DestinationRuleNotFound, destinationRuleField+".name", cause, fix)
		return
	}
	var names []string
	for _, subset := range rule.spec.Subsets {
		names = append(names, subset.Name)
	}
	cause := rule.String() + " has no subset"
	checkName(problems, SubsetNotFound, destinationRuleField+".stableSubsetName", cause, ref.StableSubsetName, names)
	checkName(problems, SubsetNotFound, destinationRuleField+".canarySubsetName", cause, ref.CanarySubsetName, names)
}

// checkName adds an error unless name is one of those that exist. It puts the name at the end of the cause.
func checkName(problems *readers.Collector, code input.Code, field, cause, name string, existing []string) {
	if !slices.Contains(existing, name) {
		fix := spelling.DidYouMean(name, existing, "add it, or correct the name")
		problems.Fail(code, field, fmt.Sprintf("%s %q", cause, name), fix)
	}
}

// suggestObject offers a name as a Rollout in the namespace of missing would write it. It prefers a similar name
// in that namespace, then a similar VirtualService in another, and then the namespace's only object of the kind.
func (r *reader) suggestObject(kind input.Kind, missing input.ID) string {
	local := r.namesIn(kind, missing.Namespace)
	var elsewhere []string
	for _, id := range r.Names(kind, "") {
		// A Rollout cannot name a DestinationRule in another namespace.
		if kind != input.KindVirtualService || id.Namespace == missing.Namespace {
			continue
		}
		if spelling.Nearest(missing.Name, []string{id.Name}) != "" {
			elsewhere = append(elsewhere, id.Name+"."+id.Namespace)
		}
	}
	otherwise := "create it, or correct the name"
	if len(elsewhere) > 0 {
		otherwise = spelling.Suggest(slices.Min(elsewhere))
	} else if len(local) == 1 {
		otherwise = spelling.Suggest(local[0])
	}
	return spelling.DidYouMean(missing.Name, local, otherwise)
}

// namesIn lists the candidates for a suggestion.
func (r *reader) namesIn(kind input.Kind, namespace string) (names []string) {
	for _, id := range r.Names(kind, namespace) {
		names = append(names, id.Name)
	}
	return names
}
