# One host for each annotation whose conversion the manual describes.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: cors
  namespace: shop
  annotations:
    nginx.ingress.kubernetes.io/enable-cors: "true"
spec:
  ingressClassName: nginx
  rules:
    - host: cors.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop-stable, port: {number: 80}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: vhost
  namespace: shop
  annotations:
    nginx.ingress.kubernetes.io/upstream-vhost: internal.test
spec:
  ingressClassName: nginx
  rules:
    - host: vhost.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop-stable, port: {number: 80}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: root
  namespace: shop
  annotations:
    nginx.ingress.kubernetes.io/app-root: /app
spec:
  ingressClassName: nginx
  rules:
    - host: root.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop-stable, port: {number: 80}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: moved
  namespace: shop
  annotations:
    nginx.ingress.kubernetes.io/permanent-redirect: https://new.test/a
spec:
  ingressClassName: nginx
  rules:
    - host: moved.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop-stable, port: {number: 80}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: temporal
  namespace: shop
  annotations:
    nginx.ingress.kubernetes.io/temporal-redirect: https://new.test/a
spec:
  ingressClassName: nginx
  rules:
    - host: temporal.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop-stable, port: {number: 80}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: variable
  namespace: shop
  annotations:
    nginx.ingress.kubernetes.io/permanent-redirect: https://new.test/a$request_uri
spec:
  ingressClassName: nginx
  rules:
    - host: variable.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop-stable, port: {number: 80}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: rewrite
  namespace: shop
  annotations:
    nginx.ingress.kubernetes.io/rewrite-target: /plain
    nginx.ingress.kubernetes.io/x-forwarded-prefix: /old
spec:
  ingressClassName: nginx
  rules:
    - host: rewrite.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop-stable, port: {number: 80}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: grpc
  namespace: shop
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: GRPC
spec:
  ingressClassName: nginx
  rules:
    - host: grpc.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop-stable, port: {number: 80}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: https
  namespace: shop
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS
spec:
  ingressClassName: nginx
  rules:
    - host: https.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop-stable, port: {number: 80}}}}]}
