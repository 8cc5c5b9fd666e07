apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: streams
spec:
  controllerName: rollout-xds.io/gateway
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: streams
spec:
  gatewayClassName: streams
  listeners:
    - {name: feed, port: 9000, protocol: TCP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: feed
spec:
  parentRefs:
    - name: streams
  rules:
    - backendRefs:
        - {name: feed-stable, port: 9000}
        - {name: feed-canary, port: 9000}
