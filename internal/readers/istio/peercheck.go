package istio

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// peerCheck warns of served pods that would close our plain-text connections. Its Problems name no
// route, so that each shows once, however many rules and Readers lead to the pods.
type peerCheck struct {
	objects  *rollout.Stages
	policies peerPolicies
	// routed are the Rollouts that a route leads to.
	routed *flow.Index[rollout.ID, struct{}]
}

func addPeerStages(s *rollout.Stages) {
	g := s.Graph
	c := &peerCheck{
		objects:  s,
		policies: peerPolicies{flow.NewIndex[string, peerPolicy](g), flow.NewIndex[struct{}, struct{}](g)},
		routed:   flow.NewIndex[rollout.ID, struct{}](g),
	}
	flow.Each(g, func(id rollout.ID) {
		if doc := s.Document(rollout.Ref{Kind: rollout.KindPeerAuthentication, ID: id}); doc != nil {
			c.policies.add(doc)
		}
	}, s.Changes(rollout.KindPeerAuthentication))
	s.EachRules(c.checkRules)
	flow.Each(g, c.checkConfig, s.Changes(rollout.KindRollout))
}

func (c *peerCheck) checkRules(rules []rollout.Rule) {
	if !c.policies.exist() {
		return
	}
	for _, route := range rules {
		if route.Policy.Respond != nil || route.Policy.Redirect != nil {
			continue
		}
		for _, backend := range route.Backends {
			c.checkBackend(backend)
		}
		for _, mirror := range route.Mirrors {
			c.checkBackend(mirror.Backend)
		}
	}
}

func (c *peerCheck) checkBackend(backend rollout.Backend) {
	port, fault := c.objects.Resolve(backend)
	if backend.Invalid || fault != 0 {
		return
	}
	behind := slices.DeleteFunc(c.objects.Behind(backend.Service), func(w *rollout.Wiring) bool { return !c.leadsTo(backend, w) })
	service := c.objects.Service(backend.Service)
	for _, w := range behind {
		if len(behind) == 1 {
			c.routed.Add(w.Rollout.ID, struct{}{})
			c.check(w.Rollout, withLabels(w.Pods, backend.Labels), port.Target)
		} else {
			// A Service that Rollouts share is none of theirs.
			c.check(service.Ref, withLabels(w.Pods, backend.Labels), port.Target)
		}
	}
	// Without a selector, the endpoints need not be pods.
	if len(behind) == 0 && len(service.Selector) > 0 {
		c.check(service.Ref, withLabels(rollout.Template{Labels: service.Selector}, backend.Labels), port.Target)
	}
}

// leadsTo reports whether a backend's subset, if it has one, holds the pods of a Rollout behind its Service.
func (c *peerCheck) leadsTo(backend rollout.Backend, w *rollout.Wiring) bool {
	labels := maps.Clone(backend.Labels)
	delete(labels, rollout.HashLabel)
	// Only a subset that stands for a revision resolves without its labels.
	backend.Labels = nil
	_, fault := c.objects.Resolve(backend)
	return fault == 0 || selects(labels, w.Pods.Labels)
}

func withLabels(pods rollout.Template, more map[string]string) rollout.Template {
	labels := map[string]string{}
	maps.Copy(labels, more)
	maps.Copy(labels, pods.Labels)
	// Argo switches the hash with no new reading.
	delete(labels, rollout.HashLabel)
	pods.Labels = labels
	return pods
}

// checkConfig covers a Rollout that our config serves: on hosts, or with no route on internal names.
func (c *peerCheck) checkConfig(id rollout.ID) {
	w := c.objects.Wiring(id)
	if w == nil || w.ConfigField == "" || !c.policies.exist() {
		return
	}
	if w.HasHosts || !c.routed.Has(id) {
		c.check(w.Rollout, w.Pods, w.Port)
	}
}

// check takes the Rollout or Service that stands for the pods, and a port as portNumber does.
func (c *peerCheck) check(object rollout.Ref, pods rollout.Template, target string) {
	if !inMesh(c.objects.Objects, object.Namespace, pods) {
		return
	}
	demand := c.policies.demandOf(object.Namespace, pods.Labels)
	policy, where := demand.usual, "every port"
	if !demand.onEveryPort() {
		number := portNumber(pods, target)
		policy = demand.onPort(number)
		where = "port " + number
		if number == "" || policy.Name == "" {
			return
		}
	}
	field := "spec.selector"
	if object.Kind == rollout.KindRollout {
		field = "spec.template"
	}
	c.objects.Report(rollout.Problem{
		Code: mutualTLSRequired, Severity: rollout.Warning, Object: object, Field: field,
		Cause: fmt.Sprintf("%s demands mutual TLS on %s of these pods, and the gateway sends plain text, so a sidecar or ztunnel will close its connections", policy, where),
		Fix:   "set portLevelMtls to PERMISSIVE for the container's port, in a PeerAuthentication that selects the pods",
	})
}

// portNumber resolves a number, a name, or nothing for the first port. It is empty if the template does not tell.
func portNumber(pods rollout.Template, target string) string {
	if _, err := strconv.Atoi(target); err == nil {
		return target
	}
	for _, container := range pods.Containers {
		for _, port := range container.Ports {
			if target == "" || port.Name == target {
				return strconv.Itoa(int(port.Number))
			}
		}
	}
	return ""
}
