package istio

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// destinationSettings are what a host's DestinationRules say about one subset and port.
type destinationSettings struct {
	// labels are the subset's. They are nil if no rule defines it.
	labels map[string]string
	// subsets are the names of all that are defined.
	subsets []string
	http    *networking.ConnectionPoolSettings_HTTPSettings
	// idleTimeout is that of a tcp or tls rule's connections.
	idleTimeout *durationpb.Duration
	// tlsFrom is the policy whose tls is in effect. What that means depends on the gateway, so settingsFor reads it.
	tlsFrom trafficPolicy
	policy  traffic.ClusterPolicy
	// problems are those of the fields that are in effect.
	problems []input.Problem
}

// trafficPolicy is what is read of a trafficPolicy, or of its entry in portLevelSettings.
type trafficPolicy struct {
	rule    *destinationRuleDoc
	field   string
	forPort bool
	sections
}

// sections are what a trafficPolicy and an entry for a port both have.
type sections interface {
	GetTls() *networking.ClientTLSSettings
	GetConnectionPool() *networking.ConnectionPoolSettings
	GetLoadBalancer() *networking.LoadBalancerSettings
	GetOutlierDetection() *networking.OutlierDetection
}

// noPolicy has no section.
var noPolicy = trafficPolicy{sections: &networking.TrafficPolicy{}}

// mergeDestinationRules takes them oldest first. As in Istio, the oldest trafficPolicy counts, and that of
// the oldest subset with the name overrides it.
func mergeDestinationRules(rules []*destinationRuleDoc, subset string, port int32) destinationSettings {
	var s destinationSettings
	hostPolicy := noPolicy
	subsetPolicy := noPolicy
	for _, rule := range rules {
		s.problems = append(s.problems, rule.problems.At("spec", "spec.trafficPolicy", "spec.subsets[")...)
		if hostPolicy.rule == nil {
			hostPolicy = s.policyForPort(rule, rule.spec.TrafficPolicy, "spec.trafficPolicy", port)
			// Istio reads it here, whatever a subset or a port overrides.
			s.idleTimeout = rule.spec.TrafficPolicy.GetConnectionPool().GetTcp().GetIdleTimeout()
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
	s.merge(hostPolicy, subsetPolicy)
	return s
}

// merge takes each section whole, from the subset's policy or else from the host's.
func (s *destinationSettings) merge(host, subset trafficPolicy) {
	inEffect := func(subsetHasIt bool) trafficPolicy {
		// A subset's entry for the port overrides even the sections that it leaves out.
		if subsetHasIt || subset.forPort {
			return subset
		}
		return host
	}
	s.tlsFrom = inEffect(subset.GetTls() != nil)
	if p := s.tlsFrom; p.GetTls() != nil {
		s.problems = append(s.problems, p.rule.problems.At(p.field+".tls")...)
	}
	if p := inEffect(subset.GetConnectionPool() != nil); p.GetConnectionPool() != nil {
		s.http = p.GetConnectionPool().Http
		s.idleTimeout = cmp.Or(p.GetConnectionPool().Tcp.GetIdleTimeout(), s.idleTimeout)
		s.tuner(p, "connectionPool").readPool(p.GetConnectionPool())
	}
	if p := inEffect(subset.GetLoadBalancer() != nil); p.GetLoadBalancer() != nil {
		s.tuner(p, "loadBalancer").readBalancer(p.GetLoadBalancer())
	}
	if p := inEffect(subset.GetOutlierDetection() != nil); p.GetOutlierDetection() != nil {
		s.tuner(p, "outlierDetection").readEjection(p.GetOutlierDetection())
	}
}

// policyForPort picks a policy's first entry for the port, which replaces it whole, or else the policy.
// It keeps the Problems of what it picked, but for those in its sections, which a subset may override.
func (s *destinationSettings) policyForPort(
	rule *destinationRuleDoc, spec *networking.TrafficPolicy, field string, port int32,
) trafficPolicy {
	if spec == nil {
		return noPolicy
	}
	p := trafficPolicy{rule: rule, field: field, sections: spec}
	for i, entry := range spec.PortLevelSettings {
		at := jsonfield.Index(field+".portLevelSettings", i)
		// An entry whose port cannot be read may be meant for this one.
		unreadable := entry.Port.GetNumber() == 0 && rule.problems.Failed(at)
		if unreadable || entry.Port.GetNumber() == uint32(port) {
			p = trafficPolicy{rule: rule, field: at, forPort: true, sections: entry}
			break
		}
	}
	problems := rule.problems.At(p.field, p.field+".portLevelSettings[",
		p.field+".tls", p.field+".connectionPool", p.field+".loadBalancer", p.field+".outlierDetection")
	s.problems = append(s.problems, problems...)
	return p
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
