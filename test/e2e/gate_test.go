package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// The gate_*_test.go files check that a step ends exactly when it should, and says why when it does not.
// That a step is held is tested in the shared lab, where no hold runs out. What happens when one does
// is tested in the lab of TestGate.

func TestGate(t *testing.T) {
	t.Parallel()
	ip := lab.IP(t)
	l := lab.Start(t, lab.Options{
		Cluster:  lab.ClusterOptions{CRDs: []string{lab.IstioCRDs}},
		Failover: true, Links: true, Spares: 16,
		ServeArgs: []string{
			"--grace=10m", "--bind-address", ip, "--port-offset", "21000",
			"--istio-gateway", "guarded/public:istio=guarded", "--istio-gateway", "vacant/public:istio=vacant",
		},
		PluginArgs: []string{"--grace=10m", "--max-hold=1s"},
	})
	// These break a replica, so they take turns before the others start.
	t.Run("a cut replica lets its proxies go", func(t *testing.T) { cutReplica(t, l) })
	t.Run("a proxy has only a cut replica", func(t *testing.T) { strandedProxy(t, l) })

	for name, test := range map[string]func(*testing.T, *lab.Lab){
		"weight and scale expires":    weightAndScaleExpires,
		"no steps expires":            noStepsExpires,
		"short stable":                shortStable,
		"stable's only pod fails":     stableLosesItsOnlyPod,
		"stable was never ready":      stableWasNeverReady,
		"short stable, no steps":      shortStableWithNoSteps,
		"a stable pod cannot be made": stablePodCannotBeMade,
		"short canary":                shortCanary,
		"withheld gateway":            func(t *testing.T, l *lab.Lab) { withheldGateway(t, l, ip) },
		"a gateway without a proxy":   func(t *testing.T, l *lab.Lab) { gatewayWithoutProxy(t, l, ip) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, l)
		})
	}
}

func hostOf(app *lab.App) string { return app.Name + "." + app.NS.Name + ".test" }

// expectPercent asserts the share that each Envoy's own table gives a revision right now.
func expectPercent(t *testing.T, app *lab.App, hash string, want int, envoys ...*lab.Envoy) {
	t.Helper()
	for _, e := range envoys {
		if got := e.Percent(t, hostOf(app), hash); got != want {
			t.Fatalf("%s gives revision %s %d%%, want %d%%", e.ID, hash, got, want)
		}
	}
}

func awaitPercent(t *testing.T, app *lab.App, hash string, want int, envoys ...*lab.Envoy) {
	t.Helper()
	for _, e := range envoys {
		lab.Until(t, fmt.Sprintf("%s to give revision %s %d%%", e.ID, hash, want), func() bool {
			return e.Percent(t, hostOf(app), hash) == want
		})
	}
}

// nudgeUntil has Argo look at the Rollout once a second, until it is done.
func nudgeUntil(t *testing.T, app *lab.App, what string, done func() bool) {
	t.Helper()
	var nudged time.Time
	lab.Until(t, what, func() bool {
		if done() {
			return true
		}
		if time.Since(nudged) > time.Second {
			nudge(app)
			nudged = time.Now()
		}
		return false
	})
}

func pausedAt(app *lab.App, step int) bool {
	s := app.Status()
	return s.CurrentStepIndex == step && len(s.PauseConditions) > 0
}

func nudgeToPause(t *testing.T, app *lab.App, step int) {
	t.Helper()
	nudgeUntil(t, app, fmt.Sprint("a pause at step ", step), func() bool { return pausedAt(app, step) })
}

// expectNoEvent asserts that no Event of the reason holds all the texts.
func expectNoEvent(t *testing.T, app *lab.App, reason string, texts ...string) {
	t.Helper()
	for _, e := range app.Events() {
		if e.Reason == reason && holdsAll(e.Message, texts) {
			t.Fatalf("unwanted Event %s: %s", e.Reason, e.Message)
		}
	}
}

// statusOf runs "rollout-xds status" on the Rollout, and asks all of its namespace's replicas.
func statusOf(t *testing.T, app *lab.App, args ...string) lab.Result {
	t.Helper()
	args = append([]string{"status", app.ID()}, args...)
	for _, r := range app.NS.Replicas {
		args = append(args, "--server", r.URL)
	}
	return lab.Run(t, lab.Binary(t), args...)
}

func awaitStatusOf(t *testing.T, app *lab.App, texts ...string) (result lab.Result) {
	t.Helper()
	lab.Await(t, "the status of "+app.ID(), func() error {
		result = statusOf(t, app)
		if !holdsAll(result.Stdout, texts) {
			return fmt.Errorf("want %q in:\n%s%s", texts, result.Stdout, result.Stderr)
		}
		return nil
	})
	return result
}

func holdsAll(s string, texts []string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(s, text) })
}

var (
	heldRow = regexp.MustCompile(`(?m)^ +Held +(.*)$`)
	// A reason has a cause, a way out and an end.
	reasonForm = regexp.MustCompile(`^.+; .+; (no time limit.*|expires at \d{4}-\d\d-\d\dT\S+)$`)
)

// heldRows returns the reasons that "status" prints.
func heldRows(t *testing.T, app *lab.App) (rows []string) {
	t.Helper()
	for _, match := range heldRow.FindAllStringSubmatch(statusOf(t, app).Stdout, -1) {
		rows = append(rows, match[1])
	}
	return rows
}

func awaitNotHeld(t *testing.T, app *lab.App) {
	t.Helper()
	lab.Await(t, "the status to show no hold", func() error {
		if rows := heldRows(t, app); rows != nil {
			return fmt.Errorf("it shows %q", rows)
		}
		return nil
	})
}

type reportedHold struct {
	What    string
	Reasons []struct{ Type, Text string }
}

func holdOf(t *testing.T, app *lab.App) reportedHold {
	t.Helper()
	var report struct{ Rollouts []struct{ Hold reportedHold } }
	result := statusOf(t, app, "-o", "json")
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || len(report.Rollouts) != 1 {
		t.Fatalf("status -o json: %+v", result)
	}
	return report.Rollouts[0].Hold
}

// awaitReason waits until the report has a reason of the type that holds the texts, and "status" and
// an Event give it in the same words.
func awaitReason(t *testing.T, app *lab.App, what, reasonType string, texts ...string) {
	t.Helper()
	app.AwaitEvent(append([]string{"Warning StepHeld", what + " is held: "}, texts...)...)
	lab.Await(t, "the report, the status and an Event to agree", func() error {
		hold := holdOf(t, app)
		for _, reason := range hold.Reasons {
			if hold.What == what && reason.Type == reasonType && holdsAll(reason.Text, texts) {
				return saidAlike(t, app, what, reason.Text)
			}
		}
		return fmt.Errorf("want %s held by %s with %q, got %+v", what, reasonType, texts, hold)
	})
}

func saidAlike(t *testing.T, app *lab.App, what, reason string) error {
	t.Helper()
	if !reasonForm.MatchString(reason) {
		t.Fatalf("the reason lacks a way out or an end: %s", reason)
	}
	if rows := heldRows(t, app); !slices.Contains(rows, reason) {
		return fmt.Errorf("the report has %q, and the status %q", reason, rows)
	}
	var messages []string
	for _, e := range app.Events() {
		if e.Reason == "StepHeld" {
			messages = append(messages, e.Message)
		}
	}
	if !slices.Contains(messages, what+" is held: "+reason) {
		return fmt.Errorf("the status has %q, and the Events %q", reason, messages)
	}
	return nil
}

func stepOf(step, steps int, hash string) string {
	return fmt.Sprintf("Step %d/%d of revision %s", step, steps, hash)
}

func promotionOf(hash string) string { return "The promotion of revision " + hash }
