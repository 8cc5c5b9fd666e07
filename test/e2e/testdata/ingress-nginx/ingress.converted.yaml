# What ingress2gateway 1.1.0 prints for ingress.yaml, with the command in docs/from-ingress-nginx.md.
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
  - hostname: shop.example.com
    name: shop-example-com-http
    port: 80
    protocol: HTTP
  - hostname: shop.example.com
    name: shop-example-com-https
    port: 443
    protocol: HTTPS
    tls:
      certificateRefs:
      - group: ""
        kind: Secret
        name: shop-tls
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  annotations:
    gateway.networking.k8s.io/generator: ingress2gateway-v1.1.0
  name: shop-shop-example-com
  namespace: shop
spec:
  hostnames:
  - shop.example.com
  parentRefs:
  - name: nginx
    port: 443
    sectionName: shop-example-com-https
  rules:
  - backendRefs:
    - name: shop-stable
      port: 80
    matches:
    - path:
        type: RegularExpression
        value: (?i)/.*
    timeouts:
      request: 20m0s
  - backendRefs:
    - name: shop-stable
      port: 80
    matches:
    - path:
        type: RegularExpression
        value: (?i)/admin.*
  - backendRefs:
    - name: shop-stable
      port: 80
    filters:
    - type: URLRewrite
      urlRewrite:
        path:
          replaceFullPath: /$2
          type: ReplaceFullPath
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
        - https://app.example.com
        maxAge: 1728000
      type: CORS
    matches:
    - path:
        type: RegularExpression
        value: (?i)/api(/|$)(.*).*
status:
  parents: []
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  annotations:
    gateway.networking.k8s.io/generator: ingress2gateway-v1.1.0
  name: shop-shop-example-com-http
  namespace: shop
spec:
  hostnames:
  - shop.example.com
  parentRefs:
  - name: nginx
    port: 80
  rules:
  - filters:
    - requestRedirect:
        scheme: https
        statusCode: 308
      type: RequestRedirect
    matches:
    - path:
        type: RegularExpression
        value: (?i)/.*
  - filters:
    - requestRedirect:
        scheme: https
        statusCode: 308
      type: RequestRedirect
    matches:
    - path:
        type: RegularExpression
        value: (?i)/admin.*
  - filters:
    - requestRedirect:
        scheme: https
        statusCode: 308
      type: RequestRedirect
    matches:
    - path:
        type: RegularExpression
        value: (?i)/api(/|$)(.*).*
status:
  parents: null
