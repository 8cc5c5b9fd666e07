package gatewayapi

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/config"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// An ExtensionRef of this group and kind chooses a policy of the gateway's settings. There is no such object.
const (
	policyGroup = "rollout-xds.io"
	policyKind  = "Policy"
)

func asksForProtection(spec gw.HTTPRouteRule) bool {
	protects := func(f gw.HTTPRouteFilter) bool {
		return f.ExtensionRef != nil || f.Type == gw.HTTPRouteFilterExtensionRef ||
			f.ExternalAuth != nil || f.Type == gw.HTTPRouteFilterExternalAuth
	}
	onBackend := func(ref gw.HTTPBackendRef) bool { return slices.ContainsFunc(ref.Filters, protects) }
	return slices.ContainsFunc(spec.Filters, protects) || slices.ContainsFunc(spec.BackendRefs, onBackend)
}

// promoteUnreadMatches puts a match that may have lost a condition ahead of all that it could have outranked. With the
// rank of what is left, an open rule would get the requests that it was to protect. It precedes the actions' faults.
func (r *rule) promoteUnreadMatches() {
	// In the ranks of both kinds of route, the path has the first two places.
	const pathPlace, conditionsPlace = 0, 2
	for i := range r.matches {
		field := jsonfield.Index(r.field+".matches", i)
		for _, f := range r.faults {
			inRule := strings.TrimPrefix(f.field, r.field+".")
			switch {
			case strings.HasPrefix(f.field, field+".headers["), strings.HasPrefix(f.field, field+".queryParams["):
				r.matches[i].rank[conditionsPlace] = math.MaxInt
			case f.inItem(field), f.field == r.field, !strings.Contains(inRule, "."):
				// An unknown field of the rule itself may be its matches, misspelt.
				r.matches[i].rank[pathPlace] = math.MaxInt
			}
		}
	}
}

func (r *rule) readExtensionRef(field string, ref *gw.LocalObjectReference) {
	if ref.Group != policyGroup || ref.Kind != policyKind {
		cause := fmt.Sprintf("an ExtensionRef to kind %q in group %q is not supported", ref.Kind, ref.Group)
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
func (r *reader) withPoliciesOf(gateway string, route *checkedRoute) *checkedRoute {
	for _, rule := range route.rules {
		unusable := r.CheckPolicies(gateway, route.Namespace, rule.policy.Named)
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
	for _, field := range config.PolicyFields(meta) {
		const fix = "choose policies with an ExtensionRef filter, and remove this"
		r.faults = append(r.faults, newFault(field, "policies cannot be chosen here", fix))
	}
}
