apiVersion: networking.istio.io/v1
kind: Gateway
metadata:
  name: public
  namespace: orders-edge
spec:
  selector: {istio: ingressgateway}
  servers:
    - port: {name: http, number: 80, protocol: HTTP}
      hosts: [orders.example.com]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: orders
  namespace: orders-edge
spec:
  gateways: [public]
  hosts: [orders.example.com]
  http:
    - name: primary
      route:
        - destination: {host: orders-stable.orders-prod.svc.cluster.local}
          weight: 100
        - destination: {host: orders-canary.orders-prod.svc.cluster.local}
          weight: 0
