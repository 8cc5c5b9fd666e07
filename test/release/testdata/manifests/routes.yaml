# What subsets and routes refer to.
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {namespace: shop, name: cart}
spec:
  hosts: [cart]
  http:
    - name: fixed
      match: [{uri: {prefix: /fixed}}]
      route:
        - {destination: {host: cart, subset: blue}, weight: 50}
        - {destination: {host: cart, subset: green}, weight: 50}
    - name: primary
      route:
        - {destination: {host: cart, subset: blue}, weight: 100}
        - {destination: {host: cart, subset: green}, weight: 0}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {namespace: shop, name: cart}
spec:
  host: cart
  subsets:
    - {name: blue, labels: {app: cart}}
    - {name: green, labels: {app: cart}}
---
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: cart}
spec:
  selector: {app: cart}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: pay}
spec:
  selector: {app: pay}
  ports: [{name: http, port: 80, targetPort: 28081}]
