package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// gatewaySecret is in the ingress gateway's namespace. The pair may be empty.
func gatewaySecret(name string, pair certs.Pair, cas ...lab.Authority) string {
	var bundle []byte
	for _, ca := range cas {
		bundle = append(bundle, ca.Cert...)
	}
	return fmt.Sprintf(`apiVersion: v1
kind: Secret
metadata: {namespace: istio-system, name: %s}
stringData: {tls.crt: %q, tls.key: %q, ca.crt: %q}`, name, pair.Cert, pair.Key, bundle)
}

// startTLSRuleRig gives the canary only what a header route and a mirror route send it.
func startTLSRuleRig(t *testing.T, own certs.Pair, clientCAs ...lab.Authority) *ruleRig {
	t.Helper()
	r := startRuleRig(t, ruleRigOptions{pods: 1, steps: []string{lab.Header, lab.Mirror}})
	r.serveTLS(own, clientCAs...)
	t.Cleanup(func() {
		for _, got := range slices.Concat(r.stable[0].Received(), r.canary[0].Received()) {
			if got.TLS == nil {
				t.Errorf("a request came as plain text: %+v", got)
				return
			}
		}
	})
	return r
}

func (r *ruleRig) serveTLS(own certs.Pair, clientCAs ...lab.Authority) {
	for _, pod := range slices.Concat(r.stable, r.canary) {
		pod.ServeTLS(lab.ServerTLS(r.t, own, clientCAs...))
	}
}

// expectTLS wants it on the base route, on the header route and on a mirror's copy.
func (r *ruleRig) expectTLS(want lab.ReceivedTLS) {
	r.t.Helper()
	path := "/" + rand.Text()
	for version, client := range map[string]lab.Client{"v1": r.client, "v2": r.client.Canary()} {
		response := client.Path(path).Send()
		if got := response.Received().TLS; response.Version != version || got == nil || *got != want {
			r.t.Fatalf("%v: want %s over %+v, got %d %s", client, version, want, response.Status, response.Body)
		}
	}
	lab.Until(r.t, fmt.Sprintf("a copy over %+v", want), func() bool {
		return slices.ContainsFunc(r.canary[0].Received(), func(got lab.Received) bool {
			return got.Mirror && got.Path == path && got.TLS != nil && *got.TLS == want
		})
	})
}

func (r *ruleRig) expectStatus(status int, clients ...lab.Client) {
	r.t.Helper()
	for _, client := range clients {
		if response := client.Send(); response.Status != status {
			r.t.Fatalf("%v: want %d, got %d %s", client, status, response.Status, response.Body)
		}
	}
}

func TestADestinationRuleVerifiesThePods(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	r := startTLSRuleRig(t, ca.Issue("shop.test", "inner.test", "spiffe://shop/app"))
	r.Write(
		"secrets.yaml",
		gatewaySecret("ca", certs.Pair{}, ca),
		gatewaySecret("other", certs.Pair{}, lab.NewAuthority(t)),
	)
	const trusted = "tls: {mode: SIMPLE, credentialName: ca"

	r.setPolicy(trusted + "}")
	r.client.Await(lab.All("v1"))
	r.expectTLS(lab.ReceivedTLS{SNI: "shop.test"})
	r.expectStatus(http.StatusOK, r.client.Host("shop.test:8080"))
	r.expectStatus(http.StatusServiceUnavailable, r.client.Host("a.shop.test"))

	for policy, sni := range map[string]string{
		trusted + ", sni: inner.test, subjectAltNames: [no.test, inner.test]}":         "inner.test",
		trusted + `, subjectAltNames: ["spiffe://shop/app"]}`:                          "shop.test",
		trusted + ", sni: unchecked.test}":                                             "unchecked.test",
		"tls: {mode: SIMPLE, insecureSkipVerify: true}":                                "shop.test",
		trusted + "}, connectionPool: {http: {h2UpgradePolicy: UPGRADE}}":              "shop.test",
		"tls: {mode: SIMPLE, caCertificates: " + writeTemp(t, "ca.pem", ca.Cert) + "}": "shop.test",
	} {
		r.setPolicy(policy)
		r.expectTLS(lab.ReceivedTLS{SNI: sni})
	}
	for policy, status := range map[string]int{
		trusted + ", subjectAltNames: [no.test]}":    http.StatusServiceUnavailable,
		"tls: {mode: SIMPLE, credentialName: other}": http.StatusServiceUnavailable,
		"tls: {mode: SIMPLE}":                        http.StatusServiceUnavailable,
		"tls: {mode: SIMPLE, credentialName: gone}":  http.StatusInternalServerError,
		"tls: {mode: ISTIO_MUTUAL}":                  http.StatusInternalServerError,
	} {
		r.setPolicy(policy)
		r.expectStatus(status, r.client, r.client.Canary())
	}

	r.setPolicies(trusted+"}", "tls: {mode: SIMPLE, credentialName: gone}")
	r.Replica.AwaitStatus(t, "default/app", "CredentialNotFound", "Secret istio-system/gone does not exist")
	r.client.Expect(lab.All("v1"))
	// The header route is off, as for a canary with no ready pod.
	r.client.Canary().Expect(lab.All("v1"))
}

func writeTemp(t *testing.T, name string, content []byte) string {
	t.Helper()
	return lab.WriteFile(t, lab.TempDir(t), name, string(content))
}

func TestADestinationRuleShowsAClientCertificate(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	clients := lab.NewAuthority(t)
	r := startTLSRuleRig(t, ca.Issue("shop.test"), clients)
	const policy = "tls: {mode: MUTUAL, credentialName: client}"
	first := clients.Issue("first")

	r.setPolicy(policy, gatewaySecret("client", first), gatewaySecret("client-cacert", certs.Pair{}, ca))
	r.expectTLS(lab.ReceivedTLS{SNI: "shop.test", Client: "first"})

	mounted := clients.Issue("mounted")
	r.setPolicy(fmt.Sprintf("tls: {mode: MUTUAL, caCertificates: %s, clientCertificate: %s, privateKey: %s}",
		writeTemp(t, "ca.pem", ca.Cert), writeTemp(t, "cert.pem", mounted.Cert), writeTemp(t, "key.pem", mounted.Key)))
	r.expectTLS(lab.ReceivedTLS{SNI: "shop.test", Client: "mounted"})

	r.setPolicy("tls: {mode: MUTUAL, credentialName: stranger}", gatewaySecret("stranger", ca.Issue("stranger"), ca))
	r.expectStatus(http.StatusServiceUnavailable, r.client, r.client.Canary())

	r.setPolicy(policy, gatewaySecret("client", certs.Pair{Cert: first.Cert, Key: mounted.Key}, ca))
	r.expectStatus(http.StatusInternalServerError, r.client, r.client.Canary())
	r.Replica.AwaitStatus(t, "default/app", "CredentialNotFound", "are not a key pair")
}

func TestADestinationRulesSecretIsRotatedUnderLoad(t *testing.T) {
	t.Parallel()
	oldCA := lab.NewAuthority(t)
	newCA := lab.NewAuthority(t)
	r := startTLSRuleRig(t, oldCA.Issue("shop.test"), oldCA, newCA)
	// Only a new connection shows which certificates are in use.
	r.setPolicy("tls: {mode: MUTUAL, credentialName: client}, connectionPool: {http: {maxRequestsPerConnection: 1}}")
	rotate := func(client string, cas ...lab.Authority) {
		t.Helper()
		updates := r.Envoy.Stat(t, "sds.", "update_success")
		r.Write("secret.yaml", gatewaySecret("client", cas[0].Issue(client), cas...))
		lab.Until(t, "the certificate "+client+", and its CAs", func() bool {
			got := r.client.Send().Received().TLS
			return got != nil && got.Client == client && r.Envoy.Stat(t, "sds.", "update_success") >= updates+2
		})
		r.expectTLS(lab.ReceivedTLS{SNI: "shop.test", Client: client})
	}
	rotate("first", oldCA)
	clusters := r.Envoy.Stat(t, "cluster_manager.cluster_added")
	r.client.Load()
	load := r.client.Canary().Load()

	rotate("second", newCA, oldCA)
	r.serveTLS(newCA.Issue("shop.test"), newCA)
	load.More(10)
	rotate("third", newCA)
	load.More(10)
	if now := r.Envoy.Stat(t, "cluster_manager.cluster_added"); now != clusters {
		t.Errorf("the rotations added %d clusters", now-clusters)
	}
}
