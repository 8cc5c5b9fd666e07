package istio

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func forHTTPS(hosts, tls string) string {
	return "{port: {number: 443, protocol: HTTPS}, hosts: [" + hosts + "], tls: {" + tls + "}}"
}

func TestWhereAMutualServerFindsItsCA(t *testing.T) {
	for tls, want := range map[string]string{
		"credentialName: both":                                                 "Secret/istio-system/both",
		"credentialName: generic":                                              "Secret/istio-system/generic",
		"credentialName: split":                                                "Secret/istio-system/split-cacert",
		"credentialNames: [split, both]":                                       "Secret/istio-system/split-cacert",
		"credentialName: both, insecureSkipVerify: false":                      "Secret/istio-system/both",
		"credentialName: both, caCertCredentialName: ca":                       "Secret/istio-system/ca",
		"credentialName: both, caCertCredentialName: ca-cacert":                "Secret/istio-system/ca",
		"credentialName: pair, caCertCredentialName: 'kubernetes://ca'":        "Secret/istio-system/ca",
		"credentialName: pair, caCertCredentialName: 'configmap://shop/roots'": "ConfigMap/shop/roots",
	} {
		got := read(options(t), append(credentials(t), load(t, gatewayWith(forHTTPS("a.test", "mode: MUTUAL, "+tls)))...))
		if len(got.Problems) > 0 {
			t.Errorf("%s: %v", tls, got.Problems)
		} else if ca := got.Gateways[0].Listeners[0].TLS[0].Clients.CA; ca != "istio-clients:"+want {
			t.Errorf("%s: the CA is %s, want %s", tls, ca, want)
		}
	}
}

func TestClientsAreVerifiedByCacertWhereASecretHasBothKeys(t *testing.T) {
	own := keyPair(t)
	clients := keyPair(t).Chain
	planner := plan(t, only(options(t)), gatewayWith(forHTTPS("a.test", "mode: MUTUAL, credentialName: s")),
		secret("istio-system/s", "tls.crt", string(own.Chain), "tls.key", string(own.Key),
			"ca.crt", string(own.Chain), "cacert", string(clients)))
	got := planner.Plan("istio-system/ingressgateway").Credentials
	if len(got) != 1 || !bytes.Equal(got[0].CA, clients) {
		t.Errorf("the credentials are %+v", got)
	}
}

func TestAServerWhoseClientsCannotBeCheckedIsRefused(t *testing.T) {
	const mutual = "mode: MUTUAL, credentialName: both, "
	const simple = "mode: SIMPLE, credentialName: both, "
	pair := keyPair(t)
	objects := append(credentials(t), load(
		t,
		web,
		shop("{"+toWeb+"}"),
		secret(
			"istio-system/emptied",
			"tls.crt",
			string(pair.Chain),
			"tls.key",
			string(pair.Key),
			"ca.crt",
			string(pair.Chain),
		),
		secret("istio-system/emptied-cacert", "ca.pem", "misnamed"),
		secret("istio-system/inline-list", "ca.crt", string(pair.Chain)+"-----BEGIN X509 CRL-----"),
	)...)
	for tls, want := range map[string]string{
		"mode: MUTUAL, credentialName: pair":                               "CredentialNotFound .credentialName",
		"mode: OPTIONAL_MUTUAL, credentialNames: [pair, both]":             "CredentialNotFound .credentialNames",
		"mode: MUTUAL, credentialName: emptied":                            "CredentialNotFound .credentialName",
		mutual + "caCertCredentialName: gone":                              "CredentialNotFound .caCertCredentialName",
		mutual + "caCertCredentialName: garbage":                           "CredentialNotFound .caCertCredentialName",
		mutual + "caCertCredentialName: revokes":                           "CredentialNotFound .caCertCredentialName",
		mutual + "caCertCredentialName: inline-list":                       "CredentialNotFound .caCertCredentialName",
		mutual + "caCertCredentialName: shop/in-shop":                      "InvalidIstioField .caCertCredentialName",
		mutual + "caCertCredentialName: 'configmap://other/roots'":         "InvalidIstioField .caCertCredentialName",
		mutual + "subjectAltNames: ['']":                                   "InvalidIstioField .subjectAltNames[0]",
		mutual + `subjectAltNames: [a, "b\nc"]`:                            "InvalidIstioField .subjectAltNames[1]",
		mutual + "subjectAltNames: [" + strings.Repeat("a,", 10_001) + "]": "InvalidIstioField ",
		mutual + "verifyCertificateSpki: [abcd]":                           "InvalidIstioField .verifyCertificateSpki[0]",
		mutual + "verifyCertificateHash: [abcd]":                           "InvalidIstioField .verifyCertificateHash[0]",
		mutual + "insecureSkipVerify: true":                                "UnsupportedIstioField .insecureSkipVerify",
		mutual + "caCrl: /crl":                                             "UnsupportedIstioField .caCrl",
		mutual + "caCertificates: /ca":                                     "UnsupportedIstioField .caCertificates",
		"mode: ISTIO_MUTUAL":                                               "UnsupportedIstioField .mode",
		simple + "subjectAltNames: [a]":                                    "InvalidIstioField .subjectAltNames",
		simple + "caCertCredentialName: ca":                                "InvalidIstioField .caCertCredentialName",
		simple + "verifyCertificateSpki: [a]":                              "InvalidIstioField .verifyCertificateSpki",
		simple + "verifyCertificateHash: [a]":                              "InvalidIstioField .verifyCertificateHash",
	} {
		t.Run(fmt.Sprintf("%.90s", tls), func(t *testing.T) {
			gateway := gatewayWith(forHTTPS("'*'", simple) + "," + forHTTPS("shop.test", tls))
			code, field, _ := strings.Cut(want, " ")
			expect(t, read(options(t), slices.Concat(objects, load(t, gateway))),
				lines{"443 shop.test -> 500", "443 shop.test -> shop/web:8080*1"},
				lines{"error " + code + " IstioGateway spec.servers[1].tls" + field})
		})
	}
}

func TestServersThatCheckClientsDifferentlyShareNoHost(t *testing.T) {
	simple := forHTTPS("shop.test", "mode: SIMPLE, credentialName: both")
	mutual := forHTTPS("shop.test", "mode: MUTUAL, credentialName: both")
	for _, servers := range []string{simple + "," + mutual, mutual + "," + simple} {
		got := read(options(t), append(credentials(t), load(t, web, shop("{"+toWeb+"}"), gatewayWith(servers))...))
		isRefused := describe(got.Routes)[0] == "443 shop.test -> 500"
		if !isRefused || len(got.Problems) != 1 || got.Problems[0].Code != IstioServerConflict {
			t.Errorf("%s: got %v and %v", servers, describe(got.Routes), got.Problems)
		}
	}
}

func TestAGatewayIsWithheldWhileItsClientsCAIsInDoubt(t *testing.T) {
	planner := rollout.NewPlanner(only(options(t)))
	gateway := gatewayWith(forHTTPS("a.test", "mode: MUTUAL, credentialName: both"))
	for _, o := range append(credentials(t), load(t, gateway)...) {
		planner.Put(o)
	}
	marker := input.Meta{Ref: input.Ref{Kind: input.KindUnread, ID: input.ID{Name: string(input.KindSecret)}}}
	for missing, want := range map[string]bool{`[]`: true, `[{"namespace": "istio-system", "name": "both-cacert"}]`: false} {
		planner.Put(&input.Document{Meta: marker, Spec: []byte(missing)})
		planner.Flush()
		if got := planner.Gateways()[0].Withheld; got != want {
			t.Errorf("with %s known to be missing, withheld is %t", missing, got)
		}
	}
}
