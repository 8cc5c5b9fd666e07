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
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/readers/readertest"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// object writes a Gateway API object in flow style. id is NAME or NAMESPACE/NAME.
func object(kind, id, spec string) string {
	namespace, name, ok := strings.Cut(id, "/")
	if !ok {
		namespace, name = "default", id
	}
	return fmt.Sprintf(
		"{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {namespace: %s, name: %s, generation: 1}, spec: {%s}}",
		kind,
		namespace,
		name,
		spec,
	)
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
	return fmt.Sprintf(
		"{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s}, spec: {%s}}",
		namespace,
		name,
		spec,
	)
}

func createdIn(year int, object string) string {
	return strings.Replace(
		object,
		"metadata: {",
		fmt.Sprintf(`metadata: {creationTimestamp: "%d-01-01T00:00:00Z", `, year),
		1,
	)
}

var edgeRef = input.Ref{Kind: input.KindGateway, ID: input.ID{Namespace: "default", Name: "edge"}}

const toWeb = "backendRefs: [{name: web, port: 80}]"

// load parses manifests over a class, a Gateway and a Service, any of which they may replace.
func load(t testing.TB, manifests ...string) (objects []input.Object) {
	t.Helper()
	for _, text := range append([]string{
		"{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: ours}, spec: {controllerName: rollout-xds.io/gateway}}",
		gatewayWith("{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}"),
		service("default", "web", "ports: [{name: http, port: 80}, {name: admin, port: 81}]"),
	}, manifests...) {
		file, err := manifest.Parse("test.yaml", []byte("---\n"+strings.Join(strings.Fields(text), " ")))
		if err != nil {
			t.Fatalf("%v in %s", err, text)
		}
		objects = append(objects, file.Objects[0])
	}
	return objects
}

// reading is all that the reader made of some objects.
type reading struct {
	rollout.Reading
	// statuses are by kind and name.
	statuses []status
}

func read(t *testing.T, manifests ...string) *reading {
	t.Helper()
	return readWith(t, Options{}, manifests...)
}

// readWith also checks what holds for every input: valid routes, and Problems that say what to do.
func readWith(t *testing.T, options Options, manifests ...string) *reading {
	t.Helper()
	r := readAll(options, load(t, manifests...))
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

func readAll(options Options, objects []input.Object, others ...readers.Reader) *reading {
	w := NewStatusWriter()
	options.Status = w
	r := &reading{Reading: readertest.ReadOnce(rollout.Options{Staged: append(others, NewReader(options))}, objects)}
	w.Turned()
	r.statuses = w.takeDue()
	order := []input.Kind{input.KindGatewayClass, input.KindGateway, input.KindHTTPRoute, input.KindGRPCRoute}
	slices.SortStableFunc(
		r.statuses,
		func(a, b status) int { return slices.Index(order, a.doc.Kind) - slices.Index(order, b.doc.Kind) },
	)
	return r
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func sorted(list []string) []string { return slices.Sorted(slices.Values(list)) }

func problems(r *reading) (list []string) {
	for _, p := range r.Problems {
		list = append(list, string(p.Code)+" "+p.Field)
	}
	return sorted(list)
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
		object(
			"Gateway",
			"edge",
			`gatewayClassName: vendor, addresses: [{type: NamedAddress, value: ip}], listeners: [{name: http, port: 80, protocol: HTTP}]`,
		),
		httpRoute("shop", "rules: [{"+toWeb+"}]"),
		object("HTTPRoute", "elsewhere", "parentRefs: [{name: edge, kind: Service, group: ''}], rules: [{nonsense: 1}]"),
	}
	same(
		t,
		"by default",
		read(t, vendor...).Reading,
		rollout.Reading{Advice: "give the class of another vendor's Gateway as --gateway-class"},
	)

	r := readWith(t, Options{Classes: []string{"vendor"}, BindAddress: "::", PortOffset: 8000}, vendor...)
	same(
		t,
		"gateways",
		r.Gateways,
		[]traffic.Gateway{
			{
				Name:      "default/edge",
				Source:    edgeRef,
				Needs:     routeNeeds,
				Listeners: []traffic.Listener{{Address: "::", Port: 8080}},
			},
		},
	)
	same(t, "hosts", hosts(r), map[string]string{"8080/*": "shop[0]"})
	same(t, "problems", problems(r), nil)
	same(t, "objects with a status", slices.Collect(maps.Keys(conditions(t, r))), []string{"ours"})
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
	base := load(f)
	f.Fuzz(func(t *testing.T, rule, host string) {
		objects := slices.Clone(base)
		for kind, hosts := range map[input.Kind]string{input.KindHTTPRoute: host, input.KindGRPCRoute: "grpc"} {
			objects = append(objects, &input.Document{
				Meta: input.Meta{Ref: input.Ref{Kind: kind, ID: input.ID{Namespace: "default", Name: "shop"}}},
				Spec: fmt.Appendf(nil, `{"parentRefs":[{"name":"edge"}],"hostnames":[%q],"rules":[%s]}`, hosts, rule),
			})
		}
		for _, route := range readAll(Options{}, objects).Routes {
			if err := route.Validate(); err != nil {
				t.Error(err)
			}
		}
	})
}
