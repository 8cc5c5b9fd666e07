package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// forwardRig serves a Rollout in mid-update from files, behind the Gateway "public". Its pods take TLS and plain text.
type forwardRig struct {
	*lab.Files
	t              *testing.T
	ip             string
	stable, canary *lab.Backend
	// The gateway's certificate is from one CA, and the pods' from the other.
	gatewayCA, podCA lab.Authority
}

func startForwardRig(t *testing.T, envoy lab.EnvoyOptions, listeners string, routes ...string) *forwardRig {
	r := &forwardRig{
		t:         t,
		ip:        lab.IP(t),
		stable:    lab.StartBackend(t, "v1"),
		canary:    lab.StartBackend(t, "v2"),
		gatewayCA: lab.NewAuthority(t),
		podCA:     lab.NewAuthority(t),
	}
	pair := r.gatewayCA.Issue("*.shop.test")
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: cert}, stringData: {tls.crt: %q, tls.key: %q}}"
	envoy.Gateway = "default/public"
	envoy.Args = []string{"--drain-time-s", "0"}
	r.Files = lab.StartFiles(t, lab.FilesOptions{
		Serve: lab.ServeOptions{Args: gatewayArgs(r.ip)},
		Envoy: envoy,
		Files: map[string]string{
			"rollout.yaml": forwardedRollout("", 0),
			"routes.yaml":  "---\n" + strings.Join(routes, "\n---\n"),
			"gateway.yaml": publicWith(listeners),
			"rest.yaml": strings.Join([]string{
				fmt.Sprintf(secret, pair.Cert, pair.Key), lab.CAConfigMap("default", "ca", r.podCA),
				lab.Service("stable", "app"), lab.Service("canary", "app"),
				r.stable.Pod("default", "app", "v1"), r.canary.Pod("default", "app", "v2"),
			}, "\n---\n"),
		},
	})
	return r
}

func publicWith(listeners string) string {
	return gatewayObject("Gateway", "public", "gatewayClassName: "+vendorClass+", listeners: ["+listeners+"]")
}

func forwardedRollout(config string, weight int) string {
	const services = "spec: {strategy: {canary: {stableService: stable, canaryService: canary}}}"
	return lab.Merge(midUpdate("{hosts: null, gateway: null, "+config+"}", weight), services)
}

func (r *forwardRig) podsTakeTLS() {
	config := lab.ServerTLS(r.t, r.podCA.Issue("*.shop.test"))
	r.stable.ServeTLS(config)
	r.canary.ServeTLS(config)
}

func (r *forwardRig) address(port int) string { return fmt.Sprint(r.ip, ":", port+gatewayOffset) }

func (r *forwardRig) client(host string, port int) lab.Client {
	return lab.NewClient(r.t, host, r.address(port))
}

func (r *forwardRig) awaitClosed(c lab.Client) {
	r.t.Helper()
	lab.Until(r.t, "the connections of "+c.String()+" to be closed", func() bool {
		_, err := newConnections(c).Do()
		return err != nil
	})
}

func tcpRouteTo(backends string) string {
	return gatewayObject("TCPRoute", "db", "parentRefs: [{name: public}], rules: [{"+backends+"}]")
}

func tlsRouteFor(name string) string {
	const spec = "parentRefs: [{name: public}], hostnames: [%s.shop.test], rules: [{%s}]"
	return gatewayObject("TLSRoute", name, fmt.Sprintf(spec, name, bothServices))
}

const (
	tcpListener = "{name: db, protocol: TCP, port: 5432}"
	// threeOnOnePort pass TLS through, end it for a forwarder, and end it for HTTP.
	threeOnOnePort = `{name: through, protocol: TLS, port: 443, tls: {mode: Passthrough}, hostname: "*.shop.test"},
		{name: ended, protocol: TLS, port: 443, hostname: ended.shop.test, tls: {certificateRefs: [{name: cert}]}},
		{name: web, protocol: HTTPS, port: 443, hostname: www.shop.test, tls: {certificateRefs: [{name: cert}]}}`
)

var bothEnvoys = map[string]lab.EnvoyOptions{"delta": {}, "sotw on the oldest": {SotW: true, Tool: oldestEnvoy}}

func TestTLSRoutesShareAPortWithHTTPS(t *testing.T) {
	t.Parallel()
	web := gatewayObject("HTTPRoute", "web", "parentRefs: [{name: public}], rules: [{"+bothServices+"}]")
	routes := []string{web, tlsRouteFor("db"), tlsRouteFor("ended")}
	for name, envoy := range bothEnvoys {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startForwardRig(t, envoy, threeOnOnePort, routes...)
			r.podsTakeTLS()
			through := r.client("db.shop.test", 443).Trusting(r.podCA)
			ended := r.client("ended.shop.test", 443).Trusting(r.gatewayCA)
			other := r.client("other.shop.test", 443).Trusting(r.podCA)
			all := []lab.Client{through, ended, r.client("www.shop.test", 443).Trusting(r.gatewayCA)}
			connections := longLived{}
			for _, c := range all {
				newConnections(c).Await(lab.All("v1"))
				connections.open(t, c, "v1")
			}
			if got := ended.Send().Received(); got.TLS != nil || got.Header.Get("X-Request-Id") != "" {
				t.Errorf("the pod should get the client's bytes as plain text, and got %+v", got)
			}
			r.awaitClosed(other)

			// Envoy replaces the listener in place for one more name. The other filters must go on taking weights.
			r.Write("routes.yaml", append(routes, tlsRouteFor("other"))...)
			newConnections(other).Await(lab.All("v1"))
			lab.Until(t, "the old listener to go", func() bool { return r.Envoy.Stat(t, "total_filter_chains_draining") == 0 })
			r.Write("rollout.yaml", forwardedRollout("", 100))
			for _, c := range append(all, other) {
				newConnections(c).Await(lab.All("v2"))
			}
			r.Write("routes.yaml", routes...)
			r.awaitClosed(other)
			connections.expectOpen(t, "after a step, and a route that came and went", "v1")

			// The policy holds where the gateway ends TLS. The client's own TLS is not wrapped in more.
			r.Write("policy.yaml", tlsPolicyFor("pods.shop.test", "ca"))
			lab.Until(t, "TLS to the pods", func() bool { return newConnections(ended).Send().Received().TLS != nil })
			if got := newConnections(through).Send().Received().TLS.SNI; got != "db.shop.test" {
				t.Errorf("the pod was asked for %q", got)
			}
			r.Replica.AwaitStatus(t, "default/app", "all up to date")
		})
	}
}

func TestAListenerThatEndsTLSAgreesToNoProtocol(t *testing.T) {
	t.Parallel()
	r := startForwardRig(t, lab.EnvoyOptions{}, threeOnOnePort, tlsRouteFor("ended"))
	r.client("ended.shop.test", 443).Trusting(r.gatewayCA).Await(lab.All("v1"))
	config := &tls.Config{ServerName: "ended.shop.test", NextProtos: []string{"h2"}, InsecureSkipVerify: true}
	conn, err := tls.Dial("tcp", r.address(443), config)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if agreed := conn.ConnectionState().NegotiatedProtocol; agreed != "" {
		t.Errorf("the gateway agreed to %s, which the pods may not speak", agreed)
	}
}

func TestATCPListenerWaitsForNoByte(t *testing.T) {
	t.Parallel()
	r := startForwardRig(t, lab.EnvoyOptions{}, tcpListener, tcpRouteTo(bothServices))
	newConnections(r.client("db", 5432)).Await(lab.All("v1"))
	connected := func() int { return r.Envoy.Stat(t, "/tcp.upstream_cx_total") }
	before := connected()
	// MySQL's and SMTP's servers speak first.
	conn, err := net.Dial("tcp", r.address(5432))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	lab.Until(t, "the pod to be dialled", func() bool { return connected() > before })
	r.Envoy.AwaitLog(`"route":"tcproute/default/db/rules[0]"`)
	r.Envoy.AwaitLog(`"hash":"v1"`)
}

func TestConnectionsOutliveTheirClusterAndTheControlPlane(t *testing.T) {
	t.Parallel()
	for name, envoy := range bothEnvoys {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startForwardRig(t, envoy, tcpListener, tcpRouteTo(bothServices))
			db := r.client("db", 5432)
			newConnections(db).Await(lab.All("v1"))
			connections := longLived{}
			connections.open(t, db, "v1")

			r.Replica.Stop()
			// The policy renames the clusters. A connection has no cookie, and must get a pod all the same.
			r.Write("rollout.yaml", forwardedRollout("backend: {hash: {cookie: session}}", 100))
			r.Replica.Restart()
			newConnections(db).Await(lab.All("v2"))
			connections.open(t, db, "v2")

			r.Write("routes.yaml", tcpRouteTo("backendRefs: [{name: missing, port: 80}]"))
			r.awaitClosed(db)
			lab.Until(t, "the clusters to go", func() bool { return !strings.Contains(r.Envoy.Get(t, "/clusters"), "/tcp") })
			connections.expectOpen(t, "with no cluster", "v1", "v2")
		})
	}
}

func TestAnInvalidBackendClosesOnlyItsShareOfConnections(t *testing.T) {
	t.Parallel()
	r := startForwardRig(t, lab.EnvoyOptions{}, tcpListener,
		tcpRouteTo("backendRefs: [{name: stable, port: 80, weight: 3}, {name: missing, port: 80, weight: 1}]"))
	db := newConnections(r.client("db", 5432))
	lab.Until(t, "an answer", func() bool {
		_, err := db.Do()
		return err == nil
	})
	const n = 200
	closed := 0
	for range n {
		if _, err := db.Do(); err != nil {
			closed++
		}
	}
	if !lab.Plausible(closed, n, 0.25) {
		t.Errorf("%d of %d connections were closed, want a quarter", closed, n)
	}
}

func TestAConnectionThatMeetsADeadPodTriesTheNext(t *testing.T) {
	t.Parallel()
	r := startForwardRig(t, lab.EnvoyOptions{}, tcpListener, tcpRouteTo(bothServices))
	dead := lab.StartBackend(t, "v1")
	dead.Close()
	r.Write("dead.yaml", dead.Pod("default", "app", "v1"))
	lab.Until(t, "the dead pod", func() bool { return strings.Contains(r.Envoy.Get(t, "/clusters"), "::"+dead.IP+":") })
	r.Replica.AwaitStatus(t, "default/app", "all up to date")
	// One at a time, as round robin could give one of several the dead pod at each try.
	for range 10 {
		newConnections(r.client("db", 5432)).Send()
	}
	if r.Envoy.Stat(t, "/tcp.upstream_cx_connect_fail") == 0 {
		t.Error("no connection met the dead pod")
	}
}

// The manual warns of this.
func TestEachTryToConnectDrawsFromTheSplitAnew(t *testing.T) {
	t.Parallel()
	r := startForwardRig(t, lab.EnvoyOptions{}, tcpListener, tcpRouteTo(bothServices))
	r.Write("rollout.yaml", forwardedRollout("", 50))
	db := newConnections(r.client("db", 5432))
	db.Await(lab.Split{"v1": 50, "v2": 50})
	r.canary.Close()
	const n = 200
	counts := db.Sample(n)
	if !lab.Plausible(counts.Failed, n, 0.5*0.5*0.5) {
		t.Errorf("got %v, want an eighth to meet the dead canary three times", counts)
	}
}

func TestAProxyWithATCPListenerIsReadyOnceThatIsOpen(t *testing.T) {
	t.Parallel()
	for name, listeners := range map[string]string{
		"alone":       tcpListener,
		"beside HTTP": tcpListener + ", {name: http, protocol: HTTP, port: 80}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startForwardRig(t, lab.EnvoyOptions{}, listeners, tcpRouteTo(bothServices))
			start := func() (*lab.Envoy, lab.Client) {
				stats := lab.IP(t) + ":29902"
				options := lab.EnvoyOptions{Gateway: "default/public", BootstrapArgs: []string{"--stats-address", stats}}
				return r.Replica.StartEnvoy(t, options), lab.NewClient(t, "proxy", stats).Path("/ready")
			}
			r.Envoy.Kill()
			taken, err := net.Listen("tcp", r.address(5432))
			if err != nil {
				t.Fatal(err)
			}
			envoy, probe := start()
			probe.AwaitStatus(http.StatusServiceUnavailable)
			if body := probe.Send().Body; !strings.Contains(body, "rejected") {
				t.Errorf("/ready says %q", body)
			}
			envoy.Kill()
			_ = taken.Close()

			envoy, probe = start()
			probe.AwaitStatus(http.StatusOK)
			newConnections(r.client("db", 5432)).Expect(lab.All("v1"))
			if runtime := envoy.Get(t, "/runtime"); !strings.Contains(runtime, "rollout-xds.starting") {
				t.Errorf("later probes would still run the script: %s", runtime)
			}
		})
	}
}
