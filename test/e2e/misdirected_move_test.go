package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// A host is on its old table for a moment after that has forgotten it, and may be on its new one before that knows it.
func TestAnHTTPSHostMovesBetweenTablesAndLosesNoRequest(t *testing.T) {
	t.Parallel()
	for name, listeners := range map[string]string{
		"a listener each":      "own.test a.w.test b.w.test c.w.test d.w.test e.w.test",
		"the others share one": "own.test *.w.test",
		"the others take any":  "own.test *",
		"two wildcards":        "*.test *.w.test",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) { httpsHostMoves(t, envoy, listeners) })
		})
	}
}

func httpsHostMoves(t *testing.T, envoy lab.EnvoyOptions, listeners string) {
	ca := lab.NewAuthority(t)
	pair := ca.Issue("own.test")
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: cert}, stringData: {tls.crt: %q, tls.key: %q}}"
	envoy.Gateway = "default/public"
	r := startHTTPSRig(t, lab.FilesOptions{Envoy: envoy, Files: map[string]string{
		"cert.yaml":    fmt.Sprintf(secret, pair.Cert, pair.Key),
		"gateway.yaml": gatewayObject("Gateway", "public", httpsListeners(strings.Fields(listeners)...)),
		"route.yaml":   routeToA("app", "own.test, a.w.test, b.w.test, c.w.test, d.w.test, e.w.test"),
	}})
	client := lab.NewClient(t, "own.test", fmt.Sprint(r.ip, ":", 443+gatewayOffset)).Trusting(ca)
	client.AwaitStatus(http.StatusOK)
	load := client.LoadAt(4, 0)
	awaitService := func(want string) {
		lab.Until(t, "the Service "+want, func() bool { return client.Path("/more").Send().Version == want })
	}
	for range 3 {
		// With a second route, the host has other rules than the rest.
		r.Write("more.yaml", gatewayObject("HTTPRoute", "more", `parentRefs: [{name: public}], hostnames: [own.test],
			rules: [{matches: [{path: {value: /more}}], backendRefs: [{name: b, port: 80}]}]`))
		awaitService("b")
		r.Remove("more.yaml")
		awaitService("a")
	}
	load.Stop()
}
