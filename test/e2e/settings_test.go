package e2e

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	collectorv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const edgeHost = "app.default.test"

// edge is a gateway with a settings file, and a Rollout that has a header route and a mirror to v2.
type edge struct {
	*lab.Files
	lab.Client
	t        *testing.T
	v1, v2   *lab.Backend
	settings string
}

func startEdge(t *testing.T, settings string, envoy lab.EnvoyOptions) *edge {
	t.Helper()
	e := &edge{
		t:        t,
		v1:       lab.StartBackend(t, "v1"),
		v2:       lab.StartBackend(t, "v2"),
		settings: filepath.Join(lab.TempDir(t), "settings.yaml"),
	}
	e.configure(settings)
	app := lab.Rollout{
		Steps:  []string{lab.Header, lab.Mirror, lab.Pause},
		Config: `{hosts: [` + edgeHost + `, "*.wild.test"]}`,
		Status: "{stableRS: aaa, currentPodHash: bbb, currentStepIndex: 2}",
	}
	e.Files = lab.StartFiles(t, lab.FilesOptions{
		Files: map[string]string{
			"app.yaml": app.YAML(),
			"v1.yaml":  e.v1.Pod("default", "app", "aaa"),
			"v2.yaml":  e.v2.Pod("default", "app", "bbb"),
		},
		Serve: lab.ServeOptions{Args: []string{"--config", e.settings}},
		Envoy: envoy,
	})
	// A connection keeps the filters that it began with.
	e.Client = e.Files.Client(edgeHost).With("Connection", "close")
	return e
}

func (e *edge) configure(settings string) {
	lab.WriteFile(e.t, filepath.Dir(e.settings), filepath.Base(e.settings), settings)
}

// logged returns the access log's line for a response.
func (e *edge) logged(r lab.Response) (fields map[string]any) {
	e.t.Helper()
	id := r.Header.Get("x-request-id")
	lab.Until(e.t, "the log line of request "+id, func() bool {
		for line := range strings.Lines(e.Envoy.Log()) {
			if strings.Contains(line, `"request_id":"`+id+`"`) && json.Unmarshal([]byte(line), &fields) == nil {
				return true
			}
		}
		return false
	})
	return fields
}

func settingsOfDefault(fields string) string { return "gateways: {default: {" + fields + "}}" }

func gatewayExample(t *testing.T, heading, address string) string {
	t.Helper()
	return settingsExample(t, "gateway.md", heading, address)
}

// settingsExample returns the first YAML under a heading of the manual, with its one upstream moved to the address.
func settingsExample(t *testing.T, file, heading, address string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(lab.Root(), "docs", file))
	m := regexp.MustCompile("(?s)# " + heading + "\n.*?```yaml\n(.*?)```").FindSubmatch(page)
	if m == nil {
		t.Fatalf("the manual has no example under %q: %v", heading, err)
	}
	host, port, _ := net.SplitHostPort(address)
	return regexp.MustCompile(`address: [a-z.]+, port_value: \d+`).
		ReplaceAllString(string(m[1]), "address: "+host+", port_value: "+port)
}

func TestARequestIDLeadsToItsPodAndVersion(t *testing.T) {
	t.Parallel()
	e := startEdge(t, gatewayExample(t, "Gateway settings", ""), lab.EnvoyOptions{})
	e.v2.Behave(lab.Behaviour{Status: http.StatusInternalServerError})
	failed := e.Canary().Path("/cart?token=secret").With("User-Agent", `a "quoted" agent`).Send()
	line := e.logged(failed)
	for name, want := range map[string]any{
		"pod": e.v2.Name, "version": "v2", "hash": "bbb", "rollout": "app", "namespace": "default", "status": 500.0, "flags": "-",
		"client": "127.0.0.1", "host": edgeHost, "path": "/cart", "user_agent": `a "quoted" agent`, "upstream": nil,
	} {
		if line[name] != want {
			t.Errorf("%s is %v, want %v", name, line[name], want)
		}
	}
	if _, timed := line["duration_ms"].(float64); !timed || !strings.Contains(fmt.Sprint(line["route"]), "header") {
		t.Errorf("no duration, or not the header route: %v", line)
	}
	for c, want := range map[*lab.Client]string{new(e.Canary()): "bbb", &e.Client: "aaa", new(e.Host("unknown.test")): ""} {
		if got := c.Send().Header.Get("x-revision"); got != want {
			t.Errorf("%v: x-revision is %q, want %q", c, got, want)
		}
	}

	// A pod that dies in mid-request is named too.
	e.v2.Behave(lab.Behaviour{Drop: true})
	if line := e.logged(e.Canary().Send()); line["pod"] != e.v2.Name || line["flags"] != "URX,UC" {
		t.Errorf("got %v", line)
	}

	logs := func() bool {
		dump := e.Envoy.Get(t, "/config_dump?resource=dynamic_listeners&mask=active_state")
		return strings.Contains(dump, "envoy.access_loggers.stdout")
	}
	if !logs() {
		t.Error("Envoy's config shows no access log")
	}
	e.configure(settingsOfDefault("accessLog: {enabled: false}"))
	lab.Until(t, "the log to be off", func() bool { return !logs() })
}

func TestADeniedRequestReachesNoRevision(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		authz := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer good" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}))
		t.Cleanup(authz.Close)
		settings := gatewayExample(t, "External authorisation", authz.Listener.Addr().String())
		e := startEdge(t, strings.Replace(settings, "timeout: 0.5s", "timeout: 120s", 1), envoy)

		hosts := []string{edgeHost, strings.ToUpper(edgeHost), "a.wild.test", "A.Wild.Test:80"}
		for _, host := range hosts {
			denied := e.Host(host).Path("/denied")
			for _, c := range []lab.Client{denied, denied.Canary(), denied.With("Connection", "upgrade").With("Upgrade", "websocket")} {
				if r := c.Send(); r.Status != http.StatusUnauthorized {
					t.Errorf("%v: got %d", c, r.Status)
				}
			}
			allowed := e.Host(host).Path("/allowed").With("Authorization", "Bearer good")
			if stable, canary := allowed.Send(), allowed.Canary().Send(); stable.Version != "v1" || canary.Version != "v2" {
				t.Errorf("%s: allowed requests got %+v and %+v", host, stable, canary)
			}
		}
		lab.Until(t, "a copy of each allowed request", func() bool {
			return len(slices.DeleteFunc(e.v2.Received(), func(r lab.Received) bool { return !r.Mirror })) >= len(hosts)
		})
		for _, r := range slices.Concat(e.v1.Received(), e.v2.Received()) {
			if r.Path != "/allowed" {
				t.Errorf("a denied request got through: %+v", r)
			}
		}
	})
}

func TestTheManualsRateLimit(t *testing.T) {
	t.Parallel()
	// The bucket must not fill again while a slow machine empties it.
	e := startEdge(
		t,
		strings.Replace(gatewayExample(t, "A local rate limit", ""), "60s", "360000s", 1),
		lab.EnvoyOptions{},
	)
	if got := e.Sample(60).Versions["v1"] + e.Canary().Sample(60).Versions["v2"]; got != 100 {
		t.Errorf("%d requests passed a bucket of 100", got)
	}
	if r := e.Host("A.wild.test").Send(); r.Status != http.StatusTooManyRequests {
		t.Errorf("got %d", r.Status)
	}
}

func TestTheManualsTypedStruct(t *testing.T) {
	t.Parallel()
	e := startEdge(t, gatewayExample(t, "Extension types", ""), lab.EnvoyOptions{})
	if r := e.Send(); r.Received().Header.Get("CDN-Loop") != "shop" {
		t.Errorf("the filter did not run: %+v", r)
	}
}

type traceCollector struct {
	collectorv1.UnimplementedTraceServiceServer
	traces sync.Map
}

func (c *traceCollector) Export(
	_ context.Context,
	r *collectorv1.ExportTraceServiceRequest,
) (*collectorv1.ExportTraceServiceResponse, error) {
	for _, resource := range r.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				c.traces.Store(hex.EncodeToString(span.GetTraceId()), span.String())
			}
		}
	}
	return &collectorv1.ExportTraceServiceResponse{}, nil
}

func TestTheManualsTracingSendsSpans(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, collector := grpc.NewServer(), &traceCollector{}
	collectorv1.RegisterTraceServiceServer(server, collector)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	e := startEdge(t, gatewayExample(t, "OpenTelemetry", l.Addr().String()), lab.EnvoyOptions{})

	// Envoy drops a batch that it cannot send at once, so any one of several requests will do.
	var traces []string
	lab.Until(t, "a span of a request that the canary got", func() bool {
		if parent := strings.Split(e.Canary().Send().Received().Header.Get("Traceparent"), "-"); len(parent) > 1 {
			traces = append(traces, parent[1])
		}
		return slices.ContainsFunc(traces, func(id string) bool {
			span, _ := collector.traces.Load(id)
			return strings.Contains(fmt.Sprint(span), "rollout/default/app/bbb/")
		})
	})
}

func TestAClientCannotSteerTheProxy(t *testing.T) {
	t.Parallel()
	e := startEdge(t, "gateways: {}", lab.EnvoyOptions{})
	admin := lab.StartBackend(t, "admin")
	e.Write("admin.yaml", admin.Pod("default", "admin", "ccc"), lab.Rollout{
		Name:   "admin",
		Config: "{hosts: [" + edgeHost + ", admin.test], pathPrefix: /admin}",
		Status: "{stableRS: ccc, currentPodHash: ccc}",
	}.YAML())
	e.Path("/admin").Await(lab.All("admin"))
	e.Host("admin.test").Path("/admin").Await(lab.All("admin"))
	for _, path := range []string{"/public/../admin", "/public/%2e%2e/admin", "//admin"} {
		if got := e.Path(path).Send().Received(); got.Version != "admin" || got.Path != "/admin" {
			t.Errorf("%s reached %s as %s", path, got.Version, got.Path)
		}
	}
	if r := e.Path("/public/..%2Fadmin").
		Send(); r.Status != http.StatusTemporaryRedirect ||
		r.Header.Get("Location") != "/admin" {
		t.Errorf("an escaped slash got %+v", r)
	}

	_, port, _ := net.SplitHostPort(e.Envoy.Addr)
	forged := map[string]string{
		"x-rollout-scope":                port + "/admin.test",
		"x-rollout-mirror":               "true",
		"x-request-id":                   "mine",
		"x-forwarded-proto":              "https",
		"x-envoy-retry-on":               "5xx",
		"x-envoy-max-retries":            "5",
		"x-envoy-upstream-rq-timeout-ms": "1",
		"x-envoy-internal":               "true",
		"x-envoy-original-path":          "/other",
		"x-envoy-external-address":       "203.0.113.9",
		"X-Envoy-Anything":               "1",
	}
	e.v1.Behave(lab.Behaviour{Status: http.StatusInternalServerError})
	for _, host := range []string{edgeHost, "A.wild.test"} {
		c, before := e.Host(host).Method(http.MethodDelete), len(e.v1.Received())
		for name, value := range forged {
			c = c.With(name, value)
		}
		r := c.Send()
		if tries := len(e.v1.Received()) - before; r.Version != "v1" || tries != 1 {
			t.Errorf("%s: %d tries, and %+v", host, tries, r)
		}
		got := r.Received().Header
		for name, value := range forged {
			if got.Get(name) == value || got.Get("x-rollout-scope") != "" {
				t.Errorf("%s: %s reached the pod: %v", host, name, got)
			}
		}
	}
}

func TestForwardedForIsBelievedOnlyFromATrustedHop(t *testing.T) {
	t.Parallel()
	const forwarded, balancer, stranger = "203.0.113.1,203.0.113.2", "127.0.0.2", "127.0.0.3"
	type view struct{ client, forwardedFor, proto string }
	type request struct{ from, proxyLine string }
	for settings, cases := range map[string]map[request]view{
		"":               {{from: stranger}: {stranger, stranger, "http"}},
		"trustedHops: 1": {{from: balancer}: {"203.0.113.2", forwarded + "," + balancer, "https"}},
		"trustedRanges: [127.0.0.2/32]": {
			{from: balancer}: {"203.0.113.2", forwarded + "," + balancer, "https"},
			{from: stranger}: {stranger, stranger, "http"},
		},
		"proxyProtocol: true, trustedRanges: [192.0.2.0/24]": {
			{balancer, "PROXY TCP4 198.51.100.7 192.0.2.9 5000 80\r\n"}: {"198.51.100.7", "198.51.100.7", "http"},
			{balancer, "PROXY TCP4 192.0.2.1 192.0.2.9 5000 80\r\n"}:    {"203.0.113.2", forwarded + ",192.0.2.1", "https"},
			{from: balancer}: {},
		},
	} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			e := startEdge(t, settingsOfDefault(settings), lab.EnvoyOptions{})
			for r, want := range cases {
				dial := func(ctx context.Context, network, address string) (net.Conn, error) {
					conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(r.from)}}).DialContext(ctx, network, address)
					if err == nil {
						_, err = io.WriteString(conn, r.proxyLine)
					}
					return conn, err
				}
				req := httptest.NewRequest(http.MethodGet, "http://"+e.Envoy.Addr, nil)
				req.Host, req.Header = edgeHost, http.Header{
					"X-Forwarded-For":   {forwarded},
					"X-Forwarded-Proto": {"https"},
					"X-Envoy-Internal":  {"true"},
				}
				var got view
				resp, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(req)
				if err == nil {
					var received lab.Received
					err = json.NewDecoder(resp.Body).Decode(&received)
					resp.Body.Close()
					h := received.Header
					got = view{
						fmt.Sprint(e.logged(lab.Response{Header: resp.Header})["client"]),
						h.Get("x-forwarded-for"),
						h.Get("x-forwarded-proto"),
					}
					if h.Get("x-envoy-internal") != "" {
						t.Errorf("%+v counts as internal", r)
					}
				}
				if got != want {
					t.Errorf("%+v: got %+v, %v, want %+v", r, got, err, want)
				}
			}
		})
	}
}

func luaSettings(code string) string {
	return settingsOfDefault(fmt.Sprintf(`filters: [{name: mark, typed_config: {
  "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua,
  default_source_code: {inline_string: %q}}}]`, code))
}

func TestBadSettingsNeverCostAFilter(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		marking := func(value string) string {
			return luaSettings(`function envoy_on_response(r) r:headers():add("x-mark", "` + value + `") end`)
		}
		envoy.Args = []string{"--drain-strategy", "immediate"}
		e := startEdge(t, marking("first"), envoy)
		keptAlive := e.Files.Client(edgeHost)
		keptAlive.Send()
		mark := func() string { return e.Send().Header.Get("x-mark") }
		misspelt := strings.Replace(marking("second"), "default_source_code", "default_sorce_code", 1)
		for _, c := range []struct{ settings, status string }{
			{misspelt, "settings.yaml:3"},
			{"", "the file is empty"},
			{strings.Replace(marking("second"), "default:", "defaul:", 1), `did you mean "default"`},
			{luaSettings("function ("), "script load error"},
		} {
			e.configure(c.settings)
			e.Replica.AwaitStatus(t, "", c.status)
			if got := mark(); got != "first" {
				t.Errorf("with %q the mark is %q", c.status, got)
			}
		}
		// Steps go on while the listener is rejected.
		e.Write("app.yaml", lab.Rollout{Status: "{stableRS: bbb, currentPodHash: bbb}"}.YAML())
		e.Await(lab.All("v2"))

		e.configure(marking("second"))
		lab.Until(t, "the mended filter", func() bool { return mark() == "second" })
		lab.Until(
			t,
			"an old connection to be replaced",
			func() bool { return keptAlive.Send().Header.Get("x-mark") == "second" },
		)
		lab.Until(
			t,
			"a clean status",
			func() bool { return !strings.Contains(e.Replica.Get(t, "/v1/proxies"), "script load error") },
		)

		e.Replica.Kill()
		e.configure(misspelt)
		for _, args := range [][]string{e.Replica.Args, {"check", "-f", e.Dir, "--config", e.settings}} {
			r := lab.Run(t, lab.Binary(t), args...)
			if out := r.Stdout + r.Stderr; r.Status != 1 || !strings.Contains(out, "settings.yaml:3") ||
				!strings.Contains(out, `did you mean "default_source_code"`) {
				t.Errorf("%s with a bad file: %+v", args[0], r)
			}
		}
	})
}

func TestHostOwnersOverruleTheOldestClaim(t *testing.T) {
	t.Parallel()
	e := startEdge(t, "gateways: {}", lab.EnvoyOptions{})
	shop := lab.StartBackend(t, "shop")
	e.Write(
		"shop.yaml",
		shop.Pod("shop", "app", "ccc"),
		lab.Rollout{Namespace: "shop", Host: edgeHost, Status: "{stableRS: ccc, currentPodHash: ccc}"}.YAML(),
	)
	e.Replica.AwaitStatus(t, "", "belongs to namespace default")
	e.Expect(lab.All("v1"))

	e.configure(settingsOfDefault(`hostOwners: {"*.default.test": [shop]}`))
	e.Await(lab.All("shop"))
	e.Replica.AwaitStatus(t, "", "is assigned to the namespaces [shop]")
	e.Host("a.wild.test").Expect(lab.All("v1"))
}

func TestCommonFiltersWorkTogether(t *testing.T) {
	t.Parallel()
	e := startEdge(t, `
gateways:
  default:
    filters:
    - name: envoy.filters.http.jwt_authn
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
        providers:
          own: {local_jwks: {inline_string: '{"keys": [{"kty": "oct", "k": "c2VjcmV0"}]}'}}
        rules:
        - {match: {prefix: /private}, requires: {provider_name: own}}
    - name: envoy.filters.http.rbac
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
        rules:
          action: DENY
          policies:
            admin: {permissions: [{url_path: {path: {prefix: /admin}}}], principals: [{any: true}]}
    - name: envoy.filters.http.compressor
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.http.compressor.v3.Compressor
        compressor_library:
          name: gzip
          typed_config: {"@type": type.googleapis.com/envoy.extensions.compression.gzip.compressor.v3.Gzip}
`, lab.EnvoyOptions{})
	for path, want := range map[string]int{"/private": http.StatusUnauthorized, "/public/../admin": http.StatusForbidden, "/public": http.StatusOK} {
		if got := e.Canary().Path(path).Send().Status; got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
	if r := e.With("Accept-Encoding", "gzip").Send(); r.Header.Get("Content-Encoding") != "gzip" {
		t.Errorf("not compressed: %v", r.Header)
	}
}
