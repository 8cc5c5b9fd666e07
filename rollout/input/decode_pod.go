package input

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollout-xds/rollout-xds/internal/valid"
)

type workloadSpec struct {
	Template Template `json:"template"`
}

func slimWorkload(m Meta, in *wire[workloadSpec, struct{}]) (Object, error) {
	return &Workload{Meta: m, Template: in.Spec.Template}, nil
}

type podSpec struct {
	Containers     []wireContainer `json:"containers"`
	InitContainers []wireContainer `json:"initContainers"`
	ServiceAccount string          `json:"serviceAccountName"`
}

type wireContainer struct {
	Name          string     `json:"name"`
	Image         string     `json:"image"`
	RestartPolicy string     `json:"restartPolicy"`
	Ports         []wirePort `json:"ports"`
	Lifecycle     struct {
		PreStop *struct{} `json:"preStop"`
	} `json:"lifecycle"`
}

type wirePort struct {
	Name     string `json:"name"`
	Number   uint16 `json:"containerPort"`
	Protocol string `json:"protocol"`
}

func isTCP(protocol string) bool { return protocol == "" || protocol == "TCP" }

// containers lists native sidecars last: they may serve a port too.
func (s podSpec) containers() []Container {
	var out []Container
	for _, c := range s.Containers {
		out = append(out, c.slim())
	}
	for _, c := range s.InitContainers {
		if c.RestartPolicy == "Always" {
			out = append(out, c.slim())
		}
	}
	return out
}

func (c wireContainer) slim() Container {
	slim := Container{Name: c.Name, Image: c.Image, PreStop: c.Lifecycle.PreStop != nil}
	for _, p := range c.Ports {
		if isTCP(p.Protocol) && p.Number != 0 {
			slim.Ports = append(slim.Ports, ContainerPort{p.Name, int32(p.Number)})
		}
	}
	return slim
}

type podStatus struct {
	Phase string `json:"phase"`
	IP    string `json:"podIP"`
	IPs   []struct {
		IP string `json:"ip"`
	} `json:"podIPs"`
	Conditions []struct {
		Type   string `json:"type"`
		Status string `json:"status"`
	} `json:"conditions"`
}

func slimPod(m Meta, in *wire[podSpec, podStatus]) (Object, error) {
	if in.Status.Phase == "Succeeded" || in.Status.Phase == "Failed" {
		return nil, nil
	}
	pod := &Pod{Meta: m, Containers: in.Spec.containers(), IP: in.Status.IP, ServiceAccount: in.Spec.ServiceAccount}
	if pod.IP != "" && !valid.IsIP(pod.IP) {
		return nil, badField("status.podIP", notAnIP, pod.IP)
	}
	for i, address := range in.Status.IPs {
		if !valid.IsIP(address.IP) {
			return nil, badField(fmt.Sprintf("status.podIPs[%d].ip", i), notAnIP, address.IP)
		}
		pod.IP = cmp.Or(pod.IP, address.IP)
		if valid.FamilyOf(address.IP) != valid.FamilyOf(pod.IP) {
			pod.SecondIP = address.IP
		}
	}
	if hash := m.Labels[HashLabel]; hash != "" && !valid.IsLabelValue(hash) {
		return nil, badField("metadata.labels."+HashLabel, "%q is not a pod template hash", hash)
	}
	for _, c := range in.Status.Conditions {
		if c.Type == "Ready" && c.Status == "True" {
			pod.Ready = true
		}
	}
	return pod, nil
}

const notAnIP = "%q is not an IP address"

// injectAnnotation says whether a pod gets a sidecar, which may demand mutual TLS.
const injectAnnotation = "sidecar.istio.io/inject"

// UnmarshalJSONFrom reads a Kubernetes pod template.
func (t *Template) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var in struct {
		Metadata struct {
			Labels      map[string]string `json:"labels"`
			Annotations struct {
				Inject jsontext.Value `json:"sidecar.istio.io/inject"`
			} `json:"annotations"`
		} `json:"metadata"`
		Spec podSpec `json:"spec"`
	}
	err := json.UnmarshalDecode(dec, &in)
	*t = Template{Labels: in.Metadata.Labels, Containers: in.Spec.containers(), ServiceAccount: in.Spec.ServiceAccount}
	if value := in.Metadata.Annotations.Inject; value != nil {
		t.Annotations = map[string]string{injectAnnotation: strings.Trim(string(value), `"`)}
	}
	return err
}
