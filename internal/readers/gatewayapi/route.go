package gatewayapi

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// route is an HTTPRoute or a GRPCRoute, as far as it can be read without any other object.
type route struct {
	age
	parents []gw.ParentReference
	// hosts is {"*"} for a route with no hostnames.
	hosts []string
	rules []*rule
	// faults lie outside the rules, and refuse them all.
	faults []*fault
}

// rule answers 500 if it has faults.
type rule struct {
	field, name string
	matches     []match
	// policy still lacks what depends on the match and the listener: see rulesOn.
	policy        rollout.Policy
	replacePrefix bool
	backends      []backendRef
	mirrors       []backendRef
	faults        []*fault
}

// backendRef is a backend or a mirror that has not been looked up yet.
type backendRef struct {
	gw.BackendObjectReference
	field   string
	weight  uint32
	percent float64
	headers rollout.Headers
}

// routeSpec leaves each rule to be decoded alone, so that a bad one spoils no other.
type routeSpec struct {
	gw.CommonRouteSpec
	Hostnames []gw.Hostname     `json:"hostnames"`
	Rules     []json.RawMessage `json:"rules"`
}

func (r *reader) decodeRoute(doc *rollout.Document) {
	if r.servesAny() {
		r.routes.Add(doc.Ref, newRoute(doc))
	}
}

func newRoute(doc *rollout.Document) *route {
	spec := decodeSpec[routeSpec](doc)
	r := &route{age: ageOf(doc), parents: spec.value.ParentRefs, faults: spec.faults}
	for i, name := range spec.value.Hostnames {
		host := strings.ToLower(string(name))
		if f := checkHost(fmt.Sprintf("spec.hostnames[%d]", i), host); f != nil {
			r.faults = append(r.faults, f)
		} else {
			r.hosts = append(r.hosts, host)
		}
	}
	if len(spec.value.Hostnames) == 0 {
		r.hosts = []string{"*"}
	}
	rules, decodeRule := spec.value.Rules, decodeHTTPRule
	if doc.Kind == rollout.KindGRPCRoute {
		decodeRule = decodeGRPCRule
	} else if rules == nil {
		rules = []json.RawMessage{nil} // The API server's default: every path, and no backend.
	}
	for i, data := range rules {
		r.rules = append(r.rules, decodeRule(fmt.Sprintf("spec.rules[%d]", i), data))
	}
	return r
}

func decodeHTTPRule(field string, data []byte) *rule {
	spec := decode[gw.HTTPRouteRule](field, data)
	r := &rule{field: field, faults: spec.faults}
	for i, m := range atLeastOne(spec.value.Matches) {
		r.matches = append(r.matches, r.httpMatch(fmt.Sprintf("%s.matches[%d]", field, i), m))
	}
	r.readActions(spec.value)
	return r
}

// decodeGRPCRule reads all but the matches as an HTTP rule, of which they are a subset.
func decodeGRPCRule(field string, data []byte) *rule {
	spec := decode[gw.GRPCRouteRule](field, data)
	r := &rule{field: field, faults: spec.faults}
	for i, m := range atLeastOne(spec.value.Matches) {
		r.matches = append(r.matches, r.grpcMatch(fmt.Sprintf("%s.matches[%d]", field, i), m))
	}
	r.readActions(decode[gw.HTTPRouteRule](field, data).value)
	return r
}

// atLeastOne turns no matches into the one that fits every request.
func atLeastOne[T any](matches []T) []T {
	if len(matches) == 0 {
		return make([]T, 1)
	}
	return matches
}

func (r *rule) refuse(field, fix, format string, args ...any) {
	r.faults = append(r.faults, faultf(field, fix, format, args...))
}

func (r *rule) readActions(spec gw.HTTPRouteRule) {
	r.name = string(or(spec.Name, ""))
	r.readFilters(spec.Filters)
	for i, ref := range spec.BackendRefs {
		field := fmt.Sprintf("%s.backendRefs[%d]", r.field, i)
		weight := or(ref.Weight, 1)
		if weight < 0 || weight > 1_000_000 {
			r.refuse(field+".weight", "use 0 to 1000000", "%d is out of range", weight)
			weight = 1
		}
		r.backends = append(r.backends, backendRef{
			BackendObjectReference: ref.BackendObjectReference, field: field, weight: uint32(weight),
			headers: r.backendFilters(field, ref.Filters),
		})
	}
	if t := spec.Timeouts; t != nil {
		r.policy.Timeout = r.duration(".timeouts.request", t.Request)
		r.policy.TryTimeout = r.duration(".timeouts.backendRequest", t.BackendRequest)
	}
	if spec.Retry != nil {
		r.readRetry(spec.Retry)
	}
	if spec.SessionPersistence != nil {
		r.refuse(r.field+".sessionPersistence", "remove it; sticky, in the Rollout, keeps a user on one revision", "session persistence is not supported")
	}
	if r.policy.Redirect != nil && (len(r.backends) > 0 || r.policy.RewriteHost != "" || r.policy.RewritePath != nil) {
		r.refuse(r.field+".filters", "keep one or the other", "a redirect cannot be combined with backends or a rewrite")
	}
	if r.replacePrefix && slices.ContainsFunc(r.matches, func(m match) bool { return m.Path.Op != rollout.Segment }) {
		r.refuse(r.field+".filters", "match by PathPrefix, or use ReplaceFullPath", "ReplacePrefixMatch has no prefix to replace")
	}
	if len(r.faults) == 0 {
		r.validate()
	}
	if len(r.faults) > 0 {
		// A refused rule still names its backends, but their headers may be what is wrong.
		for i := range r.backends {
			r.backends[i].headers = rollout.Headers{}
		}
	}
}

func (r *rule) duration(field string, value *gw.Duration) time.Duration {
	d, err := time.ParseDuration(string(or(value, "0s")))
	if err != nil || d < 0 {
		r.refuse(r.field+field, "write it as in 500ms or 1m30s", "%q is not a duration", *value)
	}
	return d
}

func (r *rule) readRetry(spec *gw.HTTPRouteRetry) {
	attempts := or(spec.Attempts, 2)
	if attempts < 0 || attempts != int(uint32(attempts)) {
		r.refuse(r.field+".retry.attempts", "use a small number", "%d is out of range", attempts)
	}
	retry := &rollout.Retry{
		Attempts: uint32(attempts),
		// The spec asks for these whenever a rule has retries. A try that times out counts as a reset.
		On:      []string{"connect-failure", "refused-stream", "reset"},
		Backoff: r.duration(".retry.backoff", spec.Backoff),
	}
	for i, code := range spec.Codes {
		if code < 400 || code > 599 {
			r.refuse(fmt.Sprintf("%s.retry.codes[%d]", r.field, i), "use 400 to 599", "%d is out of range", code)
		}
		retry.Codes = append(retry.Codes, uint32(code))
	}
	r.policy.Retry = retry
}

// validate finds what Envoy would reject. Bind would too, but the route's status would not hear of it.
func (r *rule) validate() {
	sample := rollout.BaseRoute{Host: "*", Match: r.matches[0].Match, Policy: r.policyFor(r.matches[0])}
	for _, b := range r.backends {
		sample.Backends = append(sample.Backends, rollout.Backend{Weight: b.weight, Headers: b.headers})
	}
	if err := sample.Validate(); err != nil {
		r.refuse(r.field, "correct the rule", "%v", err)
	}
}

// policyFor tells a rewrite or a redirect which prefix it replaces.
func (r *rule) policyFor(m match) rollout.Policy {
	policy := r.policy
	if !r.replacePrefix {
		return policy
	}
	if policy.Redirect == nil {
		policy.RewritePath = &rollout.PathRewrite{Prefix: m.Path, With: policy.RewritePath.With}
		return policy
	}
	redirect := *policy.Redirect
	redirect.Path = &rollout.PathRewrite{Prefix: m.Path, With: redirect.Path.With}
	policy.Redirect = &redirect
	return policy
}
