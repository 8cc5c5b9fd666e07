package e2e

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const noSettings = "gateways: {default: {}}"

func policyExample(t *testing.T, heading, address string) string {
	t.Helper()
	return settingsExample(t, "policies.md", heading, address)
}

// loginExample has no time-out that a loaded machine could reach.
func loginExample(t *testing.T, server *authServer) string {
	t.Helper()
	example := policyExample(t, "External authorisation", server.address())
	return strings.Replace(example, "timeout: 2s", "timeout: 120s", 1)
}

func TestAPolicyHoldsInMidRollout(t *testing.T) {
	t.Parallel()
	onSlowDrainingEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		r := startAccess(t, envoy, noSettings, "")
		before := r.connect()
		// The filter denies by its own config, so this fails if it runs for a moment on a route that has no policy.
		open := r.client.Host(accessHosts[2]).Path("/open").LoadAt(1, 0)
		r.configure(loginExample(t, startAuthServer(t)))
		r.choose(policyFilter("login"))
		r.awaitAdmin(r.client, http.StatusForbidden)
		open.Stop()

		r.expectDenied(r.client, http.StatusForbidden)
		user := r.client.With("Authorization", "Bearer good")
		r.expectAllowed(user)
		for _, host := range accessHosts {
			before.expect(host, "/admin/denied", http.StatusInternalServerError)
			before.expect(host, "/open", http.StatusOK)
		}
		r.expectNoneReached()

		if envoy.Tool != oldestEnvoy {
			r.canary.Behave(lab.Behaviour{Status: http.StatusInternalServerError, Path: "/admin"})
			user.Path("/admin/rescued").Expect(lab.All("v1"))
			r.expectDenied(r.client, http.StatusForbidden)
		}
	})
}

// neverPasses asks for /admin on every host until it is stopped. expectNoneReached then tells whether one got through.
func (r *accessRig) neverPasses() (stop func()) {
	var stopped atomic.Bool
	var wg sync.WaitGroup
	for _, host := range accessHosts {
		c := lab.NewClient(r.t, host, r.address).Path("/admin/denied")
		wg.Go(func() {
			for !stopped.Load() {
				_, _ = c.Do()
				_, _ = c.With("Connection", "close").Do()
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		wg.Wait()
	}
	r.t.Cleanup(stop)
	return stop
}

func TestNoEditOfTheSettingsOpensARoute(t *testing.T) {
	t.Parallel()
	onSlowDrainingEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		staff := policyExample(t, "Policies by route", "")
		r := startAccess(t, envoy, staff, policyFilter("staff-only"))
		member := r.client.With("x-team", "staff")
		r.expectDenied(r.client, http.StatusForbidden)
		r.expectAllowed(member)
		stop := r.neverPasses()

		listeners := r.Envoy.Stat(t, "listener_manager.listener_modified")
		r.configure(strings.Replace(staff, "exact: staff", "exact: admins", 1))
		r.awaitAdmin(member, http.StatusForbidden)
		r.configure(strings.Replace(staff, "staff-only:", "renamed:", 1))
		r.awaitAdmin(member, http.StatusInternalServerError)
		r.Replica.AwaitStatus(t, "default/app", "UnknownPolicy", `has no policy "staff-only"`)
		r.choose(policyFilter("renamed"))
		r.awaitAdmin(member, http.StatusOK)
		r.choose(policyFilter("staff-only"))
		r.awaitAdmin(member, http.StatusInternalServerError)
		if now := r.Envoy.Stat(t, "listener_manager.listener_modified"); now != listeners {
			t.Errorf("choosing and editing policies changed a listener %d times", now-listeners)
		}

		// The same name, for a filter of another type and then of another name.
		login := strings.NewReplacer("login:", "staff-only:", "- name: authz\n      disabled", "- name: rbac\n      disabled",
			"{authz: {}}", "{rbac: {}}").Replace(loginExample(t, startAuthServer(t)))
		r.configure(login)
		r.awaitAdmin(r.client.With("Authorization", "Bearer good"), http.StatusOK)
		r.configure(
			strings.ReplaceAll(strings.Replace(staff, "name: rbac", "name: other", 1), "\n        rbac:", "\n        other:"),
		)
		r.awaitAdmin(member, http.StatusOK)

		r.configure(strings.Replace(staff, "name: rbac", "name: other", 1))
		r.awaitAdmin(member, http.StatusInternalServerError)
		r.Replica.AwaitStatus(t, "default/app", "PolicyUnusable", `the filter "rbac"`)
		r.configure(noSettings)
		r.Replica.AwaitStatus(t, "default/app", "UnknownPolicy")
		stop()
		r.expectDenied(member, http.StatusInternalServerError)
	})
}

func TestAProxyThatRejectedAFilterRefusesItsRoutes(t *testing.T) {
	t.Parallel()
	r := startAccess(t, lab.EnvoyOptions{}, noSettings, "")
	r.configure(policyExample(t, "Policies by route", "") + `    accessLog: {fields: {bad: "%NO_SUCH_COMMAND%"}}`)
	lab.Until(t, "the rejection", func() bool { return r.Envoy.Stat(t, "lds.update_rejected") > 0 })
	r.choose(policyFilter("staff-only"))
	r.awaitAdmin(r.client, http.StatusInternalServerError)
	r.expectDenied(r.client.With("x-team", "staff"), http.StatusInternalServerError)
}

func TestARolloutsHostsTakeAPolicy(t *testing.T) {
	t.Parallel()
	e := startEdge(t, policyExample(t, "Policies by route", ""), lab.EnvoyOptions{})
	choose := func(field string) {
		e.Write("app.yaml", lab.Rollout{
			Steps:  []string{lab.Header, lab.Mirror, lab.Pause},
			Config: `{hosts: [` + edgeHost + `, "*.wild.test"], ` + field + `}`,
			Status: "{stableRS: aaa, currentPodHash: bbb, currentStepIndex: 2}",
		}.YAML())
	}
	for _, step := range []struct {
		field           string
		stranger, staff int
	}{
		{"policies: [staff-only]", http.StatusForbidden, http.StatusOK},
		{"policy: staff-only", http.StatusInternalServerError, http.StatusInternalServerError},
		{"policies: []", http.StatusOK, http.StatusOK},
	} {
		choose(step.field)
		for _, host := range []string{edgeHost, "a.wild.test"} {
			e.Host(host).Canary().AwaitStatus(step.stranger)
			e.Host(host).With("x-team", "staff").AwaitStatus(step.staff)
		}
	}
}

func TestRulesMovedIntoABareFilterOpenNoOldConnection(t *testing.T) {
	t.Parallel()
	onSlowDrainingEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		r := startAccess(t, envoy, policyExample(t, "Policies by route", ""), policyFilter("staff-only"))
		before := r.connect()
		r.configure(
			settingsOfDefault(`policies: {staff-only: {rbac: {}}}, filters: [{name: rbac, disabled: true, typed_config: {
			"@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC, rules: {action: ALLOW}}}]`),
		)
		r.awaitAdmin(r.client.With("x-team", "staff"), http.StatusForbidden)
		lab.Until(t, "both tables", func() bool {
			return !strings.Contains(r.Envoy.Get(t, "/config_dump?resource=dynamic_route_configs"), "x-team")
		})
		for _, host := range accessHosts {
			before.expect(host, "/admin/denied", http.StatusInternalServerError)
		}
	})
}
