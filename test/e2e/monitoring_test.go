package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// realPrometheus scrapes replicas and Envoys, and evaluates the shipped alerts.
type realPrometheus struct{ url string }

func startPrometheus(t *testing.T, replicas []*lab.Replica, envoys []*lab.Envoy) realPrometheus {
	t.Helper()
	var servers, proxies []string
	for _, r := range replicas {
		servers = append(servers, strings.TrimPrefix(r.URL, "http://"))
	}
	for _, e := range envoys {
		proxies = append(proxies, strings.TrimPrefix(e.AdminURL, "http://"))
	}
	dir, address := lab.TempDir(t), lab.IP(t)+":29090"
	config := lab.WriteFile(t, dir, "prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - {job_name: rollout-xds, static_configs: [{targets: [%s]}]}
  - {job_name: envoy, metrics_path: /stats/prometheus, static_configs: [{targets: [%s]}]}
`, monitoringFile("alerts.yaml"), strings.Join(servers, ", "), strings.Join(proxies, ", ")))
	lab.StartProcess(t, lab.Command{
		Name: "prometheus", Path: lab.Tool(t, "prometheus"), Ready: lab.Answers("http://" + address + "/-/ready"),
		Args: []string{"--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", address},
	})
	return realPrometheus{"http://" + address}
}

// await waits until the query gives a number.
func (p realPrometheus) await(t *testing.T, query string) {
	t.Helper()
	lab.Await(t, query, func() error {
		// The comparison drops NaN.
		body, err := lab.Fetch(p.url + "/api/v1/query?query=" + url.QueryEscape("("+query+") > -Inf"))
		if err != nil {
			return err
		}
		var answer struct {
			Data struct{ Result []json.RawMessage }
		}
		if err := json.Unmarshal([]byte(body), &answer); err != nil || len(answer.Data.Result) == 0 {
			return errors.Join(errors.New("no data"), err)
		}
		return nil
	})
}

func monitoringFile(name string) string { return filepath.Join(lab.Root(), "deploy/monitoring", name) }

func readMonitoringFile(t *testing.T, name string, into any) {
	t.Helper()
	data, err := os.ReadFile(monitoringFile(name))
	if err == nil {
		err = yaml.Unmarshal(data, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestDashboardAndAlerts(t *testing.T) {
	t.Parallel()
	f := lab.StartFiles(
		t,
		lab.FilesOptions{
			Serve: lab.ServeOptions{Gateways: lab.Gateways(t, lab.DefaultGateway, "empty", "picky")},
			Envoy: lab.EnvoyOptions{BootstrapArgs: []string{"--trim-stats"}},
		},
	)
	prometheus := startPrometheus(t, []*lab.Replica{f.Replica}, []*lab.Envoy{f.Envoy})
	prometheus.await(t, "rollout_xds_event_to_ack_seconds_count") // a rate needs a sample from before the events

	const halves = `{stableRS: a, currentPodHash: b, canary: {weights: {stable: {podTemplateHash: a, weight: 50}, canary: {podTemplateHash: b, weight: 50}}}}`
	v1, v2 := lab.StartBackend(t, "v1"), lab.StartBackend(t, "v2")
	f.Write("app.yaml", lab.Rollout{Status: halves}.YAML(), v1.Pod("default", "app", "a"), v2.Pod("default", "app", "b"))
	c := f.Client("app.default.test")
	c.Await(lab.Split{"v1": 1, "v2": 1})
	v2.Behave(lab.Behaviour{Status: 500, Delay: 60 * time.Millisecond})

	// Something for each alert to see: a canary that fails, one with no ready pod, a gateway with
	// no proxy, a proxy that rejects, and an error Problem.
	f.Replica.StartFakeProxy(t, "picky", "picky").Reject("no")
	v3, v4, v5 := lab.StartBackend(t, "v3"), lab.StartBackend(t, "v4"), lab.StartBackend(t, "v5")
	f.Write(
		"trouble.yaml",
		lab.Rollout{
			Name:    "short",
			Gateway: "empty",
			Status:  halves,
		}.YAML(),
		v3.Pod("default", "short", "a"),
		lab.Merge(v4.Pod("default", "short", "b"), lab.Unready),
		lab.Rollout{
			Name:    "refused",
			Gateway: "picky",
			Status:  "{stableRS: a, currentPodHash: a}",
		}.YAML(),
		v5.Pod("default", "refused", "a"),
		lab.Rollout{Name: "astray", Gateway: "nowhere"}.YAML(),
	)
	await := func(query string) {
		t.Helper()
		// Requests flow throughout, and some fail on purpose.
		done := make(chan struct{})
		defer close(done)
		go func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(10 * time.Millisecond):
					_, _ = c.Do()
				}
			}
		}()
		prometheus.await(t, query)
	}

	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	readMonitoringFile(t, "dashboard.json", &dashboard)
	variables := strings.NewReplacer("$namespace", "default", "$rollout", "app", "$__rate_interval", "10m")
	queries := map[string]string{}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries[panel.Title] = variables.Replace(target.Expr)
			await(queries[panel.Title])
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			series, label, _ := strings.Cut(strings.TrimPrefix(variables.Replace(variable.Query), "label_values("), ", ")
			await(
				fmt.Sprintf(
					`label_replace(%s, "found", "yes", %q, ".+") and on (found) label_replace(vector(1), "found", "yes", "", "")`,
					series,
					strings.TrimSuffix(label, ")"),
				),
			)
		}
	}
	manual, err := os.ReadFile(filepath.Join(lab.Root(), "docs/metrics.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range strings.Split(string(manual), "```promql")[1:] {
		query, _, _ := strings.Cut(block, "```")
		await(strings.NewReplacer("shop", "default", "cart", "app").Replace(query))
	}
	// The join puts each latency under its own version, and only v2 sleeps or fails.
	only := func(query, version string) string {
		return fmt.Sprintf(`(%s) and on (version) rollout_xds_revision_info{version=%q}`, query, version)
	}
	await(only(queries["Latency"]+" > 50", "v2"))
	await(only(queries["Latency"], "v1"))
	await(only(queries["Errors"]+" > 0", "v2"))
	await(only(queries["Errors"]+" == 0", "v1"))

	var alerts struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	readMonitoringFile(t, "alerts.yaml", &alerts)
	// These two cannot be provoked here, so their queries run with the test turned round.
	turned := map[string]*strings.Replacer{
		"RolloutXDSReplicaNotReady":      strings.NewReplacer("== 0", "== 1"),
		"RolloutXDSSlowAcknowledgements": strings.NewReplacer("> 1", "> 0"),
	}
	const down = "RolloutXDSDown"
	// TestAlertsOfUpkeep has the second group.
	for _, rule := range alerts.Groups[0].Rules {
		if r := turned[rule.Alert]; r != nil {
			await(r.Replace(rule.Expr))
		} else if rule.Alert != down {
			await(fmt.Sprintf("ALERTS{alertname=%q}", rule.Alert))
		}
	}
	await(fmt.Sprintf("absent(ALERTS{alertname=%q})", down))
	f.Replica.Kill()
	prometheus.await(t, fmt.Sprintf("ALERTS{alertname=%q}", down))
}
