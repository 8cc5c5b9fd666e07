apiVersion: v1
kind: Service
metadata:
  name: orders-stable
  namespace: orders-prod
spec:
  selector: {app: orders}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: orders-canary
  namespace: orders-prod
spec:
  selector: {app: orders}
  ports:
    - {name: http, port: 80, targetPort: http}
