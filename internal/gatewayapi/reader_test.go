package gatewayapi

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// object writes a Gateway API object in flow style. id is NAME or NAMESPACE/NAME.
func object(kind, id, spec string) string {
	namespace, name, ok := strings.Cut(id, "/")
	if !ok {
		namespace, name = "default", id
	}
	return fmt.Sprintf("{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {namespace: %s, name: %s, generation: 1}, spec: {%s}}", kind, namespace, name, spec)
}

func gatewayWith(listeners string) string {
	return object("Gateway", "edge", "gatewayClassName: ours, listeners: ["+listeners+"]")
}

func httpRoute(id, spec string) string {
	return object("HTTPRoute", id, "parentRefs: [{name: edge, namespace: default}], "+spec)
}

func grpcRoute(id, spec string) string {
	return object("GRPCRoute", id, "parentRefs: [{name: edge, namespace: default}], "+spec)
}

func service(namespace, name, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s}, spec: {%s}}", namespace, name, spec)
}

func createdIn(year int, object string) string {
	return strings.Replace(object, "metadata: {", fmt.Sprintf(`metadata: {creationTimestamp: "%d-01-01T00:00:00Z", `, year), 1)
}

var edgeRef = rollout.Ref{Kind: rollout.KindGateway, ID: rollout.ID{Namespace: "default", Name: "edge"}}

const toWeb = "backendRefs: [{name: web, port: 80}]"

// load parses manifests over a class, a Gateway and a Service, any of which they may replace.
func load(t testing.TB, manifests ...string) *rollout.Objects {
	t.Helper()
	objects := &rollout.Objects{
		Services: map[rollout.ID]*rollout.Service{}, Secrets: map[rollout.ID]*rollout.Secret{},
		Documents: map[rollout.Kind]map[rollout.ID]*rollout.Document{},
	}
	for _, text := range append([]string{
		"{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: ours}, spec: {controllerName: rollout-xds.io/gateway}}",
		gatewayWith("{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}"),
		service("default", "web", "ports: [{name: http, port: 80}, {name: admin, port: 81}]"),
	}, manifests...) {
		file, err := manifest.Parse("test.yaml", []byte("---\n"+strings.Join(strings.Fields(text), " ")))
		if err != nil {
			t.Fatalf("%v in %s", err, text)
		}
		switch o := file.Objects[0].(type) {
		case *rollout.Service:
			objects.Services[o.ID] = o
		case *rollout.Secret:
			objects.Secrets[o.ID] = o
		case *rollout.Document:
			if objects.Documents[o.Kind] == nil {
				objects.Documents[o.Kind] = map[rollout.ID]*rollout.Document{}
			}
			objects.Documents[o.Kind][o.ID] = o
		}
	}
	return objects
}

func read(t *testing.T, manifests ...string) *reading {
	t.Helper()
	return readWith(t, Options{}, manifests...)
}

// readWith also checks what holds for every input: valid routes, and Problems that say what to do.
func readWith(t *testing.T, options Options, manifests ...string) *reading {
	t.Helper()
	r := (&reader{Options: options}).read(load(t, manifests...))
	for _, route := range r.Routes {
		if err := route.Validate(); err != nil {
			t.Errorf("%s %s: %v", route.Source, route.Field, err)
		}
	}
	for _, p := range r.Problems {
		if p.Field == "" || p.Cause == "" || p.Fix == "" {
			t.Errorf("incomplete Problem: %s", p)
		}
	}
	return r
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func problems(r *reading) (list []string) {
	for _, p := range r.Problems {
		list = append(list, string(p.Code)+" "+p.Field)
	}
	return list
}

// hosts gives, for each PORT/HOST, its routes as SOURCE[RULE], with the status of those that answer by themselves.
func hosts(r *reading) map[string]string {
	tables := map[string]string{}
	for _, route := range r.Routes {
		key := fmt.Sprintf("%d/%s", route.Port, route.Host)
		name := route.Source.Name + route.Field[strings.Index(route.Field, "["):]
		if route.Policy.Respond != nil {
			name += fmt.Sprint("=", route.Policy.Respond.Status)
		}
		tables[key] = strings.TrimSpace(tables[key] + " " + name)
	}
	return tables
}

func TestOnlyOurClassesAreServed(t *testing.T) {
	vendor := []string{
		object("Gateway", "edge", `gatewayClassName: vendor, addresses: [{type: NamedAddress, value: ip}], listeners: [{name: http, port: 80, protocol: HTTP}]`),
		httpRoute("shop", "rules: [{"+toWeb+"}]"),
		object("HTTPRoute", "elsewhere", "parentRefs: [{name: edge, kind: Service, group: ''}], rules: [{nonsense: 1}]"),
	}
	same(t, "by default", read(t, vendor...).Reading, rollout.Reading{Advice: "give the class of another vendor's Gateway as --gateway-class"})

	r := readWith(t, Options{Classes: []string{"vendor"}, BindAddress: "::", PortOffset: 8000}, vendor...)
	same(t, "gateways", r.Gateways, []rollout.Gateway{{Name: "default/edge", Source: edgeRef, Listeners: []rollout.Listener{{Address: "::", Port: 8080}}}})
	same(t, "hosts", hosts(r), map[string]string{"8080/*": "shop[0]"})
	same(t, "problems", problems(r), nil)
	same(t, "objects with a status", slices.Collect(maps.Keys(conditions(t, r))), []string{"ours"})
}

func TestAnObjectIsDecodedOnceAndThenForgotten(t *testing.T) {
	objects := load(t, httpRoute("shop", "rules: [{"+toWeb+"}]"))
	id := rollout.ID{Namespace: "default", Name: "shop"}
	doc := objects.Documents[rollout.KindHTTPRoute][id]
	r := &reader{}
	first := r.read(objects).Reading
	decoded := r.routes.last[doc]
	same(t, "second reading", r.read(objects).Reading, first)
	if decoded == nil || r.routes.last[doc] != decoded {
		t.Error("the route was decoded again")
	}
	delete(objects.Documents[rollout.KindHTTPRoute], id)
	r.read(objects)
	same(t, "routes kept", len(r.routes.last), 0)
}

// FuzzRoute holds that no spec crashes the reader, or yields a route that Envoy would reject.
func FuzzRoute(f *testing.F) {
	for _, rule := range []string{
		`null`, `7`, `{"matches":[{"path":{"type":"RegularExpression","value":"("},"headers":[{"name":"a","value":"b"}]}]}`,
		`{"matches":[{"method":{"type":"RegularExpression","service":"a.*","method":"^B$"}}]}`,
		`{"filters":[{"type":"RequestRedirect","requestRedirect":{"path":{"type":"ReplacePrefixMatch","replacePrefixMatch":"/a"}}}]}`,
		`{"filters":[{"type":"RequestRedirect","requestRedirect":{}},{"type":"URLRewrite","urlRewrite":{"path":{"type":"ReplacePrefixMatch","replacePrefixMatch":""}}}]}`,
		`{"backendRefs":[{"name":"web","port":80,"filters":[{"type":"RequestHeaderModifier","requestHeaderModifier":{"set":[{"name":"a b","value":"c"}]}}]}]}`,
		`{"backendRefs":[{"name":"web","port":80}],"retry":{"backoff":"1s"},"filters":[{"type":"CORS","cors":{"allowOrigins":["https://*.a"]}}]}`,
	} {
		f.Add(rule, "a.example.com")
	}
	objects := load(f, httpRoute("shop", "rules: []"), grpcRoute("shop", "rules: []"))
	f.Fuzz(func(t *testing.T, rule, host string) {
		for kind, hosts := range map[rollout.Kind]string{rollout.KindHTTPRoute: host, rollout.KindGRPCRoute: "grpc"} {
			objects.Documents[kind][rollout.ID{Namespace: "default", Name: "shop"}].Spec = fmt.Appendf(nil,
				`{"parentRefs":[{"name":"edge"}],"hostnames":[%q],"rules":[%s]}`, hosts, rule)
		}
		for _, route := range NewReader(Options{})(objects).Routes {
			if err := route.Validate(); err != nil {
				t.Error(err)
			}
		}
	})
}

// BenchmarkReading measures a reading of 5,000 routes that have all been decoded before, and the
// status writer's pass over them when it has nothing to write.
func BenchmarkReading(b *testing.B) {
	var manifests []string
	for i := range 5000 {
		manifests = append(manifests, httpRoute(fmt.Sprint("r", i), fmt.Sprintf("hostnames: [h%d.test], rules: [{%s}]", i, toWeb)))
	}
	objects, r := load(b, manifests...), &reader{}
	for _, s := range r.read(objects).statuses {
		s.doc.Status = must(s.want.over(nil, s.doc.Generation))
	}
	b.Run("read", func(b *testing.B) {
		for b.Loop() {
			r.read(objects)
		}
	})
	b.Run("status", func(b *testing.B) {
		w, statuses := NewStatusWriter(), r.read(objects).statuses
		var settled memo[*rollout.Document, *status]
		for b.Loop() {
			if err := w.writeAll(b.Context(), statuses, &settled); err != nil {
				b.Fatal(err)
			}
		}
	})
}
