package gatewayapi

import (
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// rule is one of a route's rules. It is refused if it has faults.
type rule struct {
	field, name string
	matches     []match
	// policy still lacks what depends on the match (see policyFor) and on the listener (see redirectsOn).
	policy traffic.Policy
	// replacesPrefix says that the rewrite or the redirect is a ReplacePrefixMatch.
	replacesPrefix bool
	backendRefs    []backendRef
	mirrorRefs     []backendRef
	// authRefs has the server of its ExternalAuth, if any.
	authRefs []backendRef
	faults   []*fault
}

// backendRef is a backend or a mirror that has not been looked up yet.
type backendRef struct {
	gw.BackendObjectReference
	field string
	// weight and headers are a backend's, and percent is a mirror's.
	weight  uint32
	headers traffic.Headers
	percent float64
}

func decodeHTTPRule(field string, data []byte) *rule {
	spec, faults := decode[gw.HTTPRouteRule](field, data)
	r := &rule{field: field, faults: faults}
	for i, m := range orMatchAll(spec.Matches) {
		r.matches = append(r.matches, r.readHTTPMatch(jsonfield.Index(field+".matches", i), m))
	}
	r.readActions(spec)
	return r
}

func decodeGRPCRule(field string, data []byte) *rule {
	spec, faults := decode[gw.GRPCRouteRule](field, data)
	r := &rule{field: field, faults: faults}
	for i, m := range orMatchAll(spec.Matches) {
		r.matches = append(r.matches, r.readGRPCMatch(jsonfield.Index(field+".matches", i), m))
	}
	// But for its matches, a gRPC rule has a subset of an HTTP rule's fields.
	asHTTP, _ := decode[gw.HTTPRouteRule](field, data)
	r.readActions(asHTTP)
	return r
}

// orMatchAll turns no matches into the empty one, which fits every request.
func orMatchAll[T any](matches []T) []T {
	if len(matches) == 0 {
		return make([]T, 1)
	}
	return matches
}

func (r *rule) refuse(field, cause, fix string) {
	r.faults = append(r.faults, newFault(field, cause, fix))
}

// readActions reads what a rule does with the requests that it matches.
func (r *rule) readActions(spec gw.HTTPRouteRule) {
	r.name = string(ptr.Deref(spec.Name, ""))
	r.readFilters(spec.Filters)
	for i, ref := range spec.BackendRefs {
		r.readBackendRef(jsonfield.Index(r.field+".backendRefs", i), ref)
	}
	if spec.Timeouts != nil {
		r.policy.Timeout = r.readDuration(r.field+".timeouts.request", spec.Timeouts.Request)
		r.policy.NoIdleTimeout = spec.Timeouts.Request != nil && r.policy.Timeout == 0
		r.policy.TryTimeout = r.readDuration(r.field+".timeouts.backendRequest", spec.Timeouts.BackendRequest)
	}
	if spec.Retry != nil {
		r.policy.Retry = r.readRetry(r.field+".retry", spec.Retry)
	}
	if spec.SessionPersistence != nil {
		const fix = "remove it; sticky, in the Rollout, keeps a user on one revision"
		r.refuse(r.field+".sessionPersistence", "session persistence is not supported", fix)
	}
	r.checkCombinations()
	if len(r.faults) == 0 {
		r.validate()
	}
	if len(r.faults) > 0 {
		// A refused rule still names its backends, but their headers may be what is wrong.
		for i := range r.backendRefs {
			r.backendRefs[i].headers = traffic.Headers{}
		}
	}
}

func (r *rule) readBackendRef(field string, spec gw.HTTPBackendRef) {
	weight := ptr.Deref(spec.Weight, 1)
	if weight < 0 || weight > 1_000_000 {
		r.refuse(field+".weight", fmt.Sprintf("%d is out of range", weight), "use 0 to 1000000")
		weight = 1
	}
	r.backendRefs = append(r.backendRefs, backendRef{
		BackendObjectReference: spec.BackendObjectReference,
		field:                  field,
		weight:                 uint32(weight),
		headers:                r.readBackendFilters(field, spec.Filters),
	})
}

func (r *rule) readDuration(field string, value *gw.Duration) time.Duration {
	text := ptr.Deref(value, "0s")
	d, err := time.ParseDuration(string(text))
	if err != nil || d < 0 {
		r.refuse(field, fmt.Sprintf("%q is not a duration", text), "write it as in 500ms or 1m30s")
	}
	return d
}

func (r *rule) readRetry(field string, spec *gw.HTTPRouteRetry) *traffic.Retry {
	attempts := ptr.Deref(spec.Attempts, 2)
	if attempts < 0 || int64(attempts) > math.MaxUint32 {
		r.refuse(field+".attempts", fmt.Sprintf("%d is out of range", attempts), "use a small number")
	}
	retry := &traffic.Retry{
		Attempts: uint32(attempts),
		// The spec asks for these whenever a rule has retries. A try that times out counts as a reset.
		On:      []string{"connect-failure", "refused-stream", "reset"},
		Backoff: r.readDuration(field+".backoff", spec.Backoff),
	}
	for i, code := range spec.Codes {
		if code < 400 || code > 599 {
			r.refuse(jsonfield.Index(field+".codes", i), fmt.Sprintf("%d is out of range", code), "use 400 to 599")
		}
		retry.Codes = append(retry.Codes, uint32(code))
	}
	return retry
}

// checkCombinations finds the filters that do not go with the rest of the rule.
func (r *rule) checkCombinations() {
	forwards := len(r.backendRefs) > 0 || r.policy.RewriteHost != "" || r.policy.RewritePath != nil
	if r.policy.Redirect != nil && forwards {
		r.refuse(r.field+".filters", "a redirect cannot be combined with backends or a rewrite", "keep one or the other")
	}
	hasNoPrefix := func(m match) bool { return m.Path.Op != traffic.Segment }
	if r.replacesPrefix && slices.ContainsFunc(r.matches, hasNoPrefix) {
		const fix = "match by PathPrefix, or use ReplaceFullPath"
		r.refuse(r.field+".filters", "ReplacePrefixMatch has no prefix to replace", fix)
	}
}

// validate finds what Envoy would reject. The Planner would find it too, but the route's status would not say so.
func (r *rule) validate() {
	first := r.matches[0]
	sample := traffic.BaseRoute{Host: hostname.Any, Match: first.Match, Policy: r.policyFor(first)}
	for _, ref := range r.backendRefs {
		sample.Backends = append(sample.Backends, traffic.Backend{Weight: ref.weight, Headers: ref.headers})
	}
	if len(r.authRefs) > 0 {
		sample.AuthServer = &traffic.Backend{}
	}
	if err := sample.Validate(); err != nil {
		r.refuse(r.field, err.Error(), "correct the rule")
	}
}

// policyFor tells a rewrite or a redirect which prefix it replaces.
func (r *rule) policyFor(m match) traffic.Policy {
	policy := r.policy
	if !r.replacesPrefix {
		return policy
	}
	if policy.Redirect == nil {
		policy.RewritePath = &traffic.PathRewrite{Prefix: m.Path, With: policy.RewritePath.With}
		return policy
	}
	redirect := *policy.Redirect
	redirect.Path = &traffic.PathRewrite{Prefix: m.Path, With: redirect.Path.With}
	policy.Redirect = &redirect
	return policy
}
