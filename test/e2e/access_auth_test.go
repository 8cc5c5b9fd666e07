package e2e

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func authFilter(fields string) string {
	return "{type: ExternalAuth, externalAuth: {backendRef: {name: authz, port: 80}, " + fields + "}}"
}

// Each protocol's filter, with nothing optional.
var plainAuthFilters = map[string]string{
	"HTTP": authFilter("protocol: HTTP, http: {}"),
	"gRPC": authFilter("protocol: GRPC, grpc: {}"),
}

func TestExternalAuthHoldsInMidRollout(t *testing.T) {
	t.Parallel()
	for protocol, filter := range plainAuthFilters {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			onSlowDrainingEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) { externalAuthHolds(t, envoy, filter) })
		})
	}
}

func externalAuthHolds(t *testing.T, envoy lab.EnvoyOptions, filter string) {
	r := startAccess(t, envoy, noSettings, "")
	before := r.connect()
	user := r.client.With("Authorization", "Bearer good")
	r.choose(filter)
	r.awaitAdmin(user, http.StatusInternalServerError)
	r.Replica.AwaitStatus(t, "default/app", "there is no Service default/authz")

	server := startAuthServer(t)
	r.Write("authz.yaml", server.manifests())
	r.awaitAdmin(user, http.StatusOK)
	r.expectDenied(r.client, http.StatusForbidden)
	r.expectAllowed(user)
	for _, host := range accessHosts {
		before.expect(host, "/admin/denied", http.StatusForbidden)
		before.expect(host, "/open", http.StatusOK)
	}
	if refusals := r.Envoy.Stat(t, "cluster.rollout", "upstream_rq_4xx"); refusals != 0 {
		t.Errorf("%d refusals count as answers of the Rollout's pods", refusals)
	}

	status, got := r.post("/admin/allowed", strings.NewReader("[1, 2, 3]"))
	for name, want := range map[string]string{
		"X-User": "ann", "X-Rollout-Mirror": "", "X-Envoy-Max-Retries": "",
		"Content-Length": "9", "Content-Type": "application/json",
	} {
		if got.Header.Get(name) != want {
			t.Errorf("status %d, and the pod got %s: %q, want %q", status, name, got.Header.Get(name), want)
		}
	}
	if got.Host != accessHosts[2] || server.lastQuestion().body != "" {
		t.Errorf("the pod got the host %s, and the server %+v", got.Host, server.lastQuestion())
	}

	if envoy.Tool != oldestEnvoy {
		r.canary.Behave(lab.Behaviour{Status: http.StatusInternalServerError, Path: "/admin"})
		user.Path("/admin/rescued").Expect(lab.All("v1"))
	}
	_ = server.server.Close()
	r.expectDenied(user, http.StatusServiceUnavailable)
	if changes := r.Envoy.Stat(t, "listener_manager.listener_modified"); changes != 0 {
		t.Errorf("a listener changed %d times", changes)
	}
}

func TestExternalAuthSendsAndCopiesWhatItLists(t *testing.T) {
	t.Parallel()
	onSlowDrainingEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		r := startAccess(t, envoy, noSettings, "")
		server := startAuthServer(t)
		r.Write("authz.yaml", server.manifests())
		user := r.client.With("Authorization", "Bearer good").
			With("Cookie", "a=b").
			With("X-Other", "c").
			With("X-User", "root")
		expectSent := func(path, cookie string) lab.Received {
			t.Helper()
			got := user.Path("/admin/allowed?q=1").AwaitStatus(http.StatusOK).Received()
			if q := server.lastQuestion(); q.path != path || q.header.Get("Cookie") != cookie || q.header.Get("X-Other") != "" {
				t.Errorf("the server was asked %+v", q)
			}
			return got
		}

		example, err := yaml.YAMLToJSON([]byte(policyExample(t, "The ExternalAuth filter", "")))
		if err != nil {
			t.Fatal(err)
		}
		r.choose(string(example))
		r.awaitAdmin(r.client, http.StatusForbidden)
		got := expectSent("/check/admin/allowed?q=1", "a=b")
		if strings.Join(got.Header["X-User"], ",") != "ann" || got.Header.Get("X-Group") != "" {
			t.Errorf("the pod got %v", got.Header)
		}
		if r.client.Path("/admin").Send().Header.Get("WWW-Authenticate") != "Bearer" {
			t.Error("the refusal lacks the server's headers")
		}

		// The server sets no x-other.
		r.choose(authFilter("protocol: HTTP, http: {allowedResponseHeaders: [X-Other, x-group, host, authorization]}"))
		lab.Until(t, "the new list", func() bool {
			got = user.Host(accessHosts[2]).Path("/admin/allowed").Send().Received()
			return got.Header.Get("X-Group") == "staff"
		})
		if got.Header.Get("X-Other") != "" || got.Host != accessHosts[2] {
			t.Errorf("the pod got %+v", got)
		}

		r.choose(authFilter("protocol: GRPC, grpc: {allowedHeaders: [Authorization]}, forwardBody: {maxSize: 5}"))
		user = lab.NewClient(t, accessHosts[2], r.address).With("Authorization", "Bearer good")
		lab.Until(t, "the limit", func() bool {
			status, _ := r.post("/admin/long", strings.NewReader("123456"))
			return status == http.StatusRequestEntityTooLarge
		})
		status, _ := r.post("/admin/long", io.MultiReader(strings.NewReader(strings.Repeat("x", 100_000))))
		if status != http.StatusRequestEntityTooLarge {
			t.Errorf("a long body of undeclared length got %d", status)
		}
		status, _ = r.post("/admin/allowed", strings.NewReader("12345"))
		if q := server.lastQuestion(); status != http.StatusOK || q.body != "12345" || q.header.Get("Content-Type") != "" {
			t.Errorf("got %d, and the server was asked %+v", status, q)
		}
		if _, err := user.Path("/admin/allowed").WebSocket()(); err != nil {
			t.Errorf("a WebSocket: %v", err)
		}
	})
}

func TestExternalAuthOutlivesOneOfItsPods(t *testing.T) {
	t.Parallel()
	for protocol, filter := range plainAuthFilters {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			r := startAccess(t, lab.EnvoyOptions{}, noSettings, filter)
			server := startAuthServer(t)
			// Nothing listens at the second address.
			r.Write(
				"authz.yaml",
				strings.Replace(server.manifests(), "endpoints: [", "endpoints: [{addresses: ["+lab.IP(t)+"]}, ", 1),
			)
			r.awaitAdmin(r.client, http.StatusForbidden)
			r.expectAllowed(r.client.With("Authorization", "Bearer good"))
		})
	}
}

func TestExternalAuthAsksOnlyTheStablePodsOfARollout(t *testing.T) {
	t.Parallel()
	filter := strings.Replace(authFilter("protocol: HTTP, http: {path: /check}"), "authz", "app", 1)
	r := startAccess(t, lab.EnvoyOptions{}, noSettings, filter)
	r.expectAllowed(r.client)
	isQuestion := func(got lab.Received) bool { return strings.HasPrefix(got.Path, "/check/") }
	stable := slices.ContainsFunc(r.stable.Received(), isQuestion)
	canary := slices.ContainsFunc(r.canary.Received(), isQuestion)
	if !stable || canary {
		t.Errorf("stable was asked: %v, and the canary: %v", stable, canary)
	}
}

func TestExternalAuthFollowsItsServersBackendTLSPolicy(t *testing.T) {
	t.Parallel()
	r := startAccess(t, lab.EnvoyOptions{}, noSettings, plainAuthFilters["HTTP"])
	ca := lab.NewAuthority(t)
	server := lab.StartBackend(t, "authz")
	server.ServeTLS(lab.ServerTLS(t, ca.Issue("authz.internal")))
	objects := (&authServer{ip: server.IP}).manifests()
	policyFor := func(hostname string) string {
		return strings.Replace(tlsPolicyFor(hostname, "ca"), "Service, name: stable", "Service, name: authz", 1)
	}

	r.Write("authz.yaml", objects, lab.CAConfigMap("default", "ca", ca), policyFor("authz.internal"))
	r.awaitAdmin(r.client, http.StatusOK)
	r.Write("authz.yaml", objects, lab.CAConfigMap("default", "ca", ca), policyFor("other.internal"))
	r.awaitAdmin(r.client, http.StatusServiceUnavailable)
	r.Write("authz.yaml", objects, policyFor("authz.internal"))
	r.awaitAdmin(r.client, http.StatusInternalServerError)
	for _, got := range server.Received() {
		if got.TLS == nil {
			t.Errorf("the server was asked in plain text: %+v", got)
		}
	}
}
