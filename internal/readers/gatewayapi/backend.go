package gatewayapi

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// checkedRoute is a route whose backends have been looked up.
type checkedRoute struct {
	*route
	checkedRules []checkedRule
	variation
	// tlsPolicies are those of its backends.
	tlsPolicies []input.ID

	// These are for the status: the first reference that is not valid, the first fault that refuses a rule,
	// and how many rules are refused.
	unresolved   *fault
	refused      *fault
	refusedRules int
}

// variation is what the result of checkRoute depends on, apart from the route. Most routes have only the zero one.
type variation struct {
	// onlyFor is the one Gateway that the result holds for; see checkedFor.
	onlyFor input.ID
	// reencrypts is for a TLSRoute on a listener that ends TLS.
	reencrypts bool
}

// checkedRule is a rule whose backends have been looked up.
type checkedRule struct {
	*rule
	backends   []traffic.Backend
	mirrors    []traffic.MirrorBackend
	authServer *traffic.Backend
	// errorStatus, if set, is the HTTP status that answers in place of all that the rule says.
	errorStatus uint32
}

// checkRoute looks up the backends of each rule. It also reports the faults that decodeRoute found.
func (r *reader) checkRoute(route *route, v variation) *checkedRoute {
	out := &checkedRoute{route: route, variation: v}
	for _, f := range route.faults {
		r.fail(RouteRuleRefused, route.Ref, f)
	}
	for _, rule := range route.rules {
		for _, f := range rule.faults {
			r.fail(RouteRuleRefused, route.Ref, f)
		}
		checked := r.checkRule(out, rule)
		r.checkAuthServer(out, &checked)
		if faults := slices.Concat(route.faults, rule.faults); len(faults) > 0 {
			checked.errorStatus = http.StatusInternalServerError
			out.refused = cmp.Or(out.refused, withReason(gw.RouteReasonUnsupportedValue, faults[0]))
			out.refusedRules++
		}
		out.checkedRules = append(out.checkedRules, checked)
	}
	return out
}

func (r *reader) checkRule(route *checkedRoute, rule *rule) checkedRule {
	out := checkedRule{rule: rule}
	var anyGetsRequests, anyNeedsTLS bool
	written := rule.writtenRoute(route.Ref)
	isForExperiment := r.Arms(written)
	for i, ref := range rule.backendRefs {
		if isForExperiment(written.Backends[i]) {
			continue
		}
		backend, f := r.checkBackendRef(route, ref)
		anyGetsRequests = anyGetsRequests || r.getsRequests(backend)
		anyNeedsTLS = anyNeedsTLS || (needsTLS(f) && backend.Invalid)
		out.backends = append(out.backends, backend)
	}
	for _, ref := range rule.mirrorRefs {
		backend, f := r.checkBackendRef(route, ref)
		if f == nil && ref.percent > 0 {
			out.mirrors = append(out.mirrors, traffic.MirrorBackend{Backend: backend, Percent: ref.percent})
		}
	}
	switch {
	case anyNeedsTLS:
		// One port that lacks its policy is enough to refuse the rule, as a Rollout's other Service has the same pods.
		out.errorStatus = http.StatusInternalServerError
	case anyGetsRequests || rule.policy.Redirect != nil:
		// The rule is served.
	case route.Kind == input.KindGRPCRoute:
		out.errorStatus = http.StatusServiceUnavailable // A gRPC client sees UNAVAILABLE.
	default:
		out.errorStatus = http.StatusInternalServerError
	}
	return out
}

// writtenRoute holds a rule's name and its backends as written. From these, Arms tells what Argo's
// Gateway API plugin has added.
func (r *rule) writtenRoute(source input.Ref) *traffic.BaseRoute {
	route := &traffic.BaseRoute{Source: source, Name: r.name}
	for _, ref := range r.backendRefs {
		route.Backends = append(route.Backends, traffic.Backend{Service: referencedID(source, ref.Namespace, ref.Name)})
	}
	return route
}

func (r *reader) getsRequests(backend traffic.Backend) bool {
	if backend.Invalid {
		return false
	}
	// A Rollout's backend may get a share whatever its written weight.
	return backend.Weight > 0 || len(r.Behind(backend.Service)) > 0
}

// checkBackendRef looks up a backend or a mirror. If there is a fault, it reports that and marks the backend Invalid.
// One whose policy cannot be honoured stays valid, with UnusableTLS, which a canary with no policy then takes over.
func (r *reader) checkBackendRef(route *checkedRoute, ref backendRef) (traffic.Backend, *fault) {
	backend := traffic.Backend{Weight: ref.weight, Headers: ref.headers, HTTP2: route.Kind == input.KindGRPCRoute}
	id := referencedID(route.Ref, ref.Namespace, ref.Name)
	f := r.checkReference(route.Ref, ref, id)
	// Without a grant the Service stays unnamed, or anyone's route could hold another namespace's Rollout.
	if f == nil {
		backend.Service = id
		backend.Port = ptr.Deref(ref.Port, 0)
		backend.Policy.TLS, f = r.checkService(route, ref, backend)
	}
	if f == nil {
		return backend, nil
	}
	code := BackendRefInvalid
	if needsTLS(f) {
		code = BackendNeedsTLS
	}
	r.failReference(code, route.Ref, f)
	route.unresolved = cmp.Or(route.unresolved, f)
	backend.Invalid = !needsTLS(f) || backend.Policy.TLS.Mode != traffic.UnusableTLS
	return backend, f
}

// checkReference checks that a reference is to a Service, and that the route may use that Service.
func (r *reader) checkReference(route input.Ref, ref backendRef, id input.ID) *fault {
	group := ptr.Deref(ref.Group, "")
	kind := ptr.Deref(ref.Kind, "Service")
	if group != "" || kind != "Service" {
		cause := fmt.Sprintf("a backend cannot be of kind %q in group %q", kind, group)
		return withReason(gw.RouteReasonInvalidKind, newFault(ref.field, cause, "name a Service"))
	}
	return r.checkGrant(route, ref.field, input.Ref{Kind: input.KindService, ID: id})
}

// checkService checks that a backend's Service and port exist, and gives the TLS that they take.
func (r *reader) checkService(
	route *checkedRoute, ref backendRef, backend traffic.Backend,
) (traffic.BackendTLS, *fault) {
	port, unresolved := r.Resolve(backend)
	f := portFault(ref, backend, unresolved)
	switch {
	case route.forwards() && !route.reencrypts:
		return traffic.BackendTLS{}, f // Any TLS is between the client and the pods.
	case f != nil:
		return r.tlsWithoutPort(backend.Service), f
	}
	return r.checkTLS(route, ref.field, backend.Service, port)
}

func portFault(ref backendRef, backend traffic.Backend, unresolved catalog.BackendFault) *fault {
	notFound := func(cause, fix string) *fault {
		return withReason(gw.RouteReasonBackendNotFound, newFault(ref.field, cause, fix))
	}
	id := backend.Service
	switch {
	case unresolved == catalog.NoSuchService:
		return notFound(fmt.Sprintf("there is no Service %s", id), "create it, or correct the name")
	case unresolved == catalog.ExternalService:
		cause := fmt.Sprintf("Service %s is of type ExternalName, which is never followed", id)
		return withReason(gw.RouteReasonInvalidKind, newFault(ref.field, cause, catalog.ExternalServiceFix))
	case ref.Port == nil:
		return notFound(fmt.Sprintf("no port is given for Service %s", id), "add one of its port numbers")
	case unresolved != 0:
		cause := fmt.Sprintf("Service %s has no TCP port %d", id, backend.Port)
		return notFound(cause, "give the Service's port, not its targetPort")
	}
	return nil
}
