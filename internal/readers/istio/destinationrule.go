package istio

import (
	"fmt"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/internal/report"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// ruleHost is the host of a DestinationRule, with the usual cluster domain in place of any other.
func ruleHost(rule *destinationRuleDoc) string {
	host := fullHost(rule.spec.Host, rule.Namespace)
	if id, ok := serviceID(host); ok && id.Name != "*" && strings.Contains(host, ".svc.") {
		return mesh.FullName(id)
	}
	return host
}

// destinationKey is a destination, as one gateway sees it.
type destinationKey struct {
	host, subset string
	port         int32
	gateway      string
}

// settingsFor looks each destination up once, however many rules have it.
func (job *virtualServiceJob) settingsFor(
	key destinationKey, service input.ID, client *Workload,
) destinationSettings {
	settings, known := job.settings[key]
	if !known {
		rules := job.destinationRulesFor(key.host, service, client)
		settings = mergeDestinationRules(rules, key.subset, key.port)
		job.addTLS(&settings, key.gateway, client)
		job.settings[key] = settings
		job.inUse.Add(settings.problems...)
	}
	return settings
}

// destinationRulesFor finds the DestinationRules for a Service, which a destination names as writtenHost.
// It looks where Istio does: in the client's namespace, then the Service's, then the root.
func (job *virtualServiceJob) destinationRulesFor(
	writtenHost string, service input.ID, client *Workload,
) []*destinationRuleDoc {
	hosts := job.ruleHostsFor(writtenHost, service, client)
	for i, namespace := range []string{client.Namespace, service.Namespace, rootNamespace} {
		// What the root exports is the mesh's default, so it comes last even for a client in the root.
		onlyPrivate := i == 0 && namespace == rootNamespace
		for _, host := range hosts {
			if found := job.destinationRulesIn(namespace, host, client, onlyPrivate); len(found) > 0 {
				return found
			}
		}
	}
	return nil
}

// ruleHostsFor lists the hosts whose DestinationRules may apply to a Service, the most specific first.
func (job *virtualServiceJob) ruleHostsFor(writtenHost string, service input.ID, client *Workload) []string {
	var hosts []string
	for _, partial := range mesh.PartialNames(service) {
		if partial == writtenHost {
			hosts = append(hosts, partial)
		} else {
			job.warnOfPartialHost(partial, service, client)
		}
	}
	return slices.AppendSeq(hosts, hostname.Widening(mesh.FullName(service)))
}

// warnOfPartialHost warns of the DestinationRules that seem to apply to a Service, and do not.
func (job *virtualServiceJob) warnOfPartialHost(partial string, service input.ID, client *Workload) {
	const format = "Istio does not complete %q, " +
		"so this rule is not applied to destinations that name Service %s in another way"
	for _, rule := range job.rulesByHost.Get(inNamespace{name: partial}) {
		if !exported(rule.spec.ExportTo, rule.Namespace, client.Namespace) {
			continue
		}
		cause := fmt.Sprintf(format, partial, service)
		fix := "write " + mesh.FullName(service) + " if it should be"
		job.inUse.Add(newCollector(rule.Ref).New(input.Warning, IgnoredIstioField, "spec.host", cause, fix))
	}
}

// disablesTLS reports whether a DestinationRule says DISABLE for a Service's port. It is for routes other than
// VirtualServices, whose gateways are no Workloads. So only the rules that are exported to all count.
func (r *reader) disablesTLS(service input.ID, port int32) bool {
	for _, namespace := range []string{service.Namespace, rootNamespace} {
		for host := range hostname.Widening(mesh.FullName(service)) {
			rules := r.destinationRulesIn(namespace, host, &Workload{}, false)
			if len(rules) == 0 {
				continue
			}
			settings := mergeDestinationRules(rules, "", port)
			tls := settings.tlsFrom.GetTls()
			// A mode that cannot be read is left at DISABLE.
			return tls != nil && tls.Mode == networking.ClientTLSSettings_DISABLE && !report.HasError(settings.problems)
		}
	}
	return false
}

// destinationRulesIn returns those of a namespace and host that Istio merges, oldest first. One whose
// workloadSelector selects the client is returned alone.
func (r *reader) destinationRulesIn(namespace, host string, client *Workload, onlyPrivate bool) []*destinationRuleDoc {
	var found []*destinationRuleDoc
	for _, rule := range sortOldestFirst(r.rulesByHost.Get(inNamespace{namespace, host})) {
		if !exported(rule.spec.ExportTo, namespace, client.Namespace) {
			continue
		}
		if selector := rule.spec.WorkloadSelector; selector != nil {
			if namespace == client.Namespace && selects(selector.MatchLabels, client.Labels) {
				return []*destinationRuleDoc{rule}
			}
			continue
		}
		if !onlyPrivate || isPrivate(rule) {
			found = append(found, rule)
		}
	}
	return found
}

// isPrivate reports whether a DestinationRule is exported to its own namespace alone.
func isPrivate(rule *destinationRuleDoc) bool {
	exportTo := rule.spec.ExportTo
	if len(exportTo) != 1 {
		return false
	}
	return exportTo[0] == ownNamespace || exportTo[0] == rule.Namespace
}
