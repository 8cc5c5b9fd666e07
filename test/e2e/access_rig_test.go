package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// accessHosts reach their rules in each of the three ways: at once, in lower case, and through the wildcard table.
var accessHosts = []string{"shop.test", "SHOP.Test", "any.wild.test"}

// accessRig is a Gateway with a Rollout in mid-update, which has a header route, a mirror and a rescue.
// The rule for /admin has the filters that the test gives it, and the next rule has none.
type accessRig struct {
	*lab.Files
	stable, canary *lab.Backend
	client         lab.Client
	address        string
	settings       string
	t              *testing.T
}

func startAccess(t *testing.T, envoy lab.EnvoyOptions, settings, filters string) *accessRig {
	t.Helper()
	ip := lab.IP(t)
	r := &accessRig{
		t:        t,
		stable:   lab.StartBackend(t, "v1"),
		canary:   lab.StartBackend(t, "v2"),
		address:  fmt.Sprint(ip, ":", 80+gatewayOffset),
		settings: filepath.Join(lab.TempDir(t), "settings.yaml"),
	}
	r.configure(settings)
	config := "hosts: null\ngateway: null\nsticky: {cookie: side}\n"
	if envoy.Tool != oldestEnvoy {
		config += "rescue: {}"
	}
	envoy.Gateway = "default/edge"
	gateway := "gatewayClassName: " + vendorClass + ", listeners: [{name: http, port: 80, protocol: HTTP}]"
	r.Files = lab.StartFiles(t, lab.FilesOptions{
		Files: map[string]string{
			"app.yaml":     midUpdate(config, 50, lab.Header, strings.Replace(lab.Mirror, "GET", "PUT", 1)),
			"service.yaml": lab.Service("app", "app"),
			"stable.yaml":  r.stable.Pod("default", "app", "v1"),
			"canary.yaml":  r.canary.Pod("default", "app", "v2"),
			"gateway.yaml": gatewayObject("Gateway", "edge", gateway),
			"route.yaml":   accessRoute(filters),
		},
		Serve: lab.ServeOptions{Args: append(gatewayArgs(ip), "--config", r.settings)},
		Envoy: envoy,
	})
	// A connection keeps the filters that it began with.
	r.client = lab.NewClient(t, accessHosts[0], r.address).With("Connection", "close")
	return r
}

func accessRoute(filters string) string {
	return gatewayObject("HTTPRoute", "shop", `parentRefs: [{name: edge}], hostnames: [shop.test, "*.wild.test"], rules: [
		{matches: [{path: {value: /admin}}], filters: [`+filters+`], `+toHTTP1+`},
		{`+toHTTP1+`}]`)
}

func policyFilter(name string) string {
	return "{type: ExtensionRef, extensionRef: {group: rollout-xds.io, kind: Policy, name: " + name + "}}"
}

// configure takes settings that are written for the gateway "default".
func (r *accessRig) configure(settings string) {
	settings = strings.Replace(settings, "default:", "default/edge:", 1)
	lab.WriteFile(r.t, filepath.Dir(r.settings), filepath.Base(r.settings), settings)
}

func (r *accessRig) choose(filters string) { r.Write("route.yaml", accessRoute(filters)) }

// awaitAdmin waits until /admin answers so on every host, as they are in two tables.
func (r *accessRig) awaitAdmin(c lab.Client, status int) {
	r.t.Helper()
	for _, host := range accessHosts {
		c.Host(host).Path("/admin").AwaitStatus(status)
	}
}

// everyWay gives a request for each of the Envoy routes that stand for one rule, on each host.
func everyWay(c lab.Client) (ways []lab.Client) {
	for _, host := range accessHosts {
		c = c.Host(host)
		ways = append(ways, c, c.With("Cookie", "side=1"), c.Canary(), c.Method("PUT"), c.Method("POST"))
	}
	return ways
}

// expectDenied checks that /admin is closed to the client in every way, and that the next rule is open.
func (r *accessRig) expectDenied(c lab.Client, status int) {
	r.t.Helper()
	for _, way := range everyWay(c) {
		r.expect(way.Path("/admin/denied"), status)
		r.expect(way.Path("/open"), http.StatusOK)
	}
	r.expectNoneReached()
}

func (r *accessRig) expectAllowed(c lab.Client) {
	r.t.Helper()
	for _, way := range everyWay(c) {
		r.expect(way.Path("/admin/allowed"), http.StatusOK)
	}
}

func (r *accessRig) expect(c lab.Client, status int) lab.Response {
	r.t.Helper()
	resp := c.Send()
	if resp.Status != status {
		r.t.Errorf("%v: got %d, want %d: %.200s", c, resp.Status, status, resp.Body)
	}
	return resp
}

// expectNoneReached looks for /admin/denied at the pods. It first waits for a later copy, as copies are not awaited.
func (r *accessRig) expectNoneReached() {
	r.t.Helper()
	last := fmt.Sprint("/last/", len(r.canary.Received()))
	r.client.Method("PUT").Path(last).Send()
	lab.Until(r.t, "a mirror's copy", func() bool {
		return slices.ContainsFunc(r.canary.Received(), func(got lab.Received) bool { return got.Mirror && got.Path == last })
	})
	for _, got := range slices.Concat(r.stable.Received(), r.canary.Received()) {
		if got.Path == "/admin/denied" {
			r.t.Errorf("a denied request reached a pod: %+v", got)
		}
	}
}

// oneConnection never opens another, as a client's pool would.
type oneConnection struct {
	net.Conn
	answers *bufio.Reader
	t       *testing.T
}

// connect returns once Envoy has answered on the connection.
func (r *accessRig) connect() oneConnection {
	r.t.Helper()
	conn, err := net.Dial("tcp", r.address)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = conn.Close() })
	c := oneConnection{conn, bufio.NewReader(conn), r.t}
	c.expect(accessHosts[0], "/open", http.StatusOK)
	return c
}

func (c oneConnection) expect(host, path string, status int) {
	c.t.Helper()
	fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: %s\r\nx-canary: yes\r\n\r\n", path, host)
	resp, err := http.ReadResponse(c.answers, nil)
	if err != nil {
		c.t.Fatalf("%s%s: %v", host, path, err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	if resp.StatusCode != status {
		c.t.Errorf("%s%s on the old connection: got %d, want %d: %s", host, path, resp.StatusCode, status, body)
	}
}

// authServer lets "Authorization: Bearer good" pass, over HTTP or gRPC, and names the user in x-user.
type authServer struct {
	authv3.UnimplementedAuthorizationServer
	ip     string
	server *http.Server

	mu    sync.Mutex
	asked []question
}

type question struct {
	path, body string
	header     http.Header
}

func startAuthServer(t *testing.T) *authServer {
	t.Helper()
	a := &authServer{ip: lab.IP(t)}
	overGRPC := grpc.NewServer()
	authv3.RegisterAuthorizationServer(overGRPC, a)
	a.server = &http.Server{Protocols: new(http.Protocols)}
	a.server.Protocols.SetHTTP1(true)
	a.server.Protocols.SetUnencryptedHTTP2(true)
	a.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 {
			overGRPC.ServeHTTP(w, r)
		} else {
			a.answerHTTP(w, r)
		}
	})
	l, err := net.Listen("tcp", a.address())
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = a.server.Serve(l) }()
	t.Cleanup(func() { _ = a.server.Close() })
	return a
}

func (a *authServer) address() string { return fmt.Sprint(a.ip, ":", lab.Port) }

// manifests are the Service authz, and its endpoint.
func (a *authServer) manifests() string {
	return fmt.Sprintf(`apiVersion: v1
kind: Service
metadata: {name: authz}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: authz, labels: {kubernetes.io/service-name: authz}}
addressType: IPv4
ports: [{name: http, port: %d}]
endpoints: [{addresses: [%s]}]
`, lab.Port, a.ip)
}

func (a *authServer) allows(q question) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.asked = append(a.asked, q)
	return q.header.Get("Authorization") == "Bearer good"
}

func (a *authServer) lastQuestion() question {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.asked[len(a.asked)-1]
}

// authAnswer has two headers that a server may set, and some that it may not.
var authAnswer = map[string]string{
	"x-user": "ann", "x-group": "staff", "x-rollout-mirror": "true", "x-envoy-max-retries": "9", "host": "other.test",
}

func (a *authServer) answerHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if !a.allows(question{r.RequestURI, string(body), r.Header}) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.WriteHeader(http.StatusForbidden)
		return
	}
	for name, value := range authAnswer {
		w.Header().Set(name, value)
	}
	_, _ = io.WriteString(w, "ok")
}

func (a *authServer) Check(_ context.Context, check *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	r := check.GetAttributes().GetRequest().GetHttp()
	q := question{r.GetPath(), r.GetBody(), http.Header{}}
	for name, value := range r.GetHeaders() {
		q.header.Set(name, value)
	}
	if !a.allows(q) {
		return &authv3.CheckResponse{Status: &status.Status{Code: int32(codes.PermissionDenied)}}, nil
	}
	ok := &authv3.OkHttpResponse{}
	for name, value := range authAnswer {
		ok.Headers = append(ok.Headers, &corev3.HeaderValueOption{Header: &corev3.HeaderValue{Key: name, Value: value}})
	}
	return &authv3.CheckResponse{
		Status:       &status.Status{},
		HttpResponse: &authv3.CheckResponse_OkResponse{OkResponse: ok},
	}, nil
}

// post sends a body. One of unknown length goes in chunks.
func (r *accessRig) post(path string, body io.Reader) (int, lab.Received) {
	r.t.Helper()
	req, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, "http://"+r.address+path, body)
	if err != nil {
		r.t.Fatal(err)
	}
	req.Host = accessHosts[2]
	req.Header.Set("Authorization", "Bearer good")
	req.Header.Set("Content-Type", "application/json")
	// Over HTTP/1.1, an early refusal may reset the connection before the client reads it.
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	resp, err := transport.RoundTrip(req)
	if err != nil {
		r.t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, lab.Response{Body: string(answer)}.Received()
}

// onSlowDrainingEnvoys runs a test on the newest over delta ADS, and on the oldest over state-of-the-world.
func onSlowDrainingEnvoys(t *testing.T, test func(t *testing.T, envoy lab.EnvoyOptions)) {
	t.Helper()
	// Gradual draining would then close an old connection by chance only once in millions of requests.
	slowDrain := []string{"--drain-time-s", "2000000000"}
	for name, envoy := range map[string]lab.EnvoyOptions{
		"newest": {Args: slowDrain},
		"oldest": {Args: slowDrain, Tool: oldestEnvoy, SotW: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, envoy)
		})
	}
}
