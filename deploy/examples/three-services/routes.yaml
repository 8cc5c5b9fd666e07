apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: rollout-xds}
spec: {controllerName: rollout-xds.io/gateway}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: public, namespace: store}
spec:
  gatewayClassName: rollout-xds
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: store}
spec:
  parentRefs: [{name: public}]
  hostnames: [store.example.com]
  rules:
    - backendRefs: [{name: shop, port: 80}]
    # A link that makes a browser a tester for eight hours, and one that ends this.
    - matches: [{path: {type: Exact, value: /tester/on}}]
      filters:
        - type: ResponseHeaderModifier
          responseHeaderModifier:
            set: [{name: set-cookie, value: "tester=yes; Path=/; Max-Age=28800; HttpOnly; SameSite=Lax"}]
        - type: RequestRedirect
          requestRedirect: {path: {type: ReplaceFullPath, replaceFullPath: /}}
    - matches: [{path: {type: Exact, value: /tester/off}}]
      filters:
        - type: ResponseHeaderModifier
          responseHeaderModifier:
            set: [{name: set-cookie, value: "tester=; Path=/; Max-Age=0"}]
        - type: RequestRedirect
          requestRedirect: {path: {type: ReplaceFullPath, replaceFullPath: /}}
---
# Its parent is a Service, so the mesh gateway serves it. stock has no route, and is served by its internal names.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: cart, namespace: store}
spec:
  parentRefs: [{group: "", kind: Service, name: cart, port: 8080}]
  rules:
    - backendRefs: [{name: cart, port: 8080}]
      timeouts: {request: 30s}
