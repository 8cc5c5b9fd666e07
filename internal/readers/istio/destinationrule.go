package istio

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout"
)

// partialNames are the names of a Service that DNS completes, and Istio does not.
func partialNames(service rollout.ID) []string {
	name := service.Name + "." + service.Namespace
	return []string{name, name + ".svc"}
}

// ruleHost is the host of a DestinationRule, with the usual cluster domain in place of any other.
func ruleHost(rule *destinationDoc) string {
	host := fullHost(rule.spec.Host, rule.Namespace)
	if id, ok := serviceID(host); ok && id.Name != "*" && strings.Contains(host, ".svc.") {
		return id.Name + "." + id.Namespace + clusterSuffix
	}
	return host
}

// settingsKey is a destination, as one gateway sees it.
type settingsKey struct {
	host, subset string
	port         int32
	gateway      string
}

// settingsFor looks each destination up once, however many rules have it.
func (r *reading) settingsFor(key settingsKey, service rollout.ID, client *Workload) settings {
	s, known := r.settings[key]
	if !known {
		s = settingsOf(r.rulesFor(key.host, service, client), key.subset, key.port)
		r.settings[key] = s
		r.used.include(s.problems...)
	}
	return s
}

// rulesFor finds the rules for a Service, which a destination calls written. It looks where
// Istio does: in the client's namespace, then the Service's, then the root.
func (r *reading) rulesFor(written string, service rollout.ID, client *Workload) []*destinationDoc {
	hosts := r.ruleHosts(written, service, client)
	for i, namespace := range []string{client.Namespace, service.Namespace, rootNamespace} {
		// What the root exports is the mesh's default, even for a client in the root.
		onlyPrivate := i == 0 && namespace == rootNamespace
		for _, host := range hosts {
			if found := r.rulesIn(namespace, host, client, onlyPrivate); len(found) > 0 {
				return found
			}
		}
	}
	return nil
}

// ruleHosts lists the hosts whose rules may apply, the most specific first. It warns of rules that only seem to.
func (r *reading) ruleHosts(written string, service rollout.ID, client *Workload) (hosts []string) {
	full := service.Name + "." + service.Namespace + clusterSuffix
	for _, partial := range partialNames(service) {
		if partial == written {
			hosts = append(hosts, partial)
			continue
		}
		for _, rule := range r.rulesByHost.Get(inNamespace{name: partial}) {
			if exported(rule.spec.ExportTo, rule.Namespace, client.Namespace) {
				f := faults{object: rule.Ref}
				f.warn(IgnoredIstioField, "spec.host",
					fmt.Sprintf("Istio does not complete %q, so this rule is not applied to destinations that name Service %s in another way", partial, service),
					"write "+full+" if it should be")
				r.used.include(f.list...)
			}
		}
	}
	hosts = append(hosts, full)
	for i, c := range full {
		if c == '.' {
			hosts = append(hosts, "*"+full[i:])
		}
	}
	return append(hosts, "*")
}

// rulesIn returns a namespace's rules for a host, oldest first. Istio merges those.
func (r *reader) rulesIn(namespace, host string, client *Workload, onlyPrivate bool) (found []*destinationDoc) {
	for _, rule := range oldestFirst(r.rulesByHost.Get(inNamespace{namespace, host})) {
		if !exported(rule.spec.ExportTo, namespace, client.Namespace) {
			continue
		}
		selector := rule.spec.WorkloadSelector
		if selector != nil && namespace == client.Namespace && selects(selector.MatchLabels, client.Labels) {
			return []*destinationDoc{rule}
		}
		if selector == nil && (!onlyPrivate || isPrivate(rule)) {
			found = append(found, rule)
		}
	}
	return found
}

func isPrivate(rule *destinationDoc) bool {
	return slices.Equal(rule.spec.ExportTo, []string{"."}) || slices.Equal(rule.spec.ExportTo, []string{rule.Namespace})
}
