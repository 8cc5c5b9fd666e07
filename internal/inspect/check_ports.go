package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/jsonfield"
	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/internal/readers/istio"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// protocol is what a port's name says that it speaks.
type protocol string

const (
	unstated  protocol = ""
	plainHTTP protocol = "HTTP"
	overTLS   protocol = "TLS"
	rawTCP    protocol = "TCP"
)

// protocolOf reads a port's name, PROTOCOL[-SUFFIX] as Istio has it, or an appProtocol.
func protocolOf(name string) protocol {
	name = strings.TrimPrefix(strings.ToLower(name), "kubernetes.io/")
	word, _, _ := strings.Cut(name, "-")
	switch word {
	case "http", "http2", "h2c", "grpc", "ws":
		return plainHTTP
	case "https", "tls", "wss":
		return overTLS
	case "tcp", "mongo", "mysql", "redis":
		return rawTCP
	}
	return unstated
}

func serviceProtocol(port input.ServicePort) protocol {
	return protocolOf(cmp.Or(port.AppProtocol, port.Name))
}

// rulesOutHTTP reports whether a port with this protocol cannot take plain HTTP.
// A TCP port may well carry HTTP, so it passes if the Service in front of it says so. A TLS port never does.
func (p protocol) rulesOutHTTP(serviceSays protocol) bool {
	if p == rawTCP {
		return serviceSays != plainHTTP
	}
	return p == overTLS
}

// portChecker collects one warning for each port.
type portChecker struct {
	*checker
	problems    []input.Problem
	reported    map[input.Problem]bool
	tlsClusters map[traffic.Cluster]bool
	// aliases are by Rollout, and sorted.
	aliases map[input.ID][]input.ID
}

// checkPorts warns of each port that is sent plain HTTP, and says that it speaks something else.
func (c *checker) checkPorts() []input.Problem {
	ports := &portChecker{checker: c, reported: map[input.Problem]bool{}, tlsClusters: c.sim.tlsClusters()}
	ports.aliases = c.findAliases()
	for _, route := range c.routeObjects {
		lacksTLS := c.serverReports(route.Ref, gatewayapi.BackendNeedsTLS) ||
			c.serverReports(route.Ref, istio.CredentialNotFound)
		if !c.servesHTTP(route.Ref) || lacksTLS {
			continue
		}
		withTLS := ports.portsWithTLS(route.Ref)
		for _, b := range route.backends {
			if !b.forwarded {
				ports.checkBackend(b, withTLS)
			}
		}
	}
	for _, r := range c.rollouts {
		if ports.expectsNoRequest(r) {
			continue
		}
		for _, route := range c.servedRoutes[r.Ref] {
			for _, destination := range route.Split {
				if parts, ok := destination.Cluster.Parts(); ok && !ports.tlsClusters[destination.Cluster] {
					ports.checkConfigPort(r, parts.Port)
				}
			}
		}
	}
	return ports.problems
}

// expectsNoRequest is true of a Rollout that gets connections, and whose config gives it only the internal names that
// it never asked for.
func (c *portChecker) expectsNoRequest(r *input.Rollout) bool {
	state := c.sim.State(r.ID)
	isForwarded := func(at traffic.Placement) bool { return slices.ContainsFunc(at.Hosts, traffic.IsForwarder) }
	if state == nil || !slices.ContainsFunc(state.Served, isForwarded) {
		return false
	}
	config := configOf(r)
	return config.Internal == nil && !config.NamesHosts() && len(c.aliases[r.ID]) == 0
}

func (c *checker) findAliases() map[input.ID][]input.ID {
	if c.options.MeshGateway == "" {
		return nil
	}
	aliases := map[input.ID][]input.ID{}
	for ref, object := range c.objects {
		if service, ok := object.(*input.Service); !ok || !catalog.HasAliasForm(service) {
			continue
		}
		for _, r := range c.rolloutsBehind(ref.ID) {
			aliases[r.ID] = append(aliases[r.ID], ref.ID)
		}
	}
	for _, ids := range aliases {
		slices.SortFunc(ids, input.ID.Compare)
	}
	return aliases
}

// checkBackend checks the Service port that a route object names, and then the pods' port behind it.
func (c *portChecker) checkBackend(b backend, withTLS []ownedPort) {
	service := c.service(b.service)
	if service == nil {
		return
	}
	for _, port := range service.Ports {
		if !b.means(service, port) || c.isAmong(withTLS, service, port) {
			continue
		}
		serviceSays := serviceProtocol(port)
		if serviceSays.rulesOutHTTP(unstated) {
			c.warnOfServicePort(service, port)
			continue
		}
		rollouts := c.rolloutsBehind(b.service)
		for _, r := range rollouts {
			c.checkContainerPort(r, port.Target, serviceSays)
		}
		// With no pod template to look at, the targetPort's name is all that is known of the pods.
		if len(rollouts) == 0 && protocolOf(port.Target).rulesOutHTTP(serviceSays) {
			c.warn(service.Ref, c.servicePortField(service, port)+".targetPort", port.Target)
		}
	}
}

// checkConfigPort checks a port of the pods that a Rollout's own config routes to.
// No Service is on that way, but the Rollout's Services may say what the port speaks.
func (c *portChecker) checkConfigPort(r *input.Rollout, podPort string) {
	saysHTTP := func(port input.ServicePort) bool { return serviceProtocol(port) == plainHTTP }
	declared := c.containerPorts(r)
	leadsElsewhere := func(port input.ServicePort) bool { return !catalog.LeadsToPort(declared, port, podPort) }
	for _, service := range c.servicesOf(r) {
		ports := slices.DeleteFunc(slices.Clone(service.Ports), leadsElsewhere)
		// A balancer that ends TLS has both an http and an https port before one plain targetPort.
		if slices.ContainsFunc(ports, saysHTTP) {
			c.checkContainerPort(r, podPort, plainHTTP)
			return
		}
		if len(ports) > 0 && serviceProtocol(ports[0]).rulesOutHTTP(unstated) {
			c.warnOfServicePort(service, ports[0])
			return
		}
	}
	c.checkContainerPort(r, podPort, unstated)
}

// servicesOf lists those that lead to a Rollout: the one with its own name, those that it names, and its aliases.
func (c *portChecker) servicesOf(r *input.Rollout) []*input.Service {
	ids := []input.ID{r.ID}
	for _, named := range catalog.NamedServices(r) {
		ids = append(ids, named.ID)
	}
	ids = append(ids, c.aliases[r.ID]...)
	var services []*input.Service
	for _, id := range ids {
		if service := c.service(id); service != nil && slices.Contains(c.rolloutsBehind(id), r) {
			services = append(services, service)
		}
	}
	return services
}

func (c *portChecker) containerPorts(r *input.Rollout) []input.ContainerPort {
	template, _ := c.templateOf(r)
	return catalog.PortsOf(template.Containers)
}

func (c *portChecker) checkContainerPort(r *input.Rollout, podPort string, serviceSays protocol) {
	declared, _ := catalog.FindPort(c.containerPorts(r), podPort)
	name := declared.Name
	if !protocolOf(name).rulesOutHTTP(serviceSays) {
		return
	}
	owner := templateOwner(r)
	field := "spec.template.spec"
	for i, container := range containersOf(c.written[owner]) {
		if j := slices.Index(container.Ports, namedPort{name}); j >= 0 {
			field = fmt.Sprintf("spec.template.spec.containers[%d].ports[%d].name", i, j)
		}
	}
	c.warn(owner, field, name)
}

func (c *portChecker) warnOfServicePort(service *input.Service, port input.ServicePort) {
	field, name := c.protocolField(service, port)
	c.warn(service.Ref, field, name)
}

// protocolField is the one that says what a Service's port speaks.
func (c *checker) protocolField(service *input.Service, port input.ServicePort) (field, value string) {
	field = c.servicePortField(service, port)
	if port.AppProtocol != "" {
		return field + ".appProtocol", port.AppProtocol
	}
	return field + ".name", port.Name
}

// servicePortField takes the port's index from the manifest, because a input.Service lacks the UDP ports.
func (c *checker) servicePortField(service *input.Service, port input.ServicePort) string {
	type spec struct {
		Ports []namedPort `json:"ports"`
	}
	written := specOf[spec](c.written[service.Ref]).Ports
	return jsonfield.Index("spec.ports", slices.Index(written, namedPort{port.Name}))
}

func (c *portChecker) warn(object input.Ref, field, name string) {
	p := newWarning(object, PortNotHTTP, field,
		fmt.Sprintf("%q says that this port speaks %s, but the proxy sends it plain HTTP", name, protocolOf(name)),
		"route to a plain HTTP port, or call this one http if that is what it speaks")
	if !c.reported[p] {
		c.reported[p] = true
		c.problems = append(c.problems, p)
	}
}
