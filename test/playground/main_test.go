package main

import (
	"testing"

	"github.com/rollout-xds/rollout-xds/test/lab"
)

func TestTheLabWritesGatewayStatus(t *testing.T) {
	l := start(t, lab.WriteFile(t, lab.TempDir(t), "settings.yaml", "gateways: {}"))
	l.Apply(t, "default", `
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: ours}
spec: {controllerName: rollout-xds.io/gateway}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: public}
spec: {gatewayClassName: ours, listeners: [{name: http, port: 80, protocol: HTTP}]}`)
	l.AwaitField(t, "default", "gateways.gateway.networking.k8s.io/public", lab.AcceptedReason, "Accepted")
}
