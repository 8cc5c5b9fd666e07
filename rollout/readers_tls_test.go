package rollout_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
)

func TestIncrementalEqualsFreshWithBackendTLSPolicies(t *testing.T) {
	var pairs []certs.Pair
	for range 2 {
		ca, err := certs.NewAuthority()
		if err != nil {
			t.Fatal(err)
		}
		pairs = append(pairs, ca)
	}
	checkIncrementalWithReaders(t, func(d dice) string {
		if d.IntN(3) == 0 {
			return d.manifest()
		}
		return d.tlsManifest(pairs[d.IntN(len(pairs))])
	})
}

func (d dice) tlsManifest(pair certs.Pair) string {
	const gateway = "gateway.networking.k8s.io/v1"
	object := func(version, kind, name, body string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: ns, name: %s}, %s}", version, kind, name, body)
	}
	ca := d.pick(string(pair.Cert), string(pair.Cert), "cut short")
	switch d.IntN(9) {
	case 0:
		return object("v1", "ConfigMap", "ca", fmt.Sprintf("data: {ca.crt: %q}", ca))
	case 1:
		data := fmt.Sprintf("stringData: {ca.crt: %q, tls.crt: %q, tls.key: %q}", ca, ca, pair.Key)
		return object("v1", "Secret", "ca", data)
	case 2:
		return object("v1", "Service", d.service(), "spec: {selector: {app: app}, ports: [{name: http, port: 80}]}")
	case 3:
		client := d.pick("", "tls: {backend: {clientCertificateRef: {name: ca}}},")
		return object(gateway, "Gateway", d.pick("public", "second"), "spec: {"+client+
			" gatewayClassName: "+d.pick("ours", "ours", "vendor")+", listeners: [{name: http, port: 80, protocol: HTTP}]}")
	case 4:
		return object(gateway, "GatewayClass", "ours", "spec: {controllerName: "+gatewayapi.ControllerName+"}")
	case 5:
		mirror := "filters: [{type: RequestMirror, requestMirror: {backendRef: {port: 80, name: " + d.service() + "}}}],"
		return object(
			gateway,
			"HTTPRoute",
			d.pick("a", "b"),
			"spec: {parentRefs: [{name: public}, {name: second}], rules: [{"+
				d.pick("", mirror)+" backendRefs: [{name: "+d.service()+", port: 80}, {name: canary, port: 80}]}]}",
		)
	}
	target := "{group: '', kind: Service, name: " + d.service() + d.pick("", "", ", sectionName: http") + "}"
	refs := d.pick("{kind: ConfigMap, name: ca}", "{kind: Secret, name: ca}, {kind: ConfigMap, name: ca}")
	// Other controllers leave room for no Gateway, for one or for all.
	others := strings.Repeat("{controllerName: a.test/b},", []int{0, 0, 15, 16}[d.IntN(4)])
	listed := d.pick("", "{controllerName: "+gatewayapi.ControllerName+
		", ancestorRef: {group: gateway.networking.k8s.io, kind: Gateway, namespace: ns, name: second}}")
	return object(gateway, "BackendTLSPolicy", d.pick("p", "q"), fmt.Sprintf(
		"spec: {targetRefs: [%s], validation: {hostname: a.test, caCertificateRefs: [%s]}}, status: {ancestors: [%s %s]}",
		target, refs, others, listed))
}
