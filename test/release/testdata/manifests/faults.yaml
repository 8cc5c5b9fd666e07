# These bring out the JSON fields that sound input leaves empty.
# A Problem for the misspelt field, and a note for the lack of trafficRouting.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  namespace: shop
  name: faulty
  annotations:
    rollout-xds/config: '{hosts: [faulty.example.com], gateway: edge, minProxys: 1}'
spec:
  selector:
    matchLabels: {app: faulty}
  template:
    metadata:
      labels: {app: faulty}
    spec:
      containers: [{name: app, image: "app:v1", ports: [{containerPort: 28081}]}]
  strategy:
    canary:
      steps: [{setWeight: 20}, {pause: {}}, {setWeight: 50}, {pause: {}}]
status: {stableRS: ccc, currentPodHash: ddd, currentStepIndex: 1}
---
# Ignored: nothing leads to it.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {namespace: shop, name: ignored}
spec:
  selector:
    matchLabels: {app: ignored}
  template:
    metadata:
      labels: {app: ignored}
    spec:
      containers: [{name: app, image: "app:v1"}]
  strategy:
    canary: {}
---
# Withheld, for the policy below.
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {namespace: istio-system, name: public}
spec:
  selector: {istio: ingressgateway}
  servers: [{port: {name: http, number: 80, protocol: HTTP}, hosts: [guarded.example.com]}]
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {namespace: istio-system, name: deny}
spec:
  selector:
    matchLabels: {istio: ingressgateway}
