# A canary that needs no Service and no route object. Testers reach it first, by a header. Then it
# gets copies of real requests, and then a growing share of them.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: shop
spec:
  replicas: 4
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: shop
          image: argoproj/rollouts-demo:blue
          ports:
            - {name: http, containerPort: 8080}
          # The pod serves on while the proxies hear of its end.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
  strategy:
    canary:
      trafficRouting:
        plugins:
          rollout-xds/envoy:
            hosts: [shop.example.com]
            internal: false # no other service calls it
            guard: {}  # abort when the canary is worse than stable
            rescue: {} # when the canary fails a safe request, stable answers it
        managedRoutes: [{name: testers}, {name: shadow}]
      steps:
        - setCanaryScale: {replicas: 1}
        - setHeaderRoute:
            name: testers
            match: [{headerName: x-canary, headerValue: {exact: "yes"}}]
        - setMirrorRoute:
            name: shadow
            percentage: 50
            match: [{method: {exact: GET}}]
        - pause: {}
        - setMirrorRoute: {name: shadow} # with no match, this removes the route
        - setWeight: 25
        - setCanaryScale: {matchTrafficWeight: true} # after a weight, or Argo removes the tested pod
        - pause: {}
        - setWeight: 75
        - pause: {duration: 10s}
