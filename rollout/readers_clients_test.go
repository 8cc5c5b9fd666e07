package rollout_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
)

func TestIncrementalEqualsFreshWithTLSServers(t *testing.T) {
	pair, err := certs.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	checkIncrementalWithReaders(t, func(d dice) string { return d.serverManifest(pair) })
}

func (d dice) serverManifest(pair certs.Pair) string {
	const (
		gatewayAPI = "gateway.networking.k8s.io/v1"
		istioAPI   = "networking.istio.io/v1"
		manyHosts  = "a.test, b.test, c.test, d.test, a.in.test, '*.in.test', '*.test'"
	)
	object := func(version, kind, name, body string) string {
		const format = "{apiVersion: %s, kind: %s, metadata: {namespace: istio-system, name: %s}, %s}"
		return fmt.Sprintf(format, version, kind, name, body)
	}
	// servers has an item for some of the hosts.
	servers := func(item func(index int, host string) string) string {
		var items []string
		for i, host := range []string{"a.test", "b.test", "'*.in.test'", "'*.test'"} {
			if d.IntN(3) > 0 {
				items = append(items, item(i, host))
			}
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	switch d.IntN(6) {
	case 0, 1:
		ca := d.pick(string(pair.Cert), string(pair.Cert), "cut short")
		data := fmt.Sprintf("stringData: {ca.crt: %q, tls.crt: %q, tls.key: %q}", ca, pair.Cert, pair.Key)
		return object("v1", "Secret", d.pick("s", "s", "s-cacert"), data)
	case 2:
		listeners := servers(func(i int, host string) string {
			const format = "{name: l%d, hostname: %s, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: s}]}}"
			return fmt.Sprintf(format, i, host)
		})
		frontend := d.pick("", "tls: {frontend: {default: {validation: {caCertificateRefs: [{kind: Secret, name: s}]}}}},")
		return object(gatewayAPI, "Gateway", "g", "spec: {"+frontend+" gatewayClassName: vendor, listeners: "+listeners+"}")
	case 3:
		list := servers(func(_ int, host string) string {
			const format = "{hosts: [%s], port: {number: 443, protocol: HTTPS}, tls: {mode: %s, credentialName: s}}"
			return fmt.Sprintf(format, host, d.pick("SIMPLE", "MUTUAL"))
		})
		return object(istioAPI, "Gateway", d.pick("g", "h"), "spec: {servers: "+list+"}")
	case 4:
		hosts := d.pick(manyHosts, "a.test")
		return object(gatewayAPI, "HTTPRoute", "r", "spec: {parentRefs: [{name: g}], hostnames: ["+hosts+"], rules: [{}]}")
	}
	return object(istioAPI, "VirtualService", d.pick("v", "w"), "spec: {gateways: ["+d.pick("g", "h")+"], hosts: ["+
		d.pick(manyHosts, "'*'")+"], http: [{directResponse: {status: 200}}]}")
}
