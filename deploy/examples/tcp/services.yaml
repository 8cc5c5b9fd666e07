apiVersion: v1
kind: Service
metadata:
  name: feed-stable
spec:
  selector: {app: feed}
  ports:
    - {name: tcp, port: 9000, targetPort: tcp}
---
apiVersion: v1
kind: Service
metadata:
  name: feed-canary
spec:
  selector: {app: feed}
  ports:
    - {name: tcp, port: 9000, targetPort: tcp}
