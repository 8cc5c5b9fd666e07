package e2e

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// Before Gateway API 1.6, a cluster has TCPRoutes only as v1alpha2.
func TestATCPRouteOfAnAlphaVersionGetsItsStatus(t *testing.T) {
	t.Parallel()
	c := lab.StartCluster(t, lab.ClusterOptions{Bare: true, CRDs: []string{lab.GatewayAPICRDs}})
	c.Kubectl(
		t,
		"patch",
		"crd",
		"tcproutes.gateway.networking.k8s.io",
		"--type=json",
		"--patch",
		`[{op: replace, path: /spec/versions/0/served, value: false}, {op: replace, path: /spec/versions/1/served, value: true}]`,
	)
	const versions = "/apis/gateway.networking.k8s.io/v1"
	lab.Until(t, "v1 to go", func() bool { return !strings.Contains(c.Kubectl(t, "get", "--raw", versions), "tcproutes") })
	c.Kubectl(t, "api-resources") // This renews kubectl's cache.
	route := strings.Replace(tcpRouteTo("backendRefs: [{name: missing, port: 80}]"), "/v1", "/v1alpha2", 1)
	c.Apply(t, "default", route,
		gatewayObject("GatewayClass", "ours", "controllerName: rollout-xds.io/gateway"),
		gatewayObject("Gateway", "public", "gatewayClassName: ours, listeners: ["+tcpListener+"]"))

	account := c.Account(t, append([]rbacv1.PolicyRule{lab.ReadAll}, lab.WriteGatewayStatus...)...)
	lab.Serve(t, lab.ServeOptions{Args: []string{"--kubeconfig", account}, Env: []string{"POD_NAMESPACE=default"}})
	c.AwaitField(
		t,
		"default",
		"tcproutes.v1alpha2.gateway.networking.k8s.io/db",
		"{.status.parents[*].conditions[*].reason}",
		"Accepted BackendNotFound",
	)
}
