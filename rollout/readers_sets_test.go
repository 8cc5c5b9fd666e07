package rollout_test

import (
	"fmt"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
)

const gatewayAPIVersion = "gateway.networking.k8s.io/v1"

func TestIncrementalEqualsFreshWithListenerSets(t *testing.T) {
	pair, err := certs.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	checkIncrementalWithReaders(t, func(d dice) string {
		if d.IntN(4) == 0 {
			return d.manifest()
		}
		return d.setManifest(pair)
	})
}

func (d dice) setManifest(pair certs.Pair) string {
	object := func(version, kind, name, body string) string {
		const text = "{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, %s}"
		return fmt.Sprintf(text, version, kind, d.pick("ns", "ns", "other"), name, body)
	}
	parent := d.pick("public", "public", "public", "second")
	switch d.IntN(10) {
	case 0, 1:
		from := d.pick("All", "All", "All", "Same", "None", "Selector, selector: {matchLabels: {open: 'y'}}")
		const spec = "spec: {gatewayClassName: vendor, allowedListeners: {namespaces: {from: %s}}, listeners: [%s]}"
		return document(gatewayAPIVersion, "Gateway", parent, fmt.Sprintf(spec, from, d.listener("own")))
	case 2:
		chain := d.pick(string(pair.Cert), string(pair.Cert), "cut short")
		return object("v1", "Secret", "cert", fmt.Sprintf("stringData: {tls.crt: %q, tls.key: %q}", chain, pair.Key))
	case 3:
		const spec = "spec: {from: [{group: gateway.networking.k8s.io, kind: %s, namespace: other}], to: [{kind: Secret}]}"
		return object(gatewayAPIVersion, "ReferenceGrant", "g", fmt.Sprintf(spec, d.pick("ListenerSet", "Gateway")))
	case 4, 5:
		const spec = "spec: {parentRefs: [{kind: ListenerSet, name: %s, %s}, %s], hostnames: [%s], " +
			"rules: [{backendRefs: [{name: app, port: 80}]}]}"
		return object(gatewayAPIVersion, d.pick("HTTPRoute", "HTTPRoute", "GRPCRoute"), d.pick("a", "b"), fmt.Sprintf(spec,
			d.pick("s", "t"), d.pick("", "sectionName: one", "port: 443"), d.pick("", "{name: public}"), d.pick("", "a.test")))
	}
	name := d.pick("s", "t") + d.pick("", ", creationTimestamp: 2026-01-01T00:00:00Z")
	const spec = "spec: {parentRef: {namespace: ns, name: %s}, listeners: [%s, %s]}"
	second := d.pick("", d.listener("two"))
	return object(gatewayAPIVersion, "ListenerSet", name, fmt.Sprintf(spec, parent, d.listener("one"), second))
}

func (d dice) listener(name string) string {
	const tls = "protocol: HTTPS, tls: {certificateRefs: [{name: cert, namespace: ns}]}"
	return fmt.Sprintf("{name: %s, %s %s}", name,
		d.pick("", "hostname: a.test,", "hostname: b.test,", "hostname: '*.test',"),
		d.pick("port: 80, protocol: HTTP", "port: 80, protocol: HTTP", "port: 81, protocol: HTTP",
			"port: 443, "+tls, "port: 443, "+tls, "port: 80, "+tls))
}

func TestAnEditOfAListenerSetRunsTheSameJobsInAnyCrowd(t *testing.T) {
	set := func(name, host string) string {
		const spec = "spec: {parentRef: {name: public}, listeners: [{name: l, port: 80, protocol: HTTP, hostname: %s.set}]}"
		return document(gatewayAPIVersion, "ListenerSet", name, fmt.Sprintf(spec, host))
	}
	route := func(name string) string {
		const spec = "spec: {parentRefs: [{kind: ListenerSet, name: %s}], rules: [{backendRefs: [{name: web, port: 80}]}]}"
		return document(gatewayAPIVersion, "HTTPRoute", name, fmt.Sprintf(spec, name))
	}
	gateway := document(gatewayAPIVersion, "Gateway", "public", "spec: {gatewayClassName: ours, "+
		"allowedListeners: {namespaces: {from: All}}, listeners: [{name: http, port: 80, protocol: HTTP}]}")
	class := document(gatewayAPIVersion, "GatewayClass", "ours", "spec: {controllerName: rollout-xds.io/gateway}")
	var runs [2][]int
	for i, size := range []int{3, 40} {
		c := newCrowd(t, size)
		c.write(class, gateway, service("web", "app: web"))
		for j := range size {
			name := fmt.Sprint("set", j)
			c.write(set(name, name), route(name))
		}
		for _, edit := range []string{set("new", "new"), route("new"), set("set0", "moved"), set("twin", "set1")} {
			before := c.graph.Runs()
			c.write(edit)
			runs[i] = append(runs[i], c.graph.Runs()-before)
		}
		if problems := c.Problems(); len(problems) != 1 || problems[0].Object.Name != "twin" {
			t.Errorf("want only the conflict of the set twin: %v", problems)
		}
	}
	if fmt.Sprint(runs[0]) != fmt.Sprint(runs[1]) {
		t.Errorf("the edits run %v jobs among 3 sets, and %v among 40", runs[0], runs[1])
	}
}
