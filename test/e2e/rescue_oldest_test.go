package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/admin"
	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

const oldestEnvoy = "envoy-oldest"

func TestAnEnvoyTooOldForTheRescueIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		envoy.Tool = oldestEnvoy
		envoy.ID = "elder"
		r := startRescueRig(t, lab.FilesOptions{Envoy: envoy}, midUpdate("rescue: {}", 0))
		r.client.Expect(lab.All("v1"))

		r.Write("app.yaml", midUpdate("rescue: {}", 100))
		r.Replica.AwaitStatus(t, "default/app", "proxy elder rejected", "too old for rescue, which needs Envoy 1.40")
		r.client.Expect(lab.All("v1"))

		// The manual warns of this.
		r.Envoy.Ready = nil
		r.Envoy.Restart()
		r.client.AwaitStatus(http.StatusNotFound)

		r.Write("app.yaml", midUpdate("", 100))
		r.client.Await(lab.All("v2"))
	})
}

func TestTheOldestEnvoyReportsToTheGuard(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rollout string
		canary  lab.Behaviour
	}{
		"errors": {midUpdate("guard: {}", 50), rescueFault},
		// No client gives up, so only the reports of waiting tries can show this.
		"hangs":  {midUpdate("guard: {warmup: 0s}", 50), rescueHang},
		"copies": {midUpdate("guard: {}", 0, lab.Mirror), rescueFault},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startRescueRig(t, lab.FilesOptions{Envoy: lab.EnvoyOptions{Tool: oldestEnvoy}}, c.rollout)
			r.client.AwaitStatus(http.StatusOK)
			r.canary.Behave(c.canary)
			r.client.Stream(40)
			lab.Await(t, "the canary to fail, with its pod named", func() error {
				var report admin.Report
				r.Replica.JSON(t, "/v1/rollouts", &report)
				v := report.Rollouts[0].Verdict
				if v == nil || v.Result != guard.Fail || len(v.Pods) == 0 || v.Pods[0].Pod == "" {
					return fmt.Errorf("the verdict is %+v", v)
				}
				return nil
			})
		})
	}
}
