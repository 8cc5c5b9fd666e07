# New connections to port 9000 follow the weights, whatever they carry. A step closes no open one.
#   rollout-xds serve --port-offset 10000
#   rollout-xds bootstrap --gateway NAMESPACE/streams
#   curl http://127.0.0.1:19000/color
#
# With the chart, add {name: NAMESPACE/streams, ports: [9000]} to its gateways.
#
# Argo skips the steps on a first deploy. Change the image to see them.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: feed
spec:
  replicas: 2
  selector:
    matchLabels: {app: feed}
  template:
    metadata:
      labels: {app: feed}
    spec:
      containers:
        - name: feed
          image: argoproj/rollouts-demo:blue
          ports:
            - {name: tcp, containerPort: 8080}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
  strategy:
    canary:
      stableService: feed-stable
      canaryService: feed-canary
      trafficRouting:
        plugins:
          rollout-xds/envoy: {}
      steps:
        - setWeight: 20
        - pause: {}
        - setWeight: 50
        - pause: {}
