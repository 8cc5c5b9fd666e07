# Requests with a header are copied to the canary, and a GitOps tool that re-applies every file cannot undo it.
#
# The routes are in a namespace of their own, on Istio's usual ingress gateway:
#   rollout-xds serve --port-offset 10000
#   rollout-xds bootstrap --gateway istio-system/ingressgateway
#   curl -H 'Host: orders.example.com' -H 'x-replay: true' http://127.0.0.1:10080/
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: orders
  namespace: orders-prod
spec:
  replicas: 2
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      containers:
        - name: orders
          image: argoproj/rollouts-demo:blue
          ports:
            - {name: http, containerPort: 8080}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
  strategy:
    canary:
      stableService: orders-stable
      canaryService: orders-canary
      trafficRouting:
        managedRoutes:
          - name: replay
        # Delete this block once no sidecar calls the service. Argo then writes no Istio object.
        istio:
          virtualService:
            name: orders.orders-edge
            routes: [primary]
        plugins:
          rollout-xds/envoy:
            routes: [primary]
            internal: false # no caller comes through a mesh gateway
      steps:
        - setCanaryScale: {replicas: 1}
        - setMirrorRoute:
            name: replay
            percentage: 100
            match:
              - headers:
                  x-replay: {exact: "true"}
        - pause: {}
