package rollout_test

import (
	"fmt"
	"testing"
)

func TestIncrementalEqualsFreshWithPolicies(t *testing.T) {
	checkIncrementalWithReaders(t, func(d dice) string {
		if d.IntN(4) > 0 {
			return d.manifest()
		}
		policy := "{type: ExtensionRef, extensionRef: {group: rollout-xds.io, kind: Policy, name: " + d.pick("p", "q") + "}}"
		auth := "{type: ExternalAuth, externalAuth: {protocol: " + d.pick("HTTP", "GRPC") +
			", backendRef: {port: 80, name: " + d.service() + "}}}"
		return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {namespace: ns, name: %s},
			spec: {parentRefs: [{name: public}], rules: [{filters: [%s], backendRefs: [{name: %s, port: 80}]}]}}`,
			d.pick("a", "b"), d.pick(policy, auth, policy+", "+auth), d.service())
	})
}
