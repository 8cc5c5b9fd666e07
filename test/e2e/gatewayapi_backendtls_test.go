package e2e

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// tlsPolicyFor is a BackendTLSPolicy for the Service stable, with the CA of a ConfigMap.
func tlsPolicyFor(hostname, configMap string) string {
	return gatewayObject("BackendTLSPolicy", "stable", `targetRefs: [{group: "", kind: Service, name: stable}],
		validation: {hostname: `+hostname+`, caCertificateRefs: [{group: "", kind: ConfigMap, name: `+configMap+`}]}`)
}

// gatewayWithClientCertificate shows the key pair of the Secret client.
func gatewayWithClientCertificate(name string, port int) string {
	const spec = `gatewayClassName: %s, listeners: [{name: http, protocol: HTTP, port: %d}],
		tls: {backend: {clientCertificateRef: {name: client}}}`
	return gatewayObject("Gateway", name, fmt.Sprintf(spec, vendorClass, port))
}

func clientSecret(pair certs.Pair) string {
	const format = "{apiVersion: v1, kind: Secret, metadata: {name: client}, stringData: {tls.crt: %q, tls.key: %q}}"
	return fmt.Sprintf(format, pair.Cert, pair.Key)
}

// backendTLSRig serves a Rollout whose canary has a header route and a mirror, from files. It does so both through a
// Gateway and on the host of the Rollout's config. Only stable's Service has a policy.
type backendTLSRig struct {
	*lab.Files
	t              *testing.T
	ca             lab.Authority
	stable, canary *lab.Backend
	// viaGateway and viaConfig each have an Envoy.
	viaGateway, viaConfig lab.Client
}

func startBackendTLSRig(t *testing.T, appProtocol string, envoy lab.EnvoyOptions) *backendTLSRig {
	r := &backendTLSRig{
		t:      t,
		ca:     lab.NewAuthority(t),
		stable: lab.StartBackend(t, "v1"),
		canary: lab.StartBackend(t, "v2"),
	}
	config := lab.ServerTLS(t, r.ca.Issue("app.internal"))
	config.ClientAuth = tls.RequestClientCert
	r.stable.ServeTLS(config)
	r.canary.ServeTLS(config)
	service := func(name string) string {
		ports := "spec: {ports: [{name: web, port: 80, targetPort: http, appProtocol: " + appProtocol + "}]}"
		return lab.Merge(lab.Service(name, "app"), ports)
	}
	rollout := lab.Merge(midUpdate("", 0, lab.ScaleOne, lab.Header, lab.Mirror),
		"spec: {strategy: {canary: {stableService: stable, canaryService: canary}}}")
	ip := lab.IP(t)
	r.Files = lab.StartFiles(t, lab.FilesOptions{
		Serve: lab.ServeOptions{Args: gatewayArgs(ip)},
		Envoy: envoy,
		Files: map[string]string{"app.yaml": strings.Join([]string{
			rollout, service("stable"), service("canary"),
			r.stable.Pod("default", "app", "v1"), r.canary.Pod("default", "app", "v2"),
			gatewayWithClientCertificate("public", 80), shopRoute("HTTPRoute", "{"+bothServices+"}"),
		}, "\n---\n"), "tls.yaml": r.tlsFile(nil)},
	})
	envoy.Gateway = "default/public"
	r.Replica.StartEnvoy(t, envoy)
	r.viaGateway = lab.NewClient(t, "shop.test", fmt.Sprint(ip, ":", 80+gatewayOffset))
	r.viaConfig = r.Client("app.default.test")
	return r
}

// tlsFile has the CA, the client certificate and the policy, each as it should be unless it is replaced.
func (r *backendTLSRig) tlsFile(replaced map[string]string) string {
	objects := map[string]string{
		"ca":     lab.CAConfigMap("default", "ca", r.ca),
		"client": clientSecret(r.ca.Issue("gateway")),
		"policy": tlsPolicyFor("app.internal", "ca"),
	}
	maps.Copy(objects, replaced)
	return "---\n" + strings.Join(slices.Collect(maps.Values(objects)), "\n---\n")
}

func expectNoPlainText(t *testing.T, received ...[]lab.Received) {
	t.Helper()
	for _, got := range slices.Concat(received...) {
		if got.TLS == nil {
			t.Fatalf("a pod got plain text: %+v", got)
		}
	}
}

func TestBackendTLSPolicyCoversHeaderRoutesAndCopies(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		appProtocol, proto string
		envoy              lab.EnvoyOptions
	}{
		"HTTP1 on the oldest Envoy": {"http", "HTTP/1.1", lab.EnvoyOptions{Tool: "envoy-oldest"}},
		"HTTP2":                     {"kubernetes.io/h2c", "HTTP/2.0", lab.EnvoyOptions{SotW: true}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startBackendTLSRig(t, c.appProtocol, c.envoy)
			// A built-in gateway has no certificate to show.
			for shown, client := range map[string]lab.Client{"gateway": r.viaGateway, "": r.viaConfig} {
				path := "/shown-" + shown
				client.Path(path).Await(lab.All("v1"))
				client.Path(path).Canary().Expect(lab.All("v2"))
				lab.Until(t, "a copy", func() bool {
					isCopy := func(got lab.Received) bool { return got.Mirror && got.Path == path }
					return slices.ContainsFunc(r.canary.Received(), isCopy)
				})
			}
			expectNoPlainText(t, r.stable.Received(), r.canary.Received())
			for _, got := range slices.Concat(r.stable.Received(), r.canary.Received()) {
				want := lab.ReceivedTLS{SNI: "app.internal", Client: strings.TrimPrefix(got.Path, "/shown-")}
				if *got.TLS != want || got.Proto != c.proto {
					t.Fatalf("%s got %s with %+v, want %s with %+v", got.Version, got.Proto, *got.TLS, c.proto, want)
				}
			}
		})
	}
}

func TestBackendTLSThatCannotBeHadIsNeverPlainText(t *testing.T) {
	t.Parallel()
	r := startBackendTLSRig(t, "http", lab.EnvoyOptions{})
	// An open connection would outlast a change of the CA.
	r.stable.HangUp()
	r.canary.HangUp()
	mismatched := certs.Pair{Cert: r.ca.Issue("gateway").Cert, Key: r.ca.Issue("another").Key}
	cutShort := lab.Authority{Pair: certs.Pair{Cert: r.ca.Cert[:200]}}
	const refused, unreachable = http.StatusInternalServerError, http.StatusServiceUnavailable
	for _, c := range []struct {
		object, manifest string
		// problem is empty for what only a handshake can tell.
		problem               string
		viaGateway, viaConfig int
	}{
		{"ca", "", "does not exist, or has no ca.crt", refused, refused},
		{"ca", lab.CAConfigMap("default", "ca", cutShort), "cut short", refused, refused},
		{"ca", lab.CAConfigMap("default", "ca", lab.NewAuthority(t)), "", unreachable, unreachable},
		{"policy", tlsPolicyFor("''", "ca"), "TLSPolicyRefused", refused, refused},
		{"policy", tlsPolicyFor("another.internal", "ca"), "", unreachable, unreachable},
		{"client", "", "there is no TLS Secret default/client", refused, http.StatusOK},
		{"client", clientSecret(mismatched), "not a key pair", refused, http.StatusOK},
	} {
		r.Write("tls.yaml", r.tlsFile(map[string]string{c.object: c.manifest}))
		if c.problem != "" {
			r.Replica.AwaitStatus(t, "", c.problem)
		}
		r.viaGateway.AwaitStatus(c.viaGateway)
		r.viaGateway.Canary().AwaitStatus(c.viaGateway)
		r.viaConfig.AwaitStatus(c.viaConfig)
		r.viaConfig.Canary().AwaitStatus(c.viaConfig)

		r.Write("tls.yaml", r.tlsFile(nil))
		r.viaGateway.AwaitStatus(http.StatusOK)
		r.viaConfig.AwaitStatus(http.StatusOK)
	}
	expectNoPlainText(t, r.stable.Received(), r.canary.Received())
}

// Each policy here needs a new cluster and a new secret, and a route must wait for both.
func TestBackendTLSPolicyChangesFailNoRequest(t *testing.T) {
	t.Parallel()
	overBothProtocols(t, func(t *testing.T, envoy lab.EnvoyOptions) {
		r := startBackendTLSRig(t, "http", envoy)
		names := make([]string, 12)
		for i := range names {
			names[i] = fmt.Sprint("name-", i)
		}
		config := lab.ServerTLS(t, r.ca.Issue(append(names, "app.internal")...))
		r.stable.ServeTLS(config)
		r.canary.ServeTLS(config)
		r.viaGateway.Await(lab.All("v1"))
		r.viaGateway.LoadAt(4, 0)
		for _, name := range names {
			r.Write("tls.yaml", r.tlsFile(map[string]string{
				"ca":     lab.CAConfigMap("default", name, r.ca),
				"policy": tlsPolicyFor(name, name),
			}))
			lab.Until(t, "the SNI "+name, func() bool {
				got := r.viaGateway.Send().Received()
				return got.TLS != nil && got.TLS.SNI == name
			})
		}
	})
}

func TestBackendTLSPolicyStatusSaysWhenConfigMapsMayNotBeRead(t *testing.T) {
	t.Parallel()
	c := lab.StartCluster(t, lab.ClusterOptions{Bare: true, CRDs: []string{lab.GatewayAPICRDs}})
	rights := func(group string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"*"}}
	}
	account := c.Account(t, rights("", "pods", "services"), rights("apps", "*"), rights("argoproj.io", "*"),
		rights("gateway.networking.k8s.io", "*"), rights("coordination.k8s.io", "leases"))
	const redirect = "{matches: [{path: {value: /open}}], filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]}"
	c.Apply(
		t,
		"default",
		gatewayObject("GatewayClass", "ours", "controllerName: rollout-xds.io/gateway"),
		gatewayObject("Gateway", "public", "gatewayClassName: ours, listeners: [{name: http, port: 80, protocol: HTTP}]"),
		shopRoute("HTTPRoute", redirect+", {backendRefs: [{name: stable, port: 80}]}"),
		lab.Service(
			"stable",
			"app",
		),
		lab.CAConfigMap("default", "ca", lab.NewAuthority(t)),
		tlsPolicyFor("app.internal", "ca"),
	)
	ip := lab.IP(t)
	serve := lab.ServeOptions{
		Args: append(gatewayArgs(ip), "--kubeconfig", account),
		Env:  []string{"POD_NAMESPACE=default"},
	}
	replica := lab.Serve(t, serve)
	replica.StartEnvoy(t, lab.EnvoyOptions{Gateway: "default/public"})
	awaitAncestors := func(want string) {
		t.Helper()
		const path = "jsonpath={.status.ancestors[*].ancestorRef.name} {.status.ancestors[*].conditions[*].reason}"
		lab.Await(t, "the policy's status", func() error {
			got := c.Kubectl(t, "get", "backendtlspolicy/stable", "--namespace", "default", "-o", path)
			if strings.TrimSpace(got) != want {
				return fmt.Errorf("it is %q, not %q", got, want)
			}
			return nil
		})
	}

	replica.AwaitStatus(t, "", "CACertificateRefInvalid", "lacks the right to list and watch ConfigMaps")
	client := lab.NewClient(t, "shop.test", fmt.Sprint(ip, ":", 80+gatewayOffset))
	client.Path("/open").AwaitStatus(http.StatusFound)
	client.AwaitStatus(http.StatusInternalServerError)
	awaitAncestors("public NoValidCACertificate InvalidCACertificateRef")

	c.Kubectl(t, "create", "clusterrole", "cas", "--verb=list,watch", "--resource=configmaps")
	c.Kubectl(t, "create", "clusterrolebinding", "cas", "--clusterrole=cas", "--group=system:serviceaccounts")
	// It would find the right by itself, but only within 30 s.
	replica.Stop()
	serve.Name = "with-the-right"
	lab.Serve(t, serve)
	awaitAncestors("public Accepted ResolvedRefs")

	c.Kubectl(t, "delete", "httproute/shop", "--namespace", "default")
	awaitAncestors("")
}
