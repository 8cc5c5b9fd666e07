package e2e

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/guard"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

const (
	trafficHost = "app.default.test"
	// toHTTP1 and toHTTP2 end a rule. Both lead to the same port of the same pods.
	toHTTP1 = "backendRefs: [{name: app, port: 80}]"
	toHTTP2 = "backendRefs: [{name: app, port: 81}]"

	trafficObjects = `apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec: {gatewayClassName: ours, listeners: [{name: http, port: 80, protocol: HTTP}]}
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec:
  selector: {app: app}
  ports:
  - {name: one, port: 80, targetPort: http}
  - {name: two, port: 81, targetPort: http, appProtocol: kubernetes.io/h2c}`
)

// trafficOptions shape a gateway whose HTTPRoutes lead to one Rollout.
type trafficOptions struct {
	// envoy is the tool, settings are the gateway's fields, and config is the Rollout's.
	envoy, settings, config string
	routes                  []string
	// bootstrap has further flags of "rollout-xds bootstrap".
	bootstrap []string
	// pods belong to the revision that their Version names. With v2 among them, that has the weight.
	pods   []*lab.Backend
	weight int
}

type trafficRig struct {
	*lab.Files
	client  lab.Client
	address string
	t       testing.TB
}

func startTraffic(t testing.TB, o trafficOptions) *trafficRig {
	t.Helper()
	config := "hosts: null\ngateway: null\n" + o.config
	rollout := lab.Rollout{Config: config, Status: "{stableRS: v1, currentPodHash: v1}"}.YAML()
	if o.weight > 0 {
		rollout = midUpdate(config, o.weight)
	}
	documents := append([]string{trafficObjects, rollout}, o.routes...)
	for _, pod := range o.pods {
		documents = append(documents, pod.Pod("default", "app", pod.Version))
	}
	ip := lab.IP(t)
	settings := lab.WriteFile(t, t.TempDir(), "settings.yaml", "gateways: {default/edge: {"+o.settings+"}}")
	r := &trafficRig{t: t, address: ip + ":21080"}
	r.Files = lab.StartFiles(t, lab.FilesOptions{
		Files: map[string]string{"all.yaml": strings.Join(documents, "\n---\n")},
		Serve: lab.ServeOptions{Args: []string{
			"--bind-address", ip, "--port-offset", "21000", "--gateway-class", "ours", "--config", settings,
		}},
		Envoy: lab.EnvoyOptions{Gateway: "default/edge", Tool: o.envoy, BootstrapArgs: o.bootstrap},
	})
	r.Replica.AwaitStatus(t, "", "all up to date")
	r.client = lab.NewClient(t, trafficHost, r.address)
	return r
}

// onBothEnvoys runs a test on the newest Envoy and on the oldest.
func onBothEnvoys(t *testing.T, test func(t *testing.T, envoy string)) {
	t.Helper()
	t.Parallel()
	for _, envoy := range []string{"envoy", oldestEnvoy} {
		t.Run(envoy, func(t *testing.T) {
			t.Parallel()
			test(t, envoy)
		})
	}
}

func trafficRoute(host string, rules ...string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %q},
  spec: {parentRefs: [{name: edge}], hostnames: [%q], rules: [%s]}}`,
		strings.TrimPrefix(host, "*."), host, strings.Join(rules, ", "))
}

func trafficRule(prefix string, fields ...string) string {
	return fmt.Sprintf("{matches: [{path: {type: PathPrefix, value: %s}}], %s}", prefix, strings.Join(fields, ", "))
}

// startPod runs a server of the test's own as a pod of v1, over HTTP/1.1 and h2c.
func startPod(t testing.TB, server *http.Server) *lab.Backend {
	t.Helper()
	pod := absentPod(t)
	l, err := net.Listen("tcp", fmt.Sprint(pod.IP, ":", lab.Port))
	if err != nil {
		t.Fatal(err)
	}
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { _ = server.Close() })
	return pod
}

// absentPod is ready, and refuses connections.
func absentPod(t testing.TB) *lab.Backend {
	ip := lab.IP(t)
	return &lab.Backend{Name: "pod-" + strings.ReplaceAll(ip, ".", "-"), Version: "v1", IP: ip, Ports: []int{lab.Port}}
}

// transport speaks HTTP/1.1, or else HTTP/2 on one connection.
func (r *trafficRig) transport(http2 bool) *http.Transport {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetUnencryptedHTTP2(http2)
	r.t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// rawRequest is one that lab.Client cannot send: it has a body, or its response is not to be read at once.
type rawRequest struct {
	method, host, path string
	body               io.Reader
}

// open returns at the response's headers. The request ends with the test, or after lab.Patience.
func (r *trafficRig) open(transport *http.Transport, raw rawRequest) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), lab.Patience)
	context.AfterFunc(ctx, cancel)
	req, err := http.NewRequestWithContext(ctx, raw.method, "http://"+r.address+raw.path, raw.body)
	if err != nil {
		return nil, err
	}
	req.Host = cmp.Or(raw.host, trafficHost)
	return transport.RoundTrip(req)
}

// answer gives the status and the body, or the error.
func (r *trafficRig) answer(transport *http.Transport, raw rawRequest) string {
	resp, err := r.open(transport, raw)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(body))
}

// awaitFail sends requests until the guard fails the canary.
func (r *trafficRig) awaitFail(send func()) {
	r.t.Helper()
	lab.Await(r.t, "the canary to fail", func() error {
		for range 20 {
			send()
		}
		if v := verdictOf(r.t, "default/app", r.Replica); v.Result != guard.Fail {
			return fmt.Errorf("the verdict is %+v", v)
		}
		return nil
	})
}
