package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/readers/gatewayapi"
	"github.com/rollout-xds/rollout-xds/rollout"
)

// protocol is what a port's name says that it speaks, or empty if it does not say.
type protocol string

const (
	plainHTTP protocol = "HTTP"
	overTLS   protocol = "TLS"
	rawTCP    protocol = "TCP"
)

// protocolOf reads a port's name, PROTOCOL[-SUFFIX] as Istio has it, or an appProtocol.
func protocolOf(name string) protocol {
	word, _, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(name), "kubernetes.io/"), "-")
	switch word {
	case "http", "http2", "h2c", "grpc", "ws":
		return plainHTTP
	case "https", "tls", "wss":
		return overTLS
	case "tcp", "mongo", "mysql", "redis":
		return rawTCP
	}
	return ""
}

func declaredBy(p rollout.ServicePort) protocol { return protocolOf(cmp.Or(p.AppProtocol, p.Name)) }

// portCheck collects one warning for each port.
type portCheck struct {
	*survey
	problems []rollout.Problem
	seen     map[rollout.Problem]bool
}

// foreignPorts warns of each port that is sent plain HTTP, and says that it speaks something else.
func (v *survey) foreignPorts() []rollout.Problem {
	c := &portCheck{survey: v, seen: map[rollout.Problem]bool{}}
	for _, route := range v.routes {
		if v.served[route.Ref] == nil || v.hasSaid(route.Ref, gatewayapi.BackendNeedsTLS) {
			continue
		}
		for _, b := range route.backends {
			c.backend(b)
		}
	}
	for _, r := range v.rollouts {
		for _, route := range v.served[r.Ref] {
			for _, d := range route.Split {
				if parts, ok := d.Cluster.Parts(); ok {
					c.ownPort(r, parts.Port)
				}
			}
		}
	}
	return c.problems
}

func (c *portCheck) backend(b backend) {
	service := c.service(b.service)
	if service == nil {
		return
	}
	for _, p := range service.Ports {
		meant := p.Number == b.port || b.port == 0 && len(service.Ports) == 1
		if !meant || c.servicePort(service, p) {
			continue
		}
		rollouts := c.behind(b.service)
		for _, r := range rollouts {
			c.containerPort(r, p.Target, declaredBy(p))
		}
		if len(rollouts) == 0 && contradicts(protocolOf(p.Target), declaredBy(p)) {
			c.warn(service.Ref, c.servicePortField(service, p)+".targetPort", p.Target)
		}
	}
}

// ownPort checks a port that a Rollout's config leads to. Its Services may say what that port speaks.
func (c *portCheck) ownPort(r *rollout.Rollout, target string) {
	declared := c.findPort(r, target)
	ids := []rollout.ID{r.ID}
	for _, named := range servicesOf(r) {
		ids = append(ids, named.id)
	}
	for _, id := range ids {
		service := c.service(id)
		if service == nil || !slices.Contains(c.behind(id), r) {
			continue
		}
		ports := slices.DeleteFunc(slices.Clone(service.Ports), func(p rollout.ServicePort) bool {
			return p.Target != target && p.Target != declared.Name && p.Target != strconv.Itoa(int(declared.Number))
		})
		// A balancer that ends TLS has both an http and an https port before one plain target.
		if slices.ContainsFunc(ports, func(p rollout.ServicePort) bool { return declaredBy(p) == plainHTTP }) {
			c.containerPort(r, target, plainHTTP)
			return
		}
		if len(ports) > 0 && c.servicePort(service, ports[0]) {
			return
		}
	}
	c.containerPort(r, target, "")
}

// contradicts lets a Service call a TCP port HTTP, which it may well carry, but not a TLS port.
func contradicts(pod, service protocol) bool {
	return pod == overTLS || pod == rawTCP && service != plainHTTP
}

// servicePort reports whether it warned.
func (c *portCheck) servicePort(service *rollout.Service, p rollout.ServicePort) bool {
	if !contradicts(declaredBy(p), "") {
		return false
	}
	if field := c.servicePortField(service, p); p.AppProtocol != "" {
		c.warn(service.Ref, field+".appProtocol", p.AppProtocol)
	} else {
		c.warn(service.Ref, field+".name", p.Name)
	}
	return true
}

// servicePortField counts the ports as they are written, with those for UDP.
func (c *portCheck) servicePortField(service *rollout.Service, p rollout.ServicePort) string {
	type spec struct {
		Ports []namedPort `json:"ports"`
	}
	return index("spec.ports", slices.Index(specOf[spec](c.written[service.Ref]).Ports, namedPort{p.Name}))
}

func (c *portCheck) findPort(r *rollout.Rollout, target string) rollout.ContainerPort {
	template, _ := c.templateOf(r)
	for _, container := range template.Containers {
		for _, p := range container.Ports {
			if p.Name == target || strconv.Itoa(int(p.Number)) == target {
				return p
			}
		}
	}
	return rollout.ContainerPort{}
}

func (c *portCheck) containerPort(r *rollout.Rollout, target string, service protocol) {
	name := c.findPort(r, target).Name
	if !contradicts(protocolOf(name), service) {
		return
	}
	owner := r.Ref
	if ref := r.Spec.WorkloadRef; ref != nil {
		owner = refTo(ref.Kind, r.Namespace, ref.Name)
	}
	field := "spec.template.spec"
	for i, container := range containersOf(c.written[owner]) {
		if j := slices.Index(container.Ports, namedPort{name}); j >= 0 {
			field = fmt.Sprintf("spec.template.spec.containers[%d].ports[%d].name", i, j)
		}
	}
	c.warn(owner, field, name)
}

func (c *portCheck) warn(object rollout.Ref, field, name string) {
	p := rollout.Problem{Code: PortNotHTTP, Severity: rollout.Warning, Object: object, Field: field,
		Cause: fmt.Sprintf("%q says that this port speaks %s, but the proxy sends it plain HTTP", name, protocolOf(name)),
		Fix:   "route to a plain HTTP port, or call this one http if that is what it speaks"}
	if !c.seen[p] {
		c.seen[p] = true
		c.problems = append(c.problems, p)
	}
}
