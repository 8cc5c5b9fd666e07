package gatewayapi

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var p256 = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))

// secret holds a certificate for certified, and key.
func secret(namespace, name string, certified, key crypto.Signer, names ...string) string {
	template := &x509.Certificate{DNSNames: names}
	encode := func(kind string, der []byte) string {
		return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return fmt.Sprintf(
		"{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {namespace: %s, name: %s}, data: {tls.crt: %s, tls.key: %s}}",
		namespace,
		name,
		encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, certified.Public(), certified))),
		encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
	)
}

const https = "port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: cert}]}"

var cert = secret("default", "cert", p256, p256, "a.test")

func TestListenersShareAPortBySNI(t *testing.T) {
	r := readWith(
		t,
		Options{PortOffset: 8000},
		cert,
		secret("vault", "wild", p256, p256, "*.test"),
		object(
			"ReferenceGrant",
			"vault/g",
			"from: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: default}], to: [{group: '', kind: Secret}]",
		),
		gatewayWith(`{name: a, hostname: a.test, `+https+`}, {name: plain, port: 80, protocol: HTTP},
		 {name: any, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: wild, namespace: vault}, {name: gone}, {name: cert}]}},
		 {name: broken, hostname: b.test, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: cert, namespace: other}]}}`),
		httpRoute("r", "rules: [{"+toWeb+"}]"),
	)
	own := input.ID{Namespace: "default", Name: "cert"}
	same(
		t,
		"listeners",
		r.Gateways[0].Listeners,
		[]traffic.Listener{{Port: 8080}, {Port: 8443, Isolated: true, TLS: []traffic.TLSServer{
			{
				Name:    "*",
				Secrets: []input.ID{{Namespace: "vault", Name: "wild"}, own},
			},
			{Name: "a.test", Secrets: []input.ID{own}},
		}}},
	)
	same(
		t,
		"hosts",
		hosts(r),
		map[string]string{"8080/*": "r[0]", "8443/*": "r[0]", "8443/a.test": "r[0]", "8443/b.test": "edge[3]=404"},
	)
	same(t, "problems", problems(r), []string{
		"CertificateRefInvalid spec.listeners[2].tls.certificateRefs[1]",
		"RefNotPermitted spec.listeners[3].tls.certificateRefs[0]",
	})
}

func TestKeyPairsThatEnvoyWouldRefuse(t *testing.T) {
	short, p224 := must(rsa.GenerateKey(rand.Reader, 1024)), must(ecdsa.GenerateKey(elliptic.P224(), rand.Reader))
	for cause, manifest := range map[string]string{
		"does not match":        secret("default", "cert", p256, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), "a.test"),
		"has 1024 bits":         secret("default", "cert", short, short, "a.test"),
		"on curve P-224":        secret("default", "cert", p224, p224, "a.test"),
		"neither a common name": secret("default", "cert", p256, p256),
		"not a key pair":        "{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: cert}, stringData: {tls.crt: a, tls.key: b}}",
	} {
		r := read(t, manifest, gatewayWith("{name: l, "+https+"}"))
		same(t, cause, r.Gateways[0].Listeners, nil)
		if len(r.Problems) != 1 || r.Problems[0].Code != CertificateRefInvalid ||
			!strings.Contains(r.Problems[0].Cause, cause) {
			t.Errorf("want a Problem that says %q, got %v", cause, r.Problems)
		}
	}
}

func TestABadListenerSparesTheOthers(t *testing.T) {
	for listeners, fields := range map[string][]string{
		"{name: l, port: 1, protocol: UDP}":                                                              {"[1].protocol"},
		"{name: l, port: 65535, protocol: HTTP}":                                                         {"[1].port"},
		"{name: l, port: 80, protocol: HTTP, hostname: a_b}":                                             {"[1].hostname"},
		"{name: l, port: 1, protocol: HTTP, hostName: a.test}":                                           {"[1].hostName"},
		"{name: l, port: 1, protocol: HTTP, tls: {}}":                                                    {"[1].tls"},
		"{name: l, port: 1, protocol: HTTP, allowedRoutes: {namespaces: {from: Most}}}":                  {"[1].allowedRoutes.namespaces.from"},
		"{name: l, port: 1, protocol: HTTPS}":                                                            {"[1].tls.certificateRefs"},
		"{name: l, port: 1, protocol: HTTPS, tls: {mode: Passthrough}}":                                  {"[1].tls.mode"},
		"{name: l, port: 1, protocol: HTTPS, tls: {certificateRefs: [{name: cert}], options: {a/b: c}}}": {"[1].tls.options"},
		"{name: l, port: 1, protocol: HTTP}, {name: m, port: 1, protocol: HTTP}":                         {"[1].hostname", "[2].hostname"},
		"{name: l, port: 443, protocol: HTTP}, {name: m, hostname: a.test, " + https + "}":               {"[1].protocol", "[2].protocol"},
	} {
		r := readWith(
			t,
			Options{PortOffset: 1},
			cert,
			gatewayWith("{name: good, port: 80, protocol: HTTP}, "+listeners),
			httpRoute("r", "rules: [{"+toWeb+"}]"),
		)
		var want []string
		for _, field := range fields {
			want = append(want, "ListenerRefused spec.listeners"+field)
		}
		same(t, listeners, problems(r), want)
		r.Gateways[0].Needs = nil // They differ with the Secrets that the refused listener names.
		same(
			t,
			listeners,
			r.Gateways,
			[]traffic.Gateway{{Name: "default/edge", Source: edgeRef, Listeners: []traffic.Listener{{Port: 81}}}},
		)
		same(t, listeners, hosts(r), map[string]string{"81/*": "r[0]"})
	}
}

func TestGatewayFields(t *testing.T) {
	for spec, want := range map[string]struct {
		problem   string
		listeners int
		withheld  bool
	}{
		"tls: {backend: {}}": {"", 1, false},
		"infrastructure: {parametersRef: {group: a, kind: B, name: c}}": {"GatewayRefused spec.infrastructure.parametersRef", 1, true},
		"firewall: strict": {"GatewayRefused spec.firewall", 1, true},
		"allowedListeners: {namespaces: {from: All}}":  {"", 1, false},
		"allowedListeners: {namespaces: {from: Most}}": {"GatewayRefused spec.allowedListeners.namespaces.from", 1, true},
		"defaultScope: All":                            {"GatewayFieldIgnored spec.defaultScope", 1, false},
		"addresses: [{value: 192.0.2.1}]":              {"GatewayFieldIgnored spec.addresses[0]", 1, false},
	} {
		r := read(t, cert, object("Gateway", "edge", "gatewayClassName: ours, listeners: [{name: l, "+https+"}], "+spec))
		same(t, spec, strings.Join(problems(r), ", "), want.problem)
		same(t, spec, len(r.Gateways[0].Listeners), want.listeners)
		same(t, spec, r.Gateways[0].Withheld, want.withheld)
	}
}

func TestKeyPairsThatEnvoyTakes(t *testing.T) {
	_, edwards, _ := ed25519.GenerateKey(rand.Reader)
	for _, key := range []crypto.Signer{p256, edwards, must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)), must(rsa.GenerateKey(rand.Reader, 2048))} {
		r := read(t, secret("default", "cert", key, key, "a.test"), gatewayWith("{name: l, "+https+"}"))
		same(t, fmt.Sprintf("problems with %T", key), problems(r), nil)
	}
}
