package rollout

import (
	"cmp"
	"slices"

	"github.com/rollout-xds/rollout-xds/internal/valid"
	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// serviceBackend is a port of a Service, or of a subset of it, whose endpoints come from its EndpointSlices.
// A Rollout's own endpoints come from its pods instead.
type serviceBackend struct {
	service  input.ID
	subset   string
	labels   labelSet
	portName string
	port     int32
	http2    bool
	tcp      bool
	family   string
	policy   policyID
}

func newServiceBackend(backend traffic.Backend, service *input.Service, port input.ServicePort) serviceBackend {
	return serviceBackend{
		service:  service.ID,
		subset:   backend.Subset,
		labels:   newLabelSet(backend.Labels),
		portName: port.Name,
		port:     port.Number,
		http2:    backendProtocol(backend, port).isHTTP2(port.Target),
		family:   service.Family,
		policy:   newPolicyID(backend.Policy),
	}
}

// overTCP leaves the zero value as it is.
func (s serviceBackend) overTCP() serviceBackend {
	s.tcp = s != serviceBackend{}
	s.http2 = false
	return s
}

func (s serviceBackend) cluster(variant string) traffic.Cluster {
	parts := traffic.ClusterParts{
		Owner:   serviceRef(s.service),
		Group:   cmp.Or(s.subset, "-"),
		Port:    portText(s.port),
		HTTP2:   s.http2,
		TCP:     s.tcp,
		Variant: variant,
		Policy:  s.policy.value().Hash(),
	}
	return parts.Cluster()
}

// endpoints are the ready ones or, as with kube-proxy, else those that are terminating and still serve.
func (s serviceBackend) endpoints(v view) traffic.Endpoints {
	ready, terminating := s.listed(v, func(string) bool { return true })
	s.policy = s.policy.withAccounts(accountsOf(ready, terminating))
	if len(ready) == 0 {
		ready = terminating
	}
	return traffic.Endpoints{Cluster: s.cluster(variant(string(s.labels))), Ready: ready, Policy: s.policy.inPlan()}
}

// listed gives the endpoints that are wanted. That test gets their pod's name, which may be empty.
func (s serviceBackend) listed(v view, wanted func(pod string) bool) (ready, terminating []traffic.Endpoint) {
	for _, slice := range ofType[*input.EndpointSlice](v.ownedBy(serviceRef(s.service))) {
		i := slices.IndexFunc(slice.Ports, func(p input.ContainerPort) bool { return p.Name == s.portName })
		if i < 0 {
			continue
		}
		add := func(to []traffic.Endpoint, entries []input.SliceEndpoint) []traffic.Endpoint {
			for _, e := range entries {
				if !wanted(e.Pod) {
					continue
				}
				if endpoint, ok := s.admit(v, traffic.Endpoint{IP: e.IP, Port: slice.Ports[i].Number, Pod: e.Pod}); ok {
					to = append(to, endpoint)
				}
			}
			return to
		}
		ready = add(ready, slice.Ready)
		terminating = add(terminating, slice.Draining)
	}
	return s.oneFamily(ready), s.oneFamily(terminating)
}

// oneFamily keeps the endpoints of the Service's first IP family, if there are any. A dual-stack Service lists
// each pod twice.
func (s serviceBackend) oneFamily(endpoints []traffic.Endpoint) []traffic.Endpoint {
	first := cmp.Or(s.family, valid.IPv4)
	if slices.ContainsFunc(endpoints, func(e traffic.Endpoint) bool { return valid.FamilyOf(e.IP) == first }) {
		endpoints = slices.DeleteFunc(endpoints, func(e traffic.Endpoint) bool { return valid.FamilyOf(e.IP) != first })
	}
	return sortEndpoints(endpoints)
}

// admit looks at an endpoint's pod, where that matters. A pod that is not seen yet is then left out: it may be
// outside the subset, or have a sidecar.
func (s serviceBackend) admit(v view, e traffic.Endpoint) (traffic.Endpoint, bool) {
	needsIdentity := e.Pod != "" && s.policy.tls().IsIstio()
	if s.labels == "" && !needsIdentity {
		return e, true
	}
	pod, seen := v.get(input.KindPod, e.Pod).(*input.Pod)
	if !seen || !s.labels.selects(pod.Labels) {
		return e, false
	}
	if needsIdentity {
		e = withIdentity(e, pod)
	}
	return e, true
}
