package install

import (
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

const (
	home          = "rollout-xds"
	serverAccount = home + ":rollout-xds"
)

func file(path string) string { return filepath.Join(lab.Root(), path) }

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func helm(t *testing.T, verb, values string, args ...string) lab.Result {
	t.Helper()
	return helmOn(t, file("deploy/chart"), verb, values, args...)
}

func helmOn(t *testing.T, chart, verb, values string, args ...string) lab.Result {
	t.Helper()
	args = append(
		[]string{
			verb,
			home,
			chart,
			"--namespace",
			home,
			"--values",
			lab.WriteFile(t, lab.TempDir(t), "values.yaml", values),
		},
		args...)
	return lab.Run(t, lab.Tool(t, "helm"), args...)
}

// This also shows that rendering twice gives the same bytes, which Argo CD depends on.
func TestManifestsAreCurrent(t *testing.T) {
	if got := helm(t, "template", "{}"); got.Stdout != read(t, file("deploy/manifests/rollout-xds.yaml")) {
		t.Errorf("deploy/manifests is not what the chart renders: run \"make manifests\"\n%s", got.Stderr)
	}
}

func TestChartValues(t *testing.T) {
	for values, want := range map[string]string{
		`{proxy: {service: {type: LoadBalancer}}, gateways: [{name: a, mesh: true}]}`: "type: ClusterIP",
		`gateways: [{name: a, service: {annotations: {b: c}}}]`:                       "annotations:\n    b: c",
		`certificates: {source: cert-manager, issuerRef: {name: ca}}`:                 "spiffe://rollout-xds/gateway/default",
		`{serviceMonitor: {enabled: true}, server: {adminTLS: true}}`:                 "serverName: rollout-xds.rollout-xds.svc",
		`gateways: [{name: a, mesh: true, service: {type: LoadBalancer}}]`:            "must be a ClusterIP",
		`gateways: [{name: a}, {name: rollout-xds/a}]`:                                "rename one",
		`certificates: {source: cert-manager}`:                                        "issuerRef.name must name",
		`server: {replica: 3}`:                                                        "'replica' not allowed",
	} {
		if got := helm(t, "template", values); !strings.Contains(got.Stdout+got.Stderr, want) {
			t.Errorf("%s: no %q in the result; errors: %s", values, want, got.Stderr)
		}
	}
}

// installation is the chart in a cluster that enforces the restricted Pod Security level.
type installation struct {
	*lab.Cluster
	network
	t        *testing.T
	listener string // of the built-in gateway
}

func install(t *testing.T, c *lab.Cluster, values string) *installation {
	return installChart(t, c, file("deploy/chart"), values)
}

func installChart(t *testing.T, c *lab.Cluster, chart, values string) *installation {
	c.Apply(
		t,
		"",
		read(t, file("deploy/manifests/namespace.yaml")),
		"{apiVersion: v1, kind: Namespace, metadata: {name: argo-rollouts}}",
	)
	// The lab's kubelet leaves another node's pods alone, as the test runs these itself.
	values = lab.Merge(values, "{server: {podSpec: {nodeName: test}}, proxy: {podSpec: {nodeName: test}}}")
	if got := helmOn(t, chart, "install", values, "--kubeconfig", c.Kubeconfig); got.Status != 0 {
		t.Fatalf("helm install: %s", got.Stderr)
	}
	i := &installation{Cluster: c, t: t, listener: lab.IP(t) + ":21000"}
	i.peers = []string{lab.IP(t), lab.IP(t)}
	service := lab.StartRelay(t, i.peers[0]+":28000", i.peers[1]+":28000").Addr
	serviceIP, _, _ := net.SplitHostPort(service)
	i.names = []string{
		"rollout-xds.rollout-xds.svc:18000",
		service,
		"rollout-xds.rollout-xds.svc",
		serviceIP,
		"0.0.0.0:10000",
		i.listener,
	}
	return i
}

// admit returns a pod as the API server would create it.
func (i *installation) admit(namespace, ip string, template corev1.PodTemplateSpec) *pod {
	i.t.Helper()
	template.Name = "admitted"
	admitted, err := i.Core.CoreV1().
		Pods(namespace).
		Create(i.t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec},
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	check(i.t, err)
	return newPod(i.t, i.Cluster, i.network, namespace, ip, admitted.Spec)
}

func (i *installation) podOf(namespace, deployment, ip string) *pod {
	i.t.Helper()
	d, err := i.Core.AppsV1().Deployments(namespace).Get(i.t.Context(), deployment, metav1.GetOptions{})
	check(i.t, err)
	return i.admit(namespace, ip, d.Spec.Template)
}

// runCertsJob tries again on failure, as a Job does: its rights may be a moment behind.
func (i *installation) runCertsJob() {
	i.t.Helper()
	jobs, err := i.Core.BatchV1().Jobs(home).List(i.t.Context(), metav1.ListOptions{})
	check(i.t, err)
	job := i.admit(home, lab.IP(i.t), jobs.Items[0].Spec.Template)
	lab.Await(i.t, "the Job to succeed", func() error {
		if process := job.start(job.main()); process.Wait() != 0 {
			return errors.New(process.Log())
		}
		return nil
	})
}

func (i *installation) startServer(ip string) *pod {
	server := i.podOf(home, home, ip)
	server.start(server.main())
	lab.Await(i.t, "the server to be ready", server.ready)
	check(i.t, lab.Answers(server.url(server.spec.Containers[0].LivenessProbe))())
	return server
}

func (i *installation) can(account, question string) bool {
	args := append(
		[]string{
			"--kubeconfig",
			i.Kubeconfig,
			"--cache-dir",
			lab.TempDir(i.t),
			"auth",
			"can-i",
			"--as=system:serviceaccount:" + account,
		},
		strings.Fields(question)...)
	got := lab.Run(i.t, lab.Tool(i.t, "kubectl"), args...)
	if got.Stdout == "" {
		i.t.Fatalf("kubectl auth can-i: %s", got.Stderr)
	}
	return got.Status == 0
}

// startArgo installs Argo's own manifests with the plugin's overlay, and runs it on its own account.
func (i *installation) startArgo() {
	t := i.t
	const module = "github.com/argoproj/argo-rollouts"
	lab.Output(t, "go", "-C", file("test/tools/argo"), "mod", "download", module)
	source := strings.TrimSpace(lab.Output(t, "go", "-C", file("test/tools/argo"), "list", "-m", "-f", "{{.Dir}}", module))
	separator := regexp.MustCompile(`(?m)^---\n`)
	var kept []string
	for _, document := range separator.Split(read(t, source+"/manifests/install.yaml"), -1) {
		if !strings.Contains(document, "\nkind: CustomResourceDefinition\n") {
			kept = append(kept, document)
		}
	}
	deployment, config, others := withComponent(t, strings.Join(kept, "---\n"))
	i.Apply(t, "argo-rollouts", others...)
	argo := i.admit("argo-rollouts", lab.IP(t), deployment.Spec.Template)
	plugins, err := pluginsOf(config)
	check(t, err)
	plugins[0].Location = argo.replacer.Replace(plugins[0].Location)
	plugins[0].Args = argo.localize(plugins[0].Args)
	list, err := yaml.Marshal(plugins)
	check(t, err)
	config.Data["trafficRouterPlugins"] = string(list)
	_, err = i.Core.CoreV1().ConfigMaps("argo-rollouts").Create(t.Context(), &config, metav1.CreateOptions{})
	check(t, err)
	lab.Until(
		t,
		"Argo's rights",
		func() bool { return i.can("argo-rollouts:argo-rollouts", "get configmaps -n argo-rollouts") },
	)
	lab.StartProcess(t, lab.Command{
		Name: "argo", Path: lab.Tool(t, "rollouts-controller"), Forks: true, Env: append(argo.env, "TMPDIR="+lab.TempDir(t)),
		Args: []string{"--leader-elect=false", "--metricsport=-1", "--healthzPort=-1"},
	})
}

func TestChartFinishesARollout(t *testing.T) {
	t.Parallel()
	// A proxy that got into the ledger and left would hold the steps for the whole of --grace.
	i := install(
		t,
		lab.StartCluster(t, lab.ClusterOptions{}),
		"{server: {extraArgs: [--grace=10m]}, proxy: {concurrency: 1, drain: {delaySeconds: 0, timeoutSeconds: 0}}}",
	)
	i.runCertsJob()
	ca, token := secret(
		t,
		i.Cluster,
		home,
		"rollout-xds-ca",
	), secret(t, i.Cluster, "argo-rollouts", "rollout-xds-admin")["token"]
	i.runCertsJob()
	if string(secret(t, i.Cluster, home, "rollout-xds-server")["ca.crt"]) != string(ca["ca.crt"]) ||
		string(secret(t, i.Cluster, home, "rollout-xds-admin")["token"]) != string(token) {
		t.Error("a renewal changed the CA or the token")
	}
	if i.can(serverAccount, "list secrets -A") || i.can(serverAccount, "patch rollouts.argoproj.io -A") ||
		i.can(serverAccount+"-certs", "create secrets -n rollout-xds") {
		t.Error("an account has more rights than it needs")
	}

	proxy := i.podOf(home, "rollout-xds-gateway-default", lab.IP(t))
	envoy := &lab.Envoy{
		Process:  proxy.start(proxy.main()),
		ID:       "proxy",
		Addr:     i.listener,
		AdminURL: "http://" + proxy.ip + ":29901",
	}
	lab.Await(t, "Envoy to start", lab.Answers(envoy.AdminURL+"/server_info"))
	impatient := http.Client{Timeout: time.Second, Transport: &http.Transport{}}
	if resp, err := impatient.Get(proxy.url(proxy.spec.Containers[0].ReadinessProbe)); err == nil {
		if resp.Body.Close(); resp.StatusCode == http.StatusOK {
			t.Error("the proxy is ready before it has config")
		}
	}
	for _, ip := range i.peers {
		i.startServer(ip)
	}
	lab.Await(t, "the proxy to be ready", proxy.ready)
	i.startArgo()

	ns := i.Namespace(t)
	ns.Envoys = []*lab.Envoy{envoy}
	app := ns.Deploy(lab.Rollout{Steps: []string{lab.ScaleOne, lab.Header, lab.Pause, lab.Weight(50), lab.Pause}})
	load := app.Load()
	for name, pair := range lab.WrongCertificates(t, certs.Pair{Cert: ca["ca.crt"], Key: ca["ca.key"]}) {
		for stream, err := range lab.Ask(t, i.names[1], name, ca["ca.crt"], pair) {
			if err == nil {
				t.Errorf("%s was served over %s", name, stream)
			}
		}
	}
	app.SetImage("v2")
	app.AwaitPause(2)
	app.Canary().Await(lab.All("v2"))
	app.Promote()
	app.AwaitPause(4)
	app.Expect(lab.Split{"v1": 50, "v2": 50})
	app.Promote()
	app.AwaitHealthy()
	app.Await(lab.All("v2"))
	load.Stop()

	proxy.run(proxy.spec.Containers[0].Lifecycle.PreStop.Exec.Command)
	if proxy.ready() == nil {
		t.Error("the proxy is still ready after its preStop hook")
	}
	app.Expect(lab.All("v2"))
}

func TestChartForOneNamespaceAndAGatewayObject(t *testing.T) {
	t.Parallel()
	c := lab.StartCluster(t, lab.ClusterOptions{Bare: true, CRDs: []string{lab.GatewayAPICRDs, lab.IstioCRDs}})
	c.Apply(
		t,
		"",
		"{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: restricted}}}",
	)
	ip := lab.IP(t)
	i := install(
		t,
		c,
		"{watchNamespace: shop, gateways: [{name: shop/web}], server: {extraArgs: [--bind-address="+ip+"]}, proxy: {concurrency: 1}}",
	)
	c.Apply(
		t,
		"shop",
		`{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: ours}, spec: {controllerName: rollout-xds.io/gateway}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: web}, spec: {gatewayClassName: ours, listeners: [{name: http, port: 80, protocol: HTTP}]}}`,
	)
	i.runCertsJob()
	server := i.startServer(i.peers[0])
	proxy := i.podOf("shop", "rollout-xds-gateway-web", lab.IP(t))
	proxy.start(proxy.main())
	lab.Await(t, "the proxy to be ready", proxy.ready)
	lab.NewClient(t, "shop.test", ip+":10080").AwaitStatus(http.StatusNotFound)
	lab.Until(t, "the Gateway's status", func() bool {
		return c.Kubectl(
			t,
			"get",
			"-n",
			"shop",
			"gateways.gateway.networking.k8s.io",
			"web",
			"-o",
			`jsonpath={.status.conditions[?(@.type=="Accepted")].status}`,
		) == "True"
	})

	status := server.start(
		[]string{
			lab.Binary(t),
			"status",
			"-o",
			"json",
			"--server",
			"http://0.0.0.0:18080",
			"--token-file",
			"/etc/rollout-xds/admin/token",
		},
	)
	if status.Wait(); strings.Contains(status.Log(), "KindUnreadable") || !strings.Contains(status.Log(), "shop/web") {
		t.Errorf("status: %s", status.Log())
	}
	if i.can(serverAccount, "list pods -n default") || i.can(serverAccount, "list secrets -n rollout-xds") {
		t.Error("the server can read beyond its namespace")
	}
	if !i.can(serverAccount, "update backendtlspolicies.gateway.networking.k8s.io --subresource status -n shop") {
		t.Error("the server cannot write a BackendTLSPolicy's status")
	}
	if !i.can(serverAccount, "update listenersets.gateway.networking.k8s.io --subresource status -n shop") {
		t.Error("the server cannot write a ListenerSet's status")
	}
}
