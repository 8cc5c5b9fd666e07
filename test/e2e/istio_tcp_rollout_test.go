package e2e

import (
	"fmt"
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

// istioConnectionRoutes takes a TCP port, a TLS port, and the two destinations of each rule.
const istioConnectionRoutes = `apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: public}
spec:
  selector: {istio: ingressgateway}
  servers:
  - {port: {name: tcp, number: %[1]d, protocol: TCP}, hosts: ["*"]}
  - {port: {name: tls, number: %[2]d, protocol: TLS}, hosts: ["*.test"], tls: {mode: PASSTHROUGH}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: db}
spec:
  gateways: [public]
  hosts: ["*.test"]
  tcp:
  - {match: [{port: %[1]d}], route: [%[3]s]}
  tls:
  - {match: [{port: %[2]d, sniHosts: [unlisted.test]}], route: [%[3]s]}
  - {match: [{port: %[2]d, sniHosts: [db.test]}], route: [%[3]s]}`

// istioConnections takes a tcp and a tls rule through a Rollout's steps. It uses two ports, from tcpPort.
func istioConnections(t *testing.T, l *lab.Lab, ip, router string, tcpPort int) {
	ns := l.Namespace(t)
	tlsPort := tcpPort + 1
	rollout := lab.Rollout{
		Namespace: ns.Name,
		Steps:     []string{lab.Weight(20), lab.Pause},
		Config:    "{hosts: null, gateway: null}",
		Canary: fmt.Sprintf(`{stableService: stable, canaryService: canary, trafficRouting: {managedRoutes: null, istio: {
  virtualService: {name: db, tcpRoutes: [{port: %d}], tlsRoutes: [{port: %d, sniHosts: [db.test]}]}}}}`,
			tcpPort, tlsPort),
	}
	const pair = "{destination: {host: stable}, weight: 100}, {destination: {host: canary}, weight: 0}"
	routes := fmt.Sprintf(istioConnectionRoutes, tcpPort, tlsPort, pair)
	ns.Apply(lab.Service("stable", "app"), lab.Service("canary", "app"), routes)
	before := istioResourceVersions(t, l, ns.Name)
	ns.Apply(lab.Merge(rollout.YAML(), istioRouters[router]))
	app := ns.App("app", "db.test")

	ca := lab.NewAuthority(t)
	address := func(port int) string { return fmt.Sprint(ip, ":", port+21000) }
	unlisted := newConnections(lab.NewClient(t, "unlisted.test", address(tlsPort)).Trusting(ca))
	clients := []lab.Client{
		lab.NewClient(t, "db.test", address(tcpPort)),
		lab.NewClient(t, "db.test", address(tlsPort)).Trusting(ca),
	}
	connections := longLived{}
	// Each step brings new pods, which take no TLS yet. And Argo's own router waits for no proxy.
	awaitAndOpen := func(split lab.Split, version string) {
		t.Helper()
		for _, pod := range ns.Pods(version) {
			pod.ServeTLS(lab.ServerTLS(t, ca.Issue("*.test")))
		}
		for _, client := range clients {
			newConnections(client).Await(split)
			connections.open(t, client, version)
		}
	}

	app.AwaitHealthy()
	awaitAndOpen(lab.All("v1"), "v1")
	load := newConnections(clients[0]).Load()

	app.SetImage("v2")
	app.AwaitPause(1)
	split := lab.Split{"v1": 80, "v2": 20}
	awaitAndOpen(split, "v2")
	connections.expectOpen(t, "at 20%", "v1", "v2")
	if router == "plugin" {
		unlisted.Expect(split)
	} else {
		unlisted.Expect(lab.All("v1"))
	}

	app.Promote()
	app.AwaitHealthy()
	awaitAndOpen(lab.All("v2"), "v2")
	unlisted.Await(lab.All("v2"))
	connections.expectOpen(t, "after the promotion", "v1", "v2")
	load.Stop()
	if after := istioResourceVersions(t, l, ns.Name); (after == before) != (router == "plugin") {
		t.Errorf("resourceVersion went from %s to %s; it must change exactly when the Rollout names Istio", before, after)
	}
}
