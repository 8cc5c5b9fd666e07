package rollout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/rollout/input"
)

// foreignCluster holds what a lane's Services list beside the Rollout's pods, such as a Deployment's.
func (d *deriver) foreignCluster(spec laneSpec) *clusterPods {
	services := slices.Compact([]serviceBackend{spec.stable.foreign, spec.canary.foreign})
	services = slices.DeleteFunc(services, func(s serviceBackend) bool { return s == serviceBackend{} })
	c := &clusterPods{}
	for _, service := range services {
		service.policy = services[0].policy // They share one cluster.
		ready, terminating := service.listed(d.view, func(pod string) bool { return d.isForeign(pod, spec) })
		c.ready = append(c.ready, ready...)
		c.terminating = append(c.terminating, terminating...)
	}
	if len(c.ready) == 0 && len(c.terminating) == 0 {
		return c
	}
	c.ready = sortEndpoints(c.ready)
	c.terminating = sortEndpoints(c.terminating)
	// The name is that of a Service's cluster, so that no request to these counts as the Rollout's.
	named := services[0]
	named.policy = named.policy.withAccounts(accountsOf(c.ready, c.terminating))
	c.name = named.cluster(foreignVariant(d.rollout.Name, services, spec))
	c.policy = named.policy
	return c
}

// These texts are hashed into cluster names. An edit of them would replace those clusters on every proxy.
const (
	foreignFormat = "%s []rollout.upstream{%s} %q %t"
	serviceFormat = "rollout.upstream{service:rollout.ID{Namespace:%q, Name:%q}, " +
		"subset:%q, labels:%q, portName:%q, port:%d, http2:%t, family:%q}"
)

// foreignVariant covers all that decides which endpoints are foreign.
func foreignVariant(rollout string, services []serviceBackend, spec laneSpec) string {
	var texts []string
	for _, s := range services {
		texts = append(texts, fmt.Sprintf(serviceFormat,
			s.service.Namespace, s.service.Name, s.subset, string(s.labels), s.portName, s.port, s.http2, s.family))
	}
	pinned := spec.side == catalog.PinnedSide
	return variant(fmt.Sprintf(foreignFormat, rollout, strings.Join(texts, ", "), spec.excluded, pinned))
}

// isForeign takes the name of an endpoint's pod, which is empty if it has none.
func (d *deriver) isForeign(name string, spec laneSpec) bool {
	if name == "" {
		return true
	}
	if d.isOwnPod(name) {
		return false
	}
	// A pod that is not seen yet may be the canary's, whose EndpointSlice came first.
	pod, seen := d.view.get(input.KindPod, name).(*input.Pod)
	if !seen || spec.excluded.anySelects(pod.Labels) {
		return false
	}
	// A Service that pins a hash means those pods, whoever owns them.
	return pod.Labels[input.HashLabel] == "" || spec.side == catalog.PinnedSide
}

func (d *deriver) isOwnPod(name string) bool {
	if d.ownPods == nil {
		d.ownPods = map[string]bool{}
		for _, rev := range d.revisions {
			for _, pod := range rev.pods {
				d.ownPods[pod.Name] = true
			}
		}
	}
	return d.ownPods[name]
}
