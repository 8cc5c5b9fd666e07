package istio

import (
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const plainText = `tls: {mode: DISABLE}`

// withHTTPRoute adds a rule of another reader's, which leads to web from the gateway a/b.
func withHTTPRoute(o rollout.Options) rollout.Options {
	o.Readers = []rollout.Reader{func(*rollout.Objects) rollout.Reading {
		id := input.ID{Namespace: "shop", Name: "web"}
		return rollout.Reading{
			Gateways: []traffic.Gateway{{Name: "a/b", Listeners: []traffic.Listener{{Port: 80}}}},
			Routes: []traffic.BaseRoute{{
				Source:   input.Ref{Kind: input.KindHTTPRoute, ID: id},
				Gateway:  "a/b",
				Port:     80,
				Host:     "*",
				Backends: []traffic.Backend{{Service: id, Port: 8080, Weight: 1}},
			}},
		}
	}}
	return o
}

func TestWhichPodsWithASidecarGetPlainText(t *testing.T) {
	const disable = `mtls: {mode: DISABLE}`
	onPort := func(port, mode string) string {
		return peer("shop/b", forWeb+`portLevelMtls: {"`+port+`": {mode: `+mode+`}}`)
	}
	rule := func(id, spec string) string {
		return object("DestinationRule", id, spec+`, trafficPolicy: {`+plainText+`}`)
	}
	forPort := func(port string) string {
		return webPolicy(`portLevelSettings: [{port: {number: ` + port + `}, ` + plainText + `}]`)
	}
	const host = `host: web.shop.svc.cluster.local`
	namedPort := object("Service", "shop/web", `selector: {app: web}, ports: [{port: 8080, targetPort: http}]`)
	for _, c := range []struct {
		name                      string
		manifests                 lines
		virtualService, httpRoute string
	}{
		{"none", nil, "sidecars", "sidecars"},
		{"PERMISSIVE", lines{peer("shop/a", permissiveMode)}, "sidecars", "sidecars"},
		{"the mesh", lines{peer("istio-system/a", disable)}, "plain", "plain"},
		{"the workload", lines{strictMesh, peer("shop/a", forWeb+disable)}, "plain", "plain"},
		{"another namespace", lines{peer("other/a", disable)}, "sidecars", "sidecars"},
		{"the port", lines{strictMesh, onPort("8080", "DISABLE")}, "plain", "plain"},
		{"another port", lines{onPort("9090", "DISABLE")}, "sidecars", "sidecars"},
		{"all but the port", lines{peer("shop/a", disable), onPort("8080", "STRICT")}, "sidecars", "sidecars"},
		{"a port's name, with all disabled", lines{namedPort, peer("shop/a", disable)}, "plain", "plain"},
		{
			"a port's name that may be the strict one",
			lines{namedPort, peer("shop/a", disable), onPort("8080", "STRICT")},
			"sidecars", "sidecars",
		},
		{"ISTIO_MUTUAL insists", lines{peer("shop/a", disable), webPolicy(`tls: {mode: ISTIO_MUTUAL}`)}, "istio", "plain"},
		{"a DestinationRule", lines{webPolicy(plainText)}, "plain", "plain"},
		{"the mesh's rule", lines{rule("istio-system/a", `host: "*.local"`)}, "plain", "plain"},
		{"the Service's beats it", lines{rule("istio-system/a", `host: "*.local"`), webPolicy(``)}, "sidecars", "sidecars"},
		{"a rule for the port", lines{forPort("8080")}, "plain", "plain"},
		{"a rule for another port", lines{forPort("9090")}, "sidecars", "sidecars"},
		{"a private rule", lines{rule("shop/a", host+`, exportTo: [.]`)}, "sidecars", "sidecars"},
		{"a neighbour's rule", lines{rule("other/a", host)}, "sidecars", "sidecars"},
		{"the gateway's own rule", lines{rule("istio-system/a", host+`, exportTo: [.]`)}, "plain", "sidecars"},
		{"a mode that cannot be read", lines{webPolicy(`tls: {mode: MUTAL}`)}, "500", "sidecars"},
		{
			"the gateway's own rule beats one that says DISABLE",
			lines{webPolicy(plainText), object("DestinationRule", "istio-system/a", host+`, exportTo: [.]`)},
			"sidecars", "plain",
		},
	} {
		planner := plan(t, withHTTPRoute(withIdentity(t, ingress, "a/b")), public, web, shop(`{`+toWeb+`}`))
		for _, manifest := range c.manifests {
			planner.Put(load(t, manifest)[0])
		}
		planner.Flush()
		got := [2]string{reaches(planner, ingress), reaches(planner, "a/b")}
		if want := [2]string{c.virtualService, c.httpRoute}; got != want {
			t.Errorf("%s: got %q, want %q", c.name, got, want)
		}
	}
}

func TestStrictPodsAreFineForAGatewayThatUsesItsIdentity(t *testing.T) {
	const ambient = `istio.io/dataplane-mode: ambient`
	const noIdentity = "no Istio identity sends plain text, so a sidecar will close its connections; " +
		"set istioCertificates"
	pods := webRollout(``, ``, ``)
	route := shop(`{` + toWeb + `}`)
	onMeshToo := object("VirtualService", "shop/web", `hosts: [shop.test], gateways: [public, mesh], http: [{`+toWeb+`}]`)
	ownHosts := webRollout(``, ``, `plugins: {rollout-xds/envoy: {hosts: [a.test]}}`)
	internal := webRollout(``, ``, `plugins: {rollout-xds/envoy: {}}`)
	injected := `{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {istio-injection: enabled}}}`
	atIngress := withIdentity(t, ingress)
	for _, c := range []struct {
		name      string
		options   rollout.Options
		manifests lines
		want      string
	}{
		{"an identity", atIngress, lines{pods, route}, ""},
		{"ISTIO_MUTUAL", atIngress, lines{pods, route, webPolicy(`tls: {mode: ISTIO_MUTUAL}`)}, ""},
		{"another gateway's identity", withIdentity(t, "inside"), lines{pods, route}, noIdentity},
		{"one of two gateways", atIngress, lines{pods, onMeshToo}, noIdentity},
		{"both", withIdentity(t, ingress, "inside"), lines{pods, onMeshToo}, ""},
		{"DISABLE", atIngress, lines{pods, route, webPolicy(plainText)}, "says DISABLE"},
		{"SIMPLE", atIngress, lines{pods, route, webPolicy(`tls: {mode: SIMPLE}`)}, "other TLS"},
		{"ambient pods", atIngress, lines{webRollout(ambient, ``, ``), route}, "ztunnel"},
		{"ambient pods with a sidecar", atIngress, lines{webRollout(ambient, ``, ``), route, injected}, ""},
		{"an HTTPRoute", withHTTPRoute(withIdentity(t, "a/b")), lines{pods}, ""},
		{"an HTTPRoute on another gateway", withHTTPRoute(atIngress), lines{pods, route}, noIdentity},
		{"an HTTPRoute, and DISABLE", withHTTPRoute(withIdentity(t, "a/b")), lines{pods, webPolicy(plainText)}, "DISABLE"},
		{"its own hosts", withIdentity(t, "default"), lines{ownHosts}, ""},
		{"its own hosts on another gateway", withIdentity(t, "inside"), lines{ownHosts}, noIdentity},
		{"its own hosts, and DISABLE", withIdentity(t, "default"), lines{ownHosts, webPolicy(plainText)}, "DISABLE"},
		{"its internal names", withIdentity(t, "inside"), lines{internal}, ""},
		{"its internal names on another gateway", withIdentity(t, "default"), lines{internal}, noIdentity},
	} {
		planner := plan(t, c.options, append(c.manifests, strictMesh, public, web)...)
		expectPeer(t, c.name, planner.Problems(), c.want)
	}
}
