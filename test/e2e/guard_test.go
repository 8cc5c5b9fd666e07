package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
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
func verdictOf(t *testing.T, id string, replicas ...*lab.Replica) guard.Verdict {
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

// expectGuardAborts returns the evidence, which must match the pattern.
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
		slow   = `canary was slow to answer \d+ of \d+ requests`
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
			canary: lab.Behaviour{Delay: time.Hour}, want: slow + `.*; \d+ hung`,
			client: func(c lab.Client) lab.Client { return c.Timeout(700 * time.Millisecond) },
		},
		"hangs until the timeout": {canary: lab.Behaviour{Delay: time.Hour}, config: "timeout: 2s", want: `canary (failed|was slow)`},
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
