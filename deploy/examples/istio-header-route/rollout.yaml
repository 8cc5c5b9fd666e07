# Testers reach the canary by a header, while all other requests stay on the stable revision.
#
# The VirtualService names no gateway, so it is served on the mesh gateway:
#   rollout-xds serve --mesh-gateway default
#   curl -H 'Host: catalog.NAMESPACE' -H 'x-tester: qa-1' http://127.0.0.1:10000/
#
# Argo skips the steps on a first deploy. Change the image to see them.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: catalog
spec:
  replicas: 2
  selector:
    matchLabels: {app: catalog}
  template:
    metadata:
      labels: {app: catalog}
    spec:
      containers:
        - name: catalog
          image: argoproj/rollouts-demo:blue
          ports:
            - {name: http, containerPort: 8080}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
  strategy:
    canary:
      trafficRouting:
        managedRoutes:
          - name: testers
        # Delete this block once no sidecar calls the service. Argo then writes no Istio object.
        istio:
          virtualService:
            name: catalog
            routes: [primary]
          destinationRule:
            name: catalog
            stableSubsetName: stable
            canarySubsetName: canary
        plugins:
          rollout-xds/envoy:
            subsets: {stable: stable, canary: canary}
            routes: [primary]
            headerMatch: any
      steps:
        - setCanaryScale: {replicas: 1}
        - setHeaderRoute:
            name: testers
            match:
              - headerName: x-tester
                headerValue: {prefix: qa-}
              - headerName: user-agent
                headerValue: {prefix: catalog-beta/}
        - pause: {}
