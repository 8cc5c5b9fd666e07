package inspect

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const (
	kindIngress  input.Kind = "Ingress"
	kindUDPRoute input.Kind = "UDPRoute"
)

var ingressGroups = []string{"networking.k8s.io", "extensions"}

// unreadRoutingKinds are, by API group, the kinds that route traffic and are not read.
var unreadRoutingKinds = map[string][]input.Kind{
	"networking.k8s.io":           {kindIngress},
	"extensions":                  {kindIngress},
	"gateway.networking.k8s.io":   {kindUDPRoute},
	"gateway.networking.x-k8s.io": {"XListenerSet"},
	"apisix.apache.org":           {"ApisixRoute"},
	"appmesh.k8s.aws":             {"VirtualRouter", "GatewayRoute"},
	"configuration.konghq.com":    {"TCPIngress", "UDPIngress"},
	"consul.hashicorp.com":        {"ServiceRouter", "ServiceSplitter"},
	"gateway.solo.io":             {"RouteTable"},
	"getambassador.io":            {"Mapping", "TCPMapping"},
	"k8s.nginx.org":               {"VirtualServer", "VirtualServerRoute", "TransportServer"},
	"networking.gloo.solo.io":     {"RouteTable"},
	"projectcontour.io":           {"HTTPProxy"},
	"route.openshift.io":          {"Route"},
	"split.smi-spec.io":           {"TrafficSplit"},
	"traefik.containo.us":         {"IngressRoute", "IngressRouteTCP", "IngressRouteUDP", "TraefikService"},
	"traefik.io":                  {"IngressRoute", "IngressRouteTCP", "IngressRouteUDP", "TraefikService"},
	"x.getambassador.io":          {"AmbassadorMapping"},
}

// readRoutingKinds are the routing kinds that are read. An unread object of such a kind has another API group:
// it is another router's, or has a slip in its apiVersion.
var readRoutingKinds = []input.Kind{
	input.KindRollout, input.KindGateway, input.KindHTTPRoute, input.KindGRPCRoute, input.KindVirtualService,
	input.KindListenerSet, input.KindTCPRoute, input.KindTLSRoute,
}

// unreadKinds warns of each object that routes traffic, and is of a kind that is not read.
func (c *checker) unreadKinds() []input.Problem {
	var problems []input.Problem
	for _, e := range c.sortedOthers() {
		switch {
		case slices.Contains(readRoutingKinds, e.Kind):
			const fix = "correct apiVersion, or keep it on its own controller"
			problems = append(problems, kindNotRead(e, "apiVersion", fix))
		case slices.Contains(unreadRoutingKinds[e.Group], e.Kind):
			p := c.unreadRoutingKind(e)
			if e.Kind == kindIngress {
				p.Cause += describeAccessAnnotations(e)
				p.Fix += ingressPageHint
			}
			problems = append(problems, p)
		}
	}
	return problems
}

// unreadRoutingKind says more of an Ingress that leads to a Rollout, as its traffic is likely meant to move here.
func (c *checker) unreadRoutingKind(e *manifest.Entry) input.Problem {
	if e.Kind == kindUDPRoute || e.Kind == "UDPIngress" || e.Kind == "IngressRouteUDP" {
		return kindNotRead(e, "", "UDP is not supported, so keep it on its own controller")
	}
	r := c.rolloutBehindIngress(e)
	if r == nil {
		return kindNotRead(e, "", "keep it on its own controller, or write it as an HTTPRoute, a TCPRoute or a TLSRoute")
	}
	cause := "it leads to " + r.String() +
		", but an Ingress is not served, so its hosts, TLS and annotations do not apply here"
	const fix = "before traffic moves here, say the same in a Gateway and an HTTPRoute, " +
		"or point the Ingress at the gateway's Service"
	return warningAt(e, IngressNotServed, "", cause, fix)
}

func kindNotRead(e *manifest.Entry, field, fix string) input.Problem {
	cause := fmt.Sprintf("the kind %s of the API group %q is not read, so its traffic is not served or checked",
		e.Kind, e.Group)
	return warningAt(e, KindNotRead, field, cause, fix)
}

// ingressSpec reads both versions of an Ingress.
type ingressSpec struct {
	DefaultBackend ingressBackend `json:"defaultBackend"`
	Backend        ingressBackend `json:"backend"`
	Rules          []struct {
		HTTP struct {
			Paths []struct {
				Backend ingressBackend `json:"backend"`
			} `json:"paths"`
		} `json:"http"`
	} `json:"rules"`
}

type ingressBackend struct {
	Service     input.Named `json:"service"`
	ServiceName string      `json:"serviceName"`
}

func (b ingressBackend) name() string { return cmp.Or(b.Service.Name, b.ServiceName) }

// ruleServices names the Services of the rules, without the default backend.
func (s ingressSpec) ruleServices() []string {
	var names []string
	for _, rule := range s.Rules {
		for _, path := range rule.HTTP.Paths {
			names = append(names, path.Backend.name())
		}
	}
	return names
}

// rolloutBehindIngress gives the first Rollout that an Ingress leads to.
// It is nil if there is none, or if the object is of another kind.
func (c *checker) rolloutBehindIngress(e *manifest.Entry) *input.Rollout {
	if e.Kind != kindIngress {
		return nil
	}
	spec := specOf[ingressSpec](e)
	for _, name := range append(spec.ruleServices(), spec.DefaultBackend.name(), spec.Backend.name()) {
		if found := c.rolloutsBehind(input.ID{Namespace: e.Namespace, Name: name}); len(found) > 0 {
			return found[0]
		}
	}
	return nil
}
