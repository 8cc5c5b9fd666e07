package rollout_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/internal/manifest"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestIncrementalEqualsFreshWithTrafficPolicies(t *testing.T) {
	checkIncrementalWithIstio(t, dice.policyManifest)
}

func TestIncrementalEqualsFreshWithTCPAndTLSRules(t *testing.T) {
	checkIncrementalWithIstio(t, dice.istioForwardManifest)
}

func checkIncrementalWithIstio(t *testing.T, random func(d dice, secrets []string) string) {
	workload, err := istio.ParseWorkload("ns/ingress:istio=ingressgateway")
	if err != nil {
		t.Fatal(err)
	}
	var secrets []string
	for range 2 {
		pair, err := certs.NewAuthority()
		if err != nil {
			t.Fatal(err)
		}
		whole := fmt.Sprintf("ca.crt: %q, tls.crt: %[1]q, tls.key: %q", pair.Cert, pair.Key)
		secrets = append(secrets, whole, whole+", ca.crl: list", fmt.Sprintf("cacert: %q", pair.Cert))
	}
	options := func() rollout.Options {
		mesh := traffic.Gateway{Name: "mesh", Listeners: []traffic.Listener{{Port: 10000}}}
		return rollout.Options{
			Gateways:    []traffic.Gateway{mesh},
			MeshGateway: mesh.Name,
			Staged: []readers.Reader{
				gatewayapi.NewReader(gatewayapi.Options{Classes: []string{"vendor"}}),
				istio.NewReader(istio.Options{Workloads: []istio.Workload{workload}}),
			},
		}
	}
	rollout.CheckIncremental(t, options, func(t *testing.T, rng *rand.Rand) input.Object {
		text := random(dice{rng}, secrets)
		file, err := manifest.Parse("random.yaml", []byte("---\n"+text))
		if err != nil {
			t.Fatalf("%v in\n%s", err, text)
		}
		return file.Objects[0]
	})
}

// policyManifest gives what bears on a backend's policy more often than manifest does.
func (d dice) policyManifest(secrets []string) string {
	const format = "{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, %s: {%s}}"
	namespace := d.pick("ns", "ns", "istio-system")
	switch d.IntN(8) {
	case 0, 1:
		spec := fmt.Sprintf("host: %s, trafficPolicy: {%s}, subsets: [{name: s, trafficPolicy: {%s}}, {name: c}]",
			d.pick("app", "stable", "'*.local'"), d.trafficPolicy(), d.pick("", d.trafficPolicy()))
		return fmt.Sprintf(format, "networking.istio.io/v1", "DestinationRule", namespace, d.pick("app", "b"), "spec", spec)
	case 2:
		if d.IntN(3) == 0 {
			return fmt.Sprintf(format, "v1", "ConfigMap", "ns", "a", "data", d.pick(secrets[0], secrets[1], secrets[3]))
		}
		return fmt.Sprintf(format, "v1", "Secret", "ns", d.pick("a", "a", "a-cacert"), "stringData", d.pick(secrets...))
	case 3:
		mode := "{mode: " + d.pick("STRICT", "DISABLE") + "}"
		spec := d.pick("mtls: "+mode, "selector: {matchLabels: {zone: eu}}, portLevelMtls: {'8080': "+mode+"}")
		return fmt.Sprintf(format, "security.istio.io/v1", "PeerAuthentication", namespace, d.pick("a", "b"), "spec", spec)
	}
	return d.manifest()
}

func (d dice) istioForwardManifest(secrets []string) string {
	const format = "{apiVersion: networking.istio.io/v1, kind: %s, metadata: {namespace: ns, name: %s}, spec: {%s}}"
	host := func() string { return d.pick("a.test", "b.test", "'*.test'", "'*'") }
	server := func() string {
		return fmt.Sprintf("{hosts: [%s], port: {number: %s}", host(), d.pick(
			"80, protocol: TCP}", "443, protocol: TLS}, tls: {mode: PASSTHROUGH}", "443, protocol: TLS}, tls: {}",
			"443, protocol: TLS}, tls: {mode: SIMPLE, credentialName: a}",
			"443, protocol: HTTPS}, tls: {mode: SIMPLE, credentialName: a}"))
	}
	route := func() string {
		return d.pick("route: [{destination: {host: stable}, weight: 100}, {destination: {host: canary}}]",
			"route: [{destination: {host: app, subset: s}}, {destination: {host: app, subset: c}}]")
	}
	switch d.IntN(5) {
	case 0:
		spec := fmt.Sprintf("selector: {istio: ingressgateway}, servers: [%s, %s]", server(), server())
		return fmt.Sprintf(format, "Gateway", d.pick("edge", "more"), spec)
	case 1:
		spec := fmt.Sprintf("hosts: [%s], gateways: [%s], tcp: [{match: [{%s}], %s}], tls: [{match: [{sniHosts: [%s]}], %s}]",
			host(), d.pick("edge", "edge, more"), d.pick("", "port: 80", "sourceSubnet: x"), route(), host(), route())
		return fmt.Sprintf(format, "VirtualService", d.pick("vs", "more"), spec)
	}
	return d.policyManifest(secrets)
}

func (d dice) trafficPolicy() string {
	return d.pick(
		"tls: {mode: DISABLE}",
		"tls: {mode: ISTIO_MUTUAL}",
		"tls: {mode: SIMPLE, credentialName: a}",
		"tls: {mode: MUTUAL, credentialName: a}",
		"tls: {mode: SIMPLE, caCertCredentialName: 'configmap://ns/a'}",
		"portLevelSettings: [{port: {number: 80}, tls: {mode: SIMPLE}}]",
		"outlierDetection: {}, loadBalancer: {consistentHash: {useSourceIp: true}}",
	)
}
