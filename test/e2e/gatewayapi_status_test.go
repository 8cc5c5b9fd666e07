package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestGatewayAPIInstalledLaterGetsStatusFromOneReplica(t *testing.T) {
	t.Parallel()
	c := lab.StartCluster(t, lab.ClusterOptions{Bare: true})
	account := c.Account(
		t,
		rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"list", "watch"}},
		rbacv1.PolicyRule{
			APIGroups: []string{"coordination.k8s.io"},
			Resources: []string{"leases"},
			Verbs:     []string{"get", "create", "update"},
		},
		rbacv1.PolicyRule{
			APIGroups: []string{"gateway.networking.k8s.io"}, Verbs: []string{"get", "update"},
			Resources: []string{"gatewayclasses/status", "gateways/status", "httproutes/status"},
		},
	)
	ip := lab.IP(t)
	serve := func(name string) *lab.Replica {
		return lab.Serve(
			t,
			lab.ServeOptions{
				Name: name,
				Args: append(gatewayArgs(ip), "--kubeconfig", account),
				Env:  []string{"POD_NAMESPACE=default"},
			},
		)
	}
	get := func(object, path string) string {
		return c.Kubectl(t, "get", object, "--namespace", "default", "-o", "jsonpath="+path)
	}
	await := func(object, path, want string) {
		t.Helper()
		lab.Await(t, "the status of "+object, func() error {
			if got := get(object, path); got != want {
				return fmt.Errorf("%s is %q, not %q", path, got, want)
			}
			return nil
		})
	}
	route := func(name, parents string) string {
		return gatewayObject(
			"HTTPRoute",
			name,
			"parentRefs: ["+parents+"], hostnames: ["+name+".test], rules: [{filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]}]",
		)
	}
	const (
		leading  = "this replica writes Gateway API status"
		writers  = "{.status.parents[*].controllerName}"
		versions = "{.items[*].metadata.resourceVersion}"
		listener = ", listeners: [{name: http, port: 80, protocol: HTTP}]"
	)

	first := serve("first")
	first.StartEnvoy(t, lab.EnvoyOptions{Gateway: "default/ours", NoWait: true})
	c.InstallCRDs(t, lab.GatewayAPICRDs)
	c.Apply(
		t,
		"default",
		gatewayObject("Gateway", "theirs", "gatewayClassName: "+vendorClass+listener),
		route("shop", "{name: ours}, {name: theirs}")+`
status:
  parents:
    - parentRef: {name: theirs}
      controllerName: vendor.test/lb
      conditions: [{type: Accepted, status: "True", reason: Accepted, message: "", lastTransitionTime: "2020-01-01T00:00:00Z"}]`,
	)
	theirs := get("gateway/theirs", "{.metadata.resourceVersion}")
	c.Apply(
		t,
		"default",
		gatewayObject("GatewayClass", "ours", "controllerName: rollout-xds.io/gateway"),
		gatewayObject("Gateway", "ours", "gatewayClassName: ours"+listener),
		`
apiVersion: v1
kind: Service
metadata: {name: envoy, labels: {gateway.networking.k8s.io/gateway-name: ours}}
spec: {type: LoadBalancer, ports: [{port: 80}]}
status: {loadBalancer: {ingress: [{hostname: lb.test}]}}`,
	)

	redirect := lab.NewClient(t, "shop.test", fmt.Sprintf("%s:%d", ip, 80+gatewayOffset)).
		Path("/a").
		AwaitStatus(http.StatusFound)
	if got := redirect.Header.Get("Location"); got != "https://shop.test/a" {
		t.Errorf("redirected to %s", got)
	}
	await("gatewayclass/ours", "{.status.conditions[*].status}", "True")
	await(
		"gateway/ours",
		"{.status.addresses[*].value} {.status.conditions[*].status} {.status.listeners[0].attachedRoutes}",
		"lb.test True True 1",
	)
	await("httproute/shop", writers, "vendor.test/lb rollout-xds.io/gateway")

	// The second replica takes over, and finds nothing to write but a new route's status. Routes are
	// written oldest first, so by then it has passed over the rest.
	before := get("gatewayclasses,httproutes", versions)
	second := serve("second")
	if get("leases", "{.items[*].spec.holderIdentity}") == "" {
		t.Error("the first replica wrote status without the Lease")
	}
	first.Stop()
	c.Apply(t, "default", route("store", "{name: ours}"))
	await("httproute/store", writers, "rollout-xds.io/gateway")
	second.AwaitLog(leading)
	if after := get("gatewayclasses,httproutes", versions); !strings.HasPrefix(after, before+" ") {
		t.Errorf("statuses that had not changed were written: resource versions %s, then %s", before, after)
	}

	c.Kubectl(
		t,
		"patch",
		"httproute/shop",
		"--namespace",
		"default",
		"--type",
		"merge",
		"-p",
		`{"spec":{"parentRefs":[{"name":"theirs"}]}}`,
	)
	await("httproute/shop", writers, "vendor.test/lb")

	// A leader that dies cannot give the Lease up, so it must run out.
	third := serve("third")
	second.Kill()
	c.Apply(t, "default", route("stall", "{name: ours}"))
	await("httproute/stall", writers, "rollout-xds.io/gateway")
	third.AwaitLog(leading)
	if get("gateway/theirs", "{.metadata.resourceVersion}") != theirs {
		t.Error("the vendor's Gateway was written")
	}
}
