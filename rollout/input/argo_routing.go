package input

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// TrafficRouting names a canary's routers.
type TrafficRouting struct {
	Istio            *IstioRouting              `json:"istio"`
	Plugins          map[string]json.RawMessage `json:"plugins"`
	ManagedRoutes    []Named                    `json:"managedRoutes"`
	MaxTrafficWeight *int32                     `json:"maxTrafficWeight"`

	// Any of Argo's other routers makes it record weights too.
	Nginx      *struct{} `json:"nginx"`
	ALB        *struct{} `json:"alb"`
	SMI        *struct{} `json:"smi"`
	Ambassador *struct{} `json:"ambassador"`
	AppMesh    *struct{} `json:"appMesh"`
	Traefik    *struct{} `json:"traefik"`
	Apisix     *struct{} `json:"apisix"`
}

// NamesRouter reports whether Argo has a router to call, without which it records no weights.
func (t TrafficRouting) NamesRouter() bool {
	other := cmp.Or(t.Nginx, t.ALB, t.SMI, t.Ambassador, t.AppMesh, t.Traefik, t.Apisix)
	return t.Istio != nil || len(t.Plugins) > 0 || other != nil
}

// Named is an entry of which only the name is read.
type Named struct {
	Name string `json:"name"`
}

// IstioRouting is trafficRouting.istio.
type IstioRouting struct {
	VirtualService  *IstioVirtualService  `json:"virtualService"`
	VirtualServices []IstioVirtualService `json:"virtualServices"`
	DestinationRule *struct {
		Name             string `json:"name"`
		CanarySubsetName string `json:"canarySubsetName"`
		StableSubsetName string `json:"stableSubsetName"`
	} `json:"destinationRule"`
	// AdditionalSubsets is destinationRule.additionalSubsetNames.
	AdditionalSubsets []string `json:"-"`
}

// IstioVirtualService names a VirtualService, as NAME or NAME.NAMESPACE, and the routes that follow the steps.
type IstioVirtualService struct {
	Name      string       `json:"name"`
	Routes    []string     `json:"routes"`
	TCPRoutes []IstioMatch `json:"tcpRoutes"`
	TLSRoutes []IstioMatch `json:"tlsRoutes"`
}

// IstioMatch is an entry of tcpRoutes or tlsRoutes, or what Argo reads of one match of a tcp or tls rule.
type IstioMatch struct {
	Port     int64    `json:"port"`
	SNIHosts []string `json:"sniHosts"`
}

// Key equals the IstioRuleKey of each rule that the entry selects.
func (m IstioMatch) Key() string {
	return fmt.Sprintf("%d %q", m.Port, slices.Sorted(slices.Values(m.SNIHosts)))
}

// IstioRuleKey stands for the name that a tcp or tls rule lacks. Argo selects a rule whose matches all have the
// entry's port, and together have exactly its hosts.
func IstioRuleKey(matches []IstioMatch) string {
	var whole IstioMatch
	for _, m := range matches {
		if m.Port != matches[0].Port {
			return "several ports"
		}
		whole.Port = m.Port
		whole.SNIHosts = append(whole.SNIHosts, m.SNIHosts...)
	}
	slices.Sort(whole.SNIHosts)
	whole.SNIHosts = slices.Compact(whole.SNIHosts)
	return whole.Key()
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

// GatewayAPIPluginConfig is the part of the Gateway API plugin's config that names routes.
type GatewayAPIPluginConfig struct {
	Namespace    string    `json:"namespace"`
	HTTPRoute    string    `json:"httpRoute"`
	HTTPRoutes   []Named   `json:"httpRoutes"`
	HTTPSelector *Selector `json:"httpRouteSelector"`
	GRPCRoute    string    `json:"grpcRoute"`
	GRPCRoutes   []Named   `json:"grpcRoutes"`
	GRPCSelector *Selector `json:"grpcRouteSelector"`
	TCPRoute     string    `json:"tcpRoute"`
	TCPRoutes    []Named   `json:"tcpRoutes"`
	TCPSelector  *Selector `json:"tcpRouteSelector"`
	TLSRoute     string    `json:"tlsRoute"`
	TLSRoutes    []Named   `json:"tlsRoutes"`
	TLSSelector  *Selector `json:"tlsRouteSelector"`
}
