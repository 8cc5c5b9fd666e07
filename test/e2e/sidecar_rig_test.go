package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

const sidecarGateway = "istio-system/ingressgateway"

var proxyPrincipal = lab.Principal("istio-system", "proxy")

// overBothEnvoys runs a test in parallel on the newest and the oldest Envoy, each over one of the protocols.
func overBothEnvoys(t *testing.T, test func(t *testing.T, envoy lab.EnvoyOptions)) {
	t.Helper()
	for name, envoy := range map[string]lab.EnvoyOptions{
		"newest delta": {},
		"oldest sotw":  {Tool: oldestEnvoy, SotW: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, envoy)
		})
	}
}

// sidecarRig serves files on an Istio Gateway. Each app has the host APP.test.
type sidecarRig struct {
	*lab.Files
	t     *testing.T
	root  lab.Authority
	agent lab.Agent
	// own is the proxy's first identity.
	own         certs.Pair
	ip          string
	settingsDir string
	// files and sidecars are gathered for start.
	files    map[string]string
	sidecars []lab.Sidecar
}

// newSidecarRig has istioCertificates set, and no file in that folder yet.
func newSidecarRig(t *testing.T) *sidecarRig {
	r := &sidecarRig{
		t:           t,
		root:        lab.NewAuthority(t),
		agent:       lab.Agent{T: t, Dir: lab.TempDir(t)},
		ip:          lab.IP(t),
		settingsDir: lab.TempDir(t),
		files:       map[string]string{"gateway.yaml": gatewayOnPorts(80)},
	}
	r.own = r.root.Issue(proxyPrincipal)
	r.configure("istioCertificates: " + r.agent.Dir)
	return r
}

func (r *sidecarRig) configure(fields string) {
	lab.WriteFile(r.t, r.settingsDir, "settings.yaml", "gateways: {"+sidecarGateway+": {"+fields+"}}")
}

func (r *sidecarRig) start(envoy lab.EnvoyOptions) {
	r.t.Helper()
	if len(r.sidecars) > 0 {
		lab.StartSidecars(r.t, r.sidecars...)
	}
	envoy.ID = "proxy"
	envoy.Gateway = sidecarGateway
	envoy.BootstrapArgs = []string{"--stats-address", r.ip + ":29902"}
	args := []string{"--bind-address", r.ip, "--port-offset", "21000", "--config", r.settingsDir + "/settings.yaml"}
	r.Files = lab.StartFiles(r.t, lab.FilesOptions{Files: r.files, Serve: lab.ServeOptions{Args: args}, Envoy: envoy})
}

func (r *sidecarRig) client(app string) lab.Client {
	return lab.NewClient(r.t, app+".test", r.ip+":21080")
}

// sidecarPod is a pod with the ServiceAccount, which takes requests on lab.SidecarPort.
type sidecarPod struct {
	*lab.Backend
	account    string
	hasSidecar bool
}

// plainPod starts a pod that has no sidecar.
func (r *sidecarRig) plainPod(version string) sidecarPod {
	return sidecarPod{Backend: lab.StartBackend(r.t, version, lab.SidecarPort)}
}

// meshPod starts a pod. Its sidecar has the account's identity and the rig's root, unless s says otherwise.
func (r *sidecarRig) meshPod(version, account string, s lab.Sidecar) sidecarPod {
	s.Pod = lab.StartBackend(r.t, version)
	if s.Identity.Cert == nil {
		s.Identity = r.root.Issue(lab.Principal("default", account))
	}
	s.Roots = append(s.Roots, r.root)
	r.sidecars = append(r.sidecars, s)
	return sidecarPod{s.Pod, account, true}
}

// manifest gives the pod its version as a hash.
func (p sidecarPod) manifest(app string) string {
	const spec = "spec: {serviceAccountName: %q, containers: [{name: app, ports: [{name: http, containerPort: %d}]}]}"
	manifest := lab.Merge(p.Pod("default", app, p.Version), fmt.Sprintf(spec, p.account, lab.SidecarPort))
	if p.hasSidecar {
		return lab.Merge(manifest, lab.HasSidecar)
	}
	return manifest
}

// routedService is a Service with these pods, and the route to it. The port's name gives the protocol.
func routedService(app, portName string, pods ...sidecarPod) string {
	const format = `apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: %[1]s}
spec: {hosts: [%[1]s.test], gateways: [public], http: [{route: [{destination: {host: %[1]s}}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec: {selector: {app: %[1]s}, ports: [{name: %[2]s, port: 80, targetPort: http}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
ports: [{name: %[2]s, port: %[3]d}]
endpoints: [%[4]s]`
	var endpoints, documents []string
	for _, p := range pods {
		endpoints = append(endpoints, fmt.Sprintf("{addresses: [%s], targetRef: {kind: Pod, name: %s}}", p.IP, p.Name))
		documents = append(documents, p.manifest(app))
	}
	documents = append(documents, fmt.Sprintf(format, app, portName, lab.SidecarPort, strings.Join(endpoints, ", ")))
	return strings.Join(documents, "\n---\n")
}

// routedRollout is a promoted Rollout with one pod, and the route to it.
func routedRollout(app string, pod sidecarPod) string {
	rollout := lab.Rollout{
		Name:   app,
		Config: "{hosts: null, gateway: null}",
		Status: fmt.Sprintf("{stableRS: %s, currentPodHash: %[1]s}", pod.Version),
	}
	return rollout.YAML() + "\n---\n" + routedService(app, "http", pod)
}

// ruleWithTLS is a DestinationRule for the app's Service.
func ruleWithTLS(app, fields string) string {
	const format = "{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: %s}, " +
		"spec: {host: %[1]s, trafficPolicy: {tls: {%s}}}}"
	return fmt.Sprintf(format, app, fields)
}

// expectPeers checks that there were requests, and that each came from the principal. None means plain text.
func expectPeers(t *testing.T, requests []lab.Received, principal string) {
	t.Helper()
	if len(requests) == 0 {
		t.Errorf("no request came from %q", principal)
	}
	for _, got := range requests {
		if got.Peer().Principal != principal {
			t.Fatalf("%s got a request from %q, want %q", got.Pod, got.Peer().Principal, principal)
		}
	}
}

// expectRefused checks that requests fail, and that none has ever reached the pod.
func expectRefused(t *testing.T, c lab.Client, pod sidecarPod) {
	t.Helper()
	c.AwaitStatus(http.StatusServiceUnavailable)
	for range 3 {
		if resp := c.Send(); resp.Status != http.StatusServiceUnavailable {
			t.Errorf("%v: got %d %s", c, resp.Status, resp.Body)
		}
	}
	if got := pod.Received(); len(got) > 0 {
		t.Errorf("%v reached the pod: %+v", c, got[0])
	}
}

// awaitStat waits until Envoy's statistics whose names hold the texts add up to more than the floor.
func (r *sidecarRig) awaitStat(floor int, texts ...string) {
	r.t.Helper()
	lab.Until(r.t, strings.Join(texts, " "), func() bool { return r.Envoy.Stat(r.t, texts...) > floor })
}

// awaitShown waits until a pod is shown the certificate.
func awaitShown(t *testing.T, c lab.Client, identity certs.Pair) {
	t.Helper()
	lab.Until(t, "the new certificate", func() bool {
		return c.Send().Received().Peer().Fingerprint == lab.Fingerprint(identity)
	})
}
