package istio

import (
	"encoding/json"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// peerPolicy is a PeerAuthentication.
type peerPolicy struct {
	ref           rollout.Ref
	age           age
	Selector      struct{ MatchLabels map[string]string }
	MTLS          mutualTLS
	PortLevelMTLS map[string]mutualTLS
}

type mutualTLS struct{ Mode string }

func (m mutualTLS) isSet() bool  { return m.Mode != "" && m.Mode != "UNSET" }
func (m mutualTLS) strict() bool { return m.Mode == "STRICT" }

// peerPolicies holds those of each namespace, and a mark for each.
type peerPolicies struct {
	byNamespace *flow.Index[string, peerPolicy]
	marks       *flow.Index[struct{}, struct{}]
}

func (policies peerPolicies) add(doc *rollout.Document) {
	p := peerPolicy{ref: doc.Ref, age: age{doc.Created, doc.ID}}
	// Istio's CRD admits no spec that fails here.
	if json.Unmarshal(doc.Spec, &p) == nil {
		policies.byNamespace.Add(doc.Namespace, p)
		policies.marks.Add(struct{}{}, struct{}{})
	}
}

func (policies peerPolicies) exist() bool { return policies.marks.Has(struct{}{}) }

// demand is what some pods ask of their clients. Each Ref is the policy that says STRICT, or zero.
type demand struct {
	usual  rollout.Ref
	byPort map[string]rollout.Ref
}

// demandOf lets the mesh's policy, the namespace's and the workload's each override the one before.
func (policies peerPolicies) demandOf(namespace string, labels map[string]string) demand {
	oldest := func(namespace string, fits func(peerPolicy) bool) peerPolicy {
		found := slices.DeleteFunc(policies.byNamespace.Get(namespace), func(p peerPolicy) bool { return !fits(p) })
		if len(found) == 0 {
			return peerPolicy{}
		}
		return slices.MinFunc(found, func(a, b peerPolicy) int { return byAge(a.age, b.age) })
	}
	forAll := func(p peerPolicy) bool { return len(p.Selector.MatchLabels) == 0 }
	// Istio passes over a policy in the root namespace that has a selector.
	workload := oldest(namespace, func(p peerPolicy) bool {
		return namespace != rootNamespace && !forAll(p) && selects(p.Selector.MatchLabels, labels)
	})
	d := demand{byPort: map[string]rollout.Ref{}}
	for _, p := range []peerPolicy{oldest(rootNamespace, forAll), oldest(namespace, forAll), workload} {
		if p.MTLS.isSet() {
			d.usual = p.ifStrict(p.MTLS)
		}
	}
	for port, m := range workload.PortLevelMTLS {
		if m.isSet() {
			d.byPort[port] = workload.ifStrict(m)
		}
	}
	return d
}

func (p peerPolicy) ifStrict(m mutualTLS) rollout.Ref {
	if m.strict() {
		return p.ref
	}
	return rollout.Ref{}
}

func (d demand) onEveryPort() bool {
	for _, policy := range d.byPort {
		if policy.Name == "" {
			return false
		}
	}
	return d.usual.Name != ""
}

func (d demand) onPort(number string) rollout.Ref {
	if policy, listed := d.byPort[number]; listed {
		return policy
	}
	return d.usual
}

const (
	injectKey    = "sidecar.istio.io/inject"
	revisionKey  = "istio.io/rev"
	dataplaneKey = "istio.io/dataplane-mode"
)

var neverInjected = []string{"kube-system", "kube-public", "kube-node-lease", "local-path-storage"}

// inMesh reports whether a sidecar or ztunnel would guard the pods, as Istio is installed by default.
// Manifests often leave the Namespace out, so without it only the pods can say no.
func inMesh(objects *rollout.Objects, namespace string, pods rollout.Template) bool {
	var labels map[string]string
	doc := objects.Document(rollout.Ref{Kind: rollout.KindNamespace, ID: rollout.ID{Name: namespace}})
	if doc != nil {
		labels = doc.Labels
	}
	if mode := pods.Labels[dataplaneKey]; mode == "ambient" || mode != "none" && labels[dataplaneKey] == "ambient" {
		return true
	}
	inject, labelled := pods.Labels[injectKey]
	if !labelled {
		inject = pods.Annotations[injectKey]
	}
	if inject == "false" || slices.Contains(neverInjected, namespace) {
		return false
	}
	if injection, set := labels["istio-injection"]; set {
		return injection == "enabled"
	}
	// The webhook selects by labels, so the annotation alone brings no sidecar.
	return doc == nil || labels[revisionKey] != "" || pods.Labels[revisionKey] != "" || labelled && inject == "true"
}
