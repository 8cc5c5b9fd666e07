// Package install tests the ways in which the product is installed: the chart, the plugin's
// overlay for Argo, go install, and an archive.
package install

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// network says what stands for the cluster's addresses, as pairs of old and new text.
type network struct {
	names []string
	// peers are the addresses of the headless Service.
	peers []string
}

// pod runs a pod's containers as processes, with their own arguments, files and ServiceAccount.
// Only addresses and paths are replaced.
type pod struct {
	t        *testing.T
	spec     corev1.PodSpec
	ip       string
	env      []string
	peers    []string
	replacer *strings.Replacer
}

// The chart's ports are moved, as a program on this machine may hold them on every address.
var ports = map[string]string{"18000": "28000", "18080": lab.AdminPort, "9901": "29901", "9902": "29902"}

// newPod mounts the volumes and runs the init containers.
func newPod(t *testing.T, c *lab.Cluster, n network, namespace, ip string, spec corev1.PodSpec) *pod {
	p := &pod{
		t:     t,
		spec:  spec,
		ip:    ip,
		peers: n.peers,
		env:   []string{"POD_NAMESPACE=" + namespace, "KUBERNETES_SERVICE_HOST="},
	}
	if spec.ServiceAccountName != "" {
		p.env = append(p.env, "KUBECONFIG="+c.KubeconfigOf(t, namespace, spec.ServiceAccountName))
	}
	p.env = append(p.env, limitVariables(spec)...)
	dirs := map[string]string{}
	for _, v := range spec.Volumes {
		dirs[v.Name] = lab.TempDir(t)
		if v.Secret != nil {
			lab.Mount(t, dirs[v.Name], secret(t, c, namespace, v.Secret.SecretName))
		}
		if v.ConfigMap != nil {
			configMap, err := c.Core.CoreV1().ConfigMaps(namespace).Get(t.Context(), v.ConfigMap.Name, metav1.GetOptions{})
			check(t, err)
			files := map[string][]byte{}
			for name, text := range configMap.Data {
				files[name] = []byte(text)
			}
			lab.Mount(t, dirs[v.Name], files)
		}
	}
	pairs := append([]string{"$(POD_NAME)", "pod-" + ip, "/usr/local/bin/envoy", lab.Tool(t, "envoy")}, n.names...)
	for from, to := range ports {
		pairs = append(pairs, "0.0.0.0:"+from, ip+":"+to, "127.0.0.1:"+from, ip+":"+to)
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, mount := range container.VolumeMounts {
			pairs = append(pairs, mount.MountPath+"/", dirs[mount.Name]+"/")
		}
	}
	p.replacer = strings.NewReplacer(pairs...)
	for _, container := range spec.InitContainers {
		p.run(commandOf(t, container))
	}
	return p
}

// limitVariables are those that the kubelet would fill in from a container's limit.
func limitVariables(spec corev1.PodSpec) (env []string) {
	limits := map[string]corev1.ResourceList{}
	for _, c := range spec.Containers {
		limits[c.Name] = c.Resources.Limits
	}
	for _, c := range spec.InitContainers {
		for _, v := range c.Env {
			if v.ValueFrom == nil || v.ValueFrom.ResourceFieldRef == nil {
				continue
			}
			ref := v.ValueFrom.ResourceFieldRef
			limit := limits[ref.ContainerName][corev1.ResourceName(strings.TrimPrefix(ref.Resource, "limits."))]
			env = append(env, v.Name+"="+strconv.FormatInt(limit.Value()/ref.Divisor.Value(), 10))
		}
	}
	return env
}

func secret(t *testing.T, c *lab.Cluster, namespace, name string) map[string][]byte {
	t.Helper()
	s, err := c.Core.CoreV1().Secrets(namespace).Get(t.Context(), name, metav1.GetOptions{})
	check(t, err)
	return s.Data
}

func commandOf(t *testing.T, c corev1.Container) []string {
	if c.Command == nil {
		c.Command = []string{lab.Binary(t)}
	}
	return slices.Concat(c.Command, c.Args)
}

// localize repeats a word that names the headless Service, once for each of its addresses.
func (p *pod) localize(words []string) (out []string) {
	for _, word := range words {
		before, after, found := strings.Cut(word, "rollout-xds-peers.rollout-xds.svc")
		if !found {
			out = append(out, p.replacer.Replace(word))
			continue
		}
		for _, peer := range p.peers {
			out = append(out, before+peer+strings.Replace(after, "18080", lab.AdminPort, 1))
		}
	}
	return out
}

func (p *pod) start(words []string) *lab.Process {
	words = append(words[:1:1], p.localize(words[1:])...)
	if words[0] != lab.Binary(p.t) {
		words[0] = p.replacer.Replace(words[0])
	}
	return lab.StartProcess(
		p.t,
		lab.Command{Name: filepath.Base(words[0]) + " " + words[1], Path: words[0], Args: words[1:], Env: p.env},
	)
}

func (p *pod) run(words []string) {
	p.t.Helper()
	if status := p.start(words).Wait(); status != 0 {
		p.t.Fatalf("%v: exit status %d", words, status)
	}
}

func (p *pod) main() []string { return commandOf(p.t, p.spec.Containers[0]) }

// url is where the kubelet would send a probe.
func (p *pod) url(probe *corev1.Probe) string {
	declared := p.spec.Containers[0].Ports
	i := slices.IndexFunc(declared, func(port corev1.ContainerPort) bool { return port.Name == probe.HTTPGet.Port.StrVal })
	scheme := strings.ToLower(cmp.Or(string(probe.HTTPGet.Scheme), "http"))
	return scheme + "://" + p.ip + ":" + ports[strconv.Itoa(int(declared[i].ContainerPort))] + probe.HTTPGet.Path
}

func (p *pod) ready() error { return lab.Answers(p.url(p.spec.Containers[0].ReadinessProbe))() }
