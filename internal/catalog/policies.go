package catalog

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/spelling"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// SetPolicies takes the named policies of the settings, by gateway and then by name.
func (o *Objects) SetPolicies(byGateway map[string]map[string]traffic.NamedPolicy) {
	if !reflect.DeepEqual(o.policies, byGateway) {
		o.policies = byGateway
		o.policiesChange.Touch(struct{}{})
	}
}

// PolicyBytes is the size of the largest policy of this name, on any gateway.
func (o *Objects) PolicyBytes(name string) int {
	o.policiesChange.Read(struct{}{})
	largest := 0
	for _, offered := range o.policies {
		largest = max(largest, offered[name].Bytes)
	}
	return largest
}

// PolicyFault is why a rule cannot have the policies that it chose.
type PolicyFault struct {
	// Unknown says that the gateway has no policy of that name.
	Unknown    bool
	Cause, Fix string
}

// CheckPolicies is nil if a rule from the namespace can have all of these policies on the gateway.
func (o *Objects) CheckPolicies(gateway, namespace string, names []string) *PolicyFault {
	if len(names) == 0 {
		return nil
	}
	o.policiesChange.Read(struct{}{})
	offered := o.policies[gateway]
	chosenFor := map[string]string{}
	for _, name := range names {
		policy, known := offered[name]
		switch {
		case !known:
			const otherwise = "define it in that gateway's settings; offline, give them with --config"
			return &PolicyFault{
				Unknown: true,
				Cause:   fmt.Sprintf("gateway %s has no policy %q", gateway, name),
				Fix:     spelling.DidYouMean(name, slices.Sorted(maps.Keys(offered)), otherwise),
			}
		case policy.Lacks != "":
			return &PolicyFault{
				Cause: fmt.Sprintf("policy %s is for the filter %q, which gateway %s lacks", name, policy.Lacks, gateway),
				Fix:   "add that filter to the gateway's settings",
			}
		case policy.Namespaces != nil && !slices.Contains(policy.Namespaces, namespace):
			return &PolicyFault{
				Cause: fmt.Sprintf("policy %s of gateway %s is not for namespace %s", name, gateway, namespace),
				Fix:   "choose another, or have the namespace added to the policy's namespaces",
			}
		}
		for _, filter := range policy.Filters {
			// A route has one config for a filter, so one of the two would be lost.
			if other := chosenFor[filter]; other != "" && other != name {
				return &PolicyFault{
					Cause: fmt.Sprintf("policies %s and %s of gateway %s are both for the filter %q", other, name, gateway, filter),
					Fix:   "choose one of them",
				}
			}
			chosenFor[filter] = name
		}
	}
	return nil
}
