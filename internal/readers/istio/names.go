package istio

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/rollout-xds/rollout-xds/internal/hostname"
	"github.com/rollout-xds/rollout-xds/internal/mesh"
	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

const (
	// meshName is the gateway name that stands for sidecars.
	meshName = "mesh"
	// rootNamespace holds the objects that apply to the whole mesh.
	rootNamespace = "istio-system"

	// These two stand for namespaces in exportTo, and before the slash of a server's host or a Gateway's name.
	allNamespaces = "*"
	ownNamespace  = "."
)

// fullHost expands a short name as Istio does: with the namespace of the object that holds it.
func fullHost(host, namespace string) string {
	host = strings.ToLower(host)
	if host == hostname.Any || strings.Contains(host, ".") {
		return host
	}
	return mesh.FullName(input.ID{Namespace: namespace, Name: host})
}

// checkHost reports whether a host is valid, and adds an error if it is not.
func checkHost(problems *readers.Collector, field, host string) bool {
	if hostname.Valid(host) {
		return true
	}
	cause := fmt.Sprintf("%q is not a host name", host)
	problems.Fail(InvalidIstioField, field, cause, "use a name such as shop.example.com, *.example.com or *")
	return false
}

// serviceID reads NAME.NAMESPACE, with or without .svc and a cluster domain after it.
func serviceID(host string) (input.ID, bool) {
	parts := strings.SplitN(host, ".", 4)
	otherDomain := len(parts) > 2 && parts[2] != "svc"
	if len(parts) < 2 || otherDomain {
		return input.ID{}, false
	}
	return input.ID{Namespace: parts[1], Name: parts[0]}, true
}

// ServiceOfHost reads a destination's host. It is zero for one outside the cluster.
func ServiceOfHost(host, namespace string) input.ID {
	id, _ := serviceID(fullHost(host, namespace))
	return id
}

// GatewayID reads an entry of a VirtualService's gateways, other than mesh.
func GatewayID(name, namespace string) input.ID {
	if prefix, rest, ok := strings.Cut(name, "/"); ok {
		if prefix != ownNamespace {
			namespace = prefix
		}
		return input.ID{Namespace: namespace, Name: rest}
	}
	if parts := strings.Split(name, "."); len(parts) > 1 {
		return input.ID{Namespace: parts[1], Name: parts[0]}
	}
	return input.ID{Namespace: namespace, Name: name}
}

// ExportedToAll reports whether every namespace can see an object.
func ExportedToAll(exportTo []string) bool {
	return len(exportTo) == 0 || slices.Contains(exportTo, allNamespaces)
}

// exported reports whether an object in the namespace own can be seen from the namespace viewer.
func exported(exportTo []string, own, viewer string) bool {
	if ExportedToAll(exportTo) || slices.Contains(exportTo, viewer) {
		return true
	}
	return own == viewer && slices.Contains(exportTo, ownNamespace)
}

// selects tests one of Istio's selectors, which have only matchLabels. An empty one selects everything.
func selects(matchLabels, have map[string]string) bool {
	return labels.ValidatedSetSelector(matchLabels).Matches(labels.Set(have))
}
