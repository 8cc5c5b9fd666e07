package rollout

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/rollout-xds/rollout-xds/internal/catalog"
	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// clusterPods is a cluster, with the endpoints that it could have.
type clusterPods struct {
	name               traffic.Cluster
	policy             policyID
	ready, terminating []traffic.Endpoint
	// selected counts the ready pods that have the filter's labels, with or without its port.
	selected int
	// lastResort is set once a lane has found no ready endpoint in any of its clusters.
	lastResort bool
}

// serving are the endpoints that the proxies get.
func (c *clusterPods) serving() []traffic.Endpoint {
	if c.lastResort && len(c.ready) == 0 {
		return c.terminating
	}
	return c.ready
}

func (c *clusterPods) inPlan() traffic.Endpoints {
	return traffic.Endpoints{Cluster: c.name, Ready: c.serving(), Policy: c.policy.inPlan()}
}

type filteredRevision struct {
	group  string
	filter podFilter
}

// clusterOf gives a revision's cluster for a filter, with the pods that pass it and have its port.
func (d *deriver) clusterOf(rev *revision, filter podFilter) *clusterPods {
	key := filteredRevision{rev.Group, filter}
	if d.clusters[key] == nil {
		d.clusters[key] = d.newCluster(rev, filter)
	}
	return d.clusters[key]
}

func (d *deriver) newCluster(rev *revision, filter podFilter) *clusterPods {
	port := rev.findPort(filter.port, d.template)
	ready := filter.apply(rev.ready, port, rev.Version)
	terminating := filter.apply(rev.terminating, port, rev.Version)
	differences := string(filter.labels)
	if ready.secondIP || terminating.secondIP {
		differences += filter.family
	}
	policy := d.policyOf(rev, filter)
	parts := traffic.ClusterParts{
		Owner:   d.rollout.Ref,
		Group:   rev.Group,
		Port:    cmp.Or(filter.port, portText(port.Number)),
		HTTP2:   filter.protocol.isHTTP2(cmp.Or(port.Name, filter.port)),
		TCP:     filter.protocol == tcp,
		Variant: variant(differences),
		Policy:  policy.value().Hash(),
	}
	return &clusterPods{
		name:        parts.Cluster(),
		policy:      policy,
		ready:       ready.endpoints,
		terminating: terminating.endpoints,
		selected:    ready.selected,
	}
}

// policyOf ejects no pod of a canary that the guard judges. The guard sees only tries, and would take the
// canary for healthy once its failing pods got none.
func (d *deriver) policyOf(rev *revision, filter podFilter) policyID {
	policy := filter.policy.withAccounts(rev.accounts)
	// The role would not do: a blue-green revision is still judged once it is active.
	status := &d.rollout.Status
	isCanary := rev.Group == status.CurrentPodHash && status.StableRS != "" && status.StableRS != rev.Group
	if !isCanary || d.binding.profile.Config.Guard == nil || filter.protocol == tcp {
		return policy
	}
	judged := policy.value()
	judged.Ejection = traffic.Ejection{Off: true}
	return newPolicyID(judged)
}

type filteredPods struct {
	endpoints []traffic.Endpoint
	// selected counts the pods that have the labels.
	selected int
	// secondIP says that a dual-stack pod is reached at its other address.
	secondIP bool
}

// apply takes the port that the revision declares for the filter.
func (f podFilter) apply(pods []*input.Pod, declared input.ContainerPort, version string) filteredPods {
	var out filteredPods
	needsIdentity := f.policy.tls().IsIstio()
	for _, pod := range pods {
		if !f.labels.selects(pod.Labels) {
			continue
		}
		out.selected++
		port := declared
		if port.Number == 0 && f.port != "" {
			// A Service may name the port of an injected sidecar.
			port, _ = catalog.FindPort(catalog.PortsOf(pod.Containers), f.port)
		}
		ip := pod.IP
		if pod.SecondIP != "" && valid.FamilyOf(pod.SecondIP) == f.family {
			ip = pod.SecondIP
			out.secondIP = true
		}
		if port.Number == 0 {
			continue
		}
		endpoint := traffic.Endpoint{IP: ip, Port: port.Number, Pod: pod.Name, Version: version}
		if needsIdentity {
			endpoint = withIdentity(endpoint, pod)
		}
		out.endpoints = append(out.endpoints, endpoint)
	}
	out.endpoints = sortEndpoints(out.endpoints)
	return out
}

// findPort gives no number for a name that the revision does not declare.
func (rev *revision) findPort(target string, template input.Template) input.ContainerPort {
	own := catalog.PortsOf(rev.containers)
	port, declared := catalog.FindPort(own, target)
	if !declared {
		port = renamedPort(own, target, template)
	}
	if n, err := strconv.ParseUint(target, 10, 16); err == nil {
		port.Number = int32(n)
	}
	return port
}

// renamedPort covers an update that renames a port, or is the first to declare it: an older revision then has the
// current template's port under another name, or declares none at all.
func renamedPort(own []input.ContainerPort, target string, template input.Template) input.ContainerPort {
	current, ok := catalog.FindPort(catalog.PortsOf(template.Containers), target)
	if !ok {
		return input.ContainerPort{}
	}
	if _, sameNumber := catalog.FindPort(own, portText(current.Number)); sameNumber || len(own) == 0 {
		return current
	}
	return input.ContainerPort{}
}

// sortEndpoints also drops repeated addresses.
func sortEndpoints(endpoints []traffic.Endpoint) []traffic.Endpoint {
	slices.SortFunc(endpoints, func(a, b traffic.Endpoint) int {
		return cmp.Or(cmp.Compare(a.IP, b.IP), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Pod, b.Pod))
	})
	return slices.CompactFunc(endpoints, func(a, b traffic.Endpoint) bool { return a.IP == b.IP && a.Port == b.Port })
}
