# Three services that are released together: shop calls cart by HTTP GET, and cart calls stock by gRPC.
# docs/releasing-together.md explains them. Put in your own images, which must forward the headers listed there.
# Apply namespaces.yaml, add chart-values.txt to your values for the chart, and then:
#   rollout-xds check --strict --mesh-gateway default -f deploy/examples/three-services
#   kubectl apply -f deploy/examples/three-services
#   curl -H 'x-tester: yes' http://store.example.com/
#
# Argo skips the steps on a first deploy. Change the three images to see them.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: shop, namespace: store}
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: shop
          image: registry.example.com/shop:v1
          env: [{name: CART_ADDRESS, value: "cart:8080"}]
          ports: [{name: http, containerPort: 8080}]
          lifecycle: {preStop: {sleep: {seconds: 5}}}
  strategy:
    canary:
      trafficRouting:
        plugins:
          rollout-xds/envoy:
            sticky: {header: x-user}
            guard: {}
            rescue: {}
            internal: false # no service calls it
        managedRoutes: [{name: testers}]
      steps:
        - setCanaryScale: {replicas: 1}
        - setHeaderRoute:
            name: testers
            match:
              - {headerName: x-tester, headerValue: {exact: "yes"}}
              - {headerName: cookie, headerValue: {regex: "(.*; *)?tester=yes(;.*)?"}}
        - pause: {}
        - setWeight: 25
        - setCanaryScale: {matchTrafficWeight: true}
        - pause: {}
        - setWeight: 50
        - pause: {}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: cart, namespace: store}
spec:
  replicas: 2
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      containers:
        - name: cart
          image: registry.example.com/cart:v1
          env: [{name: STOCK_ADDRESS, value: "stock:9090"}]
          ports: [{name: http, containerPort: 8080}]
          lifecycle: {preStop: {sleep: {seconds: 5}}}
  strategy:
    canary:
      trafficRouting:
        plugins:
          rollout-xds/envoy:
            sticky: {header: x-user}
            guard: {}
            rescue: {}
        managedRoutes: [{name: testers}]
      steps:
        - setCanaryScale: {replicas: 1}
        - setHeaderRoute:
            name: testers
            match:
              - {headerName: x-tester, headerValue: {exact: "yes"}}
              - {headerName: cookie, headerValue: {regex: "(.*; *)?tester=yes(;.*)?"}}
        - pause: {}
        - setWeight: 25
        - setCanaryScale: {matchTrafficWeight: true}
        - pause: {}
        - setWeight: 50
        - pause: {}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: stock, namespace: store}
spec:
  replicas: 2
  selector:
    matchLabels: {app: stock}
  template:
    metadata:
      labels: {app: stock}
    spec:
      containers:
        - name: stock
          image: registry.example.com/stock:v1
          ports: [{name: grpc, containerPort: 8080}]
          lifecycle: {preStop: {sleep: {seconds: 5}}}
  strategy:
    canary:
      trafficRouting:
        plugins:
          rollout-xds/envoy:
            sticky: {header: x-user}
            guard: {}
            # No rescue: each gRPC call is a POST, and not all are safe to send twice.
        managedRoutes: [{name: testers}]
      steps:
        - setCanaryScale: {replicas: 1}
        - setHeaderRoute:
            name: testers
            match:
              - {headerName: x-tester, headerValue: {exact: "yes"}}
              - {headerName: cookie, headerValue: {regex: "(.*; *)?tester=yes(;.*)?"}}
        - pause: {}
        - setWeight: 25
        - setCanaryScale: {matchTrafficWeight: true}
        - pause: {}
        - setWeight: 50
        - pause: {}
