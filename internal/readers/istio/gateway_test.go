package istio

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/internal/readers/readertest"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func named(secret *input.Secret, namespace, name string) *input.Secret {
	secret.ID = input.ID{Namespace: namespace, Name: name}
	return secret
}

func keyPair(t *testing.T) *input.Secret {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{DNSNames: []string{"*.test"}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return &input.Secret{
		Chain: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		Key:   pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}),
	}
}

func TestServers(t *testing.T) {
	objects := load(t, web, gatewayWith(`
  {port: {number: 80, protocol: HTTP}, hosts: ["*.test"], tls: {httpsRedirect: true}},
  {port: {number: 443, protocol: HTTPS}, hosts: ["*.test"], tls: {mode: SIMPLE, credentialName: cert}},
  {port: {number: 443, protocol: HTTPS}, hosts: [admin.test], tls: {mode: ISTIO_MUTUAL}},
  {port: {number: 444, protocol: HTTPS}, hosts: ["*"], tls: {mode: SIMPLE, credentialName: elsewhere}},
  {port: {number: 443, protocol: HTTP}, hosts: ["*"]},
  {port: {number: 5432, protocol: UDP}, hosts: ["*"]},
  {port: {number: 60000, protocol: HTTP}, hosts: ["*"]}`),
		object("VirtualService", "shop/web", `hosts: [shop.test, admin.test], gateways: [public], http: [{`+toWeb+`}]`))
	cert := input.ID{Namespace: "istio-system", Name: "cert"}
	objects = append(objects, named(keyPair(t), cert.Namespace, cert.Name), named(keyPair(t), "shop", "elsewhere"))
	o := options(t)
	o.PortOffset = 10000
	got := read(o, objects)

	expect(t, got, lines{
		"10443 admin.test -> 500",
		"10080 *.test x-forwarded-proto -> https",
		"10080 shop.test x-forwarded-proto -> https",
		"10080 admin.test x-forwarded-proto -> https",
		"10080 shop.test -> shop/web:8080*1",
		"10080 admin.test -> shop/web:8080*1",
		"10443 shop.test -> shop/web:8080*1",
		"10443 admin.test -> shop/web:8080*1",
	}, lines{
		"error UnsupportedIstioField IstioGateway spec.servers[2].tls.mode",
		"error CredentialNotFound IstioGateway spec.servers[3].tls.credentialName",
		"error IstioServerConflict IstioGateway spec.servers[4].port",
		"error UnsupportedIstioField IstioGateway spec.servers[5].port.protocol",
		"error InvalidIstioField IstioGateway spec.servers[6].port.number",
	})
	want := []traffic.Gateway{{Name: "istio-system/ingressgateway", Listeners: []traffic.Listener{
		{Address: "127.0.0.1", Port: 10080},
		{Address: "127.0.0.1", Port: 10443, TLS: []traffic.TLSServer{{Name: "*.test", Secrets: []input.ID{cert}}}},
	}}}
	want[0].Needs = []input.Ref{
		{Kind: input.KindIstioGateway},
		{Kind: input.KindVirtualService},
		{Kind: input.KindDestinationRule},
		{
			Kind: input.KindSecret,
			ID:   cert,
		},
		{Kind: input.KindSecret, ID: input.ID{Namespace: "istio-system", Name: "elsewhere"}},
	}
	if diff := cmp.Diff(want, got.Gateways); diff != "" {
		t.Errorf("gateways (-want +got):\n%s", diff)
	}
}

func TestWhichHostsAreRedirected(t *testing.T) {
	gateway := func(name, server string) string {
		return object(
			"Gateway",
			"shop/"+name,
			`selector: {istio: ingressgateway}, servers: [{port: {number: 80, protocol: HTTP}, `+server+`}]`,
		)
	}
	boundTo := func(gateways string) string {
		return object("VirtualService", "shop/web", `hosts: [shop.test], gateways: [`+gateways+`], http: [{`+toWeb+`}]`)
	}
	redirectsAll := gateway("a", `hosts: ["*"], tls: {httpsRedirect: true}`)
	const others, redirected, served = "80 * x-forwarded-proto -> https", "80 shop.test x-forwarded-proto -> https", "80 shop.test -> shop/web:8080*1"
	run(t, []readCase{
		{
			"not one that is bound to a plain server alone",
			lines{redirectsAll, gateway("b", `hosts: ["*"]`), boundTo("b")},
			lines{others, served},
			nil,
		},
		{
			"one that is bound to both",
			lines{redirectsAll, gateway("b", `hosts: [shop.test]`), boundTo("b, a")},
			lines{others, redirected, served},
			nil,
		},
		{
			"the server's own, however it is bound",
			lines{gateway("a", `hosts: [shop.test], tls: {httpsRedirect: true}`), gateway("b", `hosts: ["*"]`), boundTo("b")},
			lines{redirected, served},
			nil,
		},
		{
			"not for a namespace that the server does not admit",
			lines{
				gateway("a", `hosts: [other/shop.test], tls: {httpsRedirect: true}`),
				gateway("b", `hosts: ["*"]`),
				boundTo("b"),
			},
			lines{served},
			nil,
		},
	})
}

func TestAPortThatIstioMapsIsReported(t *testing.T) {
	const server = `{port: {number: %d, protocol: HTTP}, hosts: ["*"]}`
	o := options(t)
	o.PortOffset = 10000
	got := read(
		o,
		load(t, web, gatewayWith(fmt.Sprintf(server+","+server+","+server, 80, 8080, 8443)), shop(`{`+toWeb+`}`)),
	)
	expect(
		t,
		got,
		lines{
			"10080 shop.test -> shop/web:8080*1",
			"18080 shop.test -> shop/web:8080*1",
			"18443 shop.test -> shop/web:8080*1",
		},
		lines{
			"warning IstioPortNotMapped IstioGateway spec.servers[1].port.number",
			"warning IstioPortNotMapped IstioGateway spec.servers[2].port.number",
		},
	)
}

func TestTheDefaultGatewayExistsOnlyOnceSelected(t *testing.T) {
	o := options(t)
	if got := read(o, load(t, web)).Gateways; len(got) != 0 {
		t.Errorf("with no Gateway, got %v", got)
	}
	o.Workloads[0].Implied = false
	if got := read(o, load(t, web)).Gateways; len(got) != 1 {
		t.Errorf("when asked for, got %v", got)
	}
}

func TestPoliciesWithholdAGateway(t *testing.T) {
	authz := func(id, spec string) string { return object("AuthorizationPolicy", id, spec) }
	for policy, applies := range map[string]bool{
		authz("istio-system/p", ``): true,
		authz("istio-system/p", `selector: {matchLabels: {istio: ingressgateway, zone: a}}`): true,
		authz("istio-system/p", `selector: {matchLabels: {app: istio-ingressgateway}}`):      true,
		authz("istio-system/p", `selector: broken`):                                          true,
		object("RequestAuthentication", "istio-system/p", `jwtRules: [{issuer: a}]`):         true,
		authz("istio-system/p", `selector: {matchLabels: {istio: egressgateway}}`):           false,
		authz("istio-system/p", `selector: {matchLabels: {app: prometheus}}`):                false,
		authz("istio-system/p", `targetRefs: [{kind: Gateway, name: other}]`):                false,
		authz("shop/p", ``): false,
	} {
		for _, accepted := range []bool{false, true} {
			o := options(t)
			o.IgnorePolicies = accepted
			got := read(o, load(t, public, policy))
			if got.Gateways[0].Withheld != (applies && !accepted) || len(got.Problems) != btoi(applies) ||
				applies && (got.Problems[0].Severity == input.Warning) != accepted {
				t.Errorf("%s, accepted %v: got %+v", policy, accepted, got)
			}
		}
	}

	for _, kind := range []input.Kind{input.KindAuthorizationPolicy, input.KindRequestAuthentication} {
		objects := append(load(t, public), &input.Document{Meta: input.Meta{Ref: input.Ref{Kind: kind}}, Spec: []byte("{}")})
		if got := read(options(t), objects); !got.Gateways[0].Withheld {
			t.Errorf("when no %s may be read, got %+v", kind, got)
		}
	}
}

func TestAPolicyThatRefusesNothingWithholdsNothing(t *testing.T) {
	const authz, authn = "AuthorizationPolicy", "RequestAuthentication"
	const posts = `{to: [{operation: {methods: [POST]}}]}`
	for _, c := range []struct {
		kind, spec string
		withheld   bool
	}{
		{authz, `action: AUDIT, rules: [` + posts + `]`, false},
		{authz, `rules: [` + posts + `, {}]`, false},
		{authz, `action: DENY`, false},
		{authn, `selector: {matchLabels: {istio: ingressgateway}}`, false},

		{authz, `action: ALLOW`, true},
		{authz, `rules: [` + posts + `]`, true},
		{authz, `rules: [null]`, true},
		{authz, `rules: [{form: []}]`, true},
		{authz, `action: DENY, rules: [{}]`, true},
		{authz, `action: DENY, rule: [{}]`, true},
		{authz, `action: CUSTOM, provider: {name: a}, rules: [{}]`, true},
		{authz, `action: audit`, true},
		{authz, `Action: AUDIT`, true},
		{authz, `action: 9`, true},
		{authz, `action: AUDIT, selector: broken`, true},
		{authn, `jwtRule: [{issuer: a}]`, true},
	} {
		got := read(options(t), load(t, public, object(c.kind, "istio-system/p", c.spec)))
		if got.Gateways[0].Withheld != c.withheld || len(got.Problems) != btoi(c.withheld) {
			t.Errorf("%s {%s}: got %+v", c.kind, c.spec, got)
		}
	}
}

func TestAPolicyWithholdsAGatewayAPIGateway(t *testing.T) {
	gateway := func(name string) traffic.Gateway {
		return traffic.Gateway{
			Name:   "edge/" + name,
			Source: input.Ref{Kind: input.KindGateway, ID: input.ID{Namespace: "edge", Name: name}},
		}
	}
	both := only(options(t))
	both.Readers = []rollout.Reader{func(*rollout.Objects) rollout.Reading {
		return rollout.Reading{Gateways: []traffic.Gateway{gateway("a"), gateway("b")}}
	}}
	got := readertest.ReadOnce(both, load(t,
		object("AuthorizationPolicy", "edge/p", `targetRef: {kind: Gateway, name: b}`),
		object("AuthorizationPolicy", "edge/audit", `targetRef: {kind: Gateway, name: a}, action: AUDIT`),
		object("AuthorizationPolicy", "edge/sidecars", ``),
	))
	if got.Gateways[0].Withheld || !got.Gateways[1].Withheld || len(got.Problems) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestParseWorkload(t *testing.T) {
	got, err := ParseWorkload("edge/public:istio=public,app.kubernetes.io/name=gw")
	want := Workload{
		ID:     input.ID{Namespace: "edge", Name: "public"},
		Labels: map[string]string{"istio": "public", "app.kubernetes.io/name": "gw"},
	}
	if err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"", "public:a=b", "edge/public", "edge/public:istio", "edge/public:a=b,", "Edge/public:a=b"} {
		if _, err := ParseWorkload(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
