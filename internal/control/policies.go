package control

import (
	"slices"

	"k8s.io/utils/lru"

	"github.com/rollout-xds/rollout-xds/rollout/traffic"
	"github.com/rollout-xds/rollout-xds/snapshot"
	"github.com/rollout-xds/rollout-xds/xds"
)

const maxKnownPolicies = 4096

// knownPolicies has the policies of the clusters that have changed or gone most lately, by hash.
// It is safe for concurrent use.
type knownPolicies struct{ byHash *lru.Cache }

func newKnownPolicies() knownPolicies { return knownPolicies{lru.New(maxKnownPolicies)} }

func (k knownPolicies) record(change traffic.Change) {
	for _, e := range slices.Concat(change.Put.Endpoints, change.Drop.Endpoints) {
		if e.Policy != nil {
			parts, _ := e.Cluster.Parts()
			k.byHash.Add(parts.Policy, e.Policy)
		}
	}
}

// Rebuild encodes a cluster that is gone, and that a proxy still uses. It fails if the cluster's policy is not known.
func (l *Loop) Rebuild(name string) (xds.Resource, error) {
	cluster := traffic.Cluster(name)
	parts, _ := cluster.Parts()
	known, _ := l.publisher.policies.byHash.Get(parts.Policy)
	policy, _ := known.(*traffic.ClusterPolicy)
	plan := traffic.Plan{
		Clusters:  []traffic.Cluster{cluster},
		Endpoints: []traffic.Endpoints{{Cluster: cluster, Policy: policy}},
	}
	// Clusters come before their endpoints.
	resources, err := snapshot.Resources(plan, snapshot.Settings{})
	if err != nil {
		return xds.Resource{}, err
	}
	return resources[0], nil
}
