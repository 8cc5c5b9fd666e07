package install

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// argoPlugin is an item of Argo's trafficRouterPlugins.
type argoPlugin struct {
	Name     string   `json:"name"`
	Location string   `json:"location"`
	Args     []string `json:"args"`
}

func pluginsOf(config corev1.ConfigMap) (plugins []argoPlugin, err error) {
	err = yaml.Unmarshal([]byte(config.Data["trafficRouterPlugins"]), &plugins)
	return plugins, err
}

func buildWithComponent(t *testing.T, manifests string) lab.Result {
	dir := lab.TempDir(t)
	lab.WriteFile(t, dir, "install.yaml", manifests)
	lab.WriteFile(t, dir, "plugin/kustomization.yaml", read(t, file("deploy/argo/kustomization.yaml")))
	lab.WriteFile(
		t,
		dir,
		"kustomization.yaml",
		"{namespace: argo-rollouts, resources: [install.yaml], components: [plugin]}",
	)
	return lab.Run(t, lab.Tool(t, "kubectl"), "--kubeconfig", lab.WriteFile(t, dir, "none", ""), "kustomize", dir)
}

// withComponent gives Argo's controller and its ConfigMap, and all other documents, after our component.
func withComponent(t *testing.T, manifests string) (d appsv1.Deployment, config corev1.ConfigMap, others []string) {
	built := buildWithComponent(t, manifests)
	if built.Status != 0 {
		t.Fatal(built.Stderr)
	}
	for document := range strings.SplitSeq(built.Stdout, "\n---\n") {
		switch {
		case strings.Contains(document, "\nkind: Deployment\n"):
			check(t, yaml.Unmarshal([]byte(document), &d))
		case strings.Contains(document, "trafficRouterPlugins"):
			check(t, yaml.Unmarshal([]byte(document), &config))
		default:
			others = append(others, document)
		}
	}
	return d, config, others
}

const bareArgo = `{apiVersion: v1, kind: ConfigMap, metadata: {name: argo-rollouts-config}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: argo-rollouts}}`

func TestTheComponentKeepsOtherPlugins(t *testing.T) {
	t.Parallel()
	deployment, config, others := withComponent(t, `
apiVersion: v1
kind: ConfigMap
metadata: {name: argo-rollouts-config}
data:
  trafficRouterPlugins: |-
    - name: argoproj-labs/gatewayAPI
      location: file:///plugins/gateway-api
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: argo-rollouts}
spec:
  template:
    spec:
      initContainers: [{name: theirs}]
      containers: [{name: argo-rollouts, volumeMounts: [{name: theirs, mountPath: /plugins}]}]
      volumes: [{name: theirs, emptyDir: {}}]`)
	plugins, err := pluginsOf(config)
	check(t, err)
	expect(t, "our plugin", plugins[0].Name, lab.PluginName)
	expect(
		t,
		"theirs",
		plugins[1:],
		[]argoPlugin{{Name: "argoproj-labs/gatewayAPI", Location: "file:///plugins/gateway-api"}},
	)
	pod := deployment.Spec.Template.Spec
	isTheirs := func(m corev1.VolumeMount) bool { return m.Name == "theirs" }
	expect(t, "their mount", slices.ContainsFunc(pod.Containers[0].VolumeMounts, isTheirs), true)
	expect(t, "their init container and volume", strings.Count(names(pod), "theirs"), 2)
	expect(t, "other objects", others, nil)
}

// A replacement does nothing, and says nothing, if its target is missing or null.
func TestTheComponentNeverLeavesOutOurPlugin(t *testing.T) {
	t.Parallel()
	_, config, _ := withComponent(t, strings.Replace(bareArgo, "-config}", "-config}, data: null", 1))
	plugins, err := pluginsOf(config)
	check(t, err)
	expect(t, "plugins", len(plugins), 1)

	got := buildWithComponent(t, strings.Replace(bareArgo, "argo-rollouts-config", "other", 1))
	if got.Status == 0 || !strings.Contains(got.Stderr, "argo-rollouts-config") {
		t.Errorf("with no ConfigMap: %+v", got)
	}
}

// Argo does not start with a list that it cannot parse, which is better than to start without a plugin.
func TestTheComponentHidesNoPluginOfAListInAnotherStyle(t *testing.T) {
	t.Parallel()
	for _, list := range []string{`[{name: a/b}]`, `  - name: a/b`} {
		data := `argo-rollouts-config}, data: {trafficRouterPlugins: "` + list + `"}`
		_, config, _ := withComponent(t, strings.Replace(bareArgo, "argo-rollouts-config}", data, 1))
		if plugins, err := pluginsOf(config); err == nil && len(plugins) != 2 {
			t.Errorf("%s became %+v", list, plugins)
		}
	}
}

// The two must say the same, and only the component is run here: Argo's chart is not in its Go module.
func TestArgoValuesMatchTheOverlay(t *testing.T) {
	t.Parallel()
	var values struct {
		Controller struct {
			TrafficRouterPlugins []argoPlugin
			InitContainers       []corev1.Container
			VolumeMounts         []corev1.VolumeMount
			Volumes              []corev1.Volume
		}
	}
	var chart struct{ AppVersion string }
	check(t, yaml.UnmarshalStrict([]byte(read(t, file("deploy/argo/values.yaml"))), &values))
	check(t, yaml.Unmarshal([]byte(read(t, file("deploy/chart/Chart.yaml"))), &chart))
	deployment, config, _ := withComponent(t, bareArgo)
	plugins, err := pluginsOf(config)
	check(t, err)
	pod := deployment.Spec.Template.Spec
	expect(t, "plugins", values.Controller.TrafficRouterPlugins, plugins)
	expect(t, "init containers", values.Controller.InitContainers, pod.InitContainers)
	expect(t, "mounts", values.Controller.VolumeMounts, pod.Containers[0].VolumeMounts)
	expect(t, "volumes", values.Controller.Volumes, pod.Volumes)
	expect(t, "image", pod.InitContainers[0].Image, "registry.example.com/rollout-xds:"+chart.AppVersion)
}
