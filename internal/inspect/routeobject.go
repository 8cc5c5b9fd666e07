package inspect

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// routeObject is an HTTPRoute, GRPCRoute or VirtualService as it is written, whether it is served or not.
type routeObject struct {
	*manifest.Entry
	parents  []parent
	backends []backend
	headers  []headerUse
	// unservable says why no flag would make a VirtualService of use.
	unservable string
}

// kindMesh is the kind of a VirtualService's parent that stands for sidecars.
const kindMesh rollout.Kind = "mesh"

type parent struct {
	field string
	rollout.Ref
}

// backend has no port where the Service's only one is meant.
type backend struct {
	service rollout.ID
	port    int32
}

// headerUse is a header that is tested, and the field that names it.
type headerUse struct{ field, name string }

func (in *Input) routeObjects() (all []routeObject) {
	for _, e := range slices.Concat(in.ofKind(rollout.KindHTTPRoute), in.ofKind(rollout.KindGRPCRoute)) {
		all = append(all, readGatewayRoute(e))
	}
	for _, e := range in.ofKind(rollout.KindVirtualService) {
		all = append(all, readVirtualService(e))
	}
	return all
}

type gatewayReference struct {
	Kind      rollout.Kind `json:"kind"`
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	Port      int32        `json:"port"`
}

func (r gatewayReference) ref(kind rollout.Kind, namespace string) rollout.Ref {
	return refTo(cmp.Or(r.Kind, kind), cmp.Or(r.Namespace, namespace), r.Name)
}

type gatewayRouteSpec struct {
	ParentRefs []gatewayReference `json:"parentRefs"`
	Rules      []struct {
		Matches []struct {
			Headers []rollout.Named `json:"headers"`
		} `json:"matches"`
		BackendRefs []gatewayReference `json:"backendRefs"`
		Filters     []struct {
			RequestMirror struct {
				BackendRef gatewayReference `json:"backendRef"`
			} `json:"requestMirror"`
		} `json:"filters"`
	} `json:"rules"`
}

func readGatewayRoute(e *manifest.Entry) routeObject {
	route := routeObject{Entry: e}
	spec := specOf[gatewayRouteSpec](e)
	for i, p := range spec.ParentRefs {
		route.parents = append(route.parents, parent{index("spec.parentRefs", i), p.ref(rollout.KindGateway, e.Namespace)})
	}
	for i, rule := range spec.Rules {
		for j, match := range rule.Matches {
			for k, header := range match.Headers {
				route.headers = append(route.headers, headerUse{fmt.Sprintf("spec.rules[%d].matches[%d].headers[%d]", i, j, k), header.Name})
			}
		}
		backends := rule.BackendRefs
		for _, filter := range rule.Filters {
			backends = append(backends, filter.RequestMirror.BackendRef)
		}
		for _, b := range backends {
			if ref := b.ref(rollout.KindService, e.Namespace); ref.Kind == rollout.KindService {
				route.backends = append(route.backends, backend{ref.ID, b.Port})
			}
		}
	}
	return route
}

type virtualServiceSpec struct {
	Hosts    []string    `json:"hosts"`
	Gateways []string    `json:"gateways"`
	ExportTo []string    `json:"exportTo"`
	HTTP     []istioRule `json:"http"`
	TLS      []istioRule `json:"tls"`
	TCP      []istioRule `json:"tcp"`
}

type istioRule struct {
	Name  string `json:"name"`
	Match []struct {
		Headers        map[string]json.RawMessage `json:"headers"`
		WithoutHeaders map[string]json.RawMessage `json:"withoutHeaders"`
		Port           int64                      `json:"port"`
		SNIHosts       []string                   `json:"sniHosts"`
	} `json:"match"`
	Route   []istioTarget    `json:"route"`
	Mirror  istioDestination `json:"mirror"`
	Mirrors []istioTarget    `json:"mirrors"`
}

type istioTarget struct {
	Destination istioDestination `json:"destination"`
}

type istioDestination struct {
	Host   string `json:"host"`
	Subset string `json:"subset"`
	Port   struct {
		Number int32 `json:"number"`
	} `json:"port"`
}

func readVirtualService(e *manifest.Entry) routeObject {
	route := routeObject{Entry: e}
	spec := specOf[virtualServiceSpec](e)
	for i, name := range spec.Gateways {
		route.parents = append(route.parents, parent{index("spec.gateways", i), istioParent(name, e.Namespace)})
	}
	if len(spec.Gateways) == 0 {
		route.parents = []parent{{"", rollout.Ref{Kind: kindMesh}}}
	}
	switch {
	case len(spec.HTTP) == 0:
		route.unservable = "it has no http rule, and tcp and tls rules are not served"
	case len(spec.Hosts) == 0:
		route.unservable = "it has no hosts, and a delegate is not served"
	case route.onlyForMesh() && len(spec.ExportTo) > 0 && !slices.Contains(spec.ExportTo, "*"):
		route.unservable = "it is only for the mesh, and a mesh gateway serves only what is exported to all namespaces"
	}
	for i, rule := range spec.HTTP {
		for j, match := range rule.Match {
			at := fmt.Sprintf("spec.http[%d].match[%d]", i, j)
			for _, name := range slices.Sorted(maps.Keys(match.Headers)) {
				route.headers = append(route.headers, headerUse{at + ".headers." + name, name})
			}
			for _, name := range slices.Sorted(maps.Keys(match.WithoutHeaders)) {
				route.headers = append(route.headers, headerUse{at + ".withoutHeaders." + name, name})
			}
		}
		for _, target := range slices.Concat(rule.Route, rule.Mirrors, []istioTarget{{rule.Mirror}}) {
			d := target.Destination
			route.backends = append(route.backends, backend{hostID(d.Host, e.Namespace), d.Port.Number})
		}
	}
	return route
}

func (r routeObject) onlyForMesh() bool {
	return len(r.parents) > 0 && !slices.ContainsFunc(r.parents, func(p parent) bool { return p.Kind != kindMesh })
}

// hostID reads NAME or NAME.NAMESPACE, with anything after it.
func hostID(host, namespace string) rollout.ID {
	labels := strings.Split(host, ".")
	if len(labels) > 1 {
		namespace = labels[1]
	}
	return rollout.ID{Namespace: namespace, Name: labels[0]}
}

func istioParent(name, namespace string) rollout.Ref {
	if name == string(kindMesh) {
		return rollout.Ref{Kind: kindMesh}
	}
	return rollout.Ref{Kind: rollout.KindIstioGateway, ID: istio.GatewayID(name, namespace)}
}

func index(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }
