package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const retriedBody = 1 << 20

func TestABodyOfUpToOneMiBIsRetriedAndAnyOtherPasses(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		var failNext atomic.Bool
		pod := startPod(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			if failNext.Swap(false) {
				w.WriteHeader(http.StatusInternalServerError)
			}
			_, _ = fmt.Fprint(w, n)
		})})
		const retry = "retry: {attempts: 1, codes: [500]}"
		rules := []string{trafficRule("/one", retry, toHTTP1), trafficRule("/two", retry, toHTTP2)}
		r := startTraffic(t, trafficOptions{
			envoy:  envoy,
			routes: []string{trafficRoute(trafficHost, rules...), trafficRoute("*.wild.test", rules...)},
			pods:   []*lab.Backend{pod},
		})
		for _, http2 := range []bool{false, true} {
			transport := r.transport(http2)
			for _, raw := range []rawRequest{{path: "/one"}, {path: "/two"}, {host: "a.wild.test", path: "/one"}} {
				expect := func(size int, fails bool, status int) {
					failNext.Store(fails)
					raw.method = http.MethodPost
					raw.body = zeros(size)
					if got, want := r.answer(transport, raw), fmt.Sprint(status, " ", size); got != want {
						t.Errorf("%s%s, HTTP/2 %t: got %s, want %s", raw.host, raw.path, http2, got, want)
					}
				}
				expect(retriedBody, true, http.StatusOK)
				expect(retriedBody+1, true, http.StatusInternalServerError)
				expect(bulkSize, false, http.StatusOK)
			}
		}
	})
}

func TestABodyThatWasNeverSentGoesToAnotherPod(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		r := startTraffic(t, trafficOptions{
			envoy:  envoy,
			routes: []string{trafficRoute(trafficHost, trafficRule("/", toHTTP1))},
			pods:   []*lab.Backend{startPod(t, &http.Server{Handler: http.HandlerFunc(countBody)}), absentPod(t)},
		})
		transport := r.transport(false)
		lab.Until(t, "the absent pod to be tried", func() bool {
			body := bytes.NewReader(make([]byte, retriedBody))
			got := r.answer(transport, rawRequest{method: http.MethodPost, path: "/", body: body})
			if want := fmt.Sprint("200 ", retriedBody); got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
			return r.Envoy.Stat(t, "cluster.rollout/", "upstream_cx_connect_fail") >= 3
		})
	})
}

func TestABodyThatOutgrowsTheLimitBetweenTriesGets503(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		const asks507 = `filters: [{name: full, typed_config: {
  "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault,
  headers: [{name: x-full, present_match: true}], abort: {http_status: 507, percentage: {numerator: 100}}}}]`
		r := startTraffic(t, trafficOptions{
			envoy:    envoy,
			settings: asks507,
			routes:   []string{trafficRoute(trafficHost, trafficRule("/", "retry: {backoff: 1000h}", toHTTP1))},
			pods:     []*lab.Backend{absentPod(t)},
		})
		body, upload := io.Pipe()
		answer := make(chan string, 1)
		go func() {
			answer <- r.answer(r.transport(true), rawRequest{method: http.MethodPost, path: "/", body: body})
		}()
		lab.Until(t, "the first try to fail", func() bool {
			return r.Envoy.Stat(t, "cluster.rollout/", "upstream_cx_connect_fail") > 0
		})
		go func() { _, _ = io.Copy(upload, zeros(2*retriedBody)) }()
		if got := <-answer; !strings.HasPrefix(got, "503 the backend failed") {
			t.Errorf("got %s", got)
		}
		if resp := r.client.With("x-full", "yes").Send(); resp.Status != http.StatusInsufficientStorage {
			t.Errorf("a filter's own 507 became %d", resp.Status)
		}
	})
}

// withManyRoutes adds so many rules that their host's routes are not doubled.
func withManyRoutes(rules ...string) []string {
	for i := range 10 {
		rules = append(rules, trafficRule(fmt.Sprint("/other", i), toHTTP1))
	}
	return rules
}

// To Envoy, a pod that closes an idle connection as a request comes is one that drops that request.
func TestOnlyAnIdempotentRequestIsRetriedAfterAReset(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		var tries atomic.Int64
		pod := startPod(t, &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if value := r.Header.Get("x-envoy-retry-on"); value != "" {
				t.Errorf("the pod got x-envoy-retry-on: %s", value)
			}
			if tries.Add(1) == 1 {
				panic(http.ErrAbortHandler)
			}
		})})
		rules := []string{
			trafficRule("/default", toHTTP1),
			trafficRule("/http2", toHTTP2),
			trafficRule("/off", "retry: {attempts: 0}", toHTTP1),
			trafficRule("/timed", "timeouts: {backendRequest: 1m}", toHTTP1),
		}
		r := startTraffic(t, trafficOptions{
			envoy: envoy,
			routes: []string{
				trafficRoute("few.test", rules...),
				trafficRoute("many.test", withManyRoutes(rules...)...),
				trafficRoute("*.wild.test", withManyRoutes(rules...)...),
			},
			pods: []*lab.Backend{pod},
		})
		expect := func(c lab.Client, want string) {
			t.Helper()
			tries.Store(0)
			if got := fmt.Sprint(c.Send().Status, " after ", tries.Load()); got != want {
				t.Errorf("%v: got %s, want %s", c, got, want)
			}
		}
		for _, host := range []string{"few.test", "many.test", "a.wild.test"} {
			c := r.client.Host(host).Path("/default")
			for _, method := range []string{"GET", "HEAD", "OPTIONS", "PUT", "DELETE"} {
				expect(c.Method(method), "200 after 2")
			}
			for _, method := range []string{"POST", "PATCH", "LOCK"} {
				expect(c.Method(method), "503 after 1")
				expect(c.Method(method).With("x-envoy-retry-on", "reset"), "503 after 1")
			}
			expect(c.Path("/http2"), "200 after 2")
			expect(c.Path("/off"), "503 after 1")
			expect(c.Path("/timed"), "503 after 1")
		}
	})
}

func TestARuleWithItsOwnRetriesGetsNoOthers(t *testing.T) {
	t.Parallel()
	const rule = `{match: [{uri: {prefix: %s}}], retries: %s, route: [{destination: {host: app}}]}`
	documents := []string{lab.Service("app", "app"), midUpdate("hosts: null", 100)}
	for name, others := range map[string]int{"few": 1, "many": 10} {
		rules := fmt.Sprintf(rule, "/own", "{attempts: 2, retryOn: connect-failure}")
		for i := range others {
			rules += ", " + fmt.Sprintf(rule, fmt.Sprint("/other", i), "null")
		}
		documents = append(documents, fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: VirtualService,
  metadata: {name: %s}, spec: {hosts: [%[1]s.test], http: [%s]}}`, name, rules))
	}
	mesh := lab.ServeOptions{Args: []string{"--mesh-gateway", lab.DefaultGateway}}
	r := startRescueRig(t, lab.FilesOptions{Serve: mesh}, documents...)
	r.canary.Behave(lab.Behaviour{Drop: true})
	for _, host := range []string{"few.test", "many.test"} {
		r.expect(r.client.Host(host).Path("/own"), "503 from Envoy after canary 1, stable 0")
		r.expect(r.client.Host(host).Path("/other0"), "503 from Envoy after canary 3, stable 0")
	}
}

// The pod here never closes, so any close is the proxy's. Its time is in the config, and is not measured.
func TestTheProxyClosesAnIdleConnectionBeforeGunicornWould(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		closed, noteClose := context.WithCancel(context.Background())
		defer noteClose()
		pod := startPod(t, &http.Server{
			Handler: http.HandlerFunc(countBody),
			ConnState: func(_ net.Conn, state http.ConnState) {
				if state == http.StateClosed {
					noteClose()
				}
			},
		})
		r := startTraffic(t, trafficOptions{
			envoy:  envoy,
			routes: []string{trafficRoute(trafficHost, trafficRule("/", toHTTP1))},
			pods:   []*lab.Backend{pod},
		})
		r.client.Method(http.MethodPost).AwaitStatus(http.StatusOK)
		_, rest, _ := strings.Cut(r.Envoy.Get(t, "/config_dump?resource=dynamic_active_clusters"), `"idle_timeout": "`)
		text, _, _ := strings.Cut(rest, `"`)
		if idle, err := time.ParseDuration(text); err != nil || idle >= 2*time.Second {
			t.Fatalf("the idle timeout is %q", text)
		}
		lab.Until(t, "the proxy to close the connection", func() bool { return closed.Err() != nil })
	})
}

func TestTheGuardSeesResetsThatRetriesHide(t *testing.T) {
	t.Parallel()
	canary := lab.StartBackend(t, "v2")
	r := startTraffic(t, trafficOptions{
		config: "guard: {}",
		weight: 50,
		routes: []string{trafficRoute(trafficHost, trafficRule("/", toHTTP1))},
		pods:   []*lab.Backend{lab.StartBackend(t, "v1"), canary},
	})
	canary.Behave(lab.Behaviour{Drop: true, Every: 2})
	r.awaitFail(func() {
		if resp := r.client.Send(); resp.Status != http.StatusOK {
			t.Fatalf("a client got %d", resp.Status)
		}
	})
}

func TestACopyIsNotRetriedOnAHostWithManyRoutes(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		const rule = `{match: [{uri: {prefix: /%d}}], route: [{destination: {host: app}}]}, `
		var rules string
		for i := range 10 {
			rules += fmt.Sprintf(rule, i)
		}
		routes := `{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: app},
  spec: {hosts: [many.test], http: [` + rules + `]}}`
		options := lab.FilesOptions{
			Serve: lab.ServeOptions{Args: []string{"--mesh-gateway", lab.DefaultGateway}},
			Envoy: lab.EnvoyOptions{Tool: envoy},
		}
		r := startRescueRig(t, options, lab.Service("app", "app"), midUpdate("hosts: null", 0, lab.Mirror), routes)
		r.canary.Behave(lab.Behaviour{Drop: true})
		r.client.Host("many.test").Path("/0").AwaitStatus(http.StatusOK)
		lab.Until(t, "the copy to fail for good", func() bool {
			return r.Envoy.Stat(t, "cluster.rollout/", "/v2/", "upstream_rq_503") > 0
		})
		if got := r.canary.Received(); len(got) != 1 || got[0].Header.Get("x-envoy-retry-on") != "" {
			t.Errorf("the canary got %+v", got)
		}
	})
}
