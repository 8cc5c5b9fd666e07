package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

var (
	answers500 = lab.Behaviour{Status: http.StatusInternalServerError}
	at25       = []string{lab.Weight(25), lab.Pause}
)

// verdictOf is zero while there is none.
func verdictOf(t testing.TB, id string, replicas ...*lab.Replica) guard.Verdict {
	t.Helper()
	args := []string{"status", id, "-o", "json"}
	for _, r := range replicas {
		args = append(args, "--server", r.URL)
	}
	var report admin.Report
	if result := lab.Run(t, lab.Binary(t), args...); json.Unmarshal([]byte(result.Stdout), &report) != nil {
		t.Fatalf("status gave %+v", result)
	}
	if len(report.Rollouts) == 0 || report.Rollouts[0].Verdict == nil {
		return guard.Verdict{}
	}
	return *report.Rollouts[0].Verdict
}

func awaitVerdict(t *testing.T, app *lab.App, what string, wanted func(guard.Verdict) bool) (v guard.Verdict) {
	t.Helper()
	lab.Await(t, what, func() error {
		if v = verdictOf(t, app.ID(), app.NS.Replicas...); !wanted(v) {
			time.Sleep(200 * time.Millisecond) // Each look starts a process.
			return fmt.Errorf("the verdict is %+v", v)
		}
		return nil
	})
	return v
}

// expectGuardAborts takes a pattern for the evidence.
func expectGuardAborts(t *testing.T, app *lab.App, pattern string) {
	t.Helper()
	app.AwaitAborted()
	event := app.AwaitEvent("GuardFailed")
	t.Log(event.Message)
	if !regexp.MustCompile(`^Aborted revision \w+: ` + pattern).MatchString(event.Message) {
		t.Errorf("the Event says %q, want %s", event.Message, pattern)
	}
}

func expectNotAborted(t *testing.T, app *lab.App) {
	t.Helper()
	if v := verdictOf(t, app.ID(), app.NS.Replicas...); app.Status().Abort || v.Result == guard.Fail {
		t.Fatalf("a healthy canary has failed: %s", v.Evidence)
	}
}

func TestABrokenReleaseCostsUsersNothing(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	ns.Behave("v2", answers500)
	app := ns.Deploy(lab.Rollout{Config: "{guard: {}, rescue: {}}", Steps: at25})
	stream := app.Stream(100)
	app.SetImage("v2")
	expectGuardAborts(t, app, `canary failed (\d+) of \d+ requests on /, stable 0 of \d+$`)
	app.AwaitServed()
	if counts := stream.Stop(); counts.Failed > 0 || len(ns.Received("v2")) == 0 {
		t.Errorf("the canary got %d requests, and clients got %v", len(ns.Received("v2")), counts)
	}
	// The verdict outlasts the abort.
	v := awaitVerdict(t, app, "the last verdict", func(v guard.Verdict) bool { return v.Result == guard.Fail })
	if v.Rescued == 0 || v.Rescued > v.Canary.Errors || v.Stable.Errors > 0 || !v.Pods[0].Canary {
		t.Errorf("the verdict is %+v", v)
	}
	// The other templates see rescued failures too.
	lab.Until(t, "errors in the load reports", func() bool {
		errors, _ := scraped(t, ns.Replicas, "rollout_xds_requests_total{", `namespace="`+ns.Name+`"`, `result="error"`)
		return errors >= float64(v.Rescued)
	})

	// A retry is judged afresh.
	ns.Behave("v2", lab.Behaviour{})
	app.Load()
	app.Retry()
	app.AwaitPause(1)
	v = awaitVerdict(t, app, "new evidence", func(v guard.Verdict) bool { return v.Canary.Tries > 30 })
	if v.Canary.Errors > 0 {
		t.Errorf("the retry inherited %+v", v)
	}
	expectNotAborted(t, app)
}

func TestTheGuardAbortsEachKindOfBadCanary(t *testing.T) {
	t.Parallel()
	const (
		failed = `canary failed \d+ of \d+ requests`
		slow   = `canary (was slow to answer|hung on) \d+ of \d+ requests`
	)
	for name, c := range map[string]struct {
		stable, canary lab.Behaviour
		// config is beside the guard's.
		config string
		client func(lab.Client) lab.Client
		steps  []string
		want   string
	}{
		"answers 404":   {canary: lab.Behaviour{Status: http.StatusNotFound}, want: `canary gave a 4xx to \d+ of`},
		"resets":        {canary: lab.Behaviour{Drop: true}, want: failed},
		"always hangs":  {canary: lab.Behaviour{Delay: time.Hour}, want: slow},
		"hangs on half": {canary: lab.Behaviour{Delay: time.Hour, Every: 2}, want: slow},
		"hangs, and clients give up": {
			canary: lab.Behaviour{Delay: time.Hour}, want: slow + ` on /, stable`,
			client: func(c lab.Client) lab.Client { return c.Timeout(700 * time.Millisecond) },
		},
		"hangs until the timeout": {canary: lab.Behaviour{Delay: time.Hour}, config: "timeout: 2s", want: `canary (failed|was slow|hung)`},
		"is ten times slower": {
			stable: lab.Behaviour{Delay: 50 * time.Millisecond}, canary: lab.Behaviour{Delay: 500 * time.Millisecond},
			want: slow + `.* ms against \d+ ms`,
		},
		"returns gRPC errors": {canary: lab.Behaviour{GRPCStatus: 13}, client: lab.Client.GRPC, want: failed},
		"fails only copies": {
			canary: answers500, steps: []string{lab.ScaleOne, lab.Mirror, lab.Pause},
			want: `canary failed \d+ of \d+ mirrored requests on /, stable 0 of`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := shared(t).Namespace(t)
			ns.Behave("v1", c.stable)
			ns.Behave("v2", c.canary)
			rollout := lab.Rollout{Config: "guard: {warmup: 0s}\n" + c.config, Steps: at25}
			if c.steps != nil {
				rollout.Steps = c.steps
			}
			if c.canary.GRPCStatus != 0 {
				ns.Apply(lab.Merge(lab.Service("app", "app"), "spec: {ports: [{name: grpc, port: 80, targetPort: http}]}"))
			}
			app := ns.Deploy(rollout)
			client := app.Client
			if c.client != nil {
				client = c.client(client)
			}
			client.Stream(30)
			app.SetImage("v2")
			expectGuardAborts(t, app, c.want)
		})
	}
}

func TestTheGuardAbortsAtOneRequestASecond(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	ns.Behave("v2", answers500)
	app := ns.Deploy(lab.Rollout{Config: "guard: {}", Steps: at25})
	app.SetImage("v2")
	app.AwaitPause(1)
	app.Stream(1)
	// This takes about a minute, and by bad luck more than one wait allows.
	lab.Until(t, "a few requests", func() bool { return len(ns.Received("v2")) >= 6 })
	expectGuardAborts(t, app, `canary failed \d+ of`)
}

func TestTheGuardNamesTheOneBrokenRouteOfTen(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{
		Cluster: lab.ClusterOptions{CRDs: []string{lab.IstioCRDs}}, Mesh: true,
	})
	ns := l.Mesh(t)
	var rules []string
	var others []lab.Client
	app := ns.App("app", "app."+ns.Name+".svc.cluster.local")
	for _, path := range strings.Fields("/1 /2 /3 /4 /5 /6 /7 /8 /9 /cart") {
		rules = append(rules, fmt.Sprintf(`{match: [{uri: {prefix: %s}}], route: [{destination: {host: app}}]}`, path))
		others = append(others, app.Path(path+"/42"))
	}
	ns.Behave("v2", lab.Behaviour{Status: http.StatusInternalServerError, Path: "/cart"})
	ns.Apply(
		lab.Service("app", "app"),
		fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: app},
  spec: {hosts: [app], http: [%s]}}`, strings.Join(rules, ", ")),
		lab.Rollout{Namespace: ns.Name, Config: "{hosts: null, gateway: null, guard: {}}", Steps: at25}.YAML(),
	)
	app.AwaitHealthy()
	others[0].Await(lab.All("v1"))
	others[0].Stream(100, others[1:]...)
	app.SetImage("v2")
	expectGuardAborts(t, app, `canary failed \d+ of \d+ requests on /cart, stable 0 of`)
	v := verdictOf(t, app.ID(), l.Replicas...)
	if len(v.Routes) != 10 || v.Routes[0].Match != "/cart" || v.Routes[1].Canary.Errors > 0 {
		t.Errorf("the routes are %+v", v.Routes)
	}
}

func TestAGuardThatOnlyReportsAbortsNothing(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	ns.Behave("v2", answers500)
	app := ns.Deploy(lab.Rollout{Config: "guard: {reportOnly: true}", Steps: at25})
	app.Stream(50)
	app.SetImage("v2")
	v := awaitVerdict(t, app, "a fail", func(v guard.Verdict) bool { return v.Result == guard.Fail })
	awaitVerdict(t, app, "many more", func(later guard.Verdict) bool { return later.Canary.Tries > v.Canary.Tries+40 })
	ns.Replicas[0].AwaitStatus(t, app.ID(), "fail: canary failed", "it only reports: reportOnly is set", "stable  p50")
	if app.Status().Abort {
		t.Fatal("it was aborted")
	}
	// The evidence so far is acted on at once.
	app.Patch(`spec: {strategy: {canary: {trafficRouting: {plugins: {rollout-xds/envoy: {guard: {reportOnly: false}}}}}}}`)
	expectGuardAborts(t, app, "canary failed")
}

func TestASharedOutageAndTestersAbortNoHealthyCanary(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	ns.Behave("v2", lab.Behaviour{Status: http.StatusInternalServerError, Path: "/testers"})
	app := ns.Deploy(
		lab.Rollout{Config: "{guard: {warmup: 0s}, rescue: {}}", Steps: []string{lab.Weight(25), lab.Header, lab.Pause}},
	)
	app.SetImage("v2")
	app.AwaitPause(2)
	app.Stream(60)
	testers := app.Canary().Path("/testers").Stream(20)
	v := awaitVerdict(t, app, "evidence", func(v guard.Verdict) bool { return v.Canary.Tries > 50 })
	if counts := testers.Stop(); counts.Failed < 20 || len(counts.Versions) > 0 || v.Canary.Errors > 0 {
		t.Errorf("testers got %v, and the guard counted %+v", counts, v.Canary)
	}

	ns.Behave("v1", answers500)
	ns.Behave("v2", answers500)
	v = awaitVerdict(t, app, "the outage", func(v guard.Verdict) bool { return v.Canary.Errors > 60 })
	expectNotAborted(t, app)
	ns.Behave("v2", lab.Behaviour{})
	ns.Behave("v1", lab.Behaviour{})
	awaitVerdict(t, app, "its end", func(later guard.Verdict) bool { return later.Canary.Tries > v.Canary.Tries+30 })
	expectNotAborted(t, app)
}

func TestOnlyAGuardedUpdateIsReported(t *testing.T) {
	t.Parallel()
	f := lab.StartFiles(t, lab.FilesOptions{})
	pods := []string{
		lab.StartBackend(t, "v1").Pod("default", "app", "a"),
		lab.StartBackend(t, "v2").Pod("default", "app", "b"),
	}
	const (
		atRest   = "{stableRS: a, currentPodHash: a}"
		updating = `{stableRS: a, currentPodHash: b, currentStepIndex: 1,
  canary: {weights: {stable: {podTemplateHash: a, weight: 75}, canary: {podTemplateHash: b, weight: 25}}}}`
		requests = 400
	)
	for i, c := range []struct {
		config, status string
		share          float64
	}{
		{"{}", updating, 0},
		{"guard: {}", atRest, 0},
		{"guard: {}", updating, 1},
		{"guard: {sample: 25%}", updating, 0.25},
	} {
		version := fmt.Sprint(i + 1)
		rollout := lab.Rollout{Config: c.config, Steps: at25, Status: c.status}.YAML()
		f.Write("app.yaml", append(pods, lab.Merge(rollout, `metadata: {resourceVersion: "`+version+`"}`))...)
		f.Replica.AwaitServed(t, "default/app", version)
		// A client cannot mark its own requests.
		client := f.Client("app.default.test").With("x-rollout-guard", "g")
		client.AwaitStatus(http.StatusOK)
		before := f.Envoy.Stat(t, "grpc_access_log.logs_written")
		client.Sample(requests)
		lab.Await(t, c.config, func() error {
			var report admin.Report
			f.Replica.JSON(t, "/v1/rollouts", &report)
			counted := 0
			if v := report.Rollouts[0].Verdict; v != nil {
				counted = int(v.Canary.Tries + v.Stable.Tries)
			}
			sent := f.Envoy.Stat(t, "grpc_access_log.logs_written") - before
			// The request that showed the route to be up may be among them.
			fits := func(n int) bool { return lab.Plausible(n, requests, c.share) || c.share == 1 && n == requests+1 }
			if !fits(sent) || !fits(counted) {
				return fmt.Errorf("of %d tries, %d were sent and %d counted", requests, sent, counted)
			}
			return nil
		})
	}
}

func TestAPluginTooOldForTheGuardIsAProblem(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Options{Replicas: 1})
	l.ReplaceArgo(t, lab.Tool(t, "rollout-xds-released"))
	ns := l.Namespace(t)
	ns.Behave("v2", answers500)
	app := ns.Deploy(lab.Rollout{Config: "{guard: {}, rescue: {}}", Steps: at25})
	app.Load()
	app.SetImage("v2")
	l.Replicas[0].AwaitStatus(t, app.ID(), "fail: canary failed", "warning VerdictUnread")

	l.ReplaceArgo(t, lab.Binary(t))
	expectGuardAborts(t, app, "canary failed")
}
