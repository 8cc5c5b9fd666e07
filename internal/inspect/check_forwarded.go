package inspect

import (
	"fmt"
	"slices"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// forwarders gives those of all gateways, by the object that their route comes from.
func (s *simulation) forwarders() map[input.Ref][]traffic.Forwarder {
	bySource := map[input.Ref][]traffic.Forwarder{}
	for _, gateway := range s.Gateways() {
		for _, f := range s.Plan(gateway.Name).Forwarders {
			if f.Route != nil {
				bySource[f.Route.Source] = append(bySource[f.Route.Source], f)
			}
		}
	}
	return bySource
}

// checkForwardedPorts warns of each Service port that gets TLS and says plain HTTP, or the reverse.
func (c *checker) checkForwardedPorts() []input.Problem {
	var problems []input.Problem
	tlsClusters := c.sim.tlsClusters()
	for _, route := range c.routeObjects {
		withTLS, plain := forwardedPorts(c.forwarders[route.Ref], tlsClusters)
		for _, b := range route.backends {
			if service := c.service(b.service); service != nil && b.forwarded {
				problems = appendNew(problems, c.checkForwardedBackend(b, service, withTLS, plain)...)
			}
		}
	}
	return problems
}

// forwardedPorts sorts the backends' ports by what they get. That is not known of a TCP listener's.
func forwardedPorts(forwarders []traffic.Forwarder, tlsClusters map[traffic.Cluster]bool) (withTLS, plain []ownedPort) {
	for _, f := range forwarders {
		for _, d := range f.Route.Split {
			parts, ok := d.Cluster.Parts()
			switch {
			case !ok || f.SNI == "":
			case f.EndsTLS && !tlsClusters[d.Cluster]:
				plain = append(plain, ownedPort{parts.Owner, parts.Port})
			default:
				withTLS = append(withTLS, ownedPort{parts.Owner, parts.Port})
			}
		}
	}
	return withTLS, plain
}

func (c *checker) checkForwardedBackend(b backend, service *input.Service, withTLS, plain []ownedPort) []input.Problem {
	i := slices.IndexFunc(service.Ports, func(port input.ServicePort) bool { return b.means(service, port) })
	if i < 0 {
		return nil
	}
	port := service.Ports[i]
	var cause, fix string
	switch says := serviceProtocol(port); {
	case says == plainHTTP && c.isAmong(withTLS, service, port):
		cause = "speaks plain HTTP, but the proxy forwards TLS to it"
		fix = "route to a TLS port, have the listener end TLS, or call this one https if that is what it speaks"
	case says == overTLS && c.isAmong(plain, service, port):
		cause = "speaks TLS, but the proxy ends TLS and forwards plain text"
		fix = "have the listener pass TLS through, ask for TLS to the backend, or rename this port"
	default:
		return nil
	}
	field, name := c.protocolField(service, port)
	cause = fmt.Sprintf("%q says that this port %s", name, cause)
	return []input.Problem{newWarning(service.Ref, PortTLSDiffers, field, cause, fix)}
}
