package gatewayapi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func gatewayChecking(frontend string) string {
	return object("Gateway", "edge", "gatewayClassName: ours, allowedListeners: {namespaces: {from: All}}, "+
		"listeners: [{name: l, "+https+"}, {name: plain, port: 80, protocol: HTTP}], tls: {frontend: {"+frontend+"}}")
}

func trusting(refs string) string { return "{validation: {caCertificateRefs: [" + refs + "]}}" }

// checks sums up the TLS servers of the Gateway edge.
func checks(r *reading) string {
	var all []string
	for _, l := range r.Gateways[0].Listeners {
		for _, server := range l.TLS {
			all = append(all, strings.TrimSpace(fmt.Sprint(server.Name, " ", server.Clients.CA, " ", server.Clients.Mode)))
		}
	}
	return strings.Join(all, ", ")
}

func TestFrontendValidation(t *testing.T) {
	const (
		ca        = "{kind: ConfigMap, name: ca}"
		byDefault = "* clients/default/edge/default"
		served    = "Accepted Programmed ResolvedRefs"
		noCA      = "!Accepted:NoValidCACertificate !Programmed:Invalid !ResolvedRefs"
		badRef    = "CACertificateRefInvalid ListenerRefused"
	)
	pem := string(backendCA.Cert)
	inVault := func(name string) string {
		return strings.Replace(caIn("ConfigMap", name, pem), "metadata: {", "metadata: {namespace: vault, ", 1)
	}
	world := []string{
		cert, caIn("ConfigMap", "ca", pem), caIn("Secret", "ca", pem), caIn("ConfigMap", "bad", "x"),
		caIn("ConfigMap", "revokes", pem+"-----BEGIN X509 CRL-----"), inVault("granted"), inVault("private"),
		object("ReferenceGrant", "vault/g", "from: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: default}],"+
			"to: [{group: '', kind: ConfigMap, name: granted}]"),
	}
	for _, c := range []struct{ frontend, checks, conditions, codes string }{
		{"default: {}", "*", served, ""},
		{"default: " + trusting(ca+", {kind: Secret, name: ca}"), byDefault, served, ""},
		{"default: " + trusting("{kind: ConfigMap, name: granted, namespace: vault}"), byDefault, served, ""},
		{"default: " + trusting(ca) + ", perPort: [{port: 443, tls: {}}]", "*", served, ""},
		{"perPort: [{port: 443, tls: " + trusting(ca) + "}]", "* clients/default/edge/443", served, ""},
		{"perPort: [{port: 8443, tls: " + trusting(ca) + "}]", "*", served, "GatewayFieldIgnored"},
		{
			"default: {validation: {mode: AllowInsecureFallback, caCertificateRefs: [" + ca + "]}}",
			byDefault + " unverified", served, "ClientsNotVerified",
		},
		{
			"default: " + trusting(ca+", {kind: ConfigMap, name: gone}"),
			byDefault, "Accepted Programmed !ResolvedRefs:InvalidCACertificateRef", "CACertificateRefInvalid",
		},
		{"default: " + trusting("{kind: ConfigMap, name: gone}"), "", noCA + ":InvalidCACertificateRef", badRef},
		{"default: " + trusting("{kind: ConfigMap, name: bad}"), "", noCA + ":InvalidCACertificateRef", badRef},
		{"default: " + trusting("{kind: ConfigMap, name: revokes}"), "", noCA + ":InvalidCACertificateRef", badRef},
		{"default: " + trusting("{kind: Secret, name: cert}"), "", noCA + ":InvalidCACertificateRef", badRef},
		{"default: " + trusting("{kind: Service, name: ca}"), "", noCA + ":InvalidCACertificateKind", badRef},
		{
			"default: " + trusting("{kind: ConfigMap, name: private, namespace: vault}"),
			"", noCA + ":RefNotPermitted", "ListenerRefused RefNotPermitted",
		},
		{"default: {validation: {}}", "", strings.Replace(noCA, "!Res", "Res", 1), "ListenerRefused"},
		{
			"default: {validation: {mode: Strict, caCertificateRefs: [" + ca + "]}}",
			"", "!Accepted:UnsupportedValue !Programmed:Invalid ResolvedRefs", "ListenerRefused",
		},
		{
			"perPort: [{port: 443, tls: {}}, {port: 443, tls: " + trusting(ca) + "}]",
			"", "!Accepted:UnsupportedValue !Programmed:Invalid ResolvedRefs", "ListenerRefused",
		},
	} {
		r := read(t, append(world, gatewayChecking(c.frontend))...)
		var codes []string
		for _, p := range r.Problems {
			codes = append(codes, string(p.Code))
		}
		got := conditions(t, r)
		same(t, c.frontend, checks(r), c.checks)
		same(t, c.frontend, strings.Join(sorted(codes), " "), c.codes)
		same(t, c.frontend, got["l (0)"], c.conditions)
		same(t, c.frontend, got["plain (0)"], served)
		isInsecure := strings.Contains(got["edge"], " InsecureFrontendValidationMode:ConfigurationChanged")
		same(t, c.frontend, isInsecure, strings.Contains(c.frontend, "Insecure"))
	}
}

func TestTheInsecureConditionGoesWithItsMode(t *testing.T) {
	stored := `{"conditions": [{"type": "InsecureFrontendValidationMode", "status": "True"}]}`
	if written := string(must(read(t).statuses[1].want.mergeInto([]byte(stored), 2))); strings.Contains(written, "Insec") {
		t.Errorf("the status is %s", written)
	}
}

func TestASetsListenerChecksClientsAsItsPortDoes(t *testing.T) {
	world := []string{
		cert, secret("team", "cert", p256, p256, "a.test"),
		gatewayChecking("default: " + trusting("{kind: ConfigMap, name: ca}")),
		object("ListenerSet", "team/s",
			"parentRef: {name: edge, namespace: default}, listeners: [{name: own, hostname: a.test, "+https+"}]"),
	}
	same(t, "with no CA", checks(read(t, world...)), "")
	r := read(t, append(world, caIn("ConfigMap", "ca", string(backendCA.Cert)))...)
	same(t, "with one", checks(r), "* clients/default/edge/default, a.test clients/default/edge/default")
}

func TestARotationOfTheClientsCAChangesOnlyTheCredential(t *testing.T) {
	w := newTLSWorld(t, cert, gatewayChecking("default: "+trusting("{kind: ConfigMap, name: ca}")))
	next := must(certs.NewAuthority()).Cert
	objects := load(t, caIn("ConfigMap", "ca", string(next)))
	w.Put(objects[len(objects)-1])
	want := traffic.Plan{Credentials: []traffic.Credential{{Name: "clients/default/edge/default", CA: next}}}
	same(t, "changes", w.Flush().Changes, []traffic.Change{{Gateway: "default/edge", Put: want}})
}

func TestAClientCAThatCannotBeRead(t *testing.T) {
	for spec, withheld := range map[string]bool{input.UnreadDenied: false, "": true} {
		w := newTLSWorld(t, cert, gatewayChecking("default: "+trusting("{kind: ConfigMap, name: ca}")))
		w.Delete(input.Ref{Kind: input.KindConfigMap, ID: input.ID{Namespace: "default", Name: "ca"}})
		marker := input.Ref{Kind: input.KindUnread, ID: input.ID{Name: string(input.KindConfigMap)}}
		w.Put(&input.Document{Meta: input.Meta{Ref: marker}, Spec: []byte(spec)})
		w.Flush()
		same(t, "withheld", w.Gateways()[0].Withheld, withheld)
		same(t, "listeners", w.Gateways()[0].Listeners, []traffic.Listener{{Port: 80}})
	}
}

func TestFrontendValidationOfATLSListener(t *testing.T) {
	const (
		ended   = "port: 8443, protocol: TLS, tls: {certificateRefs: [{name: cert}]}"
		through = "port: 8443, protocol: TLS, tls: {mode: Passthrough}"
	)
	for _, c := range []struct{ own, set, problems string }{
		{ended, ended, ""},
		// The set's clients would meet no check.
		{ended, through, "ListenerRefused"},
		{through, through, "GatewayFieldIgnored"},
	} {
		frontend := "perPort: [{port: 8443, tls: " + trusting("{kind: ConfigMap, name: ca}") + "}]"
		gateway := object("Gateway", "edge", "gatewayClassName: ours, allowedListeners: {namespaces: {from: All}}, "+
			"listeners: [{name: l, "+c.own+"}], tls: {frontend: {"+frontend+"}}")
		set := setWith("s", "{name: l, hostname: a.test, "+c.set+"}")
		var codes []string
		for _, p := range read(t, cert, caIn("ConfigMap", "ca", string(backendCA.Cert)), gateway, set).Problems {
			codes = append(codes, string(p.Code))
		}
		same(t, c.own+" and "+c.set, strings.Join(codes, " "), c.problems)
	}
}
