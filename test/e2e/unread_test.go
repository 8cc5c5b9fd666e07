package e2e

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

// An EndpointSlice may not hold a loopback address. The relay puts the backend's in place of this one.
const listedAddress = "192.0.2.1"

const twoGateways = `{apiVersion: v1, kind: Service, metadata: {name: listed}, spec: {ports: [{name: http, port: 80}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: listed, labels: {kubernetes.io/service-name: listed}},
 addressType: IPv4, ports: [{name: http, port: 28081}], endpoints: [{addresses: [` + listedAddress + `]}]}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: public}, spec: {gatewayClassName: ` + vendorClass + `,
 listeners: [{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: shop}]}}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: shop}, spec: {parentRefs: [{name: public}], hostnames: [shop.test], rules: [
 {backendRefs: [{name: listed, port: 80}]}]}}
---
{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: public}, spec: {selector: {istio: edge},
 servers: [{port: {name: https, number: 444, protocol: HTTPS}, tls: {mode: SIMPLE, credentialName: shop}, hosts: ["*"]}]}}
---
{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: shop}, spec: {gateways: [public], hosts: [shop.test], http: [
 {route: [{destination: {host: listed}}]}]}}`

// relayedGateway is a replica behind a relay, with a proxy on one of twoGateways.
type relayedGateway struct {
	relay   *lab.APIRelay
	replica *lab.Replica
	envoy   *lab.Envoy
	address string
	roots   *x509.CertPool
	// failing is the resource for which the relay answers 500.
	failing atomic.Value
}

func startRelayedGateway(t *testing.T, c *lab.Cluster, roots *x509.CertPool, o lab.EnvoyOptions) *relayedGateway {
	ip := lab.IP(t)
	port := map[string]int{"default/public": 443, "default/edge": 444}[o.Gateway]
	e := &relayedGateway{
		relay:   c.StartAPIRelay(t, c.Kubeconfig),
		address: fmt.Sprint(ip, ":", port+gatewayOffset),
		roots:   roots,
	}
	backend := lab.StartBackend(t, "v1", 28081)
	e.relay.Play(func(call lab.Call, w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case e.failing.Load() == call.Resource:
			lab.Refuse(http.StatusInternalServerError, 0)(call, w, r, next)
		case call.Is(lab.List, "endpointslices"):
			answer := httptest.NewRecorder()
			next.ServeHTTP(answer, r)
			w.WriteHeader(answer.Code)
			fmt.Fprint(w, strings.ReplaceAll(answer.Body.String(), listedAddress, backend.IP))
		default:
			next.ServeHTTP(w, r)
		}
	})
	args := append(gatewayArgs(ip), "--kubeconfig", e.relay.Kubeconfig, "--istio-gateway", "default/edge:istio=edge")
	e.replica = lab.Serve(t, lab.ServeOptions{Args: args})
	e.envoy = e.replica.StartEnvoy(t, o)
	lab.Await(t, "the proxy to serve", e.serves)
	return e
}

// serves checks the listener, the certificate, the route and the endpoint.
func (e *relayedGateway) serves() error {
	conn, err := dialTLS(e.address, "shop.test", e.roots)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.get()
}

// expectKept follows the proxy from its reconnect until the replica has had three probes' time to do harm.
func (e *relayedGateway) expectKept(t *testing.T) {
	t.Helper()
	lab.Until(t, "the proxy to reconnect", func() bool { return len(e.replica.ConnectedProxies(t)) == 1 })
	probes := len(e.relay.Calls(lab.Probe, "services"))
	lab.Until(t, "three probes", func() bool { return len(e.relay.Calls(lab.Probe, "services")) >= probes+3 })
	if err := e.serves(); err != nil {
		t.Fatalf("after the reconnect: %v", err)
	}
}

// The scenes mostly wait, so those that share the API server run at once, whatever -parallel says.
func TestAReplicaThatCannotListAKindDeletesNothing(t *testing.T) {
	t.Parallel()
	c := lab.StartCluster(t, lab.ClusterOptions{Bare: true, NoArgoCRDs: true})
	c.Apply(
		t,
		"",
		looseCRD("argoproj.io", "Rollout", "rollouts", "v1alpha1"),
		looseCRD(
			"gateway.networking.k8s.io",
			"Gateway",
			"gateways",
			"v1",
		),
		looseCRD("gateway.networking.k8s.io", "HTTPRoute", "httproutes", "v1"),
		looseCRD(
			"networking.istio.io",
			"Gateway",
			"gateways",
			"v1",
		),
		looseCRD("networking.istio.io", "VirtualService", "virtualservices", "v1"),
	)
	ca, err := certs.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.Cert)
	pair, err := certs.IssueServer(ca, []string{"shop.test"}, time.Now().Add(24*time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	encode := base64.StdEncoding.EncodeToString
	c.Apply(
		t,
		"default",
		twoGateways,
		fmt.Sprintf(
			"{apiVersion: v1, kind: Secret, metadata: {name: shop}, data: {tls.crt: %s, tls.key: %s}}",
			encode(pair.Cert),
			encode(pair.Key),
		),
	)

	var scenes sync.WaitGroup
	for _, scene := range []struct {
		resource, gateway string
		sotw              bool
	}{
		{"httproutes", "default/public", false},
		{"virtualservices", "default/edge", true},
		{"gateways", "default/edge", false},
		{"endpointslices", "default/public", false},
		{"endpointslices", "default/edge", true},
		{"secrets", "default/edge", false},
	} {
		scenes.Go(func() {
			t.Run(scene.resource+" at "+scene.gateway, func(t *testing.T) {
				e := startRelayedGateway(t, c, roots, lab.EnvoyOptions{Gateway: scene.gateway, SotW: scene.sotw})
				e.failing.Store(scene.resource)
				e.replica.Restart()
				e.replica.AwaitStatus(t, "", "KindUnreadable", scene.resource)
				e.expectKept(t)
			})
		})
	}
	scenes.Wait()

	t.Run("a Secret that cannot be decrypted", func(t *testing.T) {
		e := startRelayedGateway(t, c, roots, lab.EnvoyOptions{Gateway: "default/public"})
		storeUndecryptable(t, c)
		e.replica.Restart()
		e.replica.AwaitStatus(t, "", "KindUnreadable", "secrets cannot be read")
		e.expectKept(t)

		// A new proxy gets the certificate too, though another listener names a Secret that does not exist.
		c.Kubectl(
			t,
			"patch",
			"gateways.gateway.networking.k8s.io",
			"public",
			"--namespace=default",
			"--type=json",
			"-p",
			`[{"op": "add", "path": "/spec/listeners/-",
			"value": {"name": "typo", "port": 445, "protocol": "HTTPS", "tls": {"certificateRefs": [{"name": "typo"}]}}}]`,
		)
		e.replica.AwaitStatus(t, "", "there is no TLS Secret default/typo")
		e.envoy.Restart()
		lab.Await(t, "a new proxy to serve", e.serves)
	})
}

// storeUndecryptable puts a Secret into etcd as an API server with another key would have.
func storeUndecryptable(t *testing.T, c *lab.Cluster) {
	args := c.APIServer.Args
	etcd := args[slices.Index(args, "--etcd-servers")+1]
	encode := base64.StdEncoding.EncodeToString
	put := fmt.Sprintf(
		`{"key": %q, "value": %q}`,
		encode([]byte("/registry/secrets/default/lost")),
		encode([]byte("k8s:enc:aesgcm:v1:lost:"+rand.Text())),
	)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post(etcd+"/v3/kv/put", "application/json", strings.NewReader(put))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	lab.Until(t, "the list of Secrets to fail", func() bool {
		_, err := c.Core.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{Limit: 500})
		return err != nil
	})
}

// looseCRD has no schema, and so installs in a fraction of the time of the real one.
func looseCRD(group, kind, plural, version string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
 metadata: {name: %[3]s.%[1]s, annotations: {api-approved.kubernetes.io: unapproved}},
 spec: {group: %[1]s, scope: Namespaced, names: {kind: %[2]s, plural: %[3]s}, versions: [{name: %[4]s, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group, kind, plural, version)
}
