package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// limitedProxy has a memory limit, and a pod that never reads an /upload.
type limitedProxy struct {
	*trafficRig
	stats lab.Client
}

func startLimitedProxy(t *testing.T, envoy, limit string) limitedProxy {
	pod := startPod(t, &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/upload" {
			<-t.Context().Done()
		}
	})})
	stats := lab.IP(t) + ":29902"
	rig := startTraffic(t, trafficOptions{
		envoy:     envoy,
		routes:    []string{trafficRoute(trafficHost, trafficRule("/", toHTTP1))},
		pods:      []*lab.Backend{pod},
		bootstrap: []string{"--memory-limit", limit, "--stats-address", stats, "--trim-stats"},
	})
	return limitedProxy{rig, lab.NewClient(t, "proxy", stats).With("Connection", "close")}
}

func (p limitedProxy) expectScrape(line string) {
	p.t.Helper()
	if got := p.stats.Path("/stats/prometheus").Send(); !strings.Contains(got.Body, line) {
		p.t.Errorf("the scrape has status %d, and lacks %s", got.Status, line)
	}
}

const refusingRequests = "envoy_overload_envoy_overload_actions_stop_accepting_requests_active{} 1"

func TestAFullHeapRefusesRequestsButNoProbe(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		p := startLimitedProxy(t, envoy, "64Mi")
		p.stats.Path("/ready").AwaitStatus(http.StatusOK)
		p.client.AwaitStatus(http.StatusOK)

		// Config fills the heap for as long as the test needs, as no action of Envoy's can free it.
		var routes []string
		for i := range 200 {
			var matches []string
			for j := range 50 {
				matches = append(matches, fmt.Sprintf("{path: {value: /%d/%d}}", i, j))
			}
			rule := "{matches: [" + strings.Join(matches, ", ") + "], " + toHTTP1 + "}"
			routes = append(routes, trafficRoute(fmt.Sprintf("h%d.test", i), rule))
		}
		p.Write("large.yaml", routes...)
		if got := p.client.AwaitStatus(http.StatusServiceUnavailable); got.Body != "envoy overloaded" {
			t.Errorf("the answer is %q", got.Body)
		}
		if got := p.stats.Path("/ready").Send(); got.Status != http.StatusOK {
			t.Errorf("/ready: %+v", got)
		}
		p.expectScrape(refusingRequests)

		p.Remove("large.yaml")
		p.client.AwaitStatus(http.StatusOK)
	})
}

func TestAProxyThatStartsWithAFullHeapIsNotReady(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		p := startLimitedProxy(t, envoy, "2Mi")
		p.client.AwaitStatus(http.StatusServiceUnavailable)
		got := p.stats.Path("/ready").Send()
		if got.Status != http.StatusServiceUnavailable || !strings.Contains(got.Body, "memory limit") {
			t.Errorf("/ready: %+v", got)
		}
		p.expectScrape(refusingRequests)
	})
}

func TestStalledStreamsAreResetToFreeTheHeap(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		p := startLimitedProxy(t, envoy, "128Mi")
		transport := p.transport(true)
		var upload endless
		for range 100 {
			raw := rawRequest{method: http.MethodPost, path: "/upload", body: &upload}
			go func() { _, _ = p.open(transport, raw) }() //nolint:bodyclose // it stalls
		}
		upload.awaitStall(t)
		lab.Until(t, "a reset", func() bool { return p.Envoy.Stat(t, "reset_high_memory_stream.count") > 0 })
		p.client.AwaitStatus(http.StatusOK)
	})
}
