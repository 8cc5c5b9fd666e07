package e2e

import (
	"net/http"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestAPortChangesProtocolOnARunningProxy(t *testing.T) {
	t.Parallel()
	const asHTTP = "{name: db, protocol: HTTP, port: 5432}"
	web := gatewayObject("HTTPRoute", "web", "parentRefs: [{name: public}], rules: [{"+bothServices+"}]")
	// The oldest Envoy never asks for the scopes of a first HTTP listener that comes after its start.
	for name, envoy := range map[string]lab.EnvoyOptions{"delta": {}, "sotw": {SotW: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startForwardRig(t, envoy, tcpListener, tcpRouteTo(bothServices), web)
			db := newConnections(r.client("db", 5432))
			db.Await(lab.All("v1"))
			for _, listener := range []string{asHTTP, tcpListener, asHTTP, tcpListener} {
				r.Write("gateway.yaml", publicWith(listener))
				lab.Until(t, listener, func() bool {
					got, err := db.Do()
					wasRouted := got.Received().Header.Get("X-Request-Id") != ""
					return err == nil && got.Status == http.StatusOK && wasRouted == (listener == asHTTP)
				})
				r.Replica.AwaitStatus(t, "default/app", "all up to date")
				lab.Until(t, "the old chain to go", func() bool { return r.Envoy.Stat(t, "chains_draining") == 0 })
			}
			r.Write("rollout.yaml", forwardedRollout("", 100))
			db.Await(lab.All("v2"))
			r.Replica.AwaitStatus(t, "default/app", "all up to date")
		})
	}
}

// A browser reuses a connection for any name that its certificate covers.
func TestHTTPSTakesNoRequestForTheNameOfATLSListener(t *testing.T) {
	t.Parallel()
	const listeners = `{name: db, protocol: TLS, port: 443, tls: {mode: Passthrough}, hostname: db.shop.test},
		{name: web, protocol: HTTPS, port: 443, hostname: "*.shop.test", tls: {certificateRefs: [{name: cert}]}}`
	web := gatewayObject("HTTPRoute", "web", "parentRefs: [{name: public}], rules: [{"+bothServices+"}]")
	r := startForwardRig(t, lab.EnvoyOptions{}, listeners, web, tlsRouteFor("db"))
	r.client("www.shop.test", 443).Trusting(r.gatewayCA).Await(lab.All("v1"))
	reused := r.client("www.shop.test", 443).Trusting(r.gatewayCA).Host("db.shop.test")
	if got := reused.Send().Status; got != http.StatusMisdirectedRequest {
		t.Errorf("got %d, want 421", got)
	}
}
