package istio

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/readers/readertest"
	"github.com/rollout-xds/rollout-xds/rollout"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const ingress = "istio-system/ingressgateway"

// withIdentity has the usual gateways, and gives the named ones an Istio identity.
func withIdentity(t *testing.T, gateways ...string) rollout.Options {
	o := options(t)
	all := only(o)
	all.Gateways = []traffic.Gateway{inside, {Name: "default", Listeners: []traffic.Listener{{Port: 10000}}}}
	all.MeshGateway = inside.Name
	domains := map[string]string{}
	for _, name := range gateways {
		domains[name] = "cluster.local"
	}
	all.Staged = append(all.Staged, func(s *readers.Stages) { s.SetTrustDomains(domains) })
	return all
}

// secret takes each key of its data, and then that key's value.
func secret(id string, data ...string) string {
	namespace, name, _ := strings.Cut(id, "/")
	var members []string
	for pair := range slices.Chunk(data, 2) {
		members = append(members, fmt.Sprintf("%s: %q", pair[0], pair[1]))
	}
	const format = `{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s}, stringData: {%s}}`
	return fmt.Sprintf(format, namespace, name, strings.Join(members, ", "))
}

func configMap(t *testing.T, namespace, name, data string) input.Object {
	t.Helper()
	text := fmt.Sprintf(`{"metadata": {"namespace": %q, "name": %q}, "data": {%s}}`, namespace, name, data)
	decoded, err := input.Decode(input.KindConfigMap, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

// credentials are good and bad ones, in the gateway's namespace unless their names say otherwise.
func credentials(t *testing.T) []input.Object {
	pair := keyPair(t)
	chain := string(pair.Chain)
	key := string(pair.Key)
	ca := fmt.Sprintf(`"ca.crt": %q`, chain)
	return append(
		load(t,
			secret("istio-system/both", "tls.crt", chain, "tls.key", key, "ca.crt", chain),
			secret("istio-system/generic", "cert", chain, "key", key, "cacert", chain),
			secret("istio-system/split", "tls.crt", chain, "tls.key", key, "ca.crt", "unused"),
			secret("istio-system/split-cacert", "cacert", chain),
			secret("istio-system/pair", "tls.crt", chain, "tls.key", key),
			secret("istio-system/ca", "ca.crt", chain),
			secret("istio-system/garbage", "ca.crt", "garbage"),
			secret("istio-system/wrong-key", "tls.crt", chain, "tls.key", string(keyPair(t).Key), "ca.crt", chain),
			secret("istio-system/revokes", "ca.crt", chain, "ca.crl", "list"),
			secret("istio-system/revokes-too", "cacert", chain, "crl", "list"),
			secret("istio-system/revokes-inline", "ca.crt", chain+"-----BEGIN X509 CRL-----"),
			secret("shop/in-shop", "ca.crt", chain),
		),
		configMap(t, "shop", "roots", ca),
		configMap(t, "shop", "revokes", ca+`, "ca.crl": "list"`),
		configMap(t, "istio-system", "roots", ca),
	)
}

func readClientTLS(t *testing.T, options rollout.Options, tls string) rollout.Reading {
	objects := load(t, public, web, withMirror, webPolicy(`tls: {`+tls+`}`))
	return readertest.ReadOnce(options, append(objects, credentials(t)...))
}

func TestTLSToThePods(t *testing.T) {
	type tls = traffic.BackendTLS
	const (
		system   = "istio-ca:/etc/ssl/certs/ca-certificates.crt"
		caIn     = "istio-ca:Secret/istio-system/"
		clientIn = "istio-client:Secret/istio-system/"
	)
	byHost := func(ca, client string) tls { return tls{Mode: traffic.OwnTLS, ByHost: true, CA: ca, Client: client} }
	for _, c := range []tuningCase[tls]{
		{`mode: DISABLE`, tls{Mode: traffic.NoTLS}, ""},
		{`credentialName: gone, caCrl: /a`, tls{Mode: traffic.NoTLS}, "credentialName caCrl"},
		{`mode: SIMPLE`, byHost(system, ""), ""},
		{`mode: SIMPLE, caCertificates: system`, byHost(system, ""), ""},
		{`mode: SIMPLE, sni: a.test`, tls{Mode: traffic.OwnTLS, CA: system, SNI: "a.test"}, ""},
		{
			`mode: SIMPLE, subjectAltNames: [b.test, "spiffe://a/b"]`,
			tls{Mode: traffic.OwnTLS, CA: system, ByHost: true, Names: "b.test\nspiffe://a/b"},
			"",
		},
		{`mode: SIMPLE, credentialName: both`, byHost(caIn+"both", ""), ""},
		{`mode: SIMPLE, credentialName: "kubernetes://istio-system/ca"`, byHost(caIn+"ca", ""), ""},
		{`mode: SIMPLE, credentialName: "configmap://shop/roots"`, byHost("istio-ca:ConfigMap/shop/roots", ""), ""},
		{`mode: SIMPLE, caCertCredentialName: split-cacert`, byHost(caIn+"split-cacert", ""), ""},
		{`mode: SIMPLE, caCertificates: /a, privateKey: /b`, byHost("istio-ca:/a", ""), "privateKey"},
		{`mode: SIMPLE, insecureSkipVerify: false`, byHost(system, ""), ""},
		{
			`mode: SIMPLE, insecureSkipVerify: true, subjectAltNames: [a.test], credentialName: gone`,
			tls{Mode: traffic.OwnTLS, ByHost: true, SkipVerify: true},
			"subjectAltNames credentialName",
		},
		{`mode: MUTUAL, credentialName: both`, byHost(caIn+"both", clientIn+"both"), ""},
		{`mode: MUTUAL, credentialName: generic`, byHost(caIn+"generic", clientIn+"generic"), ""},
		{`mode: MUTUAL, credentialName: split`, byHost(caIn+"split-cacert", clientIn+"split"), ""},
		{`mode: MUTUAL, credentialName: split, caCertCredentialName: ca`, byHost(caIn+"ca", clientIn+"split"), ""},
		{`mode: MUTUAL, clientCertificate: /a, privateKey: /b`, byHost(system, `istio-client:"/a","/b"`), ""},
		{
			`mode: MUTUAL, credentialName: pair, insecureSkipVerify: true`,
			tls{Mode: traffic.OwnTLS, ByHost: true, SkipVerify: true, Client: clientIn + "pair"},
			"",
		},
		{`mode: ISTIO_MUTUAL`, tls{Mode: traffic.IstioTLS}, ""},
		{
			`mode: ISTIO_MUTUAL, sni: a, subjectAltNames: ["spiffe://a/b"], caCertificates: /a, insecureSkipVerify: true`,
			tls{Mode: traffic.IstioTLS, SNI: "a", Names: "spiffe://a/b"},
			"caCertificates insecureSkipVerify",
		},
	} {
		t.Run(c.written, func(t *testing.T) {
			got := readClientTLS(t, withIdentity(t, ingress), c.written)
			expectServed(t, got, traffic.ClusterPolicy{TLS: c.want}, "tls", c.warnings)
		})
	}
}

func TestTLSThatCannotBeHadAnswers500AndCopiesNothing(t *testing.T) {
	const simple, mutual = `mode: SIMPLE, `, `mode: MUTUAL, `
	for _, c := range []struct {
		written     string
		code        input.Code
		field, says string
	}{
		{`mode: ISTIO_MUTUAL`, UnsupportedIstioField, ".mode", "set istioCertificates"},
		{`mode: 7`, UnsupportedIstioField, ".mode", "the mode 7"},
		{`mode: SIMPEL`, InvalidIstioField, ".mode", "SIMPEL"},
		{simple + `credentialName: gone`, CredentialNotFound, ".credentialName", "istio-system/gone does not exist"},
		{simple + `credentialName: in-shop`, CredentialNotFound, ".credentialName", "istio-system/in-shop"},
		{simple + `credentialName: pair`, CredentialNotFound, ".credentialName", "no ca.crt"},
		{simple + `credentialName: garbage`, CredentialNotFound, ".credentialName", "no PEM certificate"},
		{simple + `caCertCredentialName: gone`, CredentialNotFound, ".caCertCredentialName", "does not exist"},
		{simple + `credentialName: shop/in-shop`, InvalidIstioField, ".credentialName", "a Secret in istio-system"},
		{simple + `credentialName: "sds://a"`, InvalidIstioField, ".credentialName", "sds://a"},
		{simple + `credentialName: "configmap://istio-system/roots"`, InvalidIstioField, ".credentialName", "in shop"},
		{simple + `credentialName: revokes`, UnsupportedIstioField, ".credentialName", "revoked"},
		{simple + `credentialName: revokes-too`, UnsupportedIstioField, ".credentialName", "revoked"},
		{simple + `credentialName: "configmap://shop/revokes"`, UnsupportedIstioField, ".credentialName", "revoked"},
		{simple + `credentialName: revokes-inline`, UnsupportedIstioField, ".credentialName", "revoked"},
		{simple + `caCrl: /a`, UnsupportedIstioField, ".caCrl", "revoked"},
		{simple + `credentialName: ca, caCertificates: /a`, InvalidIstioField, ".credentialName", "files"},
		{simple + `caCertCredentialName: ca, caCertificates: /a`, InvalidIstioField, ".caCertCredentialName", "too"},
		{simple + `caCertificates: ca.pem`, InvalidIstioField, ".caCertificates", "absolute"},
		{simple + `sni: a.test, subjectAltNames: [""]`, InvalidIstioField, ".subjectAltNames[0]", "not a name"},
		{simple + `subjectAltNames: [a, "b\nc"]`, InvalidIstioField, ".subjectAltNames[1]", "not a name"},
		{simple + `subjectAltName: [a]`, UnknownIstioField, ".subjectAltName", "subjectAltNames"},
		{simple + `sni: ` + strings.Repeat("a", 256), InvalidIstioField, "", "256 bytes"},
		{mutual + `clientCertificate: /a`, InvalidIstioField, "", "its key"},
		{mutual + `clientCertificate: /a, privateKey: b`, InvalidIstioField, ".privateKey", "absolute"},
		{mutual + `credentialName: ca`, CredentialNotFound, ".credentialName", "no TLS Secret"},
		{mutual + `credentialName: wrong-key`, CredentialNotFound, ".credentialName", "not a key pair"},
		{mutual + `credentialName: "configmap://shop/roots"`, CredentialNotFound, ".credentialName", "no TLS Secret"},
	} {
		t.Run(fmt.Sprintf("%.60s", c.written), func(t *testing.T) {
			got := readClientTLS(t, withIdentity(t, "inside"), c.written)
			expect(t, got, lines{"80 shop.test -> 500*1"}, lines{
				fmt.Sprintf("error %s DestinationRule spec.trafficPolicy.tls%s", c.code, c.field),
				fmt.Sprintf("error %s VirtualService spec.http[0].route[0].destination", c.code),
				fmt.Sprintf("error %s VirtualService spec.http[0].mirror", c.code),
			})
			for _, p := range got.Problems {
				if !strings.Contains(p.String(), c.says) {
					t.Errorf("%q is not in: %s", c.says, p)
				}
			}
		})
	}
}

// reaches gives the TLS mode of each cluster that the first route of a gateway's hosts splits among, or 500.
func reaches(planner *rollout.Planner, gateway string) string {
	plan := planner.Plan(gateway)
	modes := map[traffic.Cluster]string{"": "500"}
	for _, e := range plan.Endpoints {
		modes[e.Cluster] = "plain"
		if e.Policy != nil && e.Policy.TLS.Mode != traffic.UnsaidTLS {
			modes[e.Cluster] = string(e.Policy.TLS.Mode)
		}
	}
	var found []string
	for _, table := range plan.Tables {
		for _, host := range table.Hosts {
			for _, destination := range host.Routes[0].Split {
				found = append(found, modes[destination.Cluster])
			}
		}
	}
	return strings.Join(slices.Compact(found), " ")
}

func TestOneVirtualServiceIsReadForEachGatewaysIdentity(t *testing.T) {
	both := object("VirtualService", "shop/web", `hosts: [shop.test], gateways: [public, mesh], http: [{`+toWeb+`}]`)
	planner := plan(t, withIdentity(t), public, web, both, webPolicy(`tls: {mode: ISTIO_MUTUAL}`))
	for _, c := range []struct{ identified, other string }{{ingress, "inside"}, {"inside", ingress}} {
		planner.SetTrustDomains(map[string]string{c.identified: "cluster.local"})
		planner.Flush()
		if got := reaches(planner, c.identified) + ", " + reaches(planner, c.other); got != "istio, 500" {
			t.Errorf("with an identity on %s, got %s", c.identified, got)
		}
		if problems := fmt.Sprint(planner.Problems()); strings.Count(problems, "gateway "+c.other+" has none") != 2 {
			t.Errorf("with an identity on %s, got %s", c.identified, problems)
		}
	}
}

func TestABrokenBackendLeavesTheOtherRevisionNoPlainText(t *testing.T) {
	const update = `{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {namespace: shop, name: web},
	  spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}},
	    strategy: {canary: {steps: [{setWeight: 50}, {pause: {}}], trafficRouting: {plugins: {rollout-xds/envoy: {}}}}}},
	  status: {stableRS: v1, currentPodHash: v2, currentStepIndex: 1, canary: {weights: {
	    canary: {weight: 50, podTemplateHash: v2}, stable: {weight: 50, podTemplateHash: v1}}}}}`
	pod := func(hash string) string {
		return `{apiVersion: v1, kind: Pod,
		  status: {podIP: 10.0.0.` + hash[1:] + `, conditions: [{type: Ready, status: "True"}]},
		  metadata: {namespace: shop, name: ` + hash + `, labels: {app: web, rollouts-pod-template-hash: ` + hash + `}}}`
	}
	const good, bad = `tls: {mode: SIMPLE}`, `tls: {mode: SIMPLE, credentialName: gone}`
	for _, c := range []struct{ name, stable, canary, destination, want string }{
		{name: "stable lends its TLS", stable: good, want: "tls"},
		{name: "the canary lacks its CA", canary: bad, want: "500 plain"},
		{name: "it does not take stable's instead", stable: good, canary: bad, want: "500 tls"},
		{name: "stable lacks the CA that it lends", stable: bad, want: "500"},
		{name: "the canary has its own", stable: bad, canary: good, want: "tls 500"},
		{name: "stable has another fault", stable: good + `, tunnel: {targetHost: a}`, want: "500"},
		{name: "stable's port is wrong", stable: good, destination: `port: {number: 1}`, want: "tls 500"},
	} {
		subsets := `host: web, subsets: [{name: stable, trafficPolicy: {%s}}, {name: canary, trafficPolicy: {%s}}]`
		rule := object("DestinationRule", "shop/web", fmt.Sprintf(subsets, c.stable, c.canary))
		route := shop(`{route: [{destination: {host: web, subset: stable, ` + c.destination + `}, weight: 100},
		  {destination: {host: web, subset: canary}}]}`)
		manifests := strings.ReplaceAll(strings.Join(lines{update, pod("v1"), pod("v2"), route}, "\n---\n"), "\t", "")
		planner := plan(t, withIdentity(t), public, web, rule, manifests)
		if got := reaches(planner, ingress); got != c.want {
			t.Errorf("%s: got %q, want %q, with %v", c.name, got, c.want, planner.Problems())
		}
	}
}

func TestARotatedSecretChangesNoCluster(t *testing.T) {
	planner := plan(t, withIdentity(t), public, web, withMirror, webPolicy(`tls: {mode: MUTUAL, credentialName: a}`))
	var clusters [][]traffic.Cluster
	for range 2 {
		pair := named(keyPair(t), "istio-system", "a")
		pair.Kind = input.KindSecret
		pair.CA = keyPair(t).Chain
		planner.Put(pair)
		planner.Flush()
		got := planner.Plan(ingress)
		if c := got.Credentials; len(c) != 2 || !bytes.Equal(c[0].CA, pair.CA) || !bytes.Equal(c[1].Key, pair.Key) {
			t.Fatalf("the Plan lacks the Secret's content, and has %d credentials", len(c))
		}
		clusters = append(clusters, got.Clusters)
	}
	if diff := cmp.Diff(clusters[0], clusters[1]); diff != "" {
		t.Error(diff)
	}
}

func TestAGatewayIsWithheldWhileWhatDecidesItsTLSCannotBeRead(t *testing.T) {
	const sibling = `{"namespace": "istio-system", "name": "a-cacert"}`
	ca := secret("istio-system/a", "ca.crt", string(keyPair(t).Chain))
	for _, c := range []struct {
		name, tls    string
		identities   lines
		kind         input.Kind
		knownMissing string
		want         bool
	}{
		{"a Secret", `mode: SIMPLE, caCertCredentialName: b`, nil, input.KindSecret, "", true},
		{"a sibling that may exist", `mode: SIMPLE, credentialName: a`, nil, input.KindSecret, "", true},
		{"one that is known not to", `mode: SIMPLE, credentialName: a`, nil, input.KindSecret, sibling, false},
		{"no Secret is named", `mode: SIMPLE`, nil, input.KindSecret, "", false},
		{"PeerAuthentications", ``, lines{ingress}, input.KindPeerAuthentication, "", true},
		{"but only with an identity", ``, lines{"inside"}, input.KindPeerAuthentication, "", false},
	} {
		planner := plan(t, withIdentity(t, c.identities...), public, web, withMirror, ca, webPolicy(`tls: {`+c.tls+`}`))
		marker := input.Ref{Kind: input.KindUnread, ID: input.ID{Name: string(c.kind)}}
		planner.Put(&input.Document{Meta: input.Meta{Ref: marker}, Spec: []byte("[" + c.knownMissing + "]")})
		planner.Flush()
		gateways := planner.Gateways()
		g := gateways[slices.IndexFunc(gateways, func(g traffic.Gateway) bool { return g.Name == ingress })]
		// The Secrets among its Needs are read by name meanwhile.
		isNeeded := slices.ContainsFunc(g.Needs, func(ref input.Ref) bool { return ref.Kind == c.kind })
		if g.Withheld != c.want || c.want && !isNeeded {
			t.Errorf("%s: got %+v", c.name, g)
		}
	}
}
