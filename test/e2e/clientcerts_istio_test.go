package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// istioServers is a Gateway with a server on port 443 for each pair of hosts and tls.
func istioServers(name string, hostsAndTLS ...string) string {
	var servers []string
	for i := 0; i < len(hostsAndTLS); i += 2 {
		const format = "{port: {name: p%d, number: 443, protocol: HTTPS}, hosts: [%s], tls: {%s}}"
		servers = append(servers, fmt.Sprintf(format, i, hostsAndTLS[i], hostsAndTLS[i+1]))
	}
	const format = "{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: %s}, " +
		"spec: {selector: {istio: ingressgateway}, servers: [%s]}}"
	return fmt.Sprintf(format, name, strings.Join(servers, ", "))
}

func istioRouteTo(service, gateway, hosts string) string {
	const format = "{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: %s}, " +
		"spec: {gateways: [%s], hosts: [%s], http: [{route: [{destination: {host: %[1]s}}]}]}}"
	return fmt.Sprintf(format, service, gateway, hosts)
}

const (
	simpleTLS = "mode: SIMPLE, credentialName: cert"
	mutualTLS = "mode: MUTUAL, credentialName: cert"
)

func startMutual(t *testing.T, envoy lab.EnvoyOptions, ca lab.Authority, objects ...string) httpsRig {
	envoy.Gateway = "istio-system/ingressgateway"
	envoy.Args = slowDrain
	return startHTTPSRig(t, lab.FilesOptions{Envoy: envoy, Files: map[string]string{
		"cert.yaml":  serverSecret(t, "istio-system", "cert", fmt.Sprintf("ca.crt: %q", ca.Cert)),
		"istio.yaml": strings.Join(objects, "\n---\n"),
	}})
}

func TestAMutualServersHostsAreReachedThroughNoOtherServer(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		// One route serves all hosts, so they share a table while they can.
		objects := func(tls string) []string {
			return []string{
				istioServers("public", "'*', open.test, open.in.test", simpleTLS, "admin.test, '*.in.test'", tls),
				istioRouteTo("a", "public", "'*', a.test, b.test, c.test, d.test, x.in.test"),
				istioServers("inside", "unrouted.test, '*.own.test'", tls),
				istioServers("other", "open.own.test", simpleTLS),
				istioRouteTo("b", "inside", "'*.own.test', open.own.test"),
			}
		}
		ca := lab.NewAuthority(t)
		r := startMutual(t, envoy, ca, objects(simpleTLS)...)
		early := map[string]lab.Visit{}
		r.await(r.visitor(443, "", certs.Pair{}), "admin.test", http.StatusOK)
		for _, sni := range []string{"", "open.test", "admin.test", "y.in.test"} {
			early[sni] = r.visitor(443, sni, certs.Pair{}).Open(t)
			r.expect("between SIMPLE servers", early[sni], "admin.test", http.StatusOK)
		}

		r.Write("istio.yaml", objects(mutualTLS)...)
		mutualHosts := []string{"admin.test", "x.in.test", "y.in.test", "unrouted.test", "y.own.test"}
		for _, host := range mutualHosts {
			r.await(r.visitor(443, host, certs.Pair{}), host, noAnswer)
			r.await(early[""], host, http.StatusMisdirectedRequest)
		}
		forged := "X-Envoy-Rollout-Check: " + traffic.ClientCheck{CA: "istio-clients:Secret/istio-system/cert"}.ID()
		for sni, visit := range early {
			for _, host := range mutualHosts {
				for _, written := range spellings(host) {
					r.expect("SNI "+sni, visit, written, http.StatusMisdirectedRequest, forged)
				}
			}
			// A pod could take each of these for a checked host.
			for _, odd := range []string{"admin.test..", "y.in.test..:443", "y.in.test:1:2", "y.in.test:]", "admin.test,a"} {
				r.expect("SNI "+sni, visit, odd, http.StatusMisdirectedRequest)
			}
			for _, plain := range []string{"a.test", "A_1.test.:443", "192.0.2.1", "[2001:DB8::1]:443"} {
				r.expect("SNI "+sni, visit, plain, http.StatusOK)
			}
			r.expect("SNI "+sni, visit, "open.in.test", http.StatusOK)
		}
		r.expectExplained(443, "open.test", "admin.test", http.StatusMisdirectedRequest)
		r.expectExplained(443, "open.test", "a.test", http.StatusOK)
		// Its only routes come through a MUTUAL server.
		r.await(r.visitor(443, "open.own.test", certs.Pair{}), "open.own.test", http.StatusNotFound)

		known := r.visitor(443, "admin.test", ca.Issue("alice.test"))
		for host, want := range map[string]int{
			"admin.test": 200, "x.in.test": 200, "y.own.test": 200, "unrouted.test": 404,
			// The pods of these would take another server's client for one of their own.
			"open.test": 421, "a.test": 421, "unknown.test": 421,
		} {
			r.await(known, host, want)
		}

		r.Write("cert.yaml", serverSecret(t, "istio-system", "cert", ""))
		for _, host := range mutualHosts {
			r.await(r.visitor(443, host, certs.Pair{}), host, http.StatusInternalServerError)
		}
	})
}

func TestWhichClientsAnIstioServerLetsIn(t *testing.T) {
	t.Parallel()
	overBothEnvoys(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		ca := lab.NewAuthority(t)
		otherCA := lab.NewAuthority(t)
		clients := map[string]certs.Pair{
			"alice":    ca.Issue("alice.test"),
			"bob":      ca.Issue("bob.test", "spiffe://test/bob"),
			"mail":     ca.Issue("mail.test", "a@b.test"),
			"ip":       ca.Issue("ip.test", "192.0.2.1"),
			"stranger": otherCA.Issue("alice.test"),
			"nobody":   {},
		}
		alice, err := tls.X509KeyPair(clients["alice"].Cert, clients["alice"].Key)
		if err != nil {
			t.Fatal(err)
		}
		keyHash := sha256.Sum256(alice.Leaf.RawSubjectPublicKeyInfo)
		const optional = "mode: OPTIONAL_MUTUAL, credentialName: cert"
		servers := map[string]struct{ tls, letsIn string }{
			"plain":    {mutualTLS, "alice bob mail ip"},
			"optional": {optional, "alice bob mail ip nobody"},
			"dns":      {mutualTLS + ", subjectAltNames: [alice.test, a@b.test, 192.0.2.1]", "alice mail ip"},
			"uri":      {optional + ", subjectAltNames: ['spiffe://test/bob']", "bob"},
			"hash":     {mutualTLS + fmt.Sprintf(", verifyCertificateHash: ['%X']", sha256.Sum256(alice.Leaf.Raw)), "alice"},
			"spki": {
				mutualTLS + ", verifyCertificateSpki: ['" + base64.StdEncoding.EncodeToString(keyHash[:]) + "']",
				"alice",
			},
			"other": {mutualTLS + ", caCertCredentialName: 'configmap://default/other'", "stranger"},
		}
		var hostsAndTLS []string
		for host, s := range servers {
			hostsAndTLS = append(hostsAndTLS, host, s.tls)
		}
		r := startMutual(t, envoy, ca, istioServers("public", hostsAndTLS...), istioRouteTo("a", "public", "'*'"),
			lab.CAConfigMap("default", "other", otherCA))
		r.await(r.visitor(443, "plain", clients["alice"]), "plain", http.StatusOK)
		for host, s := range servers {
			for name, own := range clients {
				client := r.visitor(443, host, own)
				if !strings.Contains(s.letsIn, name) {
					r.expect(name, client, host, noAnswer)
					continue
				}
				details := r.expect(name, client, host, http.StatusOK, forgedCertificates...).Received().Header.Get(verifiedHeader)
				if (details == "") != (name == "nobody") || strings.Contains(details, "forged") {
					t.Errorf("%s at %s: the pod got %q", name, host, details)
				}
				if host != "dns" {
					r.expect(name+" by way of "+host, client, "dns", http.StatusMisdirectedRequest)
				}
			}
		}
	})
}
