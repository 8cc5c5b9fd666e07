package e2e

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestAnIstioHTTPSRedirectBelievesOnlyATrustedBalancer(t *testing.T) {
	t.Parallel()
	const balancer, stranger = "127.0.0.2", "127.0.0.3"
	const served, redirected = "200 ", "301 https://shop.test/a?b"
	type request struct{ from, proto string }
	for settings, cases := range map[string]map[request]string{
		"":               {{stranger, ""}: redirected, {stranger, "https"}: redirected},
		"trustedHops: 1": {{balancer, "https"}: served, {balancer, "http"}: redirected, {balancer, ""}: redirected},
		"trustedRanges: [127.0.0.2/32]": {
			{balancer, "https"}: served, {balancer, "http"}: redirected, {balancer, ""}: redirected, {stranger, "https"}: redirected,
		},
	} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			dir := lab.TempDir(t)
			lab.WriteFile(t, dir, "settings.yaml", "gateways: {istio-system/ingressgateway: {"+settings+"}}")
			routes := strings.Replace(
				istioShop(" [{route: [{destination: {host: a}}]}]"),
				`hosts: ["*"]`,
				`hosts: ["*"], tls: {httpsRedirect: true}`,
				1,
			)
			rig, ip, _ := startIstioGateway(t, map[string]string{"backends.yaml": istioBackends(t, "a"), "istio.yaml": routes},
				"--config", filepath.Join(dir, "settings.yaml"))
			rig.Envoy.AwaitReady()
			for r, want := range cases {
				req := httptest.NewRequest(http.MethodGet, "http://"+ip+":21080/a?b", nil)
				req.Host = "shop.test"
				req.Header.Set("X-Forwarded-For", "203.0.113.1")
				if r.proto != "" {
					req.Header.Set("X-Forwarded-Proto", r.proto)
				}
				dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(r.from)}}
				resp, err := (&http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}).RoundTrip(req)
				if err != nil {
					t.Fatal(err)
				}
				resp.Body.Close()
				if got := fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("Location")); got != want {
					t.Errorf("%+v: got %q, want %q", r, got, want)
				}
			}
		})
	}
}

func TestOddIstioRulesActAsOnIstiosGateway(t *testing.T) {
	t.Parallel()
	page, policy := strings.Repeat("\xff\x00ab", 1<<18), strings.Repeat("a", 16382)+"%"
	_, _, c := startIstioGateway(
		t,
		map[string]string{"backends.yaml": istioBackends(t, "a", "b"), "istio.yaml": istioShop(`
  - match: [{uri: {prefix: api}}, {uri: {exact: "/q?a=1"}}, {withoutHeaders: {x-user: {regex: ".*"}}}, {sourceLabels: {app: batch}}]
    route: [{destination: {host: b}}]
  - match: [{uri: {exact: /source}, sourceLabels: {istio: ingressgateway}, sourceNamespace: istio-system}]
    route: [{destination: {host: b}}]
  - match: [{uri: {exact: /one}}]
    headers: {request: {set: {x-set: rule}, add: {x-add: rule}}, response: {remove: [x-out]}}
    route: [{destination: {host: b}, headers: {request: {set: {x-set: own, x-add: own, host: inner.test}}, response: {set: {x-out: own}}}}]
  - match: [{uri: {exact: /two}}]
    headers: {request: {set: {x-set: rule}}}
    rewrite: {authority: rule.test}
    route:
    - {destination: {host: b}, weight: 100, headers: {request: {set: {x-set: own, host: inner.test}}}}
    - {destination: {host: a}, weight: 0}
  - match: [{uri: {exact: /empty}}]
    headers: {request: {set: {x-set: ""}}}
    route: [{destination: {host: b}}]
  - match: [{uri: {exact: /moved}}]
    redirect: {uri: /here, derivePort: FROM_REQUEST_PORT}
  - match: [{uri: {exact: /page}}]
    headers: {response: {set: {content-security-policy: "` + policy + `"}}}
    directResponse: {status: 503, body: {bytes: "` + base64.StdEncoding.EncodeToString([]byte(page)) + `"}}
  - match: [{uri: {prefix: ""}}]
    rewrite: {uri: /v1}
    route: [{destination: {host: a}}]`)},
	)
	c.Await(lab.All("a"))

	for _, row := range []struct {
		request lab.Client
		want    string
	}{
		{c.Path("/api"), "200 a shop.test /v1/api"},
		{c.Path("/q?a=1"), "200 a shop.test /v1/q?a=1"},
		{c.Path("/source"), "200 b shop.test /source"},
		{c.Path("/one"), "200 b inner.test /one own own"},
		{c.Path("/two"), "200 b rule.test /two rule"},
		{c.Path("/empty").With("x-set", "in"), "200 b shop.test /empty in"},
		{c.Path("/moved"), "301 http://shop.test/here"},
	} {
		if got := outcome(row.request.Send()); got != row.want {
			t.Errorf("%v: got %q, want %q", row.request, got, row.want)
		}
	}
	// Envoy overwrites before it appends, whatever the order of the edits.
	if got := strings.Join(c.Path("/one").Send().Received().Header["X-Add"], ","); got != "own,rule" {
		t.Errorf("x-add arrived as %q", got)
	}
	if r := c.Path("/page").Send(); r.Body != page || r.Header.Get("Content-Security-Policy") != policy {
		t.Errorf(
			"the page came with status %d, %d bytes, and a policy of %d",
			r.Status,
			len(r.Body),
			len(r.Header.Get("Content-Security-Policy")),
		)
	}
}

func TestADestinationRuleUpgradesToHTTP2(t *testing.T) {
	t.Parallel()
	rig, _, c := startIstioGateway(
		t,
		map[string]string{
			"backends.yaml": istioBackends(t, "a"),
			"istio.yaml":    istioShop(" [{route: [{destination: {host: a}}]}]"),
		},
	)
	c.Await(lab.All("a"))
	if got := c.Send().Received().Proto; got != "HTTP/1.1" {
		t.Errorf("without the rule, got %s", got)
	}
	c.Load()

	rig.Write("rule.yaml", `apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: a}
spec:
  host: a
  trafficPolicy:
    connectionPool: {http: {h2UpgradePolicy: UPGRADE}}
    portLevelSettings: [{port: {number: 8443}, tls: {mode: SIMPLE}}]`)
	lab.Until(t, "a request over HTTP/2", func() bool { return c.Send().Received().Proto == "HTTP/2.0" })
	c.GRPC().Expect(lab.All("a"))
}

func TestAStrictPeerAuthenticationShowsOnceForEachGateway(t *testing.T) {
	t.Parallel()
	app := lab.Rollout{Steps: []string{lab.Pause}, Config: "{hosts: [app.test]}"}
	rig, _, _ := startIstioGateway(t, map[string]string{
		"app.yaml": app.YAML(),
		"istio.yaml": istioShop(
			" [{match: [{uri: {prefix: /a}}, {uri: {prefix: /b}}], route: [{destination: {host: app}}]}]",
		),
		"peer.yaml": `apiVersion: v1
kind: Service
metadata: {name: app}
spec: {selector: {app: app}, ports: [{port: 80, targetPort: http}]}
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: mesh, namespace: istio-system}
spec: {mtls: {mode: STRICT}}`,
	})
	const code = "IstioMutualTLSRequired"
	out := rig.Replica.AwaitStatus(t, "default/app", code, "istio-system/mesh",
		"gateway default with no", "gateway istio-system/ingressgateway with no")
	if strings.Count(out, code) != 2 {
		t.Errorf("got:\n%s", out)
	}
}
