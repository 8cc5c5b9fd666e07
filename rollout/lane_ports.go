package rollout

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/rollout-xds/rollout-xds/rollout/input"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// protocol is what a backend or its Service says that the pods speak.
type protocol uint8

const (
	// unsaid leaves it to the name of the pod's port.
	unsaid protocol = iota
	http1
	http2
	// tcp is for a forwarder's connections, whatever they carry.
	tcp
)

func servicePortProtocol(port input.ServicePort) protocol {
	switch {
	case saysHTTP2(cmp.Or(port.AppProtocol, port.Name)):
		return http2
	case port.AppProtocol != "":
		return http1
	}
	return unsaid
}

func backendProtocol(backend traffic.Backend, port input.ServicePort) protocol {
	switch {
	case backend.HTTP2:
		return http2
	case backend.HTTP1:
		return http1
	}
	return servicePortProtocol(port)
}

// isHTTP2 takes the name of the pod's port.
func (p protocol) isHTTP2(portName string) bool {
	if p == unsaid {
		return saysHTTP2(portName)
	}
	return p == http2
}

// saysHTTP2 reads a port's name, PROTOCOL[-SUFFIX], or an appProtocol.
func saysHTTP2(name string) bool {
	name = strings.ToLower(strings.TrimPrefix(name, "kubernetes.io/"))
	if strings.HasPrefix(name, "grpc-web") {
		return false
	}
	word, _, _ := strings.Cut(name, "-")
	return word == "grpc" || word == "http2" || word == "h2c"
}

func portText(number int32) string { return strconv.Itoa(int(number)) }
