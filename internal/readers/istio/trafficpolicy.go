package istio

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// destinationSettings are what a host's DestinationRules say about one subset and port.
type destinationSettings struct {
	// labels are the subset's. They are nil if no rule defines it.
	labels map[string]string
	// subsets are the names of all that are defined.
	subsets []string
	http    *networking.ConnectionPoolSettings_HTTPSettings
	// problems are those of the fields that are in effect.
	problems []input.Problem
}

// trafficPolicy is what is read of a trafficPolicy, or of its entry in portLevelSettings. The zero one is none.
type trafficPolicy struct {
	rule    *destinationRuleDoc
	field   string
	forPort bool
	tls     *networking.ClientTLSSettings
	pool    *networking.ConnectionPoolSettings
}

// mergeDestinationRules takes them oldest first. As in Istio, the oldest trafficPolicy counts, and that of
// the oldest subset with the name overrides it.
func mergeDestinationRules(rules []*destinationRuleDoc, subset string, port int32) destinationSettings {
	var s destinationSettings
	var hostPolicy, subsetPolicy trafficPolicy
	for _, rule := range rules {
		s.problems = append(s.problems, rule.problems.At("spec", "spec.trafficPolicy", "spec.subsets[")...)
		if hostPolicy.rule == nil {
			hostPolicy = s.policyForPort(rule, rule.spec.TrafficPolicy, "spec.trafficPolicy", port)
		}
		for i, defined := range rule.spec.Subsets {
			s.subsets = append(s.subsets, defined.Name)
			if subset == "" || defined.Name != subset || s.labels != nil {
				continue
			}
			field := jsonfield.Index("spec.subsets", i)
			s.labels = map[string]string{}
			maps.Copy(s.labels, defined.Labels)
			s.problems = append(s.problems, rule.problems.At(field, field+".trafficPolicy")...)
			subsetPolicy = s.policyForPort(rule, defined.TrafficPolicy, field+".trafficPolicy", port)
		}
	}
	// A subset's entry for the port overrides even the settings that it leaves out.
	if subsetPolicy.tls != nil || subsetPolicy.forPort {
		s.useTLS(subsetPolicy)
	} else {
		s.useTLS(hostPolicy)
	}
	if subsetPolicy.pool != nil || subsetPolicy.forPort {
		s.usePool(subsetPolicy)
	} else {
		s.usePool(hostPolicy)
	}
	return s
}

// policyForPort picks a policy's first entry for the port, which replaces it whole, or else the policy.
// It keeps the Problems of what it picked, but for those in tls and connectionPool, which a subset may override.
func (s *destinationSettings) policyForPort(
	rule *destinationRuleDoc, spec *networking.TrafficPolicy, field string, port int32,
) trafficPolicy {
	if spec == nil {
		return trafficPolicy{}
	}
	p := trafficPolicy{rule: rule, field: field, tls: spec.Tls, pool: spec.ConnectionPool}
	for i, entry := range spec.PortLevelSettings {
		at := jsonfield.Index(field+".portLevelSettings", i)
		// An entry whose port cannot be read may be meant for this one.
		unreadable := entry.Port.GetNumber() == 0 && rule.problems.Failed(at)
		if unreadable || entry.Port.GetNumber() == uint32(port) {
			p = trafficPolicy{rule: rule, field: at, forPort: true, tls: entry.Tls, pool: entry.ConnectionPool}
			break
		}
	}
	problems := rule.problems.At(p.field, p.field+".tls", p.field+".connectionPool", p.field+".portLevelSettings[")
	s.problems = append(s.problems, problems...)
	return p
}

// useTLS refuses a policy that asks for TLS to the pods, which would otherwise get plain text.
func (s *destinationSettings) useTLS(p trafficPolicy) {
	if p.tls == nil {
		return
	}
	s.problems = append(s.problems, p.rule.problems.At(p.field+".tls")...)
	if p.tls.Mode != networking.ClientTLSSettings_DISABLE {
		problems := newCollector(p.rule.Ref)
		failUnsupported(problems, p.field+".tls.mode", "TLS to the pods")
		s.problems = append(s.problems, problems.List...)
	}
}

// usePool takes the HTTP settings of a connectionPool, which choose the protocol.
func (s *destinationSettings) usePool(p trafficPolicy) {
	if p.pool == nil {
		return
	}
	s.http = p.pool.Http
	field := p.field + ".connectionPool"
	problems := newCollector(p.rule.Ref)
	for _, problem := range p.rule.problems.At(field) {
		// The other fields only tune, so an error in one refuses no request.
		if !report.IsError(problem) || readers.Within(problem.Field, field+".http.h2UpgradePolicy") {
			problems.Add(problem)
		}
	}
	if s.http.GetUseClientProtocol() {
		problems.Warn(IgnoredIstioField, field+".http.useClientProtocol",
			"the Service's port decides the protocol, not the client, so gRPC calls fail unless that port says HTTP/2",
			"if the pods take HTTP/2, give the port the appProtocol kubernetes.io/h2c")
	}
	s.problems = append(s.problems, problems.List...)
}

// speaksHTTP2 goes by the Service's port, never the container's. No policy downgrades a port that says HTTP/2.
func (s *destinationSettings) speaksHTTP2(port input.ServicePort) bool {
	upgrades := s.http.GetH2UpgradePolicy() == networking.ConnectionPoolSettings_HTTPSettings_UPGRADE
	if upgrades && !s.http.GetUseClientProtocol() {
		return true
	}
	// The first word covers grpc-web too. Istio does not know a bare h2c, but our other routes do.
	protocol := strings.ToLower(cmp.Or(port.AppProtocol, port.Name))
	word, _, _ := strings.Cut(protocol, "-")
	return slices.Contains([]string{"grpc", "http2", "h2c", "kubernetes.io/h2c"}, word)
}
