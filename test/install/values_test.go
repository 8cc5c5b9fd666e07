package install

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const defaultProxy = "rollout-xds-gateway-default"

// object decodes strictly, and so fails on a duplicate key.
func object[T any](r rendered, kind, name string) (out T) {
	r.t.Helper()
	document := r.find(kind, name)
	if document == "" {
		r.t.Fatalf("there is no %s %s", kind, name)
	}
	check(r.t, yaml.UnmarshalStrict([]byte(document), &out))
	return out
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// names gives those of a pod's init containers, containers, volumes and pull secrets.
func names(spec corev1.PodSpec) string {
	var all []string
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		all = append(all, c.Name)
	}
	for _, v := range spec.Volumes {
		all = append(all, v.Name)
	}
	for _, s := range spec.ImagePullSecrets {
		all = append(all, s.Name)
	}
	return strings.Join(all, " ")
}

func TestAPodSpecAddsToTheCharts(t *testing.T) {
	t.Parallel()
	chart := render(t, `
imagePullSecrets: [{name: pull}]
server: &both
  extraVolumes: [{name: extra, emptyDir: {}}]
  extraVolumeMounts: [{name: extra, mountPath: /extra}]
  podSpec:
    initContainers: [{name: first, image: a}]
    containers: [{name: sidecar, image: b}]
    volumes: [{name: mine, emptyDir: {}}]
    imagePullSecrets: [{name: pull}, {name: pull2}]
    serviceAccountName: other
    automountServiceAccountToken: true
    restartPolicy: Always
    terminationGracePeriodSeconds: 90
    securityContext: {runAsUser: 7}
proxy: *both
gateways: [{name: default}, {name: hasty, podSpec: {terminationGracePeriodSeconds: 1}}]`)
	server := object[appsv1.Deployment](chart, "Deployment", home).Spec.Template.Spec
	job := object[batchv1.CronJob](chart, "CronJob", "rollout-xds-certs").Spec.JobTemplate.Spec.Template.Spec
	proxy := chart.proxy("default").Spec
	expect(t, "server", names(server), "first server sidecar tls admin settings mine extra pull pull2")
	expect(t, "proxy", names(proxy), "copy bootstrap first envoy sidecar run tls mine extra pull pull2")
	expect(t, "job", names(job), "first certs mine extra pull pull2")
	expect(t, "the job's restarts", job.RestartPolicy, corev1.RestartPolicyOnFailure)
	expect(t, "accounts",
		[]string{server.ServiceAccountName, job.ServiceAccountName, proxy.ServiceAccountName},
		[]string{home, "rollout-xds-certs", "other"})
	expect(t, "token", *proxy.AutomountServiceAccountToken, true)
	expect(t, "a long grace", *proxy.TerminationGracePeriodSeconds, 90)
	expect(t, "a short grace", *chart.proxy("hasty").Spec.TerminationGracePeriodSeconds, 30)
	for _, spec := range []corev1.PodSpec{server, proxy} {
		mounts := spec.Containers[0].VolumeMounts
		expect(t, "last mount", mounts[len(mounts)-1].MountPath, "/extra")
		expect(t, "user", *spec.SecurityContext.RunAsUser, 7)
		expect(t, "runAsNonRoot", *spec.SecurityContext.RunAsNonRoot, true)
	}
}

// The API server refuses a pod that mounts a volume which it lacks.
func TestTheJobLeavesOutAnInitContainerThatNeedsTheServersVolumes(t *testing.T) {
	t.Parallel()
	chart := render(t, `
server:
  extraVolumes: [{name: extra, emptyDir: {}}]
  podSpec:
    volumes: [{name: mine, emptyDir: {}}]
    initContainers:
    - {name: lint, volumeMounts: [{name: extra, mountPath: /a}, {name: settings, mountPath: /b}]}
    - {name: own, volumeMounts: [{name: extra, mountPath: /a}, {name: mine, mountPath: /b}]}`)
	server := object[appsv1.Deployment](chart, "Deployment", home).Spec.Template.Spec
	job := object[batchv1.CronJob](chart, "CronJob", "rollout-xds-certs").Spec.JobTemplate.Spec.Template.Spec
	expect(t, "server", names(server), "lint own server tls admin settings mine extra")
	expect(t, "job", names(job), "own certs mine extra")
}

// A key is null once all the lines under it are comments.
func TestNullValuesAreDefaults(t *testing.T) {
	t.Parallel()
	const values = `
settings:
proxy: {service: {type: null}}
gateways: [{name: default, podSpec: {automountServiceAccountToken: null}}]`
	chart := render(t, values)
	expect(t, "type", object[corev1.Service](chart, "Service", defaultProxy).Spec.Type, corev1.ServiceTypeClusterIP)
	expect(t, "token", chart.proxy("default").Spec.AutomountServiceAccountToken, new(false))
	expect(t, "a warning", strings.Contains(notes(t, values), "WARNING"), false)
}

// service.spec was the last release's only place for the policy.
func TestAGatewaysTrafficPolicyGoesOverThatOfAll(t *testing.T) {
	t.Parallel()
	chart := render(t, `
proxy: {service: {type: LoadBalancer, spec: {externalTrafficPolicy: Cluster}}}
gateways: [{name: local, service: {externalTrafficPolicy: Local}}, {name: default}]`)
	for name, want := range map[string]string{"local": "Local", "default": "Cluster"} {
		service := object[corev1.Service](chart, "Service", "rollout-xds-gateway-"+name)
		expect(t, name, string(service.Spec.ExternalTrafficPolicy), want)
	}
}

func TestValuesThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		`proxy: {podSpec: {volumes: [{name: tls}]}}`:                           `volumes of a pod have the name "tls"`,
		`server: {extraVolumes: [{name: admin}]}`:                              `volumes of a pod have the name "admin"`,
		`proxy: {podSpec: {containers: [{name: envoy}]}}`:                      `containers of a pod have the name "envoy"`,
		`proxy: {extraVolumeMounts: [{name: a, mountPath: /run/rollout-xds}]}`: "have the mountPath",
		`proxy: {extraArgs: [--concurrency, "4"]}`:                             "the chart sets --concurrency",
		`proxy: {extraArgs: [--log-level=debug]}`:                              "as two items",
		`proxy: {autoscaling: {enabled: true, minReplicas: 11}}`:               "is above maxReplicas",
		`proxy: {service: {externalTrafficPolicy: local}}`:                     "externalTrafficPolicy",
		`commonLabels: {version: 1}`:                                           "want string",
		`gateways: [{name: a, mesh: true, service: {spec: {type: NodePort}}}]`: "must be a ClusterIP",
	} {
		if got := helm(t, "template", values); got.Status == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: status %d, and no %q in: %s", values, got.Status, want, got.Stderr)
		}
	}
}

func TestLabelsReachEverythingButSelectors(t *testing.T) {
	t.Parallel()
	const hostile = `app.kubernetes.io/name: x, app.kubernetes.io/instance: x, app.kubernetes.io/component: x,
  rollout-xds/proxy: x, gateway.networking.k8s.io/gateway-name: x`
	const labels = `
commonLabels: {team: edge, ` + hostile + `}
server: {podLabels: {team: pod, ` + hostile + `}}`
	const objects = `
gateways: [{name: default}, {name: shop/web, istio: agent, autoscaling: {enabled: true}}]
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
certificates: {issuerRef: {name: ca}, source: `
	for _, source := range []string{"job}", "cert-manager}"} {
		plain := strings.Split(render(t, objects+source).text, "\n---\n")
		chart := render(t, objects+source+labels)
		for i, document := range strings.Split(chart.text, "\n---\n") {
			var was, is metav1.PartialObjectMetadata
			check(t, yaml.Unmarshal([]byte(plain[i]), &was))
			check(t, yaml.Unmarshal([]byte(document), &is))
			want := map[string]string{"team": "edge"}
			maps.Copy(want, was.Labels)
			expect(t, is.Kind+" "+is.Name, is.Labels, want)
			// Once for the object, and once for its pods: any further one is in a selector.
			places := 1 + strings.Count(document, " template:\n")
			expect(t, "the label's places in "+is.Kind+" "+is.Name, strings.Count(document, "team"), places)
			if strings.Contains(document, ": x\n") {
				t.Errorf("a label that selects was changed:\n%s", document)
			}
		}
		expect(t, "server", object[appsv1.Deployment](chart, "Deployment", home).Spec.Template.Labels["team"], "pod")
	}
}

func TestAnAutoscalerTakesOverTheReplicas(t *testing.T) {
	t.Parallel()
	chart := render(t, `
proxy: {autoscaling: {enabled: true, maxReplicas: 5, behavior: {scaleDown: {stabilizationWindowSeconds: 9}}}}
gateways:
- {name: default}
- {name: fixed, autoscaling: {enabled: false}}
- {name: own, autoscaling: {metrics: [{type: Resource, resource: {name: memory}}]}}`)
	const kind = "HorizontalPodAutoscaler"
	hpa := object[autoscalingv2.HorizontalPodAutoscaler](chart, kind, defaultProxy).Spec
	own := object[autoscalingv2.HorizontalPodAutoscaler](chart, kind, "rollout-xds-gateway-own").Spec
	down := hpa.Behavior.ScaleDown
	expect(t, "replicas", object[appsv1.Deployment](chart, "Deployment", hpa.ScaleTargetRef.Name).Spec.Replicas, nil)
	expect(t, "range", []int32{*hpa.MinReplicas, hpa.MaxReplicas}, []int32{2, 5})
	expect(t, "window, pods and period",
		[]int32{*down.StabilizationWindowSeconds, down.Policies[0].Value, down.Policies[0].PeriodSeconds},
		[]int32{9, 1, 60})
	expect(t, "container", hpa.Metrics[0].ContainerResource.Container, chart.proxy("default").Spec.Containers[0].Name)
	expect(t, "own metrics", len(own.Metrics) == 1 && own.Metrics[0].Resource.Name == "memory", true)
	expect(t, "fixed", *object[appsv1.Deployment](chart, "Deployment", "rollout-xds-gateway-fixed").Spec.Replicas, 2)
	expect(t, "fixed's autoscaler", chart.find(kind, "rollout-xds-gateway-fixed"), "")
}

func TestABalancerMayProbeOnlyTheProxies(t *testing.T) {
	t.Parallel()
	chart := render(t, `
proxy: {readyFrom: [{ipBlock: {cidr: 10.0.8.0/24}}]}
networkPolicy: {monitoringFrom: []}
gateways: [{name: default}, {name: closed, readyFrom: []}]`)
	rules := object[networkingv1.NetworkPolicy](chart, "NetworkPolicy", defaultProxy).Spec.Ingress
	expect(
		t,
		"peers",
		rules[1].From,
		[]networkingv1.NetworkPolicyPeer{{IPBlock: &networkingv1.IPBlock{CIDR: "10.0.8.0/24"}}},
	)
	expect(t, "port", rules[1].Ports[0].Port.IntVal, chart.proxy("default").Spec.Containers[0].Ports[0].ContainerPort)
	// A rule with no peers would let everyone in.
	expect(t, "closed", strings.Contains(chart.find("NetworkPolicy", "rollout-xds-gateway-closed"), "9902"), false)
	expect(t, "server", strings.Contains(chart.find("NetworkPolicy", home), "ipBlock"), false)
}

func TestThePrometheusRuleHasTheAlerts(t *testing.T) {
	t.Parallel()
	chart := render(t, "prometheusRule: {enabled: true, labels: {release: prometheus}}")
	var rule struct {
		Metadata metav1.ObjectMeta
		Spec     map[string]any
	}
	var alerts map[string]any
	check(t, yaml.Unmarshal([]byte(chart.find("PrometheusRule", home)), &rule))
	check(t, yaml.Unmarshal([]byte(read(t, file("deploy/monitoring/alerts.yaml"))), &alerts))
	expect(t, `the rules, which "make manifests" copies`, rule.Spec, alerts)
	expect(t, "labels", rule.Metadata.Labels, map[string]string{"release": "prometheus"})
}

func TestSettingsPassThroughUnchanged(t *testing.T) {
	t.Parallel()
	const settings = `{gateways: {default: {
  filters: [{name: rbac, disabled: true, typed_config: {"@type": a, max_request_bytes: 10485760, rules: {}}}],
  policies: {staff-only: {rbac: {"@type": b, disabled: false, text: "{{ .Values }}"}}}}}}`
	var got, want map[string]any
	text := object[corev1.ConfigMap](render(t, "settings: "+settings), "ConfigMap", home).Data["settings.yaml"]
	check(t, yaml.Unmarshal([]byte(text), &got))
	check(t, yaml.Unmarshal([]byte(settings), &want))
	expect(t, "settings", got, want)
	expect(t, "a large number stays whole", strings.Contains(text, "10485760"), true)
}

func notes(t *testing.T, values string) string {
	t.Helper()
	got := helm(t, "install", values, "--dry-run=client", "--kubeconfig", lab.WriteFile(t, lab.TempDir(t), "none", ""))
	_, text, found := strings.Cut(got.Stdout, "\nNOTES:\n")
	if !found {
		t.Fatalf("%+v", got)
	}
	return text
}

func TestTrustedRangesNeedThePeersAddress(t *testing.T) {
	t.Parallel()
	const values = `
proxy: {service: {type: LoadBalancer}}
gateways:
- {name: open}
- {name: shop/web, service: {spec: {type: NodePort}}}
- {name: local, service: {externalTrafficPolicy: Local}}
- {name: by-spec, service: {spec: {externalTrafficPolicy: Local}}}
- {name: inner, service: {type: ClusterIP, externalTrafficPolicy: Local}}
- {name: proxied}
- {name: wary}
settings:
  gateways:
    open: &ranges {trustedRanges: [10.0.8.0/24]}
    shop/web: *ranges
    local: *ranges
    by-spec: *ranges
    inner: *ranges
    proxied: {trustedRanges: [10.0.8.0/24], proxyProtocol: true}`
	chart := render(t, values)
	checked := lab.Run(t, lab.Binary(t), "check", "-f", lab.WriteFile(t, lab.TempDir(t), "all.yaml", chart.text))
	for name, text := range map[string]string{"notes": notes(t, values), "check": checked.Stdout + checked.Stderr} {
		isRight := strings.Count(text, "has trustedRanges") == 2 &&
			strings.Contains(text, "gateway open has") && strings.Contains(text, "gateway shop/web has")
		if !isRight {
			t.Errorf("%s:\n%s", name, text)
		}
	}
	for name, want := range map[string]string{"local": "Local", "by-spec": "Local", "inner": "", "web": ""} {
		service := object[corev1.Service](chart, "Service", "rollout-xds-gateway-"+name)
		expect(t, name, string(service.Spec.ExternalTrafficPolicy), want)
	}
}

func TestValuesThatAreNotUsedAreNamed(t *testing.T) {
	t.Parallel()
	const values = `
server: {podSpec: {serviceAccountName: other}}
proxy: {podSpec: {terminationGracePeriodSeconds: 0}, service: {spec: {selector: {a: b}, ports: [{port: 1}]}}}`
	text := notes(t, values)
	for _, want := range []string{"serviceAccountName is not", "raised to the 30", "spec.selector of", "spec.ports of"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	service := object[corev1.Service](render(t, values), "Service", defaultProxy).Spec
	expect(t, "the Service", service.Selector["a"] == "" && service.Ports[0].Port == 80, true)
	expect(t, "a warning by default", strings.Contains(notes(t, "{}"), "WARNING"), false)
}
