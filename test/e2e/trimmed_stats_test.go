package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// namedStatistics are those of Envoy's that the manual, the alerts, the dashboard or an analysis template names.
func namedStatistics(t *testing.T) []string {
	var names []string
	for _, pattern := range []string{"docs/*.md", "deploy/monitoring/*"} {
		paths, _ := filepath.Glob(filepath.Join(lab.Root(), pattern))
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			names = append(names, regexp.MustCompile(`\benvoy_[a-z0-9_]+`).FindAllString(string(text), -1)...)
		}
	}
	return names
}

// A cluster has some statistics only with TLS, so a second Service asks for that.
func TestTrimmedStatisticsKeepWhatIsNamed(t *testing.T) {
	const tlsService = `{apiVersion: v1, kind: Service, metadata: {name: secure},
  spec: {selector: {app: app}, ports: [{port: 443, targetPort: http}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: BackendTLSPolicy, metadata: {name: secure},
  spec: {targetRefs: [{group: "", kind: Service, name: secure}],
    validation: {hostname: app.test, caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}}}`
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		ca := lab.CAConfigMap("default", "ca", lab.NewAuthority(t))
		scrape := func(flag string) string {
			r := startTraffic(t, trafficOptions{
				envoy: envoy,
				routes: []string{tlsService, ca, trafficRoute(trafficHost,
					trafficRule("/", toHTTP1), trafficRule("/tls", "backendRefs: [{name: secure, port: 443}]"))},
				pods:      []*lab.Backend{lab.StartBackend(t, "v1")},
				bootstrap: []string{flag, "--memory-limit=1Gi"},
			})
			r.client.AwaitStatus(http.StatusOK)
			return r.Envoy.Get(t, "/stats/prometheus")
		}
		all := scrape("--trim-stats=false")
		trimmed := scrape("--trim-stats")
		found := 0
		for _, name := range namedStatistics(t) {
			series := regexp.MustCompile(`(?m)^` + name + `\{(\}|.*rollout="app")`)
			if !series.MatchString(all) {
				continue
			}
			found++
			if !series.MatchString(trimmed) {
				t.Errorf("%s is trimmed", name)
			}
		}
		count := func(scrape string) int { return strings.Count(scrape, `rollout="app"`) }
		if found < 10 || count(trimmed) > count(all)/5 || strings.Contains(trimmed, trafficHost) {
			t.Errorf("%d names were found, and of %d series these are left:\n%s", found, count(all), trimmed)
		}
	})
}

// The global rate limit has no statistics but those under the name of the route's cluster.
func TestTrimmedStatisticsKeepThoseOfTheRateLimit(t *testing.T) {
	const settings = `
  clusters: [{name: limiter}],
  filters: [{name: limit, typed_config: {
    "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit,
    domain: all,
    rate_limits: [{actions: [{generic_key: {descriptor_value: all}}]}],
    rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: limiter}}}}}]`
	t.Parallel()
	r := startTraffic(t, trafficOptions{
		settings:  settings,
		routes:    []string{trafficRoute(trafficHost, trafficRule("/", toHTTP1))},
		pods:      []*lab.Backend{lab.StartBackend(t, "v1")},
		bootstrap: []string{"--trim-stats"},
	})
	r.client.AwaitStatus(http.StatusOK)
	if scrape := r.Envoy.Get(t, "/stats/prometheus"); !strings.Contains(scrape, "ratelimit_error{") {
		t.Errorf("a limiter with no endpoint left no error:\n%s", r.Envoy.Get(t, "/stats?filter=ratelimit"))
	}
}

// TestDashboardAndAlerts has trimmed statistics too.
func TestTrimmedStatisticsLeaveReportsProbesAndDrain(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		stats := lab.IP(t) + ":29902"
		canary := lab.StartBackend(t, "v2")
		canary.Behave(rescueFault)
		r := startTraffic(t, trafficOptions{
			envoy:     envoy,
			config:    "guard: {}",
			weight:    50,
			routes:    []string{trafficRoute(trafficHost, trafficRule("/", toHTTP1))},
			pods:      []*lab.Backend{lab.StartBackend(t, "v1"), canary},
			bootstrap: []string{"--trim-stats", "--stats-address", stats},
		})
		ready := lab.NewClient(t, "proxy", stats).Path("/ready")
		ready.AwaitStatus(http.StatusOK)
		r.awaitFail(func() { r.client.Send() })
		lab.Await(t, "load reports", func() error {
			r.client.Send()
			var analysis struct{ Stable struct{ Requests int } }
			r.Replica.JSON(t, "/v1/rollouts/default/app/analysis", &analysis)
			if analysis.Stable.Requests == 0 {
				return fmt.Errorf("the analysis is %+v", analysis)
			}
			return nil
		})

		out := lab.Output(t, lab.Binary(t), drainArgs(r.Envoy, "--delay", "0s", "--timeout", "0s")...)
		if !strings.Contains(out, "connections still open") {
			t.Errorf("with an idle connection: %s", out)
		}
		ready.AwaitStatus(http.StatusServiceUnavailable)
	})
}
