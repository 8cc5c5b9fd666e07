apiVersion: v2
name: rollout-xds
description: An Envoy control plane for Argo Rollouts
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
home: https://github.com/rollout-xds/rollout-xds
