apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: search
spec:
  hosts: [search]
  http:
    - name: primary
      route:
        - destination: {host: search, subset: stable}
          weight: 100
        - destination: {host: search, subset: canary}
          weight: 0
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: search
spec:
  host: search
  subsets:
    - name: stable
      labels: {app: search}
    - name: canary
      labels: {app: search}
