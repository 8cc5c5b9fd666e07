package lab

import (
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
)

// WriteGatewayStatus is what a replica needs to write the status of Gateway API objects.
var WriteGatewayStatus = []rbacv1.PolicyRule{
	{
		APIGroups: []string{"coordination.k8s.io"},
		Resources: []string{"leases"},
		Verbs:     []string{"get", "create", "update"},
	},
	{
		APIGroups: []string{"gateway.networking.k8s.io"},
		Resources: []string{"*/status"},
		Verbs:     []string{"get", "update"},
	},
}

// AcceptedReason is a path for [Cluster.AwaitField].
const AcceptedReason = `{.status.conditions[?(@.type=="Accepted")].reason}`

// AwaitField waits until a JSONPath template gives that text for an object, which is KIND/NAME.
func (c *Cluster) AwaitField(t T, namespace, object, path, want string) {
	t.Helper()
	Await(t, object, func() error {
		if got := c.Kubectl(t, "get", object, "--namespace", namespace, "-o", "jsonpath="+path); got != want {
			return fmt.Errorf("%s is %q, not %q", path, got, want)
		}
		return nil
	})
}
