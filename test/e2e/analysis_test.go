package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// The shipped templates, run by Argo. The canary gets only mirrored requests, so no client may see an error.
// A dead and a frozen replica must change no verdict.
func TestAnalysisTemplates(t *testing.T) {
	t.Parallel()
	tokenFile := lab.WriteFile(t, lab.TempDir(t), "token", "admin-secret\n")
	guarded := []string{"--token-file", tokenFile}
	l := lab.Start(t, lab.Options{Peers: true, ServeArgs: slices.Concat(guarded, lostPeers(t)), PluginArgs: guarded})
	prometheus := startPrometheus(t, l.Replicas, l.Envoys)

	// The window is long and the test waits for traffic before the analysis, so the machine's speed plays no part.
	const common = `{name: namespace, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}},
		{name: rollout, valueFrom: {fieldRef: {fieldPath: metadata.name}}},
		{name: window, value: 10m}, {name: interval, value: 1s}, {name: count, value: "2"}`
	args := map[string]string{
		"web": fmt.Sprintf(`{name: server, value: %q}`, l.Replicas[0].URL),
		"prometheus": fmt.Sprintf(`{name: prometheus, value: %q}, {name: max-p99-ms, value: "600000"},
			{name: hash, valueFrom: {podTemplateHashValue: Latest}}`, prometheus.url),
	}
	for provider, own := range args {
		for _, canary := range []string{"good", "failing", "idle"} {
			t.Run(provider+"/"+canary, func(t *testing.T) {
				t.Parallel()
				ns := l.Namespace(t)
				token := strings.TrimSpace(lab.Output(t, lab.Binary(t), "token", ns.Name, "--token-file", tokenFile))
				ns.Kubectl("create", "secret", "generic", "rollout-xds-analysis", "--from-literal=token="+token)
				ns.Kubectl("apply", "-f", monitoringFile("analysis-"+provider+".yaml"))
				analysis := fmt.Sprintf(
					`{analysis: {templates: [{templateName: rollout-xds-%s}], args: [%s, %s]}}`,
					provider,
					common,
					own,
				)
				steps := []string{lab.ScaleOne, lab.Mirror, lab.Pause, strings.Join(strings.Fields(analysis), " "), lab.Weight(50)}
				switch canary {
				case "failing":
					ns.Behave("v2", lab.Behaviour{Status: http.StatusInternalServerError})
				case "idle":
					steps[1] = lab.Header // which no request has
				}
				app := ns.Deploy(lab.Rollout{Steps: steps})
				load := app.Load()
				hash := app.SetImage("v2").CurrentPodHash
				app.AwaitPause(2)
				switch {
				case canary == "idle":
				case provider == "web":
					lab.Until(t, "mirrored requests", func() bool { return canaryRequests(l.Replicas[0], app, token) >= 20 })
				default:
					prometheus.await(
						t,
						fmt.Sprintf(`sum(increase(rollout_xds_requests_total{namespace=%q, hash=%q}[10m])) > 40`, ns.Name, hash),
					)
					prometheus.await(
						t,
						fmt.Sprintf(`increase(envoy_cluster_upstream_rq_time_count{namespace=%q, hash=%q}[10m]) > 0`, ns.Name, hash),
					)
				}
				app.Promote()

				var want string
				switch canary {
				case "good":
					want = "Successful"
					app.AwaitHealthy()
					app.Await(lab.All("v2"))
				case "failing":
					want = "Failed"
					app.AwaitAborted()
				case "idle":
					want = "Inconclusive"
					app.AwaitPause(3)
				}
				if got := ns.Kubectl(
					"get",
					"analysisruns",
					"-o",
					"jsonpath={.items[*].status.phase}",
				); strings.TrimSpace(
					got,
				) != want {
					t.Errorf("the analysis is %q, want %s:\n%s", got, want, ns.Kubectl("get", "analysisruns", "-o", "yaml"))
				}
				load.Stop()
				if canary != "good" && slices.ContainsFunc(ns.Received("v2"), func(r lab.Received) bool { return !r.Mirror }) {
					t.Error("a client's request reached the canary")
				}
			})
		}
	}
}

// lostPeers starts two replicas, kills one and freezes the other, and returns the flags that name them.
func lostPeers(t *testing.T) []string {
	t.Helper()
	args := []string{"--files", lab.TempDir(t)}
	dead := lab.Serve(t, lab.ServeOptions{Name: "dead", Args: args})
	dead.Kill()
	frozen := lab.Serve(t, lab.ServeOptions{Name: "frozen", Args: args})
	frozen.Freeze()
	return []string{"--peers", dead.URL, "--peers", frozen.URL}
}

// canaryRequests is 0 when there is no answer.
func canaryRequests(r *lab.Replica, app *lab.App, token string) int {
	var analysis struct{ Canary struct{ Requests int } }
	body, _ := lab.FetchWithToken(r.URL+"/v1/rollouts/"+app.ID()+"/analysis?window=10m", token)
	_ = json.Unmarshal([]byte(body), &analysis)
	return analysis.Canary.Requests
}
