package gatewayapi

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// anyStatus holds the fields of every kind's status.
type anyStatus struct {
	gw.GatewayStatus
	gw.RouteStatus
}

// conditions sums up each status that would be written, by the name of its object or listener.
// A true condition shows as its type, and a false one as !TYPE; a reason of another name follows.
func conditions(t *testing.T, r *reading) map[string]string {
	all := map[string]string{}
	add := func(name string, conditions []metav1.Condition) {
		for _, c := range conditions {
			text := strings.TrimSuffix(c.Type+":"+c.Reason, ":"+c.Type)
			if c.Status == metav1.ConditionFalse {
				text = "!" + text
			}
			all[name] = strings.TrimSpace(all[name] + " " + text)
		}
	}
	for _, s := range r.statuses {
		var written anyStatus
		if err := json.Unmarshal(must(s.want.over(nil, 1)), &written); err != nil {
			t.Fatal(err)
		}
		add(s.doc.Name, written.Conditions)
		for _, l := range written.Listeners {
			add(fmt.Sprintf("%s (%d)", l.Name, l.AttachedRoutes), l.Conditions)
		}
		for _, p := range written.Parents {
			add(s.doc.Name, p.Conditions)
		}
	}
	return all
}

func labelled(namespace, name, rest string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s, labels: {gateway.networking.k8s.io/gateway-name: edge}}, %s}", namespace, name, rest)
}

func TestConditions(t *testing.T) {
	r := read(t, cert, labelled("default", "envoy", "spec: {clusterIP: 10.0.0.1}"),
		gatewayWith(`{name: http, port: 80, protocol: HTTP, hostname: a.test}, {name: udp, port: 53, protocol: UDP},
		 {name: any, allowedRoutes: {kinds: [{kind: TCPRoute}]}, `+https+`},
		 {name: bare, hostname: a.test, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: gone}]}}`),
		httpRoute("good", "rules: [{"+toWeb+"}]"),
		httpRoute("half", "rules: [{"+toWeb+"}, {sessionPersistence: {}}]"),
		httpRoute("bad", "rules: [{sessionPersistence: {}}]"),
		httpRoute("lost", "rules: [{backendRefs: [{name: nope, port: 80}]}]"),
		httpRoute("astray", "hostnames: [b.test]"), httpRoute("other/foreign", "rules: []"))
	same(t, "conditions", conditions(t, r), map[string]string{
		"ours":     "Accepted",
		"edge":     "Accepted:ListenersNotValid Programmed",
		"http (4)": "Accepted Programmed ResolvedRefs",
		"udp (0)":  "!Accepted:UnsupportedProtocol !Programmed:Invalid ResolvedRefs",
		"any (0)":  "Accepted Programmed !ResolvedRefs:InvalidRouteKinds OverlappingTLSConfig:OverlappingHostnames",
		"bare (4)": "Accepted !Programmed:Invalid !ResolvedRefs:InvalidCertificateRef OverlappingTLSConfig:OverlappingHostnames",
		"good":     "Accepted ResolvedRefs",
		"half":     "Accepted ResolvedRefs PartiallyInvalid:UnsupportedValue",
		"bad":      "!Accepted:UnsupportedValue ResolvedRefs",
		"lost":     "Accepted !ResolvedRefs:BackendNotFound",
		"astray":   "!Accepted:NoMatchingListenerHostname ResolvedRefs",
		"foreign":  "!Accepted:NotAllowedByListeners ResolvedRefs",
	})
}

func TestParametersRefuseAClassAndItsGateways(t *testing.T) {
	r := read(t, `{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: ours},
	 spec: {controllerName: rollout-xds.io/gateway, parametersRef: {group: a, kind: B, name: c}}}`)
	same(t, "conditions", conditions(t, r), map[string]string{
		"ours": "!Accepted:InvalidParameters", "edge": "!Accepted:InvalidParameters !Programmed:Invalid", "http (0)": "Accepted !Programmed:Invalid ResolvedRefs",
	})
}

func TestTheAddressIsTheLabelledServices(t *testing.T) {
	const balancer = "spec: {type: LoadBalancer, clusterIP: 10.0.0.1}"
	r := read(t, labelled("default", "pending", balancer), labelled("other", "envoy", "spec: {clusterIP: 10.0.0.2}"))
	same(t, "with no address", conditions(t, r)["edge"], "Accepted !Programmed:AddressNotAssigned")

	r = read(t, labelled("default", "envoy", balancer+", status: {loadBalancer: {ingress: [{hostname: lb.test}, {ip: 192.0.2.1}]}}"))
	same(t, "addresses", r.gatewayStatus(r.gateways[rollout.ID{Namespace: "default", Name: "edge"}]).Addresses, []gw.GatewayStatusAddress{
		{Type: new(gw.IPAddressType), Value: "192.0.2.1"}, {Type: new(gw.HostnameAddressType), Value: "lb.test"},
	})
}

func TestAStatusIsWrittenOnlyWhenItChanges(t *testing.T) {
	for _, s := range read(t, gatewayWith("{name: http, port: 80, protocol: HTTP}, {name: udp, port: 53, protocol: UDP}"), httpRoute("r", "rules: [{}]")).statuses {
		stored := must(s.want.over(nil, 1))
		same(t, s.doc.Name+" again", string(must(s.want.over(stored, 1))), "")
		same(t, s.doc.Name+" at the next generation", string(must(s.want.over(stored, 2))),
			strings.ReplaceAll(string(stored), `"observedGeneration":1`, `"observedGeneration":2`))
	}
}

func TestOtherControllersEntriesAreKept(t *testing.T) {
	entry := func(controller, parent, kind string) string {
		return `{parentRef: {name: ` + parent + `, namespace: default}, controllerName: ` + controller + `,
		 conditions: [{type: ` + kind + `, status: "True", reason: Old, message: "", lastTransitionTime: "2020-01-01T00:00:00Z"}]}`
	}
	stored := ", status: {parents: [" + entry(ControllerName, "gone", accepted) + "," + entry(ControllerName, "edge", partiallyInvalid) + "," + entry("vendor.test/lb", "edge", accepted) + "]}}"
	for route, want := range map[string][]string{
		httpRoute("r", "rules: [{}]"):                           {ControllerName + " edge Accepted ResolvedRefs", "vendor.test/lb edge Old"},
		object("HTTPRoute", "r", "parentRefs: [{name: other}]"): {"vendor.test/lb edge Old"},
	} {
		s := read(t, strings.TrimSuffix(route, "}")+stored).statuses[1]
		var written gw.RouteStatus
		if err := json.Unmarshal(must(s.want.over(s.doc.Status, 1)), &written); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, p := range written.Parents {
			text := fmt.Sprint(p.ControllerName, " ", p.ParentRef.Name)
			for _, c := range p.Conditions {
				text += " " + c.Reason
			}
			got = append(got, text)
		}
		same(t, "parents", got, want)
	}
}

func TestAWithheldGatewayIsNotProgrammed(t *testing.T) {
	r := read(t, labelled("default", "envoy", "spec: {clusterIP: 10.0.0.1}"))
	r.outcome(r.Gateways)
	same(t, "served", conditions(t, r)["edge"], "Accepted Programmed")

	r.Gateways[0].Withheld = true
	r.outcome(r.Gateways)
	same(t, "withheld", conditions(t, r)["edge"], "Accepted !Programmed:Pending")
	same(t, "its listener", conditions(t, r)["http (0)"], "Accepted !Programmed:Pending ResolvedRefs")
}

func TestNoStatusIsWrittenBeforeTheTurnEnds(t *testing.T) {
	w := NewStatusWriter()
	reading := NewReader(Options{Status: w})(load(t))
	same(t, "after the reading", w.latest.Load() != nil, false)
	w.Turned(reading.Gateways)
	same(t, "after the turn", len(*w.latest.Load()), 2)
}
