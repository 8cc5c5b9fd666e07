package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// istioBackends starts a plain Service for each name, whose answers carry that name as their version.
func istioBackends(t *testing.T, names ...string) string {
	t.Helper()
	var documents []string
	for _, name := range names {
		documents = append(documents, fmt.Sprintf(`apiVersion: v1
kind: Service
metadata: {name: %s}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
ports: [{name: http, port: %d}]
endpoints: [{addresses: [%s]}]`, name, lab.Port, lab.StartBackend(t, name).IP))
	}
	return strings.Join(documents, "\n---\n")
}

func istioShop(rules string) string {
	return `apiVersion: networking.istio.io/v1beta1
kind: Gateway
metadata: {name: public}
spec:
  selector: {istio: ingressgateway}
  servers: [{port: {name: http, number: 80, protocol: HTTP}, hosts: ["*"]}]
---
apiVersion: networking.istio.io/v1alpha3
kind: VirtualService
metadata: {name: shop}
spec:
  gateways: [public]
  hosts: [shop.test, "*.shop.test"]
  http:` + rules
}

// startIstioGateway serves the files, and returns a client of the ingress gateway's port 80.
func startIstioGateway(
	t *testing.T,
	files map[string]string,
	args ...string,
) (rig *lab.Files, ip string, client lab.Client) {
	t.Helper()
	ip = lab.IP(t)
	rig = lab.StartFiles(t, lab.FilesOptions{
		Files: files, Envoy: lab.EnvoyOptions{Gateway: "istio-system/ingressgateway"},
		Serve: lab.ServeOptions{Args: append([]string{"--bind-address", ip, "--port-offset", "21000"}, args...)},
	})
	return rig, ip, lab.NewClient(t, "shop.test", ip+":21080")
}

// outcome is all that a client and a backend can tell of a request.
func outcome(r lab.Response) string {
	got := r.Received()
	parts := []string{
		fmt.Sprint(r.Status),
		r.Header.Get("Location"),
		r.Version,
		got.Host,
		got.Path,
		got.Header.Get("X-Set"),
		got.Header.Get("X-Drop"),
		r.Header.Get("X-Out"),
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

func TestAVirtualServiceAnswersAsTheHTTPRouteThatMeansTheSame(t *testing.T) {
	t.Parallel()
	virtualService := istioShop(`
  - match: [{uri: {exact: /exact}}]
    route: [{destination: {host: b}}]
  - match: [{uri: {regex: "/items/[0-9]+"}}]
    route: [{destination: {host: b}}]
  - match: [{uri: {exact: /api}, method: {exact: POST}}, {uri: {prefix: /api/}, method: {exact: POST}}]
    route: [{destination: {host: b}}]
  - match: [{uri: {exact: /api}, headers: {x-team: {exact: blue}, x-id: {regex: "[0-9]+"}}}, {uri: {exact: /api}, queryParams: {beta: {exact: "1"}}}]
    route: [{destination: {host: b.default.svc.cluster.local, port: {number: 80}}}]
  - match: [{uri: {exact: /api}}, {uri: {prefix: /api/}}]
    route: [{destination: {host: a}}]
  - match: [{uri: {prefix: /old/}}]
    rewrite: {uri: /new/, authority: inner.test}
    route: [{destination: {host: a}}]
  - match: [{uri: {exact: /moved}}]
    redirect: {scheme: https, authority: other.test, uri: /here, redirectCode: 302}
  - match: [{uri: {exact: /edit}}]
    headers: {request: {set: {x-set: "50%"}, remove: [x-drop]}, response: {add: {x-out: out}}}
    route: [{destination: {host: a}}]
  - match: [{uri: {exact: /gone}}]
    route: [{destination: {host: missing, port: {number: 80}}}]`)
	const httpRoute = `apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: other}
spec: {gatewayClassName: vendor, listeners: [{name: http, port: 81, protocol: HTTP}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: other}]
  hostnames: [shop.test, "*.shop.test"]
  rules:
  - matches: [{path: {type: PathPrefix, value: /api}}]
    backendRefs: [{name: a, port: 80}]
  - matches:
    - {path: {type: Exact, value: /exact}}
    - {path: {type: RegularExpression, value: "/items/[0-9]+"}}
    - {path: {type: PathPrefix, value: /api}, method: POST}
    - {path: {type: Exact, value: /api}, headers: [{name: x-team, value: blue}, {name: x-id, type: RegularExpression, value: "[0-9]+"}]}
    - {path: {type: Exact, value: /api}, queryParams: [{name: beta, value: "1"}]}
    backendRefs: [{name: b, port: 80}]
  - matches: [{path: {type: PathPrefix, value: /old}}]
    filters: [{type: URLRewrite, urlRewrite: {hostname: inner.test, path: {type: ReplacePrefixMatch, replacePrefixMatch: /new}}}]
    backendRefs: [{name: a, port: 80}]
  - matches: [{path: {type: Exact, value: /moved}}]
    filters: [{type: RequestRedirect, requestRedirect: {scheme: https, hostname: other.test, path: {type: ReplaceFullPath, replaceFullPath: /here}}}]
  - matches: [{path: {type: Exact, value: /edit}}]
    filters:
    - {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-set, value: "50%"}], remove: [x-drop]}}
    - {type: ResponseHeaderModifier, responseHeaderModifier: {add: [{name: x-out, value: out}]}}
    backendRefs: [{name: a, port: 80}]
  - matches: [{path: {type: Exact, value: /gone}}]
    backendRefs: [{name: missing, port: 80}]`
	rig, ip, istio := startIstioGateway(
		t,
		map[string]string{
			"istio.yaml":       virtualService,
			"gateway-api.yaml": httpRoute,
			"backends.yaml":    istioBackends(t, "a", "b"),
		},
		"--gateway-class",
		"vendor",
	)
	rig.Replica.StartEnvoy(t, lab.EnvoyOptions{Gateway: "default/other"})

	for api, c := range map[string]lab.Client{"VirtualService": istio, "HTTPRoute": lab.NewClient(t, "shop.test", ip+":21081")} {
		c.Path("/api").Await(lab.All("a"))
		c.Host("eu.shop.test").Path("/api").Await(lab.All("a"))
		for _, row := range []struct {
			request lab.Client
			want    string
		}{
			{c.Path("/exact"), "200 b shop.test /exact"},
			{c.Path("/exact/"), "404"},
			{c.Path("/EXACT"), "404"},
			{c.Path("/items/42?q=1"), "200 b shop.test /items/42?q=1"},
			{c.Path("/items/42x"), "404"},
			{c.Path("/api/users"), "200 a shop.test /api/users"},
			{c.Path("/apiary"), "404"},
			{c.Path("/api/users").Method(http.MethodPost), "200 b shop.test /api/users"},
			{c.Path("/api").With("x-team", "blue").With("x-id", "7"), "200 b shop.test /api"},
			{c.Path("/api").With("x-team", "blue").With("x-id", "x7"), "200 a shop.test /api"},
			{c.Path("/api?beta=1"), "200 b shop.test /api?beta=1"},
			{c.Path("/api?beta=2"), "200 a shop.test /api?beta=2"},
			{c.Path("/old/x?y=z"), "200 a inner.test /new/x?y=z"},
			{c.Path("/moved"), "302 https://other.test/here"},
			{c.Path("/edit").With("x-set", "in").With("x-drop", "in"), "200 a shop.test /edit 50% out"},
			{c.Path("/gone"), "500"},
			{c.Path("/exact").Host("eu.shop.test:8080"), "200 b eu.shop.test:8080 /exact"},
			{c.Path("/exact").Host("other.test"), "404"},
		} {
			if got := outcome(row.request.Send()); got != row.want {
				t.Errorf("%s: %v: got %q, want %q", api, row.request, got, row.want)
			}
		}
	}
}

func TestWhatOnlyAVirtualServiceCanSay(t *testing.T) {
	t.Parallel()
	rig, _, c := startIstioGateway(
		t,
		map[string]string{"backends.yaml": istioBackends(t, "a", "b"), "istio.yaml": istioShop(`
  - match: [{uri: {prefix: /case}, ignoreUriCase: true}]
    rewrite: {uri: /lower}
    route: [{destination: {host: b}}]
  - match: [{uri: {prefix: /guest}, withoutHeaders: {x-user: {prefix: admin}}}, {authority: {prefix: eu.}}]
    route: [{destination: {host: b}}]
  - match: [{uri: {prefix: /swap}}]
    rewrite: {uriRegexRewrite: {match: "^/swap/(.*)/(.*)$", rewrite: '/\2/\1'}}
    route: [{destination: {host: b}}]
  - match: [{uri: {exact: /tea}}]
    directResponse: {status: 418, body: {string: short and stout}}
  - match: [{uri: {exact: /abort}}]
    fault: {abort: {httpStatus: 429, percentage: {value: 100}}}
    route: [{destination: {host: a}}]
  - match: [{uri: {exact: /cors}}]
    corsPolicy: {allowOrigins: [{exact: "https://app.test"}], allowMethods: [PUT], maxAge: 1h}
    retries: {attempts: 2, retryOn: "reset,503"}
    timeout: 10m
    route: [{destination: {host: a}}]
  - match: [{uri: {prefix: /internal}, sourceLabels: {app: admin}}]
    route: [{destination: {host: b}}]
  - match: [{uri: {prefix: /bad}, headers: {x-id: {regex: "("}}}]
    route: [{destination: {host: b}}]
  - route: [{destination: {host: a}}]`)},
	)
	c.Await(lab.All("a"))
	c.Host("eu.shop.test").Await(lab.All("b"))

	for _, row := range []struct {
		request lab.Client
		want    string
	}{
		{c.Path("/CASEd"), "200 b shop.test /lowerd"},
		{c.Path("/guest"), "200 b shop.test /guest"},
		{c.Path("/guest").With("x-user", "ann"), "200 b shop.test /guest"},
		{c.Path("/guest").With("x-user", "admin-1"), "200 a shop.test /guest"},
		{c.Path("/swap/x/y"), "200 b shop.test /y/x"},
		{c.Path("/tea"), "418"},
		{c.Path("/abort"), "429"},
		{c.Path("/internal/users"), "200 a shop.test /internal/users"},
		{c.Path("/bad"), "500"},
	} {
		if got := outcome(row.request.Send()); got != row.want {
			t.Errorf("%v: got %q, want %q", row.request, got, row.want)
		}
	}
	preflight := c.Path("/cors").
		Method(http.MethodOptions).
		With("Origin", "https://app.test").
		With("Access-Control-Request-Method", "PUT").
		Send()
	if h := preflight.Header; preflight.Version != "" || h.Get("Access-Control-Allow-Methods") != "PUT" ||
		h.Get("Access-Control-Max-Age") != "3600" {
		t.Errorf("the preflight got %+v", preflight)
	}
	rig.Replica.AwaitStatus(t, "", "InvalidIstioField", "spec.http[7].match[0].headers.x-id")
}

func TestAnIstioPolicyWithholdsConfigUntilAccepted(t *testing.T) {
	t.Parallel()
	to := func(service string) string { return istioShop(" [{route: [{destination: {host: " + service + "}}]}]") }
	rig, _, c := startIstioGateway(
		t,
		map[string]string{"backends.yaml": istioBackends(t, "a", "b"), "istio.yaml": to("a")},
	)
	c.Await(lab.All("a"))
	c.Load()

	rig.Write("istio.yaml", to("b"), `apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: office-only, namespace: istio-system}
spec: {selector: {matchLabels: {istio: ingressgateway}}}`)
	rig.Replica.AwaitStatus(t, "", "IstioPolicyNotEnforced", "office-only", "--istio-ignore-policies")
	c.Expect(lab.All("a"))

	rig.Replica.Args = append(rig.Replica.Args, "--istio-ignore-policies")
	rig.Replica.Restart()
	c.Await(lab.All("b"))
}

func TestAnIstioPolicyThatOnlyAuditsWithholdsNothing(t *testing.T) {
	t.Parallel()
	policy := func(action string) string {
		return `apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: writes, namespace: istio-system}
spec: {action: ` + action + `, rules: [{to: [{operation: {methods: [POST]}}]}]}`
	}
	rig, _, c := startIstioGateway(t, map[string]string{
		"backends.yaml": istioBackends(t, "a"),
		"istio.yaml":    istioShop(" [{route: [{destination: {host: a}}]}]"),
		"policy.yaml":   policy("AUDIT"),
	})
	c.Await(lab.All("a"))
	check := func() lab.Result { return lab.Run(t, lab.Binary(t), "check", "-f", rig.Dir) }
	if r := check(); r.Status != 0 || strings.Contains(r.Stdout, "IstioPolicyNotEnforced") {
		t.Errorf("check of AUDIT: %+v", r)
	}

	rig.Write("policy.yaml", policy("DENY"))
	rig.Replica.AwaitStatus(t, "", "IstioPolicyNotEnforced", "writes")
	if r := check(); r.Status != 1 || !strings.Contains(r.Stdout, "IstioPolicyNotEnforced") {
		t.Errorf("check of DENY: %+v", r)
	}
}
