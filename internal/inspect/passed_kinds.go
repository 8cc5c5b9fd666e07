package inspect

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout"
)

const kindIngress rollout.Kind = "Ingress"

var ingressGroups = []string{"networking.k8s.io", "extensions"}

// routingKinds are, by API group, the kinds that route traffic and are not read.
var routingKinds = map[string][]rollout.Kind{
	"networking.k8s.io":           {kindIngress},
	"extensions":                  {kindIngress},
	"gateway.networking.k8s.io":   {"TCPRoute", "TLSRoute", "UDPRoute", "ListenerSet"},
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

// namesakes in another group are another router's, or have a slip in their apiVersion.
var namesakes = []rollout.Kind{rollout.KindRollout, rollout.KindGateway, rollout.KindHTTPRoute, rollout.KindGRPCRoute, rollout.KindVirtualService}

func (v *survey) unreadKinds() (problems []rollout.Problem) {
	for _, e := range v.sortedOthers() {
		cause := fmt.Sprintf("the kind %s of the API group %q is not read, so its traffic is not served or checked", e.Kind, e.Group)
		switch {
		case slices.Contains(namesakes, e.Kind):
			problems = append(problems, warningAt(e, KindNotRead, "apiVersion", cause, "correct apiVersion, or keep it on its own controller"))
		case !slices.Contains(routingKinds[e.Group], e.Kind):
		case e.Kind == kindIngress && v.behindIngress(e) != nil:
			cause = fmt.Sprintf("it leads to %s, but an Ingress is not served, so its hosts, TLS and annotations do not apply here", v.behindIngress(e).Ref)
			problems = append(problems, warningAt(e, IngressNotServed, "", cause,
				"before traffic moves here, say the same in a Gateway and an HTTPRoute, or point the Ingress at the gateway's Service"))
		default:
			problems = append(problems, warningAt(e, KindNotRead, "", cause, "keep it on its own controller, or write its HTTP routes as an HTTPRoute"))
		}
	}
	return problems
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
	Service     rollout.Named `json:"service"`
	ServiceName string        `json:"serviceName"`
}

func (b ingressBackend) name() string { return cmp.Or(b.Service.Name, b.ServiceName) }

// ruleServices leaves out the default backend.
func (s ingressSpec) ruleServices() (names []string) {
	for _, rule := range s.Rules {
		for _, path := range rule.HTTP.Paths {
			names = append(names, path.Backend.name())
		}
	}
	return names
}

// behindIngress gives the first Rollout that an Ingress leads to, or nil.
func (v *survey) behindIngress(e *manifest.Entry) *rollout.Rollout {
	spec := specOf[ingressSpec](e)
	for _, name := range append(spec.ruleServices(), spec.DefaultBackend.name(), spec.Backend.name()) {
		if found := v.behind(rollout.ID{Namespace: e.Namespace, Name: name}); len(found) > 0 {
			return found[0]
		}
	}
	return nil
}

// other finds an object of a kind that is not read, in any of the groups.
func (in *Input) other(ref rollout.Ref, groups ...string) *manifest.Entry {
	for _, group := range groups {
		if e := in.others[otherRef{group, ref}]; e != nil {
			return e
		}
	}
	return nil
}
