package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// quietPod starts each response, is silent until wake is closed, and then ends it.
func quietPod(t *testing.T, wake <-chan struct{}) *lab.Backend {
	return startPod(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		select {
		case <-wake:
			_, _ = io.WriteString(w, "awake")
		case <-r.Context().Done():
		}
	})})
}

// expectOnlyIdleCut opens the lasting streams and then the one that is cut, so they have been silent for longer.
func (r *trafficRig) expectOnlyIdleCut(wake chan<- struct{}, cut rawRequest, lasting ...rawRequest) {
	r.t.Helper()
	var bodies []io.Reader
	for _, raw := range lasting {
		resp, err := r.open(r.transport(true), raw) //nolint:bodyclose // it ends with the test
		if err != nil {
			r.t.Fatal(err)
		}
		bodies = append(bodies, resp.Body)
	}
	r.answer(r.transport(true), cut)
	lab.Until(r.t, "a stream to be cut for being idle", func() bool {
		return r.Envoy.Stat(r.t, "http.port_", "downstream_rq_idle_timeout") > 0
	})
	close(wake)
	for i, body := range bodies {
		if rest, err := io.ReadAll(body); string(rest) != "awake" {
			r.t.Errorf("%s%s ended with %q, %v", lasting[i].host, lasting[i].path, rest, err)
		}
	}
}

func TestATimeoutOfZeroLetsAStreamBeSilent(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		wake := make(chan struct{})
		rules := []string{
			trafficRule("/plain", toHTTP1),
			trafficRule("/events", "timeouts: {request: 0s}", toHTTP1),
			trafficRule("/grpc", "timeouts: {request: 0s}", toHTTP2),
			trafficRule("/long", "timeouts: {request: 4m}", toHTTP1),
		}
		r := startTraffic(t, trafficOptions{
			envoy:    envoy,
			settings: "streamIdleTimeout: 1s",
			routes:   []string{trafficRoute(trafficHost, rules...), trafficRoute("*.wild.test", rules...)},
			pods:     []*lab.Backend{quietPod(t, wake)},
		})
		r.expectOnlyIdleCut(wake, rawRequest{path: "/plain"},
			rawRequest{path: "/events"}, rawRequest{path: "/grpc"}, rawRequest{path: "/long"},
			rawRequest{host: "a.wild.test", path: "/events"})
	})
}

func TestAConfigAndAVirtualServiceLetAStreamBeSilent(t *testing.T) {
	t.Parallel()
	wake := make(chan struct{})
	const mesh = `{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: app},
  spec: {hosts: [mesh.test], http: [
    {match: [{uri: {prefix: /events}}], timeout: 0s, route: [{destination: {host: app}}]},
    {route: [{destination: {host: app}}]}]}}`
	documents := []string{
		lab.Rollout{Config: "timeout: 0s", Status: "{stableRS: v1, currentPodHash: v1}"}.YAML(),
		lab.Service("app", "app"),
		mesh,
		quietPod(t, wake).Pod("default", "app", "v1"),
	}
	settings := lab.WriteFile(t, t.TempDir(), "settings.yaml", settingsOfDefault("streamIdleTimeout: 1s"))
	f := lab.StartFiles(t, lab.FilesOptions{
		Files: map[string]string{"all.yaml": strings.Join(documents, "\n---\n")},
		Serve: lab.ServeOptions{Args: []string{"--mesh-gateway", lab.DefaultGateway, "--config", settings}},
	})
	f.Replica.AwaitStatus(t, "", "all up to date")
	r := &trafficRig{Files: f, address: f.Envoy.Addr, t: t}
	r.expectOnlyIdleCut(wake, rawRequest{host: "mesh.test", path: "/"},
		rawRequest{path: "/"}, rawRequest{host: "mesh.test", path: "/events"})
}

func TestAWebSocketReachesAnH2CPort(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		pod := lab.StartBackend(t, "v1")
		const rewrite = "filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath, replaceFullPath: /new}}}]"
		r := startTraffic(t, trafficOptions{
			envoy:    envoy,
			settings: "streamIdleTimeout: 1s",
			routes: []string{trafficRoute(trafficHost,
				trafficRule("/", "timeouts: {request: 0s}", rewrite, toHTTP2), trafficRule("/cut", toHTTP2))},
			pods: []*lab.Backend{pod},
		})
		ask := r.client.WebSocket()
		pod.Behave(lab.Behaviour{Path: "/cut", Delay: time.Hour})
		r.client.Path("/cut").Send()
		lab.Until(t, "a later request to be cut for being idle", func() bool {
			return r.Envoy.Stat(t, "http.port_", "downstream_rq_idle_timeout") > 0
		})
		if version, err := ask(); version != "v1" {
			t.Errorf("the WebSocket gave %q, %v", version, err)
		}
		r.client.Send()
		var got []string
		for _, request := range pod.Received() {
			if request.Path == "/new" {
				got = append(got, request.Proto)
			}
		}
		if want := "[HTTP/1.1 HTTP/2.0]"; fmt.Sprint(got) != want {
			t.Errorf("the pod got %v, want %s", got, want)
		}

		// A POST is no WebSocket, and must not get the retries of one.
		pod.Behave(lab.Behaviour{Drop: true})
		before := len(pod.Received())
		_, _ = r.client.Method(http.MethodPost).With("Upgrade", "websocket").With("Connection", "upgrade").Do()
		if n := len(pod.Received()) - before; n > 1 {
			t.Errorf("the pod got one POST %d times", n)
		}
	})
}

func TestAWebSocketToAnH2CPortIsRescuedAndJudged(t *testing.T) {
	t.Parallel()
	canary := lab.StartBackend(t, "v2")
	r := startTraffic(t, trafficOptions{
		config: "guard: {}\nrescue: {}\nsticky: {cookie: side}",
		weight: 50,
		routes: []string{trafficRoute(trafficHost, trafficRule("/", toHTTP2))},
		pods:   []*lab.Backend{lab.StartBackend(t, "v1"), canary},
	})
	lab.Until(t, "a WebSocket to the canary", func() bool {
		version, _ := r.client.WebSocket()()
		return version == "v2"
	})
	canary.Behave(lab.Behaviour{Drop: true})
	for range 60 {
		if version, err := r.client.WebSocket()(); version != "v1" {
			t.Fatalf("the WebSocket gave %q, %v", version, err)
		}
	}
	lab.Await(t, "the guard to count the canary's failed handshakes", func() error {
		if v := verdictOf(t, "default/app", r.Replica); v.Canary.Errors == 0 {
			return fmt.Errorf("the verdict is %+v", v)
		}
		return nil
	})
}
