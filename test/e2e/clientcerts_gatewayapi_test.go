package e2e

import (
	"crypto/tls"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

var forgedCertificates = []string{verifiedHeader + ": Subject=\"CN=forged\"", unverifiedHeader + ": forged"}

// frontendGateway has HTTPS on 443, 444 and 445. By default it trusts the ConfigMaps in cas, on 444 anyone, and on 445
// it asks for nothing. With no cas, it has no tls.frontend.
func frontendGateway(cas ...string) string {
	spec := httpsListeners("*", "*:444", "*:445")
	if len(cas) > 0 {
		refs := "caCertificateRefs: [{group: '', kind: ConfigMap, name: " +
			strings.Join(cas, "}, {group: '', kind: ConfigMap, name: ") + "}]"
		spec += ", tls: {frontend: {default: {validation: {" + refs + "}}, perPort: [{port: 445, tls: {}}," +
			"{port: 444, tls: {validation: {mode: AllowInsecureFallback, " + refs + "}}}]}}"
	}
	return gatewayObject("Gateway", "public", spec)
}

func startFrontend(t *testing.T, envoy lab.EnvoyOptions, ca lab.Authority, gateway string) httpsRig {
	envoy.Gateway = "default/public"
	envoy.Args = slowDrain
	return startHTTPSRig(t, lab.FilesOptions{Envoy: envoy, Files: map[string]string{
		"cert.yaml":    serverSecret(t, "default", "cert", ""),
		"ca.yaml":      lab.CAConfigMap("default", "ca", ca),
		"route.yaml":   routeToA("app", "shop.test, '*.shop.test'"),
		"gateway.yaml": gateway,
	}})
}

func TestAGatewayChecksItsClients(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		ca := lab.NewAuthority(t)
		good := ca.Issue("alice.test", "spiffe://test/alice")
		bad := lab.NewAuthority(t).Issue("alice.test")
		r := startFrontend(t, envoy, ca, frontendGateway())
		anonymous := r.visitor(443, "shop.test", certs.Pair{})
		anonymous.Sessions = tls.NewLRUClientSessionCache(1)
		r.await(anonymous, "shop.test", http.StatusOK)
		early := anonymous.Open(t)
		r.expect("before the check", early, "shop.test", http.StatusOK)
		if !early.ConnectionState().DidResume {
			t.Error("a port with no check does not resume sessions")
		}

		r.Write("gateway.yaml", frontendGateway("ca"))
		r.await(anonymous, "shop.test", noAnswer)
		for _, host := range []string{"shop.test", "a.shop.test", "SHOP.test.:443"} {
			r.await(early, host, http.StatusMisdirectedRequest)
		}
		r.await(r.visitor(443, "shop.test", good), "shop.test", http.StatusOK)
		r.expect("another CA", r.visitor(443, "shop.test", bad), "shop.test", noAnswer)
		r.expect("no SNI", r.visitor(443, "", certs.Pair{}), "shop.test", noAnswer)

		got := r.expect("a valid one", r.visitor(443, "", good), "shop.test", http.StatusOK, forgedCertificates...).Received()
		details := strings.Join(got.Header.Values(verifiedHeader), "\n")
		for _, want := range []string{"Hash=", `Subject="CN=alice.test"`, "URI=spiffe://test/alice", "DNS=alice", "Cert="} {
			if !strings.Contains(details, want) || strings.Contains(details, "forged") || got.Header[unverifiedHeader] != nil {
				t.Errorf("the pod got %v, want %s and nothing forged", got.Header, want)
			}
		}

		lab.Until(t, "port 444 to ask for a certificate", func() bool {
			return r.visitor(444, "", bad).Get("shop.test").Received().Header[unverifiedHeader] != nil
		})
		for _, own := range []certs.Pair{good, bad, {}} {
			for port, want := range map[int]string{444: string(own.Cert), 445: ""} {
				client := r.visitor(port, "", own)
				got := r.expect("anyone", client, "shop.test", http.StatusOK, forgedCertificates...).Received().Header
				shown, _ := url.PathUnescape(got.Get(unverifiedHeader))
				if shown != want || got[verifiedHeader] != nil || (want == "" && got[unverifiedHeader] != nil) {
					t.Errorf("port %d: the pod got %v, want only the certificate %q", port, got, want)
				}
			}
		}
	})
}

func TestTheClientsCAChanges(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		oldCA := lab.NewAuthority(t)
		newCA := lab.NewAuthority(t)
		r := startFrontend(t, envoy, oldCA, frontendGateway("ca"))
		older := r.visitor(443, "shop.test", oldCA.Issue("old.test"))
		newer := r.visitor(443, "shop.test", newCA.Issue("new.test"))
		r.await(older, "shop.test", http.StatusOK)
		held := older.Open(t)
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			resuming := older
			resuming.MaxVersion = version
			resuming.Sessions = tls.NewLRUClientSessionCache(1)
			r.expect("a first session", resuming, "shop.test", http.StatusOK)
			if resuming.Open(t).ConnectionState().DidResume {
				t.Errorf("a session of %s was resumed, so its certificate was not verified", tls.VersionName(version))
			}
		}

		r.Write("next.yaml", lab.CAConfigMap("default", "next", newCA))
		r.Write("gateway.yaml", frontendGateway("ca", "next"))
		r.await(newer, "shop.test", http.StatusOK)
		r.expect("both CAs", older, "shop.test", http.StatusOK)
		r.Write("ca.yaml", lab.CAConfigMap("default", "ca", lab.NewAuthority(t)))
		r.await(older, "shop.test", noAnswer)
		r.expect("from before the rotation", held, "shop.test", http.StatusOK)
		if changed := r.Envoy.Stat(t, "listener_manager.listener_modified"); changed != 0 {
			t.Errorf("%d listeners changed, which drains their connections", changed)
		}

		r.Remove("ca.yaml")
		r.Replica.AwaitStatus(t, "", "CACertificateRefInvalid")
		r.expect("one CA is left", newer, "shop.test", http.StatusOK)
		r.Remove("next.yaml")
		lab.Until(t, "the ports to close", func() bool { return r.Envoy.Stat(t, "listener_manager.listener_removed") == 2 })
		lab.Until(t, "the open connection to get nothing", func() bool { return held.Get("shop.test").Version == "" })
		r.expect("the port with no check", r.visitor(445, "", certs.Pair{}), "shop.test", http.StatusOK)

		r.Write("ca.yaml", lab.CAConfigMap("default", "ca", oldCA))
		r.await(older, "shop.test", http.StatusOK)
		r.expect("the deleted CA", newer, "shop.test", noAnswer)
		r.expect("no certificate", r.visitor(443, "", certs.Pair{}), "shop.test", noAnswer)
	})
}
