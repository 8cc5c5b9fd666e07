package main

import (
	"fmt"
	"time"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// staticConfig is the least that proxies HTTP: one route, one cluster and the router.
const staticConfig = `
admin: {address: {socket_address: {address: %[1]s, port_value: %[5]d}}}
static_resources:
  listeners:
  - address: {socket_address: {address: %[1]s, port_value: %[4]d}}
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: http
          route_config:
            virtual_hosts: [{name: all, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: app}}]}]
          http_filters:
          - {name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}
  clusters:
  - name: app
    load_assignment:
      cluster_name: app
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: %[2]s, port_value: %[3]d}}}}]}]
`

const (
	staticPort      = 21000
	staticAdminPort = 29901
)

// startStatic starts Envoy on a config that listens on the IP address, with the flags that the lab gives ours.
func startStatic(t lab.T, name, ip, host, config string) *requester {
	file := lab.WriteFile(t, lab.TempDir(t), "static.yaml", config)
	envoy := lab.StartProcess(t, lab.Command{
		Name: name, Path: lab.Tool(t, "envoy"), Ready: lab.Answers(fmt.Sprintf("http://%s:%d/ready", ip, staticAdminPort)),
		Args: []string{"-c", file, "--disable-hot-restart", "--concurrency", "1", "--log-level", "warn"},
	})
	return &requester{name: name, envoy: envoy, address: fmt.Sprint(ip, ":", staticPort), host: host}
}

// requestCase sends the same requests to the same pod, through our config and through the static one.
func (b *bench) requestCase() {
	w := b.world("request", 1)
	b.progress("request: %d a sample", b.Rate)
	a := w.apps[0]
	a.deleteRevision(a.promote())
	a.setHosts(a.name, "*.wild")
	replica := b.serveWithoutAccessLog(w)
	defer replica.Kill()
	envoy := replica.StartEnvoy(b.t, lab.EnvoyOptions{SotW: b.Protocol == "sotw"})
	a.stable.answerCheaply(b.t)

	ip := lab.IP(b.t)
	static := startStatic(b.t, "a minimal static config", ip, hostOf(a.name),
		fmt.Sprintf(staticConfig, ip, a.stable.backend.IP, lab.Port, staticPort, staticAdminPort))
	exact := &requester{name: "an exact host", envoy: envoy.Process, address: envoy.Addr, host: hostOf(a.name)}
	wildcard := &requester{name: "a wildcard host", envoy: envoy.Process, address: envoy.Addr, host: hostOf("shop.wild")}
	all := []*requester{static, exact, wildcard}
	if b.RequestParts {
		all = append(all, startCopies(b.t, envoy, a)...)
	}
	var samplers []func()
	for _, r := range all {
		r.connect(b.t)
		samplers = append(samplers, func() { r.sample(b.t, b.Rate) })
	}
	b.takeTurns(func() {
		for _, r := range all {
			r.cpu = nil
		}
	}, samplers...)
	for _, r := range all {
		b.record("request", size{1, 1}, r.name,
			figure{"Envoy's CPU", float64(r.cpu.quantile(0.5)) / float64(time.Microsecond), "µs"},
			figure{"against the static config", r.cpu.pairedOver(static.cpu), "x"}, figure{"samples", float64(len(r.cpu)), ""})
		r.envoy.Kill()
	}
	b.atMost("Envoy's CPU for a request against a minimal static config", exact.cpu.pairedOver(static.cpu), 1.2, "x")
}
