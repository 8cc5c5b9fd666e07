package istio

import (
	"fmt"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// forwardRule is a tcp or a tls rule.
type forwardRule struct {
	field string
	// key is what Argo selects it by.
	key string
	// matches has at least one.
	matches []forwardMatch
	route   []*networking.RouteDestination
}

type forwardMatch struct {
	placedMatch
	field    string
	sniHosts []string
}

func tcpRules(vs *virtualServiceDoc) (rules []forwardRule) {
	for i, rule := range vs.spec.Tcp {
		rules = append(rules, newForwardRule(jsonfield.Index("spec.tcp", i), rule.Match, rule.Route))
	}
	return orUnreadable(rules, vs, "spec.tcp")
}

func tlsRules(vs *virtualServiceDoc) (rules []forwardRule) {
	for i, rule := range vs.spec.Tls {
		rules = append(rules, newForwardRule(jsonfield.Index("spec.tls", i), rule.Match, rule.Route))
	}
	return orUnreadable(rules, vs, "spec.tls")
}

// orUnreadable makes one rule of a list that did not decode, so that its connections are closed.
func orUnreadable(rules []forwardRule, vs *virtualServiceDoc, list string) []forwardRule {
	if len(rules) == 0 && vs.problems.Failed(list) {
		return []forwardRule{newForwardRule[placedMatch](list, nil, nil)}
	}
	return rules
}

func newForwardRule[M placedMatch](field string, matches []M, route []*networking.RouteDestination) forwardRule {
	rule := forwardRule{field: field, route: route}
	var forArgo []input.IstioMatch
	for i, spec := range matches {
		match := forwardMatch{placedMatch: spec, field: jsonfield.Index(field+".match", i)}
		if tls, isTLS := match.placedMatch.(*networking.TLSMatchAttributes); isTLS {
			match.sniHosts = tls.SniHosts
		}
		rule.matches = append(rule.matches, match)
		forArgo = append(forArgo, input.IstioMatch{Port: int64(spec.GetPort()), SNIHosts: match.sniHosts})
	}
	if len(matches) == 0 {
		rule.matches = []forwardMatch{{placedMatch: &networking.L4MatchAttributes{}, field: field + ".match"}}
	}
	rule.key = input.IstioRuleKey(forArgo)
	return rule
}

// readSNIHosts gives the names that a tls match asks for. The VirtualService's hosts stand in for an unreadable one.
func readSNIHosts(problems *readers.Collector, match forwardMatch, hosts []string) (names []string) {
	field := match.field + ".sniHosts"
	if len(match.sniHosts) == 0 && !problems.Failed("spec") {
		const cause = "a tls rule needs these, so the connections for its VirtualService's hosts are closed"
		problems.Fail(InvalidIstioField, field, cause, "list the names that clients ask for")
	}
	for i, written := range match.sniHosts {
		if name := strings.ToLower(written); checkHost(problems, jsonfield.Index(field, i), name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 || problems.Failed(field) {
		return slices.Concat(names, hosts)
	}
	return names
}

// forwardRoute translates a rule. problems has those found so far in it, and in one of its matches.
func (job *virtualServiceJob) forwardRoute(
	problems *readers.Collector, rule forwardRule, at *virtualHost,
) traffic.BaseRoute {
	vs := job.vs
	if vs.policies.covers("") {
		const cause = "the VirtualService chooses policies for all of its rules, and they cannot protect a connection, " +
			"so this rule closes its connections"
		const fix = "choose them as RULE=POLICY, or move this rule to a VirtualService of its own"
		problems.Fail(UnsupportedIstioField, rule.field, cause, fix)
	}
	route := traffic.BaseRoute{Source: vs.Ref, Field: rule.field, IstioKey: rule.key}
	refused := problems.Failed(rule.field) || vs.problems.Failed("spec", "spec.http", "spec.tcp", "spec.tls")
	if count := len(rule.route); count > 0 && count <= maxDestinations {
		job.resolveForwardBackends(problems, &route, rule, at)
	} else if !refused {
		cause := fmt.Sprintf("a rule needs 1 to %d destinations, so this one closes its connections", maxDestinations)
		problems.Fail(InvalidIstioField, rule.field+".route", cause, seeReference)
		refused = true
	}
	if refused {
		route.Policy = refusal()
	}
	return route
}

// resolveForwardBackends fills in route.Backends. As in Istio, the first destination gives the idle timeout.
func (job *virtualServiceJob) resolveForwardBackends(
	problems *readers.Collector, route *traffic.BaseRoute, rule forwardRule, at *virtualHost,
) {
	written := *route
	for _, d := range rule.route {
		written.Backends = append(written.Backends, writtenBackend(d.Destination, route.Source.Namespace))
	}
	isForExperiment := job.Arms(&written)
	weights := weightsOf(rule.route)
	for i, d := range rule.route {
		if isForExperiment(written.Backends[i]) {
			continue
		}
		field := jsonfield.Index(route.Field+".route", i) + ".destination"
		backend := job.resolveBackend(problems, d.Destination, field, at)
		backend.Weight = weights[i]
		dropWhatNeedsHTTP(problems, &backend.Policy, field)
		if len(route.Backends) == 0 && !backend.Invalid {
			idle := job.settingsOf(d.Destination, backend, at).idleTimeout
			route.Policy.IdleTimeout = idle.AsDuration()
			route.Policy.NoIdleTimeout = idle != nil && idle.AsDuration() == 0
		}
		route.Backends = append(route.Backends, backend)
	}
}

// dropWhatNeedsHTTP warns of the settings that Istio applies to a connection, and we to a request only.
func dropWhatNeedsHTTP(problems *readers.Collector, policy *traffic.ClusterPolicy, destination string) {
	warn := func(setting string) {
		cause := "its DestinationRule's " + setting + " is not applied to the connections of a tcp or tls rule"
		problems.Warn(IgnoredIstioField, destination, cause, "keep this traffic on Istio, if it needs that")
	}
	// There is no Host to send as the SNI, or to check the certificate by.
	policy.TLS.ByHost = false
	if policy.Pool.MaxAge != 0 {
		warn("maxConnectionDuration")
		policy.Pool.MaxAge = 0
	}
	if policy.Balancer.Key != (traffic.HashKey{}) {
		warn("consistentHash")
		policy.Balancer = traffic.Balancer{}
	}
}
