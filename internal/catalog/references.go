package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// RouteReference is a route object that a Rollout lists for one of Argo's routers.
type RouteReference struct {
	// Object has no name where the router picks the objects of a kind and namespace by their labels.
	Object input.Ref
	// Field is where the Rollout lists it.
	Field string
	// Rules names those that follow the steps. With none, all do.
	Rules []string
	// TCPKeys and TLSKeys select a VirtualService's tcp and tls rules. With none, the first of that list follows.
	TCPKeys, TLSKeys []string
	// RemovesOthers is true of a router that removes every backend from a rule, but for the Rollout's own and
	// the KeptSubsets.
	RemovesOthers bool
	KeptSubsets   []string

	// selector picks the objects where Object has no name.
	selector input.Selector
}

// Covers reports whether the router edits a rule of the object.
func (ref *RouteReference) Covers(route *traffic.BaseRoute) bool {
	if route.IstioKey == "" {
		return len(ref.Rules) == 0 || slices.Contains(ref.Rules, route.Name)
	}
	keys := ref.TCPKeys
	if strings.HasPrefix(route.Field, "spec.tls") {
		keys = ref.TLSKeys
	}
	if len(keys) == 0 {
		return strings.HasSuffix(route.Field, "[0]")
	}
	return slices.Contains(keys, route.IstioKey)
}

// GatewayAPIRoutes are the kinds that Argo's Gateway API plugin edits.
var GatewayAPIRoutes = []input.Kind{input.KindHTTPRoute, input.KindGRPCRoute, input.KindTCPRoute, input.KindTLSRoute}

func (p *Profile) readReferences() {
	p.Routes = istioReferences(p.Ref.Namespace, p.Routing.Istio)
	if len(p.Routes) > 0 {
		p.listedKinds = []input.Kind{input.KindVirtualService}
	}
	if data, ok := p.Routing.Plugins[input.GatewayAPIPlugin]; ok {
		p.Routes = append(p.Routes, gatewayAPIReferences(p.Ref.Namespace, data)...)
		p.listedKinds = append(p.listedKinds, GatewayAPIRoutes...)
	}
}

func istioReferences(namespace string, istio *input.IstioRouting) []RouteReference {
	if istio == nil {
		return nil
	}
	var refs []RouteReference
	add := func(vs input.IstioVirtualService, field string) {
		refs = append(refs, RouteReference{
			Object:        input.Ref{Kind: input.KindVirtualService, ID: vs.ID(namespace)},
			Field:         config.RoutingField + ".istio." + field,
			Rules:         vs.Routes,
			TCPKeys:       keysOf(vs.TCPRoutes),
			TLSKeys:       keysOf(vs.TLSRoutes),
			RemovesOthers: true,
			KeptSubsets:   istio.AdditionalSubsets,
		})
	}
	if istio.VirtualService != nil {
		add(*istio.VirtualService, "virtualService")
	}
	for i, vs := range istio.VirtualServices {
		add(vs, fmt.Sprintf("virtualServices[%d]", i))
	}
	return refs
}

func keysOf(entries []input.IstioMatch) (keys []string) {
	for _, entry := range entries {
		keys = append(keys, entry.Key())
	}
	return keys
}

// gatewayAPIReferences reads the Gateway API plugin's config. One that names no route stands for all in the namespace.
func gatewayAPIReferences(namespace string, data []byte) []RouteReference {
	var c input.GatewayAPIPluginConfig
	if jsonfield.Unmarshal(data, &c) != nil {
		c = input.GatewayAPIPluginConfig{}
	}
	var refs []RouteReference
	add := func(kind input.Kind, name string, selector input.Selector) {
		refs = append(refs, RouteReference{
			Object:   input.Ref{Kind: kind, ID: input.ID{Namespace: cmp.Or(c.Namespace, namespace), Name: name}},
			Field:    config.RoutingField + ".plugins." + input.GatewayAPIPlugin,
			selector: selector,
		})
	}
	addKind := func(kind input.Kind, list []input.Named, single string, selector *input.Selector) {
		for _, route := range append(list, input.Named{Name: single}) {
			if route.Name != "" {
				add(kind, route.Name, input.Selector{})
			}
		}
		if selector != nil {
			add(kind, "", *selector)
		}
	}
	addKind(input.KindHTTPRoute, c.HTTPRoutes, c.HTTPRoute, c.HTTPSelector)
	addKind(input.KindGRPCRoute, c.GRPCRoutes, c.GRPCRoute, c.GRPCSelector)
	addKind(input.KindTCPRoute, c.TCPRoutes, c.TCPRoute, c.TCPSelector)
	addKind(input.KindTLSRoute, c.TLSRoutes, c.TLSRoute, c.TLSSelector)
	if len(refs) == 0 {
		for _, kind := range GatewayAPIRoutes {
			add(kind, "", input.Selector{})
		}
	}
	return refs
}
