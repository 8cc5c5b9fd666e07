package inspect

import (
	"slices"
	"strconv"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// ownedPort is a port of a Service, or of a Rollout's pods, as the names of clusters have it.
type ownedPort struct {
	owner input.Ref
	port  string
}

// tlsClusters are those whose pods end TLS themselves.
func (s *simulation) tlsClusters() map[traffic.Cluster]bool {
	clusters := map[traffic.Cluster]bool{}
	for _, gateway := range s.Gateways() {
		for _, e := range s.Plan(gateway.Name).Endpoints {
			clusters[e.Cluster] = e.Policy != nil && e.Policy.TLS.Mode == traffic.OwnTLS
		}
	}
	return clusters
}

// portsWithTLS are those to which an object's routes send TLS.
func (c *portChecker) portsWithTLS(source input.Ref) []ownedPort {
	var ports []ownedPort
	add := func(cluster traffic.Cluster) {
		if parts, ok := cluster.Parts(); ok && c.tlsClusters[cluster] {
			ports = append(ports, ownedPort{parts.Owner, parts.Port})
		}
	}
	for _, route := range c.servedRoutes[source] {
		for _, destination := range route.Split {
			add(destination.Cluster)
		}
		for _, mirror := range route.Mirrors {
			add(mirror.Cluster)
		}
		if route.Policy.Auth != nil {
			add(route.Policy.Auth.Cluster)
		}
	}
	return ports
}

// isAmong reports whether a Service's port, or the Rollout's port behind it, is one of those.
func (c *checker) isAmong(ports []ownedPort, service *input.Service, port input.ServicePort) bool {
	if slices.Contains(ports, ownedPort{service.Ref, strconv.Itoa(int(port.Number))}) {
		return true
	}
	return slices.ContainsFunc(c.rolloutsBehind(service.ID), func(r *input.Rollout) bool {
		return slices.Contains(ports, ownedPort{r.Ref, port.Target})
	})
}
