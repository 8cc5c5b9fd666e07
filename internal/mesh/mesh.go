// Package mesh knows the internal names, under which the mesh gateway serves a Service or a Rollout.
//
// The name stock in the namespace shop has the full name stock.shop.svc.cluster.local, and the partial ones
// stock.shop.svc and stock.shop. In one namespace, which the operator chooses, it has the short name stock too.
package mesh

import (
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

const (
	// FullSuffix ends a full name.
	FullSuffix    = ".svc.cluster.local"
	partialSuffix = ".svc"
)

// Gateway is the mesh gateway. The zero one stands for none.
type Gateway struct {
	traffic.Gateway
	// ShortNames is the namespace that has short names, if any. A proxy cannot tell a caller's own.
	ShortNames string
}

// Exists reports whether there is a mesh gateway.
func (g *Gateway) Exists() bool { return g.Name != "" }

// Is reports whether a gateway is this one.
func (g *Gateway) Is(gateway string) bool { return g.Exists() && gateway == g.Name }

// FullName is the longest of the internal names.
func FullName(id input.ID) string { return id.Name + "." + id.Namespace + FullSuffix }

// PartialNames are those that DNS completes.
func PartialNames(id input.ID) []string {
	name := id.Name + "." + id.Namespace
	return []string{name, name + partialSuffix}
}

// Names lists the internal names of a Service or a Rollout.
func (g *Gateway) Names(id input.ID) []string {
	names := append(PartialNames(id), FullName(id))
	// A Rollout's name may have dots, and would then read as that of another namespace.
	if id.Namespace == g.ShortNames && !strings.Contains(id.Name, ".") {
		names = append(names, id.Name)
	}
	return names
}

// Parse says whose internal name a host would be, and is zero if nobody's. Unless InClusterDomain is true of the host,
// it may as well be an ordinary one, such as example.com.
func (g *Gateway) Parse(host string) input.ID {
	host, _ = cutClusterDomain(host)
	if dot := strings.LastIndex(host, "."); dot >= 0 {
		return input.ID{Namespace: host[dot+1:], Name: host[:dot]}
	}
	if g.ShortNames == "" || host == "*" {
		return input.ID{}
	}
	return input.ID{Namespace: g.ShortNames, Name: host}
}

// InClusterDomain reports whether a host lies below NAMESPACE.svc, and so can only be an internal name.
func InClusterDomain(host string) bool {
	_, found := cutClusterDomain(host)
	return found
}

func cutClusterDomain(host string) (rest string, found bool) {
	for _, suffix := range []string{FullSuffix, partialSuffix} {
		before, hasSuffix := strings.CutSuffix(host, suffix)
		if hasSuffix && strings.Contains(before, ".") {
			return before, true
		}
	}
	return host, false
}

// DefaultPort is the port of a Service that a Host header with none means: 80, or else the first.
func DefaultPort(ports []input.ServicePort) int32 {
	const httpPort = 80
	hasHTTPPort := slices.ContainsFunc(ports, func(p input.ServicePort) bool { return p.Number == httpPort })
	if hasHTTPPort || len(ports) == 0 {
		return httpPort
	}
	return ports[0].Number
}
