package inspect

import (
	"cmp"
	"fmt"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// gatewayRouteSpec has the fields of the routes of all kinds, as far as the checks need them.
type gatewayRouteSpec struct {
	ParentRefs []gatewayReference `json:"parentRefs"`
	Rules      []struct {
		Matches []struct {
			Headers []input.Named `json:"headers"`
		} `json:"matches"`
		BackendRefs []gatewayReference `json:"backendRefs"`
		Filters     []struct {
			RequestMirror struct {
				BackendRef gatewayReference `json:"backendRef"`
			} `json:"requestMirror"`
			URLRewrite      pathFilter `json:"urlRewrite"`
			RequestRedirect pathFilter `json:"requestRedirect"`
		} `json:"filters"`
	} `json:"rules"`
}

// pathFilter is a rewrite or a redirect.
type pathFilter struct {
	Path struct {
		Full   string `json:"replaceFullPath"`
		Prefix string `json:"replacePrefixMatch"`
	} `json:"path"`
}

func (f pathFilter) newPath(field string) newPath {
	return newPath{field + ".path", cmp.Or(f.Path.Full, f.Path.Prefix)}
}

// gatewayReference is a parentRef, a backendRef or a certificateRef.
type gatewayReference struct {
	Kind      input.Kind `json:"kind"`
	Namespace string     `json:"namespace"`
	Name      string     `json:"name"`
	Port      int32      `json:"port"`
}

func (r gatewayReference) withDefaults(kind input.Kind, namespace string) input.Ref {
	return refTo(cmp.Or(r.Kind, kind), cmp.Or(r.Namespace, namespace), r.Name)
}

func readGatewayRoute(e *manifest.Entry) routeObject {
	route := routeObject{Entry: e}
	spec := specOf[gatewayRouteSpec](e)
	for i, parentRef := range spec.ParentRefs {
		ref := parentRef.withDefaults(input.KindGateway, e.Namespace)
		route.parents = append(route.parents, parent{jsonfield.Index("spec.parentRefs", i), ref})
	}
	if forwards(e.Kind) && route.isOnlyForMesh() {
		route.unservable = "it is only for the mesh, and " + meshForwardsNothing
	}
	for i, rule := range spec.Rules {
		for j, match := range rule.Matches {
			for k, header := range match.Headers {
				field := fmt.Sprintf("spec.rules[%d].matches[%d].headers[%d]", i, j, k)
				route.headers = append(route.headers, headerUse{field, header.Name})
			}
		}
		backendRefs := rule.BackendRefs
		for j, filter := range rule.Filters {
			field := fmt.Sprintf("spec.rules[%d].filters[%d]", i, j)
			route.newPaths = append(route.newPaths, filter.URLRewrite.newPath(field+".urlRewrite"))
			route.newPaths = append(route.newPaths, filter.RequestRedirect.newPath(field+".requestRedirect"))
			backendRefs = append(backendRefs, filter.RequestMirror.BackendRef)
		}
		for _, backendRef := range backendRefs {
			if ref := backendRef.withDefaults(input.KindService, e.Namespace); ref.Kind == input.KindService {
				route.backends = append(route.backends, backend{ref.ID, backendRef.Port, forwards(e.Kind)})
			}
		}
	}
	return route
}
