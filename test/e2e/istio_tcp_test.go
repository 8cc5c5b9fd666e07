package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const istioForwardingGateway = `apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: public}
spec:
  selector: {istio: ingressgateway}
  servers:
  - {port: {number: 80, protocol: TCP}, hosts: ["*"]}
  - {port: {number: 443, protocol: HTTPS}, hosts: ["*.test"], tls: {mode: SIMPLE, credentialName: cert}}
  - {port: {number: 443, protocol: TLS}, hosts: ["*.db.test"], tls: {mode: PASSTHROUGH}}
  - {port: {number: 443, protocol: TLS}, hosts: [auto.db.test], tls: {mode: AUTO_PASSTHROUGH}}
  - {port: {number: 443, protocol: TLS}, hosts: [ended.test], tls: {mode: MUTUAL, credentialName: cert}}`

const istioForwardingRules = `apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: all}
spec:
  gateways: [public]
  hosts: ["*.test"]
  http: [{route: [{destination: {host: web}}]}]
  tcp:
  - {match: [{port: 80}], route: [{destination: {host: %s}}]}
  - {route: [{destination: {host: ended}}]}
  tls:
  - {match: [{sniHosts: ["*.db.test"]}], route: [{destination: {host: %[1]s}}]}
  - {match: [{sniHosts: [b.db.test]}], route: [{destination: {host: b}}]}
  - {match: [{sniHosts: [shut.db.test], destinationSubnets: [127.0.0.0/8]}], route: [{destination: {host: b}}]}`

func TestAVirtualServiceForwardsConnectionsBesideHTTPS(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	pair := ca.Issue("*.test")
	files := map[string]string{
		"plain.yaml":   istioBackends(t, "web", "ended"),
		"gateway.yaml": istioForwardingGateway,
		"rules.yaml":   fmt.Sprintf(istioForwardingRules, "a"),
		"secret.yaml": fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {namespace: istio-system, name: cert}\n"+
			"stringData: {tls.crt: %q, tls.key: %q, ca.crt: %q}", pair.Cert, pair.Key, ca.Cert),
	}
	for _, name := range []string{"a", "b"} {
		pod := lab.StartBackend(t, name)
		pod.ServeTLS(lab.ServerTLS(t, ca.Issue("*.db.test")))
		files[name+".yaml"] = lab.Service(name, name) + fmt.Sprintf(`
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %s, labels: {kubernetes.io/service-name: %[1]s}},
 addressType: IPv4, ports: [{name: http, port: %d}], endpoints: [{addresses: [%s]}]}`, name, lab.Port, pod.IP)
	}
	rig, ip, _ := startIstioGateway(t, files)
	visitor := func(sni string) lab.Visitor { return lab.Visitor{Addr: ip + ":21443", SNI: sni} }
	await := func(v lab.Visitor, version string) {
		t.Helper()
		lab.Until(t, v.SNI+" to reach "+version, func() bool { return v.Get(v.SNI).Version == version })
	}
	awaitOverTCP := func(version string) {
		t.Helper()
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: lab.Patience}
		lab.Until(t, "a new TCP connection to reach "+version, func() bool {
			response, err := client.Get("http://" + ip + ":21080")
			if err != nil {
				return false
			}
			defer response.Body.Close()
			return response.Header.Get("X-Lab-Version") == version
		})
	}

	awaitOverTCP("a")
	await(visitor("shop.test"), "web")
	await(visitor("x.db.test"), "a")
	await(visitor("b.db.test"), "b")
	known := visitor("ended.test")
	known.Own = ca.Issue("client.test")
	await(known, "ended")
	for _, sni := range []string{"ended.test", "auto.db.test", "shut.db.test"} {
		if got := visitor(sni).Get(sni); got.Status != 0 {
			t.Errorf("%s: got %+v, want a closed connection", sni, got)
		}
	}
	if got := visitor("shop.test").Get("ended.test"); got.Status != http.StatusMisdirectedRequest {
		t.Errorf("a forwarded host on an HTTPS connection: got %+v, want 421", got)
	}

	open := visitor("x.db.test").Open(t)
	if names := open.ConnectionState().PeerCertificates[0].DNSNames; names[0] != "*.db.test" {
		t.Errorf("got a certificate for %v, want the pod's own", names)
	}
	rig.Write("rules.yaml", fmt.Sprintf(istioForwardingRules, "b"))
	awaitOverTCP("b")
	await(visitor("x.db.test"), "b")
	if got := open.Get("x.db.test"); got.Version != "a" {
		t.Errorf("the open connection: got %+v, want it to stay on a", got)
	}
}
