apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: public
spec:
  gatewayClassName: gke-l7-global-external-managed
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: storefront
spec:
  parentRefs:
    - name: public
  rules:
    - backendRefs:
        - {name: storefront-stable, port: 80}
        - {name: storefront-canary, port: 80}
