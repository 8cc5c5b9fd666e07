package install

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/rollout-xds/rollout-xds/rollout/input"
)

func TestATCPListenersPortIsOpen(t *testing.T) {
	t.Parallel()
	const proxy = "rollout-xds-gateway-streams"
	chart := render(t, "gateways: [{name: shop/streams, ports: [443, 5432]}]")
	var leads []string
	for _, port := range object[corev1.Service](chart, "Service", proxy).Spec.Ports {
		leads = append(leads, fmt.Sprint(port.Port, " to ", port.TargetPort.IntVal))
	}
	expect(t, "the Service", leads, []string{"443 to 10443", "5432 to 15432"})
	var open []int32
	for _, port := range object[networkingv1.NetworkPolicy](chart, "NetworkPolicy", proxy).Spec.Ingress[0].Ports {
		open = append(open, port.Port.IntVal)
	}
	expect(t, "the NetworkPolicy", open, []int32{10443, 15432})
	expect(t, "the offset", slices.Contains(chart.serverArgs(), "--port-offset=10000"), true)
}

func TestTheServerMayWatchEveryKindThatItReads(t *testing.T) {
	t.Parallel()
	rights := render(t, "gateways: [{name: shop/streams}]").rights()
	want := []string{"update tcproutes/status", "update tlsroutes/status"}
	for _, r := range input.Resources() {
		if !r.FilesOnly {
			want = append(want, "list "+r.Plural, "watch "+r.Plural)
		}
	}
	for _, right := range want {
		expect(t, right, slices.Contains(rights, "ClusterRole : "+right), true)
	}
}
