package gatewayapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/kube"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// anyStatus holds the fields of every kind's status.
type anyStatus struct {
	gw.GatewayStatus
	gw.RouteStatus
	gw.PolicyStatus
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
		if err := json.Unmarshal(must(s.want.mergeInto(nil, 1)), &written); err != nil {
			t.Fatal(err)
		}
		add(s.doc.Name, written.Conditions)
		for _, l := range written.Listeners {
			add(fmt.Sprintf("%s (%d)", l.Name, l.AttachedRoutes), l.Conditions)
		}
		for _, p := range written.Parents {
			add(s.doc.Name, p.Conditions)
		}
		for _, a := range written.Ancestors {
			add(s.doc.Name, a.Conditions)
		}
	}
	return all
}

func labelled(namespace, name, rest string) string {
	return fmt.Sprintf(
		"{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s, labels: {gateway.networking.k8s.io/gateway-name: edge}}, %s}",
		namespace,
		name,
		rest,
	)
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
		"ours":     "!Accepted:InvalidParameters",
		"edge":     "!Accepted:InvalidParameters !Programmed:Invalid",
		"http (0)": "Accepted !Programmed:Invalid ResolvedRefs",
	})
}

func TestTheAddressIsTheLabelledServices(t *testing.T) {
	const balancer = "spec: {type: LoadBalancer, clusterIP: 10.0.0.1}"
	r := read(t, labelled("default", "pending", balancer), labelled("other", "envoy", "spec: {clusterIP: 10.0.0.2}"))
	same(t, "with no address", conditions(t, r)["edge"], "Accepted !Programmed:AddressNotAssigned")

	r = read(
		t,
		labelled("default", "envoy", balancer+", status: {loadBalancer: {ingress: [{hostname: lb.test}, {ip: 192.0.2.1}]}}"),
	)
	same(t, "addresses", r.statuses[1].want.(gatewayStatus).Addresses, []gw.GatewayStatusAddress{
		{Type: new(gw.IPAddressType), Value: "192.0.2.1"}, {Type: new(gw.HostnameAddressType), Value: "lb.test"},
	})
}

func TestAStatusIsWrittenOnlyWhenItChanges(t *testing.T) {
	for _, s := range read(t, gatewayWith("{name: http, port: 80, protocol: HTTP}, {name: udp, port: 53, protocol: UDP}"), httpRoute("r", "rules: [{}]")).statuses {
		stored := must(s.want.mergeInto(nil, 1))
		same(t, s.doc.Name+" again", string(must(s.want.mergeInto(stored, 1))), "")
		same(t, s.doc.Name+" at the next generation", string(must(s.want.mergeInto(stored, 2))),
			strings.ReplaceAll(string(stored), `"observedGeneration":1`, `"observedGeneration":2`))
	}
}

func TestOtherControllersEntriesAreKept(t *testing.T) {
	entry := func(controller, parent, kind string) string {
		return `{parentRef: {name: ` + parent + `, namespace: default}, controllerName: ` + controller + `,
		 conditions: [{type: ` + kind + `, status: "True", reason: Old, message: "", lastTransitionTime: "2020-01-01T00:00:00Z"}]}`
	}
	stored := ", status: {parents: [" + entry(
		ControllerName,
		"gone",
		accepted,
	) + "," + entry(
		ControllerName,
		"edge",
		partiallyInvalid,
	) + "," + entry(
		"vendor.test/lb",
		"edge",
		accepted,
	) + "]}}"
	for route, want := range map[string][]string{
		httpRoute("r", "rules: [{}]"):                           {ControllerName + " edge Accepted ResolvedRefs", "vendor.test/lb edge Old"},
		object("HTTPRoute", "r", "parentRefs: [{name: other}]"): {"vendor.test/lb edge Old"},
	} {
		s := read(t, strings.TrimSuffix(route, "}")+stored).statuses[2]
		var written gw.RouteStatus
		if err := json.Unmarshal(must(s.want.mergeInto(s.doc.Status, 1)), &written); err != nil {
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
	objects := load(t, labelled("default", "envoy", "spec: {clusterIP: 10.0.0.1}"))
	same(t, "served", conditions(t, readAll(Options{}, objects))["edge"], "Accepted Programmed")

	r := readAll(Options{}, objects, func(s *readers.Stages) {
		s.EachGateway(func(g traffic.Gateway) { s.Withhold(g.Name) })
	})
	same(t, "withheld", conditions(t, r)["edge"], "Accepted !Programmed:Pending")
	same(t, "its listener", conditions(t, r)["http (0)"], "Accepted !Programmed:Pending ResolvedRefs")
}

// writing is a Planner whose statuses go to a writer that does not run.
func writing(t *testing.T, manifests ...string) (*rollout.Planner, *StatusWriter) {
	w := NewStatusWriter()
	p := rollout.NewPlanner(rollout.Options{Staged: []readers.Reader{NewReader(Options{Status: w})}})
	for _, object := range load(t, manifests...) {
		p.Put(object)
	}
	p.Flush()
	return p, w
}

func TestNoStatusIsWrittenBeforeTheTurnEnds(t *testing.T) {
	_, w := writing(t)
	same(t, "after the binding", len(w.takeDue()), 0)
	w.Turned()
	same(t, "after the turn", len(w.takeDue()), 2)
}

func TestOnlyTheStatusesThatAChangeTouchesAreLookedAt(t *testing.T) {
	p, w := writing(t, httpRoute("a", "rules: [{"+toWeb+"}]"), httpRoute("b", "rules: [{"+toWeb+"}]"))
	due := func() (names []string) {
		p.Flush()
		w.Turned()
		for _, s := range w.takeDue() {
			names = append(names, s.doc.Name)
		}
		return names
	}
	due()
	overwritten := load(t, strings.TrimSuffix(httpRoute("a", "rules: [{"+toWeb+"}]"), "}")+", status: {parents: []}}")
	p.Put(overwritten[len(overwritten)-1])
	same(t, "after another's write of a status", due(), []string{"a"})
	p.Delete(input.Ref{Kind: input.KindHTTPRoute, ID: input.ID{Namespace: "default", Name: "b"}})
	same(t, "after a deletion", due(), []string{"edge"})
	same(t, "statuses kept", len(w.wanted), 3)
}

func TestARouteThatWeighsTooMuchIsNotAccepted(t *testing.T) {
	var listeners, rules []string
	for i := range 64 {
		listeners = append(listeners, fmt.Sprintf("{name: l%d, port: %d, protocol: HTTP}", i, 1000+i))
	}
	for i := range 200 {
		rules = append(rules, fmt.Sprintf("{matches: [{path: {value: /%d}}], %s}", i, toWeb))
	}
	_, w := writing(
		t,
		gatewayWith(strings.Join(listeners, ",")),
		httpRoute("big", "rules: ["+strings.Join(rules, ",")+"]"),
		httpRoute("small", "rules: [{"+toWeb+"}]"),
	)
	w.Turned()
	got := conditions(t, &reading{statuses: w.takeDue()})
	same(t, "big", got["big"], "!Accepted:UnsupportedValue ResolvedRefs")
	same(t, "small", got["small"], "Accepted ResolvedRefs")
}

func TestAnOverloadedAPIServerEndsTheRound(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer server.Close()
	_, w := writing(t, httpRoute("a", "rules: [{}]"), httpRoute("b", "rules: [{}]"))
	w.Turned()
	w.client = must(kube.Raw(&rest.Config{Host: server.URL}, schema.GroupVersion(gw.GroupVersion)))
	same(t, "an overload", isOverload(w.writeDue(t.Context())), true)
	same(t, "calls", calls.Load(), 1)
	same(t, "still due", len(w.takeDue()), 4)
}

func TestNoStatusIsWrittenFromPartOfTheObjects(t *testing.T) {
	p, w := writing(t)
	unread := &input.Document{
		Meta: input.Meta{Ref: input.Ref{Kind: input.KindUnread, ID: input.ID{Name: string(input.KindHTTPRoute)}}},
	}
	p.Put(unread)
	p.Flush()
	w.Turned()
	same(t, "while routes cannot be listed", len(w.takeDue()), 0)
	p.Delete(unread.Ref)
	p.Flush()
	w.Turned()
	same(t, "once they can", len(w.takeDue()), 2)
}

// installation is a control plane that watches the route r. Others may watch it too.
type installation struct{ hasMesh, readsClasses bool }

// write gives the status that it would put in place of the stored one, or nil.
func (i installation) write(t *testing.T, parents string, stored []byte) []byte {
	w := NewStatusWriter()
	options := rollout.Options{Staged: []readers.Reader{NewReader(Options{Status: w})}}
	if i.hasMesh {
		options.Gateways = []traffic.Gateway{{Name: "mesh", Listeners: []traffic.Listener{{Address: "::", Port: 10000}}}}
		options.MeshGateway = "mesh"
	}
	p := rollout.NewPlanner(options)
	route := object("HTTPRoute", "r", "parentRefs: ["+parents+"], rules: [{"+toWeb+"}]")
	for _, o := range load(t, strings.TrimSuffix(route, "}")+", status: "+string(stored)+"}") {
		if doc, ok := o.(*input.Document); !ok || doc.Kind != input.KindGatewayClass || i.readsClasses {
			p.Put(o)
		}
	}
	p.Flush()
	w.Turned()
	for _, s := range w.takeDue() {
		if s.doc.Kind == input.KindHTTPRoute {
			return must(s.want.mergeInto(s.doc.Status, s.doc.Generation))
		}
	}
	return nil
}

func TestTwoInstallationsAgreeOnARoutesStatus(t *testing.T) {
	const (
		edge = "{name: edge}"
		web  = `{group: "", kind: Service, name: web}`
	)
	both := []installation{{hasMesh: true}, {readsClasses: true}}
	stored := []byte("{}")
	// Each step edits the route, which keeps its status.
	for _, step := range []struct{ parents, want string }{
		{edge, "edge"},
		{edge + "," + web, "edge web"},
		{web, "web"},
		{"{name: gone}", ""},
	} {
		for _, i := range both {
			if written := i.write(t, step.parents, stored); written != nil {
				stored = written
			}
		}
		for _, i := range both {
			same(t, fmt.Sprintf("%s: a second write by %+v", step.parents, i), string(i.write(t, step.parents, stored)), "")
		}
		var status gw.RouteStatus
		if err := json.Unmarshal(stored, &status); err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, p := range status.Parents {
			names = append(names, string(p.ParentRef.Name))
		}
		same(t, step.parents, strings.Join(names, " "), step.want)
	}
}

func TestTheEntryForADeletedGatewayIsRemoved(t *testing.T) {
	route := object("HTTPRoute", "r", "parentRefs: [{name: gone}]")
	const stored = ", status: {parents: [{parentRef: {name: gone}, controllerName: " + ControllerName + "}]}}"
	s := read(t, strings.TrimSuffix(route, "}")+stored).statuses[2]
	same(t, "the status", string(must(s.want.mergeInto(s.doc.Status, 1))), `{"parents":[]}`)
}
