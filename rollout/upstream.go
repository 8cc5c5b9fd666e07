package rollout

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// upstream is a port of a Service, or of a subset of it, as its EndpointSlices list it.
type upstream struct {
	service  ID
	subset   string
	labels   labelSet
	portName string
	port     int32
	http2    bool
	family   string
}

func newUpstream(backend Backend, service *Service, sp ServicePort) upstream {
	protocol := backend.protocol(sp)
	return upstream{
		service:  service.ID,
		subset:   backend.Subset,
		labels:   newLabelSet(backend.Labels),
		portName: sp.Name,
		port:     sp.Number,
		http2:    protocol == http2 || protocol == byPortName && saysHTTP2(sp.Target),
		family:   service.Family,
	}
}

func (u upstream) cluster(variant string) Cluster {
	owner := Ref{KindService, u.service}
	return ClusterParts{Owner: owner, Group: cmp.Or(u.subset, "-"), Port: strconv.Itoa(int(u.port)), HTTP2: u.http2, Variant: variant}.Cluster()
}

// endpoints are the ready ones or, as with kube-proxy, else those that are terminating and still serve.
func (u upstream) endpoints(v view) []Endpoint {
	ready, terminating := u.listed(v, func(string) bool { return true })
	if len(ready) == 0 {
		return terminating
	}
	return ready
}

// listed gives the endpoints whose pod's name, which may be empty, is wanted.
func (u upstream) listed(v view, wanted func(pod string) bool) (ready, terminating []Endpoint) {
	for _, slice := range ofType[*EndpointSlice](v.under(ownedBy(Ref{KindService, u.service}))) {
		i := slices.IndexFunc(slice.Ports, func(p ContainerPort) bool { return p.Name == u.portName })
		if i < 0 {
			continue
		}
		add := func(to []Endpoint, entries []SliceEndpoint) []Endpoint {
			for _, e := range entries {
				if wanted(e.Pod) && u.selects(v, e.Pod) {
					to = append(to, Endpoint{IP: e.IP, Port: slice.Ports[i].Number, Pod: e.Pod})
				}
			}
			return to
		}
		ready = add(ready, slice.Ready)
		terminating = add(terminating, slice.Draining)
	}
	return u.oneFamily(ready), u.oneFamily(terminating)
}

// oneFamily keeps the endpoints of the Service's first family, if there are any. A dual-stack Service lists each pod twice.
func (u upstream) oneFamily(endpoints []Endpoint) []Endpoint {
	first := cmp.Or(u.family, ipv4)
	if slices.ContainsFunc(endpoints, func(e Endpoint) bool { return familyOf(e.IP) == first }) {
		endpoints = slices.DeleteFunc(endpoints, func(e Endpoint) bool { return familyOf(e.IP) != first })
	}
	return sortEndpoints(endpoints)
}

func (u upstream) selects(v view, podName string) bool {
	if u.labels == "" {
		return true
	}
	pod, ok := v.get(KindPod, podName).(*Pod)
	return ok && u.labels.selects(pod.Labels)
}

// The IP families, as a Service spells them.
const (
	ipv4 = "IPv4"
	ipv6 = "IPv6"
)

func familyOf(ip string) string {
	if strings.Contains(ip, ":") {
		return ipv6
	}
	return ipv4
}
