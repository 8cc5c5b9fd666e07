package gatewayapi

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/rollout-xds/rollout-xds/internal/readers"
	"github.com/rollout-xds/rollout-xds/rollout/traffic"
)

// readRedirect reads a RequestRedirect filter. redirectsOn later settles its port.
func (r *rule) readRedirect(field string, spec *gw.HTTPRequestRedirectFilter) *traffic.Redirect {
	status := ptr.Deref(spec.StatusCode, 302)
	if !slices.Contains([]int{301, 302, 303, 307, 308}, status) {
		r.refuse(field+".statusCode", fmt.Sprintf("%d is not supported", status), "use 301, 302, 303, 307 or 308")
	}
	scheme := ptr.Deref(spec.Scheme, "")
	if spec.Scheme != nil && scheme != "http" && scheme != "https" {
		r.refuse(field+".scheme", fmt.Sprintf("%q is not supported", scheme), "use http or https")
	}
	port := ptr.Deref(spec.Port, 0)
	outOfRange := port < 1 || port > math.MaxUint16
	if spec.Port != nil && outOfRange {
		r.refuse(field+".port", fmt.Sprintf("%d is out of range", port), "use 1 to 65535")
	}
	return &traffic.Redirect{
		Status: uint32(status),
		Scheme: scheme,
		Host:   string(ptr.Deref(spec.Hostname, "")),
		Port:   uint32(port),
		Path:   r.readPathRewrite(field+".path", spec.Path),
	}
}

// redirectsOn settles a redirect's port, and gives a Rule's Policy.Redirect and its OnOwnHost.
//
// The port is the filter's, or else the default of the filter's scheme, or else the listener's. That last one is
// taken as written, without --port-offset, as it is the one that clients call.
func redirectsOn(l *listener, redirect traffic.Redirect) (onAnyHost, onOwnHost *traffic.Redirect) {
	listenerScheme := strings.ToLower(string(l.Protocol))
	listenerPort := uint32(l.Port)
	redirect.Port = cmp.Or(redirect.Port, readers.DefaultPort(redirect.Scheme), listenerPort)
	if redirect.Port != readers.DefaultPort(cmp.Or(redirect.Scheme, listenerScheme)) {
		return &redirect, nil
	}
	// The Location should leave a default port out. But Envoy keeps the port of the request's Host unless it is
	// given a host, and we know the host only if it is exact, or if the filter names one.
	if redirect.Host == "" {
		onOwnHost = new(redirect)
		onOwnHost.Port = 0
	}
	requestHasNoPort := listenerPort == readers.DefaultPort(listenerScheme)
	if redirect.Host != "" || requestHasNoPort {
		redirect.Port = 0
	}
	return &redirect, onOwnHost
}
