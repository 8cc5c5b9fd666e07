package gatewayapi

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// We send plain text to backends. So a backend that asks for TLS is found here, and its rule is refused.

// servicePort has no name when it stands for all of a Service's ports.
type servicePort struct {
	service input.ID
	name    string
}

var tlsAppProtocols = []string{"https", "HTTPS", "tls", "kubernetes.io/wss"}

// readTLSPolicy is the stage that indexes a BackendTLSPolicy by the ports that it targets.
func (r *reader) readTLSPolicy(doc *input.Document) {
	// A policy with a fault still asks for TLS.
	spec, _ := decodeSpec[gw.BackendTLSPolicySpec](doc)
	for _, ref := range spec.TargetRefs {
		if ref.Group != "" || ref.Kind != "Service" {
			continue
		}
		port := servicePort{service: referencedID(doc.Ref, nil, ref.Name), name: string(ptr.Deref(ref.SectionName, ""))}
		r.tlsPolicies.Add(port, age.Of(&doc.Meta))
	}
}

// checkPlainText gives the fault of a reference to a port that asks for TLS. needsTLS recognises it.
func (r *reader) checkPlainText(field string, service input.ID, port input.ServicePort) *fault {
	forPort := r.newestTLSPolicy(servicePort{service: service, name: port.Name})
	forService := r.newestTLSPolicy(servicePort{service: service})
	policy := cmp.Or(forPort, forService)
	var cause string
	switch {
	case policy.Name != "":
		cause = fmt.Sprintf("BackendTLSPolicy %s asks for TLS to Service %s", policy, service)
	case slices.Contains(tlsAppProtocols, port.AppProtocol):
		cause = fmt.Sprintf("port %d of Service %s has the appProtocol %s", port.Number, service, port.AppProtocol)
	default:
		return nil
	}
	const fix = "TLS to backends is not supported: use a plain port, or serve this rule from another gateway"
	return withReason(gw.RouteReasonUnsupportedProtocol, newFault(field, cause, fix))
}

func needsTLS(f *fault) bool {
	return f != nil && f.reason == string(gw.RouteReasonUnsupportedProtocol)
}

// newestTLSPolicy is zero if no BackendTLSPolicy targets the port.
func (r *reader) newestTLSPolicy(port servicePort) input.ID {
	policies := r.tlsPolicies.Get(port)
	if len(policies) == 0 {
		return input.ID{}
	}
	return slices.MaxFunc(policies, age.OldestFirst).ID
}
