package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestTheMeshGatewayKeepsIDsAndBelievesNothingElse(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		settings := lab.WriteFile(t, t.TempDir(), "settings.yaml", settingsOfDefault("keepRequestID: true"))
		options := lab.FilesOptions{
			Serve: lab.ServeOptions{Args: []string{"--config", settings, "--mesh-gateway", lab.DefaultGateway}},
			Envoy: lab.EnvoyOptions{Tool: envoy},
		}
		r := startRescueRig(t, options, midUpdate("guard: {sample: 50%}\nsticky: {cookie: side}", 50))
		r.client.AwaitStatus(http.StatusOK)
		if id := r.client.Send().Received().Header.Get("x-request-id"); !randomID.MatchString(id) {
			t.Errorf("a caller with no id got %q", id)
		}

		// This caller forwards all that a proxy gave it. Its ids sort after every mark of the guard.
		caller := r.client.With("x-request-id", "zz").With("x-rollout-id", "zz").With("x-rollout-guarded", "true").
			With("x-forwarded-for", "192.0.2.1").With("x-forwarded-proto", "https")
		got := caller.Send().Received().Header
		if got.Get("x-request-id") != "zz" || !randomID.MatchString(strings.Join(got.Values("x-rollout-id"), ",")) {
			t.Errorf("the pod should get the caller's id and the proxy's own, and got %v", got)
		}
		if strings.Contains(got.Get("x-forwarded-for"), "192.0.2.1") || got.Get("x-forwarded-proto") != "http" {
			t.Errorf("the caller was believed: %v", got)
		}
		caller.Expect(lab.Split{"v1": 50, "v2": 50})
		cookie, _, _ := strings.Cut(caller.Send().Header.Get("set-cookie"), "; ")
		if !randomID.MatchString(strings.TrimPrefix(cookie, "side=")) {
			t.Errorf("the cookie is %q", cookie)
		}

		r.canary.Behave(rescueFault)
		rig := &trafficRig{Files: r.Files, t: t}
		rig.awaitFail(func() { caller.Send() })
	})
}
