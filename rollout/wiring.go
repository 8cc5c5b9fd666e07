package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Wiring is what a Rollout says about route objects and its pods. It is parsed once, for all Readers.
type Wiring struct {
	Rollout Ref
	// Pods is the pod template, with one container that has every port.
	Pods Template
	// ConfigField is where our own config is. It is empty if the Rollout has none.
	ConfigField string
	// HasHosts says that our config serves hosts of its own. Port is the one that it names, if any.
	HasHosts bool
	Port     string
	// Subsets are the names that our config gives to the revisions.
	Subsets []NameAt
	// Routes are the objects that Argo's own routers edit.
	Routes []RouteReference
	// Istio is trafficRouting.istio, if there is one.
	Istio *IstioRouting
}

// NameAt is a name, and the Rollout's field that holds it.
type NameAt struct{ Name, Field string }

// RouteReference is a route object that a Rollout gives to one of Argo's own routers.
type RouteReference struct {
	// Object has no name where the router picks the objects of a kind and namespace by their labels.
	Object Ref
	Field  string
	// Rules are the names of those that follow the steps. With none, all do.
	Rules []string

	selector Selector
	// keepsOnly is set for a router that removes every backend from a rule but the Rollout's own and these subsets.
	keepsOnly *[]string
}

func (ref *RouteReference) covers(rule string) bool {
	return len(ref.Rules) == 0 || slices.Contains(ref.Rules, rule)
}

// istioReferences reads trafficRouting.istio.
func istioReferences(namespace string, istio *IstioRouting) []RouteReference {
	if istio == nil {
		return nil
	}
	var refs []RouteReference
	add := func(vs IstioVirtualService, field string) {
		object := Ref{KindVirtualService, vs.ID(namespace)}
		refs = append(refs, RouteReference{Object: object, Field: field, Rules: vs.Routes, keepsOnly: &istio.AdditionalSubsets})
	}
	if istio.VirtualService != nil {
		add(*istio.VirtualService, routingField+".istio.virtualService")
	}
	for i, vs := range istio.VirtualServices {
		add(vs, fmt.Sprintf("%s.istio.virtualServices[%d]", routingField, i))
	}
	return refs
}

// ID splits the name at its last dot, as Argo 1.10 does. Up to 1.9, Argo took NAME.NAMESPACE.svc.cluster.local too.
func (vs IstioVirtualService) ID(namespace string) ID {
	name := strings.TrimSuffix(vs.Name, ".cluster.local")
	if strings.Count(name, ".") > 1 {
		name = strings.TrimSuffix(name, ".svc")
	}
	if dot := strings.LastIndex(name, "."); dot >= 0 {
		return ID{Namespace: name[dot+1:], Name: name[:dot]}
	}
	return ID{Namespace: namespace, Name: name}
}

// gatewayPluginConfig is the part of the Gateway API plugin's config that names routes.
type gatewayPluginConfig struct {
	Namespace    string    `json:"namespace"`
	HTTPRoute    string    `json:"httpRoute"`
	HTTPRoutes   []Named   `json:"httpRoutes"`
	HTTPSelector *Selector `json:"httpRouteSelector"`
	GRPCRoute    string    `json:"grpcRoute"`
	GRPCRoutes   []Named   `json:"grpcRoutes"`
	GRPCSelector *Selector `json:"grpcRouteSelector"`

	// These kinds are not served, but naming one leaves the HTTP and gRPC routes alone.
	TCPRoute    string    `json:"tcpRoute"`
	TCPRoutes   []Named   `json:"tcpRoutes"`
	TCPSelector *Selector `json:"tcpRouteSelector"`
	TLSRoute    string    `json:"tlsRoute"`
	TLSRoutes   []Named   `json:"tlsRoutes"`
	TLSSelector *Selector `json:"tlsRouteSelector"`
}

func (c gatewayPluginConfig) namesOtherKinds() bool {
	return c.TCPRoute != "" || len(c.TCPRoutes) > 0 || c.TCPSelector != nil || c.TLSRoute != "" || len(c.TLSRoutes) > 0 || c.TLSSelector != nil
}

// gatewayPluginKinds are those of the plugin's kinds that are served.
var gatewayPluginKinds = []Kind{KindHTTPRoute, KindGRPCRoute}

// gatewayPluginReferences reads the Gateway API plugin's config. One that names no route stands for all in the namespace.
func gatewayPluginReferences(namespace string, data []byte) []RouteReference {
	var c gatewayPluginConfig
	if unmarshal(data, &c) != nil {
		c = gatewayPluginConfig{}
	}
	var refs []RouteReference
	add := func(kind Kind, name string, selector Selector) {
		object := Ref{kind, ID{cmp.Or(c.Namespace, namespace), name}}
		refs = append(refs, RouteReference{Object: object, Field: routingField + ".plugins." + GatewayAPIPlugin, selector: selector})
	}
	addAll := func(kind Kind, names []Named, selector *Selector) {
		for _, route := range names {
			if route.Name != "" {
				add(kind, route.Name, Selector{})
			}
		}
		if selector != nil {
			add(kind, "", *selector)
		}
	}
	addAll(KindHTTPRoute, append(c.HTTPRoutes, Named{c.HTTPRoute}), c.HTTPSelector)
	addAll(KindGRPCRoute, append(c.GRPCRoutes, Named{c.GRPCRoute}), c.GRPCSelector)
	if len(refs) == 0 && !c.namesOtherKinds() {
		for _, kind := range gatewayPluginKinds {
			add(kind, "", Selector{})
		}
	}
	return refs
}

// wire fills in the subject's Wiring from its profile and its config.
func (s *subject) wire() {
	s.Wiring = Wiring{
		Rollout:     s.ref,
		Pods:        Template{Labels: s.labels, Annotations: s.podAnnotations, Containers: []Container{{Ports: s.ports}}},
		ConfigField: s.config.root,
		HasHosts:    len(s.config.hosts) > 0,
		Port:        s.config.port,
		Subsets:     s.config.subsets,
		Routes:      istioReferences(s.ref.Namespace, s.routing.Istio),
		Istio:       s.routing.Istio,
	}
	if len(s.Routes) > 0 {
		s.listedKinds = []Kind{KindVirtualService}
	}
	if data, ok := s.routing.Plugins[GatewayAPIPlugin]; ok {
		s.Routes = append(s.Routes, gatewayPluginReferences(s.ref.Namespace, data)...)
		s.listedKinds = append(s.listedKinds, gatewayPluginKinds...)
	}
}

// Wiring is nil for a Rollout that does not exist.
func (o *Objects) Wiring(id ID) *Wiring {
	if s := o.subject(id); s != nil {
		return &s.Wiring
	}
	return nil
}

// Behind lists the Rollouts whose pods a Service leads to.
func (o *Objects) Behind(service ID) []*Wiring { return wiringsOf(o.selectedBy(service)) }

func wiringsOf(subjects []*subject) []*Wiring {
	wirings := make([]*Wiring, len(subjects))
	for i, s := range subjects {
		wirings[i] = &s.Wiring
	}
	return wirings
}
