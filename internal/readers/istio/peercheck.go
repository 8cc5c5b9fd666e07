package istio

import (
	"cmp"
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

// peerCheck warns of served pods that would close a gateway's connections. Its Problems name no route, so that
// each shows once for a gateway, however many rules and Readers lead to the pods.
type peerCheck struct {
	*reader
	policies peerPolicies
	// routed are the Rollouts that a route leads to.
	routed *flow.Index[input.ID, struct{}]
}

func addPeerStages(r *reader) {
	g := r.Graph
	c := &peerCheck{
		reader:   r,
		policies: newPeerPolicies(g),
		routed:   flow.NewIndex[input.ID, struct{}](g),
	}
	r.EachDocument(input.KindPeerAuthentication, c.policies.add)
	r.SetSidecarExemption(c.isExempt)
	r.EachGateway(c.needExemptions)
	r.EachRules(c.checkRules)
	flow.Each(g, c.checkConfig, r.Changes(input.KindRollout))
}

// caller is how the gateways that lead to some pods call them.
type caller struct {
	// anonymous is the first of those gateways that has no identity, if any.
	anonymous string
	// tls is what the rule, or a DestinationRule, asks for.
	tls traffic.TLSMode
}

func (c *peerCheck) firstAnonymous(gateways ...string) string {
	for _, gateway := range slices.Sorted(slices.Values(gateways)) {
		if c.TrustDomain(gateway) == "" {
			return gateway
		}
	}
	return ""
}

// checkRules is the stage that checks the backends and mirrors of any reader's rules.
func (c *peerCheck) checkRules(id readers.RulesID, rules []readers.Rule) {
	if !c.policies.exist() {
		return
	}
	anonymous := c.firstAnonymous(c.GatewaysOf(id)...)
	check := func(backend traffic.Backend) {
		from := caller{anonymous, backend.Policy.TLS.Mode}
		if from.tls == traffic.UnsaidTLS && c.disablesTLSFor(id.Source, backend.Service, backend.Port) {
			from.tls = traffic.NoTLS
		}
		c.checkBackend(backend, from)
	}
	for _, route := range rules {
		if route.AuthServer != nil {
			check(*route.AuthServer)
		}
		if route.Policy.Respond != nil || route.Policy.Redirect != nil {
			continue
		}
		for _, backend := range route.Backends {
			check(backend)
		}
		for _, mirror := range route.Mirrors {
			check(mirror.Backend)
		}
	}
}

func (c *peerCheck) checkBackend(backend traffic.Backend, from caller) {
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
			c.checkPods(service.Ref, withSubsetLabels(pods, backend.Labels), port.Target, from)
		}
	case 1:
		profile := behind[0]
		c.routed.Add(profile.Ref.ID, struct{}{})
		c.checkPods(profile.Ref, withSubsetLabels(profile.Template(), backend.Labels), port.Target, from)
	default:
		// A Service that several Rollouts share belongs to none of them, so the Problem is the Service's.
		for _, profile := range behind {
			c.checkPods(service.Ref, withSubsetLabels(profile.Template(), backend.Labels), port.Target, from)
		}
	}
}

// leadsTo reports whether a backend's subset, if it has one, holds the pods of a Rollout behind its Service.
func (c *peerCheck) leadsTo(backend traffic.Backend, profile *catalog.Profile) bool {
	if catalog.HasLabels(profile.PodLabels, backend.Labels) {
		return true
	}
	// Only a subset that stands for a revision resolves without its labels.
	backend.Labels = nil
	_, fault := c.Resolve(backend)
	return fault == 0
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

// checkConfig is the stage that checks a Rollout which our config serves, on its own hosts or its internal names.
func (c *peerCheck) checkConfig(id input.ID) {
	profile := c.Profile(id)
	if profile == nil || !profile.Config.Exists() || !c.policies.exist() {
		return
	}
	config := &profile.Config
	var gateways []string
	if config.NamesHosts() {
		gateways = append(gateways, cmp.Or(config.Gateway, "default"))
	}
	if config.HasInternalNames(c.Mesh.Name, config.NamesHosts() || c.routed.Has(id)) {
		gateways = append(gateways, cmp.Or(c.Mesh.Name, "default"))
	}
	if len(gateways) == 0 {
		return
	}
	from := caller{anonymous: c.firstAnonymous(gateways...)}
	if c.disablesTLSForConfig(profile) {
		from.tls = traffic.NoTLS
	}
	c.checkPods(profile.Ref, profile.Template(), config.Port, from)
}

// disablesTLSForConfig looks at the Rollout's own Services, on the ports that lead where its config does.
func (c *peerCheck) disablesTLSForConfig(profile *catalog.Profile) bool {
	pods := profile.Template()
	number := portNumber(pods, profile.Config.Port)
	for _, name := range profile.ServiceNames() {
		id := input.ID{Namespace: profile.Ref.Namespace, Name: name}
		service := c.Service(id)
		if service == nil || !c.LeadsTo(id, profile) {
			continue
		}
		for _, port := range service.Ports {
			if portNumber(pods, port.Target) == number && c.disablesTLS(id, port.Number) {
				return true
			}
		}
	}
	return false
}

// checkPods reports on object, the Rollout or Service that stands for the pods. target is as in portNumber.
func (c *peerCheck) checkPods(object input.Ref, pods input.Template, target string, from caller) {
	why, fix := from.whyRefusedBy(dataplaneOf(c.Stages, object.Namespace, pods))
	if why == "" {
		return
	}
	modes := c.policies.modesOf(object.Namespace, pods.Labels)
	number := portNumber(pods, target)
	demand := modes.onPort(number)
	if demand.mode != strict {
		return
	}
	where := "port " + number
	if modes.sameOnEveryPort() {
		where = "every port"
	}
	field := "spec.selector"
	if object.Kind == input.KindRollout {
		field = "spec.template"
	}
	cause := fmt.Sprintf("%s demands mutual TLS on %s of these pods, and %s will close its connections",
		demand.policy, where, why)
	fix += "; or set portLevelMtls to PERMISSIVE for the container's port, in a PeerAuthentication that selects the pods"
	c.Report(newCollector(object).New(input.Warning, mutualTLSRequired, field, cause, fix))
}

// whyRefusedBy is empty if pods that are STRICT would take the caller's connections.
func (from caller) whyRefusedBy(guard dataplane) (why, fix string) {
	const giveIdentity = "set istioCertificates in the settings of each gateway that leads here"
	switch {
	case guard == notInMesh:
		return "", ""
	case guard == ztunnel:
		return "the gateway cannot speak it to ambient pods, so ztunnel", "put the gateway's own pods in ambient mode too"
	case from.tls == traffic.NoTLS:
		return "a DestinationRule says DISABLE, so the gateway sends plain text and a sidecar",
			giveIdentity + ", and remove that mode"
	case from.tls == traffic.OwnTLS:
		return "a rule has the gateway speak other TLS, so a sidecar", giveIdentity + ", and remove that TLS"
	case from.anonymous != "":
		return "gateway " + from.anonymous + " with no Istio identity sends plain text, so a sidecar", giveIdentity
	}
	return "", ""
}

// portNumber takes a port's number, its name, or "" for the first port. It is empty if the template does not tell.
func portNumber(pods input.Template, target string) string {
	if _, err := strconv.Atoi(target); err == nil {
		return target
	}
	if port, ok := catalog.FindPort(catalog.PortsOf(pods.Containers), target); ok {
		return strconv.Itoa(int(port.Number))
	}
	return ""
}
