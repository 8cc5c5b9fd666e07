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

// The modes of a PeerAuthentication that leave a client no choice.
const (
	strict   = "STRICT"
	disabled = "DISABLE"
)

// peerMode is a mode, and the policy that gives it. It is zero where none does.
type peerMode struct {
	mode   string
	policy input.Ref
}

// peerModes says what the ports of some pods take.
type peerModes struct {
	byPort     map[string]peerMode
	otherPorts peerMode
}

// modesOf lets the mesh's policy, the namespace's and the workload's each override the one before.
func (policies peerPolicies) modesOf(namespace string, podLabels map[string]string) peerModes {
	forMesh := policies.oldest(rootNamespace, peerPolicy.hasNoSelector)
	forNamespace := policies.oldest(namespace, peerPolicy.hasNoSelector)
	forWorkload := policies.oldest(namespace, func(p peerPolicy) bool {
		// Istio ignores a policy in the root namespace that has a selector.
		return namespace != rootNamespace && !p.hasNoSelector() && selects(p.Selector.MatchLabels, podLabels)
	})
	modes := peerModes{byPort: map[string]peerMode{}}
	for _, p := range []peerPolicy{forMesh, forNamespace, forWorkload} {
		if p.MTLS.isSet() {
			modes.otherPorts = peerMode{p.MTLS.Mode, p.age.Ref}
		}
	}
	for port, m := range forWorkload.PortLevelMTLS {
		if m.isSet() {
			modes.byPort[port] = peerMode{m.Mode, forWorkload.age.Ref}
		}
	}
	return modes
}

func (m peerModes) sameOnEveryPort() bool {
	for _, listed := range m.byPort {
		if listed.mode != m.otherPorts.mode {
			return false
		}
	}
	return true
}

// onPort takes "" for a port whose number is not known. That has a mode only if every port has the same.
func (m peerModes) onPort(number string) peerMode {
	if m.sameOnEveryPort() {
		return m.otherPorts
	}
	if listed, ok := m.byPort[number]; ok || number == "" {
		return listed
	}
	return m.otherPorts
}

const (
	injectKey    = "sidecar.istio.io/inject"
	revisionKey  = "istio.io/rev"
	dataplaneKey = "istio.io/dataplane-mode"
)

var neverInjected = []string{"kube-system", "kube-public", "kube-node-lease", "local-path-storage"}

// dataplane is what guards a pod for Istio.
type dataplane int

const (
	notInMesh dataplane = iota
	sidecar
	ztunnel
)

// dataplaneOf goes by how Istio is installed by default. Manifests often leave the Namespace out, so without it
// the pods count as injected unless they opt out.
func dataplaneOf(s *readers.Stages, namespace string, pods input.Template) dataplane {
	var namespaceLabels map[string]string
	doc := s.Document(input.Ref{Kind: input.KindNamespace, ID: input.ID{Name: namespace}})
	if doc != nil {
		namespaceLabels = doc.Labels
	}
	inject, labelled := pods.Labels[injectKey]
	if !labelled {
		inject = pods.Annotations[injectKey]
	}
	mayBeInjected := inject != "false" && !slices.Contains(neverInjected, namespace)
	podMode := pods.Labels[dataplaneKey]
	inheritsAmbient := podMode != "none" && namespaceLabels[dataplaneKey] == "ambient"
	switch {
	// ztunnel leaves a pod with a sidecar alone.
	case mayBeInjected && asksForSidecar(namespaceLabels, pods.Labels):
		return sidecar
	case podMode == "ambient" || inheritsAmbient:
		return ztunnel
	case mayBeInjected && doc == nil:
		return sidecar
	}
	return notInMesh
}

// asksForSidecar reads no annotation, as the webhook selects by labels.
func asksForSidecar(namespaceLabels, podLabels map[string]string) bool {
	if injection, set := namespaceLabels["istio-injection"]; set {
		return injection == "enabled"
	}
	return podLabels[injectKey] == "true" || namespaceLabels[revisionKey] != "" || podLabels[revisionKey] != ""
}
