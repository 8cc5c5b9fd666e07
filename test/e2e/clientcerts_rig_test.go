package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/internal/certs"
	"github.com/rollout-xds/rollout-xds/test/lab"
)

const (
	// noAnswer is the status of a connection that is refused or closed.
	noAnswer = 0

	verifiedHeader   = "X-Forwarded-Client-Cert"
	unverifiedHeader = "X-Envoy-Unverified-Client-Cert"
)

// slowDrain keeps the connections of a replaced filter chain open, so that a test can go on using them.
var slowDrain = []string{"--drain-time-s", "100000000"}

// httpsRig is a gateway with HTTPS ports, and the Services a and b.
type httpsRig struct {
	*lab.Files
	t  *testing.T
	ip string
}

func startHTTPSRig(t *testing.T, o lab.FilesOptions) httpsRig {
	t.Helper()
	ip := lab.IP(t)
	o.Serve.Args = append(gatewayArgs(ip), o.Serve.Args...)
	o.Files["backends.yaml"] = istioBackends(t, "a", "b")
	return httpsRig{lab.StartFiles(t, o), t, ip}
}

func (r httpsRig) visitor(port int, sni string, own certs.Pair) lab.Visitor {
	return lab.Visitor{Addr: fmt.Sprintf("%s:%d", r.ip, port+gatewayOffset), SNI: sni, Own: own}
}

// getter is a Visitor or a Visit.
type getter interface {
	Get(host string, headers ...string) lab.Response
}

func (r httpsRig) await(client getter, host string, want int) {
	r.t.Helper()
	lab.Await(r.t, fmt.Sprint("the status ", want, " for ", host), func() error {
		if got := client.Get(host); got.Status != want {
			return fmt.Errorf("it is %d: %.80s", got.Status, got.Body)
		}
		return nil
	})
}

func (r httpsRig) expect(what string, client getter, host string, want int, headers ...string) lab.Response {
	r.t.Helper()
	got := client.Get(host, headers...)
	if got.Status != want {
		r.t.Errorf("%s, Host %s: got %d %.80q, want %d", what, host, got.Status, got.Body, want)
	}
	for name := range got.Received().Header {
		if strings.HasPrefix(name, "X-Envoy-Rollout-") {
			r.t.Errorf("%s: the pod got the header %s", what, name)
		}
	}
	return got
}

// serverSecret has a key pair of a CA that no client has, and more keys in flow style.
func serverSecret(t *testing.T, namespace, name, more string) string {
	pair := lab.NewAuthority(t).Issue("server.test")
	const format = "{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s}, " +
		"stringData: {tls.crt: %q, tls.key: %q, %s}}"
	return fmt.Sprintf(format, namespace, name, pair.Cert, pair.Key, more)
}

// httpsListeners are for these hosts, each on port 443 unless it ends in another. "*" has no hostname.
func httpsListeners(hosts ...string) string {
	var listeners []string
	for _, written := range hosts {
		host, port, hasPort := strings.Cut(written, ":")
		if !hasPort {
			port = "443"
		}
		name := strings.ReplaceAll(host, "*", "any") + port
		listener := "{name: " + name + ", protocol: HTTPS, tls: {certificateRefs: [{name: cert}]}, port: " + port
		if host != "*" {
			listener += ", hostname: '" + host + "'"
		}
		listeners = append(listeners, listener+"}")
	}
	return "gatewayClassName: " + vendorClass + ", listeners: [" + strings.Join(listeners, ", ") + "]"
}

func routeToA(name, hostnames string) string {
	return gatewayObject("HTTPRoute", name,
		"parentRefs: [{name: public}], hostnames: ["+hostnames+"], rules: [{backendRefs: [{name: a, port: 80}]}]")
}
