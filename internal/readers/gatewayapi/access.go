package gatewayapi

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// An ExtensionRef of this group and kind chooses a policy of the gateway's settings. There is no such object.
const (
	policyGroup = "rollout-xds.io"
	policyKind  = "Policy"
)

func (r *rule) readExtensionRef(field string, ref *gw.LocalObjectReference) {
	if ref.Group != policyGroup || ref.Kind != policyKind {
		cause := fmt.Sprintf("an extension of kind %q in group %q is not supported", ref.Kind, ref.Group)
		r.refuse(field, cause, "to choose a policy, write group: "+policyGroup+" and kind: "+policyKind)
		return
	}
	names := append(r.policy.Named, string(ref.Name))
	slices.Sort(names)
	r.policy.Named = slices.Compact(names)
}

func (r *rule) readExternalAuth(field string, spec *gw.HTTPExternalAuthFilter) {
	auth := &traffic.ExternalAuth{MaxBody: uint32(ptr.Deref(spec.ForwardBody, gw.ForwardBodyConfig{}).MaxSize)}
	switch protocol := spec.ExternalAuthProtocol; {
	case protocol == gw.HTTPRouteExternalAuthGRPCProtocol && spec.HTTPAuthConfig == nil:
		auth.GRPC = true
		auth.RequestHeaders = ptr.Deref(spec.GRPCAuthConfig, gw.GRPCAuthConfig{}).AllowedRequestHeaders
	case protocol == gw.HTTPRouteExternalAuthHTTPProtocol && spec.GRPCAuthConfig == nil:
		over := ptr.Deref(spec.HTTPAuthConfig, gw.HTTPAuthConfig{})
		auth.RequestHeaders = over.AllowedRequestHeaders
		auth.ResponseHeaders = over.AllowedResponseHeaders
		// The request's own path follows, and starts with a slash.
		auth.PathPrefix = strings.TrimRight("/"+strings.TrimLeft(over.Path, "/"), "/")
	default:
		cause := fmt.Sprintf("the fields do not fit the protocol %q", protocol)
		r.refuse(field, cause, "use HTTP with http, or GRPC with grpc")
		return
	}
	r.policy.Auth = auth
	r.authRefs = []backendRef{{BackendObjectReference: spec.BackendRef, field: field + ".backendRef", weight: 1}}
}

// checkAuthServer looks up the server of a rule's ExternalAuth. Without it, the whole rule answers 500.
func (r *reader) checkAuthServer(route *checkedRoute, rule *checkedRule) {
	for _, ref := range rule.authRefs {
		server, f := r.checkBackendRef(route, ref)
		if f != nil {
			rule.errorStatus = http.StatusInternalServerError
			continue
		}
		server.HTTP2 = rule.policy.Auth.GRPC
		rule.authServer = &server
	}
}

// withPoliciesOf notes, for the status alone, a policy that a Gateway cannot give. The Planner refuses the rule.
func (r *reader) withPoliciesOf(g *gateway, route *checkedRoute) *checkedRoute {
	for _, rule := range route.rules {
		unusable := r.CheckPolicies(g.ID.String(), route.Namespace, rule.policy.Named)
		if unusable == nil {
			continue
		}
		f := withReason(gw.RouteReasonBackendNotFound, newFault(rule.field+".filters", unusable.Cause, unusable.Fix))
		noted := *route
		noted.unresolved = cmp.Or(route.unresolved, f)
		return &noted
	}
	return route
}

// refusePoliciesAnnotation is for the owner who has copied a VirtualService's, and thinks the route protected.
func (r *route) refusePoliciesAnnotation(meta *input.Meta) {
	for _, key := range config.PolicyAnnotations(meta) {
		const fix = "choose policies with an ExtensionRef filter, and remove the annotation"
		r.faults = append(r.faults, newFault("metadata.annotations."+key, "only a VirtualService chooses policies so", fix))
	}
}
