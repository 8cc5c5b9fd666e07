package gatewayapi

import (
	"cmp"
	"net/http"
	"slices"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// resolved is a route whose backends have been looked up.
type resolved struct {
	*route
	actions []action
	// unresolved is the first reference that is not valid, and refused the first fault in a rule.
	unresolved, refused *fault
	refusedRules        int
}

// action is where the requests of one rule go.
type action struct {
	*rule
	backends []rollout.Backend
	mirrors  []rollout.MirrorBackend
	// status, if set, answers in place of all that the rule says.
	status uint32
}

// servicePort has no name when it stands for all of a Service's ports.
type servicePort struct {
	service rollout.ID
	name    string
}

func (r *reader) readTLSPolicy(doc *rollout.Document) {
	for _, ref := range decodeSpec[gw.BackendTLSPolicySpec](doc).value.TargetRefs {
		if ref.Group == "" && ref.Kind == "Service" {
			r.needTLS.Add(servicePort{target(doc.Ref, nil, ref.Name), string(or(ref.SectionName, ""))}, ageOf(doc))
		}
	}
}

// tlsPolicyOf is zero if no BackendTLSPolicy names the port.
func (r *reader) tlsPolicyOf(port servicePort) rollout.ID {
	policies := r.needTLS.Get(port)
	if len(policies) == 0 {
		return rollout.ID{}
	}
	return slices.MaxFunc(policies, age.compare).ID
}

func (r *reader) resolve(route *route) *resolved {
	out := &resolved{route: route}
	for _, f := range route.faults {
		r.report(RouteRuleRefused, rollout.Error, route.Ref, f)
	}
	for _, rule := range route.rules {
		for _, f := range rule.faults {
			r.report(RouteRuleRefused, rollout.Error, route.Ref, f)
		}
		a := r.resolveRule(out, rule)
		if faults := slices.Concat(route.faults, rule.faults); len(faults) > 0 {
			a.status = http.StatusInternalServerError
			out.refused = cmp.Or(out.refused, because(gw.RouteReasonUnsupportedValue, faults[0]))
			out.refusedRules++
		}
		out.actions = append(out.actions, a)
	}
	return out
}

// outline is as much of a rule as it takes to tell whether Argo's plugin added one of its backends.
func (r *rule) outline(source rollout.Ref) *rollout.BaseRoute {
	route := &rollout.BaseRoute{Source: source, Name: r.name}
	for _, ref := range r.backends {
		route.Backends = append(route.Backends, rollout.Backend{Service: target(source, ref.Namespace, ref.Name)})
	}
	return route
}

func (r *reader) resolveRule(route *resolved, rule *rule) action {
	lookUp := func(ref backendRef) (backend rollout.Backend, needsTLS bool) {
		backend, f := r.backend(route.Ref, ref)
		if f == nil {
			return backend, false
		}
		code := BackendRefInvalid
		if needsTLS = f.reason == string(gw.RouteReasonUnsupportedProtocol); needsTLS {
			code = BackendNeedsTLS
		}
		r.reportRef(code, route.Ref, f)
		route.unresolved = cmp.Or(route.unresolved, f)
		backend.Invalid = true
		return backend, needsTLS
	}
	a := action{rule: rule}
	usable, plain := false, true
	written := rule.outline(route.Ref)
	isArm := r.Arms(written)
	for i, ref := range rule.backends {
		if isArm(written.Backends[i]) {
			continue
		}
		backend, needsTLS := lookUp(ref)
		// A Rollout's backend may get a share whatever its written weight.
		usable = usable || !backend.Invalid && (backend.Weight > 0 || len(r.Behind(backend.Service)) > 0)
		// One is enough to refuse the rule: a Rollout's other Service leads to the same pods.
		plain = plain && !needsTLS
		a.backends = append(a.backends, backend)
	}
	for _, ref := range rule.mirrors {
		if backend, _ := lookUp(ref); !backend.Invalid && ref.percent > 0 {
			a.mirrors = append(a.mirrors, rollout.MirrorBackend{Backend: backend, Percent: ref.percent})
		}
	}
	switch {
	case !plain:
		a.status = http.StatusInternalServerError
	case usable || rule.policy.Redirect != nil:
	case route.Kind == rollout.KindGRPCRoute:
		a.status = http.StatusServiceUnavailable // UNAVAILABLE
	default:
		a.status = http.StatusInternalServerError
	}
	return a
}

func (r *reader) backend(from rollout.Ref, ref backendRef) (rollout.Backend, *fault) {
	id := target(from, ref.Namespace, ref.Name)
	backend := rollout.Backend{Weight: ref.weight, Headers: ref.headers, HTTP2: from.Kind == rollout.KindGRPCRoute}
	invalid := func(reason gw.RouteConditionReason, fix, format string, args ...any) (rollout.Backend, *fault) {
		return backend, because(reason, faultf(ref.field, fix, format, args...))
	}
	if or(ref.Group, "") != "" || or(ref.Kind, "Service") != "Service" {
		return invalid(gw.RouteReasonInvalidKind, "name a Service", "a backend cannot be of kind %q in group %q", or(ref.Kind, "Service"), or(ref.Group, ""))
	}
	// Without a grant the Service stays unnamed, or anyone's route could hold another namespace's Rollout.
	if f := r.permit(from, ref.field, rollout.Ref{Kind: rollout.KindService, ID: id}); f != nil {
		return backend, f
	}
	backend.Service, backend.Port = id, or(ref.Port, 0)
	port, unresolved := r.Resolve(backend)
	switch {
	case unresolved == rollout.NoSuchService:
		return invalid(gw.RouteReasonBackendNotFound, "create it, or correct the name", "there is no Service %s", id)
	case unresolved == rollout.ExternalService:
		return invalid(gw.RouteReasonInvalidKind, "use a Service with endpoints", "Service %s is of type ExternalName, which is never followed", id)
	case ref.Port == nil:
		return invalid(gw.RouteReasonBackendNotFound, "add one of its port numbers", "no port is given for Service %s", id)
	case unresolved != 0:
		return invalid(gw.RouteReasonBackendNotFound, "give the Service's port, not its targetPort", "Service %s has no TCP port %d", id, backend.Port)
	}
	const fix = "TLS to backends is not supported: use a plain port, or serve this rule from another gateway"
	if policy := cmp.Or(r.tlsPolicyOf(servicePort{id, port.Name}), r.tlsPolicyOf(servicePort{service: id})); policy.Name != "" {
		return invalid(gw.RouteReasonUnsupportedProtocol, fix, "BackendTLSPolicy %s asks for TLS to Service %s", policy, id)
	}
	if slices.Contains([]string{"https", "HTTPS", "tls", "kubernetes.io/wss"}, port.AppProtocol) {
		return invalid(gw.RouteReasonUnsupportedProtocol, fix, "port %d of Service %s has the appProtocol %s", port.Number, id, port.AppProtocol)
	}
	return backend, nil
}
