package control

import (
	"bytes"
	"testing"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

func TestAClusterIsRebuiltOnlyWithItsOwnPolicy(t *testing.T) {
	policy := traffic.ClusterPolicy{TLS: traffic.BackendTLS{Mode: traffic.OwnTLS, SNI: "shop.test", SkipVerify: true}}
	name := func(hash, policy string) traffic.Cluster {
		owner := input.Ref{Kind: input.KindRollout, ID: input.ID{Namespace: "ns", Name: "shop"}}
		return traffic.ClusterParts{Owner: owner, Group: hash, Port: "http", Policy: policy}.Cluster()
	}
	loop := New(Options{})
	if _, err := loop.Rebuild(string(name("old", ""))); err != nil {
		t.Errorf("with no policy: %v", err)
	}
	gone := string(name("old", policy.Hash()))
	if _, err := loop.Rebuild(gone); err == nil {
		t.Error("a cluster was rebuilt without its policy")
	}

	current := traffic.Endpoints{Cluster: name("new", policy.Hash()), Policy: &policy}
	loop.publisher.policies.record(traffic.Change{Put: traffic.Plan{Endpoints: []traffic.Endpoints{current}}})
	rebuilt, err := loop.Rebuild(gone)
	if err != nil || rebuilt.Name != gone || !bytes.Contains(rebuilt.Bytes, []byte("shop.test")) {
		t.Errorf("with another revision's policy: %q, %v", rebuilt.Bytes, err)
	}
}
