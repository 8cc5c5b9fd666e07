package istio

import (
	"fmt"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// checkTLSTargets is the stage that warns of TLS which a slip keeps from applying. The pods that were meant get
// plain text, and nothing else would show it.
func (r *reader) checkTLSTargets(id input.ID) {
	rule := r.destinationRules.One(id)
	if rule == nil {
		return
	}
	policies := policiesByField(rule)
	named, inCluster := serviceID(ruleHost(rule))
	if !inCluster || named.Name == "*" || !slices.ContainsFunc(policies, writtenPolicy.hasTLS) {
		return
	}
	problems := newCollector(rule.Ref)
	if service := r.Service(named); service != nil {
		// An ExternalName need not list its ports, unless it is an alias.
		if service.ExternalName && len(r.Behind(named)) == 0 {
			return
		}
		for _, policy := range policies {
			policy.checkPorts(problems, service)
		}
	} else if meant := spelling.Nearest(named.Name, r.namesIn(input.KindService, named.Namespace)); meant != "" {
		cause := fmt.Sprintf("there is no Service %s, so this rule's TLS applies to nothing", named)
		problems.Warn(IgnoredIstioField, "spec.host", cause, spelling.Suggest(meant))
	}
	r.reportInUse(problems.List...)
}

// writtenPolicy is a trafficPolicy, which may be nil, and its field.
type writtenPolicy struct {
	spec  *networking.TrafficPolicy
	field string
}

func policiesByField(rule *destinationRuleDoc) []writtenPolicy {
	policies := []writtenPolicy{{rule.spec.TrafficPolicy, "spec.trafficPolicy"}}
	for i, subset := range rule.spec.Subsets {
		policies = append(
			policies,
			writtenPolicy{subset.TrafficPolicy, jsonfield.Index("spec.subsets", i) + ".trafficPolicy"},
		)
	}
	return policies
}

func turnsOnTLS(tls *networking.ClientTLSSettings) bool {
	return tls.GetMode() != networking.ClientTLSSettings_DISABLE
}

func (p writtenPolicy) hasTLS() bool {
	forPort := func(entry *networking.TrafficPolicy_PortTrafficPolicy) bool { return turnsOnTLS(entry.Tls) }
	return turnsOnTLS(p.spec.GetTls()) || slices.ContainsFunc(p.spec.GetPortLevelSettings(), forPort)
}

func (p writtenPolicy) checkPorts(problems *readers.Collector, service *input.Service) {
	for i, entry := range p.spec.GetPortLevelSettings() {
		number := entry.Port.GetNumber()
		isNamed := func(port input.ServicePort) bool { return uint32(port.Number) == number }
		if number == 0 || !turnsOnTLS(entry.Tls) || slices.ContainsFunc(service.Ports, isNamed) {
			continue
		}
		field := jsonfield.Index(p.field+".portLevelSettings", i) + ".port"
		cause := fmt.Sprintf("Service %s has no port %d, so this TLS applies to nothing", service.ID, number)
		problems.Warn(IgnoredIstioField, field, cause, "give the Service's port, not its targetPort")
	}
}
