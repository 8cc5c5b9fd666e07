apiVersion: v1
kind: Namespace
metadata:
  name: orders-prod
---
apiVersion: v1
kind: Namespace
metadata:
  name: orders-edge
