package input

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/rollout-xds/rollout-xds/internal/valid"
)

type serviceSpec struct {
	Type         string            `json:"type"`
	ExternalName string            `json:"externalName"`
	Selector     map[string]string `json:"selector"`
	ClusterIP    string            `json:"clusterIP"`
	ClusterIPs   []string          `json:"clusterIPs"`
	IPFamilies   []string          `json:"ipFamilies"`
	Ports        []struct {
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
	s.NamesService = s.ExternalName && isServiceName(in.Spec.ExternalName)
	if len(in.Spec.IPFamilies) > 0 {
		s.Family = in.Spec.IPFamilies[0]
	} else if valid.IsIP(in.Spec.ClusterIP) {
		s.Family = valid.FamilyOf(in.Spec.ClusterIP)
	}
	for i, p := range in.Spec.Ports {
		if p.Number == 0 {
			return nil, &FieldError{fmt.Sprintf("spec.ports[%d].port", i), "is missing"}
		}
		if p.Target == "" || p.Target == "0" {
			p.Target = IntOrString(strconv.Itoa(int(p.Number)))
		}
		if !valid.IsPort(string(p.Target)) {
			field := fmt.Sprintf("spec.ports[%d].targetPort", i)
			return nil, badField(field, "%q is neither a port's name nor its number", string(p.Target))
		}
		if isTCP(p.Protocol) {
			s.Ports = append(s.Ports, ServicePort{p.Name, int32(p.Number), p.AppProtocol, string(p.Target)})
		} else {
			s.OtherPorts = append(s.OtherPorts, p.Name)
		}
	}
	s.Addresses = serviceAddresses(&in.Spec, &in.Status)
	return s, nil
}

// isServiceName is true of NAME.NAMESPACE.svc, in any cluster domain.
func isServiceName(name string) bool {
	labels := strings.Split(name, ".")
	return len(labels) > 2 && labels[2] == "svc"
}

func serviceAddresses(spec *serviceSpec, status *serviceStatus) []string {
	var addresses []string
	for _, ingress := range status.LoadBalancer.Ingress {
		if address := cmp.Or(ingress.IP, ingress.Hostname); address != "" {
			addresses = append(addresses, address)
		}
	}
	// A load balancer that is still pending has none: external-dns would publish its cluster IP.
	if len(addresses) > 0 || spec.Type == "LoadBalancer" || !valid.IsIP(spec.ClusterIP) {
		return addresses
	}
	if len(spec.ClusterIPs) > 0 {
		return spec.ClusterIPs
	}
	return []string{spec.ClusterIP}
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
		draining := e.Conditions.Terminating && ptr.Deref(e.Conditions.Serving, true)
		serves := ready || draining
		if len(e.Addresses) == 0 || !serves {
			continue
		}
		// Kubernetes gives no meaning to addresses after the first.
		endpoint := SliceEndpoint{IP: e.Addresses[0]}
		if !valid.IsIP(endpoint.IP) {
			return nil, badField(fmt.Sprintf("endpoints[%d].addresses[0]", i), notAnIP, endpoint.IP)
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
