package lab

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// proxyPod is one of the lab's Envoys in the place of a pod of the chart.
type proxyPod struct {
	namespace string
	template  corev1.PodTemplateSpec
	// listener is the port on which the chart's server would have it listen.
	listener int32
	envoy    *Envoy
}

var meshListener = regexp.MustCompile(`--gateway=` + MeshGateway + `=0\.0\.0\.0:(\d+)`)

// ExposeMesh applies the Service that the chart renders for a mesh gateway with these ports, in a new namespace, and
// has the Envoys stand for its pods. It returns the externalName that leads there.
func (d *DNS) ExposeMesh(t T, envoys []*Envoy, ports ...int) string {
	t.Helper()
	const resource = "rollout-xds-gateway-" + MeshGateway
	home := d.cluster.Namespace(t).Name
	chart := renderMesh(t, home, ports)
	d.cluster.Apply(t, home, renderedObject(t, chart, "Service", resource))

	var deployment appsv1.Deployment
	must(t, yaml.Unmarshal([]byte(renderedObject(t, chart, "Deployment", resource)), &deployment))
	flag := meshListener.FindStringSubmatch(chart)
	if flag == nil {
		t.Fatalf("the chart's server has no argument that fits %s", meshListener)
	}
	listener, err := strconv.ParseInt(flag[1], 10, 32)
	must(t, err)
	d.mu.Lock()
	for _, e := range envoys {
		d.proxies = append(d.proxies, proxyPod{home, deployment.Spec.Template, int32(listener), e})
	}
	d.mu.Unlock()

	name := resource + "." + home + ".svc." + clusterDomain
	Await(t, "CoreDNS to know "+name, func() error {
		_, err := d.Caller(home).Resolve(context.Background(), name)
		return err
	})
	return name
}

func renderMesh(t T, namespace string, ports []int) string {
	t.Helper()
	var list []string
	for _, port := range ports {
		list = append(list, strconv.Itoa(port))
	}
	values := fmt.Sprintf("gateways: [{name: %s, mesh: true, ports: [%s]}]", MeshGateway, strings.Join(list, ", "))
	return Output(t, Tool(t, "helm"), "template", "rollout-xds", filepath.Join(Root(), "deploy", "chart"),
		"--namespace", namespace, "--values", WriteFile(t, TempDir(t), "values.yaml", values))
}

func renderedObject(t T, chart, kind, name string) string {
	t.Helper()
	for _, o := range decode(t, chart) {
		if o.GetKind() == kind && o.GetName() == name {
			return format(o.Object)
		}
	}
	t.Fatalf("the chart renders no %s %s", kind, name)
	return ""
}
