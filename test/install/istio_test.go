package install

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// rendered is the chart's output.
type rendered struct {
	t    *testing.T
	text string
}

func render(t *testing.T, values string) rendered {
	t.Helper()
	got := helm(t, "template", values)
	if got.Status != 0 {
		t.Fatal(got.Stderr)
	}
	return rendered{t, got.Stdout}
}

// find returns an object's document, which is empty if there is none.
func (r rendered) find(kind, name string) string {
	for document := range strings.SplitSeq(r.text, "\n---\n") {
		if strings.Contains(document, "\nkind: "+kind+"\nmetadata:\n  name: "+name+"\n") {
			return document
		}
	}
	return ""
}

func (r rendered) proxy(gateway string) corev1.PodTemplateSpec {
	r.t.Helper()
	var d appsv1.Deployment
	check(r.t, yaml.UnmarshalStrict([]byte(r.find("Deployment", "rollout-xds-gateway-"+gateway)), &d))
	return d.Spec.Template
}

// settings returns the text of each gateway's fields.
func (r rendered) settings() map[string]map[string]string {
	r.t.Helper()
	var configMap corev1.ConfigMap
	check(r.t, yaml.Unmarshal([]byte(r.find("ConfigMap", home)), &configMap))
	var file struct{ Gateways map[string]map[string]string }
	check(r.t, yaml.Unmarshal([]byte(configMap.Data["settings.yaml"]), &file))
	return file.Gateways
}

func TestTheAgentWritesWhereTheProxyReads(t *testing.T) {
	t.Parallel()
	chart := render(t, "gateways: [{name: shop/web, istio: agent}]")
	pod := chart.proxy("web")
	folder := chart.settings()["shop/web"]["istioCertificates"]
	var config struct {
		HoldApplicationUntilProxyStarts bool
		ProxyMetadata                   map[string]string
	}
	check(t, yaml.UnmarshalStrict([]byte(pod.Annotations["proxy.istio.io/config"]), &config))
	wanted := map[string]string{"OUTPUT_CERTS": folder, "DISABLE_ENVOY": "true"}
	if !config.HoldApplicationUntilProxyStarts || !cmp.Equal(config.ProxyMetadata, wanted) {
		t.Errorf("the settings read %q, and the agent has %+v", folder, config)
	}
	var agentMounts map[string]corev1.VolumeMount
	check(t, json.Unmarshal([]byte(pod.Annotations["sidecar.istio.io/userVolumeMount"]), &agentMounts))
	isShared := func(v corev1.Volume) bool {
		own := corev1.VolumeMount{Name: v.Name, MountPath: folder, ReadOnly: true}
		isMounted := slices.ContainsFunc(pod.Spec.Containers[0].VolumeMounts,
			func(m corev1.VolumeMount) bool { return cmp.Equal(m, own) })
		return v.EmptyDir != nil && isMounted && agentMounts[v.Name].MountPath == folder
	}
	if !slices.ContainsFunc(pod.Spec.Volumes, isShared) {
		t.Errorf("the agent mounts %v, and Envoy %v", agentMounts, pod.Spec.Containers[0].VolumeMounts)
	}
	if pod.Labels["sidecar.istio.io/inject"] != "true" || pod.Labels["security.istio.io/tlsMode"] != "disabled" ||
		pod.Annotations["sidecar.istio.io/interceptionMode"] != "NONE" {
		t.Errorf("labels %v, annotations %v", pod.Labels, pod.Annotations)
	}
	if account := chart.find(
		"ServiceAccount",
		pod.Spec.ServiceAccountName,
	); !strings.Contains(
		account,
		`namespace: "shop"`,
	) {
		t.Errorf("the account %q is:\n%s", pod.Spec.ServiceAccountName, account)
	}
}

func TestTheOfflineToolsSeeTheAgent(t *testing.T) {
	t.Parallel()
	const routes = `{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: public},
  spec: {selector: {istio: ingressgateway}, servers: [{port: {name: http, number: 80, protocol: HTTP}, hosts: ["*"]}]}}
---
{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: app},
  spec: {hosts: [app.test], gateways: [public], http: [{route: [{destination: {host: app}}]}]}}
---
{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: app},
  spec: {host: app, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}}`
	rollout := lab.Rollout{Config: "{hosts: null, gateway: null}", Steps: []string{lab.Weight(50), lab.Pause}}
	for mode, lacksIdentity := range map[string]bool{"agent": false, "ambient": true} {
		chart := render(t, "gateways: [{name: istio-system/ingressgateway, istio: "+mode+"}]")
		all := strings.Join([]string{chart.text, routes, lab.Service("app", "app"), rollout.YAML()}, "\n---\n")
		path := lab.WriteFile(t, lab.TempDir(t), "all.yaml", all)
		for _, command := range []string{"check", "plan"} {
			got := lab.Run(t, lab.Binary(t), command, "-f", path)
			isRefused := strings.Contains(got.Stdout+got.Stderr, "needs an Istio identity")
			if isRefused != lacksIdentity || (got.Status != 0 && !lacksIdentity) {
				t.Errorf("%s with %s: %+v", command, mode, got)
			}
		}
	}
}

func TestEachGatewayHasItsOwnPlaceInTheMesh(t *testing.T) {
	t.Parallel()
	chart := render(t, `
proxy: {istio: agent}
gateways:
- {name: agent, podLabels: {istio.io/rev: blue, app.kubernetes.io/name: other}, podAnnotations: {a: b}}
- {name: staged, podSpec: {serviceAccountName: mine}}
- {name: ambient, istio: ambient}
- {name: outside, istio: ""}
settings: {gateways: {agent: {istioTrustDomain: shop.example}, staged: {istioCertificates: ""}}}`)
	if diff := cmp.Diff(map[string]map[string]string{
		"agent":  {"istioTrustDomain": "shop.example", "istioCertificates": "/etc/istio-output-certs"},
		"staged": {"istioCertificates": ""},
	}, chart.settings()); diff != "" {
		t.Error(diff)
	}
	agent := chart.proxy("agent")
	ambient := chart.proxy("ambient")
	outside := chart.proxy("outside")
	for name, isRight := range map[string]bool{
		"podLabels":       agent.Labels["istio.io/rev"] == "blue" && agent.Labels["app.kubernetes.io/name"] == home,
		"podAnnotations":  agent.Annotations["a"] == "b" && agent.Annotations["proxy.istio.io/config"] != "",
		"a given account": chart.proxy("staged").Spec.ServiceAccountName == "mine",
		"no account":      chart.find("ServiceAccount", "rollout-xds-gateway-staged") == "",
		"ambient's label": ambient.Labels["istio.io/dataplane-mode"] == "ambient",
		"ambient's annotations": cmp.Equal(ambient.Annotations,
			map[string]string{"ambient.istio.io/bypass-inbound-capture": "true"}),
		"ambient's account": chart.find("ServiceAccount", ambient.Spec.ServiceAccountName) != "",
		"ambient's tunnel":  strings.Contains(chart.find("NetworkPolicy", "rollout-xds-gateway-ambient"), "port: 15008"),
		"outside the mesh":  len(outside.Labels) == 4 && outside.Annotations == nil && outside.Spec.ServiceAccountName == "",
	} {
		if !isRight {
			t.Errorf("wrong: %s", name)
		}
	}
	if got := helm(t, "template", "proxy: {istio: sidecar}"); got.Status == 0 {
		t.Error("an unknown mode was taken")
	}
}

// The test writes the files that the agent would, into the pod's volume.
func TestTheChartsProxyReachesASidecar(t *testing.T) {
	t.Parallel()
	const folder = "/etc/istio-output-certs"
	values := "{proxy: {istio: agent, concurrency: 1, trimStats: true}}"
	i := install(t, lab.StartCluster(t, lab.ClusterOptions{}), values)
	i.runCertsJob()
	proxy := i.podOf(home, "rollout-xds-gateway-default", lab.IP(t))
	agent := lab.Agent{T: t, Dir: proxy.replacer.Replace(folder + "/")}
	// A process sees no mounts, so the settings must name the volume's folder on this machine.
	configMap := render(t, values).find("ConfigMap", home)
	i.Kubectl(
		t,
		"replace",
		"-f",
		lab.WriteFile(t, lab.TempDir(t), "c.yaml", strings.Replace(configMap, folder, agent.Dir, 1)),
	)

	root := lab.NewAuthority(t)
	ns := i.Namespace(t)
	ns.Apply(
		lab.Rollout{Namespace: ns.Name, Config: fmt.Sprint("port: ", lab.SidecarPort)}.YAML(),
		lab.Merge(`{apiVersion: v1, kind: Pod, metadata: {name: app, labels: {app: app, rollouts-pod-template-hash: v1}},
			spec: {containers: [{name: app, image: "app:v1"}]}}`, lab.HasSidecar))
	ns.App("app", "").PatchStatus("{stableRS: v1, currentPodHash: v1}")
	lab.StartSidecars(t, lab.Sidecar{
		Pod:      ns.AwaitPods("v1", 1)[0].Backend,
		Identity: root.Issue(lab.Principal(ns.Name, "default")),
		Roots:    []lab.Authority{root},
	})
	i.startServer(i.peers[0])
	proxy.start(proxy.main())
	lab.Until(t, "the probe to name the identity", func() bool {
		return strings.Contains(fmt.Sprint(proxy.ready()), "Istio identity")
	})

	principal := lab.Principal(home, proxy.spec.ServiceAccountName)
	agent.Write(root.Issue(principal), root)
	lab.Await(t, "the proxy to be ready", proxy.ready)
	got := lab.NewClient(t, "app."+ns.Name+".test", i.listener).AwaitStatus(200).Received()
	if want := "spiffe://cluster.local/ns/rollout-xds/sa/rollout-xds-gateway-default"; got.Peer().Principal != want {
		t.Errorf("the pod saw %q, want %q", got.Peer().Principal, want)
	}
}
