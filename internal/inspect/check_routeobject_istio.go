package inspect

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// virtualServiceSpec has the fields of a VirtualService that the checks need.
type virtualServiceSpec struct {
	Hosts    []string    `json:"hosts"`
	Gateways []string    `json:"gateways"`
	ExportTo []string    `json:"exportTo"`
	HTTP     []istioRule `json:"http"`
	TLS      []istioRule `json:"tls"`
	TCP      []istioRule `json:"tcp"`
}

// istioRule is an http, tls or tcp rule.
type istioRule struct {
	Name  string `json:"name"`
	Match []struct {
		Headers        map[string]json.RawMessage `json:"headers"`
		WithoutHeaders map[string]json.RawMessage `json:"withoutHeaders"`
		input.IstioMatch
	} `json:"match"`
	Route   []istioRouteDestination `json:"route"`
	Mirror  istioDestination        `json:"mirror"`
	Mirrors []istioRouteDestination `json:"mirrors"`
}

type istioRouteDestination struct {
	Destination istioDestination `json:"destination"`
}

type istioDestination struct {
	Host   string `json:"host"`
	Subset string `json:"subset"`
	Port   struct {
		Number int32 `json:"number"`
	} `json:"port"`
}

func (d istioDestination) backend(namespace string, forwarded bool) backend {
	return backend{istio.ServiceOfHost(d.Host, namespace), d.Port.Number, forwarded}
}

func readVirtualService(e *manifest.Entry) routeObject {
	spec := specOf[virtualServiceSpec](e)
	route := routeObject{Entry: e, parents: spec.parents(e.Namespace)}
	switch {
	case len(spec.HTTP) == 0 && route.isOnlyForMesh():
		route.unservable = "it has no http rule and is only for the mesh, where tcp and tls rules are not served"
	case len(spec.Hosts) == 0:
		route.unservable = "it has no hosts, and a delegate is not served"
	case route.isOnlyForMesh() && !istio.ExportedToAll(spec.ExportTo):
		route.unservable = "it is only for the mesh, and a mesh gateway serves only what is exported to all namespaces"
	case len(spec.HTTP)+len(spec.TLS)+len(spec.TCP) == 0:
		route.unservable = "it has no http, tls or tcp rule"
	}
	for i, rule := range spec.HTTP {
		for j, match := range rule.Match {
			field := fmt.Sprintf("spec.http[%d].match[%d]", i, j)
			route.headers = append(route.headers, headerKeys(field+".headers", match.Headers)...)
			route.headers = append(route.headers, headerKeys(field+".withoutHeaders", match.WithoutHeaders)...)
		}
		for _, d := range rule.destinations() {
			route.backends = append(route.backends, d.backend(e.Namespace, false))
		}
	}
	for _, rule := range slices.Concat(spec.TLS, spec.TCP) {
		for _, d := range rule.destinations() {
			route.backends = append(route.backends, d.backend(e.Namespace, true))
		}
	}
	return route
}

// parents are a VirtualService's gateways. If it names none, it is for the mesh.
func (s virtualServiceSpec) parents(namespace string) []parent {
	mesh := input.Ref{Kind: kindMesh}
	if len(s.Gateways) == 0 {
		return []parent{{Ref: mesh}}
	}
	var parents []parent
	for i, name := range s.Gateways {
		ref := mesh
		if name != string(kindMesh) {
			ref = input.Ref{Kind: input.KindIstioGateway, ID: istio.GatewayID(name, namespace)}
		}
		parents = append(parents, parent{jsonfield.Index("spec.gateways", i), ref})
	}
	return parents
}

// destinations include those of the rule's mirrors.
func (r istioRule) destinations() []istioDestination {
	var all []istioDestination
	for _, item := range slices.Concat(r.Route, r.Mirrors) {
		all = append(all, item.Destination)
	}
	return append(all, r.Mirror)
}
