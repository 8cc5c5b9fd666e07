package rollout

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/limit"
)

// Decode cuts one object's JSON down to its slim form. It returns nil and no error for an object
// that is of no use, such as a Secret with no tls.crt or a pod that has finished: treat it as
// deleted. An object with no namespace is put in "default". A wrong field gives a *FieldError.
func Decode(kind Kind, data []byte) (Object, error) {
	object, err := decodeKind(kind, data)
	if bad, ok := errors.AsType[*FieldError](err); ok {
		bad.Field = limit.Clip(bad.Field, maxField)
		bad.Cause = limit.Clip(bad.Cause, maxMessage)
	}
	return object, err
}

func decodeKind(kind Kind, data []byte) (Object, error) {
	switch kind {
	case KindRollout:
		return decodeRollout(data)
	case KindReplicaSet, KindDeployment:
		return decode(kind, data, func(m Meta, in *wire[workloadSpec, struct{}]) (Object, error) {
			return &Workload{m, in.Spec.Template}, nil
		})
	case KindPod:
		return decode(kind, data, slimPod)
	case KindService:
		return decode(kind, data, slimService)
	case KindEndpointSlice:
		return decode(kind, data, slimSlice)
	case KindSecret:
		return decode(kind, data, slimSecret)
	default:
		return decode(kind, data, func(m Meta, in *wire[json.RawMessage, json.RawMessage]) (Object, error) {
			return &Document{m, in.Spec, in.Status}, nil
		})
	}
}

func decode[T any, P interface {
	*T
	meta(Kind) (Meta, error)
}](kind Kind, data []byte, slim func(Meta, P) (Object, error)) (Object, error) {
	in := new(T)
	if err := unmarshal(data, in); err != nil {
		return nil, err
	}
	m, err := P(in).meta(kind)
	if err != nil {
		return nil, err
	}
	return slim(m, in)
}

type wire[Spec, Status any] struct {
	wireHead
	Spec   Spec   `json:"spec"`
	Status Status `json:"status"`
}

type wireHead struct {
	Metadata wireMeta `json:"metadata"`
}

type wireMeta struct {
	ID
	UID             string            `json:"uid"`
	ResourceVersion string            `json:"resourceVersion"`
	Generation      int64             `json:"generation"`
	Created         time.Time         `json:"creationTimestamp"`
	Deleted         string            `json:"deletionTimestamp"`
	Labels          map[string]string `json:"labels"`
	Annotations     map[string]string `json:"annotations"`
	Owners          []struct {
		Kind       Kind   `json:"kind"`
		Name       string `json:"name"`
		Controller bool   `json:"controller"`
	} `json:"ownerReferences"`
}

func (h *wireHead) meta(kind Kind) (Meta, error) {
	w := &h.Metadata
	m := Meta{
		Ref: Ref{kind, ID{Name: w.Name}}, UID: w.UID, ResourceVersion: w.ResourceVersion, Generation: w.Generation,
		Created: w.Created.UTC(), Labels: w.Labels, Terminating: w.Deleted != "",
	}
	if w.Name == "" {
		return m, &FieldError{"metadata.name", "is missing"}
	}
	if kind.namespaced() {
		m.Namespace = cmp.Or(w.Namespace, "default")
	}
	// These names become part of a Cluster, and files are not checked by an API server.
	if kind == KindRollout || kind == KindService {
		for _, f := range [][2]string{{"name", m.Name}, {"namespace", m.Namespace}} {
			if !isDNSName(f[1]) {
				return m, &FieldError{"metadata." + f[0], fmt.Sprintf("%q may hold only lower-case letters, digits, '-' and '.'", f[1])}
			}
		}
	}
	for key, value := range w.Annotations {
		domain, _, _ := strings.Cut(key, "/")
		if domain == "rollout-xds" || kind != KindPod && (strings.HasSuffix(domain, ".argoproj.io") || key == scaleDownDeadline) {
			if m.Annotations == nil {
				m.Annotations = map[string]string{}
			}
			m.Annotations[key] = value
		}
	}
	for _, owner := range w.Owners {
		// A file written by hand often leaves the flag out.
		if owner.Controller || m.Owner.Name == "" {
			m.Owner = Ref{owner.Kind, ID{m.Namespace, owner.Name}}
		}
	}
	return m, nil
}

type rolloutSpec struct {
	Spec
	Window *struct {
		Revisions int32 `json:"revisions"`
	} `json:"rollbackWindow"`
}

func decodeRollout(data []byte) (Object, error) {
	var in wire[rolloutSpec, Status]
	var c cutter
	if err := unmarshal(data, &in, c.options()); err != nil {
		return nil, err
	}
	m, err := in.meta(KindRollout)
	if err != nil {
		return nil, err
	}
	if err := checkStatusNames(&in.Status); err != nil {
		return nil, err
	}
	r := &Rollout{m, in.Spec.Spec, in.Status}
	if window := in.Spec.Window; window != nil {
		r.Spec.RollbackWindow = &struct{}{}
		r.Spec.RollbackRevisions = window.Revisions
	}
	c.finish(r)
	return r, nil
}

func checkStatusNames(s *Status) error {
	names := []string{s.StableRS, s.CurrentPodHash, s.BlueGreen.ActiveSelector, s.BlueGreen.PreviewSelector}
	if w := s.Canary.Weights; w != nil {
		for _, entry := range append([]Weight{w.Canary, w.Stable}, w.Additional...) {
			names = append(names, entry.PodTemplateHash, entry.ServiceName)
		}
	}
	for _, name := range names {
		if name != "" && !labelValue.MatchString(name) {
			return &FieldError{"status", fmt.Sprintf("%.300q is neither a pod template hash nor a Service's name", name)}
		}
	}
	return nil
}

type workloadSpec struct {
	Template Template `json:"template"`
}

type podSpec struct {
	Containers     []wireContainer `json:"containers"`
	InitContainers []wireContainer `json:"initContainers"`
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
	for i, c := range append(s.Containers, s.InitContainers...) {
		if i >= len(s.Containers) && c.RestartPolicy != "Always" {
			continue
		}
		slim := Container{Name: c.Name, Image: c.Image, PreStop: c.Lifecycle.PreStop != nil}
		for _, p := range c.Ports {
			if isTCP(p.Protocol) && p.Number != 0 {
				slim.Ports = append(slim.Ports, ContainerPort{p.Name, int32(p.Number)})
			}
		}
		out = append(out, slim)
	}
	return out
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
	pod := &Pod{Meta: m, Containers: in.Spec.containers(), IP: in.Status.IP}
	if pod.IP != "" && !isIP(pod.IP) {
		return nil, &FieldError{"status.podIP", fmt.Sprintf("%q is not an IP address", pod.IP)}
	}
	for i, address := range in.Status.IPs {
		if !isIP(address.IP) {
			return nil, &FieldError{fmt.Sprintf("status.podIPs[%d].ip", i), fmt.Sprintf("%q is not an IP address", address.IP)}
		}
		pod.IP = cmp.Or(pod.IP, address.IP)
		if familyOf(address.IP) != familyOf(pod.IP) {
			pod.SecondIP = address.IP
		}
	}
	if hash := m.Labels[HashLabel]; hash != "" && !labelValue.MatchString(hash) {
		return nil, &FieldError{"metadata.labels." + HashLabel, fmt.Sprintf("%q is not a pod template hash", hash)}
	}
	for _, c := range in.Status.Conditions {
		pod.Ready = pod.Ready || c.Type == "Ready" && c.Status == "True"
	}
	return pod, nil
}

func isIP(s string) bool {
	addr, err := netip.ParseAddr(s)
	return err == nil && addr.Zone() == ""
}

type serviceSpec struct {
	Type       string            `json:"type"`
	Selector   map[string]string `json:"selector"`
	ClusterIP  string            `json:"clusterIP"`
	ClusterIPs []string          `json:"clusterIPs"`
	IPFamilies []string          `json:"ipFamilies"`
	Ports      []struct {
		Name        string      `json:"name"`
		Number      uint16      `json:"port"`
		Protocol    string      `json:"protocol"`
		AppProtocol string      `json:"appProtocol"`
		Target      IntOrString `json:"targetPort"`
	} `json:"ports"`
}

type serviceStatus struct {
	LoadBalancer struct {
		Ingress []struct {
			IP       string `json:"ip"`
			Hostname string `json:"hostname"`
		} `json:"ingress"`
	} `json:"loadBalancer"`
}

func slimService(m Meta, in *wire[serviceSpec, serviceStatus]) (Object, error) {
	s := &Service{Meta: m, Selector: in.Spec.Selector, ExternalName: in.Spec.Type == "ExternalName"}
	if len(in.Spec.IPFamilies) > 0 {
		s.Family = in.Spec.IPFamilies[0]
	} else if isIP(in.Spec.ClusterIP) {
		s.Family = familyOf(in.Spec.ClusterIP)
	}
	for i, p := range in.Spec.Ports {
		if p.Number == 0 {
			return nil, &FieldError{fmt.Sprintf("spec.ports[%d].port", i), "is missing"}
		}
		if p.Target == "" || p.Target == "0" {
			p.Target = IntOrString(strconv.Itoa(int(p.Number)))
		}
		if !isPort(string(p.Target)) {
			return nil, &FieldError{fmt.Sprintf("spec.ports[%d].targetPort", i), fmt.Sprintf("%q is neither a port's name nor its number", p.Target)}
		}
		if isTCP(p.Protocol) {
			s.Ports = append(s.Ports, ServicePort{p.Name, int32(p.Number), p.AppProtocol, string(p.Target)})
		}
	}
	for _, lb := range in.Status.LoadBalancer.Ingress {
		if address := cmp.Or(lb.IP, lb.Hostname); address != "" {
			s.Addresses = append(s.Addresses, address)
		}
	}
	// A load balancer that is still pending has none: external-dns would publish its cluster IP.
	if len(s.Addresses) == 0 && in.Spec.Type != "LoadBalancer" && isIP(in.Spec.ClusterIP) {
		s.Addresses = in.Spec.ClusterIPs
		if len(s.Addresses) == 0 {
			s.Addresses = []string{in.Spec.ClusterIP}
		}
	}
	return s, nil
}

type wireSlice struct {
	wireHead
	AddressType string `json:"addressType"`
	Ports       []struct {
		Name     string `json:"name"`
		Number   uint16 `json:"port"`
		Protocol string `json:"protocol"`
	} `json:"ports"`
	Endpoints []struct {
		Addresses  []string `json:"addresses"`
		Conditions struct {
			Ready       *bool `json:"ready"`
			Serving     *bool `json:"serving"`
			Terminating bool  `json:"terminating"`
		} `json:"conditions"`
		Target Ref `json:"targetRef"`
	} `json:"endpoints"`
}

func slimSlice(m Meta, in *wireSlice) (Object, error) {
	s := &EndpointSlice{Meta: m, Service: m.Labels["kubernetes.io/service-name"]}
	if s.Service == "" || in.AddressType == "FQDN" {
		return nil, nil
	}
	s.Labels = nil
	for _, p := range in.Ports {
		if isTCP(p.Protocol) && p.Number != 0 {
			s.Ports = append(s.Ports, ContainerPort{p.Name, int32(p.Number)})
		}
	}
	for i, e := range in.Endpoints {
		// A condition that is not given is true.
		ready := ptr.Deref(e.Conditions.Ready, true)
		terminating := e.Conditions.Terminating && ptr.Deref(e.Conditions.Serving, true)
		if len(e.Addresses) == 0 || !ready && !terminating {
			continue
		}
		// Kubernetes gives no meaning to addresses after the first.
		endpoint := SliceEndpoint{IP: e.Addresses[0]}
		if !isIP(endpoint.IP) {
			return nil, &FieldError{fmt.Sprintf("endpoints[%d].addresses[0]", i), fmt.Sprintf("%q is not an IP address", endpoint.IP)}
		}
		if e.Target.Kind == KindPod {
			endpoint.Pod = e.Target.Name
		}
		if ready {
			s.Ready = append(s.Ready, endpoint)
		} else {
			s.Draining = append(s.Draining, endpoint)
		}
	}
	return s, nil
}

type keyPair[T any] struct {
	Chain T `json:"tls.crt"`
	Key   T `json:"tls.key"`
}

type wireSecret struct {
	wireHead
	Data       keyPair[[]byte] `json:"data"`
	StringData keyPair[string] `json:"stringData"`
}

func slimSecret(m Meta, in *wireSecret) (Object, error) {
	s := &Secret{m, []byte(cmp.Or(in.StringData.Chain, string(in.Data.Chain))), []byte(cmp.Or(in.StringData.Key, string(in.Data.Key)))}
	if len(s.Chain) == 0 {
		return nil, nil
	}
	return s, nil
}
