package istio

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func peer(id, spec string) string { return object("PeerAuthentication", id, spec) }

const (
	strictMode     = `mtls: {mode: STRICT}`
	permissiveMode = `mtls: {mode: PERMISSIVE}`
	forWeb         = `selector: {matchLabels: {app: web}}, `
)

var strictMesh = peer("istio-system/mesh", strictMode)

// webRollout has the pods of the Service web. metadata goes into its template.
func webRollout(labels, metadata, routing string) string {
	return object(
		"Rollout",
		"shop/web",
		`selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web, `+labels+`}, `+metadata+`},
  spec: {containers: [{ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9090}]}]}},
  strategy: {canary: {trafficRouting: {`+routing+`}}}`,
	)
}

// expectPeer wants one warning that holds the text or, with no text, none.
func expectPeer(t *testing.T, name string, problems []input.Problem, text string) {
	t.Helper()
	var found []string
	for _, p := range problems {
		if p.Code == "IstioMutualTLSRequired" && p.Severity == input.Warning {
			// Each gateway that lacks an identity has a warning of its own.
			found = append(found, regexp.MustCompile(`gateway \S+ with`).ReplaceAllString(p.String(), "a gateway with"))
		}
	}
	found = slices.Compact(found)
	if len(found) != btoi(text != "") || text != "" && !strings.Contains(found[0], text) {
		t.Errorf("%s: got %q, want %q", name, found, text)
	}
}

func TestWhichPeerAuthenticationIsInEffect(t *testing.T) {
	onPort := func(port, mode string) string {
		return fmt.Sprintf(`portLevelMtls: {"%s": {mode: %s}}`, port, mode)
	}
	service := object("Service", "shop/web", `selector: {app: web}, ports: [{port: 80, targetPort: http}]`)
	for _, c := range []struct {
		name     string
		policies lines
		want     string
	}{
		{"none", nil, ""},
		{"the mesh's", lines{strictMesh}, "istio-system/mesh"},
		{"another namespace's", lines{peer("other/a", strictMode)}, ""},
		{"the namespace beats the mesh", lines{strictMesh, peer("shop/a", permissiveMode)}, ""},
		{"the workload beats the namespace", lines{peer("shop/a", permissiveMode), peer("shop/b", forWeb+strictMode)}, "shop/b"},
		{"another workload's", lines{peer("shop/a", `selector: {matchLabels: {app: api}}, `+strictMode)}, ""},
		{"a selector in the root", lines{peer("istio-system/a", forWeb+strictMode)}, ""},
		{"unset inherits", lines{strictMesh, peer("shop/a", `mtls: {mode: UNSET}`), peer("shop/b", forWeb+onPort("8080", "UNSET"))}, "istio-system/mesh"},
		{"the oldest", lines{createdIn("2021", peer("shop/a", strictMode)), createdIn("2020", peer("shop/b", permissiveMode))}, ""},
		{"the pod's port is open", lines{strictMesh, peer("shop/a", forWeb+onPort("8080", "PERMISSIVE"))}, ""},
		{"only the Service's port is open", lines{strictMesh, peer("shop/a", forWeb+onPort("80", "DISABLE"))}, "port 8080"},
		{"only the pod's port is strict", lines{peer("shop/a", forWeb+onPort("8080", "STRICT"))}, "shop/a"},
		{"ports need a selector", lines{peer("shop/a", strictMode+", "+onPort("8080", "PERMISSIVE"))}, "shop/a"},
	} {
		got := read(options(t), load(t, append(c.policies, public, service, shop(`{`+toWeb+`}`), webRollout(``, ``, ``))...))
		expectPeer(t, c.name, got.Problems, c.want)
	}
}

func TestWhichPodsAreInTheMesh(t *testing.T) {
	const unknown, injected, ambient = "unknown", `istio-injection: enabled`, `istio.io/dataplane-mode: ambient`
	const optIn, optOut = `sidecar.istio.io/inject: "true"`, `sidecar.istio.io/inject: "false"`
	for _, c := range []struct {
		namespace, labels, annotations string
		want                           bool
	}{
		{namespace: unknown, want: true},
		{namespace: unknown, annotations: optOut},
		{},
		{namespace: injected, want: true},
		{namespace: injected, labels: optOut},
		{namespace: injected, labels: optIn, annotations: optOut, want: true},
		{namespace: `istio.io/rev: blue`, want: true},
		{namespace: `istio-injection: disabled, istio.io/rev: blue`, labels: optIn},
		{labels: optIn, want: true},
		{labels: `istio.io/rev: blue`, want: true},
		{annotations: optIn},
		{namespace: ambient, labels: optOut, want: true},
		{namespace: ambient, labels: `istio.io/dataplane-mode: none`},
		{labels: ambient, want: true},
	} {
		manifests := lines{
			strictMesh,
			public,
			web,
			shop(`{` + toWeb + `}`),
			webRollout(c.labels, `annotations: {`+c.annotations+`}`, ``),
		}
		if c.namespace != unknown {
			manifests = append(manifests, `{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {`+c.namespace+`}}}`)
		}
		want := map[bool]string{true: "Rollout shop/web"}[c.want]
		expectPeer(t, fmt.Sprintf("%+v", c), read(options(t), load(t, manifests...)).Problems, want)
	}
}

func TestEveryServedBackendIsCheckedForMutualTLS(t *testing.T) {
	otherReader := func(*rollout.Objects) rollout.Reading {
		backend := traffic.Backend{Service: input.ID{Namespace: "shop", Name: "web"}, Port: 8080, Weight: 1}
		return rollout.Reading{
			Gateways: []traffic.Gateway{{Name: "a/b", Listeners: []traffic.Listener{{Port: 80}}}},
			Routes:   []traffic.BaseRoute{{Gateway: "a/b", Port: 80, Host: "*", Backends: []traffic.Backend{backend}}},
		}
	}
	istio, both := only(options(t)), only(options(t))
	both.Readers = []rollout.Reader{otherReader}
	pods, ownHosts := webRollout(``, ``, ``), webRollout(``, ``, `plugins: {rollout-xds/envoy: {hosts: [a.test]}}`)
	route := shop(`{` + toWeb + `}`)
	toSubset := func(name string) string { return shop(`{route: [{destination: {host: web, subset: ` + name + `}}]}`) }
	subsets := object(
		"DestinationRule",
		"shop/web",
		`host: web, subsets: [{name: old, labels: {v: old}}, {name: canary, labels: {role: canary}}]`,
	)
	switched := webRollout(
		``,
		``,
		`istio: {destinationRule: {name: web, stableSubsetName: stable, canarySubsetName: canary}}`,
	)
	openPort := func(port string) string {
		return peer("shop/a", forWeb+`portLevelMtls: {"`+port+`": {mode: PERMISSIVE}}`)
	}
	for _, c := range []struct {
		name      string
		options   rollout.Options
		manifests lines
		want      string
	}{
		{"a Rollout that we do not serve", istio, lines{pods}, ""},
		{"a plain Service", istio, lines{route}, "Service shop/web"},
		{"a mirror", istio, lines{shop(`{mirror: {host: web}, route: [{destination: {host: gone}}]}`)}, "Service shop/web"},
		{"a refused rule", istio, lines{shop(`{timout: 1s, ` + toWeb + `}`)}, ""},
		{"a subset of other pods", istio, lines{pods, subsets, toSubset("old")}, "Service shop/web"},
		{"a subset that is a revision", istio, lines{switched, subsets, toSubset("canary")}, "Rollout shop/web"},
		{"an HTTPRoute", both, lines{pods}, "Rollout shop/web"},
		{"its own config", istio, lines{ownHosts}, "Rollout shop/web"},
		{"its own config, with its port open", istio, lines{ownHosts, openPort("8080")}, ""},
		{"its own config, with another port open", istio, lines{ownHosts, openPort("9090")}, "port 8080"},
		{"the port that its config names", istio, lines{webRollout(``, ``, `plugins: {rollout-xds/envoy: {hosts: [a.test], port: metrics}}`), openPort("8080")}, "port 9090"},
		{"every way at once", both, lines{ownHosts, route}, "Rollout shop/web"},
	} {
		planner := plan(t, c.options, append(c.manifests, strictMesh, public, web)...)
		expectPeer(t, c.name, planner.Problems(), c.want)
	}
}
