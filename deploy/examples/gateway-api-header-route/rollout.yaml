# Half of all requests go to the canary, and so does every request with a header. The Gateway is of
# another vendor's class, and nothing is written to it or to the HTTPRoute:
#   rollout-xds serve --gateway-class gke-l7-global-external-managed --port-offset 10000
#   rollout-xds bootstrap --gateway NAMESPACE/public
#   curl -H 'x-canary: always' http://127.0.0.1:10080/
#
# The Rollout still names Argo's Gateway API plugin. Register rollout-xds under that name, or
# change the entry to "rollout-xds/envoy: {}".
#
# Argo skips the steps on a first deploy. Change the image to see them.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: storefront
spec:
  replicas: 2
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      containers:
        - name: storefront
          image: argoproj/rollouts-demo:blue
          ports:
            - {name: http, containerPort: 8080}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
  strategy:
    canary:
      stableService: storefront-stable
      canaryService: storefront-canary
      trafficRouting:
        managedRoutes:
          - name: opted-in
        plugins:
          argoproj-labs/gatewayAPI: {httpRoute: storefront}
      steps:
        - setWeight: 50
        - setHeaderRoute:
            name: opted-in
            match:
              - headerName: x-canary
                headerValue: {exact: always}
        - pause: {}
