package istio

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/flow"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// peerCheck warns of served pods that would close our plain-text connections. Its Problems name no
// route, so that each shows once, however many rules and Readers lead to the pods.
type peerCheck struct {
	*readers.Stages
	policies peerPolicies
	// routed are the Rollouts that a route leads to.
	routed *flow.Index[input.ID, struct{}]
}

func addPeerStages(s *readers.Stages) {
	g := s.Graph
	c := &peerCheck{
		Stages:   s,
		policies: newPeerPolicies(g),
		routed:   flow.NewIndex[input.ID, struct{}](g),
	}
	s.EachDocument(input.KindPeerAuthentication, c.policies.add)
	s.EachRules(c.checkRules)
	flow.Each(g, c.checkConfig, s.Changes(input.KindRollout))
}

// checkRules is the stage that checks the backends and mirrors of any reader's rules.
func (c *peerCheck) checkRules(rules []readers.Rule) {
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

func (c *peerCheck) checkBackend(backend traffic.Backend) {
	port, fault := c.Resolve(backend)
	if backend.Invalid || fault != 0 {
		return
	}
	isOutsideSubset := func(profile *catalog.Profile) bool { return !c.leadsTo(backend, profile) }
	behind := slices.DeleteFunc(c.Behind(backend.Service), isOutsideSubset)
	service := c.Service(backend.Service)
	switch len(behind) {
	case 0:
		// Without a selector, the endpoints need not be pods.
		if len(service.Selector) > 0 {
			pods := input.Template{Labels: service.Selector}
			c.checkPods(service.Ref, withSubsetLabels(pods, backend.Labels), port.Target)
		}
	case 1:
		profile := behind[0]
		c.routed.Add(profile.Ref.ID, struct{}{})
		c.checkPods(profile.Ref, withSubsetLabels(profile.Template(), backend.Labels), port.Target)
	default:
		// A Service that several Rollouts share belongs to none of them, so the Problem is the Service's.
		for _, profile := range behind {
			c.checkPods(service.Ref, withSubsetLabels(profile.Template(), backend.Labels), port.Target)
		}
	}
}

// leadsTo reports whether a backend's subset, if it has one, holds the pods of a Rollout behind its Service.
func (c *peerCheck) leadsTo(backend traffic.Backend, profile *catalog.Profile) bool {
	labels := maps.Clone(backend.Labels)
	delete(labels, input.HashLabel)
	// Only a subset that stands for a revision resolves without its labels.
	backend.Labels = nil
	_, fault := c.Resolve(backend)
	return fault == 0 || selects(labels, profile.PodLabels)
}

// withSubsetLabels gives the pods the labels of a subset, where they have none of that name.
func withSubsetLabels(pods input.Template, subset map[string]string) input.Template {
	labels := map[string]string{}
	maps.Copy(labels, subset)
	maps.Copy(labels, pods.Labels)
	// No job is run again when Argo switches the hash, so the result must not depend on it.
	delete(labels, input.HashLabel)
	pods.Labels = labels
	return pods
}

// checkConfig is the stage that checks a Rollout which our config serves: on its own hosts or, if no route
// leads to it, on its internal names.
func (c *peerCheck) checkConfig(id input.ID) {
	profile := c.Profile(id)
	if profile == nil || !profile.Config.Exists() || !c.policies.exist() {
		return
	}
	if len(profile.Config.Hosts) > 0 || !c.routed.Has(id) {
		c.checkPods(profile.Ref, profile.Template(), profile.Config.Port)
	}
}

// checkPods reports on object, the Rollout or Service that stands for the pods. target is as in portNumber.
func (c *peerCheck) checkPods(object input.Ref, pods input.Template, target string) {
	if !inMesh(c.Stages, object.Namespace, pods) {
		return
	}
	strict := c.policies.strictPortsOf(object.Namespace, pods.Labels)
	policy := strict.otherPorts
	where := "every port"
	if !strict.onEveryPort() {
		number := portNumber(pods, target)
		policy = strict.onPort(number)
		where = "port " + number
		if number == "" || policy.Name == "" {
			return
		}
	}
	field := "spec.selector"
	if object.Kind == input.KindRollout {
		field = "spec.template"
	}
	cause := fmt.Sprintf("%s demands mutual TLS on %s of these pods, and the gateway sends plain text, "+
		"so a sidecar or ztunnel will close its connections", policy, where)
	const fix = "set portLevelMtls to PERMISSIVE for the container's port, in a PeerAuthentication that selects the pods"
	c.Report(newCollector(object).New(input.Warning, mutualTLSRequired, field, cause, fix))
}

// portNumber takes a port's number, its name, or "" for the first port. It is empty if the template does not tell.
func portNumber(pods input.Template, target string) string {
	if _, err := strconv.Atoi(target); err == nil {
		return target
	}
	for _, container := range pods.Containers {
		if port, ok := catalog.FindPort(container.Ports, target); ok {
			return strconv.Itoa(int(port.Number))
		}
	}
	return ""
}
