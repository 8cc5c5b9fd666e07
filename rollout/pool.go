package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

// podFilter picks some of a revision's pods, and says how to reach them.
type podFilter struct {
	port port
	// labels are those that not every pod of the Rollout is bound to have.
	labels labelSet
	// family is the Service's, if there is one.
	family string
}

// pool is a cluster, with the endpoints that it could have.
type pool struct {
	cluster            Cluster
	ready, terminating []Endpoint
	// selected counts the ready pods that have the labels, with or without the port.
	selected int
	// lastResort is set once a lane has found no ready endpoint anywhere.
	lastResort bool
}

func (p *pool) endpoints() Endpoints {
	if p.lastResort && len(p.ready) == 0 {
		return Endpoints{p.cluster, p.terminating}
	}
	return Endpoints{p.cluster, p.ready}
}

// pool gives the revision's cluster for a filter, with the pods that pass it and have its port.
func (rev *revision) pool(owner Ref, f podFilter, template Template) *pool {
	declared := rev.findPort(f.port.target, template)
	out := &pool{}
	family := ""
	endpointsOf := func(pods []*Pod) (endpoints []Endpoint, selected int) {
		for _, pod := range pods {
			if !f.labels.selects(pod.Labels) {
				continue
			}
			selected++
			at := declared
			if at.Number == 0 && f.port.target != "" {
				// A Service may name the port of an injected sidecar.
				at, _ = findPort(portsOf(pod.Containers), f.port.target)
			}
			ip := pod.IP
			if pod.SecondIP != "" && familyOf(pod.SecondIP) == f.family {
				ip = pod.SecondIP
				family = f.family
			}
			if at.Number != 0 {
				endpoints = append(endpoints, Endpoint{ip, at.Number, pod.Name, rev.Version})
			}
		}
		return sortEndpoints(endpoints), selected
	}
	out.ready, out.selected = endpointsOf(rev.ready)
	out.terminating, _ = endpointsOf(rev.terminating)
	out.cluster = ClusterParts{
		Owner:   owner,
		Group:   rev.Group,
		Port:    cmp.Or(f.port.target, declared.number()),
		HTTP2:   f.port.protocol == http2 || f.port.protocol == byPortName && saysHTTP2(cmp.Or(declared.Name, f.port.target)),
		Variant: variant(string(f.labels) + family),
	}.Cluster()
	return out
}

// findPort has no number for a target that the revision does not declare.
func (rev *revision) findPort(target string, template Template) ContainerPort {
	own := portsOf(rev.containers)
	declared, ok := findPort(own, target)
	if !ok {
		// An update may rename the port, or be the first to declare it.
		if current, ok := findPort(portsOf(template.Containers), target); ok {
			if _, same := findPort(own, current.number()); same || len(own) == 0 {
				declared = current
			}
		}
	}
	if n, err := strconv.ParseUint(target, 10, 16); err == nil {
		declared.Number = int32(n)
	}
	return declared
}

// foreignPool holds what a lane's Services list beside the Rollout's pods, such as a Deployment's.
func (d *deriver) foreignPool(spec laneSpec) *pool {
	sources := slices.Compact([]upstream{spec.stable.foreign, spec.canary.foreign})
	sources = slices.DeleteFunc(sources, func(u upstream) bool { return u == upstream{} })
	out := &pool{}
	for _, source := range sources {
		ready, terminating := source.listed(d.view, func(pod string) bool { return d.isForeign(pod, spec) })
		out.ready = append(out.ready, ready...)
		out.terminating = append(out.terminating, terminating...)
	}
	if len(out.ready)+len(out.terminating) == 0 {
		return out
	}
	out.ready = sortEndpoints(out.ready)
	out.terminating = sortEndpoints(out.terminating)
	// The name is that of a Service's cluster, so that no request to these counts as the Rollout's.
	out.cluster = sources[0].cluster(variant(fmt.Sprintf("%s %#v %q %t", d.rollout.Name, sources, spec.taken, spec.side == pinnedSide)))
	return out
}

func (d *deriver) isForeign(name string, spec laneSpec) bool {
	if name == "" {
		return true
	}
	if d.ownPods == nil {
		d.ownPods = map[string]bool{}
		for _, rev := range d.revisions {
			for _, pod := range rev.pods {
				d.ownPods[pod.Name] = true
			}
		}
	}
	if d.ownPods[name] {
		return false
	}
	// A pod that is not seen yet may be the canary's, whose slice came first.
	pod, seen := d.view.get(KindPod, name).(*Pod)
	if !seen || spec.taken.anySelects(pod.Labels) {
		return false
	}
	// A Service that pins a hash means those pods, whoever owns them.
	return pod.Labels[HashLabel] == "" || spec.side == pinnedSide
}

func sortEndpoints(ready []Endpoint) []Endpoint {
	slices.SortFunc(ready, func(a, b Endpoint) int {
		return cmp.Or(cmp.Compare(a.IP, b.IP), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Pod, b.Pod))
	})
	return slices.CompactFunc(ready, func(a, b Endpoint) bool { return a.IP == b.IP && a.Port == b.Port })
}
