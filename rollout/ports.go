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

func (b Backend) protocol(p ServicePort) protocol {
	switch {
	case b.HTTP2:
		return http2
	case b.HTTP1:
		return http1
	}
	return p.protocol()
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
