package rollout

import (
	"slices"
	"unique"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// policyID is a ClusterPolicy that is cheap to copy and to compare. The zero one is the default policy.
type policyID struct {
	handle unique.Handle[traffic.ClusterPolicy]
}

func newPolicyID(p traffic.ClusterPolicy) policyID {
	if p == (traffic.ClusterPolicy{}) {
		return policyID{}
	}
	return policyID{unique.Make(p)}
}

func (id policyID) value() traffic.ClusterPolicy {
	if id == (policyID{}) {
		return traffic.ClusterPolicy{}
	}
	return id.handle.Value()
}

func (id policyID) tls() traffic.BackendTLS { return id.value().TLS }

func (id policyID) withTLS(tls traffic.BackendTLS) policyID {
	p := id.value()
	p.TLS = tls
	return newPolicyID(p)
}

func (id policyID) forCopies() policyID {
	p := id.value()
	p.Copies = true
	return newPolicyID(p)
}

// inPlan is the Policy of an Endpoints.
func (id policyID) inPlan() *traffic.ClusterPolicy {
	if id == (policyID{}) {
		return nil
	}
	return new(id.value())
}

// describePolicies gives those that the lanes ask for, sorted.
func describePolicies(lanes map[laneID]lane) []string {
	var all []string
	for id := range lanes {
		spec := id.Value()
		for _, policy := range []policyID{spec.stable.filter.policy, spec.canary.filter.policy} {
			if policy != (policyID{}) {
				all = append(all, policy.value().Describe())
			}
		}
	}
	return slices.DeleteFunc(sortedSet(all), func(text string) bool { return text == "" })
}
