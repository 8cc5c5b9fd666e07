package install

import (
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// releasedChart is that of the commit which "make tools" builds rollout-xds-released from.
func releasedChart(t *testing.T) string {
	commit := regexp.MustCompile(`(?m)^RELEASED := (\w+)`).FindStringSubmatch(read(t, file("test/tools/tools.mk")))[1]
	dir := lab.TempDir(t)
	runIn(t, lab.Root(), nil, "git", "archive", "--output", dir+"/chart.tar", commit, "deploy/chart")
	runIn(t, dir, nil, "tar", "-xf", "chart.tar")
	return dir + "/deploy/chart"
}

func (i *installation) upgrade(values string, args ...string) {
	i.t.Helper()
	if got := helm(i.t, "upgrade", values, append(args, "--kubeconfig", i.Kubeconfig)...); got.Status != 0 {
		i.t.Fatalf("helm upgrade %v: %s", args, got.Stderr)
	}
}

func TestTheLastReleaseUpgradesToTheNewValues(t *testing.T) {
	t.Parallel()
	released := releasedChart(t)
	i := installChart(t, lab.StartCluster(t, lab.ClusterOptions{Bare: true}), released, "{proxy: {concurrency: 1}}")
	// With this flag the values are the old chart's, and so lack every new key.
	i.upgrade("{}", "--reuse-values")

	// Values may pin the image, so the old binary must take the new chart's arguments.
	deployment, err := i.Core.AppsV1().Deployments(home).Get(t.Context(), defaultProxy, metav1.GetOptions{})
	check(t, err)
	args := append(deployment.Spec.Template.Spec.InitContainers[1].Args, "--output", lab.TempDir(t)+"/envoy.json")
	lab.Output(t, lab.Tool(t, "rollout-xds-released"), args...)

	// As the manual says, this takes the field from Helm, whose removal of it would otherwise leave one proxy.
	i.Kubectl(t, "scale", "-n", home, "deployment", defaultProxy, "--replicas=3")
	i.upgrade(`
commonLabels: {team: edge, app.kubernetes.io/name: other}
server:
  podLabels: {tier: control}
  extraVolumes: [{name: extra, emptyDir: {}}]
  extraVolumeMounts: [{name: extra, mountPath: /extra}]
proxy:
  autoscaling: {enabled: true}
  service: {type: LoadBalancer, externalTrafficPolicy: Local}
  readyFrom: [{ipBlock: {cidr: 10.0.8.0/24}}]
  resources: {limits: {memory: 512Mi}}
  trimStats: true
  extraArgs: [--log-path, /logs/envoy.log]
  podSpec: {volumes: [{name: logs, emptyDir: {}}]}
  extraVolumeMounts: [{name: logs, mountPath: /logs}]`, "--reuse-values")
	expect(t, "the autoscaler", i.Kubectl(t, "get", "-n", home, "hpa", "-l", "team=edge", "-o",
		"jsonpath={.items[0].spec.minReplicas} {.items[0].spec.maxReplicas}"), "2 10")
	expect(
		t,
		"replicas",
		i.Kubectl(t, "get", "-n", home, "deployment", defaultProxy, "-o", "jsonpath={.spec.replicas}"),
		"3",
	)

	i.runCertsJob()
	i.startServer(i.peers[0])
	proxy := i.podOf(home, defaultProxy, lab.IP(t))
	proxy.start(proxy.main())
	lab.Await(t, "the proxy to be ready", proxy.ready)
	envoy := &lab.Envoy{AdminURL: "http://" + proxy.ip + ":29901"}
	config := envoy.Get(t, "/config_dump")
	for _, want := range []string{`"max_heap_size_bytes": "536870912"`, `"stats_matcher"`} {
		if !strings.Contains(config, want) {
			t.Errorf("Envoy's config lacks %s", want)
		}
	}
	lab.Until(t, "Envoy's log", func() bool { return read(t, proxy.replacer.Replace("/logs/envoy.log")) != "" })

	values := read(t, released+"/values.yaml")
	i.upgrade(values, "--reset-values", "--force-conflicts")
	expect(t, "autoscalers", i.Kubectl(t, "get", "-n", home, "hpa", "-o", "name"), "")
	lab.Output(t, lab.Tool(t, "helm"), "uninstall", home, "--namespace", home, "--kubeconfig", i.Kubeconfig)
	install(t, i.Cluster, values)
}

func TestRenewalGoesOnPastAMissingNamespace(t *testing.T) {
	t.Parallel()
	c := lab.StartCluster(t, lab.ClusterOptions{Bare: true, NoArgoCRDs: true})
	c.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: argo}}")
	got := lab.Run(t, lab.Binary(t), "certs", "--kubeconfig", c.Kubeconfig, "--secrets", "x", "--namespace", "default",
		"--gateway", "gone/web", "--gateway", "edge", "--client-namespace", "lost", "--client-namespace", "argo")
	if got.Status != 1 || !strings.Contains(got.Stderr, "gone/web") || !strings.Contains(got.Stderr, "lost/x-admin") {
		t.Errorf("%+v", got)
	}
	secret(t, c, "default", "x-gateway-edge")
	secret(t, c, "argo", "x-admin")
}
