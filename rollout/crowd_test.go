package rollout_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// crowd is a Planner with the real readers, and Rollouts that are routed in each of the three ways.
type crowd struct {
	*rollout.Planner
	tb    testing.TB
	graph *flow.Graph
}

const istioGateway = "istio-system/ingressgateway"

// newCrowd has the Rollouts own0, http0 and istio0, and so on up to n of each, all in mid-update.
func newCrowd(tb testing.TB, n int) *crowd {
	workload, err := istio.ParseWorkload(istio.DefaultWorkload)
	if err != nil {
		tb.Fatal(err)
	}
	c := &crowd{tb: tb}
	c.Planner = rollout.NewPlanner(rollout.Options{
		Gateways: []traffic.Gateway{{Name: "default", Listeners: []traffic.Listener{{Port: 80}}}},
		Staged: []readers.Reader{
			gatewayapi.NewReader(gatewayapi.Options{Classes: []string{"vendor"}, Status: gatewayapi.NewStatusWriter()}),
			istio.NewReader(istio.Options{Workloads: []istio.Workload{workload}}),
			func(s *readers.Stages) { c.graph = s.Graph },
		},
	})
	texts := []string{
		document(
			"gateway.networking.k8s.io/v1",
			"Gateway",
			"public",
			"spec: {gatewayClassName: vendor, listeners: [{name: http, port: 80, protocol: HTTP}]}",
		),
		document(
			"networking.istio.io/v1",
			"Gateway",
			"edge",
			`spec: {selector: {istio: ingressgateway}, servers: [{port: {number: 80, protocol: HTTP}, hosts: ["*"]}]}`,
		),
		document("security.istio.io/v1", "PeerAuthentication", "default", "spec: {mtls: {mode: PERMISSIVE}}"),
	}
	for i := range n {
		own, http, mesh := fmt.Sprint("own", i), fmt.Sprint("http", i), fmt.Sprint("istio", i)
		texts = append(texts, app(own, "plugins: {rollout-xds/envoy: {hosts: ["+own+".test]}}", "")...)
		texts = append(texts, app(http, "plugins: {argoproj-labs/gatewayAPI: {httpRoute: "+http+"}}", "")...)
		texts = append(texts, app(mesh, "istio: {virtualService: {name: "+mesh+"}}", "")...)
		texts = append(texts, httpRoute(http, http, "/", 0), virtualService(mesh, mesh+".test", toBoth(mesh, 0)))
	}
	c.write(texts...)
	return c
}

func (c *crowd) parse(texts ...string) []input.Object {
	c.tb.Helper()
	file, err := manifest.Parse("crowd.yaml", []byte("---\n"+strings.Join(texts, "\n---\n")))
	if err != nil {
		c.tb.Fatal(err)
	}
	return file.Objects
}

func (c *crowd) write(texts ...string) rollout.Update {
	c.tb.Helper()
	for _, object := range c.parse(texts...) {
		c.Put(object)
	}
	return c.Flush()
}

func document(version, kind, name, body string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: ns, name: %s}, %s}", version, kind, name, body)
}

// app is a Rollout, its two Services and its two pods.
func app(name, routing, steps string) []string {
	texts := []string{document("argoproj.io/v1alpha1", "Rollout", name, fmt.Sprintf(
		`spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s, team: all}}, spec: {containers: [{ports: [{containerPort: 8080}]}]}},
		 strategy: {canary: {stableService: %[1]s-stable, canaryService: %[1]s-canary, steps: [%s], trafficRouting: {managedRoutes: [{name: h}], %s}}}},
		 status: {stableRS: v1, currentPodHash: v2}`,
		name,
		steps,
		routing,
	))}
	for i, side := range []string{"stable", "canary"} {
		texts = append(texts, service(name+"-"+side, "app: "+name),
			document("v1", "Pod", fmt.Sprintf("%s-%s, labels: {app: %[1]s, %[3]s: v%d}", name, side, input.HashLabel, i+1),
				fmt.Sprintf(`status: {podIP: 10.0.0.%d, conditions: [{type: Ready, status: "True"}]}`, i+1)))
	}
	texts[0] = strings.Join(strings.Fields(texts[0]), " ")
	return texts
}

func service(name, selector string) string {
	return document("v1", "Service", name, "spec: {selector: {"+selector+"}, ports: [{port: 80, targetPort: 8080}]}")
}

func httpRoute(name, to, path string, weight int) string {
	return document("gateway.networking.k8s.io/v1", "HTTPRoute", name, fmt.Sprintf(
		"spec: {parentRefs: [{name: public}], hostnames: [%s.test], rules: [{matches: [{path: {value: %s}}], "+
			"backendRefs: [{name: %s-stable, port: 80, weight: %d}, {name: %[3]s-canary, port: 80, weight: %[5]d}]}]}", name, path, to, 100-weight, weight))
}

func virtualService(name, hosts, rules string) string {
	return document(
		"networking.istio.io/v1",
		"VirtualService",
		name,
		"spec: {hosts: ["+hosts+"], gateways: [ns/edge], http: ["+rules+"]}",
	)
}

func toBoth(name string, weight int) string {
	return fmt.Sprintf(
		"{route: [{destination: {host: %s-stable}, weight: %d}, {destination: {host: %[1]s-canary}, weight: %[3]d}]}",
		name,
		100-weight,
		weight,
	)
}

// list joins n items, in each of which # stands for its index.
func list(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ", ")
}

var edits = []struct {
	name, text string
	// resources are the tables and scopes that it puts.
	resources int
}{
	{"an HTTPRoute", httpRoute("http0", "http0", "/new", 0), 1},
	{"a VirtualService", virtualService("istio0", "istio0.test", "{timeout: 1s, "+toBoth("istio0", 0)[1:]), 1},
	{"a host in a config", app("own0", "plugins: {rollout-xds/envoy: {hosts: [own0.test, new.test]}}", "")[0], 2},
	{"a new HTTPRoute", httpRoute("new", "http1", "/", 0), 2},
	{"a new VirtualService", virtualService("new", "new.test", toBoth("istio1", 0)), 2},
	{"an unused Service", service("unused", "team: all, app: none"), 0},
	{"an unused Secret", document("v1", "Secret", "unused", "stringData: {tls.crt: a, tls.key: b}"), 0},
	{"a Namespace", "{apiVersion: v1, kind: Namespace, metadata: {name: unused}}", 0},
	{"a status", strings.TrimSuffix(httpRoute("http2", "http2", "/", 0), "}") + ", status: {parents: []}}", 0},
	{"the Gateway API plugin's weights", httpRoute("http2", "http2", "/", 30), 0},
	{"the Istio router's weights", virtualService("istio2", "istio2.test", toBoth("istio2", 30)), 0},
	{"a Service's hash", service("istio2-canary", "app: istio2, "+input.HashLabel+": v2"), 0},
}

func TestAnEditCostsTheSameInAnyCrowd(t *testing.T) {
	few, many := newCrowd(t, 3), newCrowd(t, 40)
	for _, edit := range edits {
		var runs [2]int
		for i, c := range []*crowd{few, many} {
			before := c.graph.Runs()
			update := c.write(edit.text)
			runs[i] = c.graph.Runs() - before
			resources := 0
			for _, change := range update.Changes {
				resources += len(change.Put.Tables) + len(change.Put.Scopes)
			}
			if resources != edit.resources || edit.resources == 0 && len(update.Changes)+len(update.States) > 0 {
				t.Errorf("%s puts %d tables and scopes, want %d: %+v", edit.name, resources, edit.resources, update)
			}
		}
		if runs[0] != runs[1] {
			t.Errorf("%s runs %d jobs among 9 Rollouts, and %d among 120", edit.name, runs[0], runs[1])
		}
	}
	if problems := many.Problems(); len(problems) > 0 {
		t.Error(problems)
	}
}

func BenchmarkEdit(b *testing.B) {
	for _, n := range []int{500, 5000} {
		c := newCrowd(b, n/3)
		for name, texts := range map[string][]string{
			"HTTPRoute":      {httpRoute("http0", "http0", "/", 0), edits[0].text},
			"VirtualService": {virtualService("istio0", "istio0.test", toBoth("istio0", 0)), edits[1].text},
			"host":           {app("own0", "plugins: {rollout-xds/envoy: {hosts: [own0.test]}}", "")[0], edits[2].text},
			"Service":        {service("unused", "a: b"), edits[5].text},
		} {
			objects := c.parse(texts[0])
			objects = append(objects, c.parse(texts[1])...)
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					c.Put(objects[i%2])
					c.Flush()
				}
			})
		}
	}
}

func TestRoutesThatCannotBeReadHoldOnlyTheRolloutsThatTheyMayLeadTo(t *testing.T) {
	c := newCrowd(t, 1)
	noService := strings.Replace(
		app("alone", "plugins: {rollout-xds/envoy: {hosts: [alone.test]}}", "")[0],
		"stableService: alone-stable, canaryService: alone-canary,",
		"",
		1,
	)
	c.write(noService)
	held := func(name string) bool { return len(c.State(input.ID{Namespace: "ns", Name: name}).Problems) > 0 }
	for kind, holds := range map[input.Kind]bool{
		input.KindHTTPRoute: true, input.KindGateway: true, input.KindVirtualService: true, input.KindSecret: false, input.KindNamespace: false,
	} {
		unread := &input.Document{Meta: input.Meta{Ref: input.Ref{Kind: input.KindUnread, ID: input.ID{Name: string(kind)}}}}
		c.Put(unread)
		c.Flush()
		if held("own0") != holds || held("alone") {
			t.Errorf(
				"with no list of %s: a Rollout with Services is held: %t, and one with none: %t",
				kind,
				held("own0"),
				held("alone"),
			)
		}
		c.write(service("late", "app: alone"))
		if held("alone") != holds {
			t.Errorf("with no list of %s: a Rollout that a Service selects is held: %t", kind, held("alone"))
		}
		c.Delete(input.Ref{Kind: input.KindService, ID: input.ID{Namespace: "ns", Name: "late"}})
		c.Delete(unread.Ref)
		c.Flush()
	}
	if held("own0") {
		t.Error("still held")
	}
}
