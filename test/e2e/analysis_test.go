package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// analysisLab is a lab in which Argo can run both templates.
type analysisLab struct {
	*lab.Lab
	tokenFile  string
	prometheus realPrometheus
}

func startAnalysisLab(t *testing.T, options lab.Options) analysisLab {
	t.Helper()
	tokenFile := lab.WriteFile(t, lab.TempDir(t), "token", "admin-secret\n")
	options.Peers = true
	options.PluginArgs = []string{"--token-file", tokenFile}
	options.ServeArgs = slices.Concat(options.ServeArgs, options.PluginArgs)
	l := lab.Start(t, options)
	return analysisLab{Lab: l, tokenFile: tokenFile, prometheus: startPrometheus(t, l.Replicas, l.Envoys)}
}

// run runs each case with each template, in a namespace of its own.
func (l analysisLab) run(t *testing.T, cases map[string]func(*analysisCase)) {
	t.Helper()
	for _, provider := range []string{"web", "prometheus"} {
		for name, test := range cases {
			l.runWith(t, provider, name, test)
		}
	}
}

func (l analysisLab) runWith(t *testing.T, provider, name string, test func(*analysisCase)) {
	t.Helper()
	t.Run(provider+"/"+name, func(t *testing.T) {
		t.Parallel()
		c := &analysisCase{t: t, lab: l, ns: l.Namespace(t), provider: provider, maxP99: 10 * time.Minute}
		c.token = strings.TrimSpace(lab.Output(t, lab.Binary(t), "token", c.ns.Name, "--token-file", l.tokenFile))
		c.ns.Kubectl("create", "secret", "generic", "rollout-xds-analysis", "--from-literal=token="+c.token)
		c.ns.Kubectl("apply", "-f", monitoringFile("analysis-"+provider+".yaml"))
		test(c)
	})
}

// analysisCase is one release that a template judges.
type analysisCase struct {
	t               *testing.T
	lab             analysisLab
	ns              *lab.Namespace
	provider, token string
	maxP99          time.Duration
	app             *lab.App
	hash            string // the canary's
}

// analysis is the use of the template, as YAML. The window is long, so the machine's speed plays no part.
func (c *analysisCase) analysis(count int, more ...string) string {
	args := append([]string{
		`{name: namespace, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}`,
		`{name: rollout, valueFrom: {fieldRef: {fieldPath: metadata.name}}}`,
		`{name: window, value: 10m}, {name: interval, value: 1s}`,
		fmt.Sprintf(`{name: count, value: "%d"}`, count),
	}, more...)
	if c.provider == "web" {
		args = append(args, fmt.Sprintf(`{name: server, value: %q}`, c.lab.Replicas[0].URL))
	} else {
		args = append(args, fmt.Sprintf(`{name: prometheus, value: %q}`, c.lab.prometheus.url),
			fmt.Sprintf(`{name: max-p99-ms, value: "%d"}`, c.maxP99.Milliseconds()),
			`{name: hash, valueFrom: {podTemplateHashValue: Latest}}`)
	}
	const format = `{analysis: {templates: [{templateName: rollout-xds-%s}], args: [%s]}}`
	return fmt.Sprintf(format, c.provider, strings.Join(args, ", "))
}

// release updates the app to v2, and waits for the pause at a step.
func (c *analysisCase) release(canary lab.Behaviour, pause int) {
	c.t.Helper()
	c.ns.Behave("v2", canary)
	c.hash = c.app.SetImage("v2").CurrentPodHash
	c.app.AwaitPause(pause)
	if c.provider == "prometheus" {
		// An increase needs a sample from before the requests.
		query := fmt.Sprintf(`count(rollout_xds_revision_info{%s}) == %d`, c.labels(), len(c.lab.Replicas))
		c.lab.prometheus.await(c.t, query)
	}
}

func (c *analysisCase) labels() string {
	return fmt.Sprintf(`namespace=%q, hash=%q`, c.ns.Name, c.hash)
}

// awaitCounted waits until the provider has seen enough of the canary's "requests" or "hangs".
func (c *analysisCase) awaitCounted(what string) {
	c.t.Helper()
	if c.provider == "prometheus" {
		c.lab.prometheus.await(c.t, fmt.Sprintf(`sum(increase(rollout_xds_%s_total{%s}[10m])) >= 25`, what, c.labels()))
		return
	}
	lab.Until(c.t, "the canary's "+what, func() bool {
		var analysis struct{ Canary map[string]json.RawMessage }
		url := c.lab.Replicas[0].URL + "/v1/rollouts/" + c.app.ID() + "/analysis?window=10m"
		body, _ := lab.FetchWithToken(url, c.token)
		_ = json.Unmarshal([]byte(body), &analysis)
		n, _ := strconv.Atoi(string(analysis.Canary[what]))
		return n >= 20
	})
}

// awaitAnswers waits until the provider has all that it needs to judge a canary that answers.
func (c *analysisCase) awaitAnswers() {
	c.t.Helper()
	c.awaitCounted("requests")
	if c.provider == "prometheus" {
		c.lab.prometheus.await(c.t, fmt.Sprintf(`increase(envoy_cluster_upstream_rq_time_count{%s}[10m]) > 0`, c.labels()))
	}
}

// runStatus reads a field of the AnalysisRun's status.
func (c *analysisCase) runStatus(field string) string {
	c.t.Helper()
	return strings.TrimSpace(c.ns.Kubectl("get", "analysisruns", "-o", "jsonpath={.items[*].status."+field+"}"))
}

// expect waits for the end of the AnalysisRun, and then for what Argo does about it.
func (c *analysisCase) expect(want string) {
	c.t.Helper()
	var got string
	lab.Until(c.t, "the analysis to end", func() bool {
		got = c.runStatus("phase")
		return !slices.Contains([]string{"", "Pending", "Running"}, got)
	})
	if got != want {
		c.t.Fatalf("the analysis is %s, want %s:\n%s", got, want, c.ns.Kubectl("get", "analysisruns", "-o", "yaml"))
	}
	switch want {
	case "Successful":
		c.app.AwaitHealthy()
	case "Failed":
		c.app.AwaitAborted()
	default:
		c.app.AwaitRollout("to pause", func(s lab.Status) bool {
			return len(s.PauseConditions) > 0 && s.PauseConditions[0].Reason == "InconclusiveAnalysisRun"
		})
	}
}

// judgeUnseen has the canary judged after a step that gives it no client's request.
func judgeUnseen(step string, canary lab.Behaviour, want string) func(*analysisCase) {
	return func(c *analysisCase) {
		c.app = c.ns.Deploy(lab.Rollout{Steps: []string{lab.ScaleOne, step, lab.Pause, c.analysis(2), lab.Weight(50)}})
		load := c.app.Load()
		c.release(canary, 2)
		if step == lab.Mirror {
			c.awaitAnswers()
		}
		c.app.Promote()
		c.expect(want)
		if want == "Successful" {
			c.app.Await(lab.All("v2"))
			return
		}
		load.Stop()
		if slices.ContainsFunc(c.ns.Received("v2"), func(r lab.Received) bool { return !r.Mirror }) {
			c.t.Error("a client's request reached the canary")
		}
	}
}

// judgeHangs has a canary judged that answers nothing.
func judgeHangs(clientsGiveUp bool, want string, args ...string) func(*analysisCase) {
	return func(c *analysisCase) {
		c.app = c.ns.Deploy(lab.Rollout{Steps: []string{lab.Weight(100), lab.Pause, c.analysis(2, args...)}})
		c.release(hanging, 1)
		giveUp := sendUnanswered(c.t, c.ns.Envoys[0], "app."+c.ns.Name+".test", 30)
		lab.Until(c.t, "the requests to arrive", func() bool { return len(c.ns.Received("v2")) == 30 })
		if clientsGiveUp {
			giveUp()
		}
		c.awaitCounted("hangs")
		c.app.Promote()
		c.expect(want)
	}
}

// judgeRetries has a canary judged whose every try fails, and is tried again by the route.
func judgeRetries(canary lab.Behaviour) func(*analysisCase) {
	return func(c *analysisCase) {
		c.ns.Apply(lab.Service("app", "app"), `
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: app}
spec:
  hosts: [app]
  http:
  - route: [{destination: {host: app}}]
    retries: {attempts: 1000, retryOn: 5xx, perTryTimeout: 100ms}`)
		steps := []string{lab.Weight(100), lab.Pause, c.analysis(2)}
		c.ns.Apply(lab.Rollout{Namespace: c.ns.Name, Steps: steps, Config: "{hosts: null, gateway: null}"}.YAML())
		host := "app." + c.ns.Name
		c.app = c.ns.App("app", host)
		c.app.AwaitHealthy()
		c.release(canary, 1)
		// No request runs out of tries, so the canary has no result but the tries that were retried.
		sendUnanswered(c.t, c.ns.Envoys[0], host, 3)
		c.awaitCounted("requests")
		c.app.Promote()
		c.expect("Failed")
		if got := c.runStatus("metricResults[*].phase"); strings.Trim(strings.ReplaceAll(got, "Failed", ""), " ") != "" {
			c.t.Errorf("the metrics are %s, want each to have failed", got)
		}
	}
}

// judgeInBackground has the canary go without requests, then serve well, and only then behave as given.
func judgeInBackground(later lab.Behaviour, want string) func(*analysisCase) {
	return func(c *analysisCase) {
		steps := []string{lab.ScaleOne, lab.Pause, lab.Mirror, lab.Pause, lab.Weight(50)}
		c.app = c.ns.Deploy(lab.Rollout{Steps: steps, Canary: c.analysis(0)})
		c.app.Load()
		c.release(lab.Behaviour{}, 1)
		c.awaitMeasurement()
		c.app.Promote()
		c.app.AwaitPause(3)
		c.awaitAnswers()
		c.awaitMeasurement()
		c.ns.Behave("v2", later)
		if want == "Successful" {
			c.app.Promote()
		}
		c.expect(want)
	}
}

// judgeLatencyInBackground shows that a few slow requests do not abort, and that many do.
func judgeLatencyInBackground(c *analysisCase) {
	c.maxP99 = time.Millisecond
	c.app = c.ns.Deploy(lab.Rollout{Steps: []string{lab.Weight(100), lab.Pause}, Canary: c.analysis(0)})
	c.release(lab.Behaviour{Delay: 20 * time.Millisecond}, 1)
	// Envoy has no histogram before the first request, so that one is no increase.
	client := c.app.Via(c.ns.Envoys[0])
	timed := fmt.Sprintf(`envoy_cluster_upstream_rq_time_count{%s}`, c.labels())
	client.Send()
	c.lab.prometheus.await(c.t, timed)
	client.Send()
	c.lab.prometheus.await(c.t, "increase("+timed+"[10m]) > 0")
	c.awaitMeasurement()
	c.awaitMeasurement()
	client.Sample(30)
	c.expect("Failed")
}

// awaitMeasurement waits for one more, which must leave the AnalysisRun running.
func (c *analysisCase) awaitMeasurement() {
	c.t.Helper()
	const count = "metricResults[0].count"
	before := c.runStatus(count)
	lab.Until(c.t, "a measurement", func() bool {
		measured := c.runStatus(count) != before
		if phase := c.runStatus("phase"); phase != "" && phase != "Running" {
			c.t.Fatalf("the analysis is %s: %s", phase, c.runStatus("message"))
		}
		return measured
	})
}

// The shipped templates, run by Argo. A dead and a frozen replica must change no verdict.
func TestAnalysisTemplates(t *testing.T) {
	t.Parallel()
	failing := lab.Behaviour{Status: http.StatusInternalServerError}
	l := startAnalysisLab(t, lab.Options{
		Cluster:   lab.ClusterOptions{CRDs: []string{"istio"}},
		ServeArgs: append(lostPeers(t), "--mesh-gateway", lab.DefaultGateway),
	})
	l.runWith(t, "prometheus", "slow in background", judgeLatencyInBackground)
	l.run(t, map[string]func(*analysisCase){
		"good":                judgeUnseen(lab.Mirror, lab.Behaviour{}, "Successful"),
		"failing":             judgeUnseen(lab.Mirror, failing, "Failed"),
		"idle":                judgeUnseen(lab.Header, lab.Behaviour{}, "Inconclusive"),
		"clients give up":     judgeHangs(true, "Failed"),
		"clients wait":        judgeHangs(false, "Failed"),
		"long polls":          judgeHangs(false, "Inconclusive", `{name: hang-weight, value: "0"}`),
		"retried 500":         judgeRetries(failing),
		"retried time-out":    judgeRetries(hanging),
		"good in background":  judgeInBackground(lab.Behaviour{}, "Successful"),
		"fails in background": judgeInBackground(failing, "Failed"),
	})
}

// That server gives no hangs.
func TestAnalysisTemplatesWithTheReleasedServer(t *testing.T) {
	t.Parallel()
	startAnalysisLab(t, lab.Options{Binary: lab.Tool(t, "rollout-xds-released"), Replicas: 1}).
		run(t, map[string]func(*analysisCase){
			"good":    judgeUnseen(lab.Mirror, lab.Behaviour{}, "Successful"),
			"failing": judgeUnseen(lab.Mirror, lab.Behaviour{Status: http.StatusInternalServerError}, "Failed"),
		})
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
