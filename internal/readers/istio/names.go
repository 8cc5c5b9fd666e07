package istio

import (
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout"
)

const clusterSuffix = ".svc.cluster.local"

// fullHost expands a short name as Istio does: with the namespace of the object that holds it.
func fullHost(host, namespace string) string {
	host = strings.ToLower(host)
	if host == "*" || strings.Contains(host, ".") {
		return host
	}
	return host + "." + namespace + clusterSuffix
}

// serviceID reads NAME.NAMESPACE, with or without .svc and a cluster domain after it.
func serviceID(host string) (rollout.ID, bool) {
	labels := strings.SplitN(host, ".", 4)
	if len(labels) < 2 || len(labels) > 2 && labels[2] != "svc" {
		return rollout.ID{}, false
	}
	return rollout.ID{Namespace: labels[1], Name: labels[0]}, true
}

// GatewayID reads an entry of a VirtualService's gateways, other than mesh.
func GatewayID(name, namespace string) rollout.ID {
	if ns, rest, ok := strings.Cut(name, "/"); ok {
		if ns != "." {
			namespace = ns
		}
		return rollout.ID{Namespace: namespace, Name: rest}
	}
	if labels := strings.Split(name, "."); len(labels) > 1 {
		return rollout.ID{Namespace: labels[1], Name: labels[0]}
	}
	return rollout.ID{Namespace: namespace, Name: name}
}

// covers reports whether every name that host stands for fits pattern.
func covers(pattern, host string) bool {
	suffix, wild := strings.CutPrefix(pattern, "*")
	return pattern == host || wild && strings.HasSuffix(host, suffix)
}

// exported reports whether an object in the namespace own can be seen from the namespace viewer.
func exported(exportTo []string, own, viewer string) bool {
	return len(exportTo) == 0 || slices.ContainsFunc(exportTo, func(to string) bool {
		return to == "*" || to == viewer || to == "." && own == viewer
	})
}

func selects(selector, labels map[string]string) bool {
	for key, want := range selector {
		if have, ok := labels[key]; !ok || have != want {
			return false
		}
	}
	return true
}
