apiVersion: v1
kind: Namespace
metadata:
  name: rollout-xds
  labels:
    pod-security.kubernetes.io/enforce: restricted
