# What ingress2gateway 1.1.0 prints for annotations.yaml, with the command in docs/from-ingress-nginx.md.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  annotations:
    gateway.networking.k8s.io/generator: ingress2gateway-v1.1.0
  name: nginx
  namespace: shop
spec:
  gatewayClassName: nginx
  listeners:
  - hostname: cors.test
    name: cors-test-http
    port: 80
    protocol: HTTP
  - hostname: grpc.test
    name: grpc-test-http
    port: 80
    protocol: HTTP
  - hostname: https.test
    name: https-test-http
    port: 80
    protocol: HTTP
  - hostname: moved.test
    name: moved-test-http
    port: 80
    protocol: HTTP
  - hostname: rewrite.test
    name: rewrite-test-http
    port: 80
    protocol: HTTP
  - hostname: root.test
    name: root-test-http
    port: 80
    protocol: HTTP
  - hostname: temporal.test
    name: temporal-test-http
    port: 80
    protocol: HTTP
  - hostname: variable.test
    name: variable-test-http
    port: 80
    protocol: HTTP
  - hostname: vhost.test
    name: vhost-test-http
    port: 80
    protocol: HTTP
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  annotations:
    gateway.networking.k8s.io/generator: ingress2gateway-v1.1.0
  name: variable-variable-test
  namespace: shop
spec:
  hostnames:
  - variable.test
  parentRefs:
  - name: nginx
  rules:
  - filters:
    - requestRedirect:
        hostname: new.test
        path:
          replaceFullPath: /a$request_uri
          type: ReplaceFullPath
        scheme: https
        statusCode: 301
      type: RequestRedirect
    matches:
    - path:
        type: PathPrefix
        value: /
status:
  parents: []
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  annotations:
    gateway.networking.k8s.io/generator: ingress2gateway-v1.1.0
  name: cors-cors-test
  namespace: shop
spec:
  hostnames:
  - cors.test
  parentRefs:
  - name: nginx
  rules:
  - backendRefs:
    - name: shop-stable
      port: 80
    filters:
    - cors:
        allowCredentials: true
        allowHeaders:
        - DNT
        - Keep-Alive
        - User-Agent
        - X-Requested-With
        - If-Modified-Since
        - Cache-Control
        - Content-Type
        - Range
        - Authorization
        allowMethods:
        - GET
        - PUT
        - POST
        - DELETE
        - PATCH
        - OPTIONS
        allowOrigins:
        - '*'
        maxAge: 1728000
      type: CORS
    matches:
    - path:
        type: PathPrefix
        value: /
status:
  parents: []
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  annotations:
    gateway.networking.k8s.io/generator: ingress2gateway-v1.1.0
  name: rewrite-rewrite-test
  namespace: shop
spec:
  hostnames:
  - rewrite.test
  parentRefs:
  - name: nginx
  rules:
  - backendRefs:
    - name: shop-stable
      port: 80
    filters:
    - type: URLRewrite
      urlRewrite:
        path:
          replaceFullPath: /plain
          type: ReplaceFullPath
    - requestHeaderModifier:
        set:
        - name: X-Forwarded-Prefix
          value: /old
      type: RequestHeaderModifier
    matches:
    - path:
        type: RegularExpression
        value: (?i)/.*
status:
  parents: []
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  annotations:
    gateway.networking.k8s.io/generator: ingress2gateway-v1.1.0
  name: temporal-temporal-test
  namespace: shop
spec:
  hostnames:
  - temporal.test
  parentRefs:
  - name: nginx
  rules:
  - filters:
    - requestRedirect:
        hostname: new.test
        path:
          replaceFullPath: /a
          type: ReplaceFullPath
        scheme: https
        statusCode: 302
      type: RequestRedirect
    matches:
    - path:
        type: PathPrefix
        value: /
status:
  parents: []
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  annotations:
    gateway.networking.k8s.io/generator: ingress2gateway-v1.1.0
  name: https-https-test
  namespace: shop
spec:
  hostnames:
  - https.test
  parentRefs:
  - name: nginx
  rules:
  - backendRefs:
    - name: shop-stable
      port: 80
    matches:
    - path:
        type: PathPrefix
        value: /
status:
  parents: []
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  annotations:
    gateway.networking.k8s.io/generator: ingress2gateway-v1.1.0
  name: moved-moved-test
  namespace: shop
spec:
  hostnames:
  - moved.test
  parentRefs:
  - name: nginx
  rules:
  - filters:
    - requestRedirect:
        hostname: new.test
        path:
          replaceFullPath: /a
          type: ReplaceFullPath
        scheme: https
        statusCode: 301
      type: RequestRedirect
    matches:
    - path:
        type: PathPrefix
        value: /
status:
  parents: []
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  annotations:
    gateway.networking.k8s.io/generator: ingress2gateway-v1.1.0
  name: root-root-test
  namespace: shop
spec:
  hostnames:
  - root.test
  parentRefs:
  - name: nginx
  rules:
  - backendRefs:
    - name: shop-stable
      port: 80
    matches:
    - path:
        type: PathPrefix
        value: /
  - filters:
    - requestRedirect:
        path:
          replaceFullPath: /app
          type: ReplaceFullPath
        statusCode: 302
      type: RequestRedirect
    matches:
    - path:
        type: Exact
        value: /
status:
  parents: []
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  annotations:
    gateway.networking.k8s.io/generator: ingress2gateway-v1.1.0
  name: vhost-vhost-test
  namespace: shop
spec:
  hostnames:
  - vhost.test
  parentRefs:
  - name: nginx
  rules:
  - backendRefs:
    - name: shop-stable
      port: 80
    filters:
    - requestHeaderModifier:
        set:
        - name: Host
          value: internal.test
      type: RequestHeaderModifier
    matches:
    - path:
        type: PathPrefix
        value: /
status:
  parents: []
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  annotations:
    gateway.networking.k8s.io/generator: ingress2gateway-v1.1.0
  name: grpc-grpc-test
  namespace: shop
spec:
  hostnames:
  - grpc.test
  parentRefs:
  - name: nginx
  rules:
  - backendRefs:
    - name: shop-stable
      port: 80
status:
  parents: null
