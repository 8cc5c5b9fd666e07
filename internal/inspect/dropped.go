package inspect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// droppedHeaders warns of each served match and sticky that depends on a header that is dropped.
func (v *survey) droppedHeaders() (problems []rollout.Problem) {
	check := func(object rollout.Ref, uses []headerUse, effect string) {
		for _, use := range uses {
			name := strings.ToLower(use.name)
			// The proxy writes these two itself, so a route can test them. A name with @ is a token's claim.
			if name == "x-envoy-external-address" || name == "x-envoy-internal" || strings.HasPrefix(name, "@") || dropped(name) == "" {
				continue
			}
			fix := "use another header"
			if dashed := strings.ReplaceAll(name, "_", "-"); dropped(dashed) == "" {
				fix = "use " + dashed + ", here and in the clients"
			}
			problems = append(problems, rollout.Problem{Code: DroppedHeader, Severity: rollout.Warning, Object: object, Field: use.field, Fix: fix,
				Cause: fmt.Sprintf("the proxy drops a client's %s before it routes, as %s, so %s", name, dropped(name), effect)})
		}
	}
	sticky := map[rollout.ID]string{}
	for _, routes := range v.served {
		for _, route := range routes {
			if route.Sticky.Header != "" {
				sticky[route.Rollout] = route.Sticky.Header
			}
		}
	}
	for _, r := range v.rollouts {
		if v.ours(r) {
			check(r.Ref, stepHeaders(r), "this match never sees it")
			check(r.Ref, []headerUse{{v.configField(r, "sticky"), sticky[r.ID]}}, "no user stays on one side")
		}
	}
	for _, route := range v.routes {
		if v.served[route.Ref] != nil {
			check(route.Ref, route.headers, "this match never sees it")
		}
	}
	return problems
}

func stepHeaders(r *rollout.Rollout) (uses []headerUse) {
	for i, step := range r.Steps() {
		at := index(stepsField, i)
		if h := step.SetHeaderRoute; h != nil {
			for j, match := range h.Match {
				uses = append(uses, headerUse{index(at+".setHeaderRoute.match", j) + ".headerName", match.HeaderName})
			}
		}
		if m := step.SetMirrorRoute; m != nil {
			for j, match := range m.Match {
				for _, name := range slices.Sorted(maps.Keys(match.Headers)) {
					uses = append(uses, headerUse{index(at+".setMirrorRoute.match", j) + ".headers." + name, name})
				}
			}
		}
	}
	return uses
}

// configField locates a value of our config. The plugin's wins over the annotation's.
func (in *Input) configField(r *rollout.Rollout, name string) string {
	const plugin = routingField + ".plugins." + rollout.PluginName
	_, annotated := r.Annotations[rollout.ConfigAnnotation]
	if annotated && !slices.Contains(in.files[r.Ref].Keys(r.Ref, plugin), name) {
		return "metadata.annotations." + rollout.ConfigAnnotation + "." + name
	}
	return plugin + "." + name
}
