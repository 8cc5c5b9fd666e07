//go:build system

package page

import (
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

const forwardedRoutes = `apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: any
  listeners:
  - {name: tcp, port: 5432, protocol: TCP}
  - {name: tls, port: 443, protocol: TLS, tls: {mode: Passthrough}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {name: db}
spec: {parentRefs: [{name: edge}], rules: [{backendRefs: [{name: db, port: 80}]}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: both}
spec: {parentRefs: [{name: edge}], hostnames: ["*.both.test"], rules: [{backendRefs: [{name: both, port: 80}]}]}`

func TestPageCountsNoRequestsOfConnections(t *testing.T) {
	s := startScene(t, "--gateway-class", "any")
	db := lab.Rollout{Name: "db", Config: "{hosts: null, guard: {}}", Steps: weightSteps, Status: atWeight(33)}
	s.update(db, lab.Behaviour{}, lab.Service("db", "db"), forwardedRoutes)
	s.update(lab.Rollout{Name: "both", Status: healthy}, lab.Behaviour{}, lab.Service("both", "both"))

	s.show("db")
	s.awaitText("#detail", "tcp://*:5432 on gateway default/edge", "are not counted here")
	s.awaitText("#asked", "33%")
	s.await(`document.querySelectorAll("#measured, #routes, #guard, #guard-note, .chart, .verdict").length`, "0")
	s.await(`document.querySelectorAll("#revisions th").length`, "4")

	s.show("both")
	s.awaitText("#measured", "No requests")
	s.awaitText("#traffic-note", "are not counted here")

	for url, want := range map[string]string{"tcp://db.example.com:5432": "db", "https://a.both.test/": "both"} {
		s.eval(`$("#search").value = "` + url + `"`)
		s.eval(`$("#search").dispatchEvent(new Event("input", {bubbles: true}))`)
		s.await(`[...$("#list").children].map((row) => row.dataset.key)`, "default/"+want)
	}
}
