package lab

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// chooseEndpoint stands in for kube-proxy: it takes the endpoints of a ClusterIP and port in turn.
func (d *DNS) chooseEndpoint(ctx context.Context, to netip.AddrPort) (string, error) {
	withIP := metav1.ListOptions{FieldSelector: "spec.clusterIP=" + to.Addr().String()}
	services, err := d.cluster.Core.CoreV1().Services("").List(ctx, withIP)
	if err != nil {
		return "", err
	}
	if len(services.Items) == 0 {
		return "", fmt.Errorf("no Service has the ClusterIP %s", to.Addr())
	}
	service := &services.Items[0]
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == int32(to.Port()) })
	if i < 0 {
		return "", fmt.Errorf("the Service %s has no port %d", service.Name, to.Port())
	}
	endpoints, err := d.endpoints(ctx, service, service.Spec.Ports[i].TargetPort)
	if err != nil {
		return "", err
	}
	if len(endpoints) == 0 {
		return "", fmt.Errorf("the Service %s has no endpoint for port %d", service.Name, to.Port())
	}
	return endpoints[d.turn.Add(1)%uint64(len(endpoints))], nil
}

// endpoints are those that the Service's EndpointSlices would list as ready. There are no slices to read, as the API
// server refuses loopback addresses in them.
func (d *DNS) endpoints(ctx context.Context, service *corev1.Service, target intstr.IntOrString) ([]string, error) {
	if len(service.Spec.Selector) == 0 {
		return nil, nil
	}
	selector := labels.SelectorFromSet(service.Spec.Selector)
	selected := metav1.ListOptions{LabelSelector: selector.String()}
	pods, err := d.cluster.Core.CoreV1().Pods(service.Namespace).List(ctx, selected)
	if err != nil {
		return nil, err
	}
	var endpoints []string
	for _, pod := range pods.Items {
		port := targetPortOf(pod.Spec, target)
		if port != 0 && isReady(&pod) && pod.DeletionTimestamp == nil {
			endpoints = append(endpoints, fmt.Sprint(pod.Status.PodIP, ":", port))
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.proxies {
		isSelected := p.namespace == service.Namespace && selector.Matches(labels.Set(p.template.Labels))
		if isSelected && targetPortOf(p.template.Spec, target) == p.listener {
			endpoints = append(endpoints, p.envoy.Addr)
		}
	}
	return endpoints, nil
}

// targetPortOf is 0 for a name that the pod lacks.
func targetPortOf(pod corev1.PodSpec, target intstr.IntOrString) int32 {
	if target.Type == intstr.Int {
		return target.IntVal
	}
	for _, container := range pod.Containers {
		for _, port := range container.Ports {
			if port.Name == target.StrVal {
				return port.ContainerPort
			}
		}
	}
	return 0
}
