package istio

import (
	"encoding/json"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/age"
	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// peerPolicy is a PeerAuthentication.
type peerPolicy struct {
	age           age.Age
	Selector      struct{ MatchLabels map[string]string }
	MTLS          mutualTLS
	PortLevelMTLS map[string]mutualTLS
}

func (p peerPolicy) hasNoSelector() bool { return len(p.Selector.MatchLabels) == 0 }

// ifStrict gives the policy's Ref if one of its settings is STRICT, and otherwise zero.
func (p peerPolicy) ifStrict(m mutualTLS) input.Ref {
	if m.Mode == "STRICT" {
		return p.age.Ref
	}
	return input.Ref{}
}

type mutualTLS struct{ Mode string }

func (m mutualTLS) isSet() bool { return m.Mode != "" && m.Mode != "UNSET" }

// peerPolicies holds every PeerAuthentication.
type peerPolicies struct {
	byNamespace *flow.Index[string, peerPolicy]
	// present has a mark for each, so that a job can ask whether there are any and depend on no more.
	present *flow.Index[struct{}, struct{}]
}

func newPeerPolicies(g *flow.Graph) peerPolicies {
	return peerPolicies{
		byNamespace: flow.NewIndex[string, peerPolicy](g),
		present:     flow.NewIndex[struct{}, struct{}](g),
	}
}

func (policies peerPolicies) add(doc *input.Document) {
	p := peerPolicy{age: age.Of(&doc.Meta)}
	// Istio's CRD admits no spec that fails here.
	if json.Unmarshal(doc.Spec, &p) == nil {
		policies.byNamespace.Add(doc.Namespace, p)
		policies.present.Add(struct{}{}, struct{}{})
	}
}

func (policies peerPolicies) exist() bool { return policies.present.Has(struct{}{}) }

// oldest gives the first policy of a namespace that fits, or zero.
func (policies peerPolicies) oldest(namespace string, fits func(peerPolicy) bool) peerPolicy {
	found := slices.DeleteFunc(policies.byNamespace.Get(namespace), func(p peerPolicy) bool { return !fits(p) })
	if len(found) == 0 {
		return peerPolicy{}
	}
	return slices.MinFunc(found, func(a, b peerPolicy) int { return oldestFirst(a.age, b.age) })
}

// strictPorts says where some pods demand mutual TLS. Each Ref is the policy that says STRICT, or zero.
type strictPorts struct {
	byPort     map[string]input.Ref
	otherPorts input.Ref
}

// strictPortsOf lets the mesh's policy, the namespace's and the workload's each override the one before.
func (policies peerPolicies) strictPortsOf(namespace string, podLabels map[string]string) strictPorts {
	forMesh := policies.oldest(rootNamespace, peerPolicy.hasNoSelector)
	forNamespace := policies.oldest(namespace, peerPolicy.hasNoSelector)
	forWorkload := policies.oldest(namespace, func(p peerPolicy) bool {
		// Istio ignores a policy in the root namespace that has a selector.
		return namespace != rootNamespace && !p.hasNoSelector() && selects(p.Selector.MatchLabels, podLabels)
	})
	strict := strictPorts{byPort: map[string]input.Ref{}}
	for _, p := range []peerPolicy{forMesh, forNamespace, forWorkload} {
		if p.MTLS.isSet() {
			strict.otherPorts = p.ifStrict(p.MTLS)
		}
	}
	for port, m := range forWorkload.PortLevelMTLS {
		if m.isSet() {
			strict.byPort[port] = forWorkload.ifStrict(m)
		}
	}
	return strict
}

func (s strictPorts) onEveryPort() bool {
	for _, policy := range s.byPort {
		if policy.Name == "" {
			return false
		}
	}
	return s.otherPorts.Name != ""
}

func (s strictPorts) onPort(number string) input.Ref {
	if policy, listed := s.byPort[number]; listed {
		return policy
	}
	return s.otherPorts
}

const (
	injectKey    = "sidecar.istio.io/inject"
	revisionKey  = "istio.io/rev"
	dataplaneKey = "istio.io/dataplane-mode"
)

var neverInjected = []string{"kube-system", "kube-public", "kube-node-lease", "local-path-storage"}

// inMesh reports whether a sidecar or ztunnel would guard the pods, as Istio is installed by default.
// Manifests often leave the Namespace out, so without it the pods count as injected unless they opt out.
func inMesh(s *readers.Stages, namespace string, pods input.Template) bool {
	var namespaceLabels map[string]string
	doc := s.Document(input.Ref{Kind: input.KindNamespace, ID: input.ID{Name: namespace}})
	if doc != nil {
		namespaceLabels = doc.Labels
	}
	podMode := pods.Labels[dataplaneKey]
	inheritsAmbient := podMode != "none" && namespaceLabels[dataplaneKey] == "ambient"
	if podMode == "ambient" || inheritsAmbient {
		return true
	}
	inject, labelled := pods.Labels[injectKey]
	if !labelled {
		inject = pods.Annotations[injectKey]
	}
	if inject == "false" || slices.Contains(neverInjected, namespace) {
		return false
	}
	if injection, set := namespaceLabels["istio-injection"]; set {
		return injection == "enabled"
	}
	// The webhook selects by labels, so the annotation alone brings no sidecar.
	optsIn := labelled && inject == "true"
	hasRevision := namespaceLabels[revisionKey] != "" || pods.Labels[revisionKey] != ""
	return doc == nil || hasRevision || optsIn
}
