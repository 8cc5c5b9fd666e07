# Request metrics by revision, version and role, with no label to edit for a release.
#
#   rollout-xds serve --mesh-gateway default
#   curl -H 'Host: search.NAMESPACE' http://127.0.0.1:10000/
#   curl -s http://127.0.0.1:18080/metrics | grep rollout_xds_requests_total
#
# The pods have no version label, so the image's tag is the version.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: search
spec:
  replicas: 2
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
        - name: search
          image: argoproj/rollouts-demo:blue
          ports:
            - {name: http, containerPort: 8080}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
  strategy:
    canary:
      # Argo moves these labels between pods. The metrics do not depend on them.
      canaryMetadata:
        labels: {track: canary}
      stableMetadata:
        labels: {track: stable}
      trafficRouting:
        plugins:
          rollout-xds/envoy:
            subsets: {stable: stable, canary: canary}
      steps:
        - setWeight: 20
        - pause: {}
        - setWeight: 60
        - pause: {}
        - setWeight: 100
