# Between them, these two use every field of a Rollout's config, and none at its default.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {namespace: shop, name: cart, uid: cart-uid, resourceVersion: "7"}
spec:
  replicas: 2
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      containers:
        - name: app
          image: app:v2
          ports:
            - {name: metrics, containerPort: 28082}
            - {name: http, containerPort: 28081}
          lifecycle: {preStop: {sleep: {seconds: 10}}}
  strategy:
    canary:
      trafficRouting:
        managedRoutes: [{name: testers}, {name: shadow}]
        plugins:
          rollout-xds/envoy:
            hosts: [shop.example.com]
            pathPrefix: /cart
            port: http
            gateway: edge
            headerMatch: all
            sticky: {header: x-user}
            minProxies: 2
            subsets: {stable: blue, canary: green}
            routes: [primary]
      steps:
        - setWeight: 20
        - setHeaderRoute:
            name: testers
            match:
              - {headerName: x-a, headerValue: {exact: "1"}}
              - {headerName: x-b, headerValue: {exact: "2"}}
        - setMirrorRoute:
            name: shadow
            percentage: 35
            match: [{method: {exact: GET}, path: {exact: /cart/copied}}]
        - pause: {}
status:
  phase: Paused
  message: CanaryPauseStep
  stableRS: aaa
  currentPodHash: bbb
  currentStepIndex: 3
  canary:
    weights:
      stable: {weight: 80, podTemplateHash: aaa}
      canary: {weight: 20, podTemplateHash: bbb}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  namespace: shop
  name: pay
  annotations:
    rollout-xds/config: '{hosts: [pay.example.com], port: 28081, sticky: {cookie: side}}'
spec:
  selector:
    matchLabels: {app: pay}
  template:
    metadata:
      labels: {app: pay}
    spec:
      containers:
        - name: app
          image: app:v1
          ports: [{containerPort: 28081}]
          lifecycle: {preStop: {sleep: {seconds: 10}}}
  strategy:
    blueGreen: {activeService: pay}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  namespace: shop
  name: cart-aaa
  labels: {app: cart, rollouts-pod-template-hash: aaa}
  annotations: {rollout.argoproj.io/revision: "1"}
  ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: cart, uid: cart-uid, controller: true}]
