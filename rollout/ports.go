package rollout

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// port is a pod's port as a rule asks for it. Each revision resolves it for itself, so an update may move it.
type port struct {
	// target is a name, a number, or empty for the first that the template declares.
	target   string
	protocol protocol
}

type protocol uint8

const (
	byPortName protocol = iota
	http1
	http2
)

func (p port) compare(other port) int {
	return cmp.Or(cmp.Compare(p.target, other.target), cmp.Compare(p.protocol, other.protocol))
}

// saysHTTP2 reads a port's name, PROTOCOL[-SUFFIX], or an appProtocol.
func saysHTTP2(name string) bool {
	name = strings.ToLower(strings.TrimPrefix(name, "kubernetes.io/"))
	word, _, _ := strings.Cut(name, "-")
	return (word == "grpc" || word == "http2" || word == "h2c") && !strings.HasPrefix(name, "grpc-web")
}

func (p ServicePort) protocol() protocol {
	switch {
	case saysHTTP2(cmp.Or(p.AppProtocol, p.Name)):
		return http2
	case p.AppProtocol != "":
		return http1
	}
	return byPortName
}

func portsOf(containers []Container) []ContainerPort {
	var ports []ContainerPort
	for _, c := range containers {
		ports = append(ports, c.Ports...)
	}
	return ports
}

func (p ContainerPort) number() string { return strconv.Itoa(int(p.Number)) }

// findPort looks a target up among the declared ports.
func findPort(ports []ContainerPort, target string) (ContainerPort, bool) {
	i := slices.IndexFunc(ports, func(p ContainerPort) bool { return target == "" || p.Name == target || p.number() == target })
	if i < 0 {
		return ContainerPort{}, false
	}
	return ports[i], true
}

// endpoints gives the revision's cluster for a port, with the ready pods that have that port.
func (rev *revision) endpoints(owner Ref, p port, template Template) Endpoints {
	own := portsOf(rev.containers)
	declared, ok := findPort(own, p.target)
	if !ok {
		// An update may rename the port, or be the first to declare it.
		if current, ok := findPort(portsOf(template.Containers), p.target); ok {
			if _, same := findPort(own, current.number()); same || len(own) == 0 {
				declared = current
			}
		}
	}
	if n, err := strconv.ParseUint(p.target, 10, 16); err == nil {
		declared.Number = int32(n)
	}
	h2 := p.protocol == http2 || p.protocol == byPortName && saysHTTP2(cmp.Or(declared.Name, p.target))
	out := Endpoints{Cluster: ClusterParts{owner, rev.Group, cmp.Or(p.target, declared.number()), h2}.Cluster()}
	for _, pod := range rev.ready {
		at := declared
		if at.Number == 0 && p.target != "" {
			// A Service may name the port of an injected sidecar.
			at, _ = findPort(portsOf(pod.Containers), p.target)
		}
		if at.Number != 0 {
			out.Ready = append(out.Ready, Endpoint{pod.IP, at.Number, pod.Name, rev.Version})
		}
	}
	out.Ready = sortEndpoints(out.Ready)
	return out
}

func sortEndpoints(ready []Endpoint) []Endpoint {
	slices.SortFunc(ready, func(a, b Endpoint) int {
		return cmp.Or(cmp.Compare(a.IP, b.IP), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Pod, b.Pod))
	})
	return slices.CompactFunc(ready, func(a, b Endpoint) bool { return a.IP == b.IP && a.Port == b.Port })
}

// upstream is a cluster of a Service that is not a Rollout's.
type upstream struct {
	portName string
	// labels are the subset's, if any.
	labels map[string]string
}

func (u upstream) endpoints(v view) []Endpoint {
	var v4, v6 []Endpoint
	for _, slice := range ofType[*EndpointSlice](v.under(ownedBy(v.reader))) {
		i := slices.IndexFunc(slice.Ports, func(p ContainerPort) bool { return p.Name == u.portName })
		for _, e := range slice.Ready {
			if i < 0 || !u.selects(v, e.Pod) {
				continue
			}
			if endpoint := (Endpoint{IP: e.IP, Port: slice.Ports[i].Number, Pod: e.Pod}); strings.Contains(e.IP, ":") {
				v6 = append(v6, endpoint)
			} else {
				v4 = append(v4, endpoint)
			}
		}
	}
	// A dual-stack Service lists each pod twice.
	if v4 == nil {
		return sortEndpoints(v6)
	}
	return sortEndpoints(v4)
}

func (u upstream) selects(v view, podName string) bool {
	if len(u.labels) == 0 {
		return true
	}
	pod, ok := v.get(KindPod, podName).(*Pod)
	return ok && fits(u.labels, pod.Labels)
}
